//! The three write channels, which only the store unit uses.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::index_of,
            counters::pulse,
            fifo::{Fifo, FifoShape},
        },
    },
    BusState, Granules, MemorySpan, WRITE_TAG_BITS,
    address_channel::{self, address_channel},
    longest_burst,
};
use crate::{
    chip::bus_ports::{AxiAddress, AxiWriteAnswer, AxiWriteData},
    hdl::{BIT, Error, concat, ports, unsigned},
    isa::dense::{
        DenseCore,
        timing::{LONGEST_BURST, OPEN_BURSTS},
    },
};

ports! {
    parameters(core: &DenseCore);
    inputs span: MemorySpan();
    inputs burst: Granules(longest_burst(core), WRITE_TAG_BITS), prefix "burst_";
    output takes_burst: BIT;
    /// The data of the bursts, in their order.
    input has_beat: BIT;
    input beat: unsigned(core.bus_bits);
    output takes_beat: BIT;
    /// The last burst of an instruction has had its response.
    output is_stored: BIT;
    outputs state: BusState();
    inputs answer: AxiWriteAnswer(), prefix "m_axi_";
    outputs address: AxiAddress(), prefix "m_axi_aw";
    outputs data: AxiWriteData(core.bus_bits), prefix "m_axi_";
}

pub fn writer(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "writer",
        "The AXI master's write channels. A burst's data may go once its address has passed the check of the limit, \
         and does not wait for the slave to take that address.",
    );
    let ports = Ports::declare(&m, plan.core);
    let answer = ports.answer;
    m.leave_unread(answer.bid);
    let addresses = address_channel(plan, "write", WRITE_TAG_BITS)?.place(&m, "addresses");
    ports.takes_burst.drive(addresses.is_ready & ports.burst.valid);

    m.comment(
        "The open bursts that still lack data. They are no more than all open bursts, so they have room.",
    );
    let shape = FifoShape { depth: OPEN_BURSTS, ..FifoShape::SHORT };
    let unfilled = Fifo::place(plan, "last_beat", shape, addresses.last_beat)?;
    let number = m.register_reset("number", index_of(LONGEST_BURST), 0);
    let is_last = m.wire("is_last", number.eq(unfilled.head));
    let outgoing = Fifo::place(plan, "write_beat", FifoShape::SHORT, concat(&[is_last, ports.beat]))?;
    let takes_beat = ports.takes_beat.drive(ports.has_beat & unfilled.has_head & outgoing.has_room);
    number.set_when(takes_beat, is_last.mux(0, number + 1));
    unfilled.connect(addresses.opens, takes_beat & is_last);
    outgoing.connect(takes_beat, outgoing.has_head & answer.wready);
    ports.data.drive(AxiWriteData {
        wvalid: outgoing.has_head,
        wdata: outgoing.head.resize(plan.core.bus_bits),
        wstrb: !m.constant(unsigned(plan.core.bus_bytes() as u32), 0),
        wlast: outgoing.head.msb(),
        bready: m.high(),
    });

    let is_answered = pulse("is_answered", answer.bvalid);
    let has_error = pulse("has_error", answer.bvalid & answer.bresp.msb());
    addresses.connect(address_channel::Inputs {
        span: ports.span,
        burst: ports.burst,
        closes: is_answered,
        axi_ready: answer.awready,
    });
    ports.is_stored.drive(pulse("is_stored", is_answered & addresses.oldest_tag));
    ports.state.drive(BusState {
        is_quiet: addresses.is_quiet,
        fails: addresses.is_refused | has_error,
        has_error,
        error_granule: addresses.oldest_granule,
    });
    ports.address.drive(addresses.address);
    ports.finish()
}
