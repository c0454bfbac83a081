#!/usr/bin/env python3
"""Prints tapegrad's speed figures, each timing beside its baseline from the same run.

Needs torch, transformers and peft. No figure is checked, since timings depend on the machine.
"""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRESETS = sorted(path.stem for path in (ROOT / "configs").glob("*.toml"))
REPEATS = 3
PRETRAINED = "distilbert/distilgpt2"
IN_MXINT8 = ("--set", "numerics.format=mxint8")
IN_FIXED_POINT = ("--set", "numerics.bits=24", "--set", "numerics.weights=16")


@dataclass(frozen=True)
class Run:
    """What a finished process printed, and the time and memory that it and its children used."""

    output: str
    cpu_seconds: float
    wall_seconds: float
    megabytes: float

    def __getitem__(self, key: str) -> float:
        return float(json.loads(self.output)[key])


def measure(command: list[str], variables: dict[str, str]) -> Run:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=os.environ | variables
        )
        _, status, usage = os.wait4(process.pid, 0)
        wall_seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            sys.exit(f"{' '.join(command)} failed:\n{errors.read()}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Run(output.read(), usage.ru_utime + usage.ru_stime, wall_seconds, megabytes)


def pytorch_seconds_a_step(preset: str) -> float:
    command = [sys.executable, str(ROOT / "tests/oracle/reference.py"), "time", preset]
    return float(measure(command, {}).output)


def processor() -> str:
    """The processor's name, and whether it has AVX-512, which changes the ratios to PyTorch."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    facts = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return name + (", with AVX-512" if "avx512f" in facts.get("flags", "") else "")


def show(figure: str, value: str) -> None:
    print(f"{figure:<48}{value}", flush=True)


@dataclass(frozen=True)
class Bench:
    tapegrad: Path
    names: Path | None
    text: Path | None
    scratch: Path

    def run(self, *arguments: str, threads: int = 1) -> Run:
        # A cache of its own makes the first simulation of each chip a cold build.
        variables = {"RAYON_NUM_THREADS": str(threads), "TAPEGRAD_CACHE": str(self.scratch)}
        out = tempfile.mkdtemp(dir=self.scratch)
        return measure([str(self.tapegrad), *arguments, "--json", "--out", out], variables)

    def train(
        self, preset: str, engine: str, steps: int, data: Path | None, *more: str, threads: int = 1
    ) -> Run:
        flags = ["--engine", engine, "--set", f"train.steps={steps}", *more]
        flags += ["--data", str(data)] if data else []
        return self.run("train", preset, *flags, threads=threads)

    def seconds_a_step(
        self, preset: str, engine: str, steps: int, data: Path | None, *more: str
    ) -> float:
        """CPU time, as for PyTorch. Subtracting a short run leaves out the loading and scoring."""
        short, long = (
            min(self.train(preset, engine, count, data, *more).cpu_seconds for _ in range(REPEATS))
            for count in (steps // 10, steps // 10 + steps)
        )
        return (long - short) / steps

    def show_threads(self, figure: str, one: Run, two: Run) -> None:
        alone, both = (run["train_seconds"] / run["steps"] * 1e3 for run in (one, two))
        value = f"{both:.1f} ms, one {alone:.1f} ms: {alone / both:.2f}x; {two.megabytes:.0f} MB"
        show(f"{figure}: two threads, on the clock", value)

    def microgpt(self) -> None:
        ours = self.seconds_a_step("microgpt", "golden", 100_000, self.names)
        baseline = min(pytorch_seconds_a_step("microgpt") for _ in range(REPEATS))
        value = f"{ours * 1e6:.1f} us, PyTorch {baseline * 1e6:.0f} us: {baseline / ours:.0f}x"
        show("microgpt, golden: CPU time a step", value)

    def shakespeare(self) -> None:
        baseline = min(pytorch_seconds_a_step("shakespeare") for _ in range(REPEATS))
        beside = f"ms, PyTorch {baseline * 1e3:.1f} ms"
        ours = self.seconds_a_step("shakespeare", "golden", 100, self.text)
        value = f"{ours * 1e3:.1f} {beside}: {baseline / ours:.2f}x"
        show("shakespeare, golden: CPU time a step", value)
        runs = [
            self.train("shakespeare", "golden", 100, self.text, threads=n) for n in [1, 2] * REPEATS
        ]
        one, two = (min(runs[n::2], key=lambda run: run["train_seconds"]) for n in (0, 1))
        self.show_threads("shakespeare, golden", one, two)
        ours = self.seconds_a_step("shakespeare", "golden", 100, self.text, *IN_MXINT8)
        value = f"{ours * 1e3:.1f} {beside}: {baseline / ours:.2f}x"
        show("shakespeare, mxint8: CPU time a step", value)
        ours = self.seconds_a_step("shakespeare", "float", 20, self.text)
        value = f"{ours * 1e3:.1f} {beside}: {ours / baseline:.1f}x as long"
        show("shakespeare, float: CPU time a step", value)

    def lora(self) -> None:
        text = str(self.text or ROOT / "docs/numerics.md")
        command = [sys.executable, str(ROOT / "tests/oracle/finetune.py"), "train"]
        baseline = float(measure([*command, PRETRAINED, text], {}).output.split()[-1])
        flags = ["--from", PRETRAINED, "--data", text, "--engine", "golden"]
        for name, more in [("golden", IN_FIXED_POINT), ("mxint8", ())]:
            one, two = (self.run("train", "lora", *flags, *more, threads=n) for n in (1, 2))
            ours = one["train_seconds"] / one["steps"]
            value = f"{ours * 1e3:.0f} ms, PEFT {baseline * 1e3:.0f} ms: {baseline / ours:.2f}x"
            show(f"distilgpt2 with LoRA, {name}: a step", value)
            self.show_threads(f"LoRA, {name}", one, two)

    def scaling(self) -> None:
        word = "".join(chr(ord("a") + 7 * place % 26) for place in range(64))
        lines = "".join(f"{word[start : start + 3 + start % 7]}\n" for start in range(50))
        small, large = self.scratch / "small.txt", self.scratch / "large.txt"
        # The text is never whole in memory, since a child's peak memory starts at this process's.
        for path, pieces in [(small, 8_000), (large, 80_000)]:
            with path.open("w") as file:
                file.writelines(lines for _ in range(pieces))
        base = self.train("microgpt", "golden", 20_000, small)
        for what, steps, data in [("steps", 200_000, small), ("data", 20_000, large)]:
            run = self.train("microgpt", "golden", steps, data)
            ratio = run.cpu_seconds / base.cpu_seconds
            added = (data.stat().st_size - small.stat().st_size) / 1e6
            grown = run.megabytes - base.megabytes
            value = f"{ratio:.1f}x, {grown:+.1f} MB for {added:.1f} MB more text"
            show(f"ten times the {what}: CPU time, memory", value)

    def chip(self) -> None:
        # The same run twice: the first builds the simulator. A shorter run would get another build.
        cold, run = (self.train("microgpt", "rtl", 1000, self.names) for _ in range(2))
        build_seconds = cold.wall_seconds - run.wall_seconds
        value = f"{build_seconds:.1f} s ({cold.cpu_seconds - run.cpu_seconds:.1f} s of CPU)"
        show("microgpt, RTL: cold build", value)
        cycles = run["cycles"] / run["tokens"]
        value = f"{cycles:.0f}, {run['utilization']:.1%} of {run['multipliers']:.0f} busy"
        show("microgpt, RTL: cycles a token", value)
        baseline = pytorch_seconds_a_step("microgpt") * run["steps"]
        ratio = run.cpu_seconds / baseline
        value = f"{run.cpu_seconds:.1f} s, PyTorch {baseline:.1f} s: {ratio:.1f}x as long"
        show("microgpt, RTL: CPU time of the whole command", value)

    def wide(self) -> None:
        run = self.train("wide", "rtl", 1, self.text)
        value = f"{run['utilization']:.1%} of {run['multipliers']:.0f}, {run['cycles']:,.0f} cycles"
        show("wide, RTL: multipliers busy over a step", value)

    def sweep(self) -> None:
        rates = ",".join(str(rate / 200) for rate in range(1, 11))
        deviations = ",".join(str(deviation / 50) for deviation in range(1, 11))
        flags = ["--vary", f"train.learning_rate={rates}"]
        flags += ["--vary", f"train.init_deviation={deviations}"]
        flags += ["--data", str(self.names)] if self.names else []
        run = self.run("sweep", "microgpt", *flags, threads=os.cpu_count() or 1)
        baseline = 5 * 1000 * min(pytorch_seconds_a_step("microgpt") for _ in range(REPEATS))
        value = f"{run.cpu_seconds:.1f} s, PyTorch's 5 take {baseline:.1f} s"
        figure = f"sweep of {run['trainings']:.0f} microgpt trainings: CPU time"
        show(figure, value)

    def generate(self) -> None:
        seconds, preset = max((self.run("generate", name).wall_seconds, name) for name in PRESETS)
        show("generate: slowest preset", f"{seconds:.2f} s ({preset})")


def main() -> None:
    parts = ["microgpt", "shakespeare", "lora", "scaling", "sweep", "generate", "chip", "wide"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad", type=Path, help="a release build")
    parser.add_argument("--names", type=Path, help="a word list [default: the built-in names]")
    parser.add_argument("--text", type=Path, help="running text [default: the built-in names]")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.tapegrad.resolve(), arguments.names, arguments.text, Path(scratch))
        show("processor", processor())
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
