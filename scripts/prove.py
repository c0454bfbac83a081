"""Proves the rules in tb/proofs/ of the Verilog that `tapegrad generate` writes.

SymbiYosys proves each by induction. Then a *search* shows that the proof could have failed: it
finds a run for each cover, and for each planted fault a run that breaks that fault's rule.
docs/proofs.md says what is proved, and tb/proofs/proofs.toml explains its own keys.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent / "tb" / "proofs"
PREFIX = "tapegrad_"
MULTIPLIERS_A_CELL = 32
# SymbiYosys would otherwise call the tools in WebAssembly that come with it.
NATIVE_TOOLS = {
    "YOSYS": "yosys",
    "ABC": "yosys-abc",
    "SMTBMC": "yosys-smtbmc",
    "WITNESS": "yosys-witness",
}
# The longest run that a search looks for.
SEARCHED_CYCLES = 60


class ProofError(Exception):
    pass


@dataclass
class Fault:
    module: str
    signal: str
    becomes: str
    breaks: str


@dataclass
class Proof:
    name: str
    files: list[str]
    modules: list[str]
    depth: int
    chips: list[str]
    top: str = "top"
    given: list[str] = field(default_factory=list)
    free: list[str] = field(default_factory=list)
    solver: str = "yices"
    faults: list[Fault] = field(default_factory=list)


def run(command: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env=os.environ | NATIVE_TOOLS,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def output_of(command: list[str], folder: Path) -> str:
    result = run(command, folder)
    if result.returncode != 0:
        raise ProofError(result.stdout)
    return result.stdout


class Chip:
    """The Verilog of one chip. Its modules are named without their prefix."""

    def __init__(self, tapegrad: Path, config: list[str], folder: Path) -> None:
        self.name = folder.name
        shutil.rmtree(folder, ignore_errors=True)
        arguments = [*config, "--set", "hardware.name=tapegrad", "--out", str(folder)]
        output_of([str(tapegrad), "generate", *arguments], Path.cwd())
        paths = [*folder.glob("rtl/*.v"), *folder.glob("bus/*.v")]
        self.modules = {path.stem.removeprefix(PREFIX): path.read_text() for path in paths}
        description = tomllib.loads((folder / "chip.toml").read_text())["chip"]
        self.format = description.get("format", "fixed")
        self.cells = description.get("multipliers", 0) // MULTIPLIERS_A_CELL
        self.is_dense = description["memory"] == "axi"

    def children(self, module: str) -> set[str]:
        return set(re.findall(rf"^ +{PREFIX}(\w+) ", self.modules[module], re.MULTILINE))

    def holds(self, module: str, wanted: list[str]) -> bool:
        """Whether one of `wanted` is `module` or inside it."""
        return module in wanted or any(self.holds(child, wanted) for child in self.children(module))


def with_fault(text: str, fault: Fault, number: int) -> str:
    """A module's text, in which a signal is wrong if the solver picks the fault of this number."""
    driver = re.search(rf"\b{fault.signal} <?= ([^;]+);", text)
    if not driver:
        raise ProofError(f"{fault.module} does not drive {fault.signal}")
    choice = f"proof.fault == {number} ? ({fault.becomes}) : ({driver[1]})"
    text = text[: driver.start(1)] + choice + text[driver.end(1) :]
    counts = f"proof.fault == {number}"
    # To fill a queue from power-up would take the solver minutes.
    if "never_overflow" not in fault.breaks:
        counts += " && proof.is_from_power_up"
    goal = f"always_comb fault_{number}: assert (!({counts}) || {fault.breaks});"
    return text.replace("\nendmodule", f"\n{goal}\nendmodule")


def write_design(proof: Proof, chip: Chip, folder: Path, is_search: bool) -> list[str]:
    """Writes the chip with the proof's statements in it. Gives the Yosys commands that read it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    kept = {module for module in chip.modules if chip.holds(module, proof.modules)}
    if missing := set(proof.modules) - kept:
        raise ProofError(f"the chip has no {', '.join(missing)}")
    has_queues = "queue.sv" in proof.files
    cut = {child for module in kept for child in chip.children(module)} - kept
    # queue.sv has a module that stands for this one.
    cut -= {"queue_ram"}

    texts = {module: chip.modules[module] for module in kept}
    texts |= {module: chip.modules[module].split("\n);")[0] + ");endmodule\n" for module in cut}
    for number, fault in enumerate(proof.faults if is_search else [], start=1):
        texts[fault.module] = with_fault(texts[fault.module], fault, number)
    (folder / "chip.v").write_text("".join(text for _, text in sorted(texts.items())))

    lines = [f'`define TOP "{proof.top}"', f'`define FORMAT "{chip.format}"']
    lines += [f"`define DEPTH {proof.depth}", f"`define CELLS {chip.cells}"]
    lines += ["`define IS_DENSE"] * chip.is_dense + ["`define SEARCH"] * is_search
    lines += [f'`include "{name}"' for name in ["claims.svh", "common.sv", *proof.files]]
    lines += ["`define GIVEN", '`include "claims.svh"']
    lines += [f'`include "{name}.sv"' for name in proof.given]
    lines.append(f"bind {PREFIX}{proof.top} power_up proof (.*);")
    for queue in sorted(module for module in kept if has_queues and module.endswith("_fifo")):
        visible = "published" if "publish," in texts[queue] else "stored"
        rules = f"queue_rules #(2 ** $bits(written)) rules (.*, .visible({visible}))"
        lines.append(f"bind {PREFIX}{queue} {rules};")
    (folder / "proof.sv").write_text("\n".join(lines) + "\n")

    options = "-j 1 -Wnone --single-unit --allow-hierarchical-const --allow-use-before-declare"
    options += "".join(f" --blackboxed-module {PREFIX}{module}" for module in sorted(cut))
    files = f"-I {SOURCES} {folder}/proof.sv {folder}/chip.v"
    return [
        f"read_slang {options} --top {PREFIX}{proof.top} {files}",
        "cutpoint -blackbox",
        *(f"cutpoint w:*.{signal}" for signal in proof.free),
        "delete -output",
        "setundef -undriven -anyseq",
        "memory_map",
        "opt_clean",
        "wreduce",
        "opt_clean",
    ]


def engines(solver: str, depth: int) -> list[str]:
    if solver == "abc":
        # `scorr` is the induction. After it, `pdr` only reports that no assertion is left.
        return [f"abc scorr -o -F {depth} -C 10000000; pdr -F 1"]
    # The induction skips the shorter windows, which would fail and take long to say so.
    induction = f"smtbmc --induction --nopresat yices -- -t {depth}:{depth}"
    return ["smtbmc --basecase --nopresat yices", induction]


def prove(proof: Proof, chip: Chip, out: Path) -> str:
    folder = out / f"{proof.name}-{chip.name}"
    script = write_design(proof, chip, folder, is_search=False)
    # ABC does not say what failed, so Yices then tries too.
    for solver in dict.fromkeys([proof.solver, "yices"]):
        options = ["[options]", "mode prove", f"depth {proof.depth}", "aigsmt none"]
        sections = [*options, "[engines]", *engines(solver, proof.depth), "[script]", *script]
        (folder / "proof.sby").write_text("\n".join(sections) + "\n")
        result = run(["yowasp-sby", "-f", "proof.sby"], folder)
        if result.returncode == 0:
            return "proved"
    reasons = re.findall(r"engine_\d\.(.*Assert failed.*)", result.stdout)
    raise ProofError("\n".join(reasons or [result.stdout]) + f"\nSee {folder}/proof/")


def search(proof: Proof, chip: Chip, out: Path) -> str:
    """All faults are in one design, since building one takes longer than searching it.

    Each goal is an assertion that must fail.
    """
    folder = out / f"{proof.name}-search"
    script = write_design(proof, chip, folder, is_search=True) + [
        "async2sync",
        "chformal -lower",
        "formalff -clk2ff -ff2anyinit",
        # This lowers the design to gates in a fifth of the time that `techmap` takes for all of it.
        "opt_expr",
        "techmap t:$neg t:$shl t:$shr t:$shiftx",
        "simplemap t:$ff",
        "bmuxmap",
        "bwmuxmap",
        "demuxmap",
        "pmuxtree",
        "aigmap",
        "write_aiger -I -B -zinit -ywmap design.json design.aig",
    ]
    output_of(["yosys", "-q", "-l", "yosys.log", "-p", "; ".join(script)], folder)
    goals = ["".join(path) for path in json.loads((folder / "design.json").read_text())["asserts"]]
    # `fold` makes the assumptions a part of each goal.
    output_of(
        ["yosys-abc", "-c", "read design.aig; fold; strash; scleanup; write goals.aig"], folder
    )
    for number, goal in enumerate(goals):
        commands = f"&read goals.aig; &cone -O {number}; &put; scleanup; bmc3 -F {SEARCHED_CYCLES}"
        if "was asserted in frame" not in output_of(["yosys-abc", "-c", commands], folder):
            raise ProofError(f"no run reaches {goal}")
    faults = {found for goal in goals for found in re.findall(r"fault_\d+", goal)}
    if len(faults) != len(proof.faults):
        raise ProofError(f"only {len(faults)} of {len(proof.faults)} faults are in the design")
    covers = sum("fault_" not in goal for goal in goals)
    return f"{len(faults)} faults caught, {covers} covers reached"


def check_complete(proofs: list[Proof], chips: list[Chip]) -> None:
    """Each rule and each queue has a fault, and nothing is given that is not proved."""
    broken = [f".{fault.breaks}" for proof in proofs for fault in proof.faults]
    text = "".join(path.read_text() for path in SOURCES.glob("*.sv"))
    rules = set(re.findall(r"`RULE\((\w+)", text))
    queues = {module for chip in chips for module in chip.modules if module.endswith("_fifo")}
    for rule in rules | {f"{queue}.rules.never_overflows" for queue in queues}:
        if not any(path.endswith(f".{rule}") for path in broken):
            raise ProofError(f"no fault in proofs.toml breaks {rule}")
    proved = {(proof.name, chip) for proof in proofs for chip in proof.chips}
    for proof in proofs:
        if lacking := {(name, chip) for name in proof.given for chip in proof.chips} - proved:
            raise ProofError(f"{proof.name} takes as given what is not proved: {lacking}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad", type=Path)
    parser.add_argument("--chip", help="prove this preset's or file's chip, with no searches")
    parser.add_argument("--only", nargs="+", metavar="PROOF")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, default=Path("build/proofs"))
    arguments = parser.parse_args()
    out = arguments.out.resolve()
    table = tomllib.loads((SOURCES / "proofs.toml").read_text())
    proofs = [
        Proof(name, **keys | {"faults": [Fault(*fault) for fault in keys.get("faults", [])]})
        for name, keys in table["proofs"].items()
    ]
    chosen = [proof for proof in proofs if proof.name in (arguments.only or [proof.name])]

    if arguments.chip:
        chip = Chip(arguments.tapegrad, [arguments.chip], out / "chip")
        suits = [proof for proof in chosen if chip.is_dense or "host.sv" in proof.files]
        tasks = [(prove, proof, chip) for proof in suits]
    else:
        chips = {
            name: Chip(arguments.tapegrad, config.split(), out / name)
            for name, config in table["chips"].items()
        }
        check_complete(proofs, list(chips.values()))
        tasks = [(prove, proof, chips[name]) for proof in chosen for name in proof.chips]
        tasks += [(search, proof, chips[proof.chips[0]]) for proof in chosen if proof.faults]
    if not tasks:
        raise ProofError("no proof has that name")

    has_failed = False
    with ThreadPoolExecutor(arguments.jobs) as pool:
        futures = [pool.submit(task, proof, chip, out) for task, proof, chip in tasks]
        for (_, proof, chip), future in zip(tasks, futures, strict=True):
            try:
                print(f"{proof.name} on {chip.name}: {future.result()}", flush=True)
            except ProofError as error:
                print(f"{proof.name} on {chip.name} FAILED: {error}", flush=True)
                has_failed = True
    sys.exit(has_failed)


if __name__ == "__main__":
    try:
        main()
    except ProofError as error:
        sys.exit(f"error: {error}")
