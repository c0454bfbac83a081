//! What the rest of the core sees of the three units that work through the tiles: the walker, the bursts and
//! the buffers. `blocks` and `streams` each have their own three.
//!
//! A *tile* is a part of the ranges of an instruction's row, lane and depth loops that the chip works on at
//! once. The *walker* runs those loops, the *bursts* unit asks the bus for their operands, and the *buffers*
//! hold them. A core that *streams* uses bytes as they arrive from the bus, and a *compact* one is the
//! smallest such core.

use super::{accumulators, bus::BurstRequest, host, qspi};
use crate::{
    chip::{indices::Indices, sequencer},
    hdl::Signal,
    isa::FixedChip,
};

/// A walker, its bursts and its buffers, placed in the core.
pub trait TilingUnits<'m> {
    fn outputs(&self) -> TilingOutputs<'m>;

    fn connect_walker(&self, chip: &FixedChip, shared: SharedUnits<'m>);

    fn connect_bursts(&self, shared: SharedUnits<'m>);

    fn connect_buffers(&self, chip: &FixedChip, shared: SharedUnits<'m>);
}

/// The units that every PSRAM core has, whose outputs the tiling units read.
#[derive(Clone, Copy)]
pub struct SharedUnits<'m> {
    pub host: host::Instance<'m>,
    pub qspi: qspi::Instance<'m>,
    pub sequencer: sequencer::Instance<'m>,
    pub accumulators: accumulators::Instance<'m>,
    /// The output of write-back.
    pub results: Signal<'m>,
}

/// The outputs that the shared units read. Each is described where its unit declares it.
#[derive(Clone, Copy)]
pub struct TilingOutputs<'m> {
    // From the walker.
    pub indices: Indices<'m>,
    pub fetched: Signal<'m>,
    pub accept: Signal<'m>,
    pub working: Signal<'m>,
    pub phase_number: Signal<'m>,
    pub completes: Signal<'m>,
    pub resumes: Signal<'m>,
    pub valid: Signal<'m>,
    pub mask: Signal<'m>,
    // From the bursts.
    pub instruction: Signal<'m>,
    pub instruction_parity: Signal<'m>,
    pub burst: BurstRequest<'m>,
    // From the buffers.
    pub a: Signal<'m>,
    pub b: Signal<'m>,
    pub addend: Signal<'m>,
    // Only a core that does not stream has these.
    pub first: Option<Signal<'m>>,
    pub burst_data: Option<Signal<'m>>,
    // Only a core that streams has these. It has `turn` if it is compact, and otherwise `bus_indices`.
    pub reads_for_bus: Option<Signal<'m>>,
    pub is_high_plane: Option<Signal<'m>>,
    pub turn: Option<Signal<'m>>,
    pub bus_indices: Option<Indices<'m>>,
}
