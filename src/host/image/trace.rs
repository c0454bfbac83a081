//! `trace.bin`, with which a board's driver finds the first instruction that a real chip gets wrong. The file runs one
//! short example an instruction at a time, and lists the bytes that each instruction must store.
//!
//! It is part of an image, the folder that a host loads into a chip. A record is one command to the driver. A line is
//! the `side` elements that memory gives in one access.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;

use super::records::Records;
use crate::{
    compiler::FixedProgram,
    engine::{Engine, Plain},
    host::{Slot, Workload},
    isa::{Half, HostBytes, Port},
};

/// A board would take too long to read back more than this, so a large model's trace stops early.
const MOST_BYTES: usize = 1 << 20;

/// The records for the first example of training step `step`, starting from the weights that the image loads.
pub fn records(job: Workload, program: &FixedProgram, step: u64) -> Result<Records> {
    let graph = job.graph;
    let chip = &program.chip;
    let train = &job.config.train;
    let mut batches = job.dataset.batches(train, step..step + 1);
    batches[0].truncate(1);
    // With two lines of tokens, the loops over positions reach a second line, and the trace is still short.
    let length = 2 * chip.side;
    batches[0][0].truncate(length);

    let mut golden = Plain::new(graph, train);
    let mut outputs = HashMap::new();
    golden.load(job.tensors)?;
    golden.watched_step(step, &batches[0], |written| {
        _ = outputs.insert(written.node.name.clone(), written.units.to_vec())
    });

    let mut records = Records::default();
    records.write(&program.queue_blocks(graph, 0, &Slot::of_steps(train, step, &batches)));
    let most_milliseconds = (program.most_cycles(length) as f64 / (1e3 * chip.clock_mhz)).ceil() as u32;
    for (position, entry) in program.entries.iter().enumerate() {
        if records.body().len() > MOST_BYTES {
            break;
        }
        records.step(position, &entry.name(graph), most_milliseconds);
        let Some(node) = entry.source.map(|source| source.node(graph)) else { continue };
        let compute = entry.instruction.compute().expect("an instruction with a node computes");
        let placement = compute.operand(Port::Out).placement;
        let mut bytes = BTreeMap::new();
        // A word of memory may hold an element of each of two tensors. Only the bytes that lie wholly in this tensor's
        // bits can be compared.
        let own_bits = match placement.half {
            Half::Both => 0..32,
            Half::Low => 0..chip.half_bits(),
            Half::High => chip.half_bits()..chip.word_bits,
        };
        for (row, column) in entry.results(&batches[0][0]) {
            let units = outputs[&node.name][row * graph[node.out].columns.end + column];
            let places =
                program.addresses.element_bytes(chip.element_index(placement, row, column), placement.wide);
            let whole = places.filter(|&(_, shift)| own_bits.start <= shift && shift + 8 <= own_bits.end);
            bytes.extend(whole.map(|(address, shift)| (address, (units >> (shift - own_bits.start)) as u8)));
        }
        // Each run of consecutive addresses becomes one record.
        for run in Vec::from_iter(bytes).chunk_by(|one, next| one.0 + 1 == next.0) {
            records.expect(
                &HostBytes { address: run[0].0, bytes: run.iter().map(|&(_, byte)| byte).collect() },
                None,
            );
        }
    }
    Ok(records)
}
