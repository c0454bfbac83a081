"""Fails unless a LibreLane run passes every check of signoff.json. Usage: signoff.py RUN_FOLDER

Tiny Tapeout's action lets antenna violations through, and trusts a tool that stopped early.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TABLE = json.loads(Path(__file__).with_name("signoff.json").read_text())
# OpenSTA reports a huge slack when it found no path to time.
LARGEST_SLACK_NS = 1e6


def step_text(run: Path, step: str, file: str) -> str:
    """A file of the step's last folder, whose name is like 62-magic-drc. Empty if there is none."""
    names = (folder.name.partition("-") for folder in run.iterdir())
    numbers = [number for number, _, name in names if name == step and number.isdigit()]
    path = run / f"{max(numbers, key=int, default='')}-{step}" / file
    return path.read_text(errors="replace") if path.is_file() else ""


def missing_proof(run: Path, check: dict[str, Any], values: dict[str, str]) -> str | None:
    for proof in check["proofs"]:
        file, has = proof["file"].format(**values), proof["has"].format(**values)
        text, at_end = step_text(run, proof["step"], file), proof.get("at_end")
        if not (text.rstrip(". \n").endswith(has) if at_end else has in text):
            lacks = "does not end with" if at_end else "lacks"
            return f"did not finish: {file} of the step {proof['step']} {lacks} `{has.rstrip()}`"
    return None


def verdicts(run: Path) -> Iterator[tuple[str, str | None]]:
    """Each check's name, and why it failed if it did."""
    metrics = json.loads((run / "final/metrics.json").read_text())
    top = json.loads((run / "resolved.json").read_text())["DESIGN_NAME"]
    for check in TABLE["counts"]:
        count = metrics.get(check["metric"]) if "metric" in check else 0
        if count is None:
            yield check["name"], "not run"
        elif count:
            yield check["name"], f"{count} violation{'' if count == 1 else 's'}"
        else:
            yield check["name"], missing_proof(run, check, {"top": top})
    for check in TABLE["slacks"]:
        for cells in TABLE["cells"]:
            for wires in TABLE["wires"]:
                values = {"top": top, "wires": wires, "corner": f"{wires}_{cells}"}
                name = f"{check['name']} at {values['corner']}"
                slack = metrics.get(check["metric"].format(**values))
                if slack is None or not slack < LARGEST_SLACK_NS:
                    yield name, "not run"
                elif slack < 0:
                    yield name, f"slack {slack:.3f} ns"
                else:
                    yield name, missing_proof(run, check, values)


def main() -> None:
    results = list(verdicts(Path(sys.argv[1])))
    failures = [f"{name}: {problem}" for name, problem in results if problem]
    if failures:
        sys.exit("\n  ".join(["The layout is not fit to fabricate:", *failures]))
    print(f"The layout passes all {len(results)} checks")
    if "not_run" in TABLE:
        print("Not run here:", ", ".join(TABLE["not_run"]))


if __name__ == "__main__":
    main()
