//! An AXI address channel, with the check of the host's limit and the list of open bursts.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::index_of,
            counters::pulse,
            fifo::{Fifo, FifoShape},
        },
    },
    GRANULE_BYTES, GRANULE_NUMBER, Granules, MemorySpan, last_beat, longest_burst,
};
use crate::{
    chip::bus_ports::AxiAddress,
    hdl::{BIT, Error, concat, ports, unsigned},
    isa::dense::{
        DenseCore,
        timing::{LONGEST_BURST, OPEN_BURSTS},
    },
};

/// AXI's code for a burst whose address grows with each beat.
const INCREMENTING: i128 = 1;
/// AXI's code for normal memory that is not cached, and whose accesses may be buffered.
const BUFFERABLE: i128 = 0b0011;
/// The same, but only the memory itself may answer a write. Another core's read then finds what was written.
const UNBUFFERED: i128 = 0b0010;

ports! {
    parameters(core: &DenseCore, tag_bits: u32);
    inputs span: MemorySpan();
    inputs burst: Granules(longest_burst(core), tag_bits), prefix "burst_";
    /// `burst` is taken in this cycle, if it is valid.
    output is_ready: BIT;
    /// A burst goes out in the next cycle. From then on it must be completed.
    output opens: BIT;
    output last_beat: index_of(LONGEST_BURST);
    /// The oldest open burst has had its last response.
    input closes: BIT;
    output oldest_tag: unsigned(tag_bits);
    output oldest_granule: GRANULE_NUMBER;
    /// No burst is open.
    output is_quiet: BIT;
    /// A burst would reach the limit. It never goes out, and nor does any later one.
    output is_refused: BIT;
    outputs address: AxiAddress(), prefix "axi_";
    input axi_ready: BIT;
}

/// `role` is `read` or `write`.
pub fn address_channel(plan: Blueprint, role: &str, tag_bits: u32) -> Result<Unit, Error> {
    let m = plan.module(
        &format!("{role}_addresses"),
        "An AXI address channel. It takes a burst at most every third cycle, checks it against the host's limit, \
         and keeps its tag until its last response. Every burst has the same AXI ID, so the responses come in order.",
    );
    let ports = Ports::declare(&m, plan.core, tag_bits);
    let Ports { span, burst, .. } = ports;
    let is_held = m.register_reset("is_held", BIT, 0);
    let takes = m.wire("takes", burst.valid & !is_held);
    let address = m.delay_when("held_address", takes, burst.address);
    let last = m.delay_when("held_last", takes, burst.last);
    let tag = m.delay_when("held_tag", takes, burst.tag);

    m.comment(
        "A burst crosses no multiple of the longest burst, so this sum has no carry into its high bits.",
    );
    let final_granule = m.wire("final_granule", address.with_low_bits(address.resize(last.bits()) + last));
    let is_within = m.delay_when("is_within", is_held, final_granule.lt(span.limit.resize(address.bits())));
    let granule = m.delay_when("granule", is_held, span.base + address.resize(GRANULE_NUMBER.bits()));
    let shape = FifoShape { depth: OPEN_BURSTS, ..FifoShape::SHORT };
    let open = Fifo::place(plan, &format!("open_{role}"), shape, concat(&[granule, tag]))?;
    let is_checked = m.register_reset("is_checked", BIT, 0);
    let valid = m.register_reset("axi_valid", BIT, 0);
    let opens = ports.opens.drive(is_checked & is_within & !valid & open.has_room & !span.is_closed);
    is_held.next(takes | (is_held & !opens));
    is_checked.next(is_held & !opens);
    valid.next(opens | (valid & !ports.axi_ready));
    open.connect(opens, ports.closes);

    let last_beat = ports.last_beat.drive(last_beat(plan.core, last));
    ports.address.drive(AxiAddress {
        valid,
        addr: m.delay_when("axi_addr", opens, granule.shifted_up(GRANULE_BYTES.ilog2())),
        len: m.delay_when("axi_len", opens, last_beat.resize(8)),
        id: m.low(),
        size: m.constant(unsigned(3), plan.core.bus_bytes().ilog2().into()),
        burst: m.constant(unsigned(2), INCREMENTING),
        lock: m.low(),
        cache: m.constant(unsigned(4), if plan.has_peers() { UNBUFFERED } else { BUFFERABLE }),
        prot: m.constant(unsigned(3), 0),
    });
    ports.is_ready.drive(!is_held);
    ports.oldest_tag.drive(open.head.resize(tag_bits));
    ports.oldest_granule.drive(open.head.slice(tag_bits, GRANULE_NUMBER.bits()));
    m.comment("`axi_valid` covers the cycle in which a new burst has not yet reached the head of the queue.");
    ports.is_quiet.drive(!valid & !open.has_head);
    ports.is_refused.drive(pulse("is_refused", is_checked & !is_within));
    ports.finish()
}
