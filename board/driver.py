"""Runs a tapegrad image on a real chip, in MicroPython or CPython.

A `Link` carries the frames: demo_board.py has one for Tiny Tapeout's board, and serial_port.py
one for an FPGA. A host's own program imports all that it needs from here.
"""

from binascii import crc32

import characters
import heads
import power_up
from chip import ADDRESS, ID, SATURATIONS, STEPS, Chip, Link, Problem, signed  # noqa: F401
from records import (  # noqa: F401
    END,
    EXPECT,
    FORMAT_VERSION,
    LOSS,
    MAGIC,
    OWN_EXAMPLES,
    READ,
    RUN,
    STEP,
    WRITE,
    Image,
)
from registers import (  # noqa: F401
    AIDS,
    BUSY,
    CONTROL,
    DATA,
    DONE,
    FAULT,
    FORWARD_ONLY,
    NEWEST,
    PROTOCOL,
    PROTOCOL_MARK,
    QUAD_COMMAND,
    READ_DELAY,
    REWIND,
    SHORT_BURSTS,
    SINGLE_STEPS,
    SPI_COMMAND,
    START,
    WRITE_BIT,
)
from slots import slots

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from heads import Labelled
    from slots import Example

# The byte protocol's count of saturations stops here.
MOST_SATURATIONS = 0xFFFF
# `train` prints this many lines.
REPORTS = 20


class Driver:
    """Takes a chip through an image: `start`, `test_memory`, `load`, `train`, `sample`, `dump`."""

    def __init__(self, link: Link, image: Image) -> None:
        self.link = link
        self.chip = Chip(link)
        self.image = image
        # The classes and the standardisers of a model with a head, and otherwise None.
        self.head = image.facts.get("head")
        self.has_psram = image.chip["memory"] == "psram"
        self.has_aids = "whole_bursts_hz" in image.chip
        # The PSRAM's read delay, once `start` has found it.
        self.read_delay: "int | None" = None
        # SHORT_BURSTS if the clock needs them, and otherwise 0.
        self.bursts = 0
        self.step = 0
        self.rate: float = image.facts["learning"]["learning_rate"]
        # How many examples wait in the queue, and the targets of the last one that was queued.
        self.queued = 0
        self.targets: "list[int | None]" = []
        # The tokens of the last forward pass, while the chip still has their keys and values.
        self.seen: "list[int]" = []
        # Whether the weights have learnt from examples that are not the image's.
        self.has_own_examples = False
        self._saturations = 0

    def run(self, dump: "str | None" = None) -> None:
        """Tests, loads, trains, dumps and samples. A chip with wrong results is dumped too."""
        self.start()
        self.test_memory()
        if self.has_aids:
            self.test_latches()
        self.load()
        departure = self.train()
        is_exact = self.dump(dump or self.image.path("dump.bin"))
        if self.head is None and self.image.facts["sampling"]["mask_token"] is None:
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
        power_up.start(self)

    def halt(self) -> None:
        """Halts the chip, and waits until its memory is free."""
        self.chip.halt(self._time_limit(self._example_milliseconds()))

    def restore_settings(self) -> None:
        """Writes the registers that a reset changes, so that one between two calls does no harm."""
        if self.read_delay is not None:
            self.chip.set(READ_DELAY, self.read_delay)
        if self.has_aids:
            clock = self.link.clock_hz() or self.image.chip["clock_hz"]
            self.bursts = SHORT_BURSTS if clock < self.image.chip["whole_bursts_hz"] else 0
            self.chip.set(AIDS, self.bursts)

    def test_memory(self, elements: int = 256) -> None:
        """Tests every address line, and the low byte of the first `elements`. Load after it.

        Of RAM macros on the die it tests every bit.
        """
        self.chip.mark_weights_partial()
        power_up.test_memory(self, elements)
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
            raise Problem("this chip has no aids: only a Tiny Tapeout chip has them")
        import aids

        return aids

    def load(self, name: str = "load.bin") -> None:
        """Loads the program and the first weights, or a dump's weights, and reads them back.

        The whole file is checked before anything is written.
        """
        self.image.check(name, (WRITE,))
        self.halt()
        self.restore_settings()
        self.chip.mark_weights_partial()
        self.queued = 0
        self.seen = []
        for kind, address, _, _, _, data in self.image.records(name):
            if kind == WRITE:
                self.chip.write(address, data)
        for kind, first, second, _, _, data in self.image.records(name):
            if kind == WRITE and self.chip.read(first, second) != data:
                raise Problem(f"bad memory: the {second} bytes at {first:#x} do not read back")
            if kind == END:
                self.step = first
                self.has_own_examples = bool(second & OWN_EXAMPLES)
        self.chip.mark_weights_whole()
        print("loaded and read back", name)

    def accept_weights(self) -> None:
        """Goes on without a load, with the weights as they are, after a step was cut off."""
        self.chip.mark_weights_whole()

    def _prepare(self) -> None:
        """Starts each call that uses the weights."""
        if self.chip.has_partial_weights():
            raise Problem(
                "the weights are not loaded, or a step was cut off: call load(), "
                + "or accept_weights() to keep them as they are"
            )
        self.restore_settings()

    def _example_milliseconds(self) -> int:
        """Far longer than an example takes at the chip's own clock."""
        return 1000 * self.image.facts["most_cycles"] // self.image.chip["clock_hz"] + 1

    def _time_limit(self, milliseconds: int) -> int:
        """Stretches a limit that is for whole bursts at the chip's own clock."""
        own_hz = self.image.chip["clock_hz"]
        slowdown = own_hz / (self.link.clock_hz() or own_hz)
        if self.bursts:
            slowdown *= self.image.chip["short_bursts_slowdown"]
        return int(milliseconds * max(slowdown, 1))

    def _run(self, steps: int, flags: int, most_milliseconds: int) -> None:
        try:
            self.chip.run(steps, flags, self._time_limit(most_milliseconds))
        except Problem as problem:
            if not flags & FORWARD_ONLY:
                self.chip.mark_weights_partial()
            if not self.has_aids:
                raise
            raise Problem(f"{problem} ({self.whereabouts()})")  # noqa: B904
        self._saturations = self.chip.get(SATURATIONS, 2)

    def saturations(self) -> int:
        """How many results did not fit their formats, in the last call that ran the chip.

        `train` and `learn` add up their runs. A run's count stops at 65,535.
        """
        return self._saturations

    def train(self) -> "int | None":
        """Takes the image's steps. Gives the first at which the chip was wrong, if it was."""
        self._prepare()
        facts = self.image.facts
        first_step = facts["first_step"]
        last_step = facts["last_step"]
        departure = None
        is_count_right = True
        reports = all_saturations = 0
        # These three are sums since the last report.
        nats = 0.0
        targets = saturations = 0
        for kind, first, second, third, fourth, data in self.image.records("train.bin"):
            if kind == WRITE:
                self.chip.write(first, data)
            elif kind == RUN:
                self.seen = []
                self.restore_settings()
                self._run(first, 0, fourth)
                self.step = second
                is_count_right = self._saturations == min(third, MOST_SATURATIONS)
                saturations += self._saturations
                all_saturations += self._saturations
            elif kind == LOSS:
                losses = self.chip.read_row(facts["loss"], 0, first)
                total = sum(loss * data[position] for position, loss in enumerate(losses))
                if departure is None and not (is_count_right and total == signed(second, 32)):
                    departure = self.step
                nats += facts["loss_offset"] * sum(data) + facts["loss_unit"] * total
                targets += sum(data)
                due = (self.step - first_step) * REPORTS // (last_step - first_step)
                if due > reports:
                    notes = f"  {saturations} results saturated" if saturations else ""
                    notes += "" if departure is None else "  NOT the golden model's"
                    print(f"step {self.step}/{last_step}  loss {nats / targets:.3f}{notes}")
                    reports = due
                    nats = 0.0
                    targets = saturations = 0
        self._saturations = all_saturations
        return departure

    def dump(self, path: str) -> bool:
        """Saves the weights, for `load` and `tapegrad import`.

        Gives True if they are the weights that the image's own run should end with.
        """
        self._prepare()
        line_bytes = self.image.facts["loss"]["side"] * self.image.chip["element_bytes"]
        is_exact = True

        def contents() -> "Iterator[tuple[int, bytes]]":
            nonlocal is_exact
            for kind, address, length, expected, used, _ in self.image.records("check.bin"):
                if kind == READ:
                    data = bytearray(self.chip.read(address, length))
                    # The chip leaves arbitrary values beyond a tensor's last column.
                    for start in range(0, length, line_bytes):
                        data[start + used : start + line_bytes] = bytes(line_bytes - used)
                    is_exact = is_exact and crc32(data) == expected
                    yield address, bytes(data)

        # The steps that wait in the queue have not changed the weights yet.
        step = self.step - self.queued // self.image.facts["learning"]["batch"]
        self.image.write_dump(path, contents(), step, OWN_EXAMPLES if self.has_own_examples else 0)
        print("dumped to", path)
        return is_exact

    def set_rate(self, rate: float) -> None:
        """Sets the learning rate of the steps queued from now on. It starts as the config's."""
        highest = 2 ** self.image.facts["learning"]["rates"]["max_exponent"]
        if not 0 < rate <= highest:
            raise Problem(f"a rate must be above 0 and at most {highest}")
        self.rate = rate

    def queue(self, batch: "list[Example] | list[Labelled]") -> None:
        """Queues one step. An example is its tokens, and for each the token to predict or None.

        With a head, it is its raw readings or its tokens, and a class's name or a raw number.
        """
        learning = self.image.facts["learning"]
        if len(batch) != learning["batch"]:
            raise Problem(f"a step of this model has {learning['batch']} examples")
        if self.queued + len(batch) > learning["queue"]:
            raise Problem("the queue is full: call take_steps()")
        examples = [self._checked(values, wanted) for values, wanted in batch]
        for index, rows in enumerate(slots(learning, examples, self.step, self.rate)):
            self._write_slot(self.queued, rows, *batch[index])
            self.queued += 1
        self.step += 1
        self.targets = examples[-1][1]

    def _checked(self, values: "list[int]", wanted: "Any") -> "Example":  # noqa: ANN401
        """The tokens and the targets of an example of `queue`."""
        if self.head is not None:
            if wanted is None:
                raise Problem("each example needs a label")
            return heads.as_tokens(self.image.facts, values, wanted)
        self._check_tokens(values)
        if len(wanted) != len(values):
            raise Problem("each token needs a target, or None")
        self._check_tokens([target or 0 for target in wanted])
        return values, wanted

    def _write_slot(
        self,
        slot: int,
        rows: "list[list[int]]",
        values: "list[int]",
        label: "Any",  # noqa: ANN401
    ) -> None:
        """Writes the rows of a slot's fields, and the inputs that a head adds."""
        learning = self.image.facts["learning"]
        first_row = slot * len(rows)
        for layout, row in zip(learning["rows"], rows):  # noqa: B905
            self.chip.write_row(layout, row, first_row)
        if self.head is not None:
            for description in learning["inputs"]:
                elements = heads.elements(self.head, description, values, label)
                self.chip.write_row(description["layout"], elements, first_row)

    def take_steps(self) -> int:
        """Trains on the examples in the queue. Gives `saturations()`."""
        self._prepare()
        examples = self.queued
        self.queued = self._saturations = 0
        self.seen = []
        if examples:
            self.has_own_examples = True
            steps = examples // self.image.facts["learning"]["batch"]
            self._run(steps, 0, examples * self._example_milliseconds())
        return self._saturations

    def loss(self) -> float:
        """The mean loss of the last example that was trained on, in nats."""
        facts = self.image.facts
        self.restore_settings()
        row = self.chip.read_row(facts["loss"], 0, len(self.targets))
        losses = [loss for position, loss in enumerate(row) if self.targets[position] is not None]
        if not losses:
            raise Problem("there is no loss before a step with a target")
        return facts["loss_offset"] + facts["loss_unit"] * sum(losses) / len(losses)

    def learn(self, text: str) -> float:
        """Goes once through a text's lines, or its windows if it is a stream. Gives `loss()`."""
        self._refuse_head()
        learning = self.image.facts["learning"]
        examples = characters.examples(self.image.facts["sampling"], text)
        size = learning["batch"]
        saturations = 0
        for first in range(0, len(examples), size):
            if self.queued + size > learning["queue"]:
                saturations += self.take_steps()
            # A last step with too few examples is filled up with the first ones.
            self.queue([examples[(first + index) % len(examples)] for index in range(size)])
        self._saturations = saturations + self.take_steps()
        if self._saturations:
            print(self._saturations, "results saturated")
        return self.loss()

    def logits(self, tokens: "list[int]", position: int = -1) -> "list[float]":
        """Runs the forward pass, and gives one position's logits."""
        sampling = self.image.facts["sampling"]
        self._refuse_head()
        self._check_tokens(tokens)
        position %= len(tokens)
        self._prepare_forward_pass()
        if not self.seen:
            for kind, address, _, _, _, data in self.image.records("sample.bin"):
                if kind == WRITE:
                    self.chip.write(address, data)
        self.chip.write_row(sampling["tokens"], tokens)
        self.chip.write_row(sampling["last_position"], [len(tokens) - 1])
        follows = self.seen == tokens[:-1] and 0 < position == len(self.seen)
        flags = FORWARD_ONLY | (NEWEST if follows and sampling["keeps_keys"] else 0)
        self.seen = []
        # A forward pass changes no weight, so the steps register stays at zero.
        self._run(0, flags, self._example_milliseconds())
        self.seen = tokens[:]
        return self._read_logits(position)

    def predict(self, values: "list[int]") -> "str | float":
        """Gives a head's answer for raw readings or tokens: a class's name, or a raw number."""
        if self.head is None:
            raise Problem("this model has no head: call logits() or sample()")
        example = heads.as_tokens(self.image.facts, values, None)
        self._prepare_forward_pass()
        rows = slots(self.image.facts["learning"], [example], self.step, self.rate)[0]
        self._write_slot(0, rows, values, None)
        self._run(0, FORWARD_ONLY, self._example_milliseconds())
        return heads.answer(self.head, self._read_logits(0))

    def _refuse_head(self) -> None:
        if self.head is not None:
            raise Problem("this model has a head: call queue(), take_steps() and predict()")

    def _prepare_forward_pass(self) -> None:
        if self.queued:
            raise Problem("the queue is in use: call take_steps()")
        self._prepare()

    def _read_logits(self, position: int) -> "list[float]":
        sampling = self.image.facts["sampling"]
        row = self.chip.read_row(sampling["logits"], position, sampling["logits"]["columns"])
        return [logit * sampling["logit_unit"] for logit in row]

    def _check_tokens(self, tokens: "list[int]") -> None:
        logits = self.image.facts["sampling"]["logits"]
        context = logits["rows"]
        vocab = logits["columns"]
        if not 0 < len(tokens) <= context or not 0 <= min(tokens) <= max(tokens) < vocab:
            raise Problem(f"an example has 1 to {context} tokens, each from 0 to {vocab - 1}")

    def sample(self, prompt: str = "", temperature: float = 0.7, length: int = 80) -> str:
        """A decoder continues the prompt, and an encoder fills in each `_` of it."""
        self._refuse_head()
        self.seen = []
        return characters.sample(self, prompt, temperature, length)
