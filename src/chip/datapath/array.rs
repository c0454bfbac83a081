//! The MAC array. Row r and lane l sum `a[r] * b[l]`, or in the first row alone `a[l] * b[l]`.

use super::{
    cell::{Cell, cell},
    factors::{factors, matches},
};
use crate::{
    chip::{
        fields::{Fields, code},
        indices::{Indices, LaneMasks},
        pipeline::{data_delays, hold, instruction_stages, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, Signal, signed},
    isa::{Chip, Field, Loop, Term},
};

pub fn mac_array(chip: &Chip) -> Result<Definition, Error> {
    let (read, add) = (chip.options.read_latency, chip.options.accumulate_latency);
    let m = Module::new(
        format!("{}_mac_array", chip.name),
        format!(
            "{} x {} multipliers. Each issue adds one term to every sum: a[row] * b[lane], or for a lanewise\n\
             instruction a[lane] * b[lane] in the first row alone. The operands are due {read} cycles after\n\
             the issue, and the sums include them {} cycles after it. A name ending in _N is N cycles late.",
            chip.rows,
            chip.lanes,
            add + 1
        ),
    );
    let issued = Fields::input(&m, chip);
    let valid = valid_delays("valid", m.input("issue", BIT), add);
    let first = m.input("first", BIT);
    let indices = Indices::inputs(&m, chip);
    let (a_bits, b_bits) = chip.vector_bits();
    let a: Vec<_> =
        (0..chip.rows.max(chip.lanes)).map(|n| m.input(format!("a_{n}"), signed(a_bits))).collect();
    let b: Vec<_> = (0..chip.lanes).map(|n| m.input(format!("b_{n}"), signed(b_bits))).collect();

    let stages = instruction_stages(chip, &issued, &valid[..add]);
    let is = |stage: usize, term: Term| stages[stage].is(Field::Term, code!(term));
    let visible = LaneMasks::new(chip, indices.lane).causal(&issued, Loop::Depth, indices.depth);
    let enable = data_delays(chip, "enable", is(0, Term::Zero).mux(0, visible), &valid[..add])[add];
    let first = data_delays(chip, "first", first, &valid[..add])[add];
    m.comment("What a one-hot term compares its token with.");
    let index = is(0, Term::OneHotRow).mux(indices.row, indices.depth);
    let index = data_delays(chip, "index", index, &valid[..read])[read];

    // These reach every lane. Where each stage has its own copy of the instruction, they are decoded early.
    let flag = |name: &str, stage: usize, terms: &[Term]| {
        let any = |stage| terms[1..].iter().fold(is(stage, terms[0]), |any, &term| any | is(stage, term));
        match chip.options.overlaps_instructions {
            true => m.delay_when(name, valid[stage - 1], any(stage - 1)),
            false => m.wire(name, any(stage)),
        }
    };
    let is_one_hot = flag("is_one_hot", read, &[Term::OneHotRow, Term::OneHotDepth]);
    flag("is_power", read, &[Term::Scale, Term::Exp]);
    flag("is_exp", read, &[Term::Exp]);
    if chip.gelu {
        flag("is_gelu", read, &[Term::Gelu, Term::GeluSlope]);
        flag("is_slope", read, &[Term::GeluSlope]);
    }
    flag("scales", add, &[Term::Scale, Term::Exp]);
    flag("keeps_largest", add, &[Term::Max]);
    if chip.options.resumes_sums {
        m.comment("This and `partial` are due in the cycle in which the term is added.");
        m.input("resume", BIT);
    }
    let prepared = Prepared { chip, valid: valid[read], registered: add - read > 1 };
    let place = |definition: &Definition, row: usize, lane: usize, [multiply, accumulate]: [_; 2]| {
        let unit = m.instance(format!("cell_{row}_{lane}"), definition);
        unit.connect("multiply", multiply).connect("accumulate", accumulate);
        unit.connect("first", first).connect("enable", enable.bit(lane as u32));
        let sum = m.output(format!("sum_{row}_{lane}"), unit.output("sum"));
        if chip.options.resumes_sums {
            unit.connect("partial", m.input(format!("partial_{row}"), sum.ty()));
        }
        unit
    };

    let (factors, vector_cell) = (factors(chip)?, cell(chip, Cell::Vector)?);
    let mut column_factors = Vec::new();
    for lane in 0..chip.lanes {
        let own_a =
            if chip.rows > 1 { stages[read].get(Field::Lanewise).mux(a[lane], a[0]) } else { a[lane] };
        let terms = m.instance(format!("factors_{lane}"), &factors);
        terms.connect("a", own_a).connect("b", b[lane]).connect("index", index);
        if chip.gelu {
            terms.connect("gelu_shift", stages[read].get(Field::GeluShift));
        }
        terms.connect_all(|port| m.find(port));

        let unit = place(&vector_cell, 0, lane, [valid[add - 1], valid[add]]);
        for port in ["factor_a", "factor_b", "octave"] {
            let value = prepared.name(format!("lane_{lane}_{port}"), terms.output(port));
            unit.connect(port, value);
            column_factors.extend((port == "factor_b").then(|| value.resize(chip.operand_bits)));
        }
        unit.connect_all(|port| m.find(port));
    }

    if chip.rows > 1 {
        let plain_cell = cell(chip, Cell::Plain)?;
        m.comment("The other rows rest during a lanewise instruction.");
        let active = [add - 1, add].map(|stage| {
            m.wire(format!("all_rows_{stage}"), valid[stage] & !stages[stage].get(Field::Lanewise))
        });
        for (row, &a) in a.iter().enumerate().take(chip.rows).skip(1) {
            let index = index.resize(index.bits() + 1);
            let hit = matches(chip, a, is(read, Term::OneHotRow).mux(index + row, index));
            let factor =
                is_one_hot.mux(hit.resize(chip.operand_bits).as_signed(), a.resize(chip.operand_bits));
            let factor = prepared.name(format!("row_{row}_factor_a"), factor);
            for (lane, &column_factor) in column_factors.iter().enumerate() {
                let unit = place(&plain_cell, row, lane, active);
                unit.connect("factor_a", factor).connect("factor_b", column_factor);
                unit.connect_all(|port| m.find(port));
            }
        }
    }
    m.finish()
}

/// The stage between the tables and the multipliers, which only a deep pipeline has.
struct Prepared<'c, 'm> {
    chip: &'c Chip,
    valid: Signal<'m>,
    registered: bool,
}

impl<'m> Prepared<'_, 'm> {
    fn name(&self, name: String, factor: Signal<'m>) -> Signal<'m> {
        if self.registered {
            hold(self.chip, name, self.valid, factor)
        } else {
            factor.module().wire(name, factor)
        }
    }
}
