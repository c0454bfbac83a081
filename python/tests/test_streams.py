"""`partial_fit`. The Rust tests hold a chip's drivers to the same runs of the command line."""

import copy
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from conftest import ROOT, TINY, WORDS, hash_of_run, signals, write_series

import tapegrad
from tapegrad import Model, _native

IN_ORDER = {"shuffle": False}
# Automatic binary points would depend on the config's steps and schedule.
POINTS = dict.fromkeys(["master_weights", "weights", "activations", "gradients"], "Q5.11")


@pytest.mark.parametrize(
    ("preset", "train"),
    [
        ("sensor", {"batch": 8}),
        ("sensor", {"batch": 3, "optimizer": "momentum", "weight_decay": 0.1}),
        ("microgpt", {"batch": 2, "learning_rate": 0.01}),
    ],
)
def test_a_stream_gives_a_run_in_order_however_it_is_cut(
    preset: str, train: dict[str, Any]
) -> None:
    X, y = signals()
    write_series("series.jsonl", X, y)
    shape = TINY | {"task": "classify"}
    tables: dict[str, Any] = {"model": shape, "numerics": POINTS if preset == "microgpt" else {}}
    twice = train | {"epochs": 2, "schedule": "constant"}
    expected = hash_of_run(preset, "series.jsonl", data=IN_ORDER, train=twice, **tables)

    for size in 1, 5, len(X):
        # The driver follows no schedule, and takes no notice of the config's steps.
        scheduled = train | {"steps": 4, "warmup_steps": 2, "schedule": "linear"}
        model = Model(preset, train=scheduled, **tables).partial_fit(X, y)
        for start in range(0, len(X), size):
            model.partial_fit(X[start : start + size], y[start : start + size])
            model.predict(X[:1])
            model = pickle.loads(pickle.dumps(model)) if start == 10 else model
        assert model.weights_sha256 == expected


@pytest.mark.parametrize("kind", ["decoder", "encoder"])
def test_a_stream_of_strings_gives_a_run_in_order(kind: str) -> None:
    Path("words.txt").write_text("\n".join(WORDS))
    train = {"batch": 2, "learning_rate": 0.02, "schedule": "constant", "epochs": 2}
    # The binary points are chosen as for an image, by a rehearsal of the config's own run.
    tables: dict[str, Any] = {"model": {"kind": kind}, "data": IN_ORDER, "train": train}
    model = Model(**tables).partial_fit(WORDS)
    with pytest.raises(ValueError, match="'z' is not in the model's vocabulary"):
        model.partial_fit(["ab", "ba", "zz"])
    for word in WORDS:
        model.partial_fit([word])
    assert model.weights_sha256 == hash_of_run("microgpt", "words.txt", **tables)


def test_after_fit_it_goes_on_with_the_steps_and_the_optimizers_state() -> None:
    X, y = signals()
    write_series("series.jsonl", X, y)
    train = {"epochs": 1, "schedule": "constant"}
    model = Model("sensor", model=TINY, data=IN_ORDER, train=train).fit(X, y)
    model.save("saved")
    twice = train | {"epochs": 2}
    expected = hash_of_run("sensor", "series.jsonl", model=TINY, data=IN_ORDER, train=twice)
    for each in copy.deepcopy(model), tapegrad.load("saved"), model:
        assert each.partial_fit(X, y).weights_sha256 == expected


def test_the_first_call_settles_the_classes() -> None:
    X, y = signals()
    model = Model("sensor", model=TINY, train={"batch": 1})
    with pytest.raises(ValueError, match="one class"):
        model.partial_fit(X[:1], y[:1])
    assert model.partial_fit(X[:1], y[:1], classes=[2, 1, 0]).classes_.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="is not the same as the model's"):
        model.partial_fit(X, y, classes=[0, 1, 2, 3])
    assert model.partial_fit(X, y).partial_fit(X, y).score(X, y) > 0.8


def test_a_new_rate_applies_to_the_next_step() -> None:
    X, y = signals()
    model = Model("sensor", model=TINY).partial_fit(X, y)
    before = model.weights_sha256
    assert model.set_params(train__learning_rate=0).partial_fit(X, y).weights_sha256 == before
    assert model.set_params(train__learning_rate=0.01).partial_fit(X, y).weights_sha256 != before


def test_a_float_stream_that_overflows_is_undone() -> None:
    X, y = signals()
    train = {"optimizer": "sgd", "batch": 1}
    model = Model("sensor", model=TINY | {"task": "regress"}, train=train, engine="float")
    before = model.partial_fit(X, y).weights_sha256
    with pytest.raises(tapegrad.CheckError, match="overflowed"):
        model.partial_fit(np.tile(X, (4, 1, 1)), np.tile(y, 4) * 1e9)
    assert model.weights_sha256 == before


def test_the_verilog_learns_the_same_bits() -> None:
    X, y = signals(6)
    rtl, golden = (
        Model("microgpt", model=TINY, train={"batch": 2}, engine=engine).partial_fit(X[:3], y[:3])
        for engine in ("rtl", "golden")
    )
    assert np.array_equal(rtl.predict_proba(X), golden.predict_proba(X))
    assert rtl.partial_fit(X, y).weights_sha256 == golden.partial_fit(X, y).weights_sha256
    assert golden.diff(steps=1)["bit_exact"]


def test_a_stream_that_was_pickled_in_format_1_goes_on() -> None:
    stored = (ROOT / "tests/fixtures/learner-1/learner.bin").read_bytes()
    model = Model()
    model._adopt(_native.Learner(stored))
    X = np.arange(24.0).reshape(3, 4, 2)
    expected = (ROOT / "tests/fixtures/learner-1/weights_sha256.txt").read_text().strip()
    assert model.partial_fit(X, [0, 1, 2]).weights_sha256 == expected
    with pytest.raises(tapegrad.InputError, match="damaged"):
        _native.Learner(stored[:-1])
