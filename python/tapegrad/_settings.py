"""Turns a config's tables, given as dicts, into the `table.key=value` that `--set` takes."""

import json
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._errors import InputError

TABLES = ("model", "data", "train", "numerics", "hardware", "tapeout")

Table = Mapping[str, Any] | None


def settings_of(tables: Mapping[str, Table]) -> list[str]:
    settings = []
    for name, table in tables.items():
        if isinstance(table, Mapping):
            settings += flattened(name, table)
        elif table is not None:
            raise InputError(f"{name} must be a dict of the keys of [{name}], but is {table!r}")
    return settings


def flattened(key: str, value: object) -> list[str]:
    if not isinstance(value, Mapping):
        return [f"{key}={written(value)}"]
    return [each for name, inner in value.items() for each in flattened(f"{key}.{name}", inner)]


def written(value: object) -> str:
    """A value as `--set` reads it. TOML quotes a text as JSON does."""
    if value is None:
        return "auto"
    if isinstance(value, str | os.PathLike):
        return json.dumps(os.fspath(value), ensure_ascii=False)
    if isinstance(value, list | tuple | range | np.ndarray):
        return json.dumps([str(item) for item in value], ensure_ascii=False)
    return str(value)
