"""scikit-learn's conventions."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pytest
from conftest import TINY, WORDS, signals
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import tapegrad
from tapegrad import Model

QUICK = {"steps": 60, "learning_rate": 0.02}


def small(task: str = "classify") -> Model:
    return Model("sensor", model=TINY | {"task": task}, train=QUICK)


@parametrize_with_checks([small(), small("regress")])
def test_its_own_checks(estimator: Model, check: Callable[[Model], None]) -> None:
    check(estimator)


def test_columns_are_known_by_name() -> None:
    check_dataframe_column_names_consistency("Model", small())


def test_it_works_in_pipelines_and_searches() -> None:
    X, y = signals()
    assert is_classifier(small()) and is_regressor(small("regress"))
    assert cross_val_score(small(), X, y, cv=3).min() > 0.85
    assert cross_val_score(small("regress"), list(X), y, cv=3).min() > 0.7
    assert cross_val_score(Model(train={"steps": 80}), WORDS * 2, cv=2).min() > -np.log(4)

    pipeline = make_pipeline(StandardScaler(), small())
    grid = {"model__train__steps": [1, 60]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(X.reshape(48, -1), y)
    assert search.best_params_ == {"model__train__steps": 60}
    assert pipeline[-1].train is QUICK and QUICK["steps"] == 60


def test_a_clone_is_unfitted_and_keeps_the_model_to_start_from() -> None:
    X, y = signals()
    first = small().fit(X, y)
    before = first.weights_sha256
    with pytest.raises(NotFittedError):
        clone(first).predict(X)
    tuned = clone(small().set_params(start=first, train__steps=1, train__learning_rate=1e-4))
    assert tuned.fit(X, y).score(X, y) > 0.9
    assert first.weights_sha256 == before != tuned.weights_sha256


@pytest.mark.parametrize(
    "classes",
    [
        np.array([10, -3, 9], np.int16),
        np.array([1.0, 20.0, 3.0], np.float32),
        np.array([True, False, True]),
        np.array(["10", "9", "007"]),
        np.array([" a, b", "a", "ü\n"], object),
    ],
)
def test_classes_keep_their_type_and_numpys_order(classes: np.ndarray) -> None:
    X, numbers = signals()
    y = classes[numbers]
    model = small().fit(X, y)
    model.save("saved")
    for each in model, tapegrad.load("saved"):
        assert each.classes_.tolist() == np.unique(y).tolist()
        predicted = each.predict(X)
        assert predicted.dtype == y.dtype and np.mean(predicted == y) > 0.6
        assert np.array_equal(each.classes_[each.predict_proba(X).argmax(1)], predicted)


def test_labels_may_be_categories_and_the_config_may_list_more() -> None:
    X, numbers = signals()
    y = pd.Series(np.array(["a,b", "c", "d"])[numbers], dtype="category")
    model = small().set_params(data__classes=["a,b", "c", "d", "e"]).fit(X, y)
    assert model.classes_.tolist() == ["a,b", "c", "d", "e"]


def test_a_loaded_model_can_be_trained_again_on_other_data() -> None:
    X, y = signals()
    small().fit(X, y).save("saved")
    again = clone(tapegrad.load("saved")).fit(X[..., :1], y % 2)
    assert again.weights_sha256 == small().fit(X[..., :1], y % 2).weights_sha256


def test_a_run_that_learns_nothing_warns() -> None:
    with pytest.warns(ConvergenceWarning, match="stalled"):
        model = small().set_params(train={"steps": 100, "learning_rate": 0}).fit(*signals())
    assert model.summary_["verdict"] == "stalled"
