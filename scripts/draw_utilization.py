#!/usr/bin/env python3
"""`draw_utilization.py TAPEGRAD` prints an SVG: how busy `wide-dram` is, by scratchpad and bus."""

import json
import math
import subprocess
import sys

KIBIBYTES = [128, 256, 512, 1024, 2048]
COLOURS = {32: "#999999", 64: "#e69f00", 128: "#0072b2", 256: "#009e73"}
LEFT, TOP, WIDTH, HEIGHT = 60, 15, 480, 250


def utilization(tapegrad: str, kibibytes: int, bus_bits: int) -> float:
    settings = [f"scratchpad_bytes={1024 * kibibytes}", f"bus_bits={bus_bits}"]
    command = [tapegrad, "estimate", "wide-dram", "--json"]
    command += [f"--set=hardware.{setting}" for setting in settings]
    return float(json.loads(subprocess.check_output(command))["utilization"])


def x_of(kibibytes: int) -> float:
    return LEFT + WIDTH * math.log(kibibytes / KIBIBYTES[0], KIBIBYTES[-1] / KIBIBYTES[0])


def y_of(share: float) -> float:
    return TOP + HEIGHT * (1 - share)


def text(x: float, y: float, words: object, anchor: str = "middle", colour: str = "#222") -> None:
    print(f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{words}</text>')


def main(tapegrad: str) -> None:
    print('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 620 315" font-size="13"')
    print(' font-family="sans-serif"><rect width="620" height="315" fill="white"/>')
    for percent in range(0, 101, 20):
        y = y_of(percent / 100)
        print(f'<path d="M{LEFT} {y:.0f}h{WIDTH}" stroke="#ddd"/>')
        text(LEFT - 8, y + 4, f"{percent}%", "end")
    for size in KIBIBYTES:
        text(x_of(size), y_of(0) + 18, size)
    text(LEFT + WIDTH / 2, y_of(0) + 40, "scratchpad, KiB")
    text(LEFT + 8, TOP + 18, "multipliers busy", "start")
    for bits, colour in COLOURS.items():
        points = [(x_of(size), y_of(utilization(tapegrad, size, bits))) for size in KIBIBYTES]
        path = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
        print(f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>')
        for x, y in points:
            print(f'<circle cx="{x:.0f}" cy="{y:.0f}" r="3" fill="{colour}"/>')
        text(LEFT + WIDTH + 8, points[-1][1] + 4, f"{bits} bits", "start", colour)
    print("</svg>")


if __name__ == "__main__":
    main(sys.argv[1])
