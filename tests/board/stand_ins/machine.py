"""MicroPython's SPI, on the simulated pins."""

import wires


class SoftSPI:
    def __init__(self, *, baudrate: int, sck: str, mosi: str, miso: str) -> None:
        assert (sck, mosi, miso) == ("ui_in1", "ui_in2", "uo_out3")
        wires.tell("baud", baudrate)

    def write(self, data: bytes) -> None:
        wires.transfer(data)

    def write_readinto(self, data: bytes, answers: bytearray) -> None:
        answers[:] = wires.transfer(data)


class SPI(SoftSPI):
    def __init__(self, unit: int, *, baudrate: int, sck: str, mosi: str, miso: str) -> None:
        assert unit == 0
        super().__init__(baudrate=baudrate, sck=sck, mosi=mosi, miso=miso)
