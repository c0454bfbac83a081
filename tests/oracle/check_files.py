#!/usr/bin/env python3
"""Checks tapegrad's files with programs that did not write them.

    check_files.py TAPEGRAD

The reference model must load each checkpoint and agree with the held-out loss, and
transformers must load each export, give the reference's logits, pad and generate.
"""

import csv
import hashlib
import json
import random
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import reference
import torch
from safetensors import safe_open
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

STREAM = ["data.format=stream", "train.optimizer=adam", "train.learning_rate=0.003"]
RUNS = [
    ("microgpt", "golden", []),
    ("gpt2-mini", "golden", []),
    ("gpt2-mini", "float", STREAM),
    # Hardly trained, it would pick spare tokens. Its context is transformers' default max_length.
    ("gpt2-mini", "float", [*STREAM, "model.vocab=200", "model.context=20", "train.steps=1"]),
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


def check_checksum(checkpoint: Path) -> None:
    with safe_open(checkpoint, "np") as file:
        metadata = file.metadata()
        stored = metadata.pop("checksum")
        parts = [f"{key}\0{text}\0".encode() for key, text in sorted(metadata.items())]
        for name in sorted(file.keys()):
            parts += [f"{name}\0".encode(), file.get_tensor(name).astype("<f8").tobytes()]
    assert f"{zlib.crc32(b''.join(parts)):08x}" == stored


def check_export(checkpoint: Path, folder: Path, text: str) -> None:
    tapegrad("export", checkpoint, "--out", folder)
    model, config, vocabulary = reference.load(checkpoint)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(text, return_tensors="pt").input_ids
    start = [reference.BOUNDARY] if config["data"]["format"] == "lines" else []
    assert tokens[0].tolist() == start + [vocabulary.index(symbol) for symbol in text]
    assert tokenizer.decode(tokens[0], skip_special_tokens=True) == text
    exported = AutoModelForCausalLM.from_pretrained(folder).double()
    difference = (
        (exported(tokens).logits - model(tokens)[..., : len(vocabulary)]).abs().max().item()
    )
    assert difference < 1e-9, difference
    print(f"  transformers' logits differ from the reference's by {difference:.1e}")


def check_generation(folder: Path, texts: list[str]) -> None:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder).double()
    context = model.config.n_positions

    batch = tokenizer(texts, padding=True, return_tensors="pt")
    together = model.generate(**batch)[:, batch.input_ids.shape[1] :].tolist()
    for text, continuation in zip(texts, together, strict=True):
        prompt = tokenizer(text, return_tensors="pt")
        alone = model.generate(**prompt)[0, prompt.input_ids.shape[1] :].tolist()
        assert all(a == b for a, b in zip(alone, continuation, strict=False)), (alone, continuation)

    torch.manual_seed(0)
    drawn = model.generate(**batch, do_sample=True, top_k=0, num_return_sequences=20)
    assert drawn.max() < len(tokenizer) and drawn.shape[1] <= context, drawn

    generate = pipeline("text-generation", model=str(folder))
    for text in texts:
        # A stream model seldom ends by itself. This makes sure that no model does.
        [result] = generate(text, suppress_tokens=[reference.BOUNDARY])
        assert len(tokenizer(result["generated_text"]).input_ids) == context, result
    assert len(generate(texts, batch_size=len(texts))) == len(texts)
    print("  transformers pads, and generates known tokens up to the context")


def check_completions(folder: Path, words: list[str]) -> None:
    """The loss and the answers of a model of prompts, against transformers on its export."""
    # A fifth of the labels are at odds with the rule, so that some answers are wrong.
    labels = [
        "yes" if ("ka" in word) == (index % 5 > 0) else "no" for index, word in enumerate(words)
    ]
    rows = [(word, label) for word, label in zip(words, labels, strict=True) if len(word) < 10]
    data, export = folder / "labels.csv", folder / "export"
    with data.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    flags = [f"--data={data}", "--engine=float"]
    settings = ["--set=data.prompt_column=text", "--set=train.steps=150"]
    tapegrad("train", "gpt2-mini", *flags, *settings, f"--out={folder}")
    score = tapegrad("eval", folder, *flags)
    tapegrad("export", folder, "--out", export)
    tokenizer = AutoTokenizer.from_pretrained(export)
    model = AutoModelForCausalLM.from_pretrained(export).double()
    loss, targets, right = 0.0, 0, 0
    for text, label in rows:
        prompt = tokenizer(text, return_tensors="pt")
        start = prompt.input_ids.shape[1]
        completion = [*tokenizer(label, add_special_tokens=False).input_ids, reference.BOUNDARY]
        tokens = torch.tensor([prompt.input_ids[0].tolist() + completion[:-1]])
        logits = model(tokens).logits[0, start - 1 :]
        loss -= logits.log_softmax(-1)[range(len(completion)), completion].sum().item()
        targets += len(completion)
        right += model.generate(**prompt)[0, start:].tolist() == completion
    assert targets == score["targets"] and abs(loss / targets - score["loss"]) < 1e-9, score
    assert 0 < right < len(rows) and right / len(rows) == score["exact_match"], (right, score)
    print(f"  transformers gives the same loss, and the same {right} of {len(rows)} right answers")


def check_chat(folder: Path) -> None:
    """A model of characters exports a chat template that gives the tokens it was trained on."""
    roles = ["system", "user", "assistant", "user", "assistant"]
    turns = [{"role": role, "content": role[:3]} for role in roles]
    data, export = folder / "chats.jsonl", folder / "export"
    data.write_text((json.dumps({"messages": turns}) + "\n") * 2, "utf-8")
    flags = [f"--data={data}", "--engine=float"]
    settings = ["--set=model.context=24", "--set=train.steps=40"]
    tapegrad("train", "gpt2-mini", *flags, *settings, f"--out={folder}")
    tapegrad("export", folder, "--out", export)
    tokenizer = AutoTokenizer.from_pretrained(export)
    model = AutoModelForCausalLM.from_pretrained(export).double()
    loss = 0.0
    for answer in (2, 4):
        start = len(tokenizer.apply_chat_template(turns[:answer])["input_ids"])
        tokens = torch.tensor(tokenizer.apply_chat_template(turns[: answer + 1])["input_ids"])
        logits = model(tokens[None, :-1]).logits[0, start - 1 :]
        loss += torch.nn.functional.cross_entropy(logits, tokens[start:]).item() / 2
    assert abs(loss - tapegrad("eval", folder, *flags)["loss"]) < 1e-9, loss
    print("  transformers gives the same loss through the exported template")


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
            check_checksum(checkpoint)
            if preset == "gpt2-mini":
                check_export(checkpoint, folder / "export", "kalér uß")
                check_generation(folder / "export", ["ka", "minor u"])
    print("gpt2-mini on labelled text")
    with tempfile.TemporaryDirectory() as name:
        check_completions(Path(name), words)
    print("gpt2-mini on chats")
    with tempfile.TemporaryDirectory() as name:
        check_chat(Path(name))


if __name__ == "__main__":
    main()
