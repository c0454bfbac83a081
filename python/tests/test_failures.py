"""Bad input, Ctrl-C, threads and forks. A call that fails must leave the model as it was."""

import logging
import multiprocessing
import pickle
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pytest
from conftest import TINY, WORDS, signals

import tapegrad
from tapegrad import Model, _progress

X, y = signals()


def changed(array: np.ndarray, index: Any, value: float) -> np.ndarray:
    copy = array.astype(float)
    copy[index] = value
    return copy


@pytest.fixture
def model() -> Model:
    """In mid-stream, with examples that wait for their batch."""
    return Model("sensor", model=TINY, train={"steps": 5}).fit(X, y).partial_fit(X[:11], y[:11])


@pytest.mark.parametrize("method", ["fit", "partial_fit", "predict"])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (changed(X, (40, 1, 1), np.nan), "index 40 of X has a reading that is NaN"),
        (changed(X, (7, 0, 0), -np.inf), "index 7 of X has a reading that is NaN or infinite"),
        (np.ma.masked_greater(X, 104), "NaN"),
        (X[:, 0, 0], "Expected 2D array"),
        (X[..., None], r"the shape \(48, 4, 2, 1\)"),
        (X[:, :0], "no readings"),
        (X[:0], "0 sample"),
        ([], "empty"),
        (X + 1j, "Complex"),
        (X.astype(str), "must hold numbers"),
        ([*X[:-1], X[-1, :, :1]], r"index 47 has \(4, 1\)"),
        (["a"] * 47 + [None], "index 47 is None"),
        (["a"] * 47 + ["\x01"], "control code|reads numbers"),
        ("readings.csv", "is one str"),
        (pd.DataFrame({"a": y, "b": "text"}), "columns of numbers.*'text'"),
        (pd.DataFrame({"a": y, "b": pd.Timestamp(0)}), "columns of numbers"),
    ],
)
def test_bad_examples_are_refused(model: Model, method: str, bad: Any, message: str) -> None:
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(*([bad] if method == "predict" else [bad, y]))
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (None, "requires y"),
        (y[1:], "48 examples and 47 labels"),
        (changed(y, 3, np.nan), "NaN"),
        (y + 0.5, "regress"),
        (np.eye(3)[y], "1d array"),
        (["a"] * 47 + [np.nan], "none may be missing"),
        (["a", ""] * 24, "index 1 is empty"),
    ],
)
def test_bad_labels_are_refused(model: Model, method: str, bad: Any, message: str) -> None:
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        getattr(model, method)(X, bad)
    assert pickle.dumps(model) == before


def test_examples_that_do_not_suit_the_model_are_refused(model: Model) -> None:
    before = pickle.dumps(model)
    for bad, message in [
        (X.transpose(0, 2, 1), "reads 2 channels"),
        (X[0], "2 features, but Model is expecting 8"),
        (WORDS, "reads numbers"),
    ]:
        with pytest.raises(tapegrad.InputError, match=message):
            model.predict(bad)
    with pytest.raises(tapegrad.InputError, match='the class "7" is not one of'):
        model.partial_fit(X, changed(y, 47, 7))
    with pytest.raises(tapegrad.InputError, match="has a head"):
        model.sample()
    assert pickle.dumps(model) == before

    language_model = Model(train={"steps": 1}).fit(WORDS)
    assert not hasattr(language_model, "predict_proba")
    with pytest.raises(tapegrad.InputError, match="no head"):
        language_model.predict(WORDS)
    with pytest.raises(tapegrad.InputError, match="holds numbers"):
        language_model.fit(X)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"config": "sensr"}, "sensor"),
        ({"config": {}}, "a preset's name"),
        ({"train": 5}, "must be a dict"),
        ({"train": {"steps": -1}}, "cannot be negative"),
        ({"engine": "gold"}, "golden"),
        ({"start": 5}, "start must be"),
        ({"start": "./nowhere"}, "nowhere"),
        ({"data": {"format": "stream"}}, "windows"),
    ],
)
def test_bad_parameters_are_refused_by_fit(params: dict[str, Any], message: str) -> None:
    with pytest.raises(tapegrad.InputError, match=message):
        Model("sensor").set_params(**params).fit(X[:, 0], y)


def test_a_run_that_diverges_raises_its_advice() -> None:
    model = Model(model=TINY, train={"steps": 100}).fit(WORDS)
    before = model.weights_sha256
    with pytest.raises(tapegrad.CheckError, match="diverged.*Set train.learning_rate"):
        model.set_params(train__learning_rate=16).fit(WORDS)
    assert model.weights_sha256 == before


def test_notices_are_logged(model: Model, caplog: pytest.LogCaptureFixture) -> None:
    model.predict(np.tile(X, (1, 2, 1)))
    [(logger, level, message)] = caplog.record_tuples
    assert (logger, level) == ("tapegrad", logging.WARNING)
    assert "longer than model.context = 4" in message


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_long_call_shows_progress_lets_threads_run_and_stops_on_ctrl_c(
    method: str, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    model = Model("sensor", train={"batch": 1}).partial_fit(X, y).partial_fit(X[:1], y[:1])
    untouched = pickle.loads(pickle.dumps(model))
    has_shown = threading.Event()
    show = _progress.Bar.show

    def show_and_tell(*arguments: Any) -> None:
        show(*arguments)
        has_shown.set()

    def press_ctrl_c() -> None:
        has_shown.wait()
        signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(_progress.Bar, "show", show_and_tell)
    threading.Thread(target=press_ctrl_c, daemon=True).start()
    usual_interval = sys.getswitchinterval()
    # The other thread now runs only if this one gives Python's lock up.
    sys.setswitchinterval(1000)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.set_params(train__steps=100_000)
            getattr(model, method)(np.tile(X, (2000, 1, 1)), np.tile(y, 2000))
    finally:
        sys.setswitchinterval(usual_interval)
    assert "training" in capsys.readouterr().err
    assert model.partial_fit(X, y).weights_sha256 == untouched.partial_fit(X, y).weights_sha256


def test_threads_and_forked_processes_share_a_model(model: Model) -> None:
    expected = model.predict_proba(X)
    with ThreadPoolExecutor(4) as threads:
        assert np.array_equal(
            np.vstack(list(threads.map(model.predict_proba, X[:, None]))), expected
        )
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(model.predict_proba, [X]).get(60), expected)
