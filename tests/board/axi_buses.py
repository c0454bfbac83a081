"""`axi_buses.py CHIP [IMAGE]` tries a chip's AXI ports against cocotbext-axi, in Icarus.

A chip with on-chip RAM trains IMAGE. A chip with an AXI master runs the vectors of its own bench.
"""

import os
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import cocotb
from cocotb.clock import Clock
from cocotb.handle import ArrayObject, HierarchyArrayObject, HierarchyObject
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotb_tools.runner import get_runner
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam, AxiResp

ID, CONTROL, STEPS, BASE = 0, 4, 8, 24
START_AND_REWIND, ACKNOWLEDGE, DONE = 5, 16, 2


def stall(*sides: Any) -> None:  # noqa: ANN401
    def pauses() -> Iterator[bool]:
        while True:
            yield random.random() < 0.3

    for side in sides:
        for channel in ("aw", "w", "b", "ar", "r"):
            if hasattr(side, channel + "_channel"):
                getattr(side, channel + "_channel").set_pause_generator(pauses())


def power_up(unit: Any) -> None:  # noqa: ANN401
    """Fills each RAM with noise, as in silicon."""
    for child in unit:
        if isinstance(child, HierarchyObject | HierarchyArrayObject):
            power_up(child)
        elif isinstance(child, ArrayObject) and unit._def_name.endswith("_ram"):
            for word in child:
                word.value = random.getrandbits(len(word))


async def reset(dut: Any) -> AxiLiteMaster:  # noqa: ANN401
    """Starts the clock, and gives the host's bus. The chip is still held in reset."""
    dut.reset.value = 1
    Clock(dut.clk, 10, "ns").start()
    await ClockCycles(dut.clk, 4)
    host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.reset)
    stall(host.write_if, host.read_if)
    return host


@cocotb.test()
async def trains_an_image(dut: Any) -> None:  # noqa: ANN401
    import driver

    image = driver.Image(os.environ["SOURCE"])
    host = await reset(dut)
    dut.reset.value = 0

    assert await host.read_word(ID) == image.chip["id"]
    await host.write_dword(STEPS, 0x1234)
    await host.write_byte(STEPS + 1, 0x56)
    await host.write_byte(CONTROL + 1, 0xFF)
    assert [await host.read_dword(register) for register in (STEPS, CONTROL)] == [0x5634, 0]
    address = image.chip["memory_address"]
    await host.write_dword(address, 0x0102)
    await host.write_byte(address, 0x77)
    assert await host.read_dword(address) == 0x0177
    refused = [await host.read(BASE, 4), await host.write(BASE, b"1")]
    assert [answer.resp for answer in refused] == [AxiResp.SLVERR] * 2

    for name in ("load.bin", "train.bin"):
        for kind, first, _, _, _, data in image.records(name):
            if kind == driver.WRITE:
                await host.write(first, data)
            elif kind == driver.RUN:
                await host.write_dword(STEPS, first)
                await host.write_byte(CONTROL, START_AND_REWIND)
                await with_timeout(RisingEdge(dut.irq), 1, "ms")
                await host.write_byte(CONTROL, ACKNOWLEDGE)
                assert await host.read_dword(CONTROL) == DONE and not dut.irq.value


@cocotb.test()
async def runs_the_vectors(dut: Any) -> None:  # noqa: ANN401
    """The top of the bench's Verilog describes each command."""
    host = await reset(dut)
    ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.reset, size=1 << 32)
    stall(ram.write_if, ram.read_if)
    power_up(dut)
    dut.reset.value = 0

    words_compared = 0
    lines = iter(Path(os.environ["SOURCE"]).read_text().splitlines())
    for line in lines:
        command, *numbers = line.split()
        first, second = (int(number, 16) for number in numbers)
        words = [int(next(lines), 16) for _ in range(second)] if command in "wrsm" else []
        if command == "w":
            await host.write_dwords(4 * first, words)
        elif command == "r":
            assert await host.read_dwords(4 * first, second) == words, line
        elif command == "s":
            ram.write_dwords(await host.read_dword(BASE) + 4 * first, words)
        elif command == "m":
            assert ram.read_dwords(await host.read_dword(BASE) + 4 * first, second) == words, line
            words_compared += second
        elif command == "u" and not dut.irq.value:
            await with_timeout(RisingEdge(dut.irq), 10 * first, "ns")
        elif command == "p":
            assert [dut.busy.value, dut.irq.value] == [first, second], line
    assert words_compared


if __name__ == "__main__":
    chip, *images = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.path.extend(map(str, images))
    source = images[0] if images else chip / "bench/tapegrad_vectors.txt"
    runner, top = get_runner("icarus"), "tapegrad_axi_lite_top"
    sources = [*chip.glob("rtl/*.v"), *chip.glob("bus/*.v")]
    runner.build(sources=sources, hdl_toplevel=top, timescale=("1ns", "1ps"), always=True)
    results = runner.test(
        test_module="axi_buses",
        testcase="trains_an_image" if images else "runs_the_vectors",
        hdl_toplevel=top,
        seed=1,
        extra_env={"SOURCE": str(source), "COCOTB_LOG_LEVEL": "ERROR"},
    )
    # A test that passed has no element that says `skipped` or `failure`.
    passed = [case for case in ElementTree.parse(results).iter("testcase") if len(case) == 0]
    sys.exit(len(passed) != 1)
