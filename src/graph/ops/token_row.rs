//! Adds a change that learns to one token's row of a frozen embedding or output matrix, called the table, as PEFT's
//! trainable tokens do.
//!
//! The table itself stays as it is. The change's effect is computed apart from it, and added to the result of each
//! op that reads the table: the output head, and with tied embeddings also the embedding's lookup.
//!
//! ```text
//! change:  [1, width]
//! one_hot: [vocabulary, 1], which is 1 in the token's row
//!
//! lookup:  y[p] = x[p] + one_hot[tokens[p]] change        x, y: [positions, width]
//! head:    y    = earlier + (x change^T) one_hot^T        earlier, y: [positions, vocabulary]
//! ```

use anyhow::Result;

use super::{Linear, require_shape};
use crate::{
    graph::{
        Axis::{Column, Depth, Row},
        Builder, Class, Input, Pattern, Span, Sum, TensorId, Term, Tokens, Weight,
    },
    numerics::Encoding::Fixed,
};

#[derive(Clone, Copy)]
pub struct RowChange {
    pub token: usize,
    pub change: Weight,
}

impl RowChange {
    /// Gives the embeddings `x`, with the change added at each position that has the token.
    pub fn add_to_lookup(
        self,
        graph: &mut Builder,
        name: &str,
        tokens: Tokens,
        x: TensorId,
    ) -> Result<TensorId> {
        let change = self.change;
        let (positions, width) = graph.shape(x);
        require_shape(graph, name, change.value, (Span::ONE, width))?;
        let vocabulary = Span::fixed(tokens.count);
        let one_hot = self.one_hot(graph, vocabulary);

        let encoding = graph[one_hot].encoding;
        let is_token =
            graph.derived(&format!("{name}.is_token"), (positions, Span::ONE), encoding, Class::Activations);
        let ids = graph.input(Input::Tokens)?;
        let lookup = Sum::of(Term::OneHot(Depth), ids.along(Row), one_hot.at(Depth, Column));
        graph.write(is_token, lookup.over(vocabulary)).add()?;

        let y = graph.activation(name, (positions, width))?;
        let changes = Sum::product(is_token.at(Row, Depth), change.value.at(Depth, Column));
        graph.write(y, changes).plus(x.each()).add()?;

        graph.on_backward(y, move |graph, dy| {
            graph.pass_gradient(x, dy)?;
            if change.learns {
                let d_change = Sum::product(is_token.at(Depth, Row), dy.at(Depth, Column));
                change.add_gradient(graph, "scatter", d_change.over(positions)).add()?;
            }
            Ok(())
        });
        Ok(y)
    }

    /// Gives what the change adds to the logits of the head's input `x`, plus what the `earlier` changes add.
    pub fn add_to_head(
        self,
        graph: &mut Builder,
        name: &str,
        tokens: Tokens,
        x: TensorId,
        earlier: Option<TensorId>,
    ) -> Result<TensorId> {
        let logit = Linear::new(self.change, None).apply(graph, name, x)?;
        let vocabulary = Span::fixed(tokens.count);
        let one_hot = self.one_hot(graph, vocabulary);

        // Each column holds one change's logit or zero, so the coarser of two fixed-point formats holds the sum.
        let encoding = match (graph[logit].encoding, earlier.map(|earlier| graph[earlier].encoding)) {
            (Fixed(own), Some(Fixed(other))) if other.integer() > own.integer() => Fixed(other),
            (own, _) => own,
        };
        let y = graph.derived(
            &format!("{name}.spread"),
            (graph[x].rows, vocabulary),
            encoding,
            Class::Activations,
        );
        let spread = Sum::product(logit.at(Row, Depth), one_hot.at(Column, Depth));
        graph.write(y, spread).plus(earlier.map(TensorId::each)).add()?;

        graph.on_backward(y, move |graph, dy| {
            if let Some(earlier) = earlier {
                graph.pass_gradient(earlier, dy)?;
            }
            graph.add_gradient(
                logit,
                Sum::product(dy.at(Row, Depth), one_hot.at(Depth, Column)).over(vocabulary),
            )
        });
        Ok(y)
    }

    fn one_hot(self, graph: &mut Builder, vocabulary: Span) -> TensorId {
        let pattern = Pattern::OneHot { index: self.token };
        graph.pattern(&format!("one_hot.{}", self.token), (vocabulary, Span::ONE), pattern)
    }
}
