"""Looks inside a chip that has the aids for bring-up. The driver imports this when it needs it."""

from driver import Driver
from records import EXPECT, RUN, STEP, WRITE

from chip import (
    AIDS,
    BUSY,
    CONTROL,
    FAULT,
    FORWARD_ONLY,
    REWIND,
    SINGLE_STEPS,
    START,
    STEPS,
    Problem,
)

COUNTER, COUNTER_HIGH, STATE, PARITY = (view << 2 for view in range(4))
OF_INSTRUCTION, OF_ACCUMULATORS = 1, 2
FETCH_MILLISECONDS = 20


def view(host: Driver, which: int, mode: int = 0) -> int:
    host.chip.set(AIDS, host.bursts | mode | which)
    return host.chip.get(AIDS)


def counter(host: Driver, mode: int = 0) -> int:
    """The instruction that the chip is at, or will run next."""
    top, high = view(host, STATE, mode) >> 6, view(host, COUNTER_HIGH, mode)
    return top << 14 | high << 6 | view(host, COUNTER, mode)


def whereabouts(host: Driver) -> str:
    phase = view(host, STATE) & 15
    return f"at instruction {counter(host)}, in phase {phase}"


def _wait(host: Driver, control: int, most_milliseconds: int) -> int:
    """Starts the chip, and gives its status once it halts or its time is up."""
    host.chip.set(CONTROL, control)
    # A fetch alone ends within a few frames, which is far less than a pause.
    for _ in range(4):
        if not (status := host.chip.get(CONTROL)) & BUSY:
            return status
    while (status := host.chip.get(CONTROL)) & BUSY and most_milliseconds > 0:
        host.link.pause(1)
        most_milliseconds -= 1
    return status


def test_macros(host: Driver) -> None:
    """Fills the RAM with words that differ, and then with their complements."""
    facts = host.image.chip
    size, bits = facts["element_bytes"], facts["word_bits"]
    words, chunk, mask = facts["memory_bytes"] // size, 256, (1 << bits) - 1
    for inversion in (0, mask):
        for is_checking in (False, True):
            for first in range(0, words, chunk):
                places = range(first, min(first + chunk, words))
                values = [(place * 0x9E3779B1 ^ place >> 16) & mask ^ inversion for place in places]
                address = facts["memory_address"] + first * size
                if not is_checking:
                    host.chip.write(address, b"".join(v.to_bytes(size, "little") for v in values))
                    continue
                data = host.chip.read(address, len(values) * size)
                for index, value in enumerate(values):
                    found = int.from_bytes(data[index * size : (index + 1) * size], "little") & mask
                    if found != value:
                        word = f"word {first + index} of the RAM"
                        raise Problem(f"bad memory: {word} holds {found:#x}, not {value:#x}")


def test_latches(host: Driver) -> None:
    side = host.image.facts["loss"]["side"]
    for kind, first, length, third, fourth, data in host.image.records("latches.bin"):
        if kind == WRITE:
            host.chip.write(first, data)
        elif kind == RUN and _wait(host, START | REWIND | FORWARD_ONLY, fourth) & BUSY:
            raise Problem(f"the chip hangs in the test of its latches, {whereabouts(host)}")
        elif kind == EXPECT and third == OF_INSTRUCTION:
            _test_instruction(host, first, data, fourth)
        elif kind == EXPECT:
            found = host.chip.read(first, length)
            wrong = [place for place in range(length) if found[place] != data[place]]
            if not wrong:
                continue
            # Wrong arithmetic spoils all the words that hold one value, which are half at least.
            if len(wrong) > length // 4:
                print("the latches cannot be tested: the arithmetic around them is wrong")
                return
            row, column = divmod(wrong[0], side)
            if third == OF_ACCUMULATORS:
                word = f"the accumulator of row {row % fourth}, lane {column}"
            else:
                word = f"line {row}, column {column} of square {fourth}"
            raise Problem(
                f"bad latch: {word} gave {found[wrong[0]]:#04x}, not {data[wrong[0]]:#04x}"
            )
    view(host, COUNTER)
    print("latches are sound")


def _test_instruction(host: Driver, address: int, plain: bytes, bits: int) -> None:
    """Has the chip fetch `plain` with each bit flipped in turn, which must flip its parity."""

    def parity() -> int:
        if _wait(host, START | REWIND | FORWARD_ONLY, FETCH_MILLISECONDS) & BUSY:
            raise Problem(f"the chip hangs in the test of its latches, {whereabouts(host)}")
        return host.chip.get(AIDS)

    def flip(place: int, mask: int) -> None:
        # A flipped opcode may be one that the chip passes, and it then fetches the next.
        for copy in (0, len(plain)) if place == 0 else (0,):
            host.chip.write(address + copy + place, bytes((plain[place] ^ mask,)))

    view(host, PARITY, SINGLE_STEPS)
    host.chip.write(address, plain + plain)
    try:
        unflipped = parity()
        for number in range(bits):
            place, bit = divmod(number, 8)
            flip(place, 1 << bit)
            if parity() == unflipped:
                word = f"byte {place} of the instruction"
                raise Problem(f"bad latch: bit {bit} of {word} does not change")
            if bit == 7:
                flip(place, 0)
    finally:
        view(host, COUNTER)


def find_fault(host: Driver) -> "str | None":
    host.load()
    host.chip.set(STEPS, 1, 2)
    host.chip.set(AIDS, host.bursts | SINGLE_STEPS)
    name = None
    try:
        for kind, first, length, most_milliseconds, _, data in host.image.records("trace.bin"):
            if kind == WRITE:
                host.chip.write(first, data)
            elif kind == STEP:
                if name and (reached := counter(host, SINGLE_STEPS)) != first:
                    return f"{name}, went on to instruction {reached}"
                control = START if name else START | REWIND
                name = f"instruction {first}, {data.decode()}"
                status = _wait(host, control, most_milliseconds)
                if status & (BUSY | FAULT):
                    return f"{name}, " + ("hangs" if status & BUSY else "was refused")
            elif kind == EXPECT and (found := host.chip.read(first, length)) != data:
                at = min(place for place in range(length) if found[place] != data[place])
                return f"{name}, stored {found[at]:#04x} at {first + at:#x}, not {data[at]:#04x}"
        return None
    finally:
        view(host, COUNTER)
