"""`start` from a `transformers` model in memory. `make check-pytorch` runs this file by name."""

import pickle
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from conftest import ROOT, WORDS
from sklearn.base import clone

import tapegrad
from tapegrad import Model

HUB = ROOT / "tests/oracle/hub"
TABLES: dict[str, Any] = {"model": {"context": 8}, "train": {"steps": 3, "lora_rank": 2}}
LABELS = ["long" if len(word) > 3 else "short" for word in WORDS]


@pytest.mark.parametrize("name", ["gpt2", "llama", "qwen3"])
def test_a_language_model_gives_the_weights_of_its_folder(name: str) -> None:
    in_memory = transformers.AutoModelForCausalLM.from_pretrained(HUB / name)
    model = clone(Model("lora", start=in_memory, **TABLES)).fit(WORDS)
    assert (
        model.weights_sha256 == Model("lora", start=HUB / name, **TABLES).fit(WORDS).weights_sha256
    )
    assert pickle.loads(pickle.dumps(model)).sample("a", length=4) == model.sample("a", length=4)
    model.save("saved")
    assert tapegrad.load("saved").weights_sha256 == model.weights_sha256


@pytest.mark.parametrize("name", ["bert", "distilbert", "roberta"])
def test_a_classifier_gives_the_weights_of_its_folder(name: str) -> None:
    folder = HUB / f"{name}-classifier"
    in_memory = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    models = [Model("classifier", start=start, **TABLES) for start in (in_memory, folder)]
    assert len({model.fit(WORDS, LABELS).weights_sha256 for model in models}) == 1


def test_an_encoder_that_was_never_saved_learns_and_goes_back_to_transformers() -> None:
    torch.manual_seed(0)
    folder = HUB / "bert-classifier"
    settings = transformers.AutoConfig.from_pretrained(folder, name_or_path="")
    encoder = transformers.AutoModel.from_config(settings)
    encoder.name_or_path = ""
    model = Model("classifier", start=encoder, engine="float", **TABLES)
    with pytest.raises(tapegrad.InputError, match="tokenizer="):
        model.fit(WORDS, LABELS)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model.set_params(tokenizer=tokenizer).fit(WORDS, LABELS).export("exported")

    exported = transformers.AutoModelForSequenceClassification.from_pretrained("exported")
    expected = exported(**tokenizer("cab", return_tensors="pt")).logits.softmax(-1).detach()
    assert np.allclose(model.predict_proba(["cab"]), expected, atol=1e-5)
