//! The rules that only a node in block-scaled arithmetic must obey. Its *factors* are the `a` and `b` of its terms.

use super::NodeCheck;
use crate::{
    graph::{Axis, Builder, Finish, Node, Sum, Term},
    numerics::{Encoding, mx::Storage},
};

pub fn check(graph: &Builder, node: &Node) -> NodeCheck {
    if let Some(fixed) = node.tensors().find(|&id| matches!(graph[id].encoding, Encoding::Fixed(_))) {
        return Err(format!("uses {}, which has a fixed-point format", graph[fixed].name));
    }
    if !matches!(graph[node.out].storage(), Storage::Bf16 | Storage::Float32) {
        return Err("writes a tensor that is neither BF16 nor Float32".into());
    }
    if matches!(node.finish, Finish::Log { .. }) {
        return Err("ends in a logarithm, as only fixed point can: use `Sum::times` in the next node".into());
    }
    let one_hot_ids = node.sum.filter(|sum| matches!(sum.term, Term::OneHot(_))).map(|sum| sum.a);
    let mut numbers = node.operands().skip(one_hot_ids.iter().len());
    if let Some(ids) = numbers.find(|operand| graph[operand.tensor].storage() == Storage::Id) {
        return Err(format!("reads the ids {} as numbers", graph[ids.tensor].name));
    }
    node.sum.map_or(Ok(()), |sum| check_sum(graph, node, sum))
}

fn check_sum(graph: &Builder, node: &Node, sum: Sum) -> NodeCheck {
    if matches!(sum.term, Term::Scale | Term::Exp) {
        return Err(format!("has the term {:?}, which only fixed point has: use `Sum::times`", sum.term));
    }
    if sum.exponent != 0 || sum.by_rate {
        return Err("shifts its sum, as only fixed point can: multiply by a constant".into());
    }
    if !sum.is_matrix_product() {
        let is_prescaled = sum.term == Term::Prescaled;
        return if is_prescaled { Err("is prescaled, but is no matrix product".into()) } else { Ok(()) };
    }
    for factor in [&graph[sum.a.tensor], &graph[sum.b.tensor]] {
        if !matches!(factor.storage(), Storage::Bf16 | Storage::Blocks(_)) {
            return Err(format!("cuts {} into blocks, but it is not BF16: copy it first", factor.name));
        }
    }
    // A chip masks the blocks of `a` alone.
    let masks_b = |loops: [Axis; 2]| loops.contains(&Axis::Depth) && loops.contains(&Axis::Column);
    if node.causal.is_some_and(|causal| masks_b([causal.key, causal.query])) {
        return Err("masks a matrix product by its depth and its column: write the transposed product".into());
    }
    Ok(())
}
