"""Works out what goes into the queue for one step. The image says where each field of a slot is."""

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # The tokens, and for each the token to predict or None.
    Example = tuple[list[int], list[int | None]]

LOW_64_BITS = (1 << 64) - 1


def slots(
    learning: "dict[str, Any]", batch: "list[Example]", step: int, learning_rate: float
) -> "list[list[list[int]]]":
    """The rows of each example's slot. `learning` is from image.json, and `step` counts from 0."""
    slot = learning["slot"]
    recipe = learning["rates"]
    target_count = sum(target is not None for _, targets in batch for target in targets)
    divisor = max(target_count, 1) if recipe["is_mean"] else 1
    mantissa, shift = _split(recipe, _chip_rate(recipe, learning_rate, step, divisor))
    target_weight = mantissa if recipe["scales_loss"] else 1.0
    decay = math.log(learning_rate / recipe["peak_rate"], 2) + recipe["decay_offset"]
    share = math.log(recipe["gradient_scale"] / divisor, 2) + recipe["share_offset"]

    filled = []
    for index, (tokens, targets) in enumerate(batch):
        ends_step = slot["ends_step"] if index + 1 == len(batch) else 0
        values: "dict[str, list[Any]]" = {
            "tokens": tokens,
            "targets": [target or 0 for target in targets],
            "target_weights": [0 if target is None else target_weight for target in targets],
            "last_position": [len(tokens) - 1],
            "key": [_noise_key(learning["seed"], step, index)],
            "control": [slot["mark"] | ends_step | shift],
            "rate": [mantissa],
            "decay": [decay],
            "share": [share],
        }
        rows: "list[list[int]]" = [[] for _ in learning["rows"]]
        for field in slot["fields"]:
            row = rows[field["row"]]
            row.extend([0] * (field["column"] - len(row)))
            row.extend([_quantize(value, field["format"]) for value in values[field["name"]]])
        filled.append(rows)
    return filled


def _chip_rate(recipe: "dict[str, Any]", rate: float, step: int, divisor: int) -> float:
    """What the chip multiplies the optimizer's update by."""
    if recipe["corrects_bias"]:
        # The chip keeps Adam's moments as decayed sums, whose weights add up to these.
        first = _geometric_sum(recipe["beta1"], step)
        second = _geometric_sum(recipe["beta2"], step)
        rate *= math.sqrt(second) / first
    if recipe["divides_by_targets"]:
        rate /= divisor
    if recipe["divides_by_gradient_scale"]:
        rate /= recipe["gradient_scale"]
    return rate


def _geometric_sum(beta: float, step: int) -> float:
    """1 + beta + ... + beta ** step."""
    return (1 - beta ** (step + 1)) / (1 - beta)


def _split(recipe: "dict[str, Any]", rate: float) -> "tuple[float, int]":
    """The mantissa and the shift for which rate = mantissa * 2 ** (max_exponent - shift)."""
    mantissa = min(rate / 2 ** recipe["max_exponent"], 1.0)
    shift = 0
    while mantissa <= 0.5 and shift < recipe["max_shift"]:
        mantissa *= 2
        shift += 1
    return mantissa, shift


def _quantize(value: float, fixed_point: "dict[str, int] | None") -> int:
    """The nearest element of a field's format. A field without a format holds integers."""
    if fixed_point is None:
        return int(value)
    magnitude = int(abs(value) * 2 ** fixed_point["fraction_bits"] + 0.5)
    largest = fixed_point["largest"]
    return min(magnitude, largest) if value >= 0 else -min(magnitude, largest + 1)


def _noise_key(seed: int, step: int, example: int) -> int:
    """The signed 16-bit key of an example's rounding noise, as `tapegrad train` makes it."""
    key = _split_mix_64(_split_mix_64(_split_mix_64(seed) ^ step) ^ example) >> 48
    return key if key < 0x8000 else key - 0x10000


def _split_mix_64(word: int) -> int:
    word = word + 0x9E3779B97F4A7C15 & LOW_64_BITS
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & LOW_64_BITS
    word = (word ^ word >> 27) * 0x94D049BB133111EB & LOW_64_BITS
    return word ^ word >> 31
