#!/usr/bin/env python3
"""Writes what gfloat and ml_dtypes make of random and awkward numbers, for the tests of MX.

    mx_vectors.py FILE

The kept FILE is vectors/mx.safetensors. It holds:

    blocks          F32 [count, 32]   numbers to cut into blocks
    FORMAT.codes    U8  [count, 33]   gfloat's bytes for each block: the scale, then the elements
    FORMAT.values   F32 [count, 32]   what gfloat reads those bytes as
    numbers         F32 [count]       numbers to round to BF16
    bf16            F32 [count]       what ml_dtypes rounds them to

Every number is zero, or has a magnitude from 2^-50 to 2^50, as a stored one has.
Needs numpy, gfloat, ml_dtypes and safetensors.
"""

import sys
from collections.abc import Iterator

import gfloat
import ml_dtypes
import numpy as np
from gfloat import formats
from safetensors.numpy import save_file

BLOCK_LENGTH = 32
LIMIT_EXPONENT = 50
RANDOM_BLOCKS = 64
RANDOM_NUMBERS = 1024
# Each format, with the type in ml_dtypes that must give the same codes, if it has one.
FORMATS = {
    "mxint8": (formats.format_info_mxint8, None),
    "mxfp8": (formats.format_info_mxfp8_e4m3, ml_dtypes.float8_e4m3fn),
    "mxfp4": (formats.format_info_mxfp4_e2m1, ml_dtypes.float4_e2m1fn),
}


def with_neighbours(numbers: np.ndarray) -> np.ndarray:
    """The numbers as f32, then the next f32 above each, then the next below."""
    numbers = np.asarray(numbers, np.float32)
    above = np.nextafter(numbers, np.float32(np.inf))
    below = np.nextafter(numbers, np.float32(-np.inf))
    return np.concatenate([numbers, above, below])


def edge_blocks(element: gfloat.FormatInfo) -> Iterator[np.ndarray]:
    """Every tie between two elements, and the largest values at which the scale changes."""
    elements = [gfloat.decode_float(element, code).fval for code in range(2**element.k)]
    elements = sorted({value for value in elements if abs(value) <= element.max})
    ties = with_neighbours((np.array(elements[1:]) + np.array(elements[:-1])) / 2)
    # The largest element comes first in each block, which keeps the scale at 1.
    for start in range(0, len(ties), BLOCK_LENGTH - 1):
        yield np.concatenate([[element.max], ties[start : start + BLOCK_LENGTH - 1]])
    for peak in with_neighbours(np.array([element.max, -element.max / 2**20])):
        yield peak * np.linspace(1, -0.9, BLOCK_LENGTH)


def blocks(random: np.random.Generator) -> np.ndarray:
    smallest = 2.0**-LIMIT_EXPONENT
    largest = 2.0**LIMIT_EXPONENT
    rows = [[0.0], [-0.0], [1.0], [smallest], [-largest], [largest, smallest, -smallest, 1.0]]
    rows += [list(row) for block, _ in FORMATS.values() for row in edge_blocks(block.etype)]
    for _ in range(RANDOM_BLOCKS):
        octaves = random.uniform(-20, 20) + random.uniform(-random.uniform(0, 16), 0, BLOCK_LENGTH)
        rows.append(list(random.standard_normal(BLOCK_LENGTH) * 2**octaves))
    return np.array([row + [0.0] * (BLOCK_LENGTH - len(row)) for row in rows], np.float32)


def scale_of(element: gfloat.FormatInfo, values: np.ndarray) -> float:
    """The smallest scale at which no value is clipped. gfloat leaves this rule to its caller."""
    peak = np.abs(values).max()
    return next(2.0**power for power in range(-127, 128) if peak <= element.max * 2.0**power)


def encoded(name: str, values: np.ndarray) -> list[int]:
    block, second_witness = FORMATS[name]
    scale = scale_of(block.etype, values)
    codes = list(gfloat.encode_block(block, scale, values / scale))
    if second_witness is not None:
        elements = (values / scale).astype(np.float32).astype(second_witness)
        assert codes[1:] == list(elements.view(np.uint8)), f"the libraries differ on {values}"
    return codes


def numbers(random: np.random.Generator) -> np.ndarray:
    """Every tie between two BF16 values of an octave, the ends of the range, and random numbers."""
    ties = with_neighbours(1 + (np.arange(128) + 0.5) / 128)
    ends = [0.0, 2.0**-LIMIT_EXPONENT, 2.0**LIMIT_EXPONENT, 2.0**LIMIT_EXPONENT * (1 - 2**-24)]
    drawn = 2 ** random.uniform(-LIMIT_EXPONENT, LIMIT_EXPONENT, RANDOM_NUMBERS)
    signs = random.choice([-1, 1], RANDOM_NUMBERS)
    return np.concatenate([ties, -ties / 2**30, ends, signs * drawn]).astype(np.float32)


def main() -> None:
    random = np.random.default_rng(0)
    tensors = {"blocks": blocks(random), "numbers": numbers(random)}
    tensors["bf16"] = tensors["numbers"].astype(ml_dtypes.bfloat16).astype(np.float32)
    for name, (block, _) in FORMATS.items():
        codes = [encoded(name, row) for row in tensors["blocks"].astype(np.float64)]
        values = [list(gfloat.decode_block(block, row)) for row in codes]
        tensors[f"{name}.codes"] = np.array(codes, np.uint8)
        tensors[f"{name}.values"] = np.array(values, np.float32)
    save_file(tensors, sys.argv[1])


if __name__ == "__main__":
    main()
