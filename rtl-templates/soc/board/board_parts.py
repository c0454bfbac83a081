"""The parts of an SoC that touch a board's pins, and their stand-ins for a simulation.

A PHY is the logic that drives the pins of a DRAM or of a link. A CRG makes the clocks and their
resets. Pins, CRGs and the PHYs' settings are those of litex-boards' own files.
"""

from dataclasses import dataclass, field

from litedram.modules import MT41K256M16, MT48LC16M16, SDRAMModule
from litedram.phy import ECP5DDRPHY, HalfRateGENSDRPHY
from litedram.phy.model import SDRAMPHYModel
from liteeth.common import eth_phy_description
from liteeth.phy.ecp5rgmii import LiteEthPHYRGMII
from litex.build.generic_platform import GenericPlatform, Pins, Subsignal
from litex.build.sim import SimPlatform
from litex.gen import LiteXModule
from litex.soc.cores.uart import RS232PHY
from litex.soc.interconnect import stream
from litex_boards.platforms import lambdaconcept_ecpix5 as ecpix5_pins
from litex_boards.platforms import radiona_ulx3s as ulx3s_pins
from litex_boards.targets import lambdaconcept_ecpix5 as ecpix5_target
from litex_boards.targets import radiona_ulx3s as ulx3s_target
from migen import Cat, ClockDomain, ClockSignal, Constant, Instance, Module, Record, Signal
from soc_settings import Settings

LIGHTS = 3


class CoreClock(LiteXModule):
    """The core's clock, from a PLL of its own."""

    def __init__(self, pll: str, oscillator: Signal) -> None:
        # nextpnr reports a clock by any one of its names, and tapegrad looks for "core_clk" in it.
        self.clock = Signal(name="core_clk_from_pll")
        self.is_stable = Signal()
        ports = {"i_oscillator": oscillator, "o_fast": self.clock, "o_locked": self.is_stable}
        self.specials += Instance(pll, **ports)


@dataclass
class Parts:
    platform: GenericPlatform
    crg: Module
    core_clock: Module
    # High while the reset button is down.
    button: Signal
    # A bit for each LED, which is lit while the bit is high.
    lights: Signal
    dram: SDRAMModule
    dram_phy: Module
    link_phy: Module
    has_ethernet: bool
    # High while the CPU or a reset needs the core. Only a simulation looks at it.
    wakes_core: Signal = field(default_factory=Signal)


class WithoutButton:
    """A platform as a board's CRG sees it, with a reset button that is never pressed.

    The CRG would stop every clock at that button. The DRAM would then miss its refreshes, and
    could lose the copies of the weights.
    """

    def __init__(self, platform: GenericPlatform, button: str, released: int) -> None:
        self.platform = platform
        self.button = button
        self.released = released

    def request(self, name: str) -> object:
        return Constant(self.released) if name == self.button else self.platform.request(name)


def ulx3s(settings: Settings) -> Parts:
    platform = ulx3s_pins.Platform(device=f"LFE5U-{settings.device}")
    # At twice the system's clock, the SDRAM's 16 bits keep up with a bus of 32.
    rate = "1:2"
    hidden = WithoutButton(platform, "rst", released=0)
    crg = ulx3s_target._CRG(hidden, settings.system_hz, sdram_rate=rate)
    return Parts(
        platform=platform,
        crg=crg,
        core_clock=CoreClock(settings.core_pll, platform.lookup_request("clk25")),
        button=platform.request("rst"),
        lights=Cat(platform.request("user_led", led) for led in range(LIGHTS)),
        dram=MT48LC16M16(settings.system_hz, rate),
        dram_phy=HalfRateGENSDRPHY(platform.request("sdram"), settings.system_hz),
        link_phy=RS232PHY(platform.request("serial"), settings.system_hz, settings.baud),
        has_ethernet=False,
    )


def ecpix5(settings: Settings) -> Parts:
    platform = ecpix5_pins.Platform(device=settings.device)
    crg = ecpix5_target._CRG(WithoutButton(platform, "rst_n", released=1), settings.system_hz)
    dram_phy = ECP5DDRPHY(platform.request("ddram"), sys_clk_freq=settings.system_hz)
    crg.comb += [crg.stop.eq(dram_phy.init.stop), crg.reset.eq(dram_phy.init.reset)]
    # Each colour of an LED is lit while its pin is low.
    lights = Signal(LIGHTS)
    for led in range(LIGHTS):
        colours = platform.request("rgb_led", led)
        crg.comb += [colours.r.eq(1), colours.g.eq(~lights[led]), colours.b.eq(1)]
    clock_pins = platform.request("eth_clocks")
    return Parts(
        platform=platform,
        crg=crg,
        core_clock=CoreClock(settings.core_pll, platform.lookup_request("clk100")),
        button=~platform.request("rst_n"),
        lights=lights,
        dram=MT41K256M16(settings.system_hz, "1:2"),
        dram_phy=dram_phy,
        link_phy=LiteEthPHYRGMII(clock_pins, platform.request("eth"), rx_delay=0),
        has_ethernet=True,
    )


BOARDS = {"ulx3s": ulx3s, "ecpix5": ecpix5}


class SimulatedCrg(LiteXModule):
    def __init__(self, clock: Signal, reset: Signal) -> None:
        self.cd_sys = ClockDomain("sys")
        self.comb += [self.cd_sys.clk.eq(clock), self.cd_sys.rst.eq(reset)]


class SimulatedCoreClock(LiteXModule):
    def __init__(self, clock: Signal) -> None:
        self.clock = clock
        self.is_stable = Constant(1)


class SimulatedLink(LiteXModule):
    """Passes bytes to and from simulator.cpp. On Ethernet they are whole frames, as on the wire."""

    dw = 8
    # Tells LiteX that these clocks need no timing constraint.
    model = True

    def __init__(self, to_board: Record, from_board: Record, has_ethernet: bool) -> None:
        layout = eth_phy_description(self.dw) if has_ethernet else [("data", self.dw)]
        self.source = stream.Endpoint(layout)
        self.sink = stream.Endpoint(layout)
        for name in ("valid", "last", "data"):
            self.comb += getattr(self.source, name).eq(getattr(to_board, name))
            self.comb += getattr(from_board, name).eq(getattr(self.sink, name))
        self.comb += [to_board.ready.eq(self.source.ready), self.sink.ready.eq(1)]
        if has_ethernet:
            self.cd_eth_rx = ClockDomain("eth_rx")
            self.cd_eth_tx = ClockDomain("eth_tx")
            self.comb += [
                self.cd_eth_rx.clk.eq(ClockSignal()),
                self.cd_eth_tx.clk.eq(ClockSignal()),
            ]


def simulated(board: Parts) -> Parts:
    """The board's parts, with LiteDRAM's model in place of the DRAM and its PHY."""
    single_pins = ["system_clock", "core_clock", "power_on", "button", "wakes_core"]
    byte = [("valid", 1), ("last", 1), ("data", 8)]
    records = {"to_board": [*byte, ("ready", 1)], "from_board": byte}
    pins: list[tuple[object, ...]] = [(name, 0, Pins(1)) for name in single_pins]
    pins.append(("lights", 0, Pins(LIGHTS)))
    for name, fields in records.items():
        pins.append((name, 0, *(Subsignal(each, Pins(bits)) for each, bits in fields)))
    platform = SimPlatform("SIM", pins)
    request = platform.request
    # The model has the PHY's latencies, but no delays for the firmware to calibrate.
    board.dram_phy.settings.read_leveling = False
    return Parts(
        platform=platform,
        crg=SimulatedCrg(request("system_clock"), request("power_on")),
        core_clock=SimulatedCoreClock(request("core_clock")),
        button=request("button"),
        lights=request("lights"),
        dram=board.dram,
        dram_phy=SDRAMPHYModel(board.dram, settings=board.dram_phy.settings),
        link_phy=SimulatedLink(request("to_board"), request("from_board"), board.has_ethernet),
        has_ethernet=board.has_ethernet,
        wakes_core=request("wakes_core"),
    )
