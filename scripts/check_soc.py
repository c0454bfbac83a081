"""`check_soc.py TAPEGRAD` runs `tapegrad board` against each board's simulated SoC.

An ECPIX-5 with two cores learns words over a network that damages frames, and is reset in a step
and in a copy. A ULX3S that knows five digits learns all ten from raw strokes, and is reset in a
step. Each must end with the weights that the golden engine gets from the same examples.
"""

import argparse
import csv
import json
import random
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

WORK = Path(__file__).resolve().parent.parent / "build/soc"
# A simulated board is far slower than a real one.
TIMEOUT_SECONDS = 600
# The numbers of two of the SoC's LEDs, by which the simulator times a reset.
CORE_BUSY, COPYING = 0, 2

WORDS_CONFIG = """format_version = 1
model = { context = 12 }
data = { shuffle = false }
train = { batch = 2, learning_rate = 0.02 }
numerics = { format = "mxint8" }
hardware = { memory = "axi", multipliers = 32, scratchpad_bytes = 16384, bus_bits = 64, cores = 2 }
"""
# Both lists have the same letters, and so give the same vocabulary and first weights.
SHIPPED_WORDS = "aelm nort lerma tonal metro".split()
NEW_WORDS = "mara lena nora tom leon anton marlen roman".split() * 3

# A stroke is eight points, and each position reads two of them.
STROKE_NUMBERS, CHANNELS = 16, 4
KNOWN_DIGITS = set("01234")
STREAM_STROKES, BATCH = 2000, 16
# Short averages in Adam suit a single pass over data that has changed.
STREAM_RECIPE = f"batch={BATCH} learning_rate=0.006 beta1=0.7 beta2=0.9"
STROKES_AT_ONCE = 500
LEAST_ACCURACY, MOST_BEHIND_FLOAT = 0.9, 0.02

Row = list[str]


@dataclass
class Tapegrad:
    program: Path
    folder: Path

    def __call__(self, line: str) -> dict[str, Any]:
        """Runs a command, and gives what it prints with --json."""
        print(f"tapegrad {line}", flush=True)
        words = [str(self.program), *line.split(), "--json"]
        return json.loads(subprocess.check_output(words, cwd=self.folder))


@contextmanager
def simulated_board(folder: Path, flags: str, resets: list[str]) -> Iterator[str]:
    """Gives the flags of `tapegrad board`. The simulator must report exactly these `resets`."""
    line = [str(folder / "soc/simulator"), *flags.split()]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as board:
        assert board.stdout
        try:
            link = board.stdout.readline().strip()
            yield f"--image image --link {link} --timeout {TIMEOUT_SECONDS}"
        finally:
            board.send_signal(signal.SIGTERM)
            report = board.communicate()[1]
            print(report, end="", flush=True)
    assert report.splitlines()[:-1] == [f"reset, with the core {when}" for when in resets]


def import_dump(tapegrad: Tapegrad, link: str, golden: dict[str, Any]) -> str:
    """Checks the board's weights against a run of the golden engine, and gives the dump's path."""
    dump = tapegrad(f"board dump {link} --out dumps")["dump"]
    imported = tapegrad(f"import {dump} --image image --out learnt")
    assert imported["weights_sha256"] == golden["weights_sha256"], "not the golden model's weights"
    print(f"bit-exact: after {imported['steps']} steps the dump has the golden model's weights")
    return dump


def check_words(tapegrad: Tapegrad) -> None:
    folder = tapegrad.folder
    (folder / "words.toml").write_text(WORDS_CONFIG)
    (folder / "shipped.txt").write_text("\n".join(SHIPPED_WORDS * 3) + "\n")
    (folder / "new.txt").write_text("\n".join(NEW_WORDS) + "\n")
    shipped = "words.toml --data shipped.txt"
    tapegrad(f"synth {shipped} --target ecp5 --board ecpix5 --simulate --out soc")
    tapegrad(f"image {shipped} --chip soc/chip.toml --set train.steps=1 --out image")
    whole_pass = "--set data.validation=new.txt --set train.epochs=1"
    golden = tapegrad(f"train words.toml --engine golden --data new.txt {whole_pass} --out golden")

    # The first copy is that of the load.
    flags = f"--damage 5000 --reset {CORE_BUSY}:2:5000 --reset {COPYING}:3:100000"
    resets = ["busy and no copy under way", "idle and a copy under way"]
    with simulated_board(folder, flags, resets) as link:
        tapegrad(f"board load {link}")
        assert tapegrad(f"board learn {link} --data new.txt --keep-every 4")["resets"] == 2
        dump = import_dump(tapegrad, link, golden)

        # A dump puts back what a load has wiped out, as it would after a loss of power.
        tapegrad(f"board load {link} --dump {dump}")
        draws = "--count 3 --temperature 0.5"
        samples = tapegrad(f"board sample {link} {draws}")["samples"]
    print("samples:", *samples)
    assert samples == tapegrad(f"sample golden {draws}")["samples"]


def read_strokes(path: Path) -> list[Row]:
    with path.open() as file:
        return [[cell.strip() for cell in row] for row in list(csv.reader(file))[1:]]


def made_up_strokes(count: int, seed: int) -> list[Row]:
    """Ten random shapes with noise on them. No pen drew these."""
    shapes_random, noise = random.Random(0), random.Random(seed)
    shapes = [[shapes_random.randrange(100) for _ in range(STROKE_NUMBERS)] for _ in range(10)]
    digits = noise.choices(range(10), k=count)
    return [
        [*(str(round(noise.gauss(number, 15))) for number in shapes[digit]), str(digit)]
        for digit in digits
    ]


def write_strokes(path: Path, rows: list[Row]) -> None:
    header = [*(f"c{column + 1}" for column in range(STROKE_NUMBERS)), "class"]
    path.write_text("".join(",".join(row) + "\n" for row in [header, *rows]))


def check_digits(tapegrad: Tapegrad, pendigits: Path | None) -> None:
    folder = tapegrad.folder
    if pendigits:
        training, test = (read_strokes(pendigits / name) for name in ("train.csv", "test.csv"))
    else:
        print("PENDIGITS names no folder, so the strokes are made up")
        training, test = made_up_strokes(2 * STREAM_STROKES, seed=1), made_up_strokes(500, seed=2)
    known = [row for row in training[STREAM_STROKES:] if row[-1] in KNOWN_DIGITS]
    for name, rows in {"known": known, "stream": training[:STREAM_STROKES], "test": test}.items():
        write_strokes(folder / f"{name}.csv", rows)

    sensor = f"sensor --set data.channels={CHANNELS}"
    tapegrad(f"train {sensor} --engine golden --data known.csv --out known")
    recipe = " ".join(f"--set train.{setting}" for setting in STREAM_RECIPE.split())
    classes = ",".join(f'"{digit}"' for digit in range(10))
    start = f"{sensor} --from known {recipe} --set data.classes=[{classes}]"
    # The image's own step is never taken: a board gets only its first weights.
    shipped = f"{start} --data known.csv --set train.steps=1"
    tapegrad(f"synth {shipped} --target ecp5 --board ulx3s --simulate --out soc")
    tapegrad(f"image {shipped} --chip soc/chip.toml --out image")
    in_order = "--set data.shuffle=false --set data.validation=test.csv --set train.epochs=1"
    golden, in_float = (
        tapegrad(f"train {start} --engine {engine} --data stream.csv {in_order} --out {engine}")
        for engine in ("golden", "float")
    )

    # The board makes a copy after step 64, so this reset in step 67 loses two whole steps.
    flags = f"--damage 100000 --reset {CORE_BUSY}:67:500000"
    with simulated_board(folder, flags, ["busy and no copy under way"]) as link:
        tapegrad(f"board load {link}")
        assert tapegrad(f"board learn {link} --data stream.csv")["resets"] == 1
        import_dump(tapegrad, link, golden)
        expected = tapegrad("predict golden --data test.csv")["labels"]
        labels = []
        # The whole file takes many minutes, so a difference should show at once.
        for start_row in range(0, len(test), STROKES_AT_ONCE):
            write_strokes(folder / "part.csv", test[start_row : start_row + STROKES_AT_ONCE])
            labels += tapegrad(f"board predict {link} --data part.csv")["labels"]
            assert labels == expected[: len(labels)], "not the golden model's labels"
            print(f"{len(labels)} labels are the golden model's")

    accuracy = sum(label == row[-1] for label, row in zip(labels, test, strict=True)) / len(test)
    float_accuracy = in_float["heldout_accuracy"]
    print(f"of {len(test)} strokes, the board gets {accuracy:.2%} and float {float_accuracy:.2%}")
    assert accuracy >= max(LEAST_ACCURACY, float_accuracy - MOST_BEHIND_FLOAT)


def check_fusesoc(tapegrad: Tapegrad) -> None:
    """FuseSoC takes the .core files of both kinds of chip."""
    tapegrad("generate sensor --set hardware.name=trainer --out on-axi")
    tapegrad("generate microgpt --set hardware.multipliers=2 --out on-chip")
    for chip, target, name in [("on-axi", "lint", "trainer"), ("on-chip", "sim", "tapegrad")]:
        line = ["fusesoc", "--cores-root", chip, "run", "--target", target, f"tapegrad:core:{name}"]
        subprocess.run(line, cwd=tapegrad.folder, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tapegrad", type=Path)
    parser.add_argument("--pendigits", type=Path, help="a folder with train.csv and test.csv")
    parser.add_argument("--only", choices=["fusesoc", "words", "digits"])
    arguments = parser.parse_args()
    checks = {
        "fusesoc": check_fusesoc,
        "words": check_words,
        "digits": lambda tapegrad: check_digits(tapegrad, arguments.pendigits),
    }
    for name, check in checks.items():
        if arguments.only in (None, name):
            (WORK / name).mkdir(parents=True, exist_ok=True)
            check(Tapegrad(arguments.tapegrad.resolve(), WORK / name))


if __name__ == "__main__":
    main()
