//! Lets several cores add their examples to the same gradients, in the order of the examples.
//!
//! A *total* is a tensor that outlasts the example which adds to it: a weight's gradient, or with plain SGD the weight.
//! A core *holds* a tile of a total from its first load to its last store, and the next core must wait that long. The
//! longest such time is therefore how far each core lags behind the one before.

use std::collections::HashMap;

use super::{
    place::{Action, Placed},
    segments::{SourcedNode, is_temporary},
};
use crate::{graph::Graph, machine::dense::Tile};

/// Moves each addition to a total down to the next addition to the same total, where that changes no result. Tied
/// embeddings would otherwise be held for the whole backward pass.
pub fn gather_additions(graph: &Graph, nodes: &mut [SourcedNode]) {
    for index in (0..nodes.len()).rev() {
        let node = &nodes[index].1;
        if is_temporary(&graph[node.out]) {
            continue;
        }
        let conflict = nodes[index + 1..].iter().position(|(_, later)| {
            later.tensors().any(|id| id == node.out) || node.tensors().any(|id| id == later.out)
        });
        if let Some(distance) = conflict.filter(|distance| nodes[index + 1 + distance].1.out == node.out) {
            nodes[index..=index + distance].rotate_left(1);
        }
    }
}

/// Puts a wait before each load of a total, for the previous core's last store of the same tile.
pub fn await_previous_core(graph: &Graph, tiles: &[Tile], example: Vec<Placed>) -> Vec<Placed> {
    let stored_tiles = example.iter().filter_map(|placed| match placed.action {
        Action::Store { tile, .. } => Some(tile),
        _ => None,
    });
    // For each tile, how many stores an example has up to its last.
    let last_stores: HashMap<usize, usize> = stored_tiles.zip(1..).collect();
    let all_stores = last_stores.values().copied().max().unwrap_or(0);

    let mut awaited = 0;
    let mut with_waits = Vec::new();
    for placed in example {
        if let Action::Load { tile, .. } = placed.action
            && !is_temporary(&graph[tiles[tile].tensor])
            && let Some(&needed) = last_stores.get(&tile).filter(|&&needed| needed > awaited)
        {
            with_waits.push(Placed { action: Action::AwaitStores { count: needed - awaited }, ..placed });
            awaited = needed;
        }
        with_waits.push(placed);
    }
    // The next example's waits count from the start of the previous core's next example.
    if let Some(last) = with_waits.last().filter(|_| awaited < all_stores) {
        with_waits.push(Placed { action: Action::AwaitStores { count: all_stores - awaited }, ..*last });
    }
    with_waits
}
