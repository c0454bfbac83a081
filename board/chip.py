"""The host protocol: a chip's registers and memory, behind a link that carries frames."""

from registers import (
    ADDRESS_LOW,
    BUSY,
    CONTROL,
    DATA,
    DONE,
    FAULT,
    ID_LOW,
    REWIND,
    SATURATIONS_LOW,
    START,
    STEPS_LOW,
    WRITE_BIT,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# A number of several bytes is named by its first register.
ID, STEPS, SATURATIONS, ADDRESS = ID_LOW, STEPS_LOW, SATURATIONS_LOW, ADDRESS_LOW
ADDRESS_BYTES = 3


class Problem(Exception):
    """What is wrong, and what to do about it."""


class Link:
    """Carries frames of two bytes: a register's number, with WRITE_BIT for a write, then data."""

    def send(self, frames: bytearray) -> None:
        """Sends frames that all write."""
        raise NotImplementedError

    def ask(self, frames: bytes) -> bytes:
        """Sends frames that all read, and gives a byte for each."""
        raise NotImplementedError

    def pause(self, milliseconds: int) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        """Stops the chip, and makes sure that the next byte on the link starts a frame."""
        raise NotImplementedError

    def clock_hz(self) -> "int | None":
        """The chip's clock, if the link knows it."""
        return None

    def set_clock(self, hz: int) -> None:
        """Changes the chip's clock. The driver calls this only on a link that knows the clock."""
        raise NotImplementedError


class Chip:
    """The registers and the memory of a chip."""

    def __init__(self, link: Link) -> None:
        self.link = link

    def get(self, register: int, length: int = 1) -> int:
        """Reads a little-endian number from `length` consecutive registers."""
        frames = b"".join(bytes((register + offset, 0)) for offset in range(length))
        return int.from_bytes(self.link.ask(frames), "little")

    def set(self, register: int, value: int, length: int = 1) -> None:
        """Writes a little-endian number to `length` consecutive registers."""
        frames = bytearray()
        for offset in range(length):
            frames.extend(bytes((WRITE_BIT | register + offset, value >> 8 * offset & 0xFF)))
        self.link.send(frames)

    def write(self, address: int, data: bytes) -> None:
        frames = bytearray(bytes((WRITE_BIT | DATA, 0)) * len(data))
        for index, byte in enumerate(data):
            frames[2 * index + 1] = byte
        self.set(ADDRESS, address, ADDRESS_BYTES)
        self.link.send(frames)

    def read(self, address: int, length: int) -> bytes:
        self.set(ADDRESS, address, ADDRESS_BYTES)
        # Each read gives the byte that the read before it fetched, so the first is of no use.
        return self.link.ask(bytes((DATA, 0)) * (length + 1))[1:]

    def read_row(self, layout: "dict[str, Any]", row: int, count: int) -> "list[int]":
        """The first `count` elements of a matrix's row, which are signed."""
        side = layout["side"]
        size = layout["element_bytes"]
        elements = []
        for column in range(0, count, side):
            offset = _offset(layout, row, column)
            length = min(side, count - column) * size
            planes = [self.read(plane + offset, length) for plane in layout["planes"]]
            for start in range(0, length, size):
                value = 0
                for plane in planes:
                    part = int.from_bytes(plane[start : start + size], "little")
                    value = value << 8 * size | part
                elements.append(signed(value, 8 * size * len(planes)))
        return elements

    def write_row(self, layout: "dict[str, Any]", elements: "list[int]", row: int = 0) -> None:
        """Writes the first elements of a matrix's row."""
        side = layout["side"]
        size = layout["element_bytes"]
        for column in range(0, len(elements), side):
            line = elements[column : column + side]
            for place, plane in enumerate(reversed(layout["planes"])):
                shifts = range(8 * size * place, 8 * size * (place + 1), 8)
                data = bytes([element >> shift & 0xFF for element in line for shift in shifts])
                self.write(plane + _offset(layout, row, column), data)

    def wait(self, most_milliseconds: int) -> int:
        """Gives the status once the chip has halted, or with BUSY set if the time is up first."""
        while (status := self.get(CONTROL)) & BUSY and most_milliseconds >= 0:
            self.link.pause(1)
            most_milliseconds -= 1
        return status

    def halt(self, most_milliseconds: int) -> None:
        """Halts the chip, and waits for the instruction that is under way."""
        self.set(CONTROL, 0)
        if self.wait(most_milliseconds) & BUSY:
            raise Problem("the chip hangs: check its clock and its supply, and reset it")

    def run(self, steps: int, flags: int, most_milliseconds: int) -> None:
        """Runs from the queue's first slot until the chip halts."""
        self.set(STEPS, steps, 2)
        self.set(CONTROL, START | REWIND | flags)
        status = self.wait(most_milliseconds)
        if status & BUSY:
            self.set(CONTROL, 0)
            raise Problem("the chip hangs: check its clock and its supply, and load it again")
        if status & FAULT:
            raise Problem(
                "the chip refused its program, which is missing or damaged: load it again"
            )
        if status != DONE:
            raise Problem("the chip stopped early, as it does when it is reset: load it again")

    def has_partial_weights(self) -> bool:
        """Whether a step or a load was cut off.

        The steps register counts down to zero as the chip trains, and a reset leaves it alone.
        The driver keeps it at zero otherwise, so the answer outlasts the host's program too.
        """
        return self.get(STEPS, 2) != 0

    def mark_weights_partial(self) -> None:
        if not self.has_partial_weights():
            self.set(STEPS, 1, 2)

    def mark_weights_whole(self) -> None:
        self.set(STEPS, 0, 2)


def _offset(layout: "dict[str, Any]", row: int, column: int) -> int:
    """The bytes from the start of a plane to a row of the panel that starts at `column`."""
    side = layout["side"]
    return column // side * layout["panel_bytes"] + row * side * layout["element_bytes"]


def signed(value: int, bits: int) -> int:
    """Reads `value` as a two's-complement number of `bits` bits."""
    return value - (1 << bits) if value >> (bits - 1) else value
