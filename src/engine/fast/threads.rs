//! How many threads work gets, and how they share it. Each thread has a *scratch*: the buffers that its kernels use.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::graph::Graph;

/// A model with fewer useful multiply-adds in an example ends it before a second thread has woken.
const MIN_MULTIPLY_ADDS_FOR_THREADS: u64 = 4_000_000;
/// A node gets a thread for each so many cycles of work, which is several times what handing it over takes.
const CYCLES_FOR_A_THREAD: usize = 20_000;
/// About how many multiply-adds of a matrix product take a cycle. A term of any other node takes about one.
pub const MULTIPLY_ADDS_A_CYCLE: usize = 24;

#[derive(Clone, Copy, Debug)]
pub struct Threads {
    pub count: usize,
    pub cycles_for_a_thread: usize,
}

impl Threads {
    /// All of rayon's threads for a large model, and one for a small model.
    pub fn for_graph(graph: &Graph) -> Self {
        let is_large = graph.useful_multiply_adds(graph.positions.end) >= MIN_MULTIPLY_ADDS_FOR_THREADS;
        let count = if is_large { rayon::current_num_threads() } else { 1 };
        Self { count, cycles_for_a_thread: CYCLES_FOR_A_THREAD }
    }

    /// Runs `work` inside rayon's pool if there are several threads, since its own threads hand tasks over sooner.
    pub fn run<R: Send>(self, work: impl FnOnce() -> R + Send) -> R {
        if self.count > 1 { rayon::scope(|_| work()) } else { work() }
    }

    /// The scratches of as many threads as are worth waking for work of about so many cycles.
    #[inline(always)]
    pub fn worth<Scratch>(self, cycles: impl FnOnce() -> usize, scratches: &mut [Scratch]) -> &mut [Scratch] {
        if scratches.len() == 1 {
            return scratches;
        }
        let count = (cycles() / self.cycles_for_a_thread).clamp(1, scratches.len());
        &mut scratches[..count]
    }
}

/// Runs `work` once for each number below `tasks`. Each thread takes the next task as soon as it is free.
#[inline(always)]
pub fn share<Scratch: Send>(
    scratches: &mut [Scratch],
    tasks: usize,
    work: impl Fn(usize, &mut Scratch) + Sync,
) {
    if scratches.len() > 1 && tasks > 1 {
        return on_threads(scratches, tasks, &work);
    }
    for task in 0..tasks {
        work(task, &mut scratches[0]);
    }
}

#[inline(never)]
fn on_threads<Scratch: Send>(
    scratches: &mut [Scratch],
    tasks: usize,
    work: &(dyn Fn(usize, &mut Scratch) + Sync),
) {
    let next = AtomicUsize::new(0);
    scratches.par_iter_mut().for_each(|scratch| {
        let claimed = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        claimed.take_while(|&task| task < tasks).for_each(|task| work(task, scratch));
    });
}
