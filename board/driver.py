"""Runs a tapegrad image on a real chip, in MicroPython or CPython.

A `Link` carries the frames: demo_board.py has one for Tiny Tapeout's board, and serial_port.py
one for an FPGA. A host's own program imports all that it needs from here.
"""

import math
import random
import struct
from binascii import crc32

from records import END, EXPECT, FORMAT_VERSION, LOSS, MAGIC, READ, RUN, STEP, WRITE, Image  # noqa: F401
from slots import SLOT_ROWS, TOP_EXPONENT, slots

from chip import (  # noqa: F401
    ADDRESS,
    AIDS,
    BUSY,
    CONTROL,
    DATA,
    DONE,
    FAULT,
    FORWARD_ONLY,
    ID,
    NEWEST,
    PROTOCOL,
    PROTOCOL_MARK,
    QUAD_COMMAND,
    READ_DELAY,
    REWIND,
    SATURATIONS,
    SHORT_BURSTS,
    SINGLE_STEPS,
    SPI_COMMAND,
    START,
    STEPS,
    WRITE_BIT,
    Chip,
    Link,
    Problem,
    signed,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from slots import Example

ADDRESSES = 1 << 24
MOST_SATURATIONS = 0xFFFF

EXIT_QUAD = 0xF5
RESET_THEN_ENTER_QUAD = (0x66, 0x99, 0x35)
# By preference: where two settings work, the earlier one usually has more margin.
READ_DELAYS = (1, 2, 0, 3)
# Slow enough for any wiring, and still fast enough for the PSRAM while bursts are single bytes.
SLOW_CLOCK_HZ = 10_000_000
PATTERN = bytes((0x00, 0xFF, 0x0F, 0xF0, 0x5A, 0xA5, 0x12, 0x48, 0xED, 0xB7, 0x69, 0xC3))
FORWARD_PASS_MILLISECONDS = 60_000
REPORTS = 20


class Driver:
    """Takes a chip through an image: `start`, `test_memory`, `load`, `train`, `sample`, `dump`."""

    def __init__(self, link: Link, image: Image) -> None:
        self.link, self.chip, self.image = link, Chip(link), image
        self.has_psram = image.chip["memory"] == "psram"
        self.has_aids = "whole_bursts_hz" in image.chip
        # SHORT_BURSTS, if the clock needs that.
        self.bursts = 0
        self.step = 0
        # The tokens of a sample's last forward pass, whose keys and values the chip still has.
        self.seen: "list[int]" = []
        self.rate: float = image.facts["learning"]["learning_rate"]
        # The examples in the queue, and the targets of the last that was.
        self.queued = 0
        self.targets: "list[int | None]" = []

    def run(self, dump: "str | None" = None) -> None:
        """All of it. A chip that departs from the golden model is still dumped, for `import`."""
        self.start()
        self.test_memory()
        if self.has_aids:
            self.test_latches()
        self.load()
        departure = self.train()
        is_exact = self.dump(dump or self.image.path("dump.bin"))
        if self.image.facts["sampling"]["mask_token"] is None:
            for _ in range(5 if self.image.facts["sampling"]["format"] == "lines" else 1):
                print("sample:", self.sample())
        if departure is not None or not is_exact:
            step = self.step if departure is None else departure
            fault = self.find_fault() if self.has_aids else None
            cause = fault or "try a lower clock"
            raise Problem(f"the chip departed from the golden model by step {step}: {cause}")
        print("bit-exact: every checksum is the golden model's")

    def start(self) -> None:
        """Resets the chip, checks that it is the image's, and starts its PSRAM."""
        wanted, clock = self.image.chip, self.link.clock_hz()
        if wanted["memory"] == "axi":
            raise Problem("this chip's memory is its system's, which no link reaches: use C")
        if wanted["memory_address"] + wanted["memory_bytes"] > ADDRESSES:
            raise Problem(
                "this chip has more memory than a serial link reaches: use its Wishbone port"
            )
        if clock is not None and clock < wanted["lowest_clock_hz"]:
            raise Problem(
                f"wrong clock: at {_mhz(clock)} the PSRAM would lose data. "
                + f"This chip needs {_mhz(wanted['lowest_clock_hz'])} to {_mhz(wanted['clock_hz'])}"
            )
        problem = self._wake()
        if problem is None:
            return
        if clock is not None and clock > SLOW_CLOCK_HZ:
            self.link.set_clock(SLOW_CLOCK_HZ)
            problem = self._wake(is_quiet=True) or (
                f"wrong clock: all works at {_mhz(SLOW_CLOCK_HZ)}, but not at {_mhz(clock)}. "
                + f"Shorten the wires, or go down as far as {_mhz(wanted['lowest_clock_hz'])}"
            )
            self.link.set_clock(clock)
        raise Problem(problem)

    def _wake(self, is_quiet: bool = False) -> "str | None":
        """What stands in the way at the present clock, if anything."""
        self.link.reset()
        mark, found, wanted = self.chip.get(PROTOCOL), self.chip.get(ID, 2), self.image.chip["id"]
        if mark in (0x00, 0xFF):
            return "no answer: is the project selected, out of reset and clocked?"
        if mark != PROTOCOL_MARK:
            return f"wrong chip: it answers {mark:#04x}, so it is another project or protocol"
        if found != wanted:
            return (
                f"wrong chip: its ID is {found:#06x}, and this image is for {wanted:#06x}. "
                + "Write the image with --chip and this chip's chip.toml"
            )
        news = f"chip {found:#06x} answers"
        if self.has_aids:
            clock = self.link.clock_hz() or self.image.chip["clock_hz"]
            self.bursts = SHORT_BURSTS if clock < self.image.chip["whole_bursts_hz"] else 0
            self.chip.set(AIDS, self.bursts)
        if self.has_psram:
            self.link.pause(1)
            # A reset of the chip leaves the PSRAM in whichever mode it was.
            self.chip.set(QUAD_COMMAND, EXIT_QUAD)
            for command in RESET_THEN_ENTER_QUAD:
                self.chip.set(SPI_COMMAND, command)
            self.chip.write(0, PATTERN)
            echoes = [self._echo(delay) for delay in READ_DELAYS]
            if PATTERN not in echoes:
                return _explain_echo(echoes[0])
            delay = READ_DELAYS[echoes.index(PATTERN)]
            self.chip.set(READ_DELAY, delay)
            news += f", and so does its PSRAM at read delay {delay}"
        if not is_quiet:
            print(news)
        return None

    def _echo(self, delay: int) -> bytes:
        self.chip.set(READ_DELAY, delay)
        return self.chip.read(0, len(PATTERN))

    def test_memory(self, elements: int = 256) -> None:
        """Tests every address line, and the low byte of the first `elements`, destructively.

        Of RAM macros on the die it tests every bit.
        """
        facts = self.image.chip
        size = facts["element_bytes"]
        count = facts["memory_bytes"] // size
        powers = [0] + [1 << bit for bit in range(24) if 1 << bit < count]
        for places in (powers, range(min(elements, count))):
            for inversion in (0x00, 0xFF):
                for is_checking in (False, True):
                    for index, place in enumerate(places):
                        address = facts["memory_address"] + place * size
                        value = (index * 37 + (index >> 8) & 0xFF) ^ inversion
                        if not is_checking:
                            self.chip.write(address, bytes((value,)))
                        elif (found := self.chip.read(address, 1)[0]) != value:
                            raise Problem(
                                f"bad memory: {address:#x} holds {found:#x}, not {value:#x}"
                            )
        if self.has_aids and not self.has_psram:
            self._aids().test_macros(self)
        print("memory is sound")

    def test_latches(self) -> None:
        """Passes patterns through every latch word, and names one that is wrong. Load after it."""
        self._aids().test_latches(self)

    def find_fault(self) -> "str | None":
        """Loads, takes an example in single steps, and names the first wrong instruction."""
        return self._aids().find_fault(self)

    def whereabouts(self) -> str:
        """The program counter and the walker's phase."""
        return self._aids().whereabouts(self)

    def _aids(self) -> "Any":  # noqa: ANN401
        if not self.has_aids:
            raise Problem("this chip has no aids: they need the SPI link")
        import aids

        return aids

    def load(self, name: str = "load.bin") -> None:
        """Loads the program and the first weights, or a dump's weights, and reads them back."""
        for kind, address, _, _, _, data in self.image.records(name):
            if kind == WRITE:
                self.chip.write(address, data)
        for kind, first, length, _, _, data in self.image.records(name):
            if kind == WRITE and self.chip.read(first, length) != data:
                raise Problem(f"bad memory: the {length} bytes at {first:#x} do not read back")
            if kind == END:
                self.step, self.queued, self.seen = first, 0, []
        print("loaded and read back", name)

    def _run(self, steps: int, flags: int, most_milliseconds: int) -> None:
        """A time limit is for the chip's own clock. Short bursts take up to thrice the cycles."""
        own_hz = self.image.chip["clock_hz"]
        slowness = (3 if self.bursts else 1) * own_hz / (self.link.clock_hz() or own_hz)
        try:
            self.chip.run(steps, flags, int(most_milliseconds * max(slowness, 1)))
        except Problem as problem:
            if not self.has_aids:
                raise
            raise Problem(f"{problem} ({self.whereabouts()})")  # noqa: B904

    def train(self) -> "int | None":
        """Takes the image's steps. Gives the first at which the chip was wrong, if it was."""
        facts = self.image.facts
        first_step, last_step = facts["first_step"], facts["last_step"]
        departure, is_exact, nats, targets, reports = None, True, 0.0, 0, 0
        for kind, first, second, third, fourth, data in self.image.records("train.bin"):
            if kind == WRITE:
                self.chip.write(first, data)
            elif kind == RUN:
                self._run(first, 0, fourth)
                self.step, self.seen = second, []
                is_exact = self.chip.get(SATURATIONS, 2) == min(third, MOST_SATURATIONS)
            elif kind == LOSS:
                losses = self.chip.read_row(facts["loss"], 0, first)
                total = sum(loss * data[position] for position, loss in enumerate(losses))
                if departure is None and not (is_exact and total == signed(second, 32)):
                    departure = self.step
                nats += facts["loss_offset"] * sum(data) + facts["loss_unit"] * total
                targets += sum(data)
                due = (self.step - first_step) * REPORTS // (last_step - first_step)
                if due > reports:
                    verdict = "" if departure is None else "  NOT the golden model's"
                    print(f"step {self.step}/{last_step}  loss {nats / targets:.3f}{verdict}")
                    nats, targets, reports = 0.0, 0, due
        return departure

    def dump(self, path: str) -> bool:
        """Writes the weights for `tapegrad import`. Says whether they are the ones to end with."""
        line = self.image.facts["loss"]["side"] * self.image.chip["element_bytes"]
        is_exact = True
        with open(path, "wb") as file:
            file.write(self.image.header)
            for kind, address, length, expected, used, _ in self.image.records("check.bin"):
                if kind == READ:
                    data = bytearray(self.chip.read(address, length))
                    for start in range(0, length, line):
                        data[start + used : start + line] = bytes(line - used)
                    is_exact = is_exact and crc32(data) == expected
                    file.write(struct.pack("<5I", WRITE, address, length, crc32(data), 0))
                    file.write(data)
            file.write(struct.pack("<5I", END, self.step, 0, 0, 0))
        print("dumped to", path)
        return is_exact

    def set_rate(self, rate: float) -> None:
        """For the steps that are queued from now on. It starts as the config's own."""
        if not 0 < rate <= 2**TOP_EXPONENT:
            raise Problem(f"a rate must be above 0 and at most {2**TOP_EXPONENT}")
        self.rate = rate

    def queue(self, batch: "list[Example]") -> None:
        """Queues one step. An example is its tokens, and for each the one to predict or None."""
        facts, logits = self.image.facts["learning"], self.image.facts["sampling"]["logits"]
        if len(batch) != facts["batch"]:
            raise Problem(f"a step of this model has {facts['batch']} examples")
        if self.queued + len(batch) > facts["queue"]:
            raise Problem("the queue is full: call take_steps()")
        for tokens, targets in batch:
            self._check(tokens)
            self._check([target or 0 for target in targets])
            if len(targets) != len(tokens):
                raise Problem(f"each of up to {logits['rows']} tokens needs a target, or None")
        for rows in slots(facts, batch, self.step, self.rate):
            for number, row in enumerate(rows):
                self.chip.write_row(facts["rows"][number], row, self.queued * SLOT_ROWS)
            self.queued += 1
        self.step, self.targets = self.step + 1, batch[-1][1]

    def take_steps(self) -> None:
        """Trains on what is in the queue."""
        examples, self.queued, self.seen = self.queued, 0, []
        if examples:
            steps = examples // self.image.facts["learning"]["batch"]
            self._run(steps, 0, 3 * examples * FORWARD_PASS_MILLISECONDS)

    def loss(self) -> float:
        """The mean for the last example that was trained on, in nats."""
        facts = self.image.facts
        row = self.chip.read_row(facts["loss"], 0, len(self.targets))
        losses = [loss for position, loss in enumerate(row) if self.targets[position] is not None]
        if not losses:
            raise Problem("there is no loss before a step with a target")
        return facts["loss_offset"] + facts["loss_unit"] * sum(losses) / len(losses)

    def learn(self, text: str) -> float:
        """Goes once through a text's lines, or its windows if it is a stream. Gives `loss()`."""
        facts, learning = self.image.facts["sampling"], self.image.facts["learning"]
        if facts["mask_token"] is not None or not facts["symbols"]:
            raise Problem("only a decoder of characters learns text: give queue() the tokens")
        context = facts["tokens"]["columns"]
        if facts["format"] == "lines":
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            runs = [([0] + self._tokens(line) + [0])[: context + 1] for line in lines]
        else:
            tokens = self._tokens(text)
            runs = [tokens[at : at + context + 1] for at in range(0, len(tokens) - 1, context)]
        if not runs:
            raise Problem("the text has nothing to learn")
        size = learning["batch"]
        for first in range(0, len(runs), size):
            if self.queued + size > learning["queue"]:
                self.take_steps()
            # A last step that is short is filled from the start.
            batch = [runs[(first + index) % len(runs)] for index in range(size)]
            self.queue([(run[:-1], list(run[1:])) for run in batch])
        self.take_steps()
        return self.loss()

    def logits(self, tokens: "list[int]", position: int = -1) -> "list[float]":
        """Runs the forward pass, and gives one position's logits."""
        facts, position = self.image.facts["sampling"], position % max(len(tokens), 1)
        self._check(tokens)
        if self.queued:
            raise Problem("the queue is in use: call take_steps()")
        if not self.seen:
            for kind, address, _, _, _, data in self.image.records("sample.bin"):
                if kind == WRITE:
                    self.chip.write(address, data)
        self.chip.write_row(facts["tokens"], tokens)
        self.chip.write_row(facts["last_position"], [len(tokens) - 1])
        follows = (
            facts["keeps_keys"] and self.seen == tokens[:-1] and 0 < position == len(self.seen)
        )
        self._run(1, FORWARD_ONLY | (NEWEST if follows else 0), FORWARD_PASS_MILLISECONDS)
        self.seen = tokens[:]
        row = self.chip.read_row(facts["logits"], position, facts["logits"]["columns"])
        return [logit * facts["logit_unit"] for logit in row]

    def _check(self, tokens: "list[int]") -> None:
        logits = self.image.facts["sampling"]["logits"]
        context, vocab = logits["rows"], logits["columns"]
        if not 0 < len(tokens) <= context or not 0 <= min(tokens) <= max(tokens) < vocab:
            raise Problem(f"an example has 1 to {context} tokens, each from 0 to {vocab - 1}")

    def _tokens(self, text: str) -> "list[int]":
        tokens = [self.image.facts["sampling"]["symbols"].find(symbol) + 1 for symbol in text]
        if 0 in tokens:
            symbol = text[tokens.index(0)]
            raise Problem(f"the text has {symbol!r}, which is not in the model's vocabulary")
        return tokens

    def sample(self, prompt: str = "", temperature: float = 0.7, length: int = 80) -> str:
        """A decoder continues the prompt, and an encoder fills in each `_` of it."""
        facts = self.image.facts["sampling"]
        symbols, mask, context = facts["symbols"], facts["mask_token"], facts["tokens"]["columns"]
        if not symbols:
            raise Problem(
                "this model has a tokenizer: dump it, then `tapegrad import` and `sample`"
            )
        is_lines = facts["format"] == "lines"
        tokens = [0] if is_lines else []
        for symbol in prompt:
            token = mask if symbol == "_" and mask else symbols.find(symbol) + 1
            if token == 0:
                raise Problem(f"the prompt has {symbol}, which is not in the model's vocabulary")
            tokens.append(token)
        if len(tokens) > context and (is_lines or mask):
            raise Problem(f"the prompt is too long for a context of {context}")
        self.seen = []

        if mask:
            tokens += [0] if is_lines and len(tokens) < context else []
            while mask in tokens:
                position = tokens.index(mask)
                tokens[position] = self._draw(tokens, position, False, temperature)
        else:
            # A stream has no boundaries, so it starts as if after a line's end.
            lead = [] if tokens else [symbols.find("\n") + 1 or 1]
            end = context + 1 if is_lines else len(tokens) + length
            while len(tokens) < end and (len(tokens) < 2 or tokens[-1] != 0):
                window = (lead + tokens)[-context:]
                may_end = is_lines and len(tokens) > 1
                tokens.append(self._draw(window, len(window) - 1, may_end, temperature))
        return "".join(symbols[token - 1] for token in tokens if token)

    def _draw(self, tokens: "list[int]", position: int, may_end: bool, temperature: float) -> int:
        first = 0 if may_end else 1
        known = len(self.image.facts["sampling"]["symbols"]) + 1
        logits = self.logits(tokens, position)[first:known]
        largest, scale = max(logits), 1 / max(temperature, 1e-20)
        weights = [math.exp(max((logit - largest) * scale, -80)) for logit in logits]
        left = random.random() * sum(weights)
        for token, weight in enumerate(weights):
            left -= weight
            if left < 0:
                return first + token
        return first + logits.index(largest)


def _mhz(hz: int) -> str:
    return f"{hz / 1e6:g} MHz"


def _explain_echo(echo: bytes) -> str:
    """Why the PSRAM gave `echo` for PATTERN."""
    wrong = 0
    for index, byte in enumerate(echo):
        wrong |= byte ^ PATTERN[index]
    lines = [f"SD{line}" for line in range(4) if wrong >> line & 0x11]
    if len(lines) == 4:
        return "no PSRAM: the chip answers, but its memory does not. Is the QSPI Pmod plugged in?"
    return "bad PSRAM: wrong data on " + ", ".join(lines) + ". Check the Pmod's contacts"
