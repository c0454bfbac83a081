//! What a model asks of a chip, as far as that follows from its tensors and nodes.

use super::{Graph, Term};

/// The default is the needs of no model at all.
#[derive(Clone, Copy, Debug, Default)]
pub struct ModelNeeds {
    /// Whether the model needs GELU's lookup tables.
    pub gelu: bool,
    /// Whether there are more tokens or classes than a multiplier's input can tell apart.
    pub wide_ids: bool,
    /// The most rows or columns that any tensor has, which is as far as a loop must count.
    pub largest_dimension: usize,
}

impl Graph {
    pub(crate) fn needs(&self) -> ModelNeeds {
        let mut terms = self.nodes().filter_map(|node| Some(node.sum?.term));
        let dimensions = self.tensors.iter().flat_map(|tensor| [tensor.rows.end, tensor.columns.end]);
        ModelNeeds {
            gelu: terms.any(|term| matches!(term, Term::Gelu | Term::GeluSlope)),
            wide_ids: self.arithmetic.is_fixed() && self.arithmetic.fixed().needs_wide_ids(self.id_count),
            largest_dimension: dimensions.max().unwrap_or(0),
        }
    }
}
