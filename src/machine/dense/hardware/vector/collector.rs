//! Gathers the lanes' results into lines, so that they take the scratchpad's write port only now and then.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::{index_of, join},
            counters::pulse,
            float::{self, FLOAT, HALFWORD},
        },
        scratchpad::LineWrite,
    },
    turn::{BEATS, BeatResult},
};
use crate::{
    hdl::{BIT, Bundled, Error, bus, ports, word_of},
    isa::dense::DenseCore,
};

ports! {
    parameters(core: &DenseCore);
    input valid: BIT;
    /// What becomes of `values`.
    input result: word_of(&BeatResult::fields(core));
    input values: bus(core.lanes, FLOAT);
    input saturates: bus(core.lanes, BIT);
    output will_write: BIT;
    outputs write: LineWrite(core), prefix "write_";
    output saturated: index_of(core.lanes + 1);
    output is_finished: BIT;
}

pub fn collector(plan: Blueprint) -> Result<Unit, Error> {
    let lanes = plan.core.lanes;
    let m = plan.module(
        "collector",
        "Gathers results into a line. A beat of BF16 results fills a quarter of it, and one of 32-bit results a half.",
    );
    let ports = Ports::declare(&m, plan.core);
    let Ports { valid, values, .. } = ports;
    let result = BeatResult::from_word("result", ports.result, &BeatResult::fields(plan.core));
    let is_wide = result.at.is_wide;
    let narrow = m.wire("narrow", join(values.parts(FLOAT).into_iter().map(float::upper_half)));
    let half = m.wire("half", is_wide.mux(values, narrow.repeat(2)));
    let wide_mask = join(result.written.parts(BIT).into_iter().map(|is_written| is_written.repeat(2)));
    let wide_mask = m.wire("wide_mask", wide_mask);
    let half_mask = m.wire("half_mask", is_wide.mux(wide_mask, result.written.repeat(2)));
    let starts_line = m.wire("starts_line", valid & !result.number.bit(0) & (is_wide | !result.number.msb()));

    let (data, masks): (Vec<_>, Vec<_>) = (0..BEATS)
        .map(|quarter| {
            let is_its_beat = is_wide.mux(result.number.bit(0).eq(quarter / 2), result.number.eq(quarter));
            let fills = m.wire(format!("fills_{quarter}"), valid & is_its_beat);
            let mask = m.register(format!("mask_{quarter}"), bus(lanes, BIT));
            mask.set_when(starts_line, 0);
            mask.set_when(fills, half_mask.parts(mask.ty())[quarter % 2]);
            (
                m.delay_when(
                    format!("quarter_{quarter}"),
                    fills,
                    half.parts(bus(lanes, HALFWORD))[quarter % 2],
                ),
                mask,
            )
        })
        .unzip();
    let ends_line = ports.will_write.drive(valid & result.ends_line);
    ports.write.drive(LineWrite {
        valid: pulse("write_valid", ends_line),
        mask: join(masks),
        data: join(data),
        at: result.at.registered("write_at", ends_line),
    });
    let counted = pulse("counted", valid.mux(ports.saturates & result.written, 0));
    ports.saturated.drive(pulse("saturated", counted.count_ones()));
    ports.is_finished.drive(pulse("is_finished", valid & result.ends_instruction));
    ports.finish()
}
