"""Labels, between NumPy's types and the library's, which are a text for a class and a float."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import column_or_1d

from ._errors import InputError


def as_column(y: ArrayLike) -> NDArray[Any]:
    labels = np.asarray(y)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple):
        # NumPy would turn a NaN or a number among strings into a string.
        labels = labels if all(isinstance(label, str) for label in y) else np.array(y, object)
    return labels if labels.ndim == 1 else column_or_1d(labels, warn=True)


def numbers_of(y: ArrayLike) -> list[float]:
    """A regression's labels."""
    labels = as_column(y)
    if labels.dtype.kind not in "biufO":
        raise InputError(f"a regression's labels must be real numbers, but y holds {labels.dtype}")
    try:
        return labels.astype(float).tolist()
    except (TypeError, ValueError) as error:
        raise InputError(f"a regression's labels must be real numbers: {error}") from None


def names_of(y: ArrayLike) -> tuple[list[str], str]:
    """The name of each label's class, and the name of the labels' type."""
    labels = as_column(y)
    values = labels.tolist()
    if labels.dtype.kind in "OT":
        if all(isinstance(value, str) for value in values):
            return values, "object"
        if not all(isinstance(value, int | float | np.number | np.bool_) for value in values):
            raise InputError(
                "Unknown label type: the classes must be all strings or all whole numbers, and "
                "none may be missing"
            )
        return names_of(np.array(values))
    if labels.dtype.kind == "U":
        return values, "str"
    if labels.dtype.kind in "biu":
        return [str(value) for value in values], labels.dtype.name
    if labels.dtype.kind != "f":
        raise InputError(f"Unknown label type: {labels.dtype}. Give strings or whole numbers")
    if not np.isfinite(labels).all():
        raise InputError("Input y contains NaN or infinity: leave such examples out")
    if not all(value.is_integer() for value in values):
        raise InputError(
            "Unknown label type: continuous. To predict a number, give the model "
            'model={"task": "regress"}'
        )
    return [str(int(value)) for value in values], labels.dtype.name


def classes_named(names: list[str], class_type: str | None) -> NDArray[Any]:
    """The classes in the type that `names_of` gave, if that holds them all, and else as strings.

    A file's classes have no type, and become integers if they can.
    """
    strings = np.array(names)
    try:
        typed = strings == "True" if class_type == "bool" else strings.astype(class_type or int)
        return typed if names_of(typed)[0] == names else strings
    except (OverflowError, TypeError, ValueError):
        return strings
