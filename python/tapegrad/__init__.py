"""Trains transformers with the bits that a generated chip gives, and writes that chip's Verilog.

model = tapegrad.Model("sensor", train={"steps": 500}).fit(X, y)
model.predict(X)
model.generate("chip")
"""

import importlib
from typing import TYPE_CHECKING

from ._errors import CheckError, Error, InputError, ToolError
from ._native import VERSION as __version__

__all__ = ["CheckError", "Error", "InputError", "Model", "ToolError", "__version__", "load"]

if TYPE_CHECKING:
    from ._model import Model, load
else:
    # Importing scikit-learn takes about a second, which the `tapegrad` command must not wait for.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'tapegrad' has no attribute {name!r}")
        return getattr(importlib.import_module("._model", __name__), name)

    def __dir__() -> list[str]:
        return __all__
