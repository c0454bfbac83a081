"""`axi_buses.py CHIP IMAGE` tries a chip's AXI ports against cocotbext-axi, in Icarus."""

import os
import random
import sys
from binascii import crc32
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.handle import ArrayObject, HierarchyArrayObject, HierarchyObject
from cocotb.triggers import ClockCycles, RisingEdge, with_timeout
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam, AxiResp

ID, CONTROL, STEPS, BASE = 0, 4, 8, 24
START_AND_REWIND, ACKNOWLEDGE, DONE = 5, 16, 2
# The base is a multiple of 4,096 and of no larger power of two, so that the chip must add it.
FIRST_BYTE = 0x3000


def stall(*sides: Any) -> None:  # noqa: ANN401
    def pauses() -> Iterator[bool]:
        while True:
            yield random.random() < 0.3

    for side in sides:
        for channel in ("aw", "w", "b", "ar", "r"):
            if hasattr(side, channel + "_channel"):
                getattr(side, channel + "_channel").set_pause_generator(pauses())


def power_up(unit: Any) -> None:  # noqa: ANN401
    """Fills each RAM with noise, as in silicon. Otherwise a stored line's padding would be X."""
    for child in unit:
        if isinstance(child, HierarchyObject | HierarchyArrayObject):
            power_up(child)
        elif isinstance(child, ArrayObject) and unit._def_name == "tapegrad_ram":
            for word in child:
                word.value = random.getrandbits(len(word))


@cocotb.test()
async def trains_an_image(dut: Any) -> None:  # noqa: ANN401
    import driver

    image = driver.Image(os.environ["IMAGE"])
    dut.reset.value = 1
    Clock(dut.clk, 10, "ns").start()
    await ClockCycles(dut.clk, 4)
    host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi"), dut.clk, dut.reset)
    stall(host.write_if, host.read_if)
    ram = None
    if image.chip["memory"] == "axi":
        ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.reset, size=1 << 20)
        stall(ram.write_if, ram.read_if)
        power_up(dut)
    dut.reset.value = 0

    assert await host.read_word(ID) == image.chip["id"]
    await host.write_dword(STEPS, 0x1234)
    await host.write_byte(STEPS + 1, 0x56)
    await host.write_byte(CONTROL + 1, 0xFF)
    assert [await host.read_dword(register) for register in (STEPS, CONTROL)] == [0x5634, 0]
    if ram:
        await host.write_dword(BASE, FIRST_BYTE)
    else:
        address = image.chip["memory_address"]
        await host.write_dword(address, 0x0102)
        await host.write_byte(address, 0x77)
        assert await host.read_dword(address) == 0x0177
        refused = [await host.read(BASE, 4), await host.write(BASE, b"1")]
        assert [answer.resp for answer in refused] == [AxiResp.SLVERR] * 2

    line, checked = image.facts["loss"]["side"] * image.chip["element_bytes"], 0
    for name in ("load.bin", "train.bin", "check.bin"):
        for kind, first, length, expected, used, data in image.records(name):
            if kind == driver.WRITE:
                ram.write(FIRST_BYTE + first, data) if ram else await host.write(first, data)
            elif kind == driver.RUN:
                await host.write_dword(STEPS, first)
                await host.write_byte(CONTROL, START_AND_REWIND)
                await with_timeout(RisingEdge(dut.irq), 1, "ms")
                await host.write_byte(CONTROL, ACKNOWLEDGE)
                assert await host.read_dword(CONTROL) == DONE and not dut.irq.value
            elif kind == driver.READ and ram:
                found = ram.read(FIRST_BYTE + first, length)
                kept = bytes(byte * (place % line < used) for place, byte in enumerate(found))
                assert crc32(kept) == expected
                checked += 1
    assert checked or not ram


if __name__ == "__main__":
    chip, folder = (Path(argument).resolve() for argument in sys.argv[1:])
    sys.path.append(str(folder))
    runner, top = get_runner("icarus"), "tapegrad_axi_lite_top"
    sources = [*chip.glob("rtl/*.v"), *chip.glob("bus/*.v")]
    runner.build(sources=sources, hdl_toplevel=top, timescale=("1ns", "1ps"), always=True)
    results = runner.test(
        test_module="axi_buses",
        hdl_toplevel=top,
        seed=1,
        extra_env={"IMAGE": str(folder), "COCOTB_LOG_LEVEL": "ERROR"},
    )
    sys.exit(get_results(results) != (1, 0))
