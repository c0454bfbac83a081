"""Stands in for Tiny Tapeout's precheck on Sky130, with the names that tapegrad replaces in it."""

import os
import sys
import xml.etree.ElementTree as ElementTree
from pathlib import Path

REPORTS_PATH = "reports"


def klayout_custom_drc(
    check: str, script_path: str, script_vars: dict[str, str], report_vars: list[str]
) -> None:
    if Path(os.environ["FAKE_FLOW"], check).exists():
        raise RuntimeError(f"Klayout {check} failed")


def main() -> None:
    gds = sys.argv[sys.argv.index("--gds") + 1]
    for needed in (
        Path(gds).with_suffix(".lef"),
        Path(gds).with_suffix(".v"),
        Path(gds).with_name("info.yaml"),
    ):
        needed.stat()
    suite = ElementTree.Element("testsuite")
    for check in ("feol", "beol", "offgrid", "zero_area"):
        case = ElementTree.SubElement(suite, "testcase", name=f"KLayout {check}")
        try:
            klayout_custom_drc(
                check, "tech-files/sky130A_mr.drc", {check: "true", "input": gds}, ["report"]
            )
        except RuntimeError as error:
            ElementTree.SubElement(case, "error", message=str(error))
    ElementTree.ElementTree(suite).write(f"{REPORTS_PATH}/results.xml")
    if suite.find("*/error") is not None:
        sys.exit(1)
