"""What goes into the queue for one step: the rows of each example's slot."""

import math

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    # Tokens, and for each the one to predict or None.
    Example = tuple[list[int], list[int | None]]

SLOT_ROWS = 8
ENDS_STEP = 64
# A rate is its mantissa times 2 to the power of this, less its shift.
TOP_EXPONENT, MOST_SHIFT = 4, 63
PEAK_DECAY, SHARE_OFFSET, MEAN_SCALE = 7, 3, 16
LOW_64 = (1 << 64) - 1


def slots(
    facts: "dict[str, Any]", batch: "list[Example]", step: int, rate: float
) -> "list[list[list[int]]]":
    """`facts` are the image's "learning", and `step` counts the steps before this one."""
    count = sum(target is not None for _, targets in batch for target in targets)
    divisor, scale = (
        (max(count, 1), MEAN_SCALE * len(batch)) if facts["reduction"] == "mean" else (1, 1)
    )
    decay = math.log(rate / facts["learning_rate"], 2) + PEAK_DECAY
    share = math.log(scale / divisor, 2) + SHARE_OFFSET
    if facts["optimizer"] == "adam":
        first, second = [
            (1 - facts[key] ** (step + 1)) / (1 - facts[key]) for key in ("beta1", "beta2")
        ]
        rate *= math.sqrt(second) / first
    else:
        rate /= divisor if facts["optimizer"] == "sgd" else scale
    mantissa, shift = min(rate / 2**TOP_EXPONENT, 1.0), 0
    while mantissa <= 0.5 and shift < MOST_SHIFT:
        mantissa, shift = 2 * mantissa, shift + 1
    values = (mantissa if facts["optimizer"] == "sgd" else 1.0, mantissa, decay, share)
    weight, *others = [_quantize(values[index], *facts["formats"][index]) for index in range(4)]

    filled = []
    for index, (tokens, targets) in enumerate(batch):
        key = _mix(_mix(_mix(facts["seed"]) ^ step) ^ index) >> 48
        filled.append(
            [
                tokens,
                [target or 0 for target in targets],
                [0 if target is None else weight for target in targets],
                [len(tokens) - 1],
                [key - (key >> 15 << 16)],
                [facts["mark"] | (ENDS_STEP if index + 1 == len(batch) else 0) | shift],
                others[:1],
                others[1:],
            ]
        )
    return filled


def _quantize(value: float, fraction_bits: int, largest: int) -> int:
    size = int(abs(value) * 2**fraction_bits + 0.5)
    return min(size, largest) if value >= 0 or not largest else -min(size, largest + 1)


def _mix(word: int) -> int:
    """SplitMix64, so that the rounding noise is that of `tapegrad train`."""
    word = word + 0x9E3779B97F4A7C15 & LOW_64
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9 & LOW_64
    word = (word ^ word >> 27) * 0x94D049BB133111EB & LOW_64
    return word ^ word >> 31
