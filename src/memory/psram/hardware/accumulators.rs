//! The exact sums of one block of results, in latches.

use super::latch_file::latch_file;
use crate::{
    chip::{
        fields::Fields,
        indices::index_type,
        pipeline::{delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, bus, concat, unsigned},
    isa::{Chip, Field, Term},
};

pub fn accumulators(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_accumulators", chip.name),
        format!(
            "The unrounded sums of {0} x {0} results, in one bank for each row of the array. The array leaves a\n\
             sum here after each block of depth, and resumes from it. Write-back gets one a cycle after its indices.",
            chip.side
        ),
    );
    let fields = Fields::input(&m, chip);
    let [completes, resumes, valid] = ["completes", "resumes", "valid"].map(|name| m.input(name, BIT));
    let [row, lane] = ["row", "lane"].map(|name| m.input(name, index_type(chip)));
    let sum_type = unsigned(chip.sum_bits());
    let sums = m.input("sums", bus(chip.rows, sum_type));

    let (late, bank_bits, side_bits) = (chip.options.accumulate_latency, chip.rows.ilog2(), chip.side_bits());
    let completed = valid_delays("completed", completes, late);
    m.comment("A sum is still on its way. It can be read a cycle after this falls.");
    m.output("multiplying", completed[1] | completed[late]);
    m.output("resume", delays("resumes", resumes, late)[late]);
    let result = m.wire("result", concat(&[lane.resize(side_bits), row.resize(side_bits)]));
    let added = delays("result", result, late)[late];
    let word_bits = result.bits() - bank_bits;
    let written_word = m.wire("written_word", added.slice(bank_bits, word_bits));
    let read_word = m.wire("read_word", valid.mux(result.slice(bank_bits, word_bits), written_word));

    let (words, bits, lanewise) = (1 << word_bits, chip.sum_bits(), fields.get(Field::Lanewise));
    let latches = latch_file(&format!("{}_accumulator_latches", chip.name), words, bits)?;
    let own_bank =
        if chip.rows == 1 { m.constant(BIT, 0) } else { m.wire("own_bank", added.resize(bank_bits)) };
    // A lanewise instruction has all of its sums from the array's first row.
    let stored = m.repeat("banks", "bank", chip.rows, |bank| {
        let is_addressed = completed[late] & (!lanewise | own_bank.eq(bank.number(own_bank.ty())));
        let latches = m.instance("latches", &latches);
        latches.connect("write", is_addressed.resize(words) << written_word);
        latches.connect("data", lanewise.mux(sums.resize(bits), bank.part(sums, sum_type)));
        bank.gather(
            "stored_sums",
            m.wire("stored", read_word.select(&latches.output("words").parts(sum_type))),
        )
    });
    let chosen = if chip.rows == 1 {
        stored
    } else {
        let bank = m.wire("chosen_bank", valid.mux(row.resize(bank_bits), lanewise.mux(own_bank, 0)));
        m.wire("chosen", bank.select(&stored.parts(sum_type)))
    };
    m.output("partials", stored.with_first(chosen));
    m.output("finished", m.delay("finished", fields.is(Field::Term, Term::Zero).mux(0, chosen)));
    m.finish_lean()
}
