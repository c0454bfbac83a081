#!/usr/bin/env python3
"""Checks imports, training and exports against transformers and PEFT, on tiny random models.

    pretrained.py vectors DIR       write tiny language models, each with its logits and gradients
    pretrained.py check TAPEGRAD    import, adapt and export random shapes, and compare each stage

Needs torch, transformers and peft.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import peft
import torch
import transformers
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from torch import Tensor, nn
from torch.nn import functional as F

END = "<|endoftext|>"
CONTEXT = 12
TOLERANCE = 1e-5
# The rate of the step that shows a gradient. A much larger one would count as a divergence.
RATE = 1 / 32
FAMILIES = ["gpt2", "llama", "llama3", "qwen2", "qwen3"]
SHAPES = 4 * len(FAMILIES)
# With these, a head of 8 features has pairs that are slowed, pairs that are not, and pairs between.
LLAMA3_ROPE = dict(
    rope_type="llama3",
    rope_theta=100.0,
    factor=8.0,
    low_freq_factor=0.5,
    high_freq_factor=1.5,
    original_max_position_embeddings=14,
)


def made_up_text() -> str:
    choose = random.Random(0).choices
    syllables = ["ka", "lé", "mi", "no", "ru", "ß"]
    words = ["".join(choose(syllables, k=1 + index % 3)) for index in range(12)]
    return "".join(" ".join(choose(words, k=5)) + "\n" for _ in range(200))


def tokenizer() -> transformers.PreTrainedTokenizerFast:
    pairs = Tokenizer(models.BPE())
    pairs.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    pairs.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=36, special_tokens=["<s>", END], show_progress=False)
    pairs.train_from_iterator([made_up_text()], trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=pairs, bos_token="<s>", eos_token=END
    )


def random_config(family: str, dice: random.Random) -> transformers.PretrainedConfig:
    shared_heads, layers = dice.randint(1, 2), dice.randint(1, 3)
    common: dict[str, object] = dict(
        vocab_size=dice.randint(36, 40),
        bos_token_id=0,
        eos_token_id=1,
        tie_word_embeddings=dice.random() < 0.5,
    )
    if family == "gpt2":
        return transformers.GPT2Config(
            n_positions=16,
            n_embd=shared_heads * dice.randint(4, 9),
            n_head=shared_heads,
            n_layer=layers,
            n_inner=dice.choice([None, 11]),
            layer_norm_epsilon=dice.choice([1e-5, 1e-3]),
            **common,
        )
    heads = shared_heads * dice.randint(1, 3)
    common |= dict(
        max_position_embeddings=16,
        hidden_size=heads * 2 * dice.randint(2, 4),
        num_attention_heads=heads,
        num_key_value_heads=shared_heads,
        num_hidden_layers=layers,
        intermediate_size=dice.randint(5, 20),
        rope_theta=dice.choice([100.0, 1e5]),
        rms_norm_eps=dice.choice([1e-6, 1e-3]),
    )
    if family == "qwen2":
        return transformers.Qwen2Config(**common)
    attention_bias = dice.random() < 0.4
    if family == "qwen3":
        head_dim = 2 * dice.randint(2, 6)
        return transformers.Qwen3Config(head_dim=head_dim, attention_bias=attention_bias, **common)
    if family == "llama3":
        common |= dict(head_dim=8, rope_parameters=dict(LLAMA3_ROPE))
    mlp_bias = dice.random() < 0.4
    return transformers.LlamaConfig(attention_bias=attention_bias, mlp_bias=mlp_bias, **common)


def randomize(model: nn.Module) -> None:
    """Draws every weight, since `transformers` starts biases at zero and gains at one."""
    for name, weight in model.named_parameters():
        nn.init.normal_(weight, mean=float(weight.dim() == 1 and name.endswith("weight")), std=0.25)


def save_random(
    config: transformers.PretrainedConfig, folder: Path, dtype: torch.dtype, shard_size: str
) -> None:
    model = transformers.AutoModelForCausalLM.from_config(config)
    randomize(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    tokenizer().save_pretrained(folder)


def load(folder: Path) -> nn.Module:
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float64).eval()


def summed_loss(model: nn.Module, run: Tensor) -> Tensor:
    return F.cross_entropy(model(run[None, :-1]).logits[0], run[1:], reduction="sum")


def write_vectors(root: Path) -> None:
    torch.manual_seed(0)
    sizes = dict(vocab_size=38, bos_token_id=0, eos_token_id=1)
    gpt2 = transformers.GPT2Config(
        n_positions=16, n_embd=12, n_head=2, n_layer=2, n_inner=20, **sizes
    )
    llama = transformers.LlamaConfig(
        max_position_embeddings=16,
        hidden_size=24,
        num_attention_heads=4,
        num_key_value_heads=2,
        num_hidden_layers=2,
        intermediate_size=20,
        rope_theta=500.0,
        rms_norm_eps=1e-4,
        **sizes,
    )
    sizes |= dict(
        max_position_embeddings=16,
        hidden_size=8,
        num_attention_heads=2,
        num_key_value_heads=1,
        num_hidden_layers=2,
        intermediate_size=6,
        tie_word_embeddings=True,
    )
    llama3 = transformers.LlamaConfig(
        head_dim=8, mlp_bias=True, rope_parameters=dict(LLAMA3_ROPE), **sizes
    )
    for name, config, dtype, shard_size in [
        ("gpt2", gpt2, torch.float16, "1GB"),
        ("llama", llama, torch.bfloat16, "10KB"),
        ("llama3", llama3, torch.bfloat16, "1GB"),
        ("qwen2", transformers.Qwen2Config(**sizes), torch.bfloat16, "1GB"),
        ("qwen3", transformers.Qwen3Config(head_dim=6, **sizes), torch.bfloat16, "1GB"),
    ]:
        save_random(config, root / name, dtype, shard_size)
        (root / name / "generation_config.json").unlink()
        model, run = load(root / name), torch.randint(36, (CONTEXT + 1,))
        summed_loss(model, run).backward()
        saved = {name: weight.grad for name, weight in model.named_parameters()}
        saved |= {"tokens": run.double(), "logits": model(run[None, :-1]).logits[0].detach()}
        save_file(saved, root / f"{name}.safetensors")
    (root / "text.txt").write_text(made_up_text(), "utf-8")


def tapegrad(*arguments: object) -> dict:
    command = [sys.argv[2], *map(str, arguments), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


@torch.no_grad()
def require_same_loss(model: nn.Module, ours: Path, data: Path, *flags: str) -> float:
    tokens = torch.tensor(tokenizer()(data.read_text("utf-8"), add_special_tokens=False).input_ids)
    runs = [tokens[start : start + CONTEXT + 1] for start in range(0, len(tokens) - 1, CONTEXT)]
    expected = sum(summed_loss(model, run).item() for run in runs) / (len(tokens) - 1)
    found = tapegrad("eval", ours, f"--data={data}", f"--set=model.context={CONTEXT}", *flags)[
        "loss"
    ]
    assert abs(found - expected) < (TOLERANCE if flags else 0.02), (found, expected)
    return abs(found - expected)


def gradient_error(base: Path, folder: Path, rows: list[int] | None = None) -> float:
    """One step of plain SGD on one line takes `RATE` times the gradient from each weight.

    With `rows`, the step is one of LoRA, and only those tokens' rows of the head are compared.
    """
    line, data = "<s>kano lémi ru", folder / "line.txt"
    data.write_text(f"{line}\n{line}\n", "utf-8")
    settings = f"optimizer=sgd reduction=sum learning_rate={RATE} steps=1".split()
    settings.append(f"trainable_tokens={rows}" if rows else "lora_rank=0")
    flags = [f"--set=train.{setting}" for setting in settings] + ["--set=data.format=lines"]
    tapegrad(
        "train",
        "lora",
        f"--from={base}",
        f"--data={data}",
        "--engine=float",
        *flags,
        f"--out={folder}/step",
    )
    tapegrad("export", folder / "step", "--merge", "--out", folder / "stepped")
    model, stepped = load(base), load_file(folder / "stepped/model.safetensors")
    summed_loss(model, torch.tensor([*tokenizer()(line).input_ids, 1])).backward()
    errors = [
        ((weight - stepped[name]) / RATE - weight.grad)[rows or ...].abs().max()
        for name, weight in model.named_parameters()
        if not rows or weight is model.lm_head.weight
    ]
    assert max(errors) < TOLERANCE, errors
    return max(errors).item()


def check_shape(number: int, folder: Path) -> None:
    dice, family = random.Random(number), FAMILIES[number % len(FAMILIES)]
    torch.manual_seed(number)
    base, data, run = folder / "base", folder / "text.txt", folder / "run"
    data.write_text(made_up_text(), "utf-8")
    dtype = dice.choice([torch.float32, torch.float16, torch.bfloat16])
    save_random(random_config(family, dice), base, dtype, dice.choice(["1GB", "2KB"]))
    errors = [
        require_same_loss(load(base), base, data, "--engine=float"),
        gradient_error(base, folder),
        gradient_error(base, folder, rows=[1, 18, 19]),
    ]
    fixed = require_same_loss(load(base), base, data)

    settings = [
        f"train.lora_targets={dice.choice(['auto', 'all-linear', 'value,down'])}",
        f"train.trainable={dice.choice(['*', 'layers.0.*'])}",
        f"train.lora_rank={dice.randint(1, 5)}",
        f"train.trainable_tokens={dice.choice(['[]', '1,15', '11'])}",
        f"model.context={CONTEXT}",
        "train.learning_rate=0.01",
    ]
    flags = [f"--from={base}", f"--data={data}", "--engine=golden", f"--out={run}"]
    tapegrad("train", "lora", *flags, *(f"--set={setting}" for setting in settings))
    tapegrad("export", run, "--out", folder / "adapter")
    tapegrad("export", run, "--merge", "--out", folder / "merged")
    for model in [
        peft.PeftModel.from_pretrained(load(base), folder / "adapter").eval(),
        load(folder / "merged"),
    ]:
        errors.append(require_same_loss(model, run, data, "--engine=float"))
    print(f"{family} {number}: float is within {max(errors):.1e}, and fixed point {fixed:.1e}")


def main() -> None:
    transformers.logging.disable_progress_bar()
    match sys.argv[1:]:
        case ["vectors", folder]:
            write_vectors(Path(folder))
        case ["check", _]:
            for number in range(SHAPES):
                with tempfile.TemporaryDirectory() as name:
                    check_shape(number, Path(name))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
