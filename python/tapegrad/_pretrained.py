"""Takes a `transformers` model from memory.

It goes through a temporary folder, since only `save_pretrained` knows which names the tensors of a
model in memory have in the files that the library reads.
"""

import importlib
import tempfile
from typing import Protocol

from ._errors import InputError
from ._native import Learner, Recipe


class Pretrained(Protocol):
    """A model or a tokenizer of `transformers`."""

    def save_pretrained(self, save_directory: str, /) -> object: ...


def open_pretrained(model: Pretrained, tokenizer: Pretrained | None, recipe: Recipe) -> Learner:
    with tempfile.TemporaryDirectory() as folder:
        (tokenizer if tokenizer is not None else tokenizer_of(model)).save_pretrained(folder)
        model.save_pretrained(folder)
        return recipe.open_as_start(folder)


def tokenizer_of(model: Pretrained) -> Pretrained:
    """The tokenizer in the place that the model was loaded from."""
    name = getattr(model, "name_or_path", "")
    if not name:
        raise InputError("the model to start from was not loaded by name: give it tokenizer= too")
    return importlib.import_module("transformers").AutoTokenizer.from_pretrained(name)
