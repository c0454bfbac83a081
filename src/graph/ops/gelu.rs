//! `y = gelu(x)`, in its tanh form.

use super::Backward;
use crate::graph::{Sum, TensorId, Term, builder::Builder};

#[derive(Clone, Copy)]
pub struct Gelu {
    pub input: TensorId,
    pub output: TensorId,
}

impl Gelu {
    pub fn forward(self, graph: &mut Builder) -> Self {
        graph.write(self.output, Sum::of(Term::Gelu, self.input.each(), self.input.each()));
        self
    }
}

impl Backward for Gelu {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let dy = graph.gradient_of(self.output);
        graph.add_gradient(self.input, Sum::of(Term::GeluSlope, dy.each(), self.input.each()));
    }
}
