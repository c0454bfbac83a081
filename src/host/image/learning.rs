//! What a host needs to make slots of its own: in `image.json` for the Python driver, and as `model.bin` for C.

use serde::{Deserialize, Serialize};

use super::{manifest::Manifest, records::header};
use crate::{
    compiler::Program,
    config::{Optimizer, Reduction},
    graph::{Input, Role},
    host::{Layout, Slot, Workload},
    isa::SlotLine,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Learning {
    pub batch: usize,
    pub queue: usize,
    pub optimizer: Optimizer,
    pub reduction: Reduction,
    pub learning_rate: f64,
    pub beta1: f64,
    pub beta2: f64,
    pub seed: u64,
    /// The bits of a slot's control row that say that it was filled.
    pub mark: u32,
    /// The rows of the queue's first slot.
    pub rows: Vec<Layout>,
    /// The fraction bits and the largest element of a target's weight, the rate, the decay and the share. Both are
    /// zero for one that the model does not read.
    pub formats: [[i64; 2]; 4],
}

impl Learning {
    pub fn new(Workload { config, graph, .. }: Workload, program: &Program) -> Self {
        let format = |inputs: &[Input]| {
            let tensor = graph
                .tensors
                .iter()
                .find(|tensor| inputs.iter().any(|&input| tensor.role == Role::Input(input)));
            tensor.map_or([0; 2], |tensor| [fraction_bits(tensor.format.unit()), tensor.format.max()])
        };
        let train = &config.train;
        Self {
            batch: train.batch,
            queue: program.chip.queue,
            optimizer: train.optimizer,
            reduction: train.reduction,
            learning_rate: train.learning_rate,
            beta1: train.beta1,
            beta2: train.beta2,
            seed: train.seed,
            mark: Slot::MARK,
            rows: SlotLine::ALL.map(|line| program.slot_layout(line, config.model.context)).into(),
            formats: [
                &[Input::TargetWeights][..],
                &[Input::Rate],
                &[Input::Decay, Input::Share],
                &[Input::Share],
            ]
            .map(format),
        }
    }

    /// `model.bin`, in the order of the C driver's enums, and then its checksum.
    pub fn for_c(&self, manifest: &Manifest) -> Vec<u8> {
        let fixed = |value: f64, point: i32| libm::scalbn(value, point).round() as i64;
        let (sampling, rate) = (&manifest.sampling, fixed(self.learning_rate, 48));
        let mut words = vec![
            manifest.chip.id.into(),
            manifest.first_step as i64,
            self.batch as i64,
            sampling.tokens.columns as i64,
            sampling.logits.columns as i64,
            match self.optimizer {
                Optimizer::Sgd => 0,
                Optimizer::Momentum => 1,
                Optimizer::Adam => 2,
            },
            (self.reduction == Reduction::Mean).into(),
            sampling.keeps_keys.into(),
            fixed(self.beta1, 32).min(u32::MAX.into()),
            fixed(self.beta2, 32).min(u32::MAX.into()),
            fixed(manifest.loss_offset, 16),
            fixed(manifest.loss_unit, 30),
            fraction_bits(sampling.logit_unit),
            self.seed as i64,
            (self.seed >> 32) as i64,
            rate,
            rate >> 32,
        ];
        words.extend(self.formats.as_flattened());
        for layout in self.rows.iter().chain([&manifest.loss, &sampling.logits]) {
            let planes = (0..4).map(|plane| layout.planes.get(plane).copied().unwrap_or(0));
            words.extend(
                [layout.panel_bytes, layout.planes.len()].into_iter().chain(planes).map(|word| word as i64),
            );
        }
        words.push(sampling.symbols.chars().count() as i64);
        words.extend(sampling.symbols.chars().map(|symbol| symbol as i64));
        let mut bytes = header(manifest.image_id);
        bytes.extend(words.into_iter().flat_map(|word| (word as u32).to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }
}

fn fraction_bits(unit: f64) -> i64 {
    (-libm::ilogb(unit)).into()
}
