"""Runs tapegrad and its peers, measures each process, and prints a figure."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# A figure that compares two short runs is the least of so many tries.
REPEATS = 3
PRETRAINED = "distilbert/distilgpt2"


@dataclass(frozen=True)
class Run:
    """What a finished process printed, and the time and memory that it and its children used."""

    output: str
    cpu_seconds: float
    wall_seconds: float
    megabytes: float

    def __getitem__(self, key: str) -> float:
        return float(json.loads(self.output)[key])


def measure(
    command: list[str], variables: dict[str, str] | None = None, folder: Path | None = None
) -> Run:
    environment = os.environ | (variables or {})
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command, stdout=output, stderr=errors, env=environment, cwd=folder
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


def python(script: str, *arguments: str) -> Run:
    """Runs one of the repository's Python programs."""
    return measure([sys.executable, str(ROOT / script), *arguments])


def pytorch_seconds_a_step(preset: str) -> float:
    tries = (python("tests/oracle/reference.py", "time", preset) for _ in range(REPEATS))
    return min(float(run.output) for run in tries)


def show(figure: str, value: str) -> None:
    print(f"{figure:<64}{value}", flush=True)


@dataclass(frozen=True)
class Bench:
    """The program, the user's data files if any, and the folder that the program runs in."""

    tapegrad: Path
    names: Path | None
    text: Path | None
    scratch: Path

    def command(self, *arguments: str, threads: int = 1) -> Run:
        # A cache of its own makes the first simulation of each chip a cold build.
        cache = str(self.scratch / "cache")
        variables = {"RAYON_NUM_THREADS": str(threads), "TAPEGRAD_CACHE": cache}
        return measure([str(self.tapegrad), *arguments], variables, self.scratch)

    def run(self, *arguments: str, threads: int = 1) -> Run:
        """Runs a command that writes a folder, which is not needed, and that prints JSON."""
        out = tempfile.mkdtemp(dir=self.scratch)
        return self.command(*arguments, "--json", "--out", out, threads=threads)

    def train(
        self, preset: str, engine: str, steps: int, data: Path | None, *more: str, threads: int = 1
    ) -> Run:
        flags = ["--engine", engine, "--set", f"train.steps={steps}", *more]
        flags += ["--data", str(data)] if data else []
        return self.run("train", preset, *flags, threads=threads)
