//! How long each instruction takes when it has the scratchpad's ports to itself, and how much it uses them.

use crate::isa::dense::{
    DenseCore, Multiply, Operation, Transfer,
    timing::{LOAD_LATENCY, STORE_LATENCY, VECTOR_LATENCY, WAIT},
};

/// The cycles from a request on the bus to its data, which `estimate` assumes.
pub const ROUND_TRIP: u64 = 40;
/// A control instruction reads a slot's header, or the instruction that it jumps to.
pub const CONTROL_CYCLES: usize = ROUND_TRIP as usize + LOAD_LATENCY;
/// The cycles that an instruction with an empty loop spends at the head of its queue.
const SKIP: usize = 2;
/// A load from a table reads so many ids in one request.
const IDS_AT_ONCE: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// The cycles until its unit can start the next instruction.
    pub busy: u64,
    /// The further cycles until an instruction that waits for it can start.
    pub latency: u64,
    /// The cycles in which it uses the scratchpad's read port, and its write port.
    pub reads: u64,
    pub writes: u64,
}

impl Timing {
    /// For an example of `length` tokens.
    pub fn of(core: &DenseCore, operation: &Operation, length: usize) -> Self {
        let round_trip = ROUND_TRIP as usize;
        let loops = match operation {
            Operation::Load(transfer) | Operation::Store(transfer) => &[transfer.rows][..],
            Operation::Multiply(multiply) => &[multiply.rows, multiply.columns, multiply.depth],
            Operation::Vector(vector) => &[vector.outer, vector.inner],
            Operation::Control(_) => &[],
        };
        if loops.iter().any(|each| each.turns(length) == 0) {
            return Self::new(SKIP, 0, 0, 0);
        }
        let accesses = |transfer: &Transfer| {
            transfer.rows.turns(length) * transfer.halfwords.div_ceil(core.access_halfwords())
        };
        match operation {
            Operation::Load(load) => {
                let latency = round_trip + LOAD_LATENCY;
                let requests_for_ids = load.ids.map_or(0, |_| load.rows.turns(length).div_ceil(IDS_AT_ONCE));
                Self::new(
                    core.transfer_work(load, length) + requests_for_ids * latency,
                    latency,
                    0,
                    accesses(load),
                )
            }
            Operation::Store(store) => {
                Self::new(core.transfer_work(store, length), round_trip + STORE_LATENCY, accesses(store), 0)
            }
            Operation::Multiply(multiply) => {
                let (work, latency) = core.product_cycles(multiply, length);
                Self::new(work, latency, cutter_reads(core, multiply, length), 0)
            }
            Operation::Vector(vector) => {
                let work = core.vector_work(vector, length);
                Self::new(work.cycles, VECTOR_LATENCY, work.reads, work.writes)
            }
            Operation::Control(_) => Self::new(CONTROL_CYCLES, 0, 0, 0),
        }
    }

    fn new(busy: usize, latency: usize, reads: usize, writes: usize) -> Self {
        Self {
            busy: busy as u64,
            latency: (latency + WAIT) as u64,
            reads: reads as u64,
            writes: writes as u64,
        }
    }
}

/// The cutter reads each block of both factors, a line at a time.
fn cutter_reads(core: &DenseCore, multiply: &Multiply, length: usize) -> usize {
    let [rows, columns, depth] =
        [multiply.rows, multiply.columns, multiply.depth].map(|each| each.turns(length));
    (rows + columns) * depth.div_ceil(core.access_halfwords())
}
