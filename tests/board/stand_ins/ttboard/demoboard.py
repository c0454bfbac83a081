"""What the driver uses of the demo board's firmware, on the simulated pins."""

import machine
import wires


class Pin:
    def __init__(self, name: str, is_input: bool = False) -> None:
        self.raw_pin, self.is_input = machine.Pin(name), is_input


class Pins:
    ui_in0, ui_in1, ui_in2 = Pin("ui_in0"), Pin("ui_in1"), Pin("ui_in2")
    uo_out3 = Pin("uo_out3", is_input=True)


class Port:
    value = 0xFF


class Shuttle:
    def has(self, project: str) -> bool:
        return project == "tt_um_tapegrad"

    def get(self, project: str) -> "Shuttle":
        return self

    def enable(self) -> None:
        pass


class DemoBoard:
    # A test clears this for a clock that does not reach the chip.
    is_clock_connected = True
    pins, shuttle, uio_oe_pico = Pins(), Shuttle(), Port()
    mode = auto_clocking_freq = 0

    @classmethod
    def get(cls) -> "DemoBoard":
        return cls()

    def clock_project_PWM(self, hz: int) -> None:
        assert self.uio_oe_pico.value == 0, "the board drives the Pmod's pins"
        self.auto_clocking_freq = hz
        wires.tell("clock", hz if self.is_clock_connected else 0)

    def reset_project(self, is_in_reset: bool) -> None:
        wires.tell("reset", int(is_in_reset))
