//! The exact sums of one block of results, in latches.

use super::latch_file::latch_file;
use crate::{
    chip::{
        fields::Fields,
        indices::index_type,
        pipeline::{delays, valid_delays},
    },
    hdl::{BIT, Definition, Error, Module, bus, concat, unsigned},
    isa::{Chip, Field, Term, WRITE_BACK_LATENCY},
};

pub fn accumulators(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_accumulators", chip.name),
        format!(
            "The unrounded sums of {} x {} results, in one bank for each row of the array. The array leaves a\n{}",
            chip.block_rows(),
            chip.side,
            match chip.machine().streams() {
                true =>
                    "sum here after each product, and resumes from it. Write-back gets one a cycle after its indices,\nand puts the result in its place, for a store to read.",
                false =>
                    "sum here after each block of depth, and resumes from it. Write-back gets one a cycle after its indices.",
            }
        ),
    );
    let fields = Fields::input(&m, chip);
    let [completes, resumes, valid] = ["completes", "resumes", "valid"].map(|name| m.input(name, BIT));
    let [row, lane] = ["row", "lane"].map(|name| m.input(name, index_type(chip)));
    let sum_type = unsigned(chip.sum_bits());
    let sums = m.input("sums", bus(chip.rows, sum_type));

    let (late, bank_bits, side_bits) =
        (chip.pipeline().accumulate_latency, chip.rows.ilog2(), chip.side_bits());
    let completed = valid_delays("completed", completes, late);
    m.comment("A sum is still on its way. It can be read a cycle after this falls.");
    m.output("multiplying", completed[1] | completed[late]);
    m.output("resume", delays("resumes", resumes, late)[late]);
    let result = m.wire("result", concat(&[lane.resize(side_bits), row.resize(chip.block_rows().ilog2())]));
    let summed = delays("result", result, late)[late];
    let mut added = summed;
    let (mut writes, mut lanewise) = (completed[late], fields.get(Field::Lanewise));
    let (mut first_data, mut data_is_shared) = (sums.resize(chip.sum_bits()), lanewise);
    if chip.machine().streams() {
        let (comes, index) = match chip.machine().is_compact() {
            true => {
                (m.input("result_comes", BIT), m.delay_when("rounded", m.input("takes_addend", BIT), result))
            }
            false => {
                let early = WRITE_BACK_LATENCY - 1;
                (
                    valid_delays("result_comes", valid, early)[early],
                    delays("rounded", added, early - late)[early - late],
                )
            }
        };
        m.comment("A latch's enable comes a cycle before its data.");
        let (is_result, results) =
            (m.delay("is_result", comes), m.input("results", unsigned(chip.word_bits)));
        let low = is_result.mux(results.as_signed().resize(16).as_unsigned(), first_data.resize(16));
        (first_data, data_is_shared) =
            (m.wire("first_data", first_data.with_first(low)), lanewise | is_result);
        (added, writes, lanewise) = (comes.mux(index, added), writes | comes, lanewise | comes);
    }
    let word_bits = result.bits() - bank_bits;
    let word_of = |name: &str, index| match bank_bits {
        0 => m.wire(format!("{name}_word"), index),
        _ => m.wire(format!("{name}_word"), m.wire(name, index).slice(bank_bits, word_bits)),
    };
    let written_word = word_of("written", added);
    let reads_for_bus = m.input("reads_for_bus", BIT) & chip.machine().streams();
    let (mut wanted, mut is_wanted) = (result, valid | reads_for_bus);
    if chip.machine().streams() && !chip.machine().is_compact() {
        let on_bus = ["bus_lane", "bus_row"].map(|name| m.input(name, index_type(chip)).resize(side_bits));
        // The path on through the array's adders is long, so the choice and the bus's index come from registers.
        wanted = m.wire("wanted", reads_for_bus.mux(m.delay("on_bus", concat(&on_bus)), result));
        is_wanted = !completed[late];
    }
    let read = is_wanted.mux(wanted, summed);
    let read_word = word_of("read", read);

    let (words, bits) = (1 << word_bits, chip.sum_bits());
    let latches = latch_file(chip.process(), &format!("{}_accumulator_latches", chip.name), words, bits)?;
    let own_bank =
        if chip.rows == 1 { m.constant(BIT, 0) } else { m.wire("own_bank", added.resize(bank_bits)) };
    // A lanewise instruction has all of its sums from the array's first row.
    let stored = m.repeat("banks", "bank", chip.rows, |bank| {
        let is_addressed = writes & (!lanewise | own_bank.eq(bank.number(own_bank.ty())));
        let latches = m.instance("latches", &latches);
        latches.connect("write", is_addressed.resize(words) << written_word);
        latches.connect(
            "data",
            if chip.rows == 1 {
                first_data
            } else {
                data_is_shared.mux(first_data, bank.part(sums, sum_type))
            },
        );
        bank.gather(
            "stored_sums",
            m.wire("stored", read_word.select(&latches.output("words").parts(sum_type))),
        )
    });
    let chosen = if chip.rows == 1 {
        stored
    } else {
        let bank =
            m.wire("chosen_bank", (is_wanted | fields.get(Field::Lanewise)).mux(read.resize(bank_bits), 0));
        m.wire("chosen", bank.select(&stored.parts(sum_type)))
    };
    m.output("partials", stored.with_first(chosen));
    m.output("finished", m.delay("finished", fields.is(Field::Term, Term::Zero).mux(0, chosen)));
    if chip.machine().streams() {
        m.output("burst_data", m.input("is_high_plane", BIT).mux(chosen.slice(8, 8), chosen.resize(8)));
    }
    m.finish_lean()
}
