//! The matrix unit.
//!
//! ```text
//! walker ─► scratchpad ─► cutter ─► feeder ─► cell ─► cell ─► ...
//! ```
//!
//! A *slice* is 32 of a product's depth. For each slice, the cutter makes a block of each row of `a`, and then one of
//! each column of `b`. In a *pass*, each cell holds the block of one column, while those of all rows go by. A *piece*
//! is the part of a block that the cutter handles in a cycle.

mod assembler;
mod cell;
mod cutter;
mod dot;
mod feeder;
mod rounder;
mod walker;

use super::{
    Blueprint,
    control::{HEADER_NUMBER, JobReport, UnitJob},
    parts::{
        bits::index_of,
        counters::{delayed, pulse},
        float::{EXPONENT, FLOAT},
        minifloat::unit_bits,
        stages::Stages,
    },
    scratchpad::{LineRead, line_type},
};
use crate::{
    hdl::{BIT, Bundled, Error, Type, bundle, bus, concat, ports, signed, unsigned},
    isa::dense::{
        DenseCore,
        Unit::Matrix,
        timing::{ACCUMULATOR_READ, CELL},
    },
    numerics::mx::{BLOCK_LENGTH, Element},
};

/// The number of an accumulator in a cell's set.
pub const ENTRY: Type = unsigned(DenseCore::ACCUMULATORS.ilog2());
/// The phase of the rounding noise.
const PHASE: Type = unsigned(u16::BITS);

bundle! {
    CutBlock(core: &DenseCore) {
        codes: bus(BLOCK_LENGTH, unsigned(core.element.bits()));
        /// The biased exponent of a number as large as the largest element, with the block's scale applied.
        top: EXPONENT;
        /// The sum of the products of each even element with the next, which Winograd's inner product subtracts.
        correction: block_sum(core.element), if core.element == Element::Int8;
    }
}

bundle! {
    /// The vector unit's read of one accumulator in each of as many neighbouring cells as it has lanes.
    SumsRead(core: &DenseCore) {
        valid: BIT;
        set: BIT;
        entry: ENTRY;
        /// The first of those cells, divided by the number of lanes.
        group: index_of(core.cells / core.lanes);
    }
}

/// The exact sum of the products of two blocks' elements, in units.
fn block_sum(element: Element) -> Type {
    signed(2 * unit_bits(element) + BLOCK_LENGTH.ilog2() + 1)
}

ports! {
    parameters(core: &DenseCore);
    inputs job: UnitJob(Matrix), prefix "job_";
    outputs report: JobReport();
    input key: HEADER_NUMBER;
    /// It is always granted.
    outputs read: LineRead(core), prefix "read_";
    input line: line_type(core);
    inputs drain: SumsRead(core), prefix "drain_";
    output sums: bus(core.lanes, FLOAT);
    output cells_work: BIT;
}

pub fn matrix_unit(plan: Blueprint) -> Result<Unit, Error> {
    let core = plan.core;
    let m = plan.module(
        "matrix_unit",
        format!(
            "Multiplies matrices in {} cells, each of which keeps the sums of its own columns. The blocks of the rows \
             move on by one cell in each cycle. `sums` answers a drain after {ACCUMULATOR_READ} cycles.\n\n\
             \x20 walker -> the scratchpad -> cutter -> feeder -> cells[0] -> cells[1] -> ...",
            core.cells
        ),
    );
    let ports = Ports::declare(&m, core);
    let walker = walker::walker(plan)?.place(&m, "walker");
    let cutter = cutter::cutter(plan)?.place(&m, "cutter");
    let feeder = feeder::feeder(plan)?.place(&m, "feeder");
    walker.connect(walker::Inputs {
        job: ports.job,
        key: ports.key,
        frees_rows: feeder.frees_rows,
        frees_column: feeder.frees_column,
        has_room: feeder.has_room,
    });
    cutter.connect(cutter::Inputs { has_piece: walker.has_piece, piece: walker.piece, line: ports.line });
    feeder.connect(feeder::Inputs {
        plans_pass: walker.plans_pass,
        pass: walker.pass,
        has_block: cutter.has_block,
        block: cutter.block,
        role: cutter.role,
    });

    let mut drains = Stages::new("drains", ports.drain.valid);
    let group = drains.carry("drain_group", ports.drain.group);
    let drained_sets =
        pulse("drained_sets", ports.drain.valid.mux(concat(&[ports.drain.set, !ports.drain.set]), 0));
    let drain_entry = drains.register("drain_entry", ports.drain.entry);
    drains.advance();
    let cell = cell::cell(plan)?;
    let drained = m.generate("cells", "number", core.cells, |each| {
        let cell = cell.place(&m, "matrix_cell");
        let mut passed_on = cell.next_row.signals().into_iter();
        let row = feeder.row.map_fields("chained", |name, first| {
            each.chain(&name, first, passed_on.next().expect("both have the same fields"))
        });
        cell.connect(cell::Inputs { row, column: feeder.column, drains: drained_sets, drain_entry });
        each.gather("drained", cell.drained)
    });
    drains.advance_to(ACCUMULATOR_READ - 1);
    let groups = drained.parts(bus(core.lanes, FLOAT));
    m.leave_unread(ports.drain.group);
    ports.sums.drive(m.delay_when("sums", drains.valid(), drains.take(&group).select(&groups)));

    let is_finished = delayed("endings", feeder.ends_instruction, core.cells - 1 + CELL);
    ports.report.drive(JobReport { releases: walker.releases, is_finished });
    ports.read.forward(walker.read);
    ports.cells_work.drive(feeder.row.valid);
    ports.finish()
}
