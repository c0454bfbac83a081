"""Runs the image in this folder on an FPGA, over a serial port. It needs pyserial."""

import argparse
import os
import sys
import time

import serial
from driver import Driver, Image, Link, Problem
from registers import BAUD, CONTROL, WRITE_BIT

# The answers to this many bytes fit the buffers of a USB serial chip and its driver.
LONGEST_QUESTION = 512


class SerialLink(Link):
    """A UART: the chip answers each frame that reads, and no other."""

    def __init__(self, device: str) -> None:
        self.port = serial.Serial(device, BAUD, timeout=0.5)

    def reset(self) -> None:
        # An earlier host may have sent half a frame. Zero bytes finish that frame, and then form a
        # read of register 0. The answer to a read shows that the next byte starts a frame.
        self.port.flush()
        self.pause(2)
        self.port.reset_input_buffer()
        for _ in range(3):
            self.port.write(b"\0")
            if self.port.read(1):
                self.send(bytearray((WRITE_BIT | CONTROL, 0)))
                return
        raise Problem("no answer: is the bitstream loaded, and built for this board's oscillator?")

    def pause(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)

    def send(self, frames: bytearray) -> None:
        self.port.write(frames)

    def ask(self, frames: bytes) -> bytes:
        answers = b""
        for start in range(0, len(frames), LONGEST_QUESTION):
            question = frames[start : start + LONGEST_QUESTION]
            self.port.write(question)
            self.port.flush()
            answers += self.port.read(len(question) // 2)
            if 2 * len(answers) < start + len(question):
                raise Problem("the FPGA stopped answering: check the cable, and start again")
        return answers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", help="such as /dev/ttyUSB0")
    parser.add_argument(
        "--dump", help="where to write the weights [default: dump.bin, in the image]"
    )
    arguments = parser.parse_args()
    try:
        image = Image(os.path.dirname(os.path.abspath(__file__)))
        Driver(SerialLink(arguments.device), image).run(arguments.dump)
    except (Problem, OSError) as problem:
        sys.exit(f"error: {problem}")


if __name__ == "__main__":
    main()
