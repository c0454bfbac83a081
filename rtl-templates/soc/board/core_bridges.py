"""Joins the core, on its own clock, to the CPU's bus and to LiteDRAM.

The clock domain `core` is the core's. The domain `bridge` has the system's clock, and is reset
together with the core, since the core forgets its open bursts.
"""

from litedram.common import LiteDRAMNativePort
from litedram.frontend.axi import LiteDRAMAXI2Native
from litex.gen import LiteXModule
from litex.soc.interconnect import axi, stream, wishbone
from migen import ClockDomainsRenamer, If, Signal

# The bits of a register's number in the core's port.
REGISTER_BITS = 4
# The entries of a queue between the clocks: the fewest that LiteX allows, and enough to move a word
# in every cycle while the news of each takes about ten cycles to go there and back.
LEAST_DEPTH = 4
FULL_RATE_DEPTH = 16


def crossing(layout: object, to_core: bool, depth: int = LEAST_DEPTH) -> LiteXModule:
    """A queue from one clock to the other, with a register at its output."""
    domains = ("bridge", "core") if to_core else ("core", "bridge")
    return stream.ClockDomainCrossing(layout, *domains, depth=depth, buffered=True)


class RegisterBridge(LiteXModule):
    """`bus` is a Wishbone slave for the CPU, and `ports` are the core's Wishbone ports."""

    def __init__(self) -> None:
        self.bus = bus = wishbone.Interface(data_width=32, address_width=32, addressing="word")
        self.requests = crossing([("we", 1), ("adr", REGISTER_BITS), ("data", 32)], to_core=True)
        self.answers = crossing([("data", 32)], to_core=False)

        is_sent = Signal()
        self.sync.bridge += If(bus.ack, is_sent.eq(0)).Elif(bus.cyc & bus.stb, is_sent.eq(1))
        # One access is under way at a time, so neither queue is ever full.
        self.comb += [
            self.requests.sink.valid.eq(bus.cyc & bus.stb & ~is_sent),
            self.requests.sink.we.eq(bus.we),
            self.requests.sink.adr.eq(bus.adr),
            self.requests.sink.data.eq(bus.dat_w),
            self.answers.source.ready.eq(1),
            bus.ack.eq(self.answers.source.valid & is_sent),
            bus.dat_r.eq(self.answers.source.data),
        ]

        request = self.requests.source
        is_accepted = Signal()
        is_refused = Signal()
        self.comb += [
            request.ready.eq(is_accepted | is_refused),
            self.answers.sink.valid.eq(request.ready),
        ]
        self.ports = {
            "i_wb_cyc_i": request.valid,
            "i_wb_stb_i": request.valid,
            "i_wb_we_i": request.we,
            "i_wb_adr_i": request.adr,
            "i_wb_dat_i": request.data,
            "o_wb_dat_o": self.answers.sink.data,
            "o_wb_ack_o": is_accepted,
            "o_wb_err_o": is_refused,
        }


class MasterBridge(LiteXModule):
    """Gives one AXI master a port of LiteDRAM. The master's address 0 is the DRAM's first byte.

    `ports` are that master's, and their names start with `prefix`. The core's bursts are INCR, of
    full width, and whole multiples of 32 aligned bytes, so only their address and length matter.
    """

    def __init__(self, prefix: str, bus_bits: int, dram: LiteDRAMNativePort) -> None:
        address_bits = dram.address_width + (dram.data_width // 8).bit_length() - 1
        master = axi.AXIInterface(data_width=bus_bits, address_width=address_bits)
        self.ports: dict[str, object] = {}
        for channel in ("aw", "ar"):
            burst = getattr(master, channel)
            self.cross(burst, prefix + channel, {"addr": 32, "len": 8}, to_core=False)
            self.comb += [
                burst.burst.eq(axi.BURST_INCR),
                burst.size.eq((bus_bits // 8).bit_length() - 1),
            ]
        written = {"data": bus_bits, "strb": bus_bits // 8}
        self.cross(master.w, prefix + "w", written, to_core=False)
        self.cross(master.r, prefix + "r", {"data": bus_bits}, to_core=True)
        self.cross(master.b, prefix + "b", {"resp": 2}, to_core=True)
        self.ports |= {f"i_{prefix}{name}": 0 for name in ("rresp", "rid", "bid")}

        in_bridge = ClockDomainsRenamer("bridge")
        resized = axi.AXIInterface(data_width=dram.data_width, address_width=address_bits)
        self.converter = in_bridge(axi.AXIConverter(master, resized))
        port = LiteDRAMNativePort("both", dram.address_width, dram.data_width)
        self.frontend = in_bridge(LiteDRAMAXI2Native(resized, port))
        # Registers in both directions keep the frontend's adders out of the crossbar's paths.
        self.commands = in_bridge(stream.Buffer(port.cmd.description, pipe_ready=True))
        self.comb += [
            port.cmd.connect(self.commands.sink),
            self.commands.source.connect(dram.cmd),
            port.wdata.connect(dram.wdata),
            dram.rdata.connect(port.rdata),
        ]

    def cross(
        self, channel: stream.Endpoint, name: str, fields: dict[str, int], to_core: bool
    ) -> None:
        """Carries the `fields` of a channel, each of so many bits, between the two clocks."""
        has_data = "data" in fields
        depth = FULL_RATE_DEPTH if has_data else LEAST_DEPTH
        queue = crossing(list(fields.items()), to_core, depth)
        self.submodules += queue
        signals = ["valid", *fields, *(["last"] if has_data else [])]
        if to_core:
            self.comb += channel.connect(queue.sink, keep={"ready", *signals})
            self.ports |= {f"i_{name}{each}": getattr(queue.source, each) for each in signals}
            self.ports[f"o_{name}ready"] = queue.source.ready
        else:
            self.comb += queue.source.connect(channel, keep={"ready", *signals})
            self.ports |= {f"o_{name}{each}": getattr(queue.sink, each) for each in signals}
            self.ports[f"i_{name}ready"] = queue.sink.ready
