//! `trace.bin`: one short example, instruction by instruction, with the bytes that each must store.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::records::Records;
use crate::{
    compiler::Program,
    engine::{Engine, Plain},
    host::{Slot, Workload},
    isa::{Block, Half, Port},
    machine::most_cycles,
};

/// A board would take too long over more, so a large model's trace stops early.
const MOST_BYTES: usize = 1 << 20;

/// For the weights that an image loads.
pub fn records(job: Workload, program: &Program, step: u64) -> Result<Records> {
    let (graph, chip, train) = (job.graph, &program.chip, &job.config.train);
    let mut batches = job.dataset.batches(train, step..step + 1);
    batches[0].truncate(1);
    // That is enough for a second block.
    let (example, length) = (&mut batches[0][0], 2 * chip.side);
    example.tokens.truncate(length);
    example.targets.truncate(length);

    let (mut golden, mut outputs) = (Plain::new(graph, train), HashMap::new());
    golden.load(job.tensors)?;
    golden.watched_step(step, &batches[0], |written| {
        _ = outputs.insert(written.node.name.clone(), written.units.to_vec())
    });

    let mut records = Records::default();
    records.write(&program.queue_blocks(graph, 0, &Slot::of_steps(train, step, &batches)));
    let most_milliseconds = (most_cycles(program, length) as f64 / (1e3 * chip.clock_mhz)).ceil() as u32;
    for (position, entry) in program.entries.iter().enumerate() {
        if records.body().len() > MOST_BYTES {
            break;
        }
        records.step(position, &entry.name(graph), most_milliseconds);
        let Some(node) = entry.source.map(|source| source.node(graph)) else { continue };
        let (placement, mut bytes) = (
            entry
                .instruction
                .compute()
                .expect("a chip with aids has no transfers")
                .operand(Port::Out)
                .placement,
            BTreeMap::new(),
        );
        // The other half of a packed word is another tensor's.
        let own = match placement.half {
            Half::Both => 0..32,
            Half::Low => 0..chip.half_bits(),
            Half::High => chip.half_bits()..chip.word_bits,
        };
        for (row, column) in entry.results(&batches[0][0].tokens) {
            let units = outputs[&node.name][row * graph[node.out].columns.end + column];
            let places =
                program.addresses.element_bytes(chip.element_index(placement, row, column), placement.wide);
            let whole = places.filter(|&(_, shift)| own.start <= shift && shift + 8 <= own.end);
            bytes.extend(whole.map(|(address, shift)| (address, (units >> (shift - own.start)) as u8)));
        }
        for run in Vec::from_iter(bytes).chunk_by(|one, next| one.0 + 1 == next.0) {
            records.expect(
                &Block { address: run[0].0, bytes: run.iter().map(|&(_, byte)| byte).collect() },
                None,
            );
        }
    }
    Ok(records)
}
