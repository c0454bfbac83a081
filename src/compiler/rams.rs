//! Chooses an on-chip RAM for each tensor, so that those which one instruction reads lie in different ones.
//!
//! Any choice gives the right result. A bad one makes the array wait.

use std::collections::BTreeMap;

use super::{Lowering, Task};
use crate::{
    graph::{Addend, Role, TensorId},
    isa::Chip,
    numerics::random::Random,
};

/// The search for a better choice tries about this many moves for each tensor, and this many at most.
const MOVES_A_TENSOR: usize = 200;
const MOST_MOVES: usize = 200_000;

/// Where a tensor should go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish {
    pub ram: usize,
    /// A folded instruction reads it, two squares at once, which only the first RAM can.
    pub is_paired: bool,
}

/// For each tensor, the others that it should not share a RAM with, and the cycles that this would cost.
type Rivals = Vec<BTreeMap<usize, u64>>;

/// By tensor. All inputs lie in the queue, and so have one wish.
pub fn choose(tasks: &[Task], lowering: &Lowering) -> Vec<Wish> {
    let (graph, chip) = (lowering.graph, lowering.chip);
    let mut wishes = vec![Wish::default(); graph.tensors.len()];
    if chip.rams.is_empty() {
        return wishes;
    }
    let is_input = |id: &TensorId| matches!(graph[*id].role, Role::Input(_));
    let queue = graph.ids().find(is_input);
    let owner = |id: TensorId| queue.filter(|_| is_input(&id)).unwrap_or(lowering.stored_in(id)).0;

    // One more stands for the first RAM itself, for what should keep out of it.
    let first_ram = wishes.len();
    wishes.push(Wish { ram: 0, is_paired: true });
    let mut rivals: Rivals = vec![BTreeMap::new(); wishes.len()];
    for Task { node, .. } in tasks {
        let (orientation, loops) = lowering.plan(node);
        let cycles = lowering.typical(|length| loops.issue_cycles(chip, length));
        let mut part = |one: usize, other: usize, cycles: u64| {
            if one != other {
                *rivals[one].entry(other).or_default() += cycles;
                *rivals[other].entry(one).or_default() += cycles;
            }
        };
        let Some([a, b]) = orientation.factors(node) else { continue };
        let [a, b] = [a, b].map(|factor| owner(factor.tensor));
        wishes[b].is_paired |= loops.folded;
        part(a, b, cycles);
        if chip.folds && loops.may_cross_squares(chip) {
            part(a, first_ram, cycles * chip.rows as u64);
        }
        let rows_written = lowering.typical(|length| loops.drained_rows(chip, length));
        let addend = node.addend.map(|addend| Addend::operand(addend).tensor);
        for late in addend.into_iter().chain(chip.single_port.then_some(node.out)) {
            [a, b].into_iter().for_each(|factor| part(owner(late), factor, rows_written));
        }
    }
    anneal(&mut wishes, &rivals, chip);
    graph.ids().map(|id| wishes[owner(id)]).collect()
}

/// Greedy choices, and then random moves of which ever fewer may be for the worse. It has no floats, so that
/// every machine makes the same chip.
fn anneal(wishes: &mut [Wish], rivals: &Rivals, chip: &Chip) {
    let cost = |wishes: &[Wish], tensor: usize, ram: usize, known: usize| -> u64 {
        rivals[tensor]
            .range(..known)
            .filter(|&(&other, _)| wishes[other].ram == ram)
            .map(|(_, cost)| cost)
            .sum()
    };
    let settle = |wishes: &mut [Wish], tensor: usize, known: usize| {
        let best = (0..chip.rams.len()).rev().min_by_key(|&ram| cost(wishes, tensor, ram, known));
        wishes[tensor].ram = best.unwrap_or(0);
    };
    let free: Vec<_> =
        (0..wishes.len()).filter(|&tensor| !wishes[tensor].is_paired && !rivals[tensor].is_empty()).collect();
    free.iter().for_each(|&tensor| settle(wishes, tensor, tensor));

    let mut costs: Vec<u64> = rivals.iter().flat_map(|rivals| rivals.values().copied()).collect();
    costs.sort_unstable();
    let (all, moves) = (wishes.len(), (MOVES_A_TENSOR * free.len()).min(MOST_MOVES));
    let (mut random, mut best, mut excess) = (Random::keyed(&[]), wishes.to_vec(), 0);
    for left in (0..moves).rev() {
        let (tensor, ram) = (free[random.below(free.len())], random.below(chip.rams.len()));
        let change =
            cost(wishes, tensor, ram, all) as i64 - cost(wishes, tensor, wishes[tensor].ram, all) as i64;
        let tolerance = (2 * costs[costs.len() / 2] * left as u64 / moves as u64) >> random.below(8);
        if change <= tolerance as i64 {
            (wishes[tensor].ram, excess) = (ram, excess + change);
        }
        if excess < 0 {
            best.copy_from_slice(wishes);
            excess = 0;
        }
    }
    wishes.copy_from_slice(&best);
    free.iter().for_each(|&tensor| settle(wishes, tensor, all));
}
