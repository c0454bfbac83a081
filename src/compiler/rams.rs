//! Chooses an on-chip RAM for each tensor, so that the tensors which one instruction reads lie in different RAMs.
//!
//! Any choice gives the right result. A bad choice makes the array of multipliers wait.

use std::collections::BTreeMap;

use super::{Lowering, Task};
use crate::{
    graph::{Addend, Role, TensorId},
    isa::{FixedChip, MOST_RAMS},
    numerics::random::Random,
};

/// A move tries one tensor in a random RAM. The search makes this many moves for each tensor, but no more than
/// `MOST_MOVES` in all.
const MOVES_A_TENSOR: usize = 400;
const MOST_MOVES: usize = 500_000;
/// Each move's tolerance, the cost that it may add, is halved a random number of times below this, so that cheap
/// conflicts are settled too.
const TOLERANCE_SPREAD: usize = 8;

/// Where a tensor should go.
#[derive(Clone, Copy, Debug, Default)]
pub struct Wish {
    pub ram: usize,
    /// Whether a folded instruction reads the tensor. Such an instruction uses two rows of multipliers as one long
    /// row. It reads two blocks of the tensor at once, which only the first RAM can serve.
    pub is_paired: bool,
}

/// For each tensor, the other tensors that it should not share a RAM with, and the cycles that sharing would cost.
type Rivals = Vec<BTreeMap<usize, u64>>;

/// The preferred RAM of each tensor. All inputs lie in the queue of examples, so they all get the same one.
pub fn choose(tasks: &[Task], lowering: &Lowering) -> Vec<Wish> {
    let graph = lowering.graph;
    let chip = lowering.chip;
    let mut wishes = vec![Wish::default(); graph.tensors.len()];
    if chip.rams().is_empty() {
        return wishes;
    }
    let is_input = |id: &TensorId| matches!(graph[*id].role, Role::Input(_));
    let queue = graph.ids().find(is_input);
    let owner = |id: TensorId| queue.filter(|_| is_input(&id)).unwrap_or(lowering.stored_in(id)).0;

    // An extra entry stands for the first RAM itself. A tensor that should stay out of that RAM has it as a rival.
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
        wishes[b].is_paired |= loops.is_folded();
        part(a, b, cycles);
        if chip.array.folds && loops.may_cross_squares(chip) {
            part(a, first_ram, cycles * chip.rows as u64);
        }
        let rows_written = lowering.typical(|length| loops.drained_rows(chip, length));
        let addend = node.addend.map(|addend| Addend::operand(addend).tensor);
        for late in addend.into_iter().chain(chip.machine().has_single_ports().then_some(node.out)) {
            [a, b].into_iter().for_each(|factor| part(owner(late), factor, rows_written));
        }
    }
    if chip.machine().has_macros() {
        // If the RAMs are a foundry's macros, only the first RAM is large enough for weights. A tensor with no rivals
        // stays in that RAM.
        let is_large = |id: &TensorId| !matches!(graph[*id].role, Role::Temporary | Role::Scores);
        graph.ids().filter(is_large).for_each(|id| rivals[owner(id)].clear());
    }
    anneal(&mut wishes, &rivals, chip);
    graph.ids().map(|id| wishes[owner(id)]).collect()
}

/// Simulated annealing: a greedy first choice, and then random moves, of which fewer and fewer may raise the cost.
/// It uses no floating point, so that every computer makes the same chip.
fn anneal(wishes: &mut [Wish], rivals: &Rivals, chip: &FixedChip) {
    let rivals = Vec::from_iter(rivals.iter().map(|rivals| Vec::from_iter(rivals.clone())));
    let costs = |rams: &[usize], tensor: usize| {
        let mut costs = [0; MOST_RAMS + 1];
        rivals[tensor].iter().for_each(|&(other, cost)| costs[rams[other]] += cost as i64);
        costs
    };
    let settle = |rams: &mut [usize], tensor: usize| {
        let costs = costs(rams, tensor);
        rams[tensor] = (0..chip.rams().len()).rev().min_by_key(|&ram| costs[ram]).unwrap_or(0);
    };
    let free: Vec<_> =
        (0..wishes.len()).filter(|&tensor| !wishes[tensor].is_paired && !rivals[tensor].is_empty()).collect();
    let mut rams = vec![0; wishes.len()];
    // `MOST_RAMS` is no RAM's number, and stands for a tensor that has not been placed yet.
    free.iter().for_each(|&tensor| rams[tensor] = MOST_RAMS);
    free.iter().for_each(|&tensor| settle(&mut rams, tensor));

    let moves = (MOVES_A_TENSOR * free.len()).min(MOST_MOVES);
    let dearest = rivals.iter().flatten().map(|&(_, cost)| cost).max().unwrap_or(0);
    let mut random = Random::keyed(&[]);
    let mut best = rams.clone();
    let mut excess = 0;
    for left in (0..moves).rev() {
        let tensor = free[random.below(free.len())];
        let ram = random.below(chip.rams().len());
        let costs = costs(&rams, tensor);
        // The cost that a move may add starts at that of the dearest conflict, and halves at even intervals down to
        // zero.
        let octaves = (dearest.max(1).ilog2() as usize + 1) * (moves - left) / moves;
        let change = costs[ram] - costs[rams[tensor]];
        let tolerance = dearest >> octaves >> random.below(TOLERANCE_SPREAD);
        if change <= random.below(tolerance as usize + 1) as i64 {
            rams[tensor] = ram;
            excess += change;
        }
        if excess < 0 && left % free.len() == 0 {
            best.copy_from_slice(&rams);
            excess = 0;
        }
    }
    free.iter().for_each(|&tensor| settle(&mut best, tensor));
    wishes.iter_mut().zip(best).for_each(|(wish, ram)| wish.ram = ram);
}
