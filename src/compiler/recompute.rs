//! Memory-efficient attention: no matrix of queries by keys is ever stored whole.
//!
//! Each node that reads such scores runs in *chunks* of positions, and a chunk's scores are computed just before
//! they are read. A chunk holds whole rows or whole columns of the scores, so no sum is split and no bit changes.
//!
//! A *node* is one matrix of results in the graph of a training step. A *task* is a node, or a part of one, that is
//! to become an instruction.

use std::collections::{HashMap, HashSet};

use super::Task;
use crate::{
    graph::{Addend, Axis, Graph, Node, Operand, Role, Span, TensorId},
    isa::FixedChip,
};

/// The most positions in a chunk. With a limit, the memory for scores grows only linearly with the context.
const LARGEST_CHUNK: usize = 32;
/// A short context is cut into about this many chunks.
const FEWEST_CHUNKS: usize = 4;

pub fn recompute_scores(tasks: Vec<Task>, graph: &mut Graph, chip: &FixedChip) -> Vec<Task> {
    let context = graph.positions.end;
    let size = (context.next_power_of_two() / FEWEST_CHUNKS).min(LARGEST_CHUNK).max(chip.side);
    let is_scores = |task: &Task| graph[task.node.out].role == Role::Scores;
    let (writers, others): (Vec<Task>, Vec<Task>) = tasks.into_iter().partition(is_scores);
    let others: Vec<_> = others.into_iter().map(|task| (cut_of(&task.node, graph), task)).collect();
    let mut chunker = Chunker {
        writers: writers.into_iter().map(|task| (task.node.out, task)).collect(),
        graph,
        tasks: Vec::new(),
        counted: HashSet::new(),
        windows: HashMap::new(),
    };

    // Neighbouring readers that cut the scores the same way share one computation of each chunk.
    let side = |cut: &Option<Cut>| cut.map(|cut| cut.scores);
    for group in others.chunk_by(|(one, _), (other, _)| side(one) == side(other)) {
        if group[0].0.is_none() {
            chunker.tasks.extend(group.iter().map(|(_, task)| task.clone()));
            continue;
        }
        for start in (0..context).step_by(size) {
            chunker.windows.clear();
            let chunk = Span { start, end: context.min(start + size), per_token: true };
            for (cut, task) in group {
                chunker.emit(task.clone(), cut.expect("the group reads scores"), chunk);
            }
        }
        chunker.counted.extend(chunker.windows.keys());
    }
    chunker.tasks
}

/// How a reader of scores is cut into chunks.
#[derive(Clone, Copy)]
struct Cut {
    /// The axis of the node that is cut.
    node: Axis,
    /// Whether that axis indexes the rows or the columns of the scores.
    scores: Axis,
}

fn cut_of(node: &Node, graph: &Graph) -> Option<Cut> {
    let scores = node.operands().find(|operand| graph[operand.tensor].role == Role::Scores)?;
    Some(match scores.row {
        Some(Axis::Depth) => Cut { node: scores.column?, scores: Axis::Column },
        row => Cut { node: row?, scores: Axis::Row },
    })
}

struct Chunker<'a> {
    graph: &'a mut Graph,
    writers: HashMap<TensorId, Task>,
    tasks: Vec<Task>,
    /// The scores that have been computed before. Their saturations must not be counted again.
    counted: HashSet<TensorId>,
    /// For each tensor of scores, the small tensor that holds its current chunk.
    windows: HashMap<TensorId, TensorId>,
}

impl Chunker<'_> {
    /// Emits one chunk of a task, after the tasks that compute the scores which it reads.
    fn emit(&mut self, mut task: Task, cut: Cut, chunk: Span) {
        let node = &mut task.node;
        *(if cut.node == Axis::Row { &mut node.rows } else { &mut node.columns }) = chunk;
        let factors = node.sum.iter_mut().flat_map(|sum| [&mut sum.a, &mut sum.b]);
        let addend = node.addend.iter_mut().map(|(Addend::Add(operand) | Addend::Mask(operand))| operand);
        for Operand { tensor, .. } in factors.chain(addend) {
            if self.writers.contains_key(tensor) {
                *tensor = self.window(*tensor, cut.scores, chunk, task.section);
            }
        }
        self.tasks.push(task);
    }

    /// The tensor that holds one chunk of `scores`. If the chunk is not computed yet, this emits the task that does
    /// so.
    fn window(&mut self, scores: TensorId, side: Axis, chunk: Span, reader: super::Section) -> TensorId {
        if let Some(&window) = self.windows.get(&scores) {
            return window;
        }
        let mut tensor = self.graph[scores].clone();
        *(if side == Axis::Row { &mut tensor.rows } else { &mut tensor.columns }) = chunk;
        let window = TensorId(self.graph.tensors.len());
        self.graph.tensors.push(tensor);
        self.windows.insert(scores, window);

        let mut writer = self.writers[&scores].clone();
        writer.node.out = window;
        writer.node.quiet |= self.counted.contains(&scores);
        writer.section = reader;
        self.emit(writer, Cut { node: side, scores: side }, chunk);
        window
    }
}
