//! The transformer's first sublayer, which turns an example's tokens or readings into `[positions, width]`.

use anyhow::Result;

use super::Transformer;
use crate::{
    config::{Component, Sublayer},
    graph::{
        TensorId, Tokens, Weight,
        ops::{self, RowChange},
    },
};

/// What the embedding of tokens shares with the head that predicts them.
pub struct TokenLookup {
    pub ids: Tokens,
    pub table: Weight,
    /// The change to the row of each of `train.trainable_tokens`.
    pub row_changes: Vec<RowChange>,
}

impl Transformer<'_> {
    /// Gives `x`, and the lookup if the model reads tokens.
    pub(super) fn input(&mut self, sublayer: &Sublayer) -> Result<(TensorId, Option<TokenLookup>)> {
        match sublayer {
            Sublayer::Embedding { tokens, positions } => {
                let (x, lookup) = self.embed_tokens(tokens, positions.as_ref())?;
                Ok((x, Some(lookup)))
            }
            Sublayer::Readings { projection, positions } => {
                Ok((self.embed_readings(projection, positions.as_ref())?, None))
            }
            _ => unreachable!("a transformer starts with its input"),
        }
    }

    fn embed_tokens(
        &mut self,
        tokens: &Component,
        positions: Option<&Component>,
    ) -> Result<(TensorId, TokenLookup)> {
        let model = &self.config.model;
        let ids = self.graph.token_input("tokens", model.vocab.unwrap_or(0))?;
        let table = self.table(tokens)?;
        let position_table = positions.map(|table| self.table(table)).transpose()?;
        let mut x = ops::embedding(&mut self.graph, "embedding", ids, table, position_table)?;

        let mut row_changes = Vec::new();
        for row in self.config.token_rows() {
            row_changes.push(RowChange { token: row.token as usize, change: self.register(&row.parameter)? });
        }
        for row in row_changes.iter().filter(|_| model.tie_embeddings) {
            x = row.add_to_lookup(&mut self.graph, &format!("embedding.lora_row.{}", row.token), ids, x)?;
        }
        Ok((x, TokenLookup { ids, table, row_changes }))
    }

    fn embed_readings(&mut self, projection: &Component, positions: Option<&Component>) -> Result<TensorId> {
        let readings = self.graph.reading_input("readings", self.config.model.inputs.unwrap_or(0))?;
        let projected = self.project(projection, readings, None)?;
        let Some(positions) = positions else { return Ok(projected) };
        let table = self.table(positions)?;
        ops::add_positions(&mut self.graph, "embedding", projected, table)
    }
}
