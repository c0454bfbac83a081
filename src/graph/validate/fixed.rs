//! The rules that only a node in fixed point must obey. Its *factors* are the `a` and `b` of its terms.

use super::NodeCheck;
use crate::{
    graph::{Builder, Finish, Node, Span, Sum, TensorId, Term},
    numerics::Format,
};

pub fn check(graph: &Builder, node: &Node) -> NodeCheck {
    if node.operands().any(|operand| operand.shift != 0) {
        return Err("moves an operand's columns, which only block-scaled arithmetic can do".into());
    }
    let word_bits = graph.fixed().word_bits;
    for tensor in node.tensors().map(|id| &graph[id]) {
        if !(Format::MIN_BITS..=word_bits).contains(&tensor.format().bits) {
            return Err(format!(
                "uses {} in {}, but a tensor has from {} to {word_bits} bits",
                tensor.name,
                tensor.format(),
                Format::MIN_BITS
            ));
        }
    }
    if matches!(node.finish, Finish::Log { .. }) {
        check_logarithms(graph, node.out)?;
    }
    let Some(sum) = node.sum else { return Ok(()) };
    match sum.term {
        Term::Scale => {
            check_logarithms(graph, sum.b.tensor)?;
            if sum.depth != Span::ONE {
                return Err(
                    "sums several scaled terms, but an accumulator has room for one: store them first".into(),
                );
            }
        }
        Term::Exp => {
            check_logarithms(graph, sum.a.tensor)?;
            check_logarithms(graph, sum.b.tensor)?;
        }
        Term::Times(_) | Term::AdamQuotient | Term::Prescaled => {
            return Err(format!("has the term {:?}, which only block-scaled arithmetic has", sum.term));
        }
        Term::OneHot(_) | Term::Product | Term::Max | Term::Gelu | Term::GeluSlope => {}
    }
    check_factor_widths(graph, sum)
}

fn check_logarithms(graph: &Builder, id: TensorId) -> NodeCheck {
    let tensor = &graph[id];
    if tensor.format() != graph.log_format() {
        return Err(format!(
            "needs {} in the log format, {}, and not in {}: declare it with `logarithms` or `log_constant`",
            tensor.name,
            graph.log_format(),
            tensor.format()
        ));
    }
    Ok(())
}

/// A chip has wider multipliers only for the optimizer, and wider comparisons only for ids.
fn check_factor_widths(graph: &Builder, sum: Sum) -> NodeCheck {
    let factors = [&graph[sum.a.tensor], &graph[sum.b.tensor]];
    if factors.iter().any(|factor| factor.class.belongs_to_optimizer()) {
        return Ok(());
    }
    let operand_bits = graph.fixed().operand_bits;
    let multiplied = if matches!(sum.term, Term::OneHot(_)) { &factors[1..] } else { &factors[..] };
    match multiplied.iter().find(|factor| factor.format().bits > operand_bits) {
        Some(wide) => Err(format!(
            "multiplies {}, which has {} bits, but an operand has {operand_bits}: narrow it, or make it the addend",
            wide.name,
            wide.format().bits
        )),
        None => Ok(()),
    }
}
