//! The vectors of the self-checking test bench that `generate` writes. They try the corner cases of the Wishbone port,
//! and then train a little.
//!
//! The comment at the top of `bench.v.jinja` describes their format.

use std::fmt::Write;

use anyhow::Result;

use super::miniature::{Miniature, STEPS, batches};
use crate::{
    compiler::Program,
    engine::{Engine, Golden},
    host::{Slot, Workload},
    isa::{
        AddressMap, HostBytes, Instruction,
        host::{PROTOCOL, WordRegister, control, status},
    },
    machine::most_cycles,
};

const FORMAT_VERSION: usize = 1;
/// The control bits that start a run from the first of the examples that are queued in the chip's memory.
const RESTART: usize = 1 << control::START | 1 << control::REWIND;
/// Far more cycles than a chip takes to refuse the first instruction of a program.
const FAULT_CYCLES: usize = 100;

pub fn vectors(job: Workload, program: &Program) -> Result<String> {
    let train = &job.config.train;
    let mut batches = batches(job, &program.chip);
    let miniature = Miniature::of(job.config, &program.chip)?;
    let (graph, program, tensors) = match &miniature {
        Some(miniature) => {
            miniature.fit_tokens(&mut batches);
            (&miniature.graph, &miniature.program, &miniature.tensors)
        }
        None => (job.graph, program, job.tensors),
    };
    let slots = Slot::of_steps(train, 0, &batches);
    let cycle_limit =
        slots.iter().map(|slot| most_cycles(program, slot.example.length())).sum::<u64>() as usize;
    let mut golden = Golden::new(graph, train);
    golden.load(tensors)?;
    golden.steps(0, &batches)?;
    let trained = golden.read()?;

    let mut vectors = Vectors::new();
    try_the_addresses(&mut vectors, program);
    try_a_program_for_another_chip(&mut vectors, program);

    let model = program.load_blocks(graph, tensors)?;
    let queue = program.queue_blocks(graph, 0, &slots);
    model.iter().chain(&queue).for_each(|block| vectors.write(block));
    let code = &model[0];
    vectors.expect(code);

    // A run that is halted in its forward pass. Meanwhile memory is refused, and the refused writes change nothing.
    vectors.set(WordRegister::Steps, STEPS);
    vectors.set(WordRegister::Control, RESTART);
    vectors.expect_status(1 << status::BUSY);
    for block in [code, &queue[0]] {
        vectors.expect_refusals(block.address / AddressMap::WORD_BYTES);
    }
    vectors.set(WordRegister::Control, 0);
    vectors.wait(cycle_limit);
    vectors.expect_status(0);
    vectors.expect_register(WordRegister::Steps, STEPS);

    // The whole run. An acknowledgement during it neither halts the run nor hides its interrupt.
    vectors.set(WordRegister::Control, RESTART);
    vectors.set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
    vectors.wait(cycle_limit);
    vectors.expect_status(1 << status::DONE);
    vectors.expect_register(WordRegister::Steps, 0);
    vectors.expect_register(WordRegister::Saturations, golden.saturations().total as usize);
    for id in graph.persistent() {
        program.value_blocks(graph, id, &trained)?.iter().for_each(|block| vectors.expect(block));
    }
    vectors.set(WordRegister::Control, 0);
    vectors.expect_status(0);
    Ok(vectors.finish())
}

/// Checks the ID, the addresses that hold nothing, and every address line.
fn try_the_addresses(vectors: &mut Vectors, program: &Program) {
    vectors.expect_register(WordRegister::Id, usize::from(PROTOCOL) << 16 | usize::from(program.chip.id()));
    vectors.expect_status(0);
    unused_words(program).into_iter().for_each(|address| vectors.expect_refusals(address));
    let probes = address_probes(program);
    probes.iter().for_each(|block| vectors.write(block));
    probes.iter().for_each(|block| vectors.expect(block));
}

/// A program that was compiled for another chip ends with a fault and raises `irq`. An acknowledgement then lowers
/// `irq` and keeps the status.
fn try_a_program_for_another_chip(vectors: &mut Vectors, program: &Program) {
    let check_of_id = Instruction::CheckId(program.chip.id() ^ 1);
    let bytes = program.chip.encoding().encode(&check_of_id);
    vectors.write(&HostBytes { address: program.addresses.program, bytes });
    vectors.set(WordRegister::Control, RESTART);
    vectors.wait(FAULT_CYCLES);
    let faulted = 1 << status::DONE | 1 << status::FAULT;
    vectors.expect_status(faulted);
    vectors.set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
    vectors.expect_register(WordRegister::Control, faulted);
    vectors.expect_pins(0, 0);
}

/// Different contents for the first and the last instruction, the first and the last data word, and those at
/// powers of two. If an address line is broken, one of them overwrites another.
fn address_probes(program: &Program) -> Vec<HostBytes> {
    let chip = &program.chip;
    let encoding = chip.encoding();
    // Each place, with a number that tells it from the others.
    let places = |count: usize| {
        let powers = (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&place| place < count - 1);
        [0].into_iter().chain(powers).chain([count - 1]).zip(1u8..)
    };
    let instructions = places(chip.instructions).map(|(place, number)| {
        let instruction = Instruction::CheckId(number.into());
        HostBytes {
            address: program.addresses.program + place * encoding.stride(),
            bytes: encoding.encode(&instruction),
        }
    });
    let words = places(chip.lines * chip.side).map(|(place, number)| HostBytes {
        address: program.addresses.data + place * AddressMap::WORD_BYTES,
        bytes: u32::from(number).to_le_bytes().into(),
    });
    instructions.chain(words).collect()
}

/// The word addresses just past the registers, the program and the data, and the very last address.
fn unused_words(program: &Program) -> Vec<usize> {
    let chip = &program.chip;
    // The port's addresses are four regions of equal size, and the program starts the second.
    let region_words = program.addresses.program / AddressMap::WORD_BYTES;
    let register_words = WordRegister::all(chip.machine().has_scratchpad()).len();
    let program_words = chip.instructions * chip.encoding().stride() / AddressMap::WORD_BYTES;
    let offsets = [register_words, program_words, chip.lines * chip.side, region_words - 1];
    // A region that is full has no unused word.
    let unused = offsets.into_iter().enumerate().filter(|&(_, offset)| offset < region_words);
    unused.map(|(region, offset)| region * region_words + offset).collect()
}

/// The text of the vectors so far.
struct Vectors(String);

impl Vectors {
    fn new() -> Self {
        let mut vectors = Self(String::new());
        vectors.command('v', FORMAT_VERSION, 0);
        vectors
    }

    fn finish(mut self) -> String {
        self.command('e', 0, 0);
        self.0
    }

    fn command(&mut self, letter: char, first: usize, second: usize) {
        writeln!(self.0, "{letter} {first:x} {second:x}").expect("a String takes any write");
    }

    /// A command that writes or reads consecutive words, and then those words.
    fn transfer(&mut self, letter: char, word_address: usize, bytes: &[u8]) {
        let (words, _) = bytes.as_chunks();
        self.command(letter, word_address, words.len());
        for &word in words {
            writeln!(self.0, "{:x}", u32::from_le_bytes(word)).expect("a String takes any write");
        }
    }

    fn write(&mut self, block: &HostBytes) {
        self.transfer('w', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    fn expect(&mut self, block: &HostBytes) {
        self.transfer('r', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    fn set(&mut self, register: WordRegister, value: usize) {
        self.transfer('w', register as usize, &(value as u32).to_le_bytes());
    }

    fn expect_register(&mut self, register: WordRegister, value: usize) {
        self.transfer('r', register as usize, &(value as u32).to_le_bytes());
    }

    /// Expects the port to refuse both a read and a write.
    fn expect_refusals(&mut self, word_address: usize) {
        for is_write in [false, true] {
            self.command('x', word_address, is_write.into());
        }
    }

    /// Waits until the chip is not busy.
    fn wait(&mut self, most_cycles: usize) {
        self.command('u', most_cycles, 0);
    }

    fn expect_pins(&mut self, busy: usize, irq: usize) {
        self.command('p', busy, irq);
    }

    /// Expects these status bits in the register, and `busy` and `done` on their pins too.
    fn expect_status(&mut self, bits: usize) {
        self.expect_register(WordRegister::Control, bits);
        self.expect_pins(bits >> status::BUSY & 1, bits >> status::DONE & 1);
    }
}
