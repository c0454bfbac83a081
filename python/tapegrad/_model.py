"""`Model`, a scikit-learn estimator over the Rust library, and `load`."""

import copy
import json
import math
import os
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import validate_data

from ._errors import CheckError, InputError
from ._examples import Examples, examples_of
from ._labels import classes_named, names_of, numbers_of
from ._native import Chip, Learner, Recipe
from ._pretrained import Pretrained, open_pretrained
from ._settings import TABLES, Table, settings_of

PathOrName = str | os.PathLike[str]
# What `fit` sets only for some models, and so must remove if it is called again.
OPTIONAL_ATTRIBUTES = ("classes_", "n_features_in_", "feature_names_in_", "summary_")


@dataclass
class Sampling:
    """The arguments of `Model.sample`, as `python/src/learner.rs` reads them."""

    prompt: str
    count: int
    system: str | None = None
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    length: int | None = None
    blank: str | None = None
    seed: int = 0


class Model(BaseEstimator):
    """A transformer that trains with a chip's bits: a classifier, a regressor or a language model.

    Parameters
    ----------
    config
        A preset's name, a TOML file, or the text of one.
    model, data, train, numerics, hardware, tapeout
        Changes to the config's table of that name, as `--set` makes them. `set_params` also takes
        one key, as in `train__steps`.
    start
        The first weights, as `--from` takes them: a saved model, a Hugging Face folder or a name on
        the hub. It may also be a fitted `Model`, or a `transformers` model. Neither is changed.
    tokenizer
        The tokenizer of a `transformers` model, if it is not the one that was saved with the model.
    engine
        "golden" for the chip's arithmetic in software, "rtl" for its Verilog, or "float".
    verbose
        Whether a call that takes more than a second shows a progress bar.

    Attributes
    ----------
    classes_
        A classifier's classes, sorted, in the type of its labels.
    n_features_in_, feature_names_in_
        For a model that reads numbers, the count and any names of the columns of a 2-D `X`.
    summary_
        After `fit`, what `tapegrad train --json` prints.
    """

    classes_: NDArray[Any]
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]
    summary_: dict[str, Any]

    def __init__(
        self,
        config: PathOrName = "microgpt",
        *,
        model: Table = None,
        data: Table = None,
        train: Table = None,
        numerics: Table = None,
        hardware: Table = None,
        tapeout: Table = None,
        start: "PathOrName | Model | Pretrained | None" = None,
        tokenizer: Pretrained | None = None,
        engine: str = "golden",
        verbose: bool = True,
    ) -> None:
        self.config = config
        self.model = model
        self.data = data
        self.train = train
        self.numerics = numerics
        self.hardware = hardware
        self.tapeout = tapeout
        self.start = start
        self.tokenizer = tokenizer
        self.engine = engine
        self.verbose = verbose

    def fit(self, X: Any = None, y: ArrayLike | None = None) -> Self:
        """Trains a new model on all of `X`, or without `X` on the config's own data.

        `X` is examples by positions by channels, a row for each example, a list of series, or
        strings. A run that diverges raises `CheckError`. Other trouble is a `ConvergenceWarning`.
        """
        recipe = self._recipe()
        examples = None if X is None and y is None else labelled(X, y, recipe.task)
        start = self._start(recipe)
        learner, printed = recipe.fit(examples, start, self.engine, bool(self.verbose))
        summary = json.loads(printed)
        if summary["diverged"]:
            raise CheckError("\n".join(summary["warnings"]))
        for warning in summary["warnings"]:
            warnings.warn(warning, ConvergenceWarning, stacklevel=2)
        self._adopt(learner)
        self.summary_ = summary
        return self

    def partial_fit(
        self, X: Any, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Learns each example once, in the order given, as a chip does under its driver.

        It takes a step for each `train.batch` examples, at the config's rate with no schedule. The
        rest wait for the next call. On a new model, the first call settles the standardisation, an
        automatic context, and the symbols or the classes. `classes` lists any that its `y` lacks.
        """
        names = [] if classes is None else names_of(classes)[0]
        if not self.__sklearn_is_fitted__():
            recipe = self._recipe()
            examples = labelled(X, y, recipe.task)
            examples.classes = names
            start = self._start(recipe)
            self._adopt(recipe.start_stream(examples, start, self.engine, bool(self.verbose)))
            return self
        if not self._class_names.issuperset(names):
            raise InputError(
                f"classes={classes!r} is not the same as the model's {sorted(self._class_names)}"
            )
        self._check_columns(X)
        examples = labelled(X, y, self._task)
        self._follow_rate()
        self._learner.learn(examples, bool(self.verbose))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each example's likeliest class, or its number."""
        predicted = np.frombuffer(self._fitted().predict(self._examples(X), bool(self.verbose)))
        if self._task == "regress":
            return predicted
        return self._classes_of_logits[predicted.astype(np.intp)]

    @available_if(lambda self: self._estimator_task() == "classify")
    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """A row for each example, with the probability of each of `classes_`."""
        flat = np.frombuffer(self._fitted().probabilities(self._examples(X), bool(self.verbose)))
        return flat.reshape(-1, len(self.classes_))[:, self._logits_of_classes]

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """A classifier's accuracy, a regressor's R², or the negative of a language model's loss."""
        self._fitted()
        if self._task is None:
            if sample_weight is not None:
                raise InputError("a language model's score takes no sample_weight")
            return -self.evaluate(X, y)["loss"]
        metric = accuracy_score if self._task == "classify" else r2_score
        return float(metric(y, self.predict(X), sample_weight=sample_weight))

    def evaluate(self, X: Any, y: ArrayLike | None = None) -> dict[str, Any]:
        """What `tapegrad eval --json` prints."""
        learner = self._fitted()
        self._check_columns(X)
        return json.loads(learner.evaluate(labelled(X, y, self._task), bool(self.verbose)))

    @overload
    def sample(self, prompt: str = ..., *, count: None = ..., **options: Any) -> str: ...
    @overload
    def sample(self, prompt: str = ..., *, count: int, **options: Any) -> list[str]: ...
    def sample(self, prompt: str = "", *, count: int | None = None, **options: Any) -> Any:
        """A text that continues, answers or fills in `prompt`, or with `count` a list of them.

        The `options` are those of `tapegrad sample`: `system`, `temperature`, `top_k`, `top_p`,
        `length`, `blank` and `seed`. The same seed gives the same texts.
        """
        sampling = Sampling(prompt, 1 if count is None else count, **options)
        samples = self._fitted().sample(sampling, bool(self.verbose))
        return samples[0] if count is None else samples

    def state_dict(self) -> dict[str, NDArray[np.floating]]:
        """A copy of the weights, as a checkpoint has them: float32 wherever that loses nothing."""
        return {
            name: np.frombuffer(values, f"f{len(values) // math.prod(shape)}").reshape(shape)
            for name, shape, values in self._fitted().weights()
        }

    @property
    def weights_sha256(self) -> str:
        """The hash of the weights that learn."""
        return self._fitted().weights_sha256()

    def save(self, folder: PathOrName) -> Path:
        """Writes a checkpoint for `load` and the command line, and gives its path."""
        return self._fitted().save(folder)

    def export(self, folder: PathOrName, *, merge: bool = False) -> dict[str, Any]:
        """Writes the model for `transformers`, or after LoRA an adapter for PEFT unless `merge`."""
        return json.loads(self._fitted().export(folder, merge))

    def estimate(self) -> dict[str, Any]:
        """The chip's cycles, memory, area and energy, as `tapegrad estimate --json` prints them."""
        return json.loads(self._chip().estimate())

    def generate(self, folder: PathOrName) -> dict[str, Any]:
        """Writes the chip's Verilog, and gives what `tapegrad generate --json` prints."""
        return json.loads(self._chip().generate(folder))

    def diff(
        self, steps: int | None = None, *, weights_only: bool = False, rtl: PathOrName | None = None
    ) -> dict[str, Any]:
        """Compares a few steps on the Verilog with the golden model, as `tapegrad diff` does.

        The model does not change. A difference raises `CheckError`.
        """
        return json.loads(self._chip().diff(steps, weights_only, rtl, bool(self.verbose)))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep)
        for name in TABLES:
            if deep and isinstance(params[name], Mapping):
                params |= {f"{name}__{key}": value for key, value in params[name].items()}
        return params

    def set_params(self, **params: Any) -> Self:
        of_tables = {name for name in params if "__" in name and name.split("__")[0] in TABLES}
        super().set_params(**{name: params[name] for name in params if name not in of_tables})
        for name in filter(of_tables.__contains__, params):
            table_name, key = name.split("__", 1)
            table = getattr(self, table_name) or {}
            if key not in table or table[key] is not params[name]:
                # The caller's dict may be another model's too, so it is not changed.
                setattr(self, table_name, {**table, key: params[name]})
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_learner" in vars(self)

    def __sklearn_clone__(self) -> Self:
        """Shares the model to start from, which a copy would double and a clone would untrain."""
        without_start = copy.copy(self)
        without_start.start = without_start.tokenizer = None
        clone = BaseEstimator.__sklearn_clone__(without_start)
        return clone.set_params(start=self.start, tokenizer=self.tokenizer)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        task = self._estimator_task()
        tags.input_tags.two_d_array = tags.input_tags.three_d_array = task is not None
        tags.input_tags.string = task is None
        tags.target_tags.required = task is not None
        if task == "classify":
            tags.estimator_type = "classifier"
            tags.classifier_tags = ClassifierTags()
        elif task == "regress":
            tags.estimator_type = "regressor"
            tags.regressor_tags = RegressorTags()
        return tags

    def _estimator_task(self) -> str | None:
        """The model's task. Before it is fitted, the one that it would have if given labels."""
        if self.__sklearn_is_fitted__():
            return self._task
        try:
            return self._recipe().task or "classify"
        except InputError:
            # scikit-learn asks for tags even to print a model. `fit` reports the bad config.
            return "classify"

    def _recipe(self) -> Recipe:
        if not isinstance(self.config, str | os.PathLike):
            raise InputError(f"config must be a preset's name or a file, but is {self.config!r}")
        return Recipe(self.config, settings_of({name: getattr(self, name) for name in TABLES}))

    def _start(self, recipe: Recipe) -> Learner | PathOrName | None:
        start = self.start
        if start is None or isinstance(start, str | os.PathLike | Model):
            if self.tokenizer is not None:
                raise InputError(
                    "tokenizer= is for a transformers model in start=. For any other model, name a "
                    'tokenizer.json with data={"tokenizer": ...}'
                )
            return start._fitted() if isinstance(start, Model) else start
        if not hasattr(start, "save_pretrained"):
            raise InputError(
                "start must be a path, a name on the hub, a fitted Model or a transformers model, "
                f"but is a {type(start).__name__}"
            )
        return open_pretrained(start, self.tokenizer, recipe)

    def _adopt(self, learner: Learner) -> None:
        """Makes `learner` this model's weights."""
        facts = json.loads(learner.describe())
        for name in OPTIONAL_ATTRIBUTES:
            if hasattr(self, name):
                delattr(self, name)
        self._learner = learner
        self._task: str | None = facts["task"]
        self._class_names = set(facts["classes"])
        self._followed_rate = self._stated_rate()
        if facts["classes"]:
            # scikit-learn's metrics need NumPy's order, in which the string "10" comes before "9".
            self._classes_of_logits = classes_named(facts["classes"], facts["class_type"])
            self._logits_of_classes = np.argsort(self._classes_of_logits)
            self.classes_ = self._classes_of_logits[self._logits_of_classes]
        if facts["row_length"]:
            self.n_features_in_ = facts["row_length"]
            if len(facts["columns"]) == self.n_features_in_:
                self.feature_names_in_ = np.array(facts["columns"], object)

    def _stated_rate(self) -> object:
        return (self.train or {}).get("learning_rate")

    def _follow_rate(self) -> None:
        """Gives a stream the learning rate that has been set since the last call, if one has."""
        if self._stated_rate() != self._followed_rate:
            rate = self._recipe().learning_rate
            if rate is not None:
                self._learner.set_rate(rate)
            self._followed_rate = self._stated_rate()

    def _fitted(self) -> Learner:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(
                "This Model is not fitted yet: call fit or partial_fit, or get a trained one from "
                "tapegrad.load"
            )
        return self._learner

    def _check_columns(self, X: Any) -> None:
        if not (hasattr(X, "columns") and hasattr(self, "feature_names_in_")):
            return
        if [str(name).strip() for name in X.columns] != self.feature_names_in_.tolist():
            validate_data(self, X, reset=False, skip_check_array=True)

    def _examples(self, X: Any) -> Examples:
        self._check_columns(X)
        return examples_of(X, has_head=self._task is not None)

    def _chip(self) -> Chip:
        recipe = self._recipe()
        if self.__sklearn_is_fitted__():
            return recipe.chip_for(self._learner)
        return recipe.chip(self._start(recipe))


def labelled(X: Any, y: ArrayLike | None, task: str | None) -> Examples:
    """The examples with their labels. Without a `task`, any labels are classes."""
    if y is None and task is not None:
        raise InputError("a model with a head requires y to be passed, but the target y is None")
    examples = examples_of(X, has_head=y is not None)
    if y is not None and task == "regress":
        examples.labels = numbers_of(y)
    elif y is not None:
        examples.labels, examples.class_type = names_of(y)
    return examples


def load(
    path: PathOrName,
    *,
    base: PathOrName | None = None,
    engine: str | None = None,
    model: Table = None,
    data: Table = None,
    numerics: Table = None,
) -> Model:
    """A fitted model from a checkpoint, a run's folder, a Hugging Face folder or a name on the hub.

    `base` is where an adapter's base is, if it has moved. The engine is golden, or float for a
    model that was trained in float. The tables change how it reads, as `tapegrad eval --set` does.
    """
    settings = settings_of({"model": model, "data": data, "numerics": numerics})
    learner = Learner.open(path, base, engine, settings)
    facts = json.loads(learner.describe())
    loaded = Model(facts["recipe"], start=facts["base"], engine=facts["engine"])
    loaded._adopt(learner)
    return loaded
