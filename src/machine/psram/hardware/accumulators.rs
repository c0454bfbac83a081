//! The exact sums of one tile of results, in latches.
//!
//! A *tile* is the results that the chip works on at once, and `row` and `lane` are a result's coordinates.
//! The *array* is a column of multipliers, each of which has one *bank* of latches here, and an *issue* is
//! one cycle of its work. A *lanewise* instruction uses only the array's first row. *Write-back* is the unit
//! that rounds sums into results. A chip that *streams* multiplies bytes as they arrive from the bus, and
//! keeps its results here until they are stored.

use super::latch_file::{self, latch_file};
use crate::{
    chip::{
        fields::{Fields, instruction_type},
        indices::index_type,
        pipeline::{delays, valid_delays},
        ports::BYTE,
    },
    hdl::{BIT, Error, Module, Signal, bus, concat, ports, unsigned},
    isa::{Field, FixedChip, Term, WRITE_BACK_LATENCY},
};

/// A chip that streams stores each result as two bytes.
const STORED_RESULT_BITS: u32 = 16;

ports! {
    parameters(chip: &FixedChip);
    input instruction: instruction_type(chip);
    /// The array issues a product after which the sums at `row` and `lane` are to be written here.
    input completes: BIT;
    /// The sums go on from what they hold here, in place of starting empty.
    input resumes: BIT;
    /// Write-back starts on the sum at `row` and `lane`.
    input valid: BIT;
    input row: index_type(chip);
    input lane: index_type(chip);
    /// The sum of each row of the array.
    input sums: bus(chip.rows, unsigned(chip.sum_bits()));
    /// A sum is still on its way here. It can be read one cycle after this output falls.
    output multiplying: BIT;
    /// `resumes`, delayed to the cycle in which the array adds its product.
    output resume: BIT;
    /// `results` will be valid in the next cycle.
    input result_comes: BIT, if chip.machine().is_compact();
    /// Write-back is in the last cycle for which `row` and `lane` are those of its result.
    input takes_addend: BIT, if chip.machine().is_compact();
    /// Write-back's result, which takes the place of its sum.
    input results: unsigned(chip.word_bits), if chip.machine().streams();
    /// A result is read for the store on the bus.
    input reads_for_bus: BIT, if chip.machine().streams();
    /// The indices of that result.
    input bus_lane: index_type(chip), if chip.machine().streams() && !chip.machine().is_compact();
    input bus_row: index_type(chip), if chip.machine().streams() && !chip.machine().is_compact();
    /// The sum that each row of the array resumes from.
    output partials: bus(chip.rows, unsigned(chip.sum_bits()));
    /// The sum for write-back, one cycle after its indices.
    output finished: unsigned(chip.sum_bits());
    /// The store wants the result's high byte.
    input is_high_plane: BIT, if chip.machine().streams();
    output burst_data: BYTE, if chip.machine().streams();
}

/// A write to the latches. `data` comes one cycle after the other fields.
struct LatchWrite<'m> {
    enable: Signal<'m>,
    /// The place of the sum in the tile.
    index: Signal<'m>,
    /// Only the bank that holds `index` is written. Otherwise every bank takes the sum of its own row of the
    /// array.
    is_single: Signal<'m>,
    /// The data of a single write.
    data: Signal<'m>,
    /// `is_single`, in the cycle of the data.
    data_is_single: Signal<'m>,
}

pub fn accumulators(chip: &FixedChip) -> Result<Unit, Error> {
    let about_use = match chip.machine().streams() {
        true => {
            "The array writes a sum here after each product, and resumes from it for the next. Write-back \
             reads the finished sum and writes the result in its place, where a store reads it."
        }
        false => {
            "The array writes a sum here at the end of each tile of depth, and resumes from it in the next. \
             Write-back reads the finished sum."
        }
    };
    let m = Module::new(
        format!("{}_accumulators", chip.name),
        format!(
            "Latches for the exact sums of a tile of {} x {} results, in one bank for each row of the array. \
             {about_use}",
            chip.accumulator_rows(),
            chip.side,
        ),
    );
    let ports = Ports::declare(&m, chip);
    let fields = Fields::new(chip, ports.instruction, "");
    let sum_type = unsigned(chip.sum_bits());
    let latency = chip.pipeline().accumulate_latency;
    let bank_bits = chip.rows.ilog2();

    let completed = valid_delays("completed", ports.completes, latency);
    ports.multiplying.drive(completed[1] | completed[latency]);
    ports.resume.drive(delays("resumes", ports.resumes, latency)[latency]);
    m.comment(
        "The place in the tile of the sum at `row` and `lane`. With several banks, its low bits choose the \
         bank.",
    );
    let index =
        concat(&[ports.lane.resize(chip.side_bits()), ports.row.resize(chip.accumulator_rows().ilog2())]);
    let index = m.wire("result", index);
    let adding_index = delays("result", index, latency)[latency];

    // A lanewise instruction has only one sum at a time, in the array's first row.
    let is_lanewise = fields.get_or_off(Field::Lanewise);
    let mut write = LatchWrite {
        enable: completed[latency],
        index: adding_index,
        is_single: is_lanewise,
        data: ports.sums.resize(sum_type.bits()),
        data_is_single: is_lanewise,
    };
    if let Some(results) = ports.results {
        write = with_results(chip, ports, write, index, results);
    }
    let word_bits = index.bits() - bank_bits;
    let word_of = |name: &str, index| match bank_bits {
        0 => m.wire(format!("{name}_word"), index),
        _ => m.wire(format!("{name}_word"), m.wire(name, index).slice(bank_bits, word_bits)),
    };
    let written_word = word_of("written", write.index);

    // The latches have one read port. It serves write-back or a store if they want it, and otherwise the
    // array.
    let mut wanted = index;
    let mut is_wanted = ports.valid | ports.reads_for_bus.unwrap_or(m.low());
    if let (Some(reads_for_bus), Some(lane), Some(row)) = (ports.reads_for_bus, ports.bus_lane, ports.bus_row)
    {
        // The path from here through the array's adders is long, so the choice and the bus's index start at
        // registers.
        let on_bus =
            m.delay("on_bus", concat(&[lane.resize(chip.side_bits()), row.resize(chip.side_bits())]));
        wanted = m.wire("wanted", reads_for_bus.mux(on_bus, index));
        is_wanted = !completed[latency];
    }
    let read = is_wanted.mux(wanted, adding_index);
    let read_word = word_of("read", read);

    let words = 1 << word_bits;
    let latches =
        latch_file(chip.process(), &format!("{}_accumulator_latches", chip.name), words, sum_type.bits());
    let own_bank = if chip.rows == 1 { m.low() } else { m.wire("own_bank", write.index.resize(bank_bits)) };
    let stored = m.generate("banks", "bank", chip.rows, |bank| {
        let is_written = write.enable & (!write.is_single | own_bank.eq(bank.number(own_bank.ty())));
        let latches = latches.place(&m, "latches").connect(latch_file::Inputs {
            clk: m.clock(),
            write: is_written.resize(words) << written_word,
            data: match chip.rows {
                1 => write.data,
                _ => write.data_is_single.mux(write.data, bank.part(ports.sums, sum_type)),
            },
        });
        bank.gather("stored_sums", m.wire("stored", read_word.select(&latches.words.parts(sum_type))))
    });
    let mut chosen = stored;
    if chip.rows > 1 {
        let bank = m.wire("chosen_bank", (is_wanted | is_lanewise).mux(read.resize(bank_bits), 0));
        chosen = m.wire("chosen", bank.select(&stored.parts(sum_type)));
    }
    ports.partials.drive(stored.with_low_bits(chosen));
    ports.finished.drive(m.delay("finished", fields.is(Field::Term, Term::Zero).mux(0, chosen)));
    if let Some((burst_data, is_high_plane)) = ports.burst_data.zip(ports.is_high_plane) {
        burst_data.drive(is_high_plane.mux(chosen.slice(8, 8), chosen.resize(8)));
    }
    ports.finish()
}

/// Adds the writes of `results` to those of the array's `sums`. `index` is the place that `row` and `lane`
/// name.
fn with_results<'m>(
    chip: &FixedChip,
    ports: Ports<'m>,
    sums: LatchWrite<'m>,
    index: Signal<'m>,
    results: Signal<'m>,
) -> LatchWrite<'m> {
    let m = results.module();
    // A latch's enable comes one cycle before its data.
    let enable_latency = WRITE_BACK_LATENCY - 1;
    let comes = ports
        .result_comes
        .unwrap_or_else(|| valid_delays("result_comes", ports.valid, enable_latency)[enable_latency]);
    let result_index = match ports.takes_addend {
        Some(takes_addend) => m.delay_when("rounded", takes_addend, index),
        None => {
            // The index of the array's sums has already passed some of the delays.
            let more_cycles = enable_latency - chip.pipeline().accumulate_latency;
            delays("rounded", sums.index, more_cycles)[more_cycles]
        }
    };
    m.comment("A result is written in this cycle. Its latches were enabled in the cycle before.");
    let is_result = m.delay("is_result", comes);
    let stored_result = results.as_signed().resize(STORED_RESULT_BITS).as_unsigned();
    let low_bits = is_result.mux(stored_result, sums.data.resize(STORED_RESULT_BITS));
    LatchWrite {
        data: m.wire("first_data", sums.data.with_low_bits(low_bits)),
        data_is_single: sums.data_is_single | is_result,
        index: comes.mux(result_index, sums.index),
        enable: sums.enable | comes,
        is_single: sums.is_single | comes,
    }
}
