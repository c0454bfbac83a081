//! The MAC array. Row r and lane l sum `a[r] * b[l]`, or in the first row alone `a[l] * b[l]`.

use super::{
    column::{Adding, column, prepare},
    factors::{TermFlags, matches},
};
use crate::{
    chip::{
        fields::Fields,
        indices::{Indices, LaneMasks},
        pipeline::{data_delays, instruction_stages, valid_delays},
    },
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, bits_for, bus, signed, unsigned},
    isa::{Core, Field, Loop, Term},
};

pub fn mac_array(chip: &Core) -> Result<Definition, Error> {
    let (read, add) = (chip.pipeline().read_latency, chip.pipeline().accumulate_latency);
    let m = Module::new(
        format!("{}_mac_array", chip.name),
        format!(
            "{} x {} multipliers. Each issue adds one term to every sum: a[row] * b[lane], or for a lanewise\n\
             instruction a[lane] * b[lane] in the first row alone. A name ending in _N is N cycles after the\n\
             issue. The operands are due in cycle {read}, and the sums include them in cycle {}.",
            chip.rows,
            chip.lanes,
            add + 1
        ),
    );
    let issued = Fields::input(&m, chip);
    let valid = valid_delays("valid", m.input("issue", BIT), add);
    let first = m.input("first", BIT);
    let indices = Indices::inputs(&m, "", chip);
    let [a_type, b_type] = <[_; 2]>::from(chip.vector_bits()).map(signed);
    let a = m.input("a", bus(chip.rows.max(chip.lanes), a_type));
    let b = m.input("b", bus(chip.lanes, b_type));
    let factor_type = signed(chip.factor_bits());
    m.comment("For a folded instruction, the b of as many lanes again.");
    let next_b = m.input("next_b", bus(chip.lanes, factor_type));

    let stages = instruction_stages(chip, &issued, &valid[..add]);
    let is = |stage: usize, term: Term| stages[stage].is(Field::Term, term);
    let visible = LaneMasks::new(chip, indices.lane).causal(&issued, Loop::Depth, indices.depth);
    m.comment("The depth is beyond the example's end.");
    let is_void = m.input("is_void", BIT) & chip.array.voids_issues;
    let enable =
        data_delays(chip, "enable", (is(0, Term::Zero) | is_void).mux(0, visible), &valid[..add - 1])
            [add - 1];
    let first = data_delays(chip, "first", first, &valid[..add])[add];
    let index = is(0, Term::OneHotRow).mux(indices.row, indices.depth);
    m.comment("What a one-hot term compares its token with.");
    let index = data_delays(chip, "index", index, &valid[..read])[read];

    // These reach every lane. Where each stage has its own copy of the instruction, they are decoded early.
    let flag = |name: &str, stage: usize, terms: &[Term]| {
        let any = |stage| terms.iter().fold(m.constant(BIT, 0), |any, &term| any | is(stage, term));
        match chip.overlaps_instructions {
            true => m.delay_when(name, valid[stage - 1], any(stage - 1)),
            false => m.wire(name, any(stage)),
        }
    };
    let if_gelu = |terms: &'static [Term]| if chip.gelu { terms } else { &[] };
    let flags = TermFlags {
        index,
        is_one_hot: flag("is_one_hot", read, &[Term::OneHotRow, Term::OneHotDepth]),
        is_power: flag("is_power", read, &[Term::Scale, Term::Exp]),
        is_exp: flag("is_exp", read, &[Term::Exp]),
        is_gelu: flag("is_gelu", read, if_gelu(&[Term::Gelu, Term::GeluSlope])),
        is_slope: flag("is_slope", read, if_gelu(&[Term::GeluSlope])),
        gelu_shift: stages[read].get(Field::GeluShift).resize(TermFlags::SHIFT_BITS),
    };
    let adding = Adding {
        multiply: valid[add - 1],
        accumulate: valid[add],
        first,
        negated: stages[add].get(Field::Negate),
        resume: m.input("resume", BIT),
        scales: flag("scales", add, &[Term::Scale, Term::Exp]),
        keeps_largest: flag("keeps_largest", add, &[Term::Max]),
    };
    let mut shared = vec![("prepare", valid[read])];
    if chip.rows > 1 {
        m.comment("The other rows rest during a lanewise instruction.");
        for (port, stage) in [("rows_multiply", add - 1), ("rows_accumulate", add)] {
            shared.push((port, m.wire(port, valid[stage] & !stages[stage].get(Field::Lanewise))));
        }
        let folded = stages[read].get(Field::Folded);
        let counts_rows = is(read, Term::OneHotRow) & !folded;
        shared.push(("row_factors", row_factors(chip, a, flags, counts_rows, valid[read])));
        shared.extend(chip.array.folds.then_some(("folded", folded)));
        shared.push(("copies", m.input("copies", BIT)));
        shared.push(("chosen_row", m.input("chosen_row", unsigned(bits_for(chip.rows - 1)))));
    }

    let (column, sum_type) = (column(chip)?, signed(chip.sum_bits()));
    let sums_of_a_lane = bus(if chip.array.drains_rows() { 1 } else { chip.rows }, sum_type);
    m.comment(
        "With `resume`, the sums start from these. Both are due in the cycle in which the term is added.",
    );
    let partials = m.input("partials", bus(chip.lanes, sums_of_a_lane));
    let sums = m.repeat("lanes", "n", chip.lanes, |lane| {
        let own_a = lane.part(a, a_type);
        let own_a = match chip.rows {
            1 => own_a,
            _ => stages[read].get(Field::Lanewise).mux(own_a, a.parts(a_type)[0]),
        };
        let unit = m.instance("column", &column);
        unit.connect("a", own_a).connect("b", lane.part(b, b_type)).connect("enable", lane.part(enable, BIT));
        unit.connect("partials", lane.part(partials, sums_of_a_lane));
        if chip.array.folds {
            unit.connect("next_b", lane.part(next_b, factor_type));
        }
        flags.feed(unit, "");
        adding.feed(unit, "");
        shared.iter().for_each(|&(port, signal)| _ = unit.connect(port, signal));
        lane.gather("sums", unit.output("sums"))
    });
    m.output("sums", sums);
    m.finish_lean()
}

/// The factor that each row but the first shares among its lanes: its `a`, or whether that is the one-hot token.
fn row_factors<'m>(
    chip: &Core,
    a: Signal<'m>,
    flags: TermFlags<'m>,
    counts_rows: Signal<'m>,
    valid: Signal<'m>,
) -> Signal<'m> {
    let (m, a_type, bits) = (a.module(), signed(chip.vector_bits().0), chip.factor_bits());
    let index = flags.index.resize(flags.index.bits() + 1);
    let others = m.wire("a_of_other_rows", a.slice(a_type.bits(), (chip.rows as u32 - 1) * a_type.bits()));
    m.repeat("other_rows", "r", chip.rows - 1, |row| {
        let own_a = m.wire("own_a", row.part(others, a_type));
        let own_index = m.wire("own_index", counts_rows.mux(index + row.number(index.ty()) + 1, index));
        let factor = flags
            .is_one_hot
            .mux(matches(chip, own_a, own_index).resize(bits).as_signed(), own_a.resize(bits));
        row.gather("row_factors", prepare(chip, "row_factor", valid, factor))
    })
}
