//! The rules that a node must obey to be added to a graph.
//!
//! Neither the engines nor a chip check a node as they run it. One that broke a rule here would read another
//! tensor's memory, or give different bits on different engines.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*. Its
//! *factors* are `a` and `b`. An *engine* runs a graph in software.

mod fixed;
mod mx;

use std::collections::HashSet;

use anyhow::Result;

use super::{Addend, Arithmetic, Axis, Builder, Causal, Node, Operand, Role, Span, Sum, TensorId, Term};
use crate::error::refuse;

/// What the rules need to know of the parameters and the nodes that were added earlier.
#[derive(Default)]
pub(super) struct History {
    pub parameter_names: HashSet<String>,
    node_names: HashSet<String>,
    written: HashSet<TensorId>,
}

impl History {
    pub fn record(&mut self, node: &Node) {
        self.node_names.insert(node.name.clone());
        self.written.insert(node.out);
    }

    pub fn has_node(&self, name: &str) -> bool {
        self.node_names.contains(name)
    }

    pub fn has_written(&self, tensor: TensorId) -> bool {
        self.written.contains(&tensor)
    }
}

/// The outcome of one rule. An error is the rest of a sentence that starts with the node's name.
type NodeCheck = Result<(), String>;

pub(super) fn validate(graph: &Builder, node: &Node) -> Result<()> {
    let rules = [
        check_name,
        check_loops,
        check_mask,
        check_result,
        check_reads,
        check_weights,
        check_one_hot,
        check_arithmetic,
    ];
    if let Err(fault) = rules.iter().try_for_each(|rule| rule(graph, node)) {
        refuse!("the node {} {fault}", node.name);
    }
    Ok(())
}

/// Two nodes of one name would get the same rounding noise, and the `diff` command could not tell them apart.
fn check_name(graph: &Builder, node: &Node) -> NodeCheck {
    if graph.history.has_node(&node.name) {
        return Err("has the name of an earlier node: rename its tensor, or add a suffix with `part`".into());
    }
    Ok(())
}

fn check_loops(graph: &Builder, node: &Node) -> NodeCheck {
    let positions = graph.positions();
    for axis in [Axis::Row, Axis::Column, Axis::Depth] {
        let span = node.span(axis);
        if span.start >= span.end {
            return Err(format!("has an empty {axis} loop, {span}"));
        }
        if span.per_token && !positions.contains(span) {
            return Err(format!("has the {axis} loop {span}, and the context is {}", positions.end));
        }
        // A sum may stop early, for example to pick out the first position.
        let is_whole = span.start == 0 && (axis == Axis::Depth || span.end == positions.end);
        if span.per_token && !is_whole {
            return Err(format!("has the {axis} loop {span}, which leaves out positions that it must cover"));
        }
    }
    // Some chips add one term for each element that they read, so a factor must change with the depth.
    if let Some(sum) = node.sum.filter(|sum| sum.depth != Span::ONE)
        && !sum.a.follows(Axis::Depth)
        && !sum.b.follows(Axis::Depth)
    {
        return Err("sums over a depth loop that neither of its factors follows".into());
    }
    Ok(())
}

fn check_mask(graph: &Builder, node: &Node) -> NodeCheck {
    let Some(Causal { key, query }) = node.causal else { return Ok(()) };
    if key == query || node.span(key) != graph.positions() || node.span(query) != graph.positions() {
        return Err("has a causal mask, which needs two different loops over positions".into());
    }
    // A chip starts each maximum from the term at the first depth, which this mask would skip.
    if query == Axis::Depth && node.sum.is_some_and(|sum| sum.term == Term::Max) {
        return Err("takes a maximum over the queries of a causal mask, which no chip can do".into());
    }
    Ok(())
}

fn check_result(graph: &Builder, node: &Node) -> NodeCheck {
    let out = &graph[node.out];
    if matches!(out.role, Role::Input(_) | Role::Constant(_) | Role::Pattern(_) | Role::Frozen) {
        return Err(format!("writes {}, which only the host may write", out.name));
    }
    check_bounds(graph, node, node.out.each())
}

fn check_reads(graph: &Builder, node: &Node) -> NodeCheck {
    for operand in node.operands() {
        check_bounds(graph, node, operand)?;
        let tensor = &graph[operand.tensor];
        let is_temporary = matches!(tensor.role, Role::Temporary | Role::Scores);
        if is_temporary && !graph.history.has_written(operand.tensor) {
            return Err(format!("reads {}, which no earlier node has written", tensor.name));
        }
        if tensor.mask_for(operand).is_some_and(|needed| node.causal != Some(needed)) {
            return Err(format!(
                "reads all of {}, which was written under a causal mask: mask this node alike",
                tensor.name
            ));
        }
        if operand.tensor == node.out && operand != node.out.each() {
            return Err(format!(
                "reads other elements of {} while it writes them: write to a new tensor",
                tensor.name
            ));
        }
    }
    if node.addend.map(Addend::operand).is_some_and(|addend| addend.follows(Axis::Depth)) {
        return Err("has an addend that follows the depth loop, but is added only once, after the sum".into());
    }
    Ok(())
}

/// Plain SGD updates a weight in the middle of the backward pass. A gradient that was computed from the weight
/// after that would be wrong.
fn check_weights(graph: &Builder, node: &Node) -> NodeCheck {
    for factor in node.sum.iter().flat_map(|sum| [sum.a.tensor, sum.b.tensor]) {
        if matches!(graph[factor].role, Role::Parameter(_)) && graph.history.has_written(factor) {
            return Err(format!(
                "reads {} after plain SGD has updated it, since two ops share that weight: use momentum, or \
                 a batch of more than 1",
                graph[factor].name
            ));
        }
    }
    Ok(())
}

/// Every element that the loops make an operand reach must lie inside its tensor.
fn check_bounds(graph: &Builder, node: &Node, operand: Operand) -> NodeCheck {
    let tensor = &graph[operand.tensor];
    if operand.row.is_some() && operand.row == operand.column {
        return Err(format!("gives one loop for both the rows and the columns of {}", tensor.name));
    }
    let sides =
        [("rows", tensor.rows, operand.row, 0), ("columns", tensor.columns, operand.column, operand.shift)];
    for (side, size, axis, shift) in sides {
        let is_inside = |span: Span| {
            let moved = span.start.checked_add_signed(shift).zip(span.end.checked_add_signed(shift));
            let is_movable = shift == 0 || !span.per_token;
            is_movable && moved.is_some_and(|(start, end)| size.contains(Span { start, end, ..span }))
        };
        match axis {
            Some(axis) if !is_inside(node.span(axis)) => {
                let span = node.span(axis);
                return Err(format!(
                    "runs its {axis} loop over {span}, but the {side} of {} are {size}",
                    tensor.name
                ));
            }
            None if size != Span::ONE || shift != 0 => {
                return Err(format!("gives no loop for the {side} of {}, which are {size}", tensor.name));
            }
            _ => {}
        }
    }
    Ok(())
}

fn check_arithmetic(graph: &Builder, node: &Node) -> NodeCheck {
    match graph.arithmetic {
        Arithmetic::Fixed(_) => fixed::check(graph, node),
        Arithmetic::Mx(_) => mx::check(graph, node),
    }
}

/// A one-hot term compares each id of `a` with the index of the loop `axis`. Engines and chips go straight to the
/// index that matches, so there must be one.
fn check_one_hot(graph: &Builder, node: &Node) -> NodeCheck {
    let Some(Sum { term: Term::OneHot(axis), a: ids, .. }) = node.sum else { return Ok(()) };
    let name = &graph[ids.tensor].name;
    let Some(count) = graph.id_count_of(ids.tensor) else {
        return Err(format!("takes ids from {name}, which is neither the tokens nor the targets"));
    };
    if node.span(axis) != Span::fixed(count) || ids.follows(axis) || node.causal.is_some() {
        return Err(format!(
            "compares {name} with its {axis} loop, which must run over all {count} ids and not index {name}, \
             with no causal mask"
        ));
    }
    Ok(())
}
