//! Looks up each token's row in a table, and adds a row for its position if there is a table of positions.
//!
//! ```text
//! tokens:         [positions]
//! token_table:    [vocabulary, width]
//! position_table: [context, width]
//! y:              [positions, width]
//!
//! y[p] = token_table[tokens[p]] + position_table[p]
//! ```
//!
//! The lookup is written as a product with the one-hot matrix of the tokens. The gradient is then an ordinary sum
//! too, which is exact when a token occurs more than once. Software or a chip may skip the zero terms.

use anyhow::Result;

use super::require_shape;
use crate::graph::{
    Axis::{Column, Depth, Row},
    Builder, Input, Span, Sum, TensorId, Term, Tokens, Weight,
};

/// `y[p] = token_table[tokens[p]] + position_table[p]`. The tables are `[vocabulary, width]` and `[context, width]`.
pub fn embedding(
    graph: &mut Builder,
    name: &str,
    tokens: Tokens,
    token_table: Weight,
    position_table: Option<Weight>,
) -> Result<TensorId> {
    let positions = graph.positions();
    let vocabulary = Span::fixed(tokens.count);
    let width = graph[token_table.value].columns;
    require_shape(graph, name, token_table.value, (vocabulary, width))?;
    if let Some(table) = position_table {
        prepare_positions(graph, name, table, width)?;
    }

    let one_hot_name = format!("{name}.one_hot");
    let y = graph.activation(name, (positions, width))?;
    let ids = graph.input(Input::Tokens)?;
    let lookup = Sum::of(Term::OneHot(Depth), ids.along(Row), token_table.value.at(Depth, Column));
    graph.write(y, lookup.over(vocabulary)).plus(position_table.map(|table| table.value.each())).add()?;

    graph.on_backward(y, move |graph, dy| {
        if token_table.learns {
            let scatter = if graph.arithmetic().is_fixed() {
                Sum::of(Term::OneHot(Row), ids.along(Depth), dy.at(Depth, Column))
            } else {
                // Written out, the one-hot matrix makes this a matrix product, which a chip does fastest.
                let one_hot = graph.activation(&one_hot_name, (positions, vocabulary))?;
                let one = graph.constant(1.0);
                graph.write(one_hot, Sum::of(Term::OneHot(Column), ids.along(Row), one)).add()?;
                Sum::product(one_hot.at(Depth, Row), dy.at(Depth, Column))
            };
            token_table.add_gradient(graph, "scatter", scatter.over(positions)).add()?;
        }
        position_table.map_or(Ok(()), |table| add_position_gradient(graph, table, dy))
    });
    Ok(y)
}

/// `y[p] = x[p] + position_table[p]`, for an `x` that is no lookup of tokens.
pub fn add_positions(
    graph: &mut Builder,
    name: &str,
    x: TensorId,
    position_table: Weight,
) -> Result<TensorId> {
    prepare_positions(graph, name, position_table, graph[x].columns)?;
    let y = graph.activation(name, graph.shape(x))?;
    let one = graph.constant(1.0);
    graph.write(y, Sum::product(x.each(), one)).plus(position_table.value.each()).add()?;
    graph.on_backward(y, move |graph, dy| {
        graph.pass_gradient(x, dy)?;
        add_position_gradient(graph, position_table, dy)
    });
    Ok(y)
}

fn prepare_positions(graph: &mut Builder, name: &str, table: Weight, width: Span) -> Result<()> {
    require_shape(graph, name, table.value, (Span::fixed(graph.positions().end), width))?;
    graph.keep_out_of_blocks(table);
    Ok(())
}

fn add_position_gradient(graph: &mut Builder, table: Weight, dy: TensorId) -> Result<()> {
    if !table.learns {
        return Ok(());
    }
    let positions = graph.positions();
    let copy = Sum::product(dy.each(), graph.constant(1.0));
    table.add_gradient(graph, "update", copy).only_rows(positions).add()
}
