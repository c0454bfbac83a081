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
use crate::{data::Example, engine::Engine, graph::TensorId, host::units_of};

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
            self.compare_tensor(
                self.graph.loss,
                &golden.present_units(self.graph.loss)[self.graph.logit_rows(length)],
                last_step,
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
        let tensors = golden.read()?;
        for id in golden.graph().persistent() {
            let tensor = &golden.graph()[id];
            let units: Vec<_> = tensors[&tensor.name].iter().map(|value| units_of(tensor, value)).collect();
            self.compare_tensor(id, &units, step)?;
        }
        let expected = golden.saturations().total;
        if expected < self.saturations || (expected > self.saturations && !self.saturations_overflowed) {
            return Err(Mismatch::of_saturations(self.after(step), expected, self.saturations).into());
        }
        Ok(())
    }

    fn compare_tensor(&mut self, id: TensorId, expected: &[i32], step: u64) -> Result<()> {
        let actual = self.units(id)?;
        match (0..expected.len()).find(|&index| actual[index] != Some(expected[index])) {
            Some(index) => Err(Mismatch::of_element(
                self.after(step),
                &self.graph[id],
                index,
                expected[index],
                actual[index],
            )
            .into()),
            None => Ok(()),
        }
    }

    fn after(&self, step: u64) -> Moment {
        Moment { step, example: None, op: None, cycle: self.cycles }
    }
}
