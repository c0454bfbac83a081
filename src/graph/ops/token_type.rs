//! Adds the embedding of the first token type to every position. BERT tells the two texts of a pair apart by their
//! types, and a single text has only the first.
//!
//! ```text
//! table: [types, width]
//! x, y:  [positions, width]
//!
//! y[p] = x[p] + table[0]
//! ```

use anyhow::Result;

use super::require_shape;
use crate::graph::{
    Axis::{Column, Depth},
    Builder, Span, Sum, TensorId, Weight,
};

pub fn add_token_type(graph: &mut Builder, name: &str, x: TensorId, table: Weight) -> Result<TensorId> {
    let (positions, width) = graph.shape(x);
    require_shape(graph, name, table.value, (graph[table.value].rows, width))?;
    graph.keep_out_of_blocks(table);
    let y = graph.activation(name, (positions, width))?;
    let one = graph.constant(1.0);
    // A single term has the depth 0, so this reads the table's first row.
    graph.write(y, Sum::product(table.value.at(Depth, Column), one)).plus(x.each()).add()?;

    graph.on_backward(y, move |graph, dy| {
        graph.pass_gradient(x, dy)?;
        if table.learns {
            let column_sums = Sum::product(dy.at(Depth, Column), one).over(positions);
            table.add_gradient(graph, "update", column_sums).only_rows(Span::ONE).add()?;
        }
        Ok(())
    });
    Ok(y)
}
