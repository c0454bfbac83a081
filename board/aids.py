"""Looks inside a Tiny Tapeout chip, through its aids for bring-up.

The driver imports this file only when it needs it, to save a microcontroller's memory.
"""

from chip import STEPS, Problem
from records import EXPECT, RUN, STEP, WRITE
from registers import (
    AIDS,
    BUSY,
    CONTROL,
    FAULT,
    FORWARD_ONLY,
    REWIND,
    SINGLE_STEPS,
    START,
    VIEW_COUNTER,
    VIEW_COUNTER_HIGH,
    VIEW_PARITY,
    VIEW_STATE,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from driver import Driver

# The third argument of an EXPECT record says which latches it tests.
INSTRUCTION_LATCHES = 1
ACCUMULATOR_LATCHES = 2
# Far longer than the fetch of one instruction takes.
FETCH_MILLISECONDS = 20
# The words of RAM macros that are written or read at a time.
WORDS_AT_ONCE = 256
# Multiplying by this odd number gives neighbouring addresses very different words.
SCRAMBLER = 0x9E3779B1


def view(host: "Driver", which: int, mode: int = 0) -> int:
    """Chooses a view and reads it. `mode` is SINGLE_STEPS or 0."""
    host.chip.set(AIDS, host.bursts | mode | which)
    return host.chip.get(AIDS)


def counter(host: "Driver", mode: int = 0) -> int:
    """The instruction that the chip is at, or will run next."""
    top_bits = view(host, VIEW_STATE, mode) >> 6
    middle_bits = view(host, VIEW_COUNTER_HIGH, mode)
    return top_bits << 14 | middle_bits << 6 | view(host, VIEW_COUNTER, mode)


def whereabouts(host: "Driver") -> str:
    phase = view(host, VIEW_STATE) & 15
    return f"at instruction {counter(host)}, in phase {phase}"


def _start_and_wait(host: "Driver", control: int, most_milliseconds: int) -> int:
    """Starts the chip, and gives its status once it halts or its time is up."""
    host.chip.set(CONTROL, control)
    # A run of one fetch ends within a few frames, so asking again is quicker than a pause.
    for _ in range(4):
        if not (status := host.chip.get(CONTROL)) & BUSY:
            return status
    return host.chip.wait(most_milliseconds)


def test_macros(host: "Driver") -> None:
    """Fills the RAM with words that differ and checks them, and then does so with their inverse."""
    facts = host.image.chip
    size = facts["element_bytes"]
    words = facts["memory_bytes"] // size
    mask = (1 << facts["word_bits"]) - 1
    for inversion in (0, mask):
        for is_checking in (False, True):
            for first in range(0, words, WORDS_AT_ONCE):
                places = range(first, min(first + WORDS_AT_ONCE, words))
                values = [(place * SCRAMBLER ^ place >> 16) & mask ^ inversion for place in places]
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


def test_latches(host: "Driver") -> None:
    """Runs the small programs of latches.bin, which overwrite the model."""
    side = host.image.facts["loss"]["side"]
    host.chip.mark_weights_partial()
    for kind, first, length, third, fourth, data in host.image.records("latches.bin"):
        if kind == WRITE:
            host.chip.write(first, data)
        elif kind == RUN and _start_and_wait(host, START | REWIND | FORWARD_ONLY, fourth) & BUSY:
            raise Problem(f"the chip hangs in the test of its latches, {whereabouts(host)}")
        elif kind == EXPECT and third == INSTRUCTION_LATCHES:
            _test_instruction(host, first, data, fourth)
        elif kind == EXPECT:
            found = host.chip.read(first, length)
            wrong = [place for place in range(length) if found[place] != data[place]]
            if not wrong:
                continue
            # A bad latch spoils one word. Wrong arithmetic spoils every word that holds some
            # value, and each value of a pattern is in half of the words or more.
            if len(wrong) > length // 4:
                print("the latches cannot be tested: the arithmetic around them is wrong")
                return
            row, column = divmod(wrong[0], side)
            if third == ACCUMULATOR_LATCHES:
                word = f"the accumulator of row {row % fourth}, lane {column}"
            else:
                word = f"line {row}, column {column} of square {fourth}"
            raise Problem(
                f"bad latch: {word} gave {found[wrong[0]]:#04x}, not {data[wrong[0]]:#04x}"
            )
    view(host, VIEW_COUNTER)
    print("latches are sound")


def _test_instruction(host: "Driver", address: int, instruction: bytes, bits: int) -> None:
    """Has the chip fetch `instruction` with each bit flipped in turn. The parity must flip too."""

    def parity() -> int:
        if _start_and_wait(host, START | REWIND | FORWARD_ONLY, FETCH_MILLISECONDS) & BUSY:
            raise Problem(f"the chip hangs in the test of its latches, {whereabouts(host)}")
        return host.chip.get(AIDS)

    def flip(place: int, mask: int) -> None:
        # Byte 0 has the opcode. The chip passes over some opcodes and fetches the next
        # instruction, so a second copy follows the first and gets the same flip.
        for copy in (0, len(instruction)) if place == 0 else (0,):
            host.chip.write(address + copy + place, bytes((instruction[place] ^ mask,)))

    view(host, VIEW_PARITY, SINGLE_STEPS)
    host.chip.write(address, instruction + instruction)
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
        view(host, VIEW_COUNTER)


def find_fault(host: "Driver") -> "str | None":
    """Runs trace.bin one instruction at a time, and describes the first that goes wrong."""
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
                status = _start_and_wait(host, control, most_milliseconds)
                if status & (BUSY | FAULT):
                    return f"{name}, " + ("hangs" if status & BUSY else "was refused")
            elif kind == EXPECT and (found := host.chip.read(first, length)) != data:
                at = min(place for place in range(length) if found[place] != data[place])
                return f"{name}, stored {found[at]:#04x} at {first + at:#x}, not {data[at]:#04x}"
        return None
    finally:
        # The trace's example has changed the weights, and belongs to no step of the image.
        host.chip.mark_weights_partial()
        view(host, VIEW_COUNTER)
