//! The part of `image.json` from which a host fills slots with examples of its own.
//!
//! A slot holds one example and its step's rates. The queue is the slots in the chip's memory.

use serde::Serialize;

use super::inputs::{self, InputDescription};
use crate::{
    compiler::{FixedProgram, SlotField, UsedField},
    config::{Optimizer, Reduction},
    graph::Graph,
    host::{Layout, Slot, Workload},
    isa::SlotLine,
    machine::Program,
    model::RateRecipe,
    numerics::Format,
};

#[derive(Debug, Serialize)]
pub struct Learning {
    /// The number of examples in a step.
    pub batch: usize,
    /// The number of examples that the queue holds.
    pub queue: usize,
    pub optimizer: Optimizer,
    pub reduction: Reduction,
    pub learning_rate: f64,
    /// The seed from which a host derives each example's key, which in turn seeds the rounding noise.
    pub seed: u64,
    pub rates: RateRecipe,
    #[serde(flatten)]
    pub slots: SlotPlaces,
    pub inputs: Vec<InputDescription>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
pub enum SlotPlaces {
    /// A slot is a few rows of fields.
    Fixed {
        /// Where each row of the queue's first slot lies. The next slot's rows follow them.
        rows: Vec<Layout>,
        slot: SlotDescription,
    },
    /// A slot is a header, and then the inputs and the loss.
    Dense { queue_address: usize, slot_bytes: usize },
}

#[derive(Debug, Serialize)]
pub struct SlotDescription {
    /// The fields that the model reads.
    pub fields: Vec<FieldDescription>,
    /// The bit of the control field that is set in the last example of a step.
    pub ends_step: u32,
    /// The bits of the control field that say that the slot was filled.
    pub mark: u32,
}

#[derive(Debug, Serialize)]
pub struct FieldDescription {
    pub name: SlotField,
    pub row: usize,
    pub column: usize,
    /// The field's fixed-point format. A field of integers has none.
    pub format: Option<FixedPoint>,
}

/// A signed fixed-point format, as a host rounds to it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct FixedPoint {
    pub fraction_bits: i64,
    /// The largest element. The smallest is one less than its negative.
    pub largest: i64,
}

impl From<Format> for FixedPoint {
    fn from(format: Format) -> Self {
        Self { fraction_bits: format.fraction.into(), largest: format.max() }
    }
}

impl Learning {
    pub fn new(Workload { config, graph, .. }: Workload, program: &Program) -> Self {
        let train = &config.train;
        let rates = RateRecipe::new(train);
        let slots = match program {
            Program::Fixed(program) => SlotPlaces::Fixed {
                rows: SlotLine::ALL.map(|line| program.slot_layout(line, config.model.context)).into(),
                slot: SlotDescription::new(graph, program),
            },
            Program::Dense(_, program) => SlotPlaces::Dense {
                queue_address: program.queue.address,
                slot_bytes: program.queue.slot_bytes,
            },
        };
        Self {
            batch: train.batch,
            queue: program.queue_slots(),
            optimizer: train.optimizer,
            reduction: train.reduction,
            learning_rate: rates.peak_rate,
            seed: train.seed,
            rates,
            slots,
            inputs: inputs::describe(graph, program),
        }
    }
}

impl SlotDescription {
    fn new(graph: &Graph, program: &FixedProgram) -> Self {
        let describe = |UsedField { field, rounds_like }| FieldDescription {
            name: field,
            row: field.row() as usize,
            column: field.column(),
            format: rounds_like.map(|id| graph[id].format().into()),
        };
        let fields = program.slot_fields(graph).into_iter().map(describe).collect();
        Self { fields, ends_step: Slot::ENDS_STEP, mark: Slot::MARK }
    }

    /// The format of a field of real numbers, if the model reads the field.
    pub fn format_of(&self, name: SlotField) -> Option<FixedPoint> {
        self.fields.iter().find(|field| field.name == name)?.format
    }
}
