"""The package against the command line, on the same data."""

import json
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, TINY, WORDS, command, hash_of_run, printed, signals, write_series

import tapegrad
from tapegrad import Model

SHORT = {"steps": 12}


def test_the_command_has_the_packages_version_and_its_own_exit_status() -> None:
    assert command("--version").stdout == f"tapegrad {tapegrad.__version__}\n"
    refused = command("train", "sensor", "--set", "train.stepz=5")
    with pytest.raises(tapegrad.InputError) as raised:
        Model("sensor", train={"stepz": 5}).fit()
    assert (refused.returncode, refused.stderr) == (2, f"error: {raised.value}\n")


@pytest.mark.parametrize("engine", ["golden", "float"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_series_give_the_same_weights_and_predictions(task: str, engine: str) -> None:
    X, y = signals()
    ragged = [x[: 1 + index % 4] for index, x in enumerate(X)]
    write_series("series.jsonl", ragged, y)
    tables: dict[str, Any] = {"model": TINY | {"task": task}, "train": SHORT}
    model = Model("sensor", engine=engine, **tables).fit(ragged, y)
    expected = hash_of_run("sensor", "series.jsonl", "--engine", engine, **tables)
    assert model.weights_sha256 == model.summary_["weights_sha256"] == expected
    assert model.summary_["heldout_loss"] is None

    predicted = printed("predict", "run", "--data", "series.jsonl")
    for each in model, tapegrad.load("run"):
        assert each.predict(ragged).tolist() == [float(label) for label in predicted["labels"]]
        assert (
            task == "regress" or each.predict_proba(ragged).tolist() == predicted["probabilities"]
        )
    assert model.evaluate(ragged, y) == printed("eval", "run", "--data", "series.jsonl")


def test_every_form_of_the_same_numbers_gives_the_same_weights() -> None:
    X, y = signals()
    rows = X.reshape(len(X), -1)
    table = pd.DataFrame(rows, columns=[f" reading {index}" for index in range(8)])
    table.assign(label=y).to_csv("table.csv", index=False)
    tables: dict[str, Any] = {"model": TINY, "data": {"channels": 2}, "train": SHORT}
    expected = hash_of_run("sensor", "table.csv", **tables)
    cells = pd.DataFrame({"series": list(X)})
    for form in X, np.asfortranarray(X), list(X), X.tolist(), iter(X), cells, rows, table:
        model = Model("sensor", **tables).fit(form, pd.Series(y))
        assert model.weights_sha256 == expected
    assert np.array_equal(tapegrad.load("run").predict_proba(table), model.predict_proba(table))
    model.save("saved")
    labels = printed("predict", "saved", "--data", "table.csv")["labels"]
    assert [int(label) for label in labels] == model.predict(table).tolist()


@pytest.mark.parametrize(
    "tables",
    [
        {"model": {"context": 4}},
        {"model": {"kind": "encoder"}},
        {"data": {"format": "stream"}},
        {"numerics": {"bits": 8}},
    ],
)
def test_strings_give_the_same_language_model(tables: dict[str, Any]) -> None:
    text = "".join(f"{word}\n" for word in WORDS)
    Path("words.txt").write_text(text)
    expected = hash_of_run("microgpt", "words.txt", train=SHORT, **tables)
    for form in WORDS, pd.Series(WORDS), text:
        model = Model("microgpt", train=SHORT, **tables).fit(form)
        assert model.weights_sha256 == expected
    prompt = "a_" if "encoder" in str(tables) else "a"
    samples = printed("sample", "run", "--prompt", prompt, "--count", 2, "--seed", 3)["samples"]
    assert model.sample(prompt, count=2, seed=3) == samples
    assert model.sample(prompt, seed=3) == samples[0]
    assert model.score(WORDS) == -printed("eval", "run", "--data", "words.txt")["loss"]


def test_records_teach_completions() -> None:
    records = [{"prompt": word, "completion": word[::-1]} for word in WORDS]
    Path("records.jsonl").write_text("\n".join(map(json.dumps, records)))
    expected = hash_of_run("microgpt", "records.jsonl", train=SHORT)
    for form in records, pd.DataFrame(records):
        assert Model(train=SHORT).fit(form).weights_sha256 == expected


def test_a_pretrained_classifier_adapts_saves_and_exports() -> None:
    base = ROOT / "tests/oracle/hub/bert-classifier"
    labels = ["long" if len(word) > 3 else "short" for word in WORDS]
    table = pd.DataFrame({"text": WORDS, "label": labels})
    table.to_csv("texts.csv", index=False)
    tables: dict[str, Any] = {"model": {"context": 8}, "train": {"steps": 3, "lora_rank": 2}}
    model = Model("classifier", start=base, **tables).fit(table[["text"]], labels)
    assert model.weights_sha256 == hash_of_run("classifier", "texts.csv", "--from", base, **tables)

    model.save("saved")
    loaded = tapegrad.load("saved")
    assert np.array_equal(loaded.predict_proba(WORDS), model.predict_proba(WORDS))
    assert loaded.partial_fit(WORDS, labels).weights_sha256 != model.weights_sha256
    assert loaded.weights_sha256 == model.partial_fit(WORDS, labels).weights_sha256

    assert model.export("adapter") == {"folder": "adapter"}
    assert Path("adapter/adapter_model.safetensors").is_file()
    model.export("merged", merge=True)
    merged = tapegrad.load("merged", engine="float").predict_proba(WORDS)
    assert np.allclose(merged, model.predict_proba(WORDS), atol=0.05)


@pytest.mark.parametrize("name", ["gpt2", "llama"])
def test_an_adapter_samples_alike_whatever_it_has_sampled_before(name: str) -> None:
    train = {"steps": 2, "lora_rank": 2, "learning_rate": 0.05}
    base = ROOT / "tests/oracle/hub" / name
    Model("lora", start=base, model={"context": 4}, train=train).fit(WORDS).save("saved")
    model = tapegrad.load("saved")
    for length in 6, 9, 2:
        expected = printed("sample", "saved", "--prompt", "ab", "--length", length)["samples"]
        assert [model.sample("ab", length=length)] == expected

    model.partial_fit(WORDS).save("later")
    expected = printed("sample", "later", "--prompt", "ab", "--length", 9)["samples"]
    for each in model, pickle.loads(pickle.dumps(model)):
        assert [each.sample("ab", length=9)] == expected


def test_without_data_it_learns_the_configs_own_and_holds_some_out() -> None:
    summary = Model(train=SHORT).fit().summary_
    expected = printed("train", "microgpt", "--engine", "golden", train=SHORT)
    for key in "weights_sha256", "heldout_loss", "verdict":
        assert summary[key] == expected[key]


def test_the_chip_is_the_command_lines_before_fitting_after_it_and_after_loading() -> None:
    assert Model().estimate() == printed("estimate", "microgpt")

    X, y = signals()
    write_series("series.jsonl", X, y)
    model = Model("sensor", model=TINY, train=SHORT).fit(X, y).set_params(hardware__multipliers=64)
    tables: dict[str, Any] = {"model": TINY, "train": SHORT, "hardware": {"multipliers": 64}}
    expected = printed("estimate", "sensor", "--data", "series.jsonl", **tables)
    assert model.estimate() == expected
    model.save("saved")
    assert tapegrad.load("saved").set_params(hardware__multipliers=64).estimate() == expected

    generated = printed("generate", "sensor", "--data", "series.jsonl", "--out", "theirs", **tables)
    assert model.generate("ours") == generated | {"folder": "ours"}
    modules = {path.name: path.read_text() for path in Path("ours/rtl").iterdir()}
    assert modules == {path.name: path.read_text() for path in Path("theirs/rtl").iterdir()}


@pytest.mark.parametrize("engine", ["golden", "float"])
def test_the_state_dict_is_the_checkpoints_tensors(engine: str) -> None:
    model = Model("sensor", model=TINY, train=SHORT, engine=engine).fit(*signals())
    file = model.save("saved").read_bytes()
    start = 8 + int.from_bytes(file[:8], "little")
    header = json.loads(file[8:start])
    weights = model.state_dict()
    assert set(weights) == {name for name in header if not name.startswith(("optimizer.", "__"))}
    for name, values in weights.items():
        first, end = header[name]["data_offsets"]
        assert list(values.shape) == header[name]["shape"]
        assert values.tobytes() == file[start + first : start + end]
