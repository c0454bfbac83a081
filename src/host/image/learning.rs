//! The part of `image.json` from which a host fills slots with examples of its own.
//!
//! A slot holds one example and its step's rates, as a few rows of fields. The queue is the slots in the chip's memory.

use serde::Serialize;

use crate::{
    compiler::{FixedProgram, SlotField, UsedField},
    config::{Optimizer, Reduction},
    host::{Layout, Slot, Workload},
    isa::SlotLine,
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
    /// Where each row of the queue's first slot lies. The next slot's rows follow them.
    pub rows: Vec<Layout>,
    pub slot: SlotDescription,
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
    pub fn new(Workload { config, graph, .. }: Workload, program: &FixedProgram) -> Self {
        let describe = |UsedField { field, rounds_like }| FieldDescription {
            name: field,
            row: field.row() as usize,
            column: field.column(),
            format: rounds_like.map(|id| graph[id].format().into()),
        };
        let train = &config.train;
        let rates = RateRecipe::new(train);
        Self {
            batch: train.batch,
            queue: program.chip.queue,
            optimizer: train.optimizer,
            reduction: train.reduction,
            learning_rate: rates.peak_rate,
            seed: train.seed,
            rates,
            rows: SlotLine::ALL.map(|line| program.slot_layout(line, config.model.context)).into(),
            slot: SlotDescription {
                fields: program.slot_fields(graph).into_iter().map(describe).collect(),
                ends_step: Slot::ENDS_STEP,
                mark: Slot::MARK,
            },
        }
    }

    /// The format of a field of real numbers. It is all zeros if the model does not read the field.
    pub fn format_of(&self, name: SlotField) -> FixedPoint {
        let field = self.slot.fields.iter().find(|field| field.name == name);
        field.and_then(|field| field.format).unwrap_or_default()
    }
}
