"""Trains a tiny transformer through the chip's pins, and compares it with the golden model.

vectors.json holds the program, the first weights, the examples and the weights to expect.
"""

import json
from pathlib import Path

import cocotb
from cocotb.handle import HierarchyObject
from cocotb.triggers import FallingEdge, RisingEdge, Timer
from cocotb.types import LogicArray

VECTORS = json.loads((Path(__file__).parent / "vectors.json").read_text())
CLOCK_PS = VECTORS["clock_period_ps"]

ID, CONTROL, READ_DELAY, STEPS, SATURATIONS, ADDRESS, DATA = 0, 2, 3, 4, 6, 8, 11
SPI_COMMAND, QUAD_COMMAND = 12, 13
WRITE = 0x80
START, REWIND = 0b001, 0b100
DONE = 0b010
POLL_CYCLES, MOST_CYCLES = 1000, 2_000_000


class Host:
    """An SPI master at an eighth of the chip's clock."""

    def __init__(self, dut: HierarchyObject) -> None:
        self.dut = dut
        self.half_period = Timer(4 * CLOCK_PS, "ps")

    async def frame(self, command: int, data: int = 0) -> LogicArray:
        answer = ""
        for bit in f"{command:08b}{data:08b}":
            self.dut.host_mosi.value = int(bit)
            await self.half_period
            answer += str(self.dut.host_miso.value)
            self.dut.host_sck.value = 1
            await self.half_period
            self.dut.host_sck.value = 0
        return LogicArray(answer[8:])

    async def write(self, register: int, value: int, length: int = 1) -> None:
        for offset, byte in enumerate(value.to_bytes(length, "little")):
            await self.frame(WRITE | register + offset, byte)

    async def read(self, register: int, length: int = 1) -> int:
        answers = [await self.frame(register + offset) for offset in range(length)]
        return int.from_bytes(bytes(answer.to_unsigned() for answer in answers), "little")

    async def power_up(self) -> None:
        await Timer(10 * CLOCK_PS, "ps")
        await FallingEdge(self.dut.clk)
        self.dut.rst_n.value = 1
        self.dut.powered.value = 1
        self.dut.host_cs_n.value = 0
        if not VECTORS["has_pmod"]:
            await Timer(10 * CLOCK_PS, "ps")
            return
        await Timer(150_000_000 // CLOCK_PS * CLOCK_PS + CLOCK_PS, "ps")
        # Leave quad mode if the PSRAM is in it, reset it, and enter quad mode.
        await self.write(QUAD_COMMAND, 0xF5)
        for opcode in (0x66, 0x99, 0x35):
            await self.write(SPI_COMMAND, opcode)
        await self.write(READ_DELAY, 1)

    async def store(self, address: int, data: bytes) -> None:
        await self.write(ADDRESS, address, 3)
        for byte in data:
            await self.write(DATA, byte)

    async def fetch(self, address: int, length: int) -> list[LogicArray]:
        await self.write(ADDRESS, address, 3)
        # Each read gives the byte that the one before it fetched.
        return [await self.frame(DATA) for _ in range(length + 1)][1:]


async def watch_psram(dut: HierarchyObject) -> None:
    await RisingEdge(dut.breached)
    raise AssertionError("the chip broke one of the PSRAM's rules: see the line above")


@cocotb.test()
async def trains_as_the_golden_model_does(dut: HierarchyObject) -> None:
    cocotb.start_soon(watch_psram(dut))
    host = Host(dut)
    await host.power_up()
    assert await host.read(ID, 2) == VECTORS["chip_id"]

    for block in VECTORS["load"]:
        await host.store(block["address"], bytes.fromhex(block["bytes"]))
    await host.write(STEPS, VECTORS["steps"], 2)
    await host.write(CONTROL, START | REWIND)
    for _ in range(MOST_CYCLES // POLL_CYCLES):
        await Timer(POLL_CYCLES * CLOCK_PS, "ps")
        if not dut.busy.value:
            break
    assert await host.read(CONTROL) == DONE
    assert await host.read(SATURATIONS, 2) == VECTORS["saturations"]

    for block in VECTORS["expect"]:
        expected = bytes.fromhex(block["bytes"])
        actual = await host.fetch(block["address"], len(expected))
        assert actual == [LogicArray.from_unsigned(byte, 8) for byte in expected], block["tensor"]
