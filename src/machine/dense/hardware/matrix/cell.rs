//! A cell of the matrix unit: one block's multipliers, an adder, and two sets of accumulators.

use super::{
    super::{
        Blueprint,
        parts::{
            adder::{self, AdderUse},
            bits::{index_of, leading_zeros, wrapped},
            counters::pulse,
            float::{self, EXPONENT, FLOAT},
            minifloat::unit_bits,
            ram,
            stages::Stages,
        },
    },
    CutBlock, ENTRY, block_sum,
    dot::{self, DOT_STAGES},
};
use crate::{
    hdl::{BIT, Bundled, Error, bundle, bundle_group, bus, ports},
    isa::dense::{
        DenseCore,
        timing::{CELL, CELL_ADDER},
    },
};

bundle! {
    /// What a cell does with a row's block.
    RowWork(core: &DenseCore) {
        /// How many further cells have a column in this pass.
        cells_after: index_of(core.cells);
        entry: ENTRY;
        set: BIT;
        /// The product replaces the accumulator's sum.
        is_from_zero: BIT;
    }
}

bundle_group! {
    RowBlock(core: &DenseCore) {
        valid: BIT;
        /// The row is valid and is its pass's first, so the cell takes a new column.
        starts_pass: BIT;
        ..work: RowWork(core);
        ..block: CutBlock(core);
    }
}

ports! {
    parameters(core: &DenseCore);
    inputs row: RowBlock(core), prefix "row_";
    inputs column: CutBlock(core), prefix "column_";
    /// `row` a cycle later, for the next cell.
    outputs next_row: RowBlock(core), prefix "next_row_";
    /// A bit for each set: the vector unit reads one of its accumulators. No product is using that set.
    input drains: bus(2, BIT);
    input drain_entry: ENTRY;
    /// It comes three cycles after `drains`.
    output drained: FLOAT;
}

pub fn cell(plan: Blueprint) -> Result<Unit, Error> {
    let element = plan.core.element;
    let m = plan.module(
        "cell",
        format!(
            "In each cycle, multiplies a row's block by the column's block that it holds, turns the sum into \
             binary32, and adds that to an accumulator. The accumulator is written {CELL} cycles later. Each of the \
             two sets of accumulators is a RAM of its own, so one can be drained while the other is in use."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let row = ports.row;
    let mut stages = Stages::new("valid", row.valid);
    let a = row.block.registered("a", row.valid);
    let b = ports.column.registered("b", row.starts_pass);
    let work = RowWork { cells_after: row.work.cells_after - 1, ..row.work }.registered("work", row.valid);
    let goes_on = m.wire("goes_on", row.work.cells_after.any());
    let valid = pulse("is_passed_on", row.valid & goes_on);
    let starts_pass = pulse("is_start_passed_on", row.starts_pass & goes_on);
    ports.next_row.drive(RowBlock { valid, starts_pass, work, block: a });
    stages.advance();

    let entry = stages.carry("entry", work.entry);
    let set = stages.carry("set", work.set);
    let is_from_zero = stages.carry("is_from_zero", work.is_from_zero);
    // The exponent of the product if the highest bit of the sum's magnitude is set. It may wrap on the way.
    let top_bit = block_sum(element).bits() as i32 - 2;
    let offset = wrapped(a.top, top_bit - float::BIAS - 2 * (unit_bits(element) as i32 - 1));
    let top_exponent = stages.carry("top_exponent", a.top + b.top + offset);
    let sum = dot::dot(plan)?.place(&m, "dot").connect(dot::Inputs { valid: stages.valid(), a, b }).sum;
    stages.advance_to(1 + DOT_STAGES);

    let sign = stages.carry("sign", sum.msb());
    let magnitude = stages.carry("magnitude", float::magnitude(sum));
    stages.advance();

    let zeros = stages.register("zeros", leading_zeros("zeros", stages.take(&magnitude)));
    let reads = stages.valid() & !stages.take(&is_from_zero);
    let read_set = stages.take(&set);
    let read_entry = stages.take(&entry);
    stages.advance();

    let normal = stages.register("normal", stages.take(&magnitude) << zeros);
    let exponent = stages.register("exponent", stages.take(&top_exponent) - zeros.resize(EXPONENT.bits()));
    stages.advance();

    let sets = [0, 1].map(|number| {
        let sums =
            ram::ram(plan, DenseCore::ACCUMULATORS, FLOAT.bits()).place(&m, format!("set_{number}_sums"));
        let is_drained = ports.drains.bit(number);
        let is_read = m.wire(format!("reads_set_{number}"), is_drained | (reads & read_set.eq(number)));
        let has_sum = pulse(&format!("has_read_set_{number}"), is_read);
        let sum = m.delay_when(format!("sum_of_set_{number}"), has_sum, sums.read_data);
        (sums, is_read, is_drained.mux(ports.drain_entry, read_entry), sum)
    });
    let sums = sets.map(|(.., sum)| sum);
    let term =
        stages.register("term", normal.msb().mux(float::assembled(stages.take(&sign), exponent, normal), 0));
    let old = stages.register("old", stages.take(&is_from_zero).mux(0, stages.take(&set).select(&sums)));
    stages.advance();

    let inputs = adder::Inputs { valid: stages.valid(), x: term, y: old, is_max: None };
    let total = adder::adder(plan, AdderUse::Cell)?.place(&m, "adder").connect(inputs).total;
    assert_eq!(stages.stage() + CELL_ADDER, CELL);
    stages.advance_to(CELL);
    for (number, (sums, read, read_address, _)) in sets.into_iter().enumerate() {
        sums.connect(ram::Inputs {
            clk: m.clock(),
            write: stages.valid() & stages.take(&set).eq(number),
            write_address: stages.take(&entry),
            write_data: total,
            read,
            read_address,
        });
    }

    let mut drains = Stages::new("drains", ports.drains.any());
    let drain_set = drains.carry("drain_set", ports.drains.msb());
    drains.advance_to(2);
    ports.drained.drive(m.delay_when("drained", drains.valid(), drains.take(&drain_set).select(&sums)));
    ports.finish()
}
