"""The SoC: a VexRiscv, LiteDRAM, a link to the host, and the core. A simulation has the same one.

The reset button restarts the CPU and the core. The DRAM's controller and the link go on running,
so the DRAM keeps its contents.
"""

from board_parts import LIGHTS, Parts
from core_bridges import REGISTER_BITS, MasterBridge, RegisterBridge
from liteeth.mac.crc import LiteEthMACCRC32, LiteEthMACCRCEngine
from litex.gen import LiteXModule
from litex.soc.cores.uart import UART
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect.csr import CSRStorage
from migen import Cat, ClockDomain, ClockSignal, If, Instance, ResetInserter, ResetSignal, Signal
from migen.genlib.cdc import MultiReg
from soc_settings import Settings

# A block RAM holds 2 KB, and a large core leaves few. The ROM shrinks to fit the firmware.
ROM_BYTES = 24 * 1024
SRAM_BYTES = 4 * 1024
CORE_ADDRESS = 0x9000_0000
# A reset lasts until the DRAM's controller has surely finished the accesses that were under way.
RESET_CYCLES = 1023


class Checksum(LiteXModule):
    """zlib's CRC-32, a word at a time. `state` is the checksum so far, inverted."""

    def __init__(self) -> None:
        self.state = CSRStorage(32, write_from_dev=True, name="state")
        self.word = CSRStorage(32, name="word")
        self.engine = LiteEthMACCRCEngine(32, 32, LiteEthMACCRC32.polynom)
        # The engine numbers the state's bits from the other end.
        self.comb += [
            self.engine.data.eq(self.word.storage),
            self.engine.crc_prev.eq(self.state.storage[::-1]),
            self.state.dat_w.eq(self.engine.crc_next[::-1]),
            self.state.we.eq(self.word.re),
        ]


class Firmware(LiteXModule):
    """Registers for the firmware's own use. The reset button leaves them alone."""

    def __init__(self) -> None:
        self.is_dram_ready = CSRStorage(1, name="is_dram_ready")
        # The first LED is the core's.
        self.lights = CSRStorage(LIGHTS - 1, name="lights")


class Resets(LiteXModule):
    """The clock domains of the core and of its bridges, and the reset that they share."""

    def __init__(self, parts: Parts) -> None:
        self.cd_core = ClockDomain("core")
        self.cd_bridge = ClockDomain("bridge")
        self.is_resetting = Signal(reset=1)
        is_wanted = Signal()
        self.specials += MultiReg(parts.button | ~parts.core_clock.is_stable, is_wanted)
        cycles_left = Signal(max=RESET_CYCLES + 1, reset=RESET_CYCLES)
        self.sync += [
            If(cycles_left != 0, cycles_left.eq(cycles_left - 1)),
            If(is_wanted, cycles_left.eq(RESET_CYCLES)),
            self.is_resetting.eq(cycles_left != 0),
        ]
        self.comb += [
            self.cd_bridge.clk.eq(ClockSignal()),
            self.cd_bridge.rst.eq(self.is_resetting),
            self.cd_core.clk.eq(parts.core_clock.clock),
        ]
        self.specials += MultiReg(self.is_resetting, self.cd_core.rst, "core", reset=1)


class Soc(SoCCore):
    def __init__(self, settings: Settings, parts: Parts) -> None:
        self.crg = parts.crg
        super().__init__(
            parts.platform,
            settings.system_hz,
            cpu_type="vexriscv",
            integrated_rom_size=ROM_BYTES,
            integrated_sram_size=SRAM_BYTES,
            bus_timeout=None,
            with_uart=False,
            with_timer=False,
            with_ctrl=False,
        )
        self.core_clock = parts.core_clock
        self.resets = Resets(parts)
        self.checksum = Checksum()
        self.firmware = Firmware()
        self.add_dram(parts)
        self.add_link(parts)
        is_busy = self.add_core(settings)
        self.comb += [
            self.cpu.reset.eq(self.resets.is_resetting),
            parts.lights.eq(Cat(is_busy, self.firmware.lights.storage)),
            parts.wakes_core.eq(self.resets.is_resetting | self.registers.bus.cyc),
        ]

    def add_dram(self, parts: Parts) -> None:
        # LiteDRAM's software looks for the PHY's registers under this name.
        self.ddrphy = parts.dram_phy
        # A second cache would hold back writes that the core must see.
        self.add_sdram("sdram", phy=self.ddrphy, module=parts.dram, l2_cache_size=0)
        # Unless it is reset with the CPU, this bridge would wait for ever to finish a write.
        ResetInserter()(self.wishbone_bridge)
        self.comb += self.wishbone_bridge.reset.eq(self.resets.is_resetting)

    def add_link(self, parts: Parts) -> None:
        self.link_phy = parts.link_phy
        if parts.has_ethernet:
            # With 32 bits, most of the MAC runs on the system's clock and not at 125 MHz.
            self.add_ethernet(phy=self.link_phy, data_width=32, ntxslots=1, txslots_write_only=True)
        else:
            self.uart = UART(self.link_phy, rx_fifo_rx_we=True)
            # The firmware takes no interrupts, but LiteX needs an SoC to have one.
            self.irq.add("uart")

    def add_core(self, settings: Settings) -> Signal:
        """Gives the signal that is high while the core runs."""
        self.registers = RegisterBridge()
        region = SoCRegion(origin=CORE_ADDRESS, size=4 << REGISTER_BITS, cached=False)
        self.bus.add_slave("core", self.registers.bus, region)
        is_busy = Signal()
        ports = {"i_clk": ClockSignal("core"), "i_reset": ResetSignal("core"), "o_busy": is_busy}
        ports |= self.registers.ports
        for prefix in settings.masters:
            bridge = MasterBridge(prefix, settings.bus_bits, self.sdram.crossbar.get_port())
            self.add_module(name=f"{prefix}bridge", module=bridge)
            ports |= bridge.ports
        self.specials += Instance(settings.core, name="core", **ports)
        return is_busy
