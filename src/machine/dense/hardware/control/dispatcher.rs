//! Puts each instruction together, checks it, and hands it to its unit's queue or to the sequencer.

use super::{
    super::{
        Blueprint,
        parts::{
            bits::join,
            counters::{WrappingCounter, pulse},
            fields::{field, is_variant, named},
        },
    },
    INSTRUCTION, SERIAL, UNITS,
    fetcher::ProgramWord,
};
use crate::{
    hdl::{BIT, Error, Signal, bus, concat, ports, snake_case, unsigned},
    isa::dense::{self, DenseCore, INSTRUCTION_BYTES, Opcode, fields::header},
};

/// The polynomial of zlib's CRC-32, with its highest power in the lowest bit.
const POLYNOMIAL: u32 = 0xedb8_8320;
/// What the CRC's register holds after any bytes and then their own CRC.
const RESIDUE: u32 = 0xdebb_20e3;

ports! {
    parameters(core: &DenseCore);
    inputs word: ProgramWord(core), prefix "word_";
    output takes_word: BIT;
    /// The words so far of the next instruction are dropped.
    input is_flushing: BIT;
    output instruction: INSTRUCTION;
    /// `instruction` is for the sequencer, and stays until `ends_control`.
    output has_control: BIT;
    input ends_control: BIT;
    /// The next instruction has a wrong CRC or no valid opcode, or could not be read.
    output is_damaged: BIT;
    /// The remaining ports have a part for each of the load, store, matrix and vector unit, from the lowest bits up.
    output pushes: bus(UNITS, BIT);
    /// How many instructions of each unit must have finished before `instruction` starts.
    output thresholds: bus(UNITS, SERIAL);
    input has_room: bus(UNITS, BIT);
    input is_overtaken: bus(UNITS, BIT);
    input finished: bus(UNITS, SERIAL);
    /// Every instruction that has been dispatched has finished.
    output is_drained: BIT;
}

pub fn dispatcher(plan: Blueprint) -> Result<Unit, Error> {
    let word_bits = plan.core.dispatch_bits();
    let words = INSTRUCTION_BYTES * u8::BITS as usize / word_bits as usize;
    let m = plan.module(
        "dispatcher",
        format!(
            "Puts an instruction together from {words} words, while it hands the one before to a unit's queue or to \
             the sequencer. An instruction goes on only if its CRC-32 is right. The CRC starts from the chip's ID."
        ),
    );
    let ports = Ports::declare(&m, plan.core);
    let is_flushing = ports.is_flushing;
    let is_held = m.register_reset("is_held", BIT, 0);
    let counter = WrappingCounter::new(&m, "word_number", words);
    let takes = ports.takes_word.drive(ports.word.valid & !(counter.is_last & is_held) & !is_flushing);
    counter.step_when(takes);
    counter.clear_when(is_flushing);
    let has_word = pulse("has_word", takes);
    let ends = pulse("ends_instruction", takes & counter.is_last);
    let number = m.delay_when("number", takes, counter.value);
    let word = m.delay_when("word", takes, ports.word.data);
    let is_word_lost = m.delay_when("is_word_lost", takes, ports.word.is_lost);

    let seed = m.parameter("crc_seed", unsigned(u32::BITS), !u32::from(plan.id));
    let crc = m.register("crc", seed.ty());
    let next_crc = crc_after(crc, word);
    let is_lost = m.register("is_lost", BIT);
    let restarts = m.wire("restarts", m.reset() | is_flushing | ends);
    crc.set_when(has_word, next_crc);
    is_lost.set_when(has_word, is_lost | is_word_lost);
    crc.set_when(restarts, seed);
    is_lost.set_when(restarts, 0);
    let parts = (0..INSTRUCTION.bits().div_ceil(word_bits))
        .map(|part| m.delay_when(format!("part_{part}"), has_word & number.eq(part), word));
    let instruction =
        ports.instruction.drive(m.delay_when("instruction", ends, join(parts).resize(INSTRUCTION.bits())));
    let residue = m.delay_when("residue", ends, next_crc);
    let was_lost = m.delay_when("was_lost", ends, is_lost | is_word_lost);

    let opcode = named("", instruction, header::OPCODE);
    let last_opcode = if plan.has_peers() { Opcode::AwaitStores } else { Opcode::Halt };
    let is_known = opcode.any() & opcode.le(last_opcode as u8);
    let is_intact = m.delay("is_intact", !was_lost & residue.is("crc_residue", RESIDUE) & is_known);
    let opcodes = [Opcode::Load, Opcode::Store, Opcode::Multiply, Opcode::Vector];
    let units = m.delay("units", join(opcodes.map(|unit| is_variant!(opcode, "opcode", unit))));
    m.comment("The instruction has been held for a cycle, so that what follows from it is up to date.");
    let is_decoded = m.register_reset("is_decoded", BIT, 0);
    let may_go = m.wire("may_go", is_decoded & is_intact);
    let goes = m.wire("goes", may_go & (units & ports.has_room).any() & ports.is_overtaken.eq(0));
    let leaves = m.wire("leaves", goes | ports.ends_control);
    is_held.next(ends | (is_held & !leaves));
    is_decoded.next(is_held & !leaves);
    let pushes = ports.pushes.drive(pulse("pushes", goes.mux(units, 0)));
    ports.has_control.drive(may_go & units.eq(0));
    ports.is_damaged.drive(is_decoded & !is_intact);

    let waits = [header::LOAD_WAIT, header::STORE_WAIT, header::MATRIX_WAIT, header::VECTOR_WAIT];
    let dispatched = dense::Unit::ALL.map(|unit| {
        let count = m.register_reset(format!("{}_dispatched", snake_case(&unit)), SERIAL, 0);
        count.set_when(pushes.bit(unit as u32), count + 1);
        count
    });
    let threshold = |(&count, wait)| count - field(instruction, wait).resize(SERIAL.bits());
    ports.thresholds.drive(m.delay_when(
        "thresholds",
        is_held,
        join(dispatched.iter().zip(waits).map(threshold)),
    ));
    ports.is_drained.drive(m.delay("is_drained", join(dispatched).eq(ports.finished)));
    ports.finish()
}

/// The CRC's register after the bits of `word`, from the lowest up. Each of its bits is the parity of some inputs.
fn crc_after<'m>(crc: Signal<'m>, word: Signal<'m>) -> Signal<'m> {
    let m = crc.module();
    // The register meets the word's low bits, so a bit of either has the same effect.
    let mixed = m.wire("mixed", word ^ crc.resize(word.bits()));
    let effect = |input: u32| {
        (input..word.bits())
            .fold(1, |state: u32, _| (state >> 1) ^ if state & 1 == 1 { POLYNOMIAL } else { 0 })
    };
    let output = |bit: u32| {
        let taps: i128 = (0..word.bits()).map(|input| i128::from(effect(input) >> bit & 1) << input).sum();
        (mixed & taps).parity()
    };
    m.wire("next_crc", concat(&Vec::from_iter((0..u32::BITS).rev().map(output))))
}
