#!/usr/bin/env python3
"""Checks heads on pretrained models against transformers and PEFT.

    classifiers.py vectors DIR             write tiny classifiers, with logits and gradients
    classifiers.py check TAPEGRAD          import, adapt and export random shapes of every family
    classifiers.py real TAPEGRAD MODEL...  give models of the hub a head, and compare `eval`

Needs torch, transformers and peft.
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

import peft
import pretrained
import torch
import transformers
from pretrained import RATE, TOLERANCE, tapegrad
from safetensors.torch import load_file, save_file
from tokenizers import processors
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification, AutoTokenizer

ENCODERS = ["bert", "distilbert", "roberta"]
FAMILIES = ENCODERS + pretrained.FAMILIES
SHAPES = 2 * len(FAMILIES)
CONTEXT = 12
# These are not in sorted order, since a model's own order must be kept.
CLASSES = ["up", "down", "left"]
WORD_PIECES = "[PAD] [UNK] [CLS] [SEP] [MASK] , ka le mi no ru ##ka ##le ##mi ##no ##ru".split()
# The text of the kept vectors. BERT's tokenizer has to fold its case and accent, and lacks a word.
KEPT_TEXT = "Kalé, ß minoru"
# Made up, with the kinds of text that tokenizers treat differently.
REAL_TEXTS = [
    "A warm, funny and engaging film.",
    "Why hasn't my CARD arrived yet?",
    "Café déjà-vu costs €12.50 in 東京 🙂",
    "dull",
]

Rows = list[tuple[str, str]]


def made_up_rows() -> Rows:
    """Texts of one to five words, of which the longest do not fit the context."""
    lines = pretrained.made_up_text().splitlines()[:24]
    texts = (" ".join(line.split()[: 1 + index % 5]) for index, line in enumerate(lines))
    return [(text, CLASSES[index % len(CLASSES)]) for index, text in enumerate(texts)]


def write_table(path: Path, rows: Rows) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *rows])
    return path


def random_config(family: str, dice: random.Random) -> transformers.PretrainedConfig:
    if family not in ENCODERS:
        return pretrained.random_config(family, dice)
    heads, layers, mlp_width = dice.randint(1, 3), dice.randint(1, 2), dice.randint(5, 12)
    activation = dice.choice(["gelu", "gelu", "gelu_new", "relu"])
    common = dict(
        vocab_size=dice.randint(36, 40),
        max_position_embeddings=16,
        hidden_size=heads * dice.randint(4, 6),
        num_attention_heads=heads,
        num_hidden_layers=layers,
    )
    if family == "distilbert":
        return transformers.DistilBertConfig(hidden_dim=mlp_width, activation=activation, **common)
    return transformers.AutoConfig.for_model(
        family,
        intermediate_size=mlp_width,
        hidden_act=activation,
        type_vocab_size=dice.randint(1, 3),
        layer_norm_eps=dice.choice([1e-12, 1e-3]),
        **common,
    )


def save_tokenizer(family: str, folder: Path) -> None:
    if family in ["bert", "distilbert"]:
        (folder / "vocab.txt").write_text("\n".join(WORD_PIECES) + "\n", "utf-8")
        return
    tokenizer = pretrained.tokenizer()
    if family == "roberta":
        # The token 1 pads, as in the real RoBERTa.
        tokenizer.pad_token = pretrained.END
        marks = processors.RobertaProcessing(("<s>", 0), ("<s>", 0))
        tokenizer.backend_tokenizer.post_processor = marks
    tokenizer.save_pretrained(folder)


def save_random(model: nn.Module, family: str, folder: Path) -> Path:
    pretrained.randomize(model)
    model.to(torch.bfloat16).save_pretrained(folder)
    save_tokenizer(family, folder)
    return folder


def save_classifier(config: transformers.PretrainedConfig, family: str, folder: Path) -> Path:
    config.id2label = dict(enumerate(CLASSES))
    return save_random(AutoModelForSequenceClassification.from_config(config), family, folder)


def load(folder: Path | str, **options: object) -> nn.Module:
    return AutoModelForSequenceClassification.from_pretrained(
        folder, dtype=torch.float64, **options
    ).eval()


def tokens_of(folder: Path | str, texts: list[str], context: int = CONTEXT) -> list[Tensor]:
    # For some families, `AutoTokenizer` puts the real model's rules in place of a made-up file's.
    is_made_up = isinstance(folder, Path) and (folder / "tokenizer.json").exists()
    kind = transformers.PreTrainedTokenizerFast if is_made_up else AutoTokenizer
    encoded = kind.from_pretrained(folder)(texts, truncation=True, max_length=context)
    return [torch.tensor([tokens]) for tokens in encoded.input_ids]


def backward(model: nn.Module, tokens: Tensor, label: str) -> Tensor:
    """Gives the logits of one example, and leaves its gradients in the model."""
    logits = model(input_ids=tokens).logits[0]
    F.cross_entropy(logits, torch.tensor(CLASSES.index(label))).backward()
    return logits.detach()


def write_vectors(root: Path) -> None:
    torch.manual_seed(0)
    for family in [*ENCODERS, "gpt2"]:
        config = random_config(family, random.Random(1))
        folder = save_classifier(config, family, root / f"{family}-classifier")
        model, [tokens] = load(folder), tokens_of(folder, [KEPT_TEXT])
        saved = {"tokens": tokens[0].double(), "logits": backward(model, tokens, CLASSES[1])}
        saved |= {name: weight.grad for name, weight in model.named_parameters()}
        save_file(saved, root / f"{family}-classifier.safetensors")


@torch.no_grad()
def logit_error(model: nn.Module, ours: Path, tokenizer: Path, table: Path) -> float:
    """Compares the logarithms of the probabilities, which are the logits less a constant."""
    flags = [f"--data={table}", "--engine=float", f"--set=model.context={CONTEXT}"]
    found = tapegrad("predict", ours, *flags)
    texts = [text for text, _ in made_up_rows()]
    logits = torch.cat([model(input_ids=each).logits for each in tokens_of(tokenizer, texts)])
    error = (torch.tensor(found["probabilities"]).log() - logits.log_softmax(-1)).abs().max()
    assert error < TOLERANCE, error
    return error.item()


def train(base: Path, table: Path, run: Path, engine: str, settings: str) -> None:
    flags = [f"--set={setting}" for setting in [f"model.context={CONTEXT}", *settings.split()]]
    arguments = [f"--from={base}", f"--data={table}", f"--engine={engine}", f"--out={run}"]
    tapegrad("train", "classifier", *arguments, *flags)


def gradient_error(base: Path, folder: Path) -> float:
    """One step of plain SGD on one example takes `RATE` times the gradient from each weight."""
    text, label = made_up_rows()[1]
    table = write_table(folder / "one.csv", [(text, label)] * 2)
    settings = f"optimizer=sgd learning_rate={RATE} steps=1 batch=1 lora_rank=0".split()
    train(base, table, folder / "step", "float", " ".join(f"train.{each}" for each in settings))
    tapegrad("export", folder / "step", "--out", folder / "stepped")
    model, stepped = load(base), load_file(folder / "stepped/model.safetensors")
    backward(model, tokens_of(base, [text])[0], label)
    error = 0.0
    for name, weight in model.named_parameters():
        errors = (weight - stepped[name]) / RATE - weight.grad
        # An export has zeros in the rows before RoBERTa's first position, which no text reads.
        first_row = 2 if name.startswith("roberta.embeddings.position") else 0
        error = max(error, errors[first_row:].abs().max().item())
    assert error < TOLERANCE, error
    return error


@torch.no_grad()
def require_padding_to_change_nothing(export: Path) -> None:
    model, texts = load(export), [text for text, _ in made_up_rows()[:3]]
    tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(export)
    batch = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    alone = [
        model(**tokenizer(text, truncation=True, return_tensors="pt")).logits for text in texts
    ]
    assert torch.allclose(model(**batch).logits, torch.cat(alone), atol=TOLERANCE)


def check_shape(number: int, folder: Path) -> None:
    dice, family = random.Random(number), FAMILIES[number % len(FAMILIES)]
    torch.manual_seed(number)
    table = write_table(folder / "rows.csv", made_up_rows())
    config = random_config(family, dice)
    is_first_round = number < len(FAMILIES)
    if family not in ENCODERS:
        pretraining = transformers.AutoModelForCausalLM
    else:
        # A masked language model has no pooler, and a bare model has no prefix in its names.
        pretraining = (
            transformers.AutoModelForMaskedLM if is_first_round else transformers.AutoModel
        )
    base = save_random(pretraining.from_config(config), family, folder / "base")
    headed = save_classifier(config, family, folder / "headed")
    errors = [logit_error(load(headed), headed, headed, table), gradient_error(headed, folder)]

    run, adapter, merged = folder / "run", folder / "adapter", folder / "merged"
    targets = dice.choice(["auto", "all-linear", "value,down"])
    for start in [base, headed]:
        train(start, table, run, "golden", f"train.steps=5 train.lora_targets={targets}")
        tapegrad("export", run, "--out", adapter)
        tapegrad("export", run, "--merge", "--out", merged)
        adapted = peft.PeftModel.from_pretrained(load(start, num_labels=len(CLASSES)), adapter)
        errors.append(logit_error(adapted.eval(), run, adapter, table))
        errors.append(logit_error(load(merged), run, merged, table))
    require_padding_to_change_nothing(merged)
    print(f"{family} {number}: float is within {max(errors):.1e}")


@torch.no_grad()
def check_real(name: str, folder: Path) -> None:
    """A model with no head gets a random one, whose logits are as far apart as trained ones."""
    model, loading = AutoModelForSequenceClassification.from_pretrained(
        name, output_loading_info=True
    )
    ours: Path | str = name
    if loading["missing_keys"]:
        *_, last = (module for module in model.modules() if isinstance(module, nn.Linear))
        nn.init.normal_(last.weight, std=0.3)
        ours = folder / "model"
        model.save_pretrained(ours)
        AutoTokenizer.from_pretrained(name).save_pretrained(ours)
    labels = [index % model.config.num_labels for index in range(len(REAL_TEXTS))]
    rows = [
        (text, model.config.id2label[label]) for text, label in zip(REAL_TEXTS, labels, strict=True)
    ]
    table = write_table(folder / "rows.csv", rows)
    tokens = tokens_of(name, REAL_TEXTS, context=64)
    logits = torch.cat([model.double().eval()(input_ids=each).logits for each in tokens])
    expected = F.cross_entropy(logits, torch.tensor(labels)).item()
    for engine, tolerance in [("float", TOLERANCE), ("golden", 0.02)]:
        found = tapegrad("eval", ours, f"--data={table}", f"--engine={engine}")["loss"]
        print(f"{name}: {engine} is within {abs(found - expected):.1e} of the loss {expected:.4f}")
        assert abs(found - expected) < tolerance


def main() -> None:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    match sys.argv[1:]:
        case ["vectors", folder]:
            write_vectors(Path(folder))
        case ["check", _]:
            for number in range(SHAPES):
                with tempfile.TemporaryDirectory() as name:
                    check_shape(number, Path(name))
        case ["real", _, *models]:
            for model in models:
                torch.manual_seed(0)
                with tempfile.TemporaryDirectory() as name:
                    check_real(model, Path(name))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
