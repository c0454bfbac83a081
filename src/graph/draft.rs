//! Describes a node piece by piece, and adds it to the graph once it is validated.
//!
//! A node computes a matrix. Each result is a sum of *terms*, such as `a * b`, over a loop called the *depth*, plus
//! an optional *addend*, such as a bias. The *finish* turns that total into the stored result.

use anyhow::Result;

use super::{
    Addend, Axis, Builder, Causal, Finish, Masking, Node, Operand, Span, Sum, TensorId, validate::validate,
};
use crate::numerics::Rounding;

/// A node that is not yet part of the graph.
#[must_use = "the node is not in the graph until `add` is called"]
pub struct Draft<'a> {
    graph: &'a mut Builder,
    node: Node,
}

impl Builder {
    /// Starts a node that writes `sum` to all of `out`. The node is named after `out`. With no sum and no addend, it
    /// writes zeros.
    pub fn write(&mut self, out: TensorId, sum: impl Into<Option<Sum>>) -> Draft<'_> {
        let tensor = &self[out];
        let node = Node {
            name: tensor.name.clone(),
            out,
            rows: tensor.rows,
            columns: tensor.columns,
            causal: None,
            sum: sum.into(),
            addend: None,
            rounding: self.arithmetic.rounding(tensor.class),
            finish: Finish::Plain,
            quiet: false,
        };
        Draft { graph: self, node }
    }
}

impl Draft<'_> {
    /// Adds `addend` to the sum, if there is an addend.
    pub fn plus(self, addend: impl Into<Option<Operand>>) -> Self {
        self.with_addend(addend.into().map(Addend::Add))
    }

    pub(crate) fn with_addend(mut self, addend: Option<Addend>) -> Self {
        self.node.addend = addend;
        self
    }

    /// Writes only these rows of the result.
    pub(crate) fn only_rows(mut self, rows: Span) -> Self {
        self.node.rows = rows;
        self
    }

    /// Writes only these columns of the result.
    pub(crate) fn only_columns(mut self, columns: Span) -> Self {
        self.node.columns = columns;
        self
    }

    /// With causal masking, skips the iterations where the `key` loop is beyond the `query` loop.
    pub(crate) fn masked(mut self, masking: Masking, key: Axis, query: Axis) -> Self {
        self.node.causal = (masking == Masking::Causal).then_some(Causal { key, query });
        self
    }

    pub(crate) fn rounded(mut self, rounding: Rounding) -> Self {
        self.node.rounding = rounding;
        self
    }

    pub(crate) fn finished(mut self, finish: Finish) -> Self {
        self.node.finish = finish;
        // A logarithm reads the total with its extra low bits still on, so a rounding offset would only add an
        // error.
        if matches!(finish, Finish::Log { .. }) { self.rounded(Rounding::Floor) } else { self }
    }

    /// Leaves the node's saturations out of the count that a run reports, because the op expects them.
    pub(crate) fn quiet(mut self) -> Self {
        self.node.quiet = true;
        self
    }

    /// Appends `suffix` to the node's name, to tell apart several nodes that write one tensor.
    pub fn part(mut self, suffix: &str) -> Self {
        self.node.name = format!("{}.{suffix}", self.node.name);
        self
    }

    /// Validates the node, and appends it to the graph.
    pub fn add(self) -> Result<()> {
        let Self { graph, node } = self;
        validate(graph, &node)?;
        let skips_results = |causal: &Causal| causal.key != Axis::Depth && causal.query != Axis::Depth;
        graph.tensors[node.out.0].causal = node.causal.filter(skips_results);
        graph.history.record(&node);
        graph.gradients.trace(&node);
        graph.nodes.push(node);
        Ok(())
    }
}
