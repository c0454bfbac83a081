//! The test vectors for the submitted project's cocotb test. They train a tiny model, and the golden engine, the
//! bit-exact software reference, gives the expected weights.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    config::{Config, Data, Model, Numerics, Train},
    data::{Corpus, Dataset},
    engine::{Engine, Golden},
    files::hex,
    host::Slot,
    isa::HostBytes,
    machine::{Chip, compile_fixed},
    train::Job,
};

/// The tiny model's data. Three letters and the token that marks a word's boundary make four symbols, and the longest
/// words fill its context of four.
const WORDS: &str = "ada\ndab\nbad\nab\nadd\nbaa\n";

/// Two steps of the smallest model worth testing, on the chip of `config`.
pub fn tiny_job(config: &Config, chip: &Chip) -> Result<Job> {
    let mut config = Config {
        model: Model { context: 4, width: 4, heads: 1, mlp_width: 4, ..Model::default() },
        data: Data::default(),
        // Large weights and a high rate make the steps change most of the weights.
        train: Train { steps: 2, learning_rate: Some(0.125), init_deviation: 0.4, ..Train::default() },
        numerics: Numerics { tensors: BTreeMap::new(), ..config.numerics.clone() },
        ..config.clone()
    };
    let corpus = Corpus::new("the test's words", WORDS);
    let dataset = Dataset::for_training(&corpus, &mut config, None)?;
    Ok(Job { chip: Some(chip.clone()), ..Job::fresh(config, dataset)? })
}

pub fn cocotb_vectors(config: &Config, chip: &Chip, clock_period_ps: u64) -> Result<Value> {
    let Job { config, dataset, graph, tensors, .. } = tiny_job(config, chip)?;
    let train = &config.train;
    let program = compile_fixed(&config, &graph, Some(chip))?;
    let batches = dataset.batches(train, 0..train.steps);

    let mut golden = Golden::new(&graph, train);
    golden.load(&tensors)?;
    golden.steps(0, &batches)?;
    let trained = golden.read()?;
    let mut load = program.load_blocks(&graph, &tensors)?;
    load.extend(program.queue_blocks(&graph, 0, &Slot::of_steps(train, 0, &batches)));

    let mut expect = Vec::new();
    for id in graph.persistent() {
        // Memory is written a line of several elements at a time, so the chip may write anything beyond a tensor's last
        // column.
        let masks = program.tensor_blocks(&graph, id, &vec![-1; graph[id].len()]);
        let runs = program
            .value_blocks(&graph, id, &trained)?
            .into_iter()
            .zip(masks)
            .flat_map(|(block, mask)| used_runs(&block, &mask));
        let name = &graph[id].name;
        expect.extend(
            runs.map(|run| json!({ "tensor": name, "address": run.address, "bytes": hex(&run.bytes) })),
        );
    }
    let load = load.iter().map(|block| json!({ "address": block.address, "bytes": hex(&block.bytes) }));
    Ok(json!({
        "format_version": 1,
        "chip_id": chip.id(),
        "has_pmod": chip.simulation().has_device(),
        "clock_period_ps": clock_period_ps,
        "steps": train.steps,
        "saturations": golden.saturations().total,
        "load": load.collect::<Vec<_>>(),
        "expect": expect,
    }))
}

/// The parts of `block` at whose bytes `mask` is not zero.
fn used_runs(block: &HostBytes, mask: &HostBytes) -> Vec<HostBytes> {
    let mut runs = Vec::new();
    let mut start = 0;
    for stretch in mask.bytes.chunk_by(|left, right| left == right) {
        if stretch[0] != 0 {
            runs.push(HostBytes {
                address: block.address + start,
                bytes: block.bytes[start..][..stretch.len()].to_vec(),
            });
        }
        start += stretch.len();
    }
    runs
}
