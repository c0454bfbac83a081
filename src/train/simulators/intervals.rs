//! Divides a run into intervals. An interval is the steps that one simulator takes from given weights, and is a whole
//! number of the training loop's stretches.
//!
//! The intervals follow from the job alone, so that a run's cycles and its first mismatch do not depend on the cores.

use std::ops::Range;

use crate::{
    machine::{Program, dense::Buses},
    sim,
    train::Job,
};

/// An interval takes at least this many times as long as it does to load its weights and to read them back.
const TRAINING_TO_TRANSFER: u64 = 12;

#[derive(Clone, Debug)]
pub struct Intervals {
    steps: Range<u64>,
    /// The steps in a stretch.
    stretch: u64,
    pub count: u64,
}

impl Intervals {
    pub fn of(job: &Job, program: &Program, stretch: u64) -> Self {
        let graph = &job.graph;
        let elements: usize = graph.persistent().map(|id| graph[id].len()).sum();
        let least_cycles = TRAINING_TO_TRANSFER * elements as u64 * sim::transfer_cycles(&program.chip());
        let step_cycles = program
            .mean_step_cycles(&[graph.positions.end.div_ceil(2)], job.config.train.batch, Buses::OneEach)
            .total();
        let most = step_cycles * job.steps_left() as f64 / least_cycles as f64;
        Self::new(job.first_step..job.config.train.steps, stretch, most as u64)
    }

    /// Makes at most `most` intervals. Unless each stretch can be one, their count is a power of two, which most
    /// computers' cores share evenly.
    fn new(steps: Range<u64>, stretch: u64, most: u64) -> Self {
        let stretches = (steps.end - steps.start).div_ceil(stretch);
        let count = if most >= stretches { stretches } else { 1 << most.max(1).ilog2() };
        Self { steps, stretch, count }
    }

    /// The steps of the interval with this number, counted from zero.
    pub fn steps(&self, number: u64) -> Range<u64> {
        let stretches = (self.steps.end - self.steps.start).div_ceil(self.stretch);
        let start = |number: u64| {
            let stretches_before = u128::from(stretches) * u128::from(number) / u128::from(self.count);
            self.steps.end.min(self.steps.start + stretches_before as u64 * self.stretch)
        };
        start(number)..start(number + 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_cover_a_run_in_whole_stretches() {
        let all = |steps, stretch, most| {
            let intervals = Intervals::new(steps, stretch, most);
            Vec::from_iter((0..intervals.count).map(|number| intervals.steps(number)))
        };
        assert_eq!(all(7..110, 10, 5), [7..27, 27..57, 57..87, 87..110]);
        assert_eq!(all(0..5, 2, 9), [0..2, 2..4, 4..5]);
        assert_eq!(all(3..9, 2, 0), [Range { start: 3, end: 9 }]);
    }
}
