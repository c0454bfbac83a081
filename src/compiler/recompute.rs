//! Memory-efficient attention: no matrix of queries by keys is ever stored whole.
//!
//! Each node that reads such scores runs in blocks of positions, and the scores for a block are computed
//! just before it. A block holds whole rows or whole columns, so every sum is still taken at once and the
//! bits do not change.

use std::collections::{HashMap, HashSet};

use super::Task;
use crate::{
    graph::{Addend, Axis, Graph, Node, Operand, Role, Span, TensorId},
    isa::Chip,
};

const LARGEST_BLOCK: usize = 32;

pub fn recompute_scores(tasks: Vec<Task>, graph: &mut Graph, chip: &Chip) -> Vec<Task> {
    let context = graph.positions.end;
    let size = (context.next_power_of_two() / 4).min(LARGEST_BLOCK).max(chip.side);
    let is_scores = |task: &Task| graph[task.node.out].role == Role::Scores;
    let (writers, others): (Vec<Task>, Vec<Task>) = tasks.into_iter().partition(is_scores);
    let others: Vec<_> = others.into_iter().map(|task| (cut_of(&task.node, graph), task)).collect();
    let mut blocks = Blocks {
        writers: writers.into_iter().map(|task| (task.node.out, task)).collect(),
        graph,
        tasks: Vec::new(),
        counted: HashSet::new(),
        windows: HashMap::new(),
    };

    // Neighbouring readers that cut the scores the same way share each block of them.
    let side = |cut: &Option<Cut>| cut.map(|cut| cut.scores);
    for group in others.chunk_by(|(one, _), (other, _)| side(one) == side(other)) {
        if group[0].0.is_none() {
            blocks.tasks.extend(group.iter().map(|(_, task)| task.clone()));
            continue;
        }
        for start in (0..context).step_by(size) {
            blocks.windows.clear();
            let block = Span { start, end: context.min(start + size), per_token: true };
            for (cut, task) in group {
                blocks.emit(task.clone(), cut.expect("the group reads scores"), block);
            }
        }
        blocks.counted.extend(blocks.windows.keys());
    }
    blocks.tasks
}

#[derive(Clone, Copy)]
struct Cut {
    /// The axis of the node that is cut into blocks.
    node: Axis,
    /// The side of the scores that it indexes.
    scores: Axis,
}

fn cut_of(node: &Node, graph: &Graph) -> Option<Cut> {
    let scores = node.operands().find(|operand| graph[operand.tensor].role == Role::Scores)?;
    Some(match scores.row {
        Some(Axis::Depth) => Cut { node: scores.column?, scores: Axis::Column },
        row => Cut { node: row?, scores: Axis::Row },
    })
}

struct Blocks<'a> {
    graph: &'a mut Graph,
    writers: HashMap<TensorId, Task>,
    tasks: Vec<Task>,
    /// The scores whose saturations an earlier computation has counted.
    counted: HashSet<TensorId>,
    /// The tensors that hold the current block of each of the scores.
    windows: HashMap<TensorId, TensorId>,
}

impl Blocks<'_> {
    /// Emits a block of a task, after the blocks of scores that it reads.
    fn emit(&mut self, mut task: Task, cut: Cut, block: Span) {
        let node = &mut task.node;
        *(if cut.node == Axis::Row { &mut node.rows } else { &mut node.columns }) = block;
        let factors = node.sum.iter_mut().flat_map(|sum| [&mut sum.a, &mut sum.b]);
        let addend = node.addend.iter_mut().map(|(Addend::Add(operand) | Addend::Mask(operand))| operand);
        for Operand { tensor, .. } in factors.chain(addend) {
            if self.writers.contains_key(tensor) {
                *tensor = self.window(*tensor, cut.scores, block, task.section);
            }
        }
        self.tasks.push(task);
    }

    fn window(&mut self, scores: TensorId, side: Axis, block: Span, reader: super::Section) -> TensorId {
        if let Some(&window) = self.windows.get(&scores) {
            return window;
        }
        let mut tensor = self.graph[scores].clone();
        *(if side == Axis::Row { &mut tensor.rows } else { &mut tensor.columns }) = block;
        let window = TensorId(self.graph.tensors.len());
        self.graph.tensors.push(tensor);
        self.windows.insert(scores, window);

        let mut writer = self.writers[&scores].clone();
        writer.node.out = window;
        writer.node.quiet |= self.counted.contains(&scores);
        writer.section = reader;
        self.emit(writer, Cut { node: side, scores: side }, block);
        window
    }
}
