//! `y[t] = token_embedding[token[t]] + position_embedding[t]`, the latter unless positions are rotary.
//!
//! On a chip the lookup is a product with a one-hot matrix, so that repeated tokens sum exactly in the gradient
//! and no address depends on data. The engines in software go straight to the token's row.

use super::Backward;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Input, Sum, TensorId, Term,
    builder::Builder,
    optimizer::Weight,
};

#[derive(Clone, Copy)]
pub struct Embedding {
    /// Vocabulary by width.
    pub token: Weight,
    /// Context by width.
    pub position: Option<Weight>,
    pub output: TensorId,
}

impl Embedding {
    pub fn forward(self, graph: &mut Builder) -> Self {
        let (tokens, table) = (graph.input(Input::Tokens), self.token.value);
        let lookup = Sum::of(Term::OneHot(Depth), tokens.along(Row), table.at(Depth, Column));
        graph
            .write(self.output, lookup.over(graph[table].rows))
            .plus(self.position.map(|position| position.value.each()));
        self
    }
}

impl Backward for Embedding {
    fn output(&self) -> TensorId {
        self.output
    }

    fn backward(&self, graph: &mut Builder) {
        let (dy, positions) = (graph.gradient_of(self.output), graph.tokens());
        if self.token.learns {
            let scatter =
                Sum::of(Term::OneHot(Row), graph.input(Input::Tokens).along(Depth), dy.at(Depth, Column));
            self.token.add_gradient(graph, "scatter", scatter.over(positions));
        }
        if let Some(position) = self.position.filter(|position| position.learns) {
            let one = graph.constant(1.0);
            position.add_gradient(graph, "update", Sum::product(dy.each(), one)).rows = positions;
        }
    }
}
