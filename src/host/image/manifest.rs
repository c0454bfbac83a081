//! `image.json`, which has all that a host must know besides the records; and `tensors.json`.
//!
//! Both belong to an image, the folder that a host loads into a chip. The records are the commands in its binary files.
//! A dump is the trained state that a host reads back, and an element is an integer as the chip stores it.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    learning::Learning,
    records::FORMAT_VERSION,
    regions::{self, DumpRegion},
};
use crate::{
    compiler::FixedProgram,
    config::{DataFormat, Memory},
    error::refuse,
    graph::Graph,
    host::{Layout, Workload},
    isa::SlotLine,
    machine, text,
};

pub const MANIFEST: &str = "image.json";
/// The golden model's checkpoint after the image's last step.
pub const EXPECTED: &str = "expected.safetensors";
/// Where each weight lies. Only `import` needs that, so it is kept out of a microcontroller's RAM.
pub const TENSORS: &str = "tensors.json";
/// The description of the model for the C driver.
pub const MODEL: &str = "model.bin";

/// When a slow clock makes it cut its bursts short, a chip that uses a PSRAM takes up to this many times its usual
/// cycles. The drivers' time limits allow for that.
pub const SHORT_BURSTS_SLOWDOWN: u32 = 3;
const MAX_JSON_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize)]
pub struct Manifest {
    pub format_version: u32,
    /// The checksum of the image's records. Each of its binary files carries this ID, and so does a dump.
    pub image_id: u32,
    pub chip: TargetChip,
    pub first_step: u64,
    pub last_step: u64,
    /// A chip that takes more cycles than this for one example has hung.
    pub most_cycles: u64,
    /// A position's loss in nats is `loss_offset + loss_unit * element`.
    pub loss: Layout,
    pub loss_offset: f64,
    pub loss_unit: f64,
    pub sampling: ForwardPass,
    pub learning: Learning,
    /// The parts of memory that a dump holds, for `model.bin`. The Python driver finds the same regions in `check.bin`.
    #[serde(skip)]
    pub dump_regions: Vec<DumpRegion>,
}

/// The chip that the image is for.
#[derive(Debug, Serialize)]
pub struct TargetChip {
    pub id: u16,
    pub top: String,
    pub memory: Memory,
    pub clock_hz: u64,
    pub lowest_clock_hz: u64,
    /// Below this clock, the driver must ask for short bursts. Only a Tiny Tapeout chip has this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole_bursts_hz: Option<u64>,
    pub short_bursts_slowdown: u32,
    /// The first address of the data memory.
    pub memory_address: usize,
    pub memory_bytes: usize,
    pub word_bits: u32,
    /// The bytes from one element to the next.
    pub element_bytes: usize,
}

/// What a host needs to run the forward pass.
#[derive(Debug, Serialize)]
pub struct ForwardPass {
    pub format: DataFormat,
    /// Token `n + 1` is the `n`th character.
    pub symbols: String,
    pub mask_token: Option<u32>,
    pub tokens: Layout,
    pub last_position: Layout,
    pub logits: Layout,
    pub logit_unit: f64,
    /// Whether the chip can compute the newest position alone, from attention's keys and values of the last forward
    /// pass.
    pub keeps_keys: bool,
}

impl Manifest {
    pub fn new(job: Workload, program: &FixedProgram, first_step: u64, image_id: u32) -> Self {
        let Workload { config, graph, dataset, .. } = job;
        let chip = &program.chip;
        let has_aids = chip.machine().has_aids();
        let (loss_offset, loss_unit) = loss_scale(graph);
        Self {
            format_version: FORMAT_VERSION,
            image_id,
            chip: TargetChip {
                id: chip.id(),
                top: chip.top_name(),
                memory: chip.machine().memory(),
                clock_hz: hertz(chip.clock_mhz),
                lowest_clock_hz: hertz(machine::of(chip).lowest_clock_mhz(chip)),
                whole_bursts_hz: has_aids.then(|| hertz(machine::of(chip).whole_bursts_mhz(chip))),
                short_bursts_slowdown: SHORT_BURSTS_SLOWDOWN,
                memory_address: program.addresses.data,
                memory_bytes: program.addresses.data_bytes,
                word_bits: chip.word_bits,
                element_bytes: program.addresses.element_stride(),
            },
            first_step,
            last_step: config.train.steps,
            most_cycles: program.most_cycles(config.model.context),
            loss: program.layout(graph, graph.loss),
            loss_offset,
            loss_unit,
            sampling: ForwardPass {
                format: config.data.format,
                symbols: dataset.vocabulary.symbols().iter().collect(),
                mask_token: dataset.vocabulary.mask(),
                tokens: program.slot_layout(SlotLine::Tokens, config.model.context),
                last_position: program.slot_layout(SlotLine::LastPosition, 1),
                logits: program.layout(graph, graph.logits),
                logit_unit: graph[graph.logits].format().unit(),
                keeps_keys: graph.is_causal,
            },
            learning: Learning::new(job, program),
            dump_regions: regions::of_dump(graph, program),
        }
    }
}

pub fn hertz(megahertz: f64) -> u64 {
    (1e6 * megahertz).round() as u64
}

/// The loss in nats that an element of zero stands for, and what each unit of the element adds to it.
pub fn loss_scale(graph: &Graph) -> (f64, f64) {
    let nats = |units| graph.loss_in_nats(graph[graph.loss].value(units));
    (nats(0), nats(1) - nats(0))
}

/// The keys of `image.json` that `import` reads. The images of every release have them.
#[derive(Debug, Deserialize)]
pub struct ImageIdentity {
    pub image_id: u32,
    pub last_step: u64,
}

impl ImageIdentity {
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(MANIFEST);
        // A later format may lack the other keys, so its version is checked first.
        let keys: serde_json::Value = read_json(&path)?;
        if let Some(version) = keys["format_version"].as_u64()
            && version > FORMAT_VERSION.into()
        {
            refuse!(
                "this image has format {version}, and this tapegrad knows {FORMAT_VERSION}: install a newer one"
            );
        }
        read_json(&path)
    }
}

/// `tensors.json`: each tensor that lasts from step to step, by name.
pub type StoredTensors = BTreeMap<String, StoredTensor>;

#[derive(Debug, Serialize, Deserialize)]
pub struct StoredTensor {
    /// A value is `zero + unit * element`.
    pub zero: f64,
    pub unit: f64,
    pub layout: Layout,
}

pub fn stored_tensors(graph: &Graph, program: &FixedProgram) -> StoredTensors {
    let entries = graph.persistent().map(|id| {
        let tensor = &graph[id];
        let layout = program.layout(graph, id);
        (tensor.name.clone(), StoredTensor { zero: tensor.zero, unit: tensor.format().unit(), layout })
    });
    entries.collect()
}

pub fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Result<T> {
    match serde_json::from_str(&text::read(path, MAX_JSON_BYTES, "image file")?) {
        Ok(value) => Ok(value),
        Err(error) => {
            refuse!("{} is damaged ({error}): write it again with `tapegrad image`", path.display())
        }
    }
}
