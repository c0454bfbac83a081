//! The units of a core that buffers only `a`.
//!
//! `b` and the addend *stream*: the core works on each of their bytes as it arrives from the bus. Each result
//! takes the place of its sum in the accumulators.
//!
//! An instruction sums products of the *factors* `a` and `b`, and adds an *addend*, such as a bias. A *tile*
//! is a part of the ranges of an instruction's row, lane and depth loops that the chip works on at once. An
//! operand's part of it lies in a *square* of `side` by `side` elements. A *compact* core is the smallest
//! kind, with one multiplier.

mod buffers;
mod bursts;
mod counter;
mod walker;

use super::{
    bus::FetchInputs,
    tiling::{SharedUnits, TilingOutputs, TilingUnits},
};
use crate::{
    hdl::{Error, Module, bundle, unsigned},
    isa::FixedChip,
};

/// The path of the data, for the header of the core's Verilog.
pub const DATA_FLOW: &str =
    "qspi -> buffers -> mac_array <-> accumulators <-> write_back;  accumulators -> qspi";

bundle! {
    /// The part of its square that the operand on the bus has in the current tile.
    SquareBounds(chip: &FixedChip) {
        first_line: unsigned(chip.side_bits());
        last_line: unsigned(chip.side_bits());
        first_column: unsigned(chip.side_bits());
        last_column: unsigned(chip.side_bits());
    }
}

pub struct StreamingUnits<'m> {
    walker: walker::Instance<'m>,
    bursts: bursts::Instance<'m>,
    buffers: buffers::Instance<'m>,
}

impl<'m> StreamingUnits<'m> {
    pub fn place(m: &'m Module, chip: &FixedChip) -> Result<Self, Error> {
        Ok(Self {
            walker: walker::walker(chip)?.place(m, "walker"),
            bursts: bursts::bursts(chip)?.place(m, "bursts"),
            buffers: buffers::buffers(chip)?.place(m, "buffers"),
        })
    }
}

impl<'m> TilingUnits<'m> for StreamingUnits<'m> {
    fn outputs(&self) -> TilingOutputs<'m> {
        let Self { walker, bursts, buffers } = self;
        TilingOutputs {
            indices: walker.indices,
            fetched: walker.fetched,
            accept: walker.accept,
            working: walker.working,
            phase_number: walker.phase_number,
            // Every product returns its sum to the accumulators.
            completes: walker.issue,
            resumes: walker.resumes,
            valid: walker.valid,
            mask: walker.mask,
            instruction: bursts.fetched.instruction,
            instruction_parity: bursts.fetched.instruction_parity,
            burst: bursts.burst,
            a: buffers.a,
            b: buffers.b,
            addend: buffers.addend,
            first: None,
            burst_data: None,
            // A compact core does not round results during their store. So the bus has the accumulators for
            // the whole store, and the walker's own indices follow the bus.
            reads_for_bus: Some(walker.reads_for_bus.unwrap_or(walker.storing)),
            bus_indices: walker.reads_for_bus.map(|_| walker.bus_indices()),
            is_high_plane: Some(bursts.is_high_plane),
            turn: walker.turn,
        }
    }

    fn connect_walker(
        &self,
        chip: &FixedChip,
        SharedUnits { qspi, sequencer, accumulators, .. }: SharedUnits<'m>,
    ) {
        let Self { walker, bursts, .. } = self;
        walker.connect(walker::Inputs {
            instruction: bursts.fetched.instruction,
            running: sequencer.running,
            compute: sequencer.compute,
            advance: sequencer.advance,
            last_position: sequencer.last_position,
            byte_streams: bursts.byte_streams,
            moved: bursts.moved,
            multiplying: accumulators.multiplying,
            line_loop: bursts.line_loop,
            column_loop: bursts.column_loop,
            burst_line: bursts.burst_line,
            burst_column: bursts.burst_column,
            sck: (!chip.machine().is_compact()).then_some(qspi.pins.sck),
        });
    }

    fn connect_bursts(&self, SharedUnits { host, qspi, sequencer, .. }: SharedUnits<'m>) {
        let Self { walker, bursts, .. } = self;
        bursts.connect(bursts::Inputs {
            fetching: walker.fetching,
            loading: walker.loading,
            streaming: walker.streaming,
            storing: walker.storing,
            port: walker.port,
            indices: walker.bus_indices(),
            bounds: walker.bounds,
            slot: sequencer.slot,
            byte_moves: qspi.advance,
            burst_done: qspi.done,
            short_bursts: host.short_bursts,
            fetch: FetchInputs {
                read_data: qspi.read_data,
                newest: sequencer.newest,
                last_position: sequencer.last_position,
            },
            counter: sequencer.counter,
        });
    }

    fn connect_buffers(&self, _: &FixedChip, SharedUnits { qspi, .. }: SharedUnits<'m>) {
        let Self { walker, bursts, buffers } = self;
        buffers.connect(buffers::Inputs {
            instruction: bursts.fetched.instruction,
            indices: walker.indices,
            port: walker.port,
            burst_line: bursts.burst_line,
            burst_column: bursts.burst_column,
            byte_is_kept: bursts.byte_is_kept,
            byte_streams: bursts.byte_streams,
            all_rows: walker.all_rows,
            read_data: qspi.read_data,
            square: walker.square,
        });
    }
}
