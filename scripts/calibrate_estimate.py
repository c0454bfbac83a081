"""Fits `tapegrad estimate` to real synthesis and layout, or checks it on other configs.

Measurements are kept in the work folder, and made again when the design's census changes.
"""

import argparse
import json
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
CASES = ROOT / "scripts/estimate-cases.toml"
# The steps to measure cycles over. `synth --power` and `harden` train the same two.
FIRST_STEPS = "--set=train.steps=2"
TOLERANCES = {"cycles": 0.05, "area": 0.15, "energy": 0.25}
# The area in um^2 of the plainest Sky130 cell for each part. A factor stays near its cell's area
# where the measurements say little about it.
CELL_AREAS = {
    "flip_flops": 20.0,
    "latches": 15.0,
    "clock_gates": 20.0,
    "gates": 3.8,
    "xors": 8.8,
    "adder_bits": 25.0,
    "multiplier_bits": 28.0,
    "muxes": 10.0,
    "selector_muxes": 7.0,
    "shifter_muxes": 9.0,
    "table_muxes": 7.0,
}
# How strongly the fit prefers those areas, as a weight in the least squares.
PULL_TO_CELL_AREAS = 300.0
# How many times larger than Sky130's the cells of each process in src/process are.
CELL_SCALES = {"sky130": 1.0, "ihp": 2.0}

Json = dict[str, Any]
# One equation of the fit: the count that each factor multiplies, the measured total, and the weight
# of the equation's squared error.
Sample = tuple[dict[str, float], float, float]


@dataclass
class Case:
    binary: str
    folder: Path
    config: str
    # Whether the netlist trains after synthesis, for its power.
    power: bool
    # Whether the chip is laid out.
    is_laid_out: bool

    def run(self, command: str, *flags: str) -> Json:
        preset, *keys = self.config.split()
        settings = [f"--set={key}" for key in keys]
        line = [self.binary, command, preset, *settings, *flags, "--json"]
        done = subprocess.run(line, capture_output=True, text=True, check=False)
        if done.returncode:
            sys.exit(f"{' '.join(line)}\n{done.stderr}")
        result: Json = json.loads(done.stdout)
        return result

    def estimate(self) -> Json:
        return self.run("estimate", FIRST_STEPS)

    def kept(self, name: str, key: object, measure: Callable[[], Json]) -> Json:
        path = self.folder / f"{name}.json"
        record = json.loads(path.read_text()) if path.exists() else {}
        if record.get("key") != [self.config, key]:
            record = {"key": [self.config, key], "result": measure()}
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(record))
        result: Json = record["result"]
        return result

    def synthesis(self, estimate: Json) -> Json:
        flags = ["--out", str(self.folder / "synth"), *["--power"] * self.power]
        return self.kept(
            "synthesis", [estimate["parts"], self.power], lambda: self.run("synth", *flags)
        )

    def layout(self, estimate: Json) -> Json:
        flags = ["--out", str(self.folder / "harden")]
        return self.kept("layout", estimate["parts"], lambda: self.run("harden", *flags))

    def cycles_per_token(self, estimate: Json) -> float:
        key = [estimate["parts"], estimate["cycles_per_token"]]
        diff = self.kept("diff", key, lambda: self.run("diff", FIRST_STEPS))
        return float(diff["cycles"] / diff["tokens"])


def least_squares(samples: list[Sample], names: list[str]) -> dict[str, float]:
    """Non-negative factors, by coordinate descent."""
    factors = dict.fromkeys(names, 0.0)
    for name in names * 2000:
        slope = curvature = 0.0
        for counts, measured, weight in samples:
            slope += weight * counts.get(name, 0) * (measured - total(counts, factors))
            curvature += weight * counts.get(name, 0) ** 2
        factors[name] = max(0.0, factors[name] + slope / curvature)
    return factors


def total(counts: dict[str, float], factors: dict[str, float]) -> float:
    return sum(count * factors[name] for name, count in counts.items())


def femtojoules_a_cycle(reports: str, clock_mhz: float) -> dict[str, float]:
    """The energy of the `clock`, the `macros` and the `rest`. `reports` is in a LibreLane run."""
    runs = next(folder for folder in Path(reports).parents if folder.name == "runs")
    (report,) = runs.glob("power/*/*/power.rpt")
    rows = re.findall(r"^(Clock|Macro|Total) +\S+ +\S+ +\S+ +(\S+)", report.read_text(), re.M)
    groups = {group: 1e9 * float(watts) / clock_mhz for group, watts in rows}
    rest = groups["Total"] - groups["Clock"] - groups["Macro"]
    return {"clock": groups["Clock"], "macros": groups["Macro"], "rest": rest}


def logic_counts(estimate: Json, areas: dict[str, float]) -> dict[str, float]:
    """What each factor of the logic's energy multiplies."""
    units = estimate["parts"].values()
    return {
        "clocked": sum(parts.get("flip_flops", 0) + parts.get("clock_gates", 0) for parts in units),
        "working_um2": sum(total(parts, areas) for parts in units)
        * estimate["cycle_shares"]["arithmetic"],
    }


def energy_factors(pairs: list[tuple[Json, Json]], areas: dict[str, float]) -> dict[str, float]:
    """Fits the logic and the macros apart, since the macros' errors would swamp the logic."""
    samples: list[Sample] = []
    for estimate, synthesis in pairs:
        energy = femtojoules_a_cycle(synthesis["timing_report"], synthesis["clock_mhz"])
        # Before the layout there is no clock tree: that group has only the latches' clock gates.
        logic = energy["rest"] + energy["clock"]
        samples.append((logic_counts(estimate, areas), logic, logic**-2))
        if estimate["macros"]:
            counts = {"macro_um2": estimate["macro_area_um2"]}
            samples.append((counts, energy["macros"], energy["macros"] ** -2))
    names = dict.fromkeys(name for counts, _, _ in samples for name in counts)
    return least_squares(samples, list(names))


def layout_factors(
    case: Case, areas: dict[str, float], energies: dict[str, float]
) -> dict[str, float]:
    """What the layout of one chip adds to the energy of its netlist."""
    estimate = case.estimate()
    layout = case.layout(estimate)
    energy = femtojoules_a_cycle(layout["reports"], layout["clock_mhz"])
    counts = logic_counts(estimate, areas)
    return {
        "clock_tree_fj": energy["clock"] / counts["clocked"],
        "wires": energy["rest"] / total(counts, energies),
    }


def fit(cases: list[Case], process: str) -> None:
    (laid_out,) = [case for case in cases if case.is_laid_out]
    cases = [case for case in cases if not case.is_laid_out]
    estimates = [case.estimate() for case in cases]
    pairs = [
        (estimate, case.synthesis(estimate))
        for case, estimate in zip(cases, estimates, strict=True)
    ]
    scale = CELL_SCALES[process]
    samples: list[Sample] = [
        ({part: 1}, scale * area, PULL_TO_CELL_AREAS / (scale * area**2))
        for part, area in CELL_AREAS.items()
    ]
    for estimate, synthesis in pairs:
        samples += [
            (estimate["parts"].get(unit, {}), area, 1 / area)
            for unit, area in synthesis["units"].items()
        ]
    areas = least_squares(samples, list(CELL_AREAS))
    energies = energy_factors([pair for pair in pairs if "power_mw" in pair[1]], areas)
    tables = {
        "area_um2": areas,
        "energy_fj": energies,
        "layout": layout_factors(laid_out, areas, energies),
    }
    version = pairs[0][1]["librelane_version"]
    text = f"# Written by `make calibrate-estimate`, with LibreLane {version}.\n"
    for table, factors in tables.items():
        text += f"\n[{table}]\n" + "".join(
            f"{name} = {factor:.3f}\n" for name, factor in factors.items()
        )
    (ROOT / "src/process" / process / "factors.toml").write_text(text)
    print(text)


def check(cases: list[Case], figures: list[str]) -> None:
    misses = 0
    for case in cases:
        estimate, pairs = case.estimate(), {}
        if "cycles" in figures:
            pairs["cycles"] = estimate["cycles_per_token"], case.cycles_per_token(estimate)
        if "area" in figures:
            synthesis = case.synthesis(estimate)
            pairs["area"] = estimate["area_um2"], synthesis["area_um2"]
        if "energy" in figures and case.is_laid_out:
            measured = case.layout(estimate)["energy_nj_per_token"]
            pairs["energy"] = estimate["energy_nj_per_token"], measured
        errors = {
            figure: estimated / measured - 1 for figure, (estimated, measured) in pairs.items()
        }
        misses += sum(abs(errors.get(figure, 0)) > most for figure, most in TOLERANCES.items())
        cells = [
            f"{figure} {pairs[figure][1]:>9,.0f} {error:+7.2%}" for figure, error in errors.items()
        ]
        print(f"{case.folder.name:<18}", *cells, sep="   ", flush=True)
    if misses:
        sys.exit(f"{misses} estimates are further from the measurement than {TOLERANCES} allows")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["calibrate", "check"])
    parser.add_argument("binary", help="the tapegrad program")
    parser.add_argument("--folder", type=Path, default=ROOT / "build/estimate")
    parser.add_argument("--only", choices=list(TOLERANCES), help="check one figure alone")
    parser.add_argument("--process", choices=list(CELL_SCALES), default="sky130")
    arguments = parser.parse_args()
    cases = [
        Case(
            arguments.binary,
            arguments.folder / case["name"],
            case["config"],
            case.get("power", False),
            case.get("layout", False),
        )
        for case in tomllib.loads(CASES.read_text())[arguments.task]
        if case.get("process", "sky130") == arguments.process
    ]
    if arguments.task == "calibrate":
        fit(cases, arguments.process)
    else:
        check(cases, [arguments.only] if arguments.only else list(TOLERANCES))


if __name__ == "__main__":
    main()
