"""Talks to the simulated board of board.cpp, through two named pipes in the working folder."""

from binascii import hexlify, unhexlify

_commands = open("commands", "wb", buffering=0)
_answers = open("answers", "rb")


def tell(command: str, argument: "int | str") -> bytes:
    _commands.write(f"{command} {argument}\n".encode())
    answer = _answers.readline()
    if not answer.startswith(b"ok "):
        raise RuntimeError("the board: " + answer.decode())
    return unhexlify(answer[3:].strip())


def transfer(data: "bytes | bytearray") -> bytes:
    """Sends bytes, and gives those that have come back since the last transfer."""
    return tell("transfer", hexlify(data).decode())


def sleep(seconds: float) -> None:
    """Takes the place of `time.sleep`: it lets simulated time pass."""
    tell("microseconds", round(seconds * 1e6))
