//! Divides the nodes of a step's prologue or epilogue among several cores.
//!
//! A *family* is the nodes that are joined by the matrices that they write, such as all of Adam's nodes for one weight.
//! One core runs a whole family. A *phase* lasts from one barrier to the next, and a *share* is one core's nodes in one
//! phase. Only a scalar that joins families, such as the norm by which gradients are clipped, needs further phases.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
};

use super::segments::SourcedNode;
use crate::graph::{Graph, Node, TensorId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub phase: usize,
    pub core: usize,
}

/// The nodes of each share, in the order of the phases.
pub fn divide(graph: &Graph, nodes: Vec<SourcedNode>, cores: usize) -> BTreeMap<Share, Vec<SourcedNode>> {
    let owners = owners(graph, &nodes, cores);
    let mut accesses = HashMap::<TensorId, Vec<Use>>::new();
    let mut shares = BTreeMap::<Share, Vec<_>>::new();
    for (source, node) in nodes {
        let owner = owners.get(&node.out).copied();
        let after_uses_of = |id: TensorId| {
            let uses = accesses.get(&id).into_iter().flatten();
            let conflicts = uses.filter(|earlier| earlier.writes || id == node.out);
            conflicts.map(|earlier| earlier.phase + usize::from(earlier.owner != owner)).max()
        };
        let phase = node.tensors().filter_map(after_uses_of).max().unwrap_or(0);
        for id in node.tensors() {
            accesses.entry(id).or_default().push(Use { phase, owner, writes: id == node.out });
        }
        shares.entry(Share { phase, core: owner.unwrap_or(0) }).or_default().push((source, node));
    }
    shares
}

/// A node's use of a tensor. A node that writes a scalar has no owner. Core 0 runs it, but a barrier parts it from
/// that core's families as from all others, so that the cores' families stay in the same phases.
struct Use {
    phase: usize,
    owner: Option<usize>,
    writes: bool,
}

/// The core that writes each matrix. The largest families are given out first, each to the core with the least work.
fn owners(graph: &Graph, nodes: &[SourcedNode], cores: usize) -> HashMap<TensorId, usize> {
    let matrix_nodes = nodes.iter().map(|(_, node)| node).filter(|node| graph[node.out].len() > 1);
    let mut families = families(&Vec::from_iter(matrix_nodes));
    let work = |family: &[TensorId]| family.iter().map(|&id| graph[id].len()).sum::<usize>();
    families.sort_by_key(|family| Reverse(work(family)));
    let mut loads = vec![0; cores];
    let mut owners = HashMap::new();
    for family in families {
        let core = (0..cores).min_by_key(|&core| loads[core]).expect("a chip has a core");
        loads[core] += work(&family);
        owners.extend(family.into_iter().map(|id| (id, core)));
    }
    owners
}

/// The tensors that each family writes.
fn families(nodes: &[&Node]) -> Vec<Vec<TensorId>> {
    // A family is known by its first tensor.
    let mut firsts = HashMap::<TensorId, TensorId>::from_iter(nodes.iter().map(|node| (node.out, node.out)));
    let mut families = BTreeMap::from_iter(firsts.keys().map(|&id| (id, vec![id])));
    for node in nodes {
        for id in node.tensors() {
            let own = firsts[&node.out];
            let Some(other) = firsts.get(&id).copied().filter(|&other| other != own) else { continue };
            let joining = families.remove(&other).expect("a first tensor has its family");
            firsts.extend(joining.iter().map(|&member| (member, own)));
            families.entry(own).or_default().extend(joining);
        }
    }
    families.into_values().collect()
}
