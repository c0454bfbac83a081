"""The parts of the demo board's firmware that the driver uses, on the simulated pins."""

import os

import machine
import wires

from ttboard.boot.demoboard_detect import DemoboardDetect
from ttboard.util.platform import write_ui_in_byte

# The numbers of the DIP switches that a test has closed.
CLOSED_SWITCHES: "list[int]" = []
PROJECTS, UNSAFE_PROJECT = ("tt_um_tapegrad", "tt_um_unsafe"), "tt_um_unsafe"


def require_root_folder() -> None:
    """The firmware finds config.ini, and on some boards its own modules, by relative paths."""
    if os.getcwd() != "/":
        raise OSError("ENOENT: the firmware's files are in /")


require_root_folder()


class Pin:
    def __init__(self, raw_pin: machine.Pin, is_input: bool) -> None:
        self.raw_pin, self.is_input = raw_pin, is_input


class Pins:
    ui_in0: Pin
    ui_in1: Pin
    ui_in2: Pin

    def __init__(self) -> None:
        """The firmware drives no input that it finds high."""
        self.inputs = [
            Pin(pin, pin.level == 1 or index in CLOSED_SWITCHES)
            for index, pin in enumerate(machine.UI_IN)
        ]
        for pin in self.inputs:
            setattr(self, pin.raw_pin.name, pin)
        self.uo_out3 = Pin(machine.Pin("uo_out3"), is_input=True)


class Port:
    value = 0xFF


class Project:
    def __init__(self, name: str) -> None:
        self.name = name

    def enable(self, force: bool = False) -> bool:
        require_root_folder()
        DemoBoard.is_project_enabled = force or self.name != UNSAFE_PROJECT
        return DemoBoard.is_project_enabled


class Shuttle:
    def __init__(self, pins: Pins) -> None:
        """The firmware reads the name once, from a ROM on the chip. That needs all eight inputs."""
        is_read = DemoboardDetect.CarrierPresent and not any(pin.is_input for pin in pins.inputs)
        self.run = "ttsky26d" if is_read else "unknown"

    def has(self, project: str) -> bool:
        return self.run != "unknown" and project in PROJECTS

    def get(self, project: str) -> Project:
        return Project(project)


class DemoBoard:
    # A test clears this for a clock that does not reach the chip.
    is_clock_connected = True
    is_project_enabled = False
    instance: "DemoBoard | None" = None

    def __init__(self) -> None:
        require_root_folder()
        self.pins, self.uio_oe_pico, self.auto_clocking_freq = Pins(), Port(), 0
        self.shuttle = Shuttle(self.pins)
        # The real config.ini sets this input high for the default project.
        write_ui_in_byte(1)

    @classmethod
    def get(cls) -> "DemoBoard":
        cls.instance = cls.instance or cls()
        return cls.instance

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "mode":
            self.pins = Pins()

    def clock_project_PWM(self, hz: int) -> None:
        assert self.uio_oe_pico.value == 0, "the board drives the Pmod's pins"
        self.auto_clocking_freq = hz
        wires.tell("clock", hz if self.is_clock_connected and self.is_project_enabled else 0)

    def reset_project(self, is_in_reset: bool) -> None:
        wires.tell("reset", int(is_in_reset))
