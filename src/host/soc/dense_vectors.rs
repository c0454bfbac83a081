//! The bench's vectors for a chip on AXI. They try the faults that protect the system's memory, and then train a little.

use anyhow::Result;

use super::{
    miniature::{BenchRun, STEPS},
    vectors::Vectors,
};
use crate::{
    engine::mx,
    host::dram,
    isa::{HostBytes, host::WordRegister},
    machine::dense::DenseProgram,
};

pub fn vectors(run: &BenchRun, chip_id: u16, program: &DenseProgram) -> Result<String> {
    let (trained, saturations) = run.train(&mut mx::Plain::new(&run.graph, &run.train))?;
    let mut vectors = Vectors::new(chip_id);
    vectors.set(WordRegister::Base, dram::BASE as usize);
    vectors.set(WordRegister::Limit, program.memory_bytes());
    vectors.store(&HostBytes { address: 0, bytes: program.encode(chip_id ^ 1) });
    vectors.expect_a_fault();

    let model = program.load_blocks(chip_id, &run.tensors)?;
    model.iter().chain(&program.queue_blocks(0, &run.slots())).for_each(|block| vectors.store(block));
    // With no memory of its own, the chip must not run even its own program.
    vectors.set(WordRegister::Limit, 0);
    vectors.expect_a_fault();
    vectors.set(WordRegister::Limit, program.memory_bytes());

    vectors.set(WordRegister::Steps, STEPS);
    vectors.expect_a_whole_run(run.most_cycles(), saturations);
    for id in run.graph.persistent() {
        vectors.expect_in_memory(&program.value_block(id, &trained)?);
    }
    Ok(vectors.finish())
}
