"""The software engines' training steps and generated tokens, beside PyTorch's."""

import json
import os
from pathlib import Path

from measure import PRETRAINED, REPEATS, ROOT, Bench, Run, python, pytorch_seconds_a_step, show

GENERATOR = "HuggingFaceTB/SmolLM2-135M"
IN_MXINT8 = ("--set", "numerics.format=mxint8")
FEW_SCORED = ("--set", "data.heldout_tokens=128")
IN_FIXED_POINT = ("--set", "numerics.bits=24", "--set", "numerics.weights=16")


def seconds_a_step(
    bench: Bench, preset: str, engine: str, steps: int, data: Path | None, *more: str
) -> float:
    """CPU time, as for PyTorch. Subtracting a short run leaves out the loading and scoring."""

    def seconds(count: int) -> float:
        runs = (
            bench.train(preset, engine, count, data, *FEW_SCORED, *more) for _ in range(REPEATS)
        )
        return min(run.cpu_seconds for run in runs)

    return (seconds(steps // 10 + steps) - seconds(steps // 10)) / steps


def show_threads(figure: str, one: Run, two: Run) -> None:
    alone, both = (run["train_seconds"] / run["steps"] * 1e3 for run in (one, two))
    value = f"{both:.1f} ms, one {alone:.1f} ms: {alone / both:.2f}x; {two.megabytes:.0f} MB"
    show(f"{figure}: two threads, on the clock", value)


def microgpt(bench: Bench) -> None:
    ours = seconds_a_step(bench, "microgpt", "golden", 100_000, bench.names)
    baseline = pytorch_seconds_a_step("microgpt")
    value = f"{ours * 1e6:.1f} us, PyTorch {baseline * 1e6:.0f} us: {baseline / ours:.0f}x"
    show("microgpt, golden: CPU time a step", value)


def shakespeare(bench: Bench) -> None:
    baseline = pytorch_seconds_a_step("shakespeare")
    beside = f"ms, PyTorch {baseline * 1e3:.1f} ms"
    ours = seconds_a_step(bench, "shakespeare", "golden", 100, bench.text)
    value = f"{ours * 1e3:.1f} {beside}: {baseline / ours:.2f}x"
    show("shakespeare, golden: CPU time a step", value)
    ours = seconds_a_step(bench, "shakespeare", "golden", 100, bench.text, *IN_MXINT8)
    value = f"{ours * 1e3:.1f} {beside}: {baseline / ours:.2f}x"
    show("shakespeare, mxint8: CPU time a step", value)
    ours = seconds_a_step(bench, "shakespeare", "float", 20, bench.text)
    value = f"{ours * 1e3:.1f} {beside}: {ours / baseline:.1f}x as long"
    show("shakespeare, float: CPU time a step", value)


def threads(bench: Bench) -> None:
    runs = [
        bench.train("shakespeare", "golden", 50, bench.text, *FEW_SCORED, threads=n)
        for n in [1, 2] * REPEATS
    ]
    one, two = (min(runs[n::2], key=lambda run: run["train_seconds"]) for n in (0, 1))
    show_threads("shakespeare, golden", one, two)


def lora(bench: Bench) -> None:
    text = str(bench.text or ROOT / "docs/numerics.md")
    peft = python("tests/oracle/finetune.py", "train", PRETRAINED, text)
    baseline = float(peft.output.split()[-1])
    flags = ["--from", PRETRAINED, "--data", text, "--engine", "golden", *FEW_SCORED]
    for name, more in [("golden", IN_FIXED_POINT), ("mxint8", ())]:
        short, one, two = (
            bench.run("train", "lora", *flags, *more, "--set", f"train.steps={steps}", threads=n)
            for steps, n in [(4, 1), (20, 1), (8, 2)]
        )
        ours = (one.cpu_seconds - short.cpu_seconds) / (one["steps"] - short["steps"])
        value = f"{ours * 1e3:.0f} ms, PEFT {baseline * 1e3:.0f} ms: {baseline / ours:.2f}x"
        show(f"distilgpt2 with LoRA, {name}: CPU time a step", value)
        show_threads(f"LoRA, {name}", one, two)


def generation(bench: Bench) -> None:
    """Subtracting a short text leaves out the loading. The likeliest tokens do not end the text."""
    prompt = "Once upon a time"
    lengths = (8, 72)

    def seconds_a_token(short: float, long: float) -> float:
        return (long - short) / (lengths[1] - lengths[0])

    line = ["sample", GENERATOR, "--prompt", prompt, "--temperature", "0", *IN_MXINT8]
    runs = (bench.command(*line, "--length", str(length)) for length in lengths)
    ours = seconds_a_token(*(run.cpu_seconds for run in runs))
    for dtype in "float32", "bfloat16":
        # The first job warms the file's pages and PyTorch's kernels.
        jobs = [("sample", GENERATOR, prompt, length, dtype) for length in (1, *lengths)]
        times = json.loads(python("benches/peers.py", json.dumps(jobs)).output)
        baseline = seconds_a_token(*times[1:])
        value = f"{ours * 1e3:.1f} ms, {dtype} {baseline * 1e3:.1f} ms: {baseline / ours:.2f}x"
        show("SmolLM2-135M, mxint8: CPU time a token, and transformers'", value)


def scaling(bench: Bench) -> None:
    word = "".join(chr(ord("a") + 7 * place % 26) for place in range(64))
    lines = "".join(f"{word[start : start + 3 + start % 7]}\n" for start in range(50))
    small, large = bench.scratch / "small.txt", bench.scratch / "large.txt"
    # The text is never whole in memory, since a child's peak memory starts at this process's.
    for path, pieces in [(small, 8_000), (large, 80_000)]:
        with path.open("w") as file:
            file.writelines(lines for _ in range(pieces))
    base = bench.train("microgpt", "golden", 20_000, small)
    for what, steps, data in [("steps", 200_000, small), ("data", 20_000, large)]:
        run = bench.train("microgpt", "golden", steps, data)
        ratio = run.cpu_seconds / base.cpu_seconds
        added = (data.stat().st_size - small.stat().st_size) / 1e6
        grown = run.megabytes - base.megabytes
        value = f"{ratio:.1f}x, {grown:+.1f} MB for {added:.1f} MB more text"
        show(f"ten times the {what}: CPU time, memory", value)


def sweep(bench: Bench) -> None:
    rates = ",".join(str(rate / 200) for rate in range(1, 11))
    deviations = ",".join(str(deviation / 50) for deviation in range(1, 11))
    flags = ["--vary", f"train.learning_rate={rates}"]
    flags += ["--vary", f"train.init_deviation={deviations}"]
    flags += ["--data", str(bench.names)] if bench.names else []
    run = bench.run("sweep", "microgpt", *flags, threads=os.cpu_count() or 1)
    baseline = 5 * 1000 * pytorch_seconds_a_step("microgpt")
    value = f"{run.cpu_seconds:.1f} s, PyTorch's 5 take {baseline:.1f} s"
    figure = f"sweep of {run['trainings']:.0f} microgpt trainings: CPU time"
    show(figure, value)
