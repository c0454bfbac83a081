//! Compares the chip with the golden model, the bit-exact software reference: at every store to memory, or at the end
//! of a run.

use std::sync::Arc;

use anyhow::Result;

use super::{
    mismatch::{Mismatch, Moment},
    plain::PlainEngine,
    session::Session,
    stores::{Follower, NodeOutputs, StepExample},
};
use crate::{data::Example, engine::Engine, graph::Tensor, host::units_of};

impl Session {
    /// Takes these training steps on the chip and on `golden`, and gives the number of elements that were compared.
    ///
    /// The first difference is an error that holds a [`Mismatch`].
    pub fn lock_step(
        &mut self,
        golden: &mut dyn PlainEngine,
        first: u64,
        batches: &[Vec<Example>],
    ) -> Result<u64> {
        let mut follower = Follower::new(Arc::clone(&self.program));
        let steps_in_a_run = self.steps_in_a_run();
        for (first, batches) in (first..).step_by(steps_in_a_run).zip(batches.chunks(steps_in_a_run)) {
            self.start_steps(first, batches, true)?;
            for (step, batch) in (first..).zip(batches) {
                self.follow_step(&mut follower, golden, step, batch)?;
            }
            follower.expect_halt(self)?;
            self.finish_steps()?;
            let last_step = first + batches.len() as u64 - 1;
            self.compare_read_back(golden, last_step)?;
            let length = batches.iter().flatten().next_back().map_or(0, Example::length);
            let loss = self.graph.loss;
            let expected = &golden.present_units(loss)[self.graph.logit_rows(length)];
            let actual = self.units(loss)?;
            compare_tensor(
                &self.graph[loss],
                expected.iter().copied(),
                &actual,
                &Moment::after(last_step, self.cycles),
            )?;
        }
        Ok(follower.compared)
    }

    /// Runs one step on `golden`. After each example it checks the chip's stores for that example, so that only one
    /// example's results need to be kept.
    fn follow_step(
        &mut self,
        follower: &mut Follower,
        golden: &mut dyn PlainEngine,
        step: u64,
        batch: &[Example],
    ) -> Result<()> {
        let step_example = |example: usize| StepExample {
            step,
            example,
            contents: &batch[example],
            ends_step: example + 1 == batch.len(),
        };
        let mut outputs = NodeOutputs::new();
        let mut example = 0;
        let mut verdict = Ok(());
        golden.watch_step(step, batch, &mut |node, index, units| {
            if index != example && verdict.is_ok() {
                verdict = follower.follow(self, step_example(example), &outputs);
            }
            example = index;
            outputs.insert(node.name.clone(), units);
        });
        verdict.and_then(|()| follower.follow(self, step_example(example), &outputs))
    }

    /// Compares the weights, the optimizer's state and the saturation count. The chip and `golden` must both have
    /// just taken step number `step`.
    pub fn compare_read_back(&mut self, golden: &mut dyn Engine, step: u64) -> Result<()> {
        self.read_back()?.compare(golden, step, EarlierSteps::default())
    }

    pub fn read_back(&mut self) -> Result<ReadBack> {
        let ids = Vec::from_iter(self.graph.persistent());
        Ok(ReadBack {
            units: ids.into_iter().map(|id| self.units(id)).collect::<Result<_>>()?,
            cycles: self.cycles,
            saturations: self.saturations,
            saturations_overflowed: self.saturations_overflowed,
        })
    }
}

/// What a host reads from a chip between two training steps.
pub struct ReadBack {
    /// The [units](Session::units) of each persistent tensor, in the graph's order.
    units: Vec<Vec<Option<i32>>>,
    cycles: u64,
    saturations: u64,
    saturations_overflowed: bool,
}

/// The counts of a run's steps before those that a chip has taken.
#[derive(Clone, Copy, Default)]
pub struct EarlierSteps {
    pub cycles: u64,
    pub saturations: u64,
}

impl ReadBack {
    /// `golden` must have just taken step number `step`, as the chip had.
    pub fn compare(&self, golden: &mut dyn Engine, step: u64, earlier: EarlierSteps) -> Result<()> {
        let moment = Moment::after(step, earlier.cycles + self.cycles);
        let tensors = golden.read()?;
        for (id, actual) in golden.graph().persistent().zip(&self.units) {
            let tensor = &golden.graph()[id];
            let expected = tensors[&tensor.name].iter().map(|value| units_of(tensor, value));
            compare_tensor(tensor, expected, actual, &moment)?;
        }
        let expected = golden.saturations().total;
        let actual = earlier.saturations + self.saturations;
        if expected < actual || (expected > actual && !self.saturations_overflowed) {
            return Err(Mismatch::of_saturations(moment, expected, actual).into());
        }
        Ok(())
    }
}

fn compare_tensor(
    tensor: &Tensor,
    expected: impl Iterator<Item = i32>,
    actual: &[Option<i32>],
    moment: &Moment,
) -> Result<()> {
    let Some((index, expected)) = expected.enumerate().find(|&(index, units)| actual[index] != Some(units))
    else {
        return Ok(());
    };
    Err(Mismatch::of_element(moment.clone(), tensor, index, expected, actual[index]).into())
}
