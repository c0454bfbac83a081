#!/usr/bin/env python3
"""Checks tapegrad's files with programs that did not write them.

    check_files.py TAPEGRAD

The reference model must load each checkpoint and agree with the held-out loss, and
transformers must load each export and give the reference's logits.
"""

import hashlib
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import reference
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

STREAM = ["data.format=stream", "train.optimizer=adam", "train.learning_rate=0.003"]
RUNS = [
    ("microgpt", "golden", []),
    ("gpt2-mini", "golden", []),
    ("gpt2-mini", "float", STREAM),
]
LOSS_TOLERANCE = {"golden": 0.01, "float": 1e-9}


def tapegrad(*arguments: object) -> dict:
    command = [sys.argv[1], *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def made_up_words() -> list[str]:
    choose = random.Random(0).choices
    syllables = ["ka", "lé", "mi", "no", "r u", "ß"]
    return ["".join(choose(syllables, k=1 + index % 7)) for index in range(600)]


def check_checkpoint(checkpoint: Path, summary: dict, words: list[str]) -> None:
    model, config, vocabulary = reference.load(checkpoint)
    text = "\n".join(words)
    is_stream = config["data"]["format"] == "stream"
    heldout = text[len(text) * 9 // 10 :] if is_stream else "\n".join(words[::10])
    loss = reference.mean_loss(model, reference.examples(heldout, config, vocabulary))
    difference = abs(loss - summary["heldout_loss"])
    assert difference < LOSS_TOLERANCE[summary["engine"]], (loss, summary["heldout_loss"])
    weights = b"".join(value.numpy().tobytes() for _, value in sorted(model.state_dict().items()))
    assert hashlib.sha256(weights).hexdigest() == summary["weights_sha256"]
    print(f"  the held-out loss differs from the reference's by {difference:.1e}")


def check_export(checkpoint: Path, folder: Path, text: str) -> None:
    tapegrad("export", checkpoint, "--out", folder)
    model, config, vocabulary = reference.load(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text, return_tensors="pt").input_ids
    start = [reference.BOUNDARY] if config["data"]["format"] == "lines" else []
    assert tokens[0].tolist() == start + [vocabulary.index(symbol) for symbol in text]
    assert tokenizer.decode(tokens[0], skip_special_tokens=True) == text
    exported = AutoModelForCausalLM.from_pretrained(folder).double()
    difference = (exported(tokens).logits - model(tokens)).abs().max().item()
    assert difference < 1e-9, difference
    print(f"  transformers' logits differ from the reference's by {difference:.1e}")


@torch.no_grad()
def main() -> None:
    words = made_up_words()
    for preset, engine, settings in RUNS:
        print(preset, engine, *settings)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            data, checkpoint = folder / "words.txt", folder / "model.safetensors"
            data.write_text("\n".join(words), "utf-8")
            flags = [f"--set={setting}" for setting in ["train.steps=200", *settings]]
            flags += [f"--engine={engine}", f"--data={data}", f"--out={folder}"]
            check_checkpoint(checkpoint, tapegrad("train", preset, *flags), words)
            if preset == "gpt2-mini":
                check_export(checkpoint, folder / "export", "kalér uß")


if __name__ == "__main__":
    main()
