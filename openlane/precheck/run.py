"""Runs Tiny Tapeout's precheck on a layout, and writes result.json beside it.

Usage: run.py PRECHECK_FOLDER GDS [MACRO ...]

The precheck is run as it is, but for the foundry's decks of design rules. It trusts a deck that
stopped early, and gives IHP's deck the whole layout at once. Here each deck must show that it
finished, and IHP's gets the layout in pieces.

Progress goes to stdout, the tools' output to stderr, and their reports to `reports/`.
"""

import importlib
import json
import os
import sys
import xml.etree.ElementTree as ElementTree
from collections import Counter
from pathlib import Path
from typing import TextIO

from decks import Deck, Violation

# The precheck's names for its runs of a foundry's deck. Each run of Sky130's has some of its rules.
SKY130_RUNS = ("feol", "beol", "offgrid")
IHP_RUNS = ("sg13g2", "sg13cmos5l")
# What each deck logs at its end.
SKY130_LAST_WORDS = "release "
IHP_LAST_WORDS = "completed in"


class DesignRules:
    """Runs the foundry's decks for the precheck, and collects what they find."""

    def __init__(self, macros: list[str], reports: Path, progress: TextIO) -> None:
        self.macros = macros
        self.reports = reports
        self.progress = progress
        self.begun = 0
        self.finished = 0
        self.violations: list[Violation] = []
        self.macro_violations: list[Violation] = []

    def say(self, line: str) -> None:
        print(line, file=self.progress, flush=True)

    def check(self, name: str, script: str, variables: dict[str, str]) -> None:
        """Fails if the deck does not finish, or finds a violation outside the foundry's macros."""
        self.begun += 1
        if name in SKY130_RUNS:
            self.say(f"KLayout's DRC: {name}")
            found = Deck(script, SKY130_LAST_WORDS, self.reports).run(name, variables)
        else:
            # Only this needs KLayout's Python module.
            from pieces import check_in_pieces

            deck = Deck(script, IHP_LAST_WORDS, self.reports)
            found, self.macro_violations = check_in_pieces(
                deck, Path(variables["input"]), self.macros, self.say
            )
        self.finished += 1
        self.violations += found
        if found:
            raise RuntimeError(f"see {self.reports / 'violations.txt'}")

    def counts(self) -> dict[str, Counter[str]] | None:
        """The violations by rule, or None unless every run of a deck finished."""
        if not self.begun or self.finished < self.begun:
            return None
        return {
            "outside_macros": Counter(violation.rule for violation in self.violations),
            "in_macros": Counter(violation.rule for violation in self.macro_violations),
        }


def run_precheck(folder: Path, gds: Path, rules: DesignRules) -> None:
    os.chdir(folder)
    sys.path.insert(0, str(folder))
    precheck = importlib.import_module("precheck")
    run_script = precheck.klayout_custom_drc

    def run_script_or_deck(
        name: str, script: str, variables: dict[str, str], report_variables: list[str]
    ) -> None:
        if name in SKY130_RUNS + IHP_RUNS:
            rules.check(name, script, variables)
        else:
            rules.say(f"KLayout's check {name}")
            run_script(name, script, variables, report_variables)

    vars(precheck).update(klayout_custom_drc=run_script_or_deck, REPORTS_PATH=str(rules.reports))
    sys.argv = ["precheck.py", "--gds", str(gds), "--tech", os.environ["PDK"]]
    try:
        precheck.main()
    except SystemExit:
        # It exits like this when a check fails, and its report says which.
        pass


def main() -> None:
    folder, layout, *macros = sys.argv[1:]
    gds = Path(layout)
    progress = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    reports = gds.with_name("reports")
    reports.mkdir(exist_ok=True)
    results = reports / "results.xml"
    results.unlink(missing_ok=True)

    rules = DesignRules(macros, reports, progress)
    run_precheck(Path(folder), gds, rules)
    (reports / "violations.txt").write_text(
        "".join(f"{violation}\n" for violation in rules.violations)
    )
    checks = [
        {"name": case.get("name"), "failure": next((error.get("message") for error in case), None)}
        for case in ElementTree.parse(results).iter("testcase")
    ]
    gds.with_name("result.json").write_text(
        json.dumps({"checks": checks, "violations": rules.counts()}, indent=2)
    )


if __name__ == "__main__":
    main()
