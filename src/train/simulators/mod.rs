//! Repeats a run's steps on the RTL, with a simulator on each core.
//!
//! The run is divided into *intervals* of steps. A second golden engine, the *scout*, runs ahead of the training loop
//! to find the weights that each interval starts from. So the simulators need not wait for each other. The training
//! loop still takes every step on its own engine, a *stretch* of a few steps at a time, and then waits until that
//! stretch has been simulated. Its log, its progress and its checkpoints are thus never ahead of the chip. At an
//! interval's end, the chip's weights must equal the training loop's.

mod intervals;
mod worker;

use std::{
    collections::VecDeque,
    ops::Range,
    panic,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
        mpsc::{self, Receiver, Sender},
    },
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};

use self::{
    intervals::Intervals,
    worker::{Report, Stretches, Task, Worker},
};
use super::{
    EngineKind, Job,
    engines::{loaded_engine, training_options, with_advice},
    footprint,
};
use crate::{
    engine::{Engine, Tensors},
    machine::compile,
    sim::{EarlierSteps, ProfileRow, Session},
};

/// The most intervals that are handed out and not yet compared, for each simulator. With two, a simulator that
/// finishes early finds its next interval waiting. Each holds a copy of the weights.
const OPEN_INTERVALS: usize = 2;

pub struct Simulators {
    intervals: Intervals,
    stretches: Stretches,
    scout: Box<dyn Engine>,
    /// The number of the next interval to hand out and, below, the tensors that it starts from.
    next_interval: u64,
    next_tensors: Tensors,
    /// The intervals that are handed out, oldest first. The training loop is in the oldest.
    open: VecDeque<OpenInterval>,
    /// It is `None` once no more tasks will come, which ends the workers.
    queue: Option<Sender<Task>>,
    workers: Vec<JoinHandle<Session>>,
    /// Makes every simulation stop soon.
    stop: Arc<AtomicBool>,
    /// The steps before the oldest open interval.
    earlier: EarlierSteps,
    /// Whether weights from the chip have been compared after every step that the training loop has taken.
    is_checked: bool,
    /// The chip's cycles in the steps that the training loop has taken.
    pub cycles: u64,
    pub multipliers: usize,
}

struct OpenInterval {
    steps: Range<u64>,
    tensors: Tensors,
    wants_read_back: Arc<AtomicBool>,
    reports: Receiver<Result<Report>>,
    /// Reports that were received before the training loop had taken their stretches.
    early_reports: VecDeque<Report>,
}

impl Simulators {
    /// Builds the simulation, and starts it on at most `threads` cores. `stretch` is the steps in a stretch.
    pub fn new(job: &Job, stretch: u64, threads: usize) -> Result<Self> {
        let program = compile(&job.config, &job.graph, job.chip.as_ref())?;
        let intervals = Intervals::of(job, &program, stretch);
        let mut scout = loaded_engine(EngineKind::Rtl, &job.config, &job.graph, &job.tensors)?;
        let wanted = threads.min(intervals.count as usize);
        let count = footprint::simulators_that_fit(&job.graph, &program, OPEN_INTERVALS, wanted);
        let multipliers = program.chip().multipliers();
        let options = training_options(&job.config);
        let sessions = Session::several(count, &job.config, &job.graph, program, &options)?;

        let stretches =
            Stretches { dataset: job.dataset.clone(), train: job.config.train.clone(), length: stretch };
        let (queue, tasks) = mpsc::channel();
        let tasks = Arc::new(Mutex::new(tasks));
        let start = |session| {
            let worker =
                Worker { session, stretches: stretches.clone(), first_weights: Some(job.tensors.clone()) };
            let tasks = Arc::clone(&tasks);
            thread::spawn(move || worker.run(&tasks))
        };
        Ok(Self {
            intervals,
            next_interval: 0,
            next_tensors: scout.read()?,
            scout,
            open: VecDeque::new(),
            queue: Some(queue),
            workers: sessions.into_iter().map(start).collect(),
            stretches,
            stop: options.stop,
            earlier: EarlierSteps::default(),
            is_checked: true,
            cycles: 0,
            multipliers,
        })
    }

    /// Waits until the chip has taken the stretch that `golden`, the training loop's engine, has just taken. Compares
    /// the two if that stretch ends an interval.
    pub fn follow(&mut self, golden: &mut dyn Engine) -> Result<()> {
        self.hand_out_intervals()?;
        let interval = self.open.front_mut().context("the run has no more steps")?;
        let report = interval.early_reports.pop_front().map_or_else(|| interval.receive(), Ok)?;
        let ends_interval = report.next_step == interval.steps.end;
        self.cycles = self.earlier.cycles + report.cycles;
        self.is_checked = report.read_back.is_some();
        if let Some(read_back) = &report.read_back {
            read_back.compare(golden, report.next_step - 1, self.earlier).map_err(with_advice)?;
        }
        if ends_interval {
            self.open.pop_front();
            self.earlier = EarlierSteps { cycles: self.cycles, saturations: golden.saturations().total };
        }
        Ok(())
    }

    /// Makes sure of the steps so far, for a checkpoint in the middle of an interval. That interval's simulator has
    /// gone on meanwhile, so the scout catches up with it, and the two are compared there.
    pub fn check(&mut self) -> Result<()> {
        let Some(interval) = self.open.front_mut().filter(|_| !self.is_checked) else { return Ok(()) };
        interval.wants_read_back.store(true, Ordering::Relaxed);
        let (read_back, next_step) = loop {
            if let Some(Report { read_back: Some(read_back), next_step, .. }) = interval.early_reports.back()
            {
                break (read_back, *next_step);
            }
            let report = interval.receive()?;
            interval.early_reports.push_back(report);
        };
        let scout = &mut *self.scout;
        let earlier = EarlierSteps { saturations: scout.saturations().total, ..self.earlier };
        run_from(scout, &interval.tensors, &self.stretches, interval.steps.start..next_step)?;
        read_back.compare(scout, next_step - 1, earlier).map_err(with_advice)?;
        self.is_checked = true;
        Ok(())
    }

    /// Where the cycles went. Call it after the run's last step, since it ends the simulations.
    pub fn profile(&mut self) -> Result<Vec<ProfileRow>> {
        self.queue = None;
        let join =
            |worker: JoinHandle<Session>| worker.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
        Session::joint_profile(&mut Vec::from_iter(self.workers.drain(..).map(join)))
    }

    fn hand_out_intervals(&mut self) -> Result<()> {
        let Some(queue) = &self.queue else { return Ok(()) };
        while self.next_interval < self.intervals.count
            && self.open.len() < OPEN_INTERVALS * self.workers.len()
        {
            let steps = self.intervals.steps(self.next_interval);
            let tensors = self.next_tensors.clone();
            let wants_read_back = Arc::<AtomicBool>::default();
            let (sender, reports) = mpsc::channel();
            let task = Task {
                steps: steps.clone(),
                tensors: tensors.clone(),
                wants_read_back: Arc::clone(&wants_read_back),
                reports: sender,
            };
            // This fails only if every worker has reported an error, which the training loop then meets first.
            queue.send(task).ok();
            self.next_interval += 1;
            if self.next_interval < self.intervals.count {
                run_from(&mut *self.scout, &tensors, &self.stretches, steps.clone())?;
                self.next_tensors = self.scout.read()?;
            }
            self.open.push_back(OpenInterval {
                steps,
                tensors,
                wants_read_back,
                reports,
                early_reports: VecDeque::new(),
            });
        }
        Ok(())
    }
}

impl Drop for Simulators {
    /// Waits for the workers, so that no simulator and none of its files outlives the run.
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.queue = None;
        self.workers.drain(..).for_each(|worker| drop(worker.join()));
    }
}

impl OpenInterval {
    fn receive(&self) -> Result<Report> {
        self.reports.recv().context("a simulator's thread has ended")?
    }
}

/// Has `scout` take `steps`, from `tensors`.
fn run_from(
    scout: &mut dyn Engine,
    tensors: &Tensors,
    stretches: &Stretches,
    steps: Range<u64>,
) -> Result<()> {
    scout.load(tensors)?;
    stretches.of(steps).try_for_each(|(first, batches)| scout.steps(first, &batches).map(drop))
}
