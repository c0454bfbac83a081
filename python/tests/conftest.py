"""Made-up data, and the command line to compare with."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
TINY = {"width": 8, "heads": 2, "layers": 1, "mlp_width": 8}
WORDS = [start + end for start in ("ab", "ba", "cab", "c", "abc") for end in ("a", "bb", "ca", "")]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def signals(count: int = 48, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Series of 4 positions and 2 channels, with 2 decimals, around a level that is their class."""
    random = np.random.default_rng(seed)
    y = np.arange(count) % 3
    return (100 + 2 * y[:, None, None] + random.normal(size=(count, 4, 2))).round(2), y


def write_series(name: str, X: Any, y: np.ndarray) -> None:
    records = zip(X, y.tolist(), strict=True)
    lines = (json.dumps({"readings": x.tolist(), "label": label}) for x, label in records)
    Path(name).write_text("\n".join(lines))


def command(*arguments: object) -> subprocess.CompletedProcess[str]:
    words = [sys.executable, "-m", "tapegrad", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def printed(*arguments: object, **tables: dict[str, Any]) -> dict[str, Any]:
    """What a command prints with `--json`, and with a `--set` for each key of `tables`."""
    keys = ((f"{name}.{key}", table[key]) for name, table in tables.items() for key in table)
    outcome = command(*arguments, *(f"--set={key}={value}" for key, value in keys), "--json")
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def hash_of_run(preset: str, file: str, *flags: object, **tables: dict[str, Any]) -> str:
    """The weights that the command line trains on all of `file`. It saves them in `run`."""
    tables["data"] = tables.get("data", {}) | {"validation": file}
    flags = flags if "--engine" in flags else ("--engine", "golden", *flags)
    summary = printed("train", preset, "--data", file, "--out", "run", *flags, **tables)
    return summary["weights_sha256"]
