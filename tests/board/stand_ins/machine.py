"""MicroPython's pins and SPI, on the simulated board."""

import wires


class Pin:
    """A pad keeps its last level when it becomes an input, as an RP2350's may."""

    def __init__(self, name: str) -> None:
        self.name, self.level = name, 0

    def value(self, level: int) -> None:
        self.level = level
        if self.name == "ui_in0":
            wires.tell("select_n", level)


UI_IN = [Pin(f"ui_in{index}") for index in range(8)]


class SoftSPI:
    def __init__(self, *, baudrate: int, sck: Pin, mosi: Pin, miso: Pin) -> None:
        assert (sck.name, mosi.name, miso.name) == ("ui_in1", "ui_in2", "uo_out3")
        wires.tell("baud", baudrate)

    def write(self, data: "bytes | bytearray") -> None:
        wires.transfer(data)

    def write_readinto(self, data: bytes, answers: bytearray) -> None:
        answers[:] = wires.transfer(data)


class SPI(SoftSPI):
    def __init__(self, unit: int, *, baudrate: int, sck: Pin, mosi: Pin, miso: Pin) -> None:
        assert unit == 0
        super().__init__(baudrate=baudrate, sck=sck, mosi=mosi, miso=miso)
