"""Lets pip install the repository's root, by building the package in `python/` with maturin.

pip calls each of these functions in a process of its own, and gives it absolute paths.
"""

import os
from pathlib import Path

from maturin import build_editable, build_wheel, prepare_metadata_for_build_wheel

__all__ = ["build_editable", "build_wheel", "prepare_metadata_for_build_wheel"]

os.chdir(Path(__file__).resolve().parent.parent / "python")
