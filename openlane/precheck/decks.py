"""Runs a foundry's deck of design rules in KLayout, and reads the violations from its report."""

import re
import subprocess
import xml.etree.ElementTree as ElementTree
from pathlib import Path
from typing import NamedTuple

NUMBER = r"-?[\d.]+(?:e[-+]?\d+)?"


class Violation(NamedTuple):
    rule: str
    cell: str
    # The left, bottom, right and top of the violation's marker, in microns within the cell.
    box: tuple[float, float, float, float]

    def __str__(self) -> str:
        left, bottom, right, top = self.box
        return f"{self.rule} in {self.cell}, from ({left}, {bottom}) to ({right}, {top})"


class Deck(NamedTuple):
    script: str
    # Text in the last line that the deck logs. KLayout's exit status is 0 whatever the deck finds,
    # and a deck that stops early may leave a report with no violations.
    last_words: str
    reports: Path

    def run(self, name: str, variables: dict[str, str]) -> list[Violation]:
        """Runs the deck with these variables, unless a run of this name has finished before."""
        report = self.reports / f"drc_{name}.xml"
        log = self.reports / f"drc_{name}.log"
        finished = self.reports / f"drc_{name}.finished"
        if not finished.exists():
            report.unlink(missing_ok=True)
            command = ["klayout", "-b", "-r", self.script]
            for key, value in {**variables, "report": report}.items():
                command += ["-rd", f"{key}={value}"]
            with log.open("w") as output:
                status = subprocess.run(
                    command, stdout=output, stderr=subprocess.STDOUT, check=False
                ).returncode
            if (
                status != 0
                or self.last_words not in log.read_text(errors="replace")
                or not report.exists()
            ):
                raise RuntimeError(f"the deck did not finish: see {log}")
        violations = [
            violation_of(item) for item in ElementTree.parse(report).iterfind("items/item")
        ]
        finished.touch()
        return violations


def violation_of(item: ElementTree.Element) -> Violation:
    """Reads an item of a report. Its marker is text like `edge-pair: (0,0;1,0)/(1,0.1;0,0.1)`."""
    points = re.findall(f"({NUMBER}),({NUMBER})", item.findtext("values/value", ""))
    xs = [float(x) for x, _ in points]
    ys = [float(y) for _, y in points]
    rule = item.findtext("category", "").strip("'")
    return Violation(rule, item.findtext("cell", ""), (min(xs), min(ys), max(xs), max(ys)))
