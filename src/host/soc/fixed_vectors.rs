//! The bench's vectors for a chip with on-chip RAM. They try the corner cases of the Wishbone port, and then train a
//! little.

use anyhow::Result;

use super::{
    miniature::{BenchRun, STEPS},
    vectors::{RESTART, Vectors},
};
use crate::{
    compiler::FixedProgram,
    engine::Golden,
    isa::{
        AddressMap, HostBytes, Instruction,
        host::{WordRegister, status},
    },
};

pub fn vectors(run: &BenchRun, program: &FixedProgram) -> Result<String> {
    let BenchRun { graph, tensors, train, .. } = run;
    let (trained, saturations) = run.train(&mut Golden::new(graph, train))?;

    let mut vectors = Vectors::new(program.chip.id());
    try_the_addresses(&mut vectors, program);
    let check_of_another_id = program.chip.encoding().encode(&Instruction::CheckId(program.chip.id() ^ 1));
    vectors.write(&HostBytes { address: program.addresses.program, bytes: check_of_another_id });
    vectors.expect_a_fault();

    let model = program.load_blocks(graph, tensors)?;
    let queue = program.queue_blocks(graph, 0, &run.slots());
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
    vectors.wait(run.most_cycles());
    vectors.expect_status(0);
    vectors.expect_register(WordRegister::Steps, STEPS);

    vectors.expect_a_whole_run(run.most_cycles(), saturations);
    for id in graph.persistent() {
        program.value_blocks(graph, id, &trained)?.iter().for_each(|block| vectors.expect(block));
    }
    Ok(vectors.finish())
}

/// Checks the addresses that hold nothing, and every address line.
fn try_the_addresses(vectors: &mut Vectors, program: &FixedProgram) {
    unused_words(program).into_iter().for_each(|address| vectors.expect_refusals(address));
    let probes = address_probes(program);
    probes.iter().for_each(|block| vectors.write(block));
    probes.iter().for_each(|block| vectors.expect(block));
}

/// Different contents for the first and the last instruction, the first and the last data word, and those at
/// powers of two. If an address line is broken, one of them overwrites another.
fn address_probes(program: &FixedProgram) -> Vec<HostBytes> {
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
fn unused_words(program: &FixedProgram) -> Vec<usize> {
    let chip = &program.chip;
    // The port's addresses are four regions of equal size, and the program starts the second.
    let region_words = program.addresses.program / AddressMap::WORD_BYTES;
    let register_words = WordRegister::all(false).len();
    let program_words = chip.instructions * chip.encoding().stride() / AddressMap::WORD_BYTES;
    let offsets = [register_words, program_words, chip.lines * chip.side, region_words - 1];
    // A region that is full has no unused word.
    let unused = offsets.into_iter().enumerate().filter(|&(_, offset)| offset < region_words);
    unused.map(|(region, offset)| region * region_words + offset).collect()
}
