"""Turns text into examples, and logits into text, for a model whose tokens are characters.

Token 0 is the start and the end of a line. Token n + 1 is the nth of the image's symbols.
"""

import math
import random

from chip import Problem

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from driver import Driver
    from slots import Example

# Below this, exp() would underflow MicroPython's single-precision floats.
LOWEST_EXPONENT = -80
# Below this temperature the likeliest token is taken.
# Of several that tie it is the first, as in `tapegrad sample`.
LOWEST_TEMPERATURE = 1e-20


def examples(sampling: "dict[str, Any]", text: str) -> "list[Example]":
    """The examples of each line of the text, or one for each window if the model reads streams."""
    if sampling["mask_token"] is not None or not sampling["symbols"]:
        raise Problem("only a decoder of characters learns text: give queue() the tokens")
    context = sampling["tokens"]["columns"]
    found: list[Example] = []
    if sampling["format"] == "lines":
        for line in text.split("\n"):
            if line.strip():
                found += _windows(
                    [0] + _tokens(sampling, line.strip()) + [0], context, (context + 1) // 2
                )
    else:
        found = _windows(_tokens(sampling, text), context, context)
    if not found:
        raise Problem("the text has nothing to learn")
    return found


def _windows(tokens: "list[int]", context: int, stride: int) -> "list[Example]":
    """Windows that start every `stride` tokens, in which each token but the first is a target once.

    `tapegrad train` reads a line that is longer than the context in the same windows.
    """
    windows: list[Example] = []
    start = 0
    last_scored = 0
    while last_scored < len(tokens) - 1:
        end = min(start + context + 1, len(tokens))
        targets = [tokens[at] if at > last_scored else None for at in range(start + 1, end)]
        windows.append((tokens[start : end - 1], targets))
        last_scored = end - 1
        start += stride
    return windows


def _tokens(sampling: "dict[str, Any]", text: str) -> "list[int]":
    tokens = [sampling["symbols"].find(symbol) + 1 for symbol in text]
    if 0 in tokens:
        symbol = text[tokens.index(0)]
        raise Problem(f"the text has {symbol!r}, which is not in the model's vocabulary")
    return tokens


def sample(host: "Driver", prompt: str, temperature: float, length: int) -> str:
    sampling = host.image.facts["sampling"]
    symbols = sampling["symbols"]
    mask = sampling["mask_token"]
    context = sampling["tokens"]["columns"]
    if not symbols:
        raise Problem("this model has a tokenizer: dump it, then `tapegrad import` and `sample`")
    is_lines = sampling["format"] == "lines"
    tokens = [0] if is_lines else []
    for symbol in prompt:
        token = mask if symbol == "_" and mask else symbols.find(symbol) + 1
        if token == 0:
            raise Problem(f"the prompt has {symbol}, which is not in the model's vocabulary")
        tokens.append(token)
    if len(tokens) > context and (is_lines or mask):
        raise Problem(f"the prompt is too long for a context of {context}")

    if mask:
        tokens += [0] if is_lines and len(tokens) < context else []
        while mask in tokens:
            position = tokens.index(mask)
            tokens[position] = _draw(host, tokens, position, False, temperature)
    else:
        # A stream has no token for a start. With no prompt, it starts as if after a line break.
        lead = [] if tokens else [symbols.find("\n") + 1 or 1]
        end = context + 1 if is_lines else len(tokens) + length
        while len(tokens) < end and (len(tokens) < 2 or tokens[-1] != 0):
            window = (lead + tokens)[-context:]
            may_end = is_lines and len(tokens) > 1
            tokens.append(_draw(host, window, len(window) - 1, may_end, temperature))
    return "".join(symbols[token - 1] for token in tokens if token)


def _draw(
    host: "Driver", tokens: "list[int]", position: int, may_end: bool, temperature: float
) -> int:
    """Draws a token from the logits at `position`: a symbol, or if `may_end` a line's end."""
    first = 0 if may_end else 1
    end = len(host.image.facts["sampling"]["symbols"]) + 1
    logits = host.logits(tokens, position)[first:end]
    largest = max(logits)
    if temperature < LOWEST_TEMPERATURE:
        return first + logits.index(largest)
    scale = 1 / temperature
    weights = [math.exp(max((logit - largest) * scale, LOWEST_EXPONENT)) for logit in logits]
    left = random.random() * sum(weights)
    for token, weight in enumerate(weights):
        left -= weight
        if left < 0:
            return first + token
    return first + logits.index(largest)
