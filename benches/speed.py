#!/usr/bin/env python3
"""Prints tapegrad's speed figures, each timing beside its baseline from the same run.

Needs torch, transformers and peft, and for the part `python` tapegrad's own package. No figure is
checked, since timings depend on the machine.
"""

import argparse
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import commands
import engines
import simulation
from measure import ROOT, Bench, show


def python_calls(_: Bench) -> None:
    subprocess.run([sys.executable, ROOT / "benches/python_calls.py"], check=True)


PARTS: dict[str, Callable[[Bench], None]] = {
    "microgpt": engines.microgpt,
    "shakespeare": engines.shakespeare,
    "threads": engines.threads,
    "lora": engines.lora,
    "generation": engines.generation,
    "scaling": engines.scaling,
    "sweep": engines.sweep,
    "chip": simulation.microgpt,
    "dense": simulation.dense,
    "wide": simulation.wide,
    "small": commands.small,
    "large": commands.large,
    "long": commands.long_context,
    "labelled": commands.labelled,
    "pretrained": commands.pretrained,
    "generate": commands.generate,
    "setup": commands.setup,
    "python": python_calls,
    "flows": commands.flows,
}
# This part needs tools that `make bench` does not install, and takes an hour.
ON_REQUEST = "flows"


def processor() -> str:
    """The processor's name, and whether it has AVX-512, which changes the ratios to PyTorch."""
    path = Path("/proc/cpuinfo")
    lines = path.read_text().splitlines() if path.exists() else []
    facts = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    name = facts.get("model name", platform.machine())
    if "cpu family" in facts:
        name += f" (family {facts['cpu family']}, model {facts['model']})"
    return name + (", with AVX-512" if "avx512f" in facts.get("flags", "") else "")


def main() -> None:
    def absolute(path: str) -> Path:
        return Path(path).resolve()

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad", type=absolute, help="a release build")
    parser.add_argument("--names", type=absolute, help="a word list [default: the built-in names]")
    parser.add_argument("--text", type=absolute, help="running text [default: the built-in names]")
    usual = [part for part in PARTS if part != ON_REQUEST]
    parser.add_argument("--only", nargs="+", choices=PARTS, default=usual)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(arguments.tapegrad, arguments.names, arguments.text, Path(scratch))
        show("processor", processor())
        for part in arguments.only:
            PARTS[part](bench)


if __name__ == "__main__":
    main()
