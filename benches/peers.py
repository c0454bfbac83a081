#!/usr/bin/env python3
"""The nearest that `transformers` has to tapegrad's commands, in float32 on one thread.

    peers.py JOBS

JOBS is a JSON list. Each job is a list of a function's name in this file, and its arguments. The
result is a JSON list of each job's CPU seconds. They include loading the model and the data, as a
command's do, but not the seconds that Python takes to import PyTorch.
"""

import csv
import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer

# About how many tokens are scored in one call.
TOKENS_AT_ONCE = 2048
TEXTS_AT_ONCE = 32


def language_model(name: str, dtype: str = "float32") -> nn.Module:
    return AutoModelForCausalLM.from_pretrained(name, dtype=dtype).eval()


def windows(name: str, path: str, context: int, most_characters: int | None = None) -> Tensor:
    """Runs of `context + 1` tokens, each of which starts with the last token of the one before."""
    text = Path(path).read_text("utf-8")[:most_characters]
    ids = AutoTokenizer.from_pretrained(name)(text, add_special_tokens=False, verbose=False)
    return torch.tensor(ids.input_ids).unfold(0, context + 1, context)


def loss(model: nn.Module, runs: Tensor) -> Tensor:
    logits = model(runs[:, :-1], use_cache=False).logits
    return F.cross_entropy(logits.flatten(0, 1), runs[:, 1:].flatten())


def train(name: str, path: str, context: int, batch: int, steps: int, scored: int) -> None:
    """Takes steps with Adam on a model of characters, and then scores `scored` more tokens."""
    model = language_model(name)
    runs = windows(name, path, context, steps * batch * context + scored + 1)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    for examples in runs[: steps * batch].split(batch):
        optimizer.zero_grad()
        loss(model, examples).backward()
        optimizer.step()
    score(model, runs[steps * batch :])


@torch.inference_mode()
def score(model: nn.Module, runs: Tensor) -> None:
    for examples in runs.split(max(1, TOKENS_AT_ONCE // runs.shape[1])):
        loss(model, examples)


def evaluate(name: str, path: str, context: int) -> None:
    score(language_model(name), windows(name, path, context))


@torch.inference_mode()
def sample(name: str, prompt: str, tokens: int, dtype: str = "float32") -> None:
    inputs = AutoTokenizer.from_pretrained(name)(prompt, return_tensors="pt")
    model = language_model(name, dtype)
    model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=True)


def export(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        language_model(name).save_pretrained(folder)
        AutoTokenizer.from_pretrained(name).save_pretrained(folder)


@torch.inference_mode()
def predict(name: str, path: str) -> None:
    model = AutoModelForSequenceClassification.from_pretrained(name, dtype=torch.float32).eval()
    tokenizer = AutoTokenizer.from_pretrained(name)
    with Path(path).open(newline="") as file:
        texts = [row["text"] for row in csv.DictReader(file)]
    for start in range(0, len(texts), TEXTS_AT_ONCE):
        model(**tokenizer(texts[start : start + TEXTS_AT_ONCE], padding=True, return_tensors="pt"))


def seconds(job: Callable[..., None], *arguments: object) -> float:
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def main() -> None:
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    known: list[Callable[..., None]] = [train, evaluate, sample, export, predict]
    functions = {function.__name__: function for function in known}
    jobs = [(functions[name], *arguments) for name, *arguments in json.loads(sys.argv[1])]
    # A model's first use imports its code, so one is loaded before any is timed.
    first_model = jobs[0][1]
    transformers.AutoModel.from_pretrained(first_model)
    AutoTokenizer.from_pretrained(first_model)
    print(json.dumps([seconds(*job) for job in jobs]))


if __name__ == "__main__":
    main()
