"""Finds out what an `X` holds, and puts it in a form that the extension copies.

A series has readings at each of its positions, one for each channel. The library checks the values.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.utils import check_array

from ._errors import InputError

# Arrays of examples by numbers, and of examples by positions by channels.
KIND_OF_DIMENSIONS: dict[int, Literal["rows", "array"]] = {2: "rows", 3: "array"}


@dataclass(slots=True)
class Examples:
    """What `python/src/data.rs` reads. Every array is of float64, in C's order.

    For the kinds "rows" and "array", `contents` is one array. For "series" it is a list of arrays
    of positions by channels, and for "flat series" a list of arrays of one dimension. For "texts"
    it is a list of strings, and for "text" and "records" the contents of a text or JSON Lines file.
    """

    kind: Literal["rows", "array", "series", "flat series", "texts", "text", "records"]
    contents: object
    columns: Sequence[str] = ()
    labels: list[str] | list[float] | None = None
    classes: Sequence[str] = ()
    class_type: str | None = None


def examples_of(X: Any, has_head: bool) -> Examples:
    """`has_head` tells whether the model labels examples, and does not predict tokens."""
    if type(X) is np.ndarray and X.dtype.kind in "fiu" and X.ndim in KIND_OF_DIMENSIONS and X.size:
        # scikit-learn's checks take longer than a small model's prediction, and would find nothing.
        return Examples(KIND_OF_DIMENSIONS[X.ndim], np.require(X, float, "CA"))
    if isinstance(X, str) and "\n" in X and not has_head:
        return Examples("text", X)
    if X is None or isinstance(X, str | bytes | os.PathLike) or type(X) is dict:
        raise InputError(
            f"X must be an array or a list of examples, but is one {type(X).__name__}. Put a "
            'single example in a list, or name a file with data={"path": ...}'
        )
    if hasattr(X, "columns"):
        return of_table(X, has_head)
    if isinstance(X, Iterator | Sequence):
        return of_list(list(X), has_head)
    if getattr(X, "ndim", None) == 1 and np.asarray(X).dtype.kind in "OUT":
        return of_list(list(X), has_head)
    return of_array(X)


def of_table(table: Any, has_head: bool) -> Examples:
    """A data frame of numbers or of one column of texts, or without a head of any records."""
    names = list(table.columns)
    if not has_head:
        return Examples("records", table.to_json(orient="records", lines=True))
    # A table with one column may hold a text or a whole series in each cell.
    holds_objects = len(names) == 1 and np.asarray(table).dtype.kind == "O"
    cells = list(np.asarray(table)[:, 0]) if holds_objects else []
    if any(isinstance(cell, str) or np.ndim(cell) > 0 for cell in cells):
        examples = of_list(cells, has_head)
    else:
        try:
            examples = of_array(table)
        except (TypeError, ValueError) as error:
            raise InputError(f"X must be columns of numbers, or one of texts: {error}") from None
    if all(isinstance(name, str) for name in names):
        # The command line looks for these names in a file's header, which it trims.
        examples.columns = [name.strip() for name in names]
    return examples


def of_list(items: list[Any], has_head: bool) -> Examples:
    if not items:
        raise InputError("X is empty: it needs one example or more")
    if any(isinstance(item, str) for item in items):
        for index, item in enumerate(items):
            if not isinstance(item, str):
                raise InputError(f"X holds strings, but the example at index {index} is {item!r}")
        return Examples("texts", items)
    if isinstance(items[0], Mapping) and not has_head:
        return Examples("records", "".join(json.dumps(dict(item)) + "\n" for item in items))
    if len({np.shape(item) for item in items}) == 1:
        return of_array(np.asarray(items))
    series = [as_numbers(item, ensure_2d=False) for item in items]
    for index, each in enumerate(series):
        if each.ndim > 2 or each.shape[1:] != series[0].shape[1:]:
            raise InputError(
                "each series of X must be positions by the same channels, but the first has the "
                f"shape {series[0].shape}, and the one at index {index} has {each.shape}"
            )
    return Examples("series" if series[0].ndim == 2 else "flat series", series)


def of_array(X: Any) -> Examples:
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,) and len(X) and isinstance(X[0, 0], str):
        return of_list(list(X[:, 0]), has_head=True)
    array = as_numbers(X, ensure_2d=True)
    if array.ndim not in KIND_OF_DIMENSIONS:
        raise InputError(
            f"X has the shape {array.shape}. It must be examples by positions by channels, or have "
            "a row for each example"
        )
    return Examples(KIND_OF_DIMENSIONS[array.ndim], array)


def as_numbers(X: Any, ensure_2d: bool) -> np.ndarray:
    if isinstance(X, np.ndarray) and X.dtype.kind in "USmM":
        raise InputError(f"X must hold numbers, or one string for each example, but has {X.dtype}")
    if isinstance(X, np.ma.MaskedArray):
        X = X.astype(float).filled(np.nan)
    array = check_array(
        X, dtype=float, ensure_2d=ensure_2d, allow_nd=True, ensure_all_finite=False, input_name="X"
    )
    return np.require(array, float, "CA")
