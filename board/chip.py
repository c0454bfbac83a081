"""The host protocol: a chip's registers and memory, behind a link that carries frames."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

ID, CONTROL, READ_DELAY, STEPS, SATURATIONS, ADDRESS = 0, 2, 3, 4, 6, 8
DATA, SPI_COMMAND, QUAD_COMMAND, AIDS, PROTOCOL = 11, 12, 13, 14, 15
WRITE_BIT = 0x80
PROTOCOL_MARK = 0xA1
START, FORWARD_ONLY, REWIND, NEWEST = 1, 2, 4, 8
BUSY, DONE, FAULT = 1, 2, 4
SINGLE_STEPS, SHORT_BURSTS = 1, 2


class Problem(Exception):
    """What is wrong, and what to do about it."""


class Link:
    """Carries frames of two bytes: a register's number with WRITE_BIT or without, then data."""

    def send(self, frames: bytearray) -> None:
        """Sends frames that all write."""
        raise NotImplementedError

    def ask(self, frames: bytes) -> bytes:
        """Sends frames that all read, and gives a byte for each."""
        raise NotImplementedError

    def pause(self, milliseconds: int) -> None:
        raise NotImplementedError

    def reset(self) -> None:
        """Leaves the chip halted, and the link between two frames."""
        raise NotImplementedError

    def clock_hz(self) -> "int | None":
        """The chip's clock, if the link knows it."""
        return None

    def set_clock(self, hz: int) -> None:
        """Only a link that knows the clock is asked to change it."""
        raise NotImplementedError


class Chip:
    """The registers and the memory of a chip."""

    def __init__(self, link: Link) -> None:
        self.link = link

    def get(self, register: int, length: int = 1) -> int:
        frames = b"".join(bytes((register + offset, 0)) for offset in range(length))
        return int.from_bytes(self.link.ask(frames), "little")

    def set(self, register: int, value: int, length: int = 1) -> None:
        frames = bytearray()
        for offset in range(length):
            frames.extend(bytes((WRITE_BIT | register + offset, value >> 8 * offset & 0xFF)))
        self.link.send(frames)

    def write(self, address: int, data: bytes) -> None:
        frames = bytearray(bytes((WRITE_BIT | DATA, 0)) * len(data))
        for index, byte in enumerate(data):
            frames[2 * index + 1] = byte
        self.set(ADDRESS, address, 3)
        self.link.send(frames)

    def read(self, address: int, length: int) -> bytes:
        self.set(ADDRESS, address, 3)
        # Each read gives the byte that the one before it fetched.
        return self.link.ask(bytes((DATA, 0)) * (length + 1))[1:]

    def read_row(self, layout: "dict[str, Any]", row: int, count: int) -> "list[int]":
        """The first elements of a matrix's row, which are signed."""
        side, size, elements = layout["side"], layout["element_bytes"], []
        for column in range(0, count, side):
            offset, length = _offset(layout, row, column), min(side, count - column) * size
            planes = [self.read(plane + offset, length) for plane in layout["planes"]]
            for start in range(0, length, size):
                value = 0
                for plane in planes:
                    value = value << 8 * size | int.from_bytes(
                        plane[start : start + size], "little"
                    )
                elements.append(signed(value, 8 * size * len(planes)))
        return elements

    def write_row(self, layout: "dict[str, Any]", elements: "list[int]", row: int = 0) -> None:
        side, size = layout["side"], layout["element_bytes"]
        for column in range(0, len(elements), side):
            for place, plane in enumerate(reversed(layout["planes"])):
                shifts = range(8 * size * place, 8 * size * (place + 1), 8)
                panel = elements[column : column + side]
                data = bytes([element >> shift & 0xFF for element in panel for shift in shifts])
                self.write(plane + _offset(layout, row, column), data)

    def run(self, steps: int, flags: int, most_milliseconds: int) -> None:
        """Runs from the queue's first slot until the chip halts."""
        self.set(STEPS, steps, 2)
        self.set(CONTROL, START | REWIND | flags)
        while (status := self.get(CONTROL)) & BUSY:
            if most_milliseconds < 0:
                self.set(CONTROL, 0)
                raise Problem("the chip hangs: check its clock and its supply, and load it again")
            self.link.pause(1)
            most_milliseconds -= 1
        if status & FAULT:
            raise Problem(
                "the chip refused its program, which is missing or damaged: load it again"
            )
        if status != DONE:
            raise Problem("the chip stopped early: was it reset?")


def _offset(layout: "dict[str, Any]", row: int, column: int) -> int:
    """From the start of a plane to a row of the panel that starts at `column`."""
    side = layout["side"]
    return column // side * layout["panel_bytes"] + row * side * layout["element_bytes"]


def signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)
