"""Made-up inputs for the benchmarks of the commands. Each is the same in every run."""

import itertools
import json
import math
import random
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
# The commonest word's share falls off by Zipf's law, as in a real text.
VOCABULARY = 3000


def words(seed: int) -> Iterator[str]:
    draw = random.Random(0)
    known = ["".join(draw.choices(SYLLABLES, k=draw.randint(1, 4))) for _ in range(VOCABULARY)]
    totals = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    draw.seed(seed)
    while True:
        yield from draw.choices(known, cum_weights=totals, k=1000)


def write_text(path: Path, lines: int, words_a_line: int, seed: int = 1) -> None:
    stream = words(seed)
    with path.open("w") as file:
        for _ in range(lines):
            print(*itertools.islice(stream, words_a_line), file=file)


def write_labelled_texts(path: Path, rows: int) -> None:
    """A text's label is its first letter."""
    stream = words(1)
    with path.open("w") as file:
        print("text,label", file=file)
        for row in range(rows):
            text = " ".join(itertools.islice(stream, 3 + row % 8))
            print(text, text[0], sep=",", file=file)


def write_series(path: Path, rows: int, positions: int, channels: int, classes: int) -> None:
    """Noisy waves, whose frequency follows their class."""
    draw = random.Random(1)
    count = positions * channels
    with path.open("w") as file:
        print(*(f"x{place}" for place in range(count)), "label", sep=",", file=file)
        for row in range(rows):
            label = row % classes
            wave = (math.sin(place * (label + 1) / 7) + draw.random() for place in range(count))
            print(*(f"{value:.3f}" for value in wave), f"class{label}", sep=",", file=file)


def write_dump(path: Path, image: Path) -> None:
    """A dump of a chip that has been loaded and has taken no step, so that no chip is needed.

    A dump has the form of the image's `load.bin`, but for the flags in its last record.
    """
    end_record, own_examples = 0, 1
    step = json.loads((image / "image.json").read_text())["first_step"]
    records = (image / "load.bin").read_bytes()[: -struct.calcsize("<5I")]
    records += struct.pack("<3I", end_record, step, own_examples)
    checksum = zlib.crc32(records)
    path.write_bytes(records + struct.pack("<2I", checksum, checksum ^ 0xFFFFFFFF))
