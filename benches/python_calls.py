#!/usr/bin/env python3
"""Times every call of the Python package on a small and a large input, beside PyTorch's.

Needs torch, and the package from a release build. Each figure is CPU time on one thread, the least
of a few tries. The data is made up. No figure is checked, since timings depend on the machine.
"""

import argparse
import itertools
import logging
import os
import pickle
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

import tapegrad

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests/oracle"))
from reference import Layer, Shape  # noqa: E402

TRIES = 3
# A quick call is repeated for this long in each try. A call that takes longer is tried only once.
TRY_SECONDS = 0.25
# The recipe and the layers of the preset `sensor`.
BATCH = 8
RATE = 0.003
LAYERS = Shape(
    kind="encoder", width=32, layers=2, norm="layernorm", norm_affine=True, bias=True, mlp_width=64
)


@dataclass(frozen=True)
class Readings:
    name: str
    examples: int
    positions: int
    channels: int
    classes: int
    steps: int

    def made_up(self) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(0)
        y = np.arange(self.examples) % self.classes
        shapes = random.normal(size=(self.classes, self.positions, self.channels))
        return shapes[y] + random.normal(size=(self.examples, *shapes.shape[1:])), y


# The first has the size of UCI's pen-based digits, and the preset's steps.
SIZES = [Readings("small", 7500, 8, 2, 10, 2000), Readings("large", 2000, 100, 9, 6, 150)]


class SeriesClassifier(nn.Module):
    """The preset `sensor` in eager float32."""

    def __init__(self, X: np.ndarray, classes: int) -> None:
        super().__init__()
        values = torch.from_numpy(X).float().flatten(0, 1)
        self.mean = values.mean(0)
        self.deviation = values.std(0)
        self.input = nn.Linear(X.shape[2], LAYERS.width)
        self.position_embedding = nn.Embedding(X.shape[1], LAYERS.width)
        self.layers = nn.Sequential(*(Layer(LAYERS) for _ in range(LAYERS.layers)))
        self.final_norm = nn.LayerNorm(LAYERS.width)
        self.head = nn.Linear(LAYERS.width, classes)
        self.optimizer = torch.optim.Adam(self.parameters(), RATE, betas=(0.9, 0.99), fused=True)

    def forward(self, X: np.ndarray) -> Tensor:
        standardised = (torch.from_numpy(X).float() - self.mean) / self.deviation
        hidden = self.layers(self.input(standardised) + self.position_embedding.weight)
        return self.head(self.final_norm(hidden).mean(-2))

    def partial_fit(self, X: np.ndarray, y: np.ndarray) -> None:
        self.optimizer.zero_grad()
        F.cross_entropy(self(X), torch.from_numpy(y)).backward()
        self.optimizer.step()

    def fit(self, X: np.ndarray, y: np.ndarray, steps: int) -> None:
        schedule = torch.optim.lr_scheduler.LinearLR(self.optimizer, 1, 0, steps)
        for batch in np.random.default_rng(0).integers(len(X), size=(steps, BATCH)):
            self.partial_fit(X[batch], y[batch])
            schedule.step()

    @torch.inference_mode()
    def predict(self, X: np.ndarray) -> np.ndarray:
        return self(X).argmax(-1).numpy()


def cpu_seconds() -> float:
    """Of this process, and of the simulators that it has run."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def seconds_a_call(call: Callable[[], object]) -> float:
    tries = []
    for _ in range(TRIES):
        start = cpu_seconds()
        calls = 0
        while cpu_seconds() - start < TRY_SECONDS:
            # Reading the clock takes microseconds, so it is read ever more seldom.
            for _ in range(calls + 1):
                call()
            calls += calls + 1
        tries.append((cpu_seconds() - start) / calls)
        if calls == 1:
            break
    return min(tries)


def written(seconds: float) -> str:
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.1f} ms" if seconds < 1 else f"{seconds:.2f} s"


def show(
    figure: str, call: Callable[[], object], in_pytorch: Callable[[], object] | None = None
) -> None:
    ours = seconds_a_call(call)
    value = written(ours)
    if in_pytorch is not None:
        baseline = seconds_a_call(in_pytorch)
        value += f", PyTorch {written(baseline)}: {baseline / ours:.1f}x"
    print(f"{'Python, ' + figure:<64}{value}", flush=True)


def learning(size: Readings) -> None:
    """The calls that PyTorch has too."""
    X, y = size.made_up()
    name = f"sensor, {size.name}"
    model = tapegrad.Model("sensor", train={"steps": size.steps}, verbose=False)
    peer = SeriesClassifier(X, size.classes)
    # The first step of each does some work only once.
    model.partial_fit(X[:16], y[:16])
    peer.partial_fit(X[:16], y[:16])
    fit_in_pytorch = partial(peer.fit, X, y, size.steps)
    show(f"{name}: fit, {size.steps} steps", partial(model.fit, X, y), fit_in_pytorch)

    def on_next(count: int, method: Callable[..., object], *arrays: np.ndarray) -> Callable:
        starts = range(0, len(X) - count + 1, count)
        parts = itertools.cycle([[each[at : at + count] for each in arrays] for at in starts])
        return lambda: method(*next(parts))

    stepping = tapegrad.Model("sensor", train={"batch": 1}, start=model).partial_fit(X[:1], y[:1])
    for figure, learner, count in ("one example", stepping, 1), (f"{BATCH} examples", model, BATCH):
        calls = (on_next(count, each.partial_fit, X, y) for each in (learner, peer))
        show(f"{name}: partial_fit, a step on {figure}", *calls)
    for figure, count in ("one example", 1), ("1,000 examples", 1000):
        calls = (on_next(count, each.predict, X) for each in (model, peer))
        show(f"{name}: predict, {figure}", *calls)


def labelling(size: Readings) -> None:
    X, y = (each[:1000] for each in size.made_up())
    name = f"sensor, {size.name}"
    model = tapegrad.Model("sensor", train={"steps": 10}, verbose=False).fit(X, y)
    show(f"{name}: predict_proba, one example", partial(model.predict_proba, X[:1]))
    show(f"{name}: score, 1,000 examples", partial(model.score, X, y))
    show(f"{name}: evaluate, 1,000 examples", partial(model.evaluate, X, y))
    files_and_chip(name, model)
    # The first call compiles the simulator, which is then in the cache.
    model.diff(1, weights_only=True)
    show(f"{name}: diff, the weights after a step", partial(model.diff, 1, weights_only=True))


def language(preset: str, steps: int) -> None:
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 3 + number % 6)) for number in range(5000)]
    model = tapegrad.Model(preset, train={"steps": steps}, verbose=False)
    show(f"{preset}: fit, {steps} steps", partial(model.fit, words))
    show(f"{preset}: partial_fit, 200 words", partial(model.partial_fit, words[:200]))
    show(f"{preset}: score, 1,000 words", partial(model.score, words[:1000]))
    show(f"{preset}: sample", partial(model.sample, "a"))
    files_and_chip(preset, model)


def files_and_chip(name: str, model: "tapegrad.Model") -> None:
    pickled = pickle.dumps(model)
    show(f"{name}: state_dict", model.state_dict)
    show(f"{name}: weights_sha256", lambda: model.weights_sha256)
    show(f"{name}: pickle.dumps", partial(pickle.dumps, model))
    show(f"{name}: pickle.loads", partial(pickle.loads, pickled))
    with tempfile.TemporaryDirectory() as folder:
        show(f"{name}: save", partial(model.save, Path(folder, "model")))
        show(f"{name}: load", partial(tapegrad.load, Path(folder, "model")))
        # Only this preset has a shape that `transformers` knows.
        if name == "shakespeare":
            show(f"{name}: export", partial(model.export, Path(folder, "export")))
        show(f"{name}: estimate", model.estimate)
        show(f"{name}: generate", partial(model.generate, Path(folder, "chip")))


def main() -> None:
    parts: dict[str, list[Callable[[], None]]] = {
        "learning": [partial(learning, size) for size in SIZES],
        "labelling": [partial(labelling, size) for size in SIZES],
        "language": [partial(language, "microgpt", 1000), partial(language, "shakespeare", 10)],
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    # The library starts its threads at its first call.
    os.environ["RAYON_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    # These runs are too short to learn.
    warnings.simplefilter("ignore", UserWarning)
    logging.getLogger("tapegrad").setLevel(logging.ERROR)
    for part in parser.parse_args().only:
        for measure in parts[part]:
            measure()


if __name__ == "__main__":
    main()
