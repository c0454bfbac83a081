//! The units of a core that loads a square of each factor into buffers, and then multiplies them while the
//! bus is idle. It works with operands of any width.
//!
//! The *factors* are the two matrices that an instruction multiplies, and a *square* is `side` by `side`
//! elements of one.

mod buffers;
mod bursts;
mod counter;
mod walker;

use super::{
    bus::FetchInputs,
    tiling::{SharedUnits, TilingOutputs, TilingUnits},
};
use crate::{
    hdl::{Error, Module},
    isa::FixedChip,
};

/// The path of the data, for the header of the core's Verilog.
pub const DATA_FLOW: &str = "qspi -> buffers -> mac_array -> accumulators -> write_back -> buffers -> qspi";

pub struct BufferingUnits<'m> {
    walker: walker::Instance<'m>,
    bursts: bursts::Instance<'m>,
    buffers: buffers::Instance<'m>,
}

impl<'m> BufferingUnits<'m> {
    pub fn place(m: &'m Module, chip: &FixedChip) -> Result<Self, Error> {
        Ok(Self {
            walker: walker::walker(chip)?.place(m, "walker"),
            bursts: bursts::bursts(chip)?.place(m, "bursts"),
            buffers: buffers::buffers(chip)?.place(m, "buffers"),
        })
    }
}

impl<'m> TilingUnits<'m> for BufferingUnits<'m> {
    fn outputs(&self) -> TilingOutputs<'m> {
        let Self { walker, bursts, buffers } = self;
        TilingOutputs {
            indices: walker.indices,
            fetched: walker.fetched,
            accept: walker.accept,
            working: walker.working,
            phase_number: walker.phase_number,
            completes: walker.completes,
            resumes: walker.resumes,
            valid: walker.valid,
            mask: walker.mask,
            instruction: bursts.fetched.instruction,
            instruction_parity: bursts.fetched.instruction_parity,
            burst: bursts.burst,
            a: buffers.a,
            b: buffers.b,
            addend: buffers.addend,
            first: Some(walker.first),
            burst_data: Some(buffers.burst_data),
            reads_for_bus: None,
            is_high_plane: None,
            turn: None,
            bus_indices: None,
        }
    }

    fn connect_walker(&self, _: &FixedChip, SharedUnits { sequencer, accumulators, .. }: SharedUnits<'m>) {
        let Self { walker, bursts, .. } = self;
        walker.connect(walker::Inputs {
            instruction: bursts.fetched.instruction,
            running: sequencer.running,
            compute: sequencer.compute,
            advance: sequencer.advance,
            last_position: sequencer.last_position,
            line_loop: bursts.line_loop,
            line_moved: bursts.line_moved,
            moved: bursts.moved,
            multiplying: accumulators.multiplying,
        });
    }

    fn connect_bursts(&self, SharedUnits { host, qspi, sequencer, .. }: SharedUnits<'m>) {
        let Self { walker, bursts, .. } = self;
        bursts.connect(bursts::Inputs {
            fetching: walker.fetching,
            loading: walker.loading,
            storing: walker.storing,
            port: walker.port,
            indices: walker.indices,
            is_last_line: walker.is_last_line,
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

    fn connect_buffers(&self, chip: &FixedChip, SharedUnits { qspi, results, .. }: SharedUnits<'m>) {
        let Self { walker, bursts, buffers } = self;
        buffers.connect(buffers::Inputs {
            instruction: bursts.fetched.instruction,
            indices: walker.indices,
            issue: walker.issue,
            all_rows: (chip.rows > 1).then_some(walker.all_rows),
            valid: walker.valid,
            mask: walker.mask,
            storing: walker.storing,
            port: walker.port,
            line_loop: bursts.line_loop,
            column_loop: bursts.column_loop,
            burst_column: bursts.burst_column,
            plane: bursts.plane,
            byte_loads: bursts.byte_loads,
            read_data: qspi.read_data,
            result: results,
        });
    }
}
