//! Counts what a design is made of, bit by bit, for estimates of its area.
//!
//! Each module is turned into gates on its own, and only the gates that reach an output of the top count.

mod gates;
mod lower;
mod unroll;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) use self::unroll::Logic;
use self::{gates::Bit, lower::Lowered};
use super::{Definition, Direction};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    FlipFlops,
    Latches,
    ClockGates,
    /// AND and OR, with two inputs.
    Gates,
    Xors,
    AdderBits,
    /// The product of a multiplier's two widths.
    MultiplierBits,
    /// This and the next three are two-way multiplexers, which pack into cells differently in each use.
    Muxes,
    SelectorMuxes,
    ShifterMuxes,
    TableMuxes,
}

pub type Census = BTreeMap<Part, u64>;

/// One instance in the hierarchy.
pub struct Counted {
    /// The names of the instances that lead to it, none for the top.
    pub path: Vec<String>,
    pub definition: Definition,
    /// Without its children's. `None` for a hand-written module.
    pub parts: Option<Census>,
}

struct Placed {
    counted: Counted,
    /// An index into the lowered modules.
    module: usize,
    /// The parent instance, and this one's place among its children.
    parent: Option<(usize, usize)>,
    children: Vec<usize>,
}

pub fn census(top: &Definition) -> Vec<Counted> {
    let (mut modules, mut instances) = (Vec::new(), Vec::new());
    place(top, Vec::new(), None, &mut modules, &mut instances);
    let mut is_live: Vec<_> =
        instances.iter().map(|placed| vec![false; modules[placed.module].1.gates.all.len()]).collect();
    let outputs =
        top.ports().iter().zip(&modules[0].1.ports).filter(|(port, _)| port.direction == Direction::Output);
    let mut pending: Vec<(usize, Bit)> =
        outputs.flat_map(|(_, bits)| bits.iter().map(|&bit| (0, bit))).collect();
    while let Some((instance, bit)) = pending.pop() {
        if std::mem::replace(&mut is_live[instance][bit as usize / 2], true) {
            continue;
        }
        let placed = &instances[instance];
        let module = &modules[placed.module].1;
        let gate = &module.gates.all[bit as usize / 2];
        pending.extend(gate.inputs.iter().map(|&input| (instance, input)));
        match (module.crossings.get(&(bit & !1)), placed.parent) {
            (Some(&(Some(child), port, position)), _) => {
                let child = placed.children[child];
                pending.push((child, modules[instances[child].module].1.ports[port][position]));
            }
            (Some(&(None, port, position)), Some((parent, child))) => {
                let connection = &modules[instances[parent].module].1.connections[child][port];
                pending.extend(connection.get(position).map(|&bit| (parent, bit)));
            }
            _ => {}
        }
        if let (Some((part, count)), Some(parts)) = (gate.cost, &mut instances[instance].counted.parts) {
            *parts.entry(part).or_default() += u64::from(count);
        }
    }
    instances.into_iter().map(|placed| placed.counted).collect()
}

/// Adds an instance and those inside it. The instances of one module share its gates.
fn place<'d>(
    definition: &'d Definition,
    path: Vec<String>,
    parent: Option<(usize, usize)>,
    modules: &mut Vec<(&'d Definition, Lowered)>,
    instances: &mut Vec<Placed>,
) -> usize {
    let known = modules.iter().position(|(known, _)| std::ptr::eq(known.ports(), definition.ports()));
    let module = known.unwrap_or_else(|| {
        modules.push((definition, Lowered::new(definition)));
        modules.len() - 1
    });
    let (instance, logic) = (instances.len(), definition.logic());
    let counted =
        Counted { path: path.clone(), definition: definition.clone(), parts: logic.map(|_| Census::new()) };
    instances.push(Placed { counted, module, parent, children: Vec::new() });
    for (number, child) in logic.iter().flat_map(|logic| &logic.children).enumerate() {
        let path = path.iter().chain([&child.name]).cloned().collect();
        let child = place(&child.definition, path, Some((instance, number)), modules, instances);
        instances[instance].children.push(child);
    }
    instance
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hdl::{BIT, Module, signed, unsigned};

    #[test]
    fn a_multiply_accumulator_is_counted_part_by_part() {
        let m = Module::new("mac", "");
        let (a, b) = (m.input("a", signed(6)), m.input("b", signed(4)));
        let sum = m.register("sum", signed(12));
        sum.set_when(m.input("enable", BIT), sum + (a * b).resize(12));
        m.output("sum", sum);
        let expected = [
            (Part::FlipFlops, 12),
            (Part::Muxes, 12),
            (Part::MultiplierBits, 24),
            // The lowest bit has no carry in, and is a half adder.
            (Part::AdderBits, 11),
            (Part::Gates, 1),
            (Part::Xors, 1),
        ];
        assert_eq!(census(&m.finish().unwrap())[0].parts, Some(expected.into()));
    }

    #[test]
    fn bits_that_reach_no_output_of_the_top_cost_nothing() {
        let inner = Module::new("inner", "");
        inner.output("late", inner.delay("late", inner.input("early", unsigned(8))));
        let m = Module::new("outer", "");
        let unit = m.instance("unit", &inner.finish().unwrap());
        unit.connect("early", m.delay("first", m.input("data", unsigned(8))));
        m.output("low", unit.output("late").slice(0, 3));
        let counts =
            census(&m.finish().unwrap()).into_iter().map(|counted| counted.parts.unwrap()[&Part::FlipFlops]);
        assert_eq!(Vec::from_iter(counts), [3, 3]);
    }
}
