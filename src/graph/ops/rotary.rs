//! Rotary positions, as Hugging Face's Llama has them. Feature `i` of a head is paired with feature
//! `i + head_width / 2`, and the pair is rotated by an angle that grows with the position.
//!
//! ```text
//! x, y, cos, sin: [positions, heads * head_width]
//!
//! y  = x * cos + swap(x) * sin          swap exchanges the features of each pair
//! dx = dy * cos - swap(dy) * sin        sin is negated in the first half of each head
//! ```

use anyhow::Result;

use super::{count_heads, fixed, mx, require_shape};
use crate::{
    error::refuse,
    graph::{Arithmetic, Builder, Pattern, RotaryFrequencies, Sum, TensorId},
};

#[derive(Clone, Copy)]
pub struct Rotary {
    pub frequencies: RotaryFrequencies,
}

/// The gradient of a rotation is the rotation in the opposite direction.
#[derive(Clone, Copy, PartialEq)]
enum Rotation {
    Forwards,
    Backwards,
}

impl Rotary {
    /// The result is named after `x`.
    pub fn apply(self, graph: &mut Builder, x: TensorId) -> Result<TensorId> {
        let name = format!("{}.rotated", graph[x].name);
        require_shape(graph, &name, x, (graph.positions(), graph[x].columns))?;
        let head_width = self.frequencies.head_width;
        if !head_width.is_multiple_of(2) {
            refuse!("{name} rotates pairs of features, so a head cannot have {head_width}");
        }
        count_heads(graph, x, head_width)?;
        let y = graph.activation(&name, graph.shape(x))?;
        self.rotate(graph, y, x, Rotation::Forwards)?;

        graph.on_backward(y, move |graph, dy| {
            let dx = graph.gradient_part(x)?;
            self.rotate(graph, dx, dy, Rotation::Backwards)?;
            graph.pass_gradient(x, dx)
        });
        Ok(y)
    }

    fn rotate(self, graph: &mut Builder, out: TensorId, input: TensorId, rotation: Rotation) -> Result<()> {
        let head_width = self.frequencies.head_width;
        let name = graph[out].name.clone();
        let shape = graph.shape(input);
        let cosines = graph.pattern("rotary.cosines", shape, Pattern::Cosines(self.frequencies));
        let sines = graph.pattern("rotary.sines", shape, Pattern::Sines(self.frequencies));

        let times_sines = |x: TensorId| Sum {
            negate: rotation == Rotation::Backwards,
            ..Sum::product(x.each(), sines.each())
        };
        let swapped = match graph.arithmetic() {
            Arithmetic::Fixed(_) => {
                Some(fixed::heads::swap_halves(graph, &format!("{name}.swapped"), input, head_width)?)
            }
            Arithmetic::Mx(_) => None,
        };
        let sine_part = graph.like(&format!("{name}.across"), input);
        match swapped {
            Some(swapped) => graph.write(sine_part, times_sines(swapped)).add()?,
            None => mx::heads::write_swapped(graph, sine_part, times_sines(input), head_width)?,
        }
        graph.write(out, Sum::product(input.each(), cosines.each())).plus(sine_part.each()).add()
    }
}
