//! Moves features from one column to another. Each run of neighbouring columns takes a node, whose operand is moved.

use anyhow::Result;

use crate::graph::{Builder, Span, Sum, TensorId, ops::heads::HeadGroups};

impl HeadGroups {
    /// The columns of each query head, with those of the head that it shares.
    fn copies(self) -> impl Iterator<Item = (Span, Span)> {
        let columns = move |head| Span::part(head, self.head_width);
        (0..self.heads * self.group).map(move |copy| (columns(copy), columns(copy / self.group)))
    }
}

/// Writes a copy of its shared head of `input` to each head of `out`.
pub fn repeat(graph: &mut Builder, out: TensorId, input: TensorId, groups: HeadGroups) -> Result<()> {
    for (index, (copy, shared)) in groups.copies().enumerate() {
        let moved = input.each().moved(shared, copy);
        graph.write(out, None).plus(moved).only_columns(copy).part(&format!("heads.{index}")).add()?;
    }
    Ok(())
}

/// Writes the sum of its copies in `input` to each shared head of `out`.
pub fn sum_copies(graph: &mut Builder, out: TensorId, input: TensorId, groups: HeadGroups) -> Result<()> {
    let one = graph.constant(1.0);
    for (index, (copy, shared)) in groups.copies().enumerate() {
        let moved = Sum::product(input.each().moved(copy, shared), one);
        let earlier_copies = (index % groups.group > 0).then(|| out.each());
        graph
            .write(out, moved)
            .plus(earlier_copies)
            .only_columns(shared)
            .part(&format!("heads.{index}"))
            .add()?;
    }
    Ok(())
}

/// Writes `product` to `out`, but with the two halves of each head of its `a` swapped.
pub fn write_swapped(graph: &mut Builder, out: TensorId, product: Sum, head_width: usize) -> Result<()> {
    let half_width = head_width / 2;
    for half in 0..graph[out].columns.end / half_width {
        let columns = Span::part(half, half_width);
        let other_half = Span::part(half ^ 1, half_width);
        let swapped = Sum { a: product.a.moved(other_half, columns), ..product };
        graph.write(out, swapped).only_columns(columns).part(&format!("halves.{half}")).add()?;
    }
    Ok(())
}
