"""Times every command, whole and on one thread, with its peak memory.

The models here are no presets, and their data is made up, so that nothing has been tuned to them.
Where `transformers` can do the same job, `peers.py` does it on the exported model.
"""

import json
from dataclasses import dataclass, field

import inputs
from measure import PRETRAINED, ROOT, Bench, Run, python, show

PRESETS = sorted(path.stem for path in (ROOT / "configs").glob("*.toml"))
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
ON_AXI = "numerics.format=mxint8 hardware.memory=axi hardware.multipliers=64"
HELD_OUT_TOKENS = 2048
PROMPT = "ba"


def settings(keys: str) -> str:
    return " ".join(f"--set {key}" for key in keys.split())


@dataclass
class Table:
    """The commands on one input. They are printed together, once their peers have run."""

    bench: Bench
    subject: str
    rows: list[tuple[str, Run, str | None]] = field(default_factory=list)

    def time(self, figure: str, line: str, *peer: object) -> Run:
        """Runs the words of `line`. `peer` is a job for `peers.py`."""
        run = self.bench.command(*line.split())
        self.rows.append((figure, run, json.dumps(peer) if peer else None))
        return run

    def show(self) -> None:
        jobs = list(dict.fromkeys(job for _, _, job in self.rows if job))
        times = json.loads(python("benches/peers.py", f"[{','.join(jobs)}]").output) if jobs else []
        peer_seconds = dict(zip(jobs, times, strict=True))
        for figure, run, job in self.rows:
            value = f"{run.cpu_seconds:6.2f} s {run.megabytes:6.0f} MB"
            if job:
                ratio = run.cpu_seconds / peer_seconds[job]
                value += f", transformers {peer_seconds[job]:.2f} s: {ratio:.2f}x as long"
            show(f"{self.subject}: {figure}", value)


@dataclass(frozen=True)
class LanguageModel:
    """A model of GPT-2's kind on characters, and the sizes of the jobs that it is given."""

    name: str
    shape: str
    context: int
    batch: int
    steps: int
    training_lines: int
    scored_lines: int

    def config(self, keys: str = "") -> str:
        run = f"model.context={self.context} train.batch={self.batch} train.steps={self.steps}"
        run += f" train.warmup_steps=0 data.heldout_tokens={HELD_OUT_TOKENS}"
        return f"shakespeare --data {self.name}.txt {settings(f'{self.shape} {run} {keys}')}"


SMALL = LanguageModel(
    "small", "model.width=24 model.heads=3 model.layers=2 model.mlp_width=72", 20, 2, 200, 500, 100
)
LARGE = LanguageModel(
    "large",
    "model.width=160 model.heads=5 model.layers=3 model.mlp_width=576",
    context=512,
    batch=1,
    steps=8,
    training_lines=100_000,
    scored_lines=150,
)


def training_and_reading(table: Table, model: LanguageModel) -> None:
    name = model.name
    training, scored, exported = (
        str(table.bench.scratch / path) for path in (f"{name}.txt", "scored.txt", f"{name}-export")
    )
    tokens = model.context - len(PROMPT)
    arithmetics = [
        ("fixed", "", "golden"),
        ("mxint8", ON_AXI, "golden"),
        ("float", "", "float"),
    ]
    for arithmetic, keys, engine in arithmetics:
        run = f"{name}-{arithmetic}"
        line = f"train {model.config(keys)} --engine {engine} --out {run}"
        steps = (model.context, model.batch, model.steps, HELD_OUT_TOKENS)
        table.time(f"train, {arithmetic}", line, "train", exported, training, *steps)
        line = f"eval {run} --data scored.txt"
        table.time(f"eval, {arithmetic}", line, "evaluate", exported, scored, model.context)
        line = f"sample {run} --prompt {PROMPT} --length {tokens}"
        table.time(f"sample, {arithmetic}", line, "sample", exported, PROMPT, tokens)
    # A checkpoint from float has no binary points, so the golden engine must find some first.
    line = f"sample {name}-float --engine golden --prompt {PROMPT} --length {tokens}"
    table.time("sample, float's weights in fixed", line, "sample", exported, PROMPT, tokens)
    table.time("export", f"export {name}-fixed --out {name}-export", "export", exported)
    table.time("report", f"report {name}-fixed")
    table.time("calibrate", f"calibrate {model.config()}")
    rates = "--vary train.learning_rate=0.001,0.002"
    table.time("sweep of two rates", f"sweep {model.config()} {rates} --out {name}-sweep")


def chips(table: Table, model: LanguageModel) -> None:
    for arithmetic, keys in ("fixed", ""), ("mxint8", ON_AXI):
        config = model.config(keys)
        image = f"{model.name}-{arithmetic}-image"
        table.time(f"estimate, {arithmetic}", f"estimate {config}")
        table.time(f"generate, {arithmetic}", f"generate {config} --out {image}-chip")
        table.time(f"image, {arithmetic}", f"image {config} --out {image}")
        inputs.write_dump(table.bench.scratch / "dump.bin", table.bench.scratch / image)
        table.time(f"import, {arithmetic}", f"import dump.bin --image {image} --out {image}-model")


def language_model(bench: Bench, model: LanguageModel) -> Table:
    inputs.write_text(bench.scratch / f"{model.name}.txt", model.training_lines, 10)
    inputs.write_text(bench.scratch / "scored.txt", model.scored_lines, 10, seed=2)
    table = Table(bench, model.name)
    training_and_reading(table, model)
    chips(table, model)
    return table


def time_diff(table: Table, figure: str, config: str) -> None:
    line = f"diff {config} --steps 1"
    table.time(f"diff of {figure}, with the build", line)
    table.time(f"diff of {figure}", line)


def small(bench: Bench) -> None:
    table = language_model(bench, SMALL)
    for arithmetic, keys in ("fixed", ""), ("mxint8", ON_AXI):
        time_diff(table, f"a step, {arithmetic}", SMALL.config(keys))
    table.show()


def large(bench: Bench) -> None:
    table = language_model(bench, LARGE)
    # A whole example would take a simulator many minutes.
    time_diff(table, "two tokens, mxint8", LARGE.config(f"{ON_AXI} model.context=2"))
    table.show()


def long_context(bench: Bench) -> None:
    """Short words, at a context that is far longer. Time and memory should follow the words."""
    inputs.write_text(bench.scratch / "words.txt", 5000, 1)
    for context in 16, 7800:
        table = Table(bench, f"context {context}")
        for arithmetic, keys, engine in [
            ("fixed", "", "golden"),
            ("mxint8", "numerics.format=mxint8", "golden"),
            ("float", "", "float"),
        ]:
            keys += f" model.context={context} train.steps=200"
            config = f"microgpt --data words.txt {settings(keys)}"
            table.time(f"train, {arithmetic}", f"train {config} --engine {engine} --out words")
            table.time(f"eval, {arithmetic}", "eval words --data words.txt")
            table.time(f"sample, {arithmetic}", "sample words")
        table.show()


def labelled(bench: Bench) -> None:
    """Series of readings. `python_calls.py` has the same kind of model beside PyTorch."""
    for name, rows, positions, channels in ("short", 300, 5, 3), ("long", 1000, 70, 11):
        inputs.write_series(bench.scratch / "series.csv", rows, positions, channels, classes=5)
        table = Table(bench, f"{name} series")
        config = f"sensor --data series.csv {settings(f'data.channels={channels} train.steps=40')}"
        table.time("train", f"train {config} --engine golden --out series")
        table.time("eval", "eval series --data series.csv")
        table.time("predict", "predict series --data series.csv")
        table.time("estimate", f"estimate {config}")
        table.show()


def pretrained(bench: Bench) -> None:
    context = 48
    tokens = 32
    inputs.write_text(bench.scratch / "text.txt", 2000, 10)
    inputs.write_text(bench.scratch / "few.txt", 10, 10)
    table = Table(bench, "distilgpt2")
    for arithmetic, keys in ("fixed", ""), ("mxint8", "numerics.format=mxint8"):
        model = f"{PRETRAINED} {settings(f'{keys} model.context={context}')}"
        peer = ("evaluate", PRETRAINED, str(bench.scratch / "few.txt"), context)
        table.time(f"eval, {arithmetic}", f"eval {model} --data few.txt", *peer)
        line = f"sample {model} --prompt {PROMPT} --length {tokens}"
        table.time(f"sample, {arithmetic}", line, "sample", PRETRAINED, PROMPT, tokens)
    keys = f"model.context={context} train.steps=2 data.heldout_tokens=96"
    config = f"lora --from {PRETRAINED} --data text.txt {settings(keys)}"
    table.time("train, two steps of LoRA", f"train {config} --engine golden --out adapter")
    table.time("export --merge", "export adapter --merge --out merged", "export", PRETRAINED)
    table.time("estimate", f"estimate {config}")
    table.time("generate", f"generate {config} --out adapter-chip")
    table.show()

    inputs.write_labelled_texts(bench.scratch / "texts.csv", 100)
    table = Table(bench, "MiniLM")
    config = f"classifier --from {ENCODER} --data texts.csv --set train.steps=2"
    table.time("train, two steps of LoRA", f"train {config} --engine golden --out labeller")
    table.time("export --merge", "export labeller --merge --out labeller-export")
    peer_files = (str(bench.scratch / name) for name in ("labeller-export", "texts.csv"))
    table.time("predict", "predict labeller --data texts.csv", "predict", *peer_files)
    table.show()


def generate(bench: Bench) -> None:
    seconds, preset = max((bench.run("generate", name).cpu_seconds, name) for name in PRESETS)
    show("generate: slowest preset", f"{seconds:6.2f} s ({preset})")


def setup(bench: Bench) -> None:
    """The commands that take no model or data."""
    table = Table(bench, "no input")
    for line in "init microgpt", "doctor", "setup sim", "completions bash":
        table.time(line, line)
    for preset in "tinytapeout-mini", "tinytapeout":
        table.time(f"tapeout {preset}", f"tapeout {preset}")
    table.show()


def flows(bench: Bench) -> None:
    """The commands whose time is that of Yosys, nextpnr and LibreLane."""
    table = Table(bench, "flows")
    for line in "synth icebreaker --target ice40", "synth microgpt", "harden tinytapeout-mini":
        table.time(line, line)
    table.show()
