//! One example with its step's rates, as a host puts it into the queue.
//!
//! The queue is the part of the chip's memory that holds the examples to come, each in a slot. The rates are the
//! learning rate and the other numbers that the host works out for each step.

use crate::{
    compiler::{SlotField, UsedField},
    config::Train,
    data::Example,
    graph::{Graph, Rates},
    isa::SlotLine,
    numerics::noise,
};

#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    /// It needs no targets if only the forward pass runs.
    pub example: &'a Example,
    pub rates: Rates,
    /// The number that seeds this example's rounding noise, from [`noise::key`].
    pub key: u16,
    /// Whether this is the last example of its step.
    pub ends_step: bool,
}

impl<'a> Slot<'a> {
    /// The bits of the control field that say that a slot was filled.
    pub const MARK: u32 = SlotLine::MARK << SlotLine::MARK_AT;
    /// The bit of the control field that is set in the last example of a step.
    pub const ENDS_STEP: u32 = 1 << SlotLine::ENDS_STEP_BIT;

    /// A slot for each example of `batches`. Each batch is one step, and the first is step `first`.
    pub fn of_steps(train: &Train, first: u64, batches: &'a [Vec<Example>]) -> Vec<Self> {
        let steps = (first..).zip(batches).flat_map(|(step, batch)| {
            let rates = Rates::new(train, step, batch.iter().map(Example::target_count).sum());
            batch.iter().enumerate().map(move |(index, example)| Self {
                example,
                rates,
                key: noise::key(train.seed, step, index as u64),
                ends_step: index + 1 == batch.len(),
            })
        });
        steps.collect()
    }

    /// A slot for a forward pass alone.
    pub fn for_forward_pass(train: &Train, example: &'a Example) -> Self {
        Self { example, rates: Rates::unused(train), key: 0, ends_step: true }
    }

    /// The integers of one field of the slot, as the chip stores them.
    pub(super) fn elements(&self, graph: &Graph, UsedField { field, rounds_like }: UsedField) -> Vec<i32> {
        let round = |value| graph[rounds_like.expect("a field of real numbers has a tensor")].quantize(value);
        let example = self.example;
        match field {
            SlotField::Tokens => example.tokens.iter().map(|&token| token as i32).collect(),
            SlotField::Targets => example.targets.iter().map(|target| target.unwrap_or(0) as i32).collect(),
            SlotField::TargetWeights => {
                let weight = round(self.rates.target_weight);
                (0..example.target_rows())
                    .map(|row| if example.is_scored(row) { weight } else { 0 })
                    .collect()
            }
            SlotField::LastPosition => vec![example.length() as i32 - 1],
            // The chip sign-extends the key as it does any element.
            SlotField::Key => vec![i32::from(self.key as i16)],
            SlotField::Control => {
                let ends_step = if self.ends_step { Self::ENDS_STEP } else { 0 };
                vec![(Self::MARK | ends_step | self.rates.shift()) as i32]
            }
            SlotField::Rate => vec![round(self.rates.mantissa)],
            SlotField::Decay => vec![round(self.rates.decay)],
            SlotField::Share => vec![round(self.rates.share)],
        }
    }
}
