"""Draws one training step as an annotated SVG, from `diff --wave` and `generate`'s program.txt.

For a chip with on-chip RAM. Usage: draw_waveform.py STEP.vcd program.txt > waveform.svg
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape
from itertools import groupby
from pathlib import Path
from typing import TypeVar

SIGNALS = ["clk", "busy", "sequencer.counter", "walker.accept", "walker.issue", "memory.write_mask"]
WIDTH, LEFT, RIGHT, ROW = 1100, 160, 1080, 30
LETTER_WIDTH = 6.6
INK, BLUE = "#333b47", "#2b6cb0"
COLOURS = {"embedding": "#cfe8d5", "attention": "#fbe0bd", "MLP": "#cfe0f3", "loss": "#f3cfd0"}
# The close-up starts a number of cycles before the first instruction whose name has this ending.
CLOSE_UP, LEAD_IN, CLOSE_UP_CYCLES = "mlp_norm.scale", 14, 64

T = TypeVar("T")
Cycle = dict[str, int]


def read_cycles(path: Path) -> list[Cycle]:
    """The signals just before each rising edge of the clock."""
    scopes: list[str] = []
    names: dict[str, list[str]] = {}
    with path.open() as lines:
        for words in map(str.split, lines):
            match words:
                case ["$scope", _, scope, _]:
                    scopes.append(scope)
                case ["$upscope", _]:
                    scopes.pop()
                case ["$var", _, _, code, signal, *_] if "chip" in scopes:
                    name = ".".join([*scopes[scopes.index("chip") + 1 :], signal])
                    if name in SIGNALS:
                        names.setdefault(code, []).append(name)
                case ["$enddefinitions", _]:
                    break
        before = dict.fromkeys(SIGNALS, 0)
        now, cycles = dict(before), []
        for line in lines:
            if line[0] == "#":
                if now["clk"] > before["clk"]:
                    cycles.append(before)
                before = dict(now)
                continue
            value, _, code = (
                line[1:-1].partition(" ") if line[0] == "b" else (line[0], "", line[1:-1])
            )
            for name in names.get(code, ()):
                now[name] = int(value, 2)
    return cycles


def read_program(path: Path) -> list[tuple[str, str]]:
    """Each instruction's section and name."""
    section, program = "", []
    for line in path.read_text().splitlines():
        if heading := re.fullmatch(r"# (\w+)", line):
            section = heading[1]
        elif instruction := re.match(r" *\d+  (\S+)", line):
            program.append((section, instruction[1]))
    return program


def runs(values: Iterable[T]) -> Iterator[tuple[int, int, T]]:
    start = 0
    for value, same in groupby(values):
        end = start + len(list(same))
        yield start, end, value
        start = end


def text(x: float, y: float, words: str, anchor: str = "start", weight: str = "normal") -> None:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    print(f'<text x="{x:.1f}" y="{y}" {style}>{escape(words)}</text>')


@dataclass
class Panel:
    cycles: int
    y: int

    def x(self, cycle: float) -> float:
        return LEFT + (RIGHT - LEFT) * cycle / self.cycles

    def row(self, name: str) -> None:
        self.y += ROW
        text(LEFT - 16, self.y + 14, name, "end")

    def bit(self, name: str, levels: list[bool]) -> None:
        self.row(name)
        scale = self.cycles / len(levels)
        steps = (
            f"V{self.y + 20 - 20 * high}H{self.x(end * scale):.1f}" for _, end, high in runs(levels)
        )
        start, thickness = (
            f"M{LEFT} {self.y + 20 - 20 * levels[0]}",
            0.6 if len(levels) > RIGHT else 1.3,
        )
        paint = f'fill="none" stroke="{BLUE}" stroke-width="{thickness}"'
        print(f'<path d="{start}{"".join(steps)}" {paint}/>')

    def bus(self, name: str, labels: list[str]) -> None:
        self.row(name)
        for start, end, label in (run for run in runs(labels) if run[2]):
            x, width = self.x(start), self.x(end) - self.x(start)
            paint = f'fill="{COLOURS.get(label, "#f2f5f8")}" stroke="#a0a8b3" stroke-width="0.6"'
            print(f'<rect x="{x:.1f}" y="{self.y}" width="{width:.1f}" height="20" {paint}/>')
            forms = [label, label.split(".")[-1], label.replace("embedding", "embed")]
            if fitting := [form for form in forms if len(form) * LETTER_WIDTH < width]:
                text(x + width / 2, self.y + 14, fitting[0], "middle")

    def ruler(self, first: int, spacing: int) -> None:
        self.row("cycle")
        for cycle in range(-first % spacing, self.cycles, spacing):
            print(f'<path d="M{self.x(cycle):.1f} {self.y - 4}v5" stroke="{INK}"/>')
            text(self.x(cycle), self.y + 14, f"{first + cycle:,}", "middle")


def layer_of(op: str) -> str:
    return next((layer for layer in COLOURS if layer.lower() in op), "loss" if op.islower() else "")


def draw(cycles: list[Cycle], program: list[tuple[str, str]]) -> None:
    # `busy` may also be high at power-up, until the reset.
    *_, (start, end, _) = (run for run in runs(cycle["busy"] for cycle in cycles) if run[2])
    step, running = cycles[start:end], [program[0]]
    # The sequencer is one instruction ahead of the array.
    for cycle in step[:-1]:
        running.append(
            program[cycle["sequencer.counter"]] if cycle["walker.accept"] else running[-1]
        )
    passes = {"Forward": "forward pass", "Backward": "backward pass, with each weight's update"}
    first = next(at for at, (_, op) in enumerate(running) if op.endswith(CLOSE_UP)) - LEAD_IN
    near, ops = step[first:][:CLOSE_UP_CYCLES], running[first:][:CLOSE_UP_CYCLES]

    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} 545"', end=" ")
    print(f'font-family="sans-serif" font-size="12" fill="{INK}">')
    print('<rect width="100%" height="100%" fill="#fff"/>')
    working = sum(cycle["walker.issue"] for cycle in step)
    title = f"One step: {len(step):,} cycles. The array works in {working / len(step):.0%} of them."
    text(10, 22, title, weight="bold")
    whole = Panel(len(step), 8)
    whole.bus("pass", [passes.get(section, "") for section, _ in running])
    whole.bus("layer", [layer_of(op) for _, op in running])
    whole.bus("sequencer.counter", [str(cycle["sequencer.counter"]) for cycle in step])
    whole.bit("walker.issue", [bool(cycle["walker.issue"]) for cycle in step])
    whole.bit("memory.write_mask ≠ 0", [bool(cycle["memory.write_mask"]) for cycle in step])
    x, width = whole.x(first), whole.x(CLOSE_UP_CYCLES) - LEFT
    paint = 'fill="none" stroke="#c93a3a" stroke-width="2"'
    print(f'<rect x="{x:.1f}" y="94" width="{width:.1f}" height="88" {paint}/>')
    whole.ruler(0, 500)

    text(10, 250, "The red box: a norm before the MLP.", weight="bold")
    close = Panel(len(near), 236)
    close.bit("clk", [True, False] * len(near))
    close.bus("sequencer.counter", [str(cycle["sequencer.counter"]) for cycle in near])
    close.bit("walker.accept", [bool(cycle["walker.accept"]) for cycle in near])
    close.bit("walker.issue", [bool(cycle["walker.issue"]) for cycle in near])
    names = [op.split(".", 2)[-1] for _, op in ops]
    close.bus(
        "the array",
        [
            name if cycle["walker.issue"] else "waits"
            for cycle, name in zip(near, names, strict=True)
        ],
    )
    masks = [cycle["memory.write_mask"] for cycle in near]
    close.bus("memory.write_mask", [f"{mask:x}" if mask else "" for mask in masks])
    close.ruler(first, 10)
    notes = [
        "The counter names the next instruction. It is accepted in the cycle of the last issue,",
        "unless it reads a result still in the pipeline: then the array waits for that write.",
        "Each bit of the mask is a lane that stores a result.",
    ]
    for line, note in enumerate(notes):
        text(LEFT, 495 + 17 * line, note)
    print("</svg>")


if __name__ == "__main__":
    draw(read_cycles(Path(sys.argv[1])), read_program(Path(sys.argv[2])))
