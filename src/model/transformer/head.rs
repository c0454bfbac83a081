//! The transformer's last sublayer and its loss. The head predicts a token at each position, or for a task one class
//! or one number.

use anyhow::Result;

use super::{Transformer, input::TokenLookup};
use crate::{
    config::{Component, PoolerActivation, Sublayer, Task, TaskHead},
    graph::{
        Graph, TensorId,
        ops::{self, Linear},
    },
};

impl Transformer<'_> {
    /// Gives the logits of `x`, which is `[positions, width]`.
    pub(super) fn head(
        &mut self,
        sublayer: &Sublayer,
        lookup: Option<TokenLookup>,
        x: TensorId,
    ) -> Result<TensorId> {
        match (sublayer, lookup) {
            (Sublayer::Head(matrix), Some(lookup)) => self.token_head(matrix.as_ref(), &lookup, x),
            (Sublayer::TaskHead(head), _) => self.task_head(head, x),
            _ => unreachable!("a transformer ends with its head, and predicts tokens only if it reads them"),
        }
    }

    /// Adds the loss of `logits`, and the rest of the step.
    pub(super) fn finish(self, logits: TensorId) -> Result<Graph> {
        let mut graph = self.graph;
        graph.output("logits", logits)?;
        if self.config.model.task == Some(Task::Regress) {
            let target = graph.number_input("target")?;
            return graph.finish(|graph| ops::squared_error(graph, logits, target));
        }
        let (rows, choices) = graph.shape(logits);
        let targets = graph.target_input("targets", choices.end, rows)?;
        graph.finish(|graph| ops::cross_entropy(graph, logits, targets))
    }

    /// Gives `[positions, vocab]`. With no `matrix` of its own, the head reads the embedding's.
    fn token_head(
        &mut self,
        matrix: Option<&Component>,
        lookup: &TokenLookup,
        x: TensorId,
    ) -> Result<TensorId> {
        let matrix = matrix.map_or(Ok(lookup.table), |matrix| self.table(matrix))?;
        let mut changes = None;
        for row in &lookup.row_changes {
            let name = format!("head.lora_row.{}.logit", row.token);
            changes = Some(row.add_to_head(&mut self.graph, &name, lookup.ids, x, changes)?);
        }
        Linear::new(matrix, None).with_residual(changes).apply(&mut self.graph, "logits", x)
    }

    /// Gives `[1, width]`.
    fn pooler(
        &mut self,
        projection: &Component,
        activation: PoolerActivation,
        x: TensorId,
    ) -> Result<TensorId> {
        let name = &projection.name;
        let linear = self.linear(projection, x, None)?;
        match activation {
            PoolerActivation::Relu => linear.with_relu().apply(&mut self.graph, name, x),
            PoolerActivation::Tanh => {
                let projected = linear.apply(&mut self.graph, name, x)?;
                ops::tanh(&mut self.graph, &format!("{name}.tanh"), projected)
            }
        }
    }

    /// Gives `[1, classes]`, or `[1, 1]` for a number.
    fn task_head(&mut self, head: &TaskHead, x: TensorId) -> Result<TensorId> {
        let mut pooled = ops::pool(&mut self.graph, "pooled", x, head.pooling)?;
        if let Some((projection, activation)) = &head.pooler {
            pooled = self.pooler(projection, *activation, pooled)?;
        }
        let matrix = self.table(&head.output)?;
        let bias = self.optional(&head.output.bias)?;
        Linear::new(matrix, bias).apply(&mut self.graph, "logits", pooled)
    }
}
