"""`soc.py CHIP IMAGE OUT` builds OUT/soc: a simulated VexRiscv and a trainer that share a DRAM.

CHIP is from `tapegrad generate`, and IMAGE from `tapegrad image`, both of trainer.toml.
"""

import subprocess
import sys
from pathlib import Path

from litedram.frontend.axi import LiteDRAMAXI2Native
from litedram.modules import MT48LC16M16
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.common import get_mem_data
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect import axi, wishbone
from migen import ClockSignal, Instance, ResetSignal

HERE = Path(__file__).resolve().parent
CLOCK_HZ = 50_000_000
REGISTERS, ROM_BYTES, SRAM_BYTES = 0x8000_0000, 0x20000, 0x2000
# Where the chip's memory starts in the DRAM.
OFFSET = 0x10_0000
STREAM = {"valid": 1, "ready": 1, "data": 8}
SERIAL = [
    Subsignal(f"{way}_{name}", Pins(STREAM[name])) for way in ("source", "sink") for name in STREAM
]
ADDRESS_CHANNEL = "valid ready addr len size burst lock cache prot id"
CHANNELS = {
    "aw": ADDRESS_CHANNEL,
    "w": "valid ready data strb last",
    "b": "valid ready resp id",
    "ar": ADDRESS_CHANNEL,
    "r": "valid ready data resp last id",
}


def add_trainer(soc: SoCCore) -> None:
    """The core's registers go on the system's bus, and its master on a port of LiteDRAM."""
    port = soc.sdram.crossbar.get_port()
    master = axi.AXIInterface(data_width=port.data_width, address_width=32, id_width=1)
    soc.trainer_dram = LiteDRAMAXI2Native(master, port, base_address=soc.mem_map["main_ram"])
    slave = wishbone.Interface(data_width=32, address_width=32, addressing="word")
    soc.bus.add_slave("trainer", slave, SoCRegion(origin=REGISTERS, size=64, cached=False))

    ports = {"i_clk": ClockSignal(), "i_reset": ResetSignal()}
    ports |= {f"i_wb_{name}_i": getattr(slave, name) for name in ("cyc", "stb", "we", "sel")}
    ports |= {"i_wb_adr_i": slave.adr[:4], "i_wb_dat_i": slave.dat_w, "o_wb_dat_o": slave.dat_r}
    ports |= {"o_wb_ack_o": slave.ack, "o_wb_err_o": slave.err}
    for channel, names in CHANNELS.items():
        for name in names.split():
            way = "i" if (name == "ready") != (channel in ("b", "r")) else "o"
            ports[f"{way}_m_axi_{channel}{name}"] = getattr(getattr(master, channel), name)
    soc.specials += Instance("trainer_wishbone_top", **ports)


def make_soc() -> SoCCore:
    platform = SimPlatform("SIM", [("sys_clk", 0, Pins(1)), ("serial", 0, *SERIAL)])
    soc = SoCCore(
        platform,
        CLOCK_HZ,
        cpu_type="vexriscv",
        uart_name="sim",
        integrated_rom_size=ROM_BYTES,
        integrated_sram_size=SRAM_BYTES,
    )
    soc.crg = CRG(platform.request("sys_clk"))
    module = MT48LC16M16(CLOCK_HZ, "1:1")
    soc.sdrphy = SDRAMPHYModel(module, data_width=32, clk_freq=CLOCK_HZ)
    soc.add_sdram("sdram", phy=soc.sdrphy, module=module, l2_cache_size=0)
    add_trainer(soc)
    soc.finalize()
    return soc


def compile_firmware(soc: SoCCore, chip: Path, image: Path, out: Path) -> Path:
    sram = soc.bus.regions["sram"].origin
    addresses = {
        "UART": soc.csr.regions["uart"].origin,
        "TRAINER": REGISTERS,
        "MEMORY": soc.mem_map["main_ram"] + OFFSET,
        "STACK": sram + SRAM_BYTES,
    }
    elf, binary = out / "firmware.elf", out / "firmware.bin"
    flags = f"-march=rv32im -mabi=ilp32 -std=c99 -O2 -ffreestanding -nostdlib -Wl,-e0,-Ttext=0,-Tbss={sram:x}"  # noqa: E501
    sources = [HERE / "start.S", HERE / "firmware.c", chip / "trainer_driver.c"]
    defines = [f"-D{name}={address:#x}" for name, address in addresses.items()]
    gcc = ["riscv64-unknown-elf-gcc", *flags.split(), "-fno-reorder-functions", *defines]
    includes = ["-msmall-data-limit=0", f"-I{chip}", f"-Wa,-I{image}"]
    subprocess.run([*gcc, *includes, *map(str, sources), "-lgcc", "-o", str(elf)], check=True)
    sections = ["-O", "binary", "-j", ".text", "-j", ".rodata"]
    subprocess.run(["riscv64-unknown-elf-objcopy", *sections, str(elf), str(binary)], check=True)
    return binary


def main() -> None:
    chip, image, out = (Path(argument).resolve() for argument in sys.argv[1:])
    out.mkdir(parents=True, exist_ok=True)
    soc = make_soc()
    firmware = compile_firmware(soc, chip, image, out)
    soc.init_rom("rom", get_mem_data(str(firmware), endianness="little"), auto_size=False)
    design = soc.platform.get_verilog(soc, name="sim")
    (out / "sim.v").write_text(design.main_source)
    for name, text in design.data_files.items():
        (out / name).write_text(text)
    sources = [source[0] for source in soc.platform.sources]
    sources += [*chip.glob("rtl/*.v"), chip / "bus/trainer_wishbone_top.v", HERE / "console.cpp"]
    flags = "--cc --exe --build -j 2 -O3 --no-timing -Wno-fatal -Wno-lint -Wno-style -Wno-COMBDLY -Wno-INITIALDLY --top-module sim"  # noqa: E501
    line = ["verilator", *flags.split(), "-o", "../soc", "sim.v", *map(str, sources)]
    subprocess.run(line, cwd=out, check=True, stdout=subprocess.DEVNULL)


if __name__ == "__main__":
    main()
