"""`write_soc.py OUT` writes the SoC that settings.json describes, with its firmware in its ROM.

OUT/rtl gets the SoC's and the CPU's Verilog. For a board, OUT/pins.lpf gets its constraints.
"""

import json
import logging
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import litex.soc
from board_parts import BOARDS, simulated
from litedram.init import get_sdram_phy_c_header
from litex.soc.integration import export
from litex.soc.integration.common import get_mem_data
from soc_design import Soc
from soc_settings import Settings

HERE = Path(__file__).resolve().parent
FIRMWARE = HERE / "firmware"
LITEX_SOFTWARE = Path(litex.soc.__file__).parent / "software"
CPU_HEADERS = Path(litex.soc.__file__).parent / "cores/cpu/vexriscv"
# LiteDRAM's own code starts and calibrates the DRAM. Its memory test is left out: the firmware
# reads back all that a host writes.
DRAM_SOURCES = [LITEX_SOFTWARE / "liblitedram" / name for name in ("sdram.c", "accessors.c")]
COMPILER_FLAGS = """-march=rv32im -misa-spec=2.2 -mabi=ilp32 -Os -flto -ffreestanding -nostdlib
    -fno-strict-aliasing -ffunction-sections -fdata-sections -Wl,--gc-sections
    -DSDRAM_TEST_DISABLE"""


def write_headers(soc: Soc, folder: Path) -> None:
    dram = soc.sdram.controller.settings
    csr_base = soc.mem_regions["csr"].origin
    files = {
        "csr.h": export.get_csr_header(soc.csr_regions, soc.constants, csr_base=csr_base),
        "mem.h": export.get_mem_header(soc.mem_regions),
        "soc.h": export.get_soc_header(soc.constants),
        "sdram_phy.h": get_sdram_phy_c_header(dram.phy, dram.timing, dram.geom),
        "regions.ld": export.get_linker_regions(soc.mem_regions),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def compile_firmware(link: str, out: Path) -> Path:
    """Gives the file of the ROM's bytes. `link` is the source for the board's link."""
    compiler = os.environ.get("RISCV_COMPILER", "riscv64-unknown-elf-gcc")
    names = ["start.S", "main.c", "model.c", "inbox.c", "support.c", "trainer_driver.c", link]
    sources = [FIRMWARE / name for name in names] + DRAM_SOURCES
    headers = [FIRMWARE / "libc", out, LITEX_SOFTWARE, LITEX_SOFTWARE / "include", CPU_HEADERS]
    program = out / "firmware.elf"
    arguments = [*COMPILER_FLAGS.split(), *(f"-I{folder}" for folder in headers), f"-L{out}"]
    arguments += [f"-T{FIRMWARE / 'link.ld'}", *map(str, sources), "-lgcc", f"-o{program}"]
    subprocess.run([compiler, *arguments], check=True)
    objcopy = subprocess.check_output([compiler, "-print-prog-name=objcopy"], text=True).strip()
    rom = out / "firmware.bin"
    subprocess.run([objcopy, "-O", "binary", program, rom], check=True)
    return rom


def write_verilog(soc: Soc, settings: Settings, out: Path) -> None:
    rtl = out / "rtl"
    shutil.rmtree(rtl, ignore_errors=True)
    rtl.mkdir()
    top = f"{settings.top}.v"
    if settings.is_simulated:
        design = soc.platform.get_verilog(soc, name=settings.top)
        for name, text in {top: design.main_source, **design.data_files}.items():
            (rtl / name).write_text(text)
    else:
        # This also writes scripts for the tools, which tapegrad runs in its own way.
        built = out / "gateware"
        shutil.rmtree(built, ignore_errors=True)
        soc.platform.build(soc, build_dir=str(built), build_name=settings.top, run=False)
        shutil.copy(built / f"{settings.top}.lpf", out / "pins.lpf")
        for path in [built / top, *built.glob("*.init")]:
            shutil.copy(path, rtl)
    # Without LiteX's dates, the same design always has the same text.
    (rtl / top).write_text(re.sub(r"(?m)^//.*\d\d:\d\d:\d\d.*\n", "", (rtl / top).read_text()))
    for source, *_ in soc.platform.sources:
        if Path(source).name != top:
            shutil.copy(source, rtl)


def main() -> None:
    logging.disable(logging.INFO)
    out = Path(sys.argv[1]).resolve()
    settings = Settings(**json.loads((HERE / "settings.json").read_text()))
    parts = BOARDS[settings.board](settings)
    soc = Soc(settings, simulated(parts) if settings.is_simulated else parts)
    soc.finalize()
    write_headers(soc, out / "generated")
    rom = compile_firmware("ethernet.c" if parts.has_ethernet else "serial.c", out)
    soc.init_rom("rom", get_mem_data(str(rom), endianness="little"))
    write_verilog(soc, settings, out)


if __name__ == "__main__":
    main()
