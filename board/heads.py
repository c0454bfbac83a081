"""Turns readings and labels into what a model with a head reads, and its logits into an answer.

A raw number is the number as the training data had it, times 10 ** decimals, and so an integer.
Readings are standardised in integers, so MicroPython's short floats change none of their bits.
"""

from chip import Problem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from slots import Example

    # The raw readings, position after position, or the tokens; and a class's name or a raw number.
    Labelled = tuple[list[int], str | int]

# A standardised number has this many fraction bits.
FRACTION_BITS = 16
# A raw number's distance from the origin is limited to this, as it is in `tapegrad train`.
MOST_DISTANCE = 1 << 42


def as_tokens(facts: "dict[str, Any]", values: "list[int]", label: "str | int | None") -> "Example":
    """Checks an example, and gives its slot's tokens and targets. `facts` is image.json."""
    head = facts["head"]
    context = facts["sampling"]["context"]
    vocab = facts["sampling"]["vocab"]
    channels = len(head["channels"])
    if not all(isinstance(value, int) for value in values):
        raise Problem("readings and tokens are integers: multiply a reading by 10 ** its decimals")
    if channels:
        if len(values) % channels or not 0 < len(values) <= context * channels:
            raise Problem(f"an example has 1 to {context} positions, each of {channels} readings")
        # The model reads no tokens, but their count is the example's length.
        tokens = [0] * (len(values) // channels)
    else:
        if not 0 < len(values) <= context or not 0 <= min(values) <= max(values) < vocab:
            raise Problem(f"an example has 1 to {context} tokens, each from 0 to {vocab - 1}")
        tokens = values
    return tokens, [None if label is None else _target(head, label)]


def _target(head: "dict[str, Any]", label: "str | int") -> int:
    """The number of a class. A regression's label is an input instead, and its target is 0."""
    if head["task"] == "regress":
        if not isinstance(label, int):
            raise Problem(
                f"a label is an integer: the number times 10 ** {head['label']['decimals']}"
            )
        return 0
    if str(label) not in head["classes"]:
        raise Problem(f"{label} is not one of the classes: " + ", ".join(head["classes"]))
    return head["classes"].index(str(label))


def elements(
    head: "dict[str, Any]",
    description: "dict[str, Any]",
    values: "list[int]",
    label: "str | int | None",
) -> "list[int]":
    """The elements of one of the inputs that image.json lists, for a checked example."""
    name = description["name"]
    fixed_point = description["format"]
    channels = head["channels"]
    length = len(values) // max(len(channels), 1)
    one = _quantize(1 << FRACTION_BITS, fixed_point)
    if name == "mean_pooling":
        # A mean shares out 1 as evenly as whole numbers allow.
        return [one * (at + 1) // length - one * at // length for at in range(length)]
    if name == "first_pooling":
        return [one] + [0] * (length - 1)
    if name == "last_pooling":
        return [0] * (length - 1) + [one]
    if name == "number":
        numbers = [0 if label is None else _standardize(head["label"], int(label))]
    elif name == "channel":
        channel = description["channel"]
        places = range(channel, len(values), len(channels))
        numbers = [_standardize(channels[channel], values[place]) for place in places]
    else:
        # A model of one position has all of its readings in one input.
        numbers = [_standardize(channels[channel], raw) for channel, raw in enumerate(values)]
    return [_quantize(number, fixed_point) for number in numbers]


def answer(head: "dict[str, Any]", logits: "list[float]") -> "str | float":
    """The likeliest class's name, or the predicted number in the unit of a raw label."""
    if head["task"] == "classify":
        return head["classes"][logits.index(max(logits))]
    label = head["label"]
    product = logits[0] * (1 << FRACTION_BITS + label["shift"]) - label["bias"]
    return label["origin"] + product / label["multiplier"]


def _standardize(standardizer: "dict[str, int]", raw: int) -> int:
    """Deviations from the training data's mean, with FRACTION_BITS."""
    distance = max(-MOST_DISTANCE, min(raw - standardizer["origin"], MOST_DISTANCE))
    return distance * standardizer["multiplier"] + standardizer["bias"] >> standardizer["shift"]


def _quantize(number: int, fixed_point: "dict[str, int]") -> int:
    """The element of a format that is nearest to a number with FRACTION_BITS."""
    half = 1 << FRACTION_BITS - 1
    magnitude = (abs(number) << fixed_point["fraction_bits"]) + half >> FRACTION_BITS
    largest = fixed_point["largest"]
    return min(magnitude, largest) if number >= 0 else -min(magnitude, largest + 1)
