//! `image.json`, which has all that a host must know besides the records; and `tensors.json`.
//!
//! Both belong to an image, the folder that a host loads into a chip. The records are the commands in its binary files.
//! A dump is the trained state that a host reads back, and an element is a number as the chip stores it: an
//! integer in fixed point, and a BF16 or an `f32` on a dense core.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::{
    learning::Learning,
    records::{FORMAT_VERSION, FileHeader},
    regions::{self, DumpRegion},
};
use crate::{
    config::{DataFormat, Memory, Task},
    data::Schema,
    error::refuse,
    graph::{Graph, Tensor},
    host::{Layout, Workload},
    isa::SlotLine,
    machine::{self, Program},
    numerics::Encoding,
    text,
};

pub const MANIFEST: &str = "image.json";
/// The golden model's checkpoint after the image's last step.
pub const EXPECTED: &str = "expected.safetensors";
/// Where each weight lies. Only `import` needs that, so it is kept out of a microcontroller's RAM.
pub const TENSORS: &str = "tensors.json";
/// The program and the first weights.
pub const FIRST_WEIGHTS: &str = "load.bin";
/// The description of the model for the C driver.
pub const MODEL: &str = "model.bin";

/// When a slow clock makes it cut its bursts short, a chip that uses a PSRAM takes up to this many times its usual
/// cycles. The drivers' time limits allow for that.
pub const SHORT_BURSTS_SLOWDOWN: u32 = 3;
const MAX_JSON_BYTES: u64 = 64 << 20;

#[derive(Debug, Serialize)]
pub struct Manifest {
    #[serde(flatten)]
    pub header: FileHeader,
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
    pub head: Option<HeadDescription>,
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
    /// The size of the C driver's dump. Only a chip on AXI has this key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dump_bytes: Option<usize>,
    /// Only a fixed-point chip has this key and the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub word_bits: Option<u32>,
    /// The bytes from one element to the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub element_bytes: Option<usize>,
}

/// What a host needs to give a model with a head its examples, and to name its answers.
#[derive(Debug, Serialize)]
pub struct HeadDescription {
    pub task: Task,
    #[serde(flatten)]
    pub schema: Schema,
}

/// What a host needs to run the forward pass.
#[derive(Debug, Serialize)]
pub struct ForwardPass {
    pub format: DataFormat,
    /// Token `n + 1` is the `n`th character.
    pub symbols: String,
    pub mask_token: Option<u32>,
    pub context: usize,
    /// Every token is less than this. It is zero for a model of readings.
    pub vocab: usize,
    /// Only a fixed-point chip has this key and the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Layout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_position: Option<Layout>,
    pub logits: Layout,
    pub logit_unit: f64,
    /// Whether the chip can compute the newest position alone, from attention's keys and values of the last forward
    /// pass.
    pub keeps_keys: bool,
}

impl Manifest {
    pub fn new(job: Workload, program: &Program, first_step: u64, header: FileHeader) -> Self {
        let Workload { config, graph, dataset, .. } = job;
        let model = &config.model;
        let (loss_offset, loss_unit) = loss_scale(graph);
        Self {
            header,
            chip: TargetChip::new(graph, program),
            first_step,
            last_step: config.train.steps,
            most_cycles: program.most_cycles(model.context),
            loss: program.layout(graph, graph.loss),
            loss_offset,
            loss_unit,
            sampling: ForwardPass {
                format: config.data.format,
                symbols: dataset.vocabulary.symbols().iter().collect(),
                mask_token: dataset.vocabulary.mask(),
                context: model.context,
                vocab: model.vocab.filter(|_| model.inputs.is_none()).unwrap_or(0),
                tokens: program.fixed().map(|program| program.slot_layout(SlotLine::Tokens, model.context)),
                last_position: program.fixed().map(|program| program.slot_layout(SlotLine::LastPosition, 1)),
                logits: program.layout(graph, graph.logits),
                logit_unit: unit(&graph[graph.logits]),
                keeps_keys: program.keeps_keys(graph),
            },
            learning: Learning::new(job, program),
            head: model.task.map(|task| HeadDescription { task, schema: dataset.schema.clone() }),
            dump_regions: regions::of_dump(graph, program),
        }
    }
}

impl TargetChip {
    fn new(graph: &Graph, program: &Program) -> Self {
        let chip = program.chip();
        let addresses = program.fixed().map(|program| &program.addresses);
        let with_aids = chip.fixed().filter(|chip| chip.machine().has_aids());
        Self {
            id: chip.id(),
            top: chip.top_name(),
            memory: chip.memory(),
            clock_hz: hertz(chip.clock_mhz()),
            lowest_clock_hz: hertz(chip.lowest_clock_mhz()),
            whole_bursts_hz: with_aids.map(|chip| hertz(machine::of(chip).whole_bursts_mhz(chip))),
            short_bursts_slowdown: SHORT_BURSTS_SLOWDOWN,
            memory_address: addresses.map_or(0, |addresses| addresses.data),
            memory_bytes: addresses.map_or(program.memory_bytes(), |addresses| addresses.data_bytes),
            dump_bytes: chip.bus_bits().map(|_| regions::dump_bytes(graph, program)),
            word_bits: chip.fixed().map(|chip| chip.word_bits),
            element_bytes: addresses.map(|addresses| addresses.element_stride()),
        }
    }
}

pub fn hertz(megahertz: f64) -> u64 {
    (1e6 * megahertz).round() as u64
}

/// The loss in nats that an element of zero stands for, and what each unit of the element adds to it.
pub fn loss_scale(graph: &Graph) -> (f64, f64) {
    let loss = &graph[graph.loss];
    let offset = graph.loss_in_nats(loss.zero);
    (offset, graph.loss_in_nats(loss.zero + unit(loss)) - offset)
}

/// What an element of 1 adds to a value of `tensor`.
fn unit(tensor: &Tensor) -> f64 {
    match tensor.encoding {
        Encoding::Fixed(format) => format.unit(),
        Encoding::Mx(_) => 1.0,
    }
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
    /// Whether an element is a BF16 or an `f32`, as its size says, and not an integer.
    #[serde(default)]
    pub is_float: bool,
    pub layout: Layout,
}

pub fn stored_tensors(graph: &Graph, program: &Program) -> StoredTensors {
    let entries = graph.persistent().map(|id| {
        let tensor = &graph[id];
        let layout = program.layout(graph, id);
        let is_float = program.fixed().is_none();
        (tensor.name.clone(), StoredTensor { zero: tensor.zero, unit: unit(tensor), is_float, layout })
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
