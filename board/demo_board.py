"""Runs an image on a Tiny Tapeout chip, from the demo board's MicroPython.

mpremote mount IMAGE exec "import demo_board; demo_board.run()"
"""

import os
import time

from driver import Driver, Image, Link, Problem
from machine import SPI, SoftSPI

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ttboard import demoboard

# SCK may be up to an eighth of the chip's clock. A tenth leaves a margin.
CLOCKS_PER_BIT = 10


def _select(project: str, force: bool) -> "demoboard.DemoBoard":
    """Starts the firmware, as its main.py would, and gives the board with `project` enabled."""
    from ttboard.boot.demoboard_detect import DemoboardDetect
    from ttboard.demoboard import DemoBoard
    from ttboard.mode import RPMode
    from ttboard.util.platform import write_ui_in_byte

    # The firmware stops driving the inputs, and takes an input that stays high for a closed DIP
    # switch. Its default project leaves ui_in[0] high, so all inputs are driven low first.
    write_ui_in_byte(0)
    if not DemoboardDetect.CarrierPresent:
        DemoboardDetect.probe()
    board = DemoBoard.get()
    write_ui_in_byte(0)
    board.mode = RPMode.ASIC_RP_CONTROL
    # The firmware needs all eight inputs, to address the ROM that holds the shuttle's name.
    if any(getattr(board.pins, f"ui_in{index}").is_input for index in range(8)):
        raise Problem("the inputs are not free: turn the DIP switches off, and restart the board")
    if not board.shuttle.has(project):
        if not DemoboardDetect.CarrierPresent:
            raise Problem("no chip: the board finds none. Unplug it, and seat the chip's carrier")
        raise Problem(
            f"wrong chip: the shuttle {board.shuttle.run} has no {project}. Give its name as "
            + "`project`, or update the board's firmware if that is older than the shuttle"
        )
    if not board.shuttle.get(project).enable(force):
        raise Problem(
            f"the firmware will not enable {project}, which the shuttle does not list as safe. "
            + "Find out why from Tiny Tapeout; `force=True` enables it all the same"
        )
    return board


class DemoBoardLink(Link):
    """SPI on ui_in[2:0] and uo_out[3]. The Pmod's pins are left to the chip."""

    def __init__(self, project: str, clock_hz: int, force: bool = False) -> None:
        # mpremote works in the folder that it lends, and the firmware looks for its files in /.
        folder = os.getcwd()
        os.chdir("/")
        try:
            self.board = _select(project, force)
        finally:
            os.chdir(folder)
        self.board.uio_oe_pico.value = 0
        self.select_n = self.board.pins.ui_in0.raw_pin
        self.set_clock(clock_hz)

    def clock_hz(self) -> int:
        return self.board.auto_clocking_freq

    def set_clock(self, hz: int) -> None:
        self.board.clock_project_PWM(hz)
        # The firmware may have changed the system clock, which also clocks SPI. So SPI starts anew.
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
        # Only a pull-up resistor raises the reset line, which takes a while.
        self.pause(2)

    def pause(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)

    def send(self, frames: bytearray) -> None:
        self._restart_frame()
        self.spi.write(frames)

    def ask(self, frames: bytes) -> bytes:
        answers = bytearray(len(frames))
        self._restart_frame()
        self.spi.write_readinto(frames, answers)
        return bytes(answers[index] for index in range(1, len(answers), 2))

    def _restart_frame(self) -> None:
        """Pulses CS high. It rests low, or the firmware would take it for a closed DIP switch."""
        try:
            self.select_n.value(1)
        finally:
            self.select_n.value(0)


def connect(
    folder: str = ".",
    project: "str | None" = None,
    clock_hz: "int | None" = None,
    force: bool = False,
) -> Driver:
    """Selects and clocks the project. By default its name and its clock are the image's."""
    image = Image(folder)
    link = DemoBoardLink(project or image.chip["top"], clock_hz or image.chip["clock_hz"], force)
    return Driver(link, image)


def run(
    folder: str = ".",
    project: "str | None" = None,
    clock_hz: "int | None" = None,
    force: bool = False,
) -> None:
    """Tests, loads, trains, dumps and samples."""
    connect(folder, project, clock_hz, force).run()
