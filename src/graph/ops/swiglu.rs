//! SwiGLU, the activation of Llama's MLP.
//!
//! ```text
//! gate, up, y: [rows, columns]
//!
//! silu   = gate * sigmoid(gate)
//! y      = silu * up
//! d_up   = dy * silu
//! d_gate = dy * up * (sigmoid + silu * (1 - sigmoid))
//! ```

use anyhow::Result;

use super::{fixed, mx, require_shape};
use crate::graph::{Arithmetic, Builder, TensorId};

/// `gate * sigmoid(gate) * up`, element by element. The result is called `name.swiglu`.
pub fn swiglu(graph: &mut Builder, name: &str, gate: TensorId, up: TensorId) -> Result<TensorId> {
    require_shape(graph, name, up, graph.shape(gate))?;
    match graph.arithmetic() {
        Arithmetic::Fixed(_) => fixed::swiglu::swiglu(graph, name, gate, up),
        Arithmetic::Mx(_) => mx::swiglu::swiglu(graph, name, gate, up),
    }
}
