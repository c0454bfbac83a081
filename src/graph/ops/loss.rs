//! Softmax cross-entropy, summed over the rows that have a target.
//!
//! ```text
//! logits, p:              [rows, classes]
//! targets, weights, loss: [rows]             a row with no target has the weight 0
//!
//! p       = softmax(logits)
//! loss    = -ln(p[target])
//! dlogits = weight * (p - one_hot(target))
//! ```

use anyhow::Result;

use super::{fixed, mx, require_shape};
use crate::graph::{Arithmetic, Builder, Loss, Purpose, Span, Targets, TensorId};

/// Softmax cross-entropy of `logits`, which has a row for each target and a column for each class.
/// It is meant for [`Builder::finish`].
pub fn cross_entropy(graph: &mut Builder, logits: TensorId, targets: Targets) -> Result<Loss> {
    require_shape(graph, "the loss", logits, (targets.rows, Span::fixed(targets.count)))?;
    graph.set_purpose(logits, Purpose::Logits);
    match graph.arithmetic() {
        Arithmetic::Fixed(_) => fixed::loss::cross_entropy(graph, logits),
        Arithmetic::Mx(_) => mx::loss::cross_entropy(graph, logits),
    }
}
