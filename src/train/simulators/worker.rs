//! The thread that drives one simulator. It takes tasks from a queue that all such threads share.

use std::{
    ops::Range,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
        mpsc::{Receiver, Sender},
    },
};

use anyhow::Result;

use crate::{
    config::Train,
    data::{Dataset, Example},
    engine::Tensors,
    sim::{ReadBack, Session},
};

/// One interval of a run, to be simulated.
pub struct Task {
    pub steps: Range<u64>,
    /// The weights that learn and the optimizer's state, before the first of `steps`.
    pub tensors: Tensors,
    /// Asks for the chip's tensors at the end of the stretch under way. They are always read after the last stretch.
    pub wants_read_back: Arc<AtomicBool>,
    /// Takes a report after each stretch, until one is an error.
    pub reports: Sender<Result<Report>>,
}

pub struct Report {
    /// The number of the step after the stretch.
    pub next_step: u64,
    /// The cycles of the interval so far.
    pub cycles: u64,
    pub read_back: Option<ReadBack>,
}

/// A run's examples, a stretch at a time.
#[derive(Clone)]
pub struct Stretches {
    pub dataset: Arc<Dataset>,
    pub train: Train,
    /// The steps in a stretch.
    pub length: u64,
}

impl Stretches {
    /// The first step and the batches of each stretch of `steps`.
    pub fn of(&self, steps: Range<u64>) -> impl Iterator<Item = (u64, Vec<Vec<Example>>)> {
        let end = steps.end;
        let batches =
            move |first: u64| self.dataset.batches(&self.train, first..end.min(first + self.length));
        steps.step_by(self.length as usize).map(move |first| (first, batches(first)))
    }
}

pub struct Worker {
    pub session: Session,
    pub stretches: Stretches,
    /// The job's first weights, of which the chip needs the frozen ones. `None` once the chip has them.
    pub first_weights: Option<Tensors>,
}

impl Worker {
    /// Simulates tasks until the queue closes or one fails, and gives the session back.
    pub fn run(mut self, queue: &Mutex<Receiver<Task>>) -> Session {
        let next_task = || queue.lock().unwrap_or_else(PoisonError::into_inner).recv();
        while let Ok(task) = next_task() {
            if let Err(error) = self.simulate(&task) {
                // A send fails only when the run has ended, and then nobody needs the report.
                task.reports.send(Err(error)).ok();
                break;
            }
        }
        self.session
    }

    fn simulate(&mut self, task: &Task) -> Result<()> {
        match self.first_weights.take() {
            Some(mut tensors) => {
                tensors.extend(task.tensors.clone());
                self.session.load(&tensors)?;
            }
            None => self.session.reload(&task.tensors)?,
        }
        for (first, batches) in self.stretches.of(task.steps.clone()) {
            self.session.steps(first, &batches)?;
            let next_step = first + batches.len() as u64;
            let reads_back =
                next_step == task.steps.end || task.wants_read_back.swap(false, Ordering::Relaxed);
            let read_back = reads_back.then(|| self.session.read_back()).transpose()?;
            task.reports.send(Ok(Report { next_step, cycles: self.session.cycles, read_back })).ok();
        }
        Ok(())
    }
}
