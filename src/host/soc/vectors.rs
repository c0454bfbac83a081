//! The vectors of the self-checking bench: the edges of the Wishbone port, and then a little training.
//!
//! The bench describes the format.

use std::fmt::Write;

use anyhow::Result;

use super::miniature::{Miniature, STEPS, batches};
use crate::{
    compiler::Program,
    engine::{Engine, Golden},
    host::{Slot, Workload},
    isa::{
        AddressMap, Block, Instruction,
        host::{PROTOCOL, WordRegister, control, status},
    },
    machine::most_cycles,
};

const FORMAT_VERSION: usize = 1;
const RESTART: usize = 1 << control::START | 1 << control::REWIND;
const FAULT_CYCLES: usize = 100;

#[derive(Default)]
struct Vectors(String);

pub fn vectors(job: Workload, program: &Program) -> Result<String> {
    let (train, chip) = (&job.config.train, &program.chip);
    let (mut batches, miniature) = (batches(job, chip), Miniature::of(job.config, chip)?);
    let (graph, program, tensors) = match &miniature {
        Some(miniature) => {
            miniature.fold(&mut batches);
            (&miniature.graph, &miniature.program, &miniature.tensors)
        }
        None => (job.graph, program, job.tensors),
    };
    let slots = Slot::of_steps(train, 0, &batches);
    let limit = slots.iter().map(|slot| most_cycles(program, slot.tokens.len())).sum::<u64>() as usize;
    let mut golden = Golden::new(graph, train);
    golden.load(tensors)?;
    golden.steps(0, &batches)?;
    let trained = golden.read()?;

    let mut vectors = Vectors::default();
    vectors.line('v', FORMAT_VERSION, 0);
    vectors.expect(WordRegister::Id, usize::from(PROTOCOL) << 16 | usize::from(chip.id()));
    vectors.expect_status(0);
    for address in unused_words(program) {
        vectors.line('x', address, 0).line('x', address, 1);
    }
    let probes = address_probes(program);
    for command in ['w', 'r'] {
        probes.iter().for_each(|block| vectors.block(command, block));
    }

    // A program for another chip.
    let foreign = Instruction::CheckId(chip.id() ^ 1);
    vectors
        .block('w', &Block { address: program.addresses.program, bytes: chip.encoding().encode(&foreign) });
    vectors.set(WordRegister::Control, RESTART).line('u', FAULT_CYCLES, 0);
    let faulted = 1 << status::DONE | 1 << status::FAULT;
    vectors.expect_status(faulted);
    // An acknowledgement lowers `irq` and keeps the status.
    vectors.set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
    vectors.expect(WordRegister::Control, faulted).line('p', 0, 0);

    let (load, queue) = (program.load_blocks(graph, tensors)?, program.queue_blocks(graph, 0, &slots));
    load.iter().chain(&queue).for_each(|block| vectors.block('w', block));
    let code = &load[0];
    vectors.block('r', code);

    // A run that is halted in its forward pass. Meanwhile memory is refused, and the writes must do nothing.
    vectors
        .set(WordRegister::Steps, STEPS)
        .set(WordRegister::Control, RESTART)
        .expect_status(1 << status::BUSY);
    for block in [code, &queue[0]] {
        let address = block.address / AddressMap::WORD_BYTES;
        vectors.line('x', address, 0).line('x', address, 1);
    }
    vectors
        .set(WordRegister::Control, 0)
        .line('u', limit, 0)
        .expect_status(0)
        .expect(WordRegister::Steps, STEPS);

    // An acknowledgement during a run neither halts the run nor hides its interrupt.
    vectors.set(WordRegister::Control, RESTART).set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
    vectors.line('u', limit, 0).expect_status(1 << status::DONE);
    vectors
        .expect(WordRegister::Steps, 0)
        .expect(WordRegister::Saturations, golden.saturations().total as usize);
    for id in graph.persistent() {
        program.value_blocks(graph, id, &trained)?.iter().for_each(|block| vectors.block('r', block));
    }
    vectors.set(WordRegister::Control, 0).expect_status(0).line('e', 0, 0);
    Ok(vectors.0)
}

/// Different contents for the first and the last instruction and data word, and for those at powers of two.
/// Two of them share a place if an address line is broken.
fn address_probes(program: &Program) -> Vec<Block> {
    let (chip, encoding) = (&program.chip, program.chip.encoding());
    let places = |count: usize| {
        let powers = (0..usize::BITS).map(|bit| 1 << bit).take_while(move |&place| place < count - 1);
        [0].into_iter().chain(powers).chain([count - 1]).zip(1u8..)
    };
    let instructions = places(chip.instructions).map(|(place, mark)| {
        let instruction = Instruction::CheckId(mark.into());
        Block {
            address: program.addresses.program + place * encoding.stride(),
            bytes: encoding.encode(&instruction),
        }
    });
    let words = places(chip.lines * chip.side).map(|(place, mark)| Block {
        address: program.addresses.data + place * AddressMap::WORD_BYTES,
        bytes: u32::from(mark).to_le_bytes().into(),
    });
    instructions.chain(words).collect()
}

/// The first word after each region's contents, unless that is the next region's, and the last of all.
fn unused_words(program: &Program) -> impl Iterator<Item = usize> {
    let (chip, region) = (&program.chip, program.addresses.program / AddressMap::WORD_BYTES);
    let program = chip.instructions * chip.encoding().stride() / AddressMap::WORD_BYTES;
    let used = [
        WordRegister::all(chip.machine().has_scratchpad()).len(),
        program,
        chip.lines * chip.side,
        region - 1,
    ];
    used.into_iter()
        .enumerate()
        .filter(move |&(_, used)| used < region)
        .map(move |(index, used)| index * region + used)
}

impl Vectors {
    fn line(&mut self, command: char, first: usize, second: usize) -> &mut Self {
        writeln!(self.0, "{command} {first:x} {second:x}").expect("a String takes any write");
        self
    }

    fn block(&mut self, command: char, block: &Block) {
        let (words, _) = block.bytes.as_chunks();
        self.line(command, block.address / AddressMap::WORD_BYTES, words.len());
        words.iter().for_each(|&word| _ = self.word(u32::from_le_bytes(word) as usize));
    }

    fn word(&mut self, value: usize) -> &mut Self {
        writeln!(self.0, "{value:x}").expect("a String takes any write");
        self
    }

    fn set(&mut self, register: WordRegister, value: usize) -> &mut Self {
        self.line('w', register as usize, 1).word(value)
    }

    fn expect(&mut self, register: WordRegister, value: usize) -> &mut Self {
        self.line('r', register as usize, 1).word(value)
    }

    /// The register, and the pins that show two of its bits.
    fn expect_status(&mut self, bits: usize) -> &mut Self {
        self.expect(WordRegister::Control, bits).line('p', bits >> status::BUSY & 1, bits >> status::DONE & 1)
    }
}
