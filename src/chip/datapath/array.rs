//! The MAC array. Row r and lane l sum `a[r] * b[l]`. A lanewise instruction sums `a[l] * b[l]` in the first
//! row.
//!
//! A *lane* is a column of the array. An *issue* is one turn of an instruction's loops, in which each
//! multiplier adds one term to its sum. A *term* is a product, or another function of `a` and `b` that is
//! turned into one, such as `a * 2^b`. A *one-hot* term is `(a == index) * b`, where `a` is a token.

use super::{
    cell::keeps_sums,
    column::{self, column, partial_sums_type, prepared},
    factors::{GeluFlags, TermFlags, is_token},
};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::{Indices, LaneMasks},
        pipeline::{Enable, delayed, enables, hold, instruction_stages, valid_delays},
    },
    hdl::{BIT, Error, Module, Signal, bits_for, bus, ports, signed, unsigned},
    isa::{Core, Field, Loop, Term},
};

ports! {
    parameters(chip: &Core);
    input instruction: instruction_type(chip);
    /// Adds one term to every sum.
    input issue: BIT, if chip.gates_idle_logic;
    /// This issue starts new sums.
    input first: BIT, if keeps_sums(chip);
    /// The loops' indices for the first row and the first lane.
    inputs indices: Indices(chip);
    /// An operand for each row, or in a lanewise instruction for each lane. The first is in the lowest bits.
    input a: bus(chip.rows.max(chip.lanes), signed(chip.vector_bits().0));
    /// An operand for each lane.
    input b: bus(chip.lanes, signed(chip.vector_bits().1));
    /// The second row's `b` operands. A folded instruction uses both rows for one row of results.
    input next_b: bus(chip.lanes, signed(chip.factor_bits())), if chip.array.folds;
    /// New sums start from `partials`. Both inputs are due in the cycle in which the term is added.
    input resume: BIT, if chip.array.resumes_sums();
    /// Copies the finished sums of every row but the first into holding registers.
    input copies: BIT, if column::has_holding_registers(chip);
    /// The row whose sums `sums` shows.
    input chosen_row: unsigned(bits_for(chip.rows - 1)), if column::has_holding_registers(chip);
    input partials: bus(chip.lanes, partial_sums_type(chip)), if chip.array.resumes_sums();
    /// Exact sums, with the first lane's in the lowest bits.
    output sums: bus(chip.lanes, partial_sums_type(chip));
}

pub fn mac_array(chip: &Core) -> Result<Unit, Error> {
    // The stages, counted from the issue, in which the operands arrive and in which their product is added.
    let read = chip.pipeline().read_latency;
    let add = chip.pipeline().accumulate_latency;
    let m = Module::new(
        format!("{}_mac_array", chip.name),
        format!(
            "An array of {} x {} multiply-accumulate cells (rows by lanes). Each issue adds one term to \
             every sum: a[row] * b[lane]. A lanewise instruction uses only the first row, which adds \
             a[lane] * b[lane].\n\
             A name that ends in _N is N cycles behind the issue. The operands are due in cycle {read}, and \
             the sums include their term in cycle {}.",
            chip.rows,
            chip.lanes,
            add + 1
        ),
    );
    let ports = Ports::declare(&m, chip);
    let indices = ports.indices;
    let issued = Fields::new(chip, ports.instruction, "");
    let valid = match ports.issue {
        Some(issue) => enables(chip, &valid_delays("valid", issue, add)),
        None => vec![None; add + 1],
    };
    let stages = instruction_stages(chip, &issued, &valid[..add]);
    let is = |stage: usize, term: Term| stages[stage].is(Field::Term, term);

    let visible = LaneMasks::new(chip, indices.lane).causal(&issued, Loop::Depth, indices.depth);
    let adds_nothing = is(0, Term::Zero);
    m.comment("The lanes whose product counts. The causal mask leaves out the others.");
    let enable = delayed("enable", adds_nothing.mux(0, visible), &valid[..add - 1]);
    let first = ports.first.map(|first| delayed("first", first, &valid[..add]));
    let index = is(0, Term::OneHotRow).mux(indices.row, indices.depth);
    m.comment("The loop index that a one-hot term compares its token with.");
    let index = delayed("index", index, &valid[..read]);

    // Whether the term in `stage` is one of `terms`. These flags drive every lane, so a chip that has a copy
    // of the instruction in each stage decodes them one stage early, into a register.
    let flag = |name: &str, stage: usize, terms: &[Term]| {
        let is_any = |stage| terms.iter().fold(m.low(), |any, &term| any | is(stage, term));
        match chip.overlaps_instructions {
            true => hold(name, valid[stage - 1], is_any(stage - 1)),
            false => m.wire(name, is_any(stage)),
        }
    };
    let term = TermFlags {
        index,
        is_one_hot: flag("is_one_hot", read, &[Term::OneHotRow, Term::OneHotDepth]),
        is_power: flag("is_power", read, &[Term::Scale, Term::Exp]),
        is_exp: flag("is_exp", read, &[Term::Exp]),
    };
    let gelu = chip.gelu.then(|| GeluFlags {
        is_gelu: flag("is_gelu", read, &[Term::Gelu, Term::GeluSlope]),
        is_slope: flag("is_slope", read, &[Term::GeluSlope]),
        gelu_shift: stages[read].get(Field::GeluShift),
    });
    let negated = stages[add].get(Field::Negate);
    let scales = flag("scales", add, &[Term::Scale, Term::Exp]);
    let keeps_largest = flag("keeps_largest", add, &[Term::Max]);

    // The enable of one stage in the rows after the first.
    let other_rows_enable = |name: &str, stage: usize| {
        let is_lanewise = stages[stage].find(Field::Lanewise)?;
        valid[stage].map(|valid| m.wire(name, valid & !is_lanewise))
    };
    if chip.rows > 1 && ports.issue.is_some() {
        m.comment("The rows after the first are idle during a lanewise instruction.");
    }
    let rows_multiply = other_rows_enable("rows_multiply", add - 1);
    let rows_accumulate = other_rows_enable("rows_accumulate", add);
    let folded = stages[read].find(Field::Folded);
    let row_factors = (chip.rows > 1).then(|| {
        let counts_rows = is(read, Term::OneHotRow) & !folded.unwrap_or(m.low());
        row_factors(chip, ports.a, term, counts_rows, valid[read])
    });

    let column = column(chip)?;
    let (a_bits, b_bits) = chip.vector_bits();
    let sums = m.generate("lanes", "n", chip.lanes, |lane| {
        let mut a = lane.part(ports.a, signed(a_bits));
        if let Some(is_lanewise) = stages[read].find(Field::Lanewise) {
            a = is_lanewise.mux(a, ports.a.parts(signed(a_bits))[0]);
        }
        let column = column.place(&m, "column").connect(column::Inputs {
            prepare: valid[read],
            a,
            b: lane.part(ports.b, signed(b_bits)),
            term,
            gelu,
            multiply: valid[add - 1],
            accumulate: valid[add],
            first,
            negated,
            resume: ports.resume,
            scales,
            keeps_largest,
            enable: lane.part(enable, BIT),
            partials: ports.partials.map(|partials| lane.part(partials, partial_sums_type(chip))),
            row_factors,
            rows_multiply,
            rows_accumulate,
            copies: ports.copies,
            chosen_row: ports.chosen_row,
            folded,
            next_b: ports.next_b.map(|next_b| lane.part(next_b, signed(chip.factor_bits()))),
        });
        lane.gather("sums", column.sums)
    });
    ports.sums.drive(sums);
    ports.finish()
}

/// The first factor of each row after the first, which all lanes of that row share.
///
/// It is the row's `a`. For a one-hot term it is 1 if that `a` equals the loop's index, and otherwise 0.
/// `counts_rows` says that the index is the row loop's, and so grows by one from each row of the array to the
/// next.
fn row_factors<'m>(
    chip: &Core,
    a: Signal<'m>,
    term: TermFlags<'m>,
    counts_rows: Signal<'m>,
    enable: Enable<'m>,
) -> Signal<'m> {
    let m = a.module();
    let a_type = signed(chip.vector_bits().0);
    let factor_bits = chip.factor_bits();
    // One more bit keeps the index of a later row from wrapping round to a real token.
    let index = term.index.resize(term.index.bits() + 1);
    let others = m.wire("a_of_other_rows", a.slice(a_type.bits(), (chip.rows as u32 - 1) * a_type.bits()));
    m.generate("other_rows", "r", chip.rows - 1, |row| {
        let own_a = m.wire("own_a", row.part(others, a_type));
        let own_index = m.wire("own_index", counts_rows.mux(index + row.number(index.ty()) + 1, index));
        let one_hot = is_token(chip, own_a, own_index).resize(factor_bits).as_signed();
        let factor = term.is_one_hot.mux(one_hot, own_a.resize(factor_bits));
        row.gather("row_factors", prepared(chip, "row_factor", enable, factor))
    })
}
