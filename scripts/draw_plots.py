#!/usr/bin/env python3
"""Draws the manual's plots that no single sweep gives, as SVG files in a folder."""

import argparse
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

# Readers who are colour-blind can tell these apart.
BLUE, ORANGE, GREEN, GREY = "#0072b2", "#e69f00", "#009e73", "#999999"

# Small enough to train six times in a few minutes, and wide enough to fill its blocks.
COMPARED_MODEL = [
    "model.context=64",
    "model.width=64",
    "model.heads=2",
    "model.layers=2",
    "model.mlp_width=192",
    "train.steps=1500",
]
# Both presets have the same model and recipe, and 256 multipliers.
COMPARED_FORMATS = {
    "8-bit fixed point": ("wide", "numerics.bits=8"),
    "16-bit fixed point": ("wide", "numerics.bits=16"),
    "mxfp4": ("wide-dram", "numerics.format=mxfp4"),
    "mxfp8": ("wide-dram", "numerics.format=mxfp8"),
    "mxint8": ("wide-dram", "numerics.format=mxint8"),
}


@dataclass
class Tapegrad:
    program: str
    text: Path | None
    folder: Path

    def run(self, command: list[str], settings: list[str]) -> dict[str, Any]:
        arguments = [self.program, *command, "--json", *(f"--set={each}" for each in settings)]
        arguments += ["--data", str(self.text)] if self.text else []
        result: dict[str, Any] = json.loads(subprocess.check_output(arguments))
        return result

    def estimate(self, preset: str, *settings: str) -> dict[str, Any]:
        return self.run(["estimate", preset], list(settings))

    def loss(self, preset: str, engine: str, *settings: str) -> float:
        command = ["train", preset, "--engine", engine, "--out", str(self.folder / "run")]
        return float(self.run(command, list(settings))["heldout_loss"])


def on_powers_of_two(axes: Axes, values: list[int], label: str) -> None:
    axes.set_xscale("log", base=2)
    axes.set_xticks(values, [str(value) for value in values])
    axes.set_xlabel(label)


def utilization(tapegrad: Tapegrad) -> Figure:
    figure, axes = plt.subplots(figsize=(6.5, 3.4))
    kibibytes = [128, 256, 512, 1024, 2048]
    for bits, colour in {256: GREEN, 128: BLUE, 64: ORANGE, 32: GREY}.items():
        bus = f"hardware.bus_bits={bits}"
        sizes = (f"hardware.scratchpad_bytes={1024 * size}" for size in kibibytes)
        shares = [tapegrad.estimate("wide-dram", bus, size)["utilization"] for size in sizes]
        axes.plot(kibibytes, shares, "o-", color=colour, label=f"{bits}-bit bus")
    on_powers_of_two(axes, kibibytes, "scratchpad, KiB")
    axes.set(ylabel="multipliers busy", ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(ncols=4)
    return figure


def cores(tapegrad: Tapegrad) -> Figure:
    figure, axes = plt.subplots(figsize=(6.5, 3.8))
    counts = [1, 2, 4, 8, 16]
    axes.plot(counts, counts, ":", color=GREY, label="the number of cores")
    for batch, line in {64: "o-", 16: "s--"}.items():
        estimates = [
            tapegrad.estimate("wide-dram", f"train.batch={batch}", f"hardware.cores={count}")
            for count in counts
        ]
        alone = estimates[0]["cycles_per_token"]
        own = [alone / each["cycles_per_token"] for each in estimates]
        shared = [alone / (each["cycles_per_token_on_one_bus"] or alone) for each in estimates]
        axes.plot(counts, own, line, color=BLUE, label=f"a bus for each, batch of {batch}")
        axes.plot(counts, shared, line, color=ORANGE, label=f"one bus, batch of {batch}")
    axes.set(xlabel="cores", ylabel="times the speed of one core", xticks=counts, ylim=(0, None))
    axes.legend()
    return figure


def formats(tapegrad: Tapegrad) -> Figure:
    figure, (by_area, by_energy) = plt.subplots(1, 2, figsize=(9, 3.8), sharey=True)
    float_loss = tapegrad.loss("wide-dram", "float", *COMPARED_MODEL)
    for marker, (name, (preset, numerics)) in zip("s^Dvo", COMPARED_FORMATS.items(), strict=True):
        loss = tapegrad.loss(preset, "golden", numerics, *COMPARED_MODEL)
        estimate = tapegrad.estimate(preset, numerics, *COMPARED_MODEL)
        colour = ORANGE if preset == "wide" else BLUE
        area_mm2 = estimate["area_um2"] / 1e6
        microjoules = estimate["energy_nj_per_token"] / 1e3
        by_area.plot(area_mm2, loss, marker, color=colour, label=name)
        by_energy.plot(microjoules, loss, marker, color=colour)
        print(f"{name}: {loss:.3f} nats, {area_mm2:.2f} mm2, {microjoules:.2f} uJ a token")
    print(f"float: {float_loss:.3f} nats")
    for axes in (by_area, by_energy):
        axes.axhline(float_loss, color=GREY, linestyle="--", label="float")
    by_area.set(xlabel="logic area, mm²", ylabel="held-out loss, nats", xlim=(0, None))
    by_energy.set(xlabel="µJ a token, without memory", xlim=(0, None))
    by_area.legend()
    return figure


PLOTS = {"utilization": utilization, "cores": cores, "formats": formats}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, help="running text, in place of the built-in data")
    parser.add_argument("--only", nargs="+", choices=PLOTS, default=list(PLOTS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    tapegrad = Tapegrad(arguments.tapegrad, arguments.text, arguments.folder)
    # With these settings and no date, the same figures give the same small file.
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tapegrad"})
    plt.rcParams.update({"axes.grid": True, "grid.color": "#ddd", "figure.autolayout": True})
    for name in arguments.only:
        PLOTS[name](tapegrad).savefig(arguments.folder / f"{name}.svg", metadata={"Date": None})


if __name__ == "__main__":
    main()
