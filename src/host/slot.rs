//! What the host puts in the queue for one example.

use crate::{config::Train, data::Example, graph::Rates, isa::SlotLine, numerics::noise};

#[derive(Clone, Copy, Debug)]
pub struct Slot<'a> {
    pub tokens: &'a [u32],
    /// May be empty, for the forward pass alone.
    pub targets: &'a [Option<u32>],
    pub rates: Rates,
    /// From [`crate::numerics::noise::key`].
    pub key: u16,
    pub ends_step: bool,
}

impl<'a> Slot<'a> {
    /// The bits of the control row that say that a slot was filled.
    pub const MARK: u32 = SlotLine::MARK << SlotLine::MARK_AT;

    /// The examples of one step for each batch, starting with step `first`.
    pub fn of_steps(train: &Train, first: u64, batches: &'a [Vec<Example>]) -> Vec<Self> {
        let steps = (first..).zip(batches).flat_map(|(step, batch)| {
            let rates = Rates::new(train, step, batch.iter().map(Example::target_count).sum());
            batch.iter().enumerate().map(move |(index, example)| Self {
                tokens: &example.tokens,
                targets: &example.targets,
                rates,
                key: noise::key(train.seed, step, index as u64),
                ends_step: index + 1 == batch.len(),
            })
        });
        steps.collect()
    }
}
