#!/usr/bin/env python3
"""Checks that an export answers in transformers as its checkpoint does in tapegrad.

    answers.py TAPEGRAD MODEL...

Each MODEL is a folder or a name on the hub. It is adapted for a few steps in each of ARITHMETICS,
once on prompts with their answers and once on chats. The adapter and the merged model must then
give tapegrad's loss and its greedy answers, with the exported tokenizer or its chat template called
plainly.

Needs torch, transformers and peft.
"""

import itertools
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import peft
import torch
import transformers
from torch import nn

THINGS = {
    "tool": ["saw", "file", "drill", "rake"],
    "fruit": ["lime", "plum", "pear", "fig"],
    "animal": ["goat", "lynx", "mole", "crow"],
}
PAIRS = [(f"What is a {name}?", kind) for kind, names in THINGS.items() for name in names]
# Two prompts that are trained on, one that is not, and one unlike any of the data.
PROMPTS = ["What is a plum?", "What is a goat?", "What is a hammer?", "Once upon a time"]
SETTINGS = ["train.steps=24", "train.learning_rate=0.003", "data.heldout_tokens=4"]
MOST_TOKENS = 12


@dataclass
class Arithmetic:
    """How a model is trained, and how near to `engine` its exports must be in float32."""

    name: str
    settings: list[str]
    engine: str
    # In nats a target.
    loss_tolerance: float
    # Two logits that are closer than this in transformers may change places in the engine.
    near_tie: float


ARITHMETICS = [
    Arithmetic("fixed point", ["numerics.bits=24", "numerics.weights=16"], "golden", 0.01, 0.01),
    # An export has the weights before they are rounded to 8 bits, and so has the float engine.
    Arithmetic("mxint8", [], "float", 0.001, 0.0),
]


def tapegrad(*arguments: object) -> dict:
    command = [sys.argv[1], *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def load(name: str | Path) -> nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()


def turns(prompt: str, answer: str | None = None) -> list[dict]:
    asked = [{"role": "user", "content": prompt}]
    return asked if answer is None else [*asked, {"role": "assistant", "content": answer}]


class Prompter:
    """Tokenizes with an export's own tokenizer, in the way that docs/fine-tuning.md tells."""

    def __init__(self, export: Path, is_chat: bool) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(export)
        self.is_chat = is_chat

    def prompt(self, prompt: str) -> list[int]:
        if self.is_chat:
            chat = self.tokenizer.apply_chat_template(turns(prompt), add_generation_prompt=True)
            return chat["input_ids"]
        return self.tokenizer(prompt + "\n").input_ids

    def answered(self, prompt: str, answer: str) -> list[int]:
        """The tokens of the joined text, up to its stop token."""
        end = self.tokenizer.eos_token_id
        if not self.is_chat:
            return [*self.tokenizer(f"{prompt}\n{answer}").input_ids, end]
        tokens = self.tokenizer.apply_chat_template(turns(prompt, answer))["input_ids"]
        return tokens[: tokens.index(end, len(self.prompt(prompt))) + 1]


@torch.no_grad()
def greedy_answer(model: nn.Module, prompter: Prompter, prompt: str) -> tuple[str, float]:
    """The answer, and the least by which any of its tokens beat the next likeliest."""
    tokens = torch.tensor([prompter.prompt(prompt)])
    output = model.generate(
        input_ids=tokens,
        attention_mask=torch.ones_like(tokens),
        do_sample=False,
        max_new_tokens=MOST_TOKENS,
        output_logits=True,
        return_dict_in_generate=True,
    )
    generated = output.sequences
    best = torch.cat(output.logits).topk(2).values
    # A SentencePiece decoder would drop an answer's first space if it were given the answer alone.
    before, whole = (
        prompter.tokenizer.decode(run[0], skip_special_tokens=True) for run in (tokens, generated)
    )
    return whole.removeprefix(before), (best[:, 0] - best[:, 1]).min().item()


@torch.no_grad()
def score(model: nn.Module, prompter: Prompter, pairs: list[tuple[str, str]]) -> tuple[float, int]:
    """The mean loss of the answers, and the count of their tokens."""
    total, targets = 0.0, 0
    for prompt, answer in pairs:
        start = len(prompter.prompt(prompt))
        tokens = torch.tensor(prompter.answered(prompt, answer))
        logits = model(input_ids=tokens[None, :-1]).logits[0, start - 1 :]
        total += nn.functional.cross_entropy(logits, tokens[start:], reduction="sum").item()
        targets += len(logits)
    return total / targets, targets


def write_records(path: Path, pairs: list[tuple[str, str]], is_chat: bool) -> None:
    records = ({"messages": turns(q, a)} if is_chat else {"q": q, "a": a} for q, a in pairs)
    path.write_text("".join(json.dumps(record) + "\n" for record in records), "utf-8")


def sample(run: Path, prompt: str, engine: str) -> str:
    flags = [f"--prompt={prompt}", f"--length={MOST_TOKENS}", f"--engine={engine}"]
    return tapegrad("sample", run, *flags)["samples"][0]


def count_near_ties(
    model: nn.Module, prompter: Prompter, run: Path, expected: list[str], near_tie: float
) -> int:
    """Compares the answers. One may differ only by a near tie, and not in the float engine."""
    count = 0
    for prompt, in_tapegrad in zip(PROMPTS, expected, strict=True):
        answer, margin = greedy_answer(model, prompter, prompt)
        if answer != in_tapegrad:
            assert margin < near_tie, (prompt, answer, in_tapegrad, margin)
            assert answer == sample(run, prompt, "float"), (prompt, answer)
            count += 1
    return count


def results_in(engine: str, run: Path, scored: Path) -> tuple[list[str], dict]:
    """The answers to PROMPTS, and what `eval` says of the file `scored`."""
    answers = [sample(run, prompt, engine) for prompt in PROMPTS]
    evaluation = tapegrad("eval", run, f"--data={scored}", f"--engine={engine}")
    print(f"  {engine} engine: loss {evaluation['loss']:.4f}, answers {answers}")
    return answers, evaluation


def check(name: str, arithmetic: Arithmetic, is_chat: bool, folder: Path) -> None:
    print(f"{name} in {arithmetic.name}, on {'chats' if is_chat else 'prompts'}")
    data, scored, run = folder / "data.jsonl", folder / "scored.jsonl", folder / "run"
    write_records(data, PAIRS, is_chat)
    write_records(scored, PAIRS[::4], is_chat)
    columns = [] if is_chat else ["data.prompt_column=q", "data.column=a"]
    flags = [f"--set={setting}" for setting in SETTINGS + arithmetic.settings + columns]
    flags += [f"--from={name}", f"--data={data}", "--engine=golden", f"--out={run}"]
    tapegrad("train", "lora", *flags)
    expected, expected_score = results_in(arithmetic.engine, run, scored)
    if arithmetic.engine != "golden":
        # Printed to show how far the chip's own arithmetic is from its export.
        results_in("golden", run, scored)

    for kind, flags in [("adapter", []), ("merged", ["--merge"])]:
        export = folder / kind
        tapegrad("export", run, *flags, f"--out={export}")
        model = load(export) if flags else peft.PeftModel.from_pretrained(load(name), export).eval()
        prompter = Prompter(export, is_chat)
        near_ties = count_near_ties(model, prompter, run, expected, arithmetic.near_tie)
        loss, targets = score(model, prompter, PAIRS[::4])
        difference = abs(loss - expected_score["loss"])
        assert targets == expected_score["targets"], (targets, expected_score)
        assert difference < arithmetic.loss_tolerance, (loss, expected_score)
        print(
            f"  {kind}: {len(PROMPTS) - near_ties} answers are the same, {near_ties} differ by a "
            f"near tie, and the loss is within {difference:.1e}"
        )


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    for name, arithmetic, is_chat in itertools.product(sys.argv[2:], ARITHMETICS, (False, True)):
        with tempfile.TemporaryDirectory() as folder:
            check(name, arithmetic, is_chat, Path(folder))


if __name__ == "__main__":
    main()
