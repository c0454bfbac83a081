//! The AXI master. Every burst is a whole number of *granules*, which are 32 aligned bytes.
//!
//! Inside the core, an *address* counts granules from the start of the chip's memory. Its top bit says that it has
//! overflowed, which puts it beyond any limit.

mod address_channel;
pub mod reader;
pub mod writer;

use super::parts::bits::index_of;
use crate::{
    chip::bus_ports::AXI_ADDRESS,
    hdl::{BIT, Module, Signal, Type, bundle, concat, unsigned},
    isa::dense::{DenseCore, timing::LONGEST_BURST},
    numerics::mx::BLOCK_LENGTH,
};

pub const GRANULE_BYTES: usize = 32;
pub const GRANULE_BITS: u32 = u8::BITS * GRANULE_BYTES as u32;
/// The bits of a byte's address that number its granule.
pub const GRANULE_NUMBER: Type = unsigned(AXI_ADDRESS.bits() - GRANULE_BYTES.ilog2());
pub const ADDRESS: Type = unsigned(GRANULE_NUMBER.bits() + 1);
/// The place of a block's scale in its granule.
pub const SCALE_PLACE: Type = unsigned(BLOCK_LENGTH.ilog2());
const PAYLOAD: Type = unsigned(3);
/// A read's tag has the [`Payload`] in its low bits, and above it the place of the first scale that is wanted.
pub const READ_TAG_BITS: u32 = PAYLOAD.bits() + SCALE_PLACE.bits();
/// A write's tag says whether the burst is its instruction's last.
pub const WRITE_TAG_BITS: u32 = 1;

/// What a read is for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Payload {
    Instructions,
    Header,
    Ids,
    /// A load's halfwords, as they are.
    Halfwords,
    /// A load's blocks.
    Codes,
    /// The scales of the blocks that follow.
    Scales,
}

impl Payload {
    pub fn code(self, m: &Module) -> Signal<'_> {
        m.parameter(&super::parts::fields::variant_name("payload", &self), PAYLOAD, self as u8)
    }

    /// The tag of a read that is not of scales.
    pub fn tag(self, m: &Module) -> Signal<'_> {
        concat(&[m.constant(SCALE_PLACE, 0), self.code(m)])
    }
}

bundle! {
    /// Neighbouring granules that a unit asks to read or to write. The request stays until it is taken.
    Granules(most: usize, tag_bits: u32) {
        valid: BIT;
        /// It counts granules of 32 bytes from the start of the chip's memory.
        address: ADDRESS;
        /// The number of granules, minus 1.
        last: index_of(most);
        tag: unsigned(tag_bits);
    }
}

bundle! {
    /// The memory that the core may reach.
    MemorySpan() {
        /// The first granule, and the number of granules.
        base: GRANULE_NUMBER;
        limit: GRANULE_NUMBER;
        /// The run is ending, so no burst may start.
        is_closed: BIT;
    }
}

bundle! {
    /// What the sequencer learns of one direction of the bus.
    BusState() {
        /// No burst is open.
        is_quiet: BIT;
        /// The run must end with a fault.
        fails: BIT;
        /// The burst at `error_granule` has got an error response.
        has_error: BIT;
        error_granule: GRANULE_NUMBER;
    }
}

bundle! {
    /// A beat that has been read. Its taker cannot refuse it.
    ReadBeat(core: &DenseCore) {
        valid: BIT;
        data: unsigned(core.bus_bits);
        payload: PAYLOAD;
        first_scale: SCALE_PLACE;
        /// It ends its burst.
        is_last: BIT;
        is_error: BIT;
    }
}

impl<'m> ReadBeat<'m> {
    /// Whether there is a beat of this payload.
    pub fn brings(self, payload: Payload) -> Signal<'m> {
        self.valid & self.payload.eq(payload.code(self.valid.module()))
    }
}

pub fn beats_of_granule(core: &DenseCore) -> usize {
    GRANULE_BYTES / core.bus_bytes()
}

/// The most granules of a burst. No burst crosses a multiple of it, and so none crosses 4 KB.
pub fn longest_burst(core: &DenseCore) -> usize {
    LONGEST_BURST / beats_of_granule(core)
}

/// The address of the granule that holds a byte.
pub fn address_of(byte: Signal<'_>) -> Signal<'_> {
    byte.slice(GRANULE_BYTES.ilog2(), GRANULE_NUMBER.bits()).resize(ADDRESS.bits())
}

/// A wire with the sum of two addresses, which has overflowed if either has.
pub fn address_sum<'m>(name: &str, first: Signal<'m>, second: Signal<'m>) -> Signal<'m> {
    let m = first.module();
    let number = |address: Signal<'m>| address.resize(GRANULE_NUMBER.bits());
    let sum = m.wire(name, number(first).resize(ADDRESS.bits()) + number(second).resize(ADDRESS.bits()));
    concat(&[sum.msb() | first.msb() | second.msb(), number(sum)])
}

/// The number of a burst's last beat, from that of its last granule.
fn last_beat<'m>(core: &DenseCore, last_granule: Signal<'m>) -> Signal<'m> {
    match beats_of_granule(core).ilog2() {
        0 => last_granule,
        bits => concat(&[last_granule, !last_granule.module().constant(unsigned(bits), 0)]),
    }
}
