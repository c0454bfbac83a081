"""Made-up inputs for the benchmarks of the commands. Each is the same in every run."""

import itertools
import json
import math
import os
import random
import shutil
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

SYLLABLES = [first + second for first in "bdfgklmnprstvz" for second in "aeiou"]
# The words of the text. Their shares follow Zipf's law, as in a real one.
VOCABULARY = 3000
# The kind of a dump's last record, and its flag for weights that `import` must not compare.
END_RECORD = 0
OWN_EXAMPLES = 1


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
    step = json.loads((image / "image.json").read_text())["first_step"]
    shutil.copyfile(image / "load.bin", path)
    with path.open("r+b") as file:
        file.truncate(path.stat().st_size - struct.calcsize("<5I"))
        file.seek(0, os.SEEK_END)
        file.write(struct.pack("<3I", END_RECORD, step, OWN_EXAMPLES))
        file.seek(0)
        # The file is never whole in memory, since a child's peak memory starts at this process's.
        checksum = 0
        while piece := file.read(1 << 16):
            checksum = zlib.crc32(piece, checksum)
        file.write(struct.pack("<2I", checksum, checksum ^ 0xFFFFFFFF))
