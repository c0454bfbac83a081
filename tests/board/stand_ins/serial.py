"""pyserial, on the simulated pins."""

import wires

# The host's rate is never quite the chip's.
RATE_ERROR = 1.02
ANSWER_MICROSECONDS = 30


class Serial:
    def __init__(self, device: str, baud: int, timeout: float) -> None:
        wires.tell("baud", round(baud * RATE_ERROR))
        self.waiting = b""

    def write(self, data: "bytes | bytearray") -> None:
        self.waiting += wires.transfer(data)

    def flush(self) -> None:
        pass

    def reset_input_buffer(self) -> None:
        wires.transfer(b"")
        self.waiting = b""

    def read(self, count: int) -> bytes:
        wires.tell("microseconds", ANSWER_MICROSECONDS)
        self.write(b"")
        answer, self.waiting = self.waiting[:count], self.waiting[count:]
        return answer
