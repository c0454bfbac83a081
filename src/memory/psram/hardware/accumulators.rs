//! The exact sums of one block of results, in latches.

use super::latch_file::latch_file;
use crate::{
    chip::{
        fields::{Fields, code},
        indices::index_type,
        pipeline::{delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, concat, signed},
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
    let sum = |row: usize| {
        let bits = if row == 0 { chip.sum_bits() } else { chip.dot_product_bits() };
        m.input(format!("sum_{row}_0"), signed(bits))
    };
    let sums: Vec<_> = (0..chip.rows).map(sum).collect();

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
    let mut stored = Vec::new();
    for (number, &own) in sums.iter().enumerate() {
        // A lanewise instruction uses the array's first row for every result.
        let is_addressed = if chip.rows == 1 {
            completed[late]
        } else {
            completed[late] & (!lanewise | added.resize(bank_bits).eq(number))
        };
        let bank = m.instance(format!("bank_{number}"), &latches);
        bank.connect("write", is_addressed.resize(words) << written_word);
        bank.connect(
            "data",
            if number == 0 { own } else { lanewise.mux(sums[0], own.resize(bits)) }.as_unsigned(),
        );
        let choices: Vec<_> = (0..words).map(|word| bank.output("words").slice(word * bits, bits)).collect();
        stored.push(m.wire(format!("stored_{number}"), read_word.select(&choices).as_signed()));
    }
    let chosen = if chip.rows == 1 {
        stored[0]
    } else {
        let bank = valid.mux(row.resize(bank_bits), lanewise.mux(added.resize(bank_bits), 0));
        m.wire("chosen", bank.select(&stored))
    };
    for (number, own) in sums.iter().enumerate() {
        m.output(
            format!("partial_{number}"),
            if number == 0 { chosen } else { stored[number].resize(own.bits()) },
        );
    }
    m.output("sum_0", m.delay("sum_0", fields.is(Field::Term, code!(Term::Zero)).mux(0, chosen)));
    m.finish()
}
