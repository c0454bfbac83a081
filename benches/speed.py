#!/usr/bin/env python3
"""Prints tapegrad's speed figures, each timing beside its baseline from the same run.

Needs torch and safetensors. A figure that misses its goal is marked, and is no error:
timings depend on the machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PRESETS = sorted(path.stem for path in (ROOT / "configs").glob("*.toml"))
REPEATS = 3


@dataclass(frozen=True)
class Run:
    """What a finished process printed and used, its children included."""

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


def show(figure: str, value: str, goal: str = "", is_met: bool = True) -> None:
    verdict = f"goal {goal}{'' if is_met else ': MISSED'}" if goal else ""
    print(f"{figure:<48}{value:<44}{verdict}".rstrip(), flush=True)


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
        self, preset: str, engine: str, steps: int, data: Path | None, threads: int = 1
    ) -> Run:
        flags = ["--engine", engine, "--set", f"train.steps={steps}"]
        flags += ["--data", str(data)] if data else []
        return self.run("train", preset, *flags, threads=threads)

    def golden_seconds_a_step(self, preset: str, steps: int, data: Path | None) -> float:
        """CPU time, as for PyTorch. A short run is taken off, for the loading and scoring."""
        short, long = (
            min(self.train(preset, "golden", count, data).cpu_seconds for _ in range(REPEATS))
            for count in (steps // 10, steps // 10 + steps)
        )
        return (long - short) / steps

    def microgpt(self) -> None:
        baseline = min(pytorch_seconds_a_step("microgpt") for _ in range(REPEATS))
        ours = self.golden_seconds_a_step("microgpt", 100_000, self.names)
        ratio = baseline / ours
        value = f"{ours * 1e6:.1f} us, PyTorch {baseline * 1e6:.0f} us: {ratio:.0f}x"
        show("microgpt, golden: CPU time a step", value, "100x", ratio >= 100)

    def shakespeare(self) -> None:
        baseline = pytorch_seconds_a_step("shakespeare")
        ours = self.golden_seconds_a_step("shakespeare", 100, self.text)
        value = f"{ours * 1e3:.1f} ms, PyTorch {baseline * 1e3:.1f} ms: {baseline / ours:.1f}x"
        show("shakespeare, golden: CPU time a step", value, "1x", ours <= baseline)
        for threads in sorted({1, os.cpu_count() or 1}):
            run = self.train("shakespeare", "golden", 50, self.text, threads)
            value = f"{run['train_seconds'] / run['steps'] * 1e3:.1f} ms, {run.megabytes:.0f} MB"
            figure = f"shakespeare, golden: wall time, threads = {threads}"
            show(figure, value, "300 MB", run.megabytes < 300)

    def scaling(self) -> None:
        word = "".join(chr(ord("a") + 7 * place % 26) for place in range(64))
        lines = "".join(f"{word[start : start + 3 + start % 7]}\n" for start in range(50))
        small, large = self.scratch / "small.txt", self.scratch / "large.txt"
        # Piece by piece, since a child's peak memory starts at that of this process.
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
            show(f"ten times the {what}: CPU time, memory", value, "11x", ratio <= 11)

    def chip(self) -> None:
        # The same run twice, since a shorter one would get another, unoptimised build.
        cold, run = (self.train("microgpt", "rtl", 1000, self.names) for _ in range(2))
        build_seconds = cold.wall_seconds - run.wall_seconds
        value = f"{build_seconds:.1f} s ({cold.cpu_seconds - run.cpu_seconds:.1f} s of CPU)"
        show("microgpt, RTL: cold build", value, "60 s", build_seconds < 60)
        cycles = run["cycles"] / run["tokens"]
        value = f"{cycles:.0f}, {run['utilization']:.1%} of {run['multipliers']:.0f} busy"
        show("microgpt, RTL: cycles a token", value, "918", cycles <= 918)
        baseline = pytorch_seconds_a_step("microgpt") * run["steps"]
        ratio = run.cpu_seconds / baseline
        value = f"{run.cpu_seconds:.1f} s, PyTorch {baseline:.1f} s: {ratio:.1f}x as long"
        show("microgpt, RTL: CPU time of the whole command", value, "3x", ratio <= 3)

    def wide(self) -> None:
        run = self.train("wide", "rtl", 1, self.text)
        value = f"{run['utilization']:.1%} of {run['multipliers']:.0f}, {run['cycles']:,.0f} cycles"
        show("wide, RTL: multipliers busy over a step", value, "80%", run["utilization"] >= 0.8)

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
        show(figure, value, "no longer", run.cpu_seconds <= baseline)

    def generate(self) -> None:
        seconds, preset = max((self.run("generate", name).wall_seconds, name) for name in PRESETS)
        show("generate: slowest preset", f"{seconds:.2f} s ({preset})", "1 s", seconds < 1)


def main() -> None:
    parts = ["microgpt", "shakespeare", "scaling", "sweep", "generate", "chip", "wide"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad", type=Path, help="a release build")
    parser.add_argument("--names", type=Path, help="a word list [default: the built-in names]")
    parser.add_argument("--text", type=Path, help="running text [default: the built-in names]")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.tapegrad.resolve(), arguments.names, arguments.text, Path(scratch))
        for part in arguments.only:
            getattr(bench, part)()


if __name__ == "__main__":
    main()
