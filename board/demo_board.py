"""Runs an image on a Tiny Tapeout chip, from the demo board's MicroPython.

mpremote mount IMAGE exec "import demo_board; demo_board.run()"
"""

import time

from driver import Driver, Image, Link, Problem
from machine import SPI, SoftSPI
from ttboard.demoboard import DemoBoard
from ttboard.mode import RPMode

# The chip takes SCK up to an eighth of its clock.
CLOCKS_PER_BIT = 10


class DemoBoardLink(Link):
    """SPI on ui_in[2:0] and uo_out[3]. The Pmod's pins are left to the chip."""

    def __init__(self, project: str, clock_hz: int) -> None:
        self.board = board = DemoBoard.get()
        board.mode = RPMode.ASIC_RP_CONTROL
        if not board.shuttle.has(project):
            raise Problem(f"wrong chip: this shuttle has no {project}. Give its name as `project`")
        board.shuttle.get(project).enable()
        board.uio_oe_pico.value = 0
        pins = board.pins
        # The board does not drive an input that it finds high.
        if any(pin.is_input for pin in (pins.ui_in0, pins.ui_in1, pins.ui_in2)):
            raise Problem("ui_in[0] to ui_in[2] are not free: turn their DIP switches off")
        self.select_n = pins.ui_in0.raw_pin
        self.select_n.value(1)
        self.set_clock(clock_hz)

    def clock_hz(self) -> int:
        return self.board.auto_clocking_freq

    def set_clock(self, hz: int) -> None:
        self.board.clock_project_PWM(hz)
        # That may have changed the system clock, from which SPI takes its own.
        pins = self.board.pins
        wiring = {
            "sck": pins.ui_in1.raw_pin,
            "mosi": pins.ui_in2.raw_pin,
            "miso": pins.uo_out3.raw_pin,
        }
        try:
            self.spi: SPI | SoftSPI = SPI(0, baudrate=hz // CLOCKS_PER_BIT, **wiring)
        except ValueError:
            # On some revisions of the board, these pins are not SPI0's.
            self.spi = SoftSPI(baudrate=hz // CLOCKS_PER_BIT, **wiring)

    def reset(self) -> None:
        self.board.reset_project(True)
        self.pause(1)
        self.board.reset_project(False)
        # A resistor raises the line, which takes a while.
        self.pause(2)

    def pause(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)

    def send(self, frames: bytearray) -> None:
        self.select_n.value(0)
        self.spi.write(frames)
        self.select_n.value(1)

    def ask(self, frames: bytes) -> bytes:
        answers = bytearray(len(frames))
        self.select_n.value(0)
        self.spi.write_readinto(frames, answers)
        self.select_n.value(1)
        return bytes(answers[index] for index in range(1, len(answers), 2))


def connect(
    folder: str = ".", project: "str | None" = None, clock_hz: "int | None" = None
) -> Driver:
    """Selects and clocks the project. By default its name and its clock are the image's."""
    image = Image(folder)
    return Driver(
        DemoBoardLink(project or image.chip["top"], clock_hz or image.chip["clock_hz"]), image
    )


def run(folder: str = ".", project: "str | None" = None, clock_hz: "int | None" = None) -> None:
    """Tests, loads, trains, dumps and samples."""
    connect(folder, project, clock_hz).run()
