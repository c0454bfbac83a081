"""Finds a chip, starts its PSRAM and tests its memory. If that fails, it names the cause."""

from chip import ADDRESS_BYTES, ID, Problem
from registers import PROTOCOL, PROTOCOL_MARK, QUAD_COMMAND, READ_DELAY, SPI_COMMAND

TYPE_CHECKING = False
if TYPE_CHECKING:
    from driver import Driver

ADDRESS_BITS = 8 * ADDRESS_BYTES
# The PSRAM's commands.
LEAVE_QUAD_MODE = 0xF5
RESET_THEN_ENTER_QUAD_MODE = (0x66, 0x99, 0x35)
# Where two delays work, the one that is listed first usually has more margin.
READ_DELAYS = (1, 2, 0, 3)
# Slow enough for any wiring, and still fast enough for the PSRAM while bursts are single bytes.
SLOW_CLOCK_HZ = 10_000_000
PATTERN = bytes((0x00, 0xFF, 0x0F, 0xF0, 0x5A, 0xA5, 0x12, 0x48, 0xED, 0xB7, 0x69, 0xC3))


def start(host: "Driver") -> None:
    wanted = host.image.chip
    clock = host.link.clock_hz()
    if wanted["memory"] == "axi":
        raise Problem("this chip's memory is its system's, which no link reaches: use C")
    if wanted["memory_address"] + wanted["memory_bytes"] > 1 << ADDRESS_BITS:
        raise Problem("this chip has more memory than a serial link reaches: use its Wishbone port")
    if clock is not None and clock < wanted["lowest_clock_hz"]:
        raise Problem(
            f"wrong clock: at {_mhz(clock)} the PSRAM would lose data. "
            + f"This chip needs {_mhz(wanted['lowest_clock_hz'])} to {_mhz(wanted['clock_hz'])}"
        )
    problem = _wake(host)
    if problem is None:
        return
    # A second try at a slow clock tells long wires from a missing or faulty part.
    if clock is not None and clock > SLOW_CLOCK_HZ:
        host.link.set_clock(SLOW_CLOCK_HZ)
        problem = _wake(host, is_quiet=True) or (
            f"wrong clock: all works at {_mhz(SLOW_CLOCK_HZ)}, but not at {_mhz(clock)}. "
            + f"Shorten the wires, or go down as far as {_mhz(wanted['lowest_clock_hz'])}"
        )
        host.link.set_clock(clock)
    raise Problem(problem)


def _wake(host: "Driver", is_quiet: bool = False) -> "str | None":
    """Resets and starts the chip at the present clock. Gives what went wrong, if anything did."""
    chip = host.chip
    host.link.reset()
    mark = chip.get(PROTOCOL)
    found = chip.get(ID, 2)
    wanted = host.image.chip["id"]
    if mark in (0x00, 0xFF):
        return "no answer: is the project selected, out of reset and clocked?"
    if mark != PROTOCOL_MARK:
        return f"wrong chip: it answers {mark:#04x}, so it is another project or protocol"
    if found != wanted:
        return (
            f"wrong chip: its ID is {found:#06x}, and this image is for {wanted:#06x}. "
            + "Write the image with --chip and this chip's chip.toml"
        )
    host.halt()
    report = f"chip {found:#06x} answers"
    if host.has_psram:
        host.link.pause(1)
        # A reset of the chip leaves the PSRAM in whichever mode it was.
        chip.set(QUAD_COMMAND, LEAVE_QUAD_MODE)
        for command in RESET_THEN_ENTER_QUAD_MODE:
            chip.set(SPI_COMMAND, command)
        chip.write(0, PATTERN)
        echoes = []
        for delay in READ_DELAYS:
            chip.set(READ_DELAY, delay)
            echoes.append(chip.read(0, len(PATTERN)))
        if PATTERN not in echoes:
            return _explain_echo(echoes[0])
        host.read_delay = READ_DELAYS[echoes.index(PATTERN)]
        report += f", and so does its PSRAM at read delay {host.read_delay}"
    host.restore_settings()
    if not is_quiet:
        print(report)
    return None


def test_memory(host: "Driver", elements: int) -> None:
    """Tests every address line, and then the low byte of the first `elements` elements."""
    facts = host.image.chip
    count = facts["memory_bytes"] // facts["element_bytes"]
    # Two of these share a place if an address line is broken.
    powers = [0] + [1 << bit for bit in range(ADDRESS_BITS) if 1 << bit < count]
    for places in (powers, range(min(elements, count))):
        for inversion in (0x00, 0xFF):
            for is_checking in (False, True):
                for index, place in enumerate(places):
                    address = facts["memory_address"] + place * facts["element_bytes"]
                    # An odd multiplier gives each of 256 places another value.
                    value = (index * 37 + (index >> 8) & 0xFF) ^ inversion
                    if not is_checking:
                        host.chip.write(address, bytes((value,)))
                    elif (found := host.chip.read(address, 1)[0]) != value:
                        raise Problem(f"bad memory: {address:#x} holds {found:#x}, not {value:#x}")


def _mhz(hz: int) -> str:
    return f"{hz / 1e6:g} MHz"


def _explain_echo(echo: bytes) -> str:
    """Why the PSRAM gave `echo` for PATTERN."""
    wrong_bits = 0
    for index, byte in enumerate(echo):
        wrong_bits |= byte ^ PATTERN[index]
    # Data line n carries bits n and n + 4 of each byte.
    lines = [f"SD{line}" for line in range(4) if wrong_bits >> line & 0x11]
    if len(lines) == 4:
        return "no PSRAM: the chip answers, but its memory does not. Is the QSPI Pmod plugged in?"
    return "bad PSRAM: wrong data on " + ", ".join(lines) + ". Check the Pmod's contacts"
