//! Counts what a design is made of, bit by bit, for estimates of its area.
//!
//! Each module is turned into gates on its own. As in synthesis, only the gates that an output of the top
//! depends on are counted.

mod gates;
mod lower;
mod unroll;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) use self::unroll::Logic;
use self::{
    gates::Bit,
    lower::{Crossing, Lowered},
};
use super::{Definition, Direction};

/// The kinds of logic that are counted. Each manufacturing process has a measured area for each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogicPart {
    FlipFlops,
    Latches,
    ClockGates,
    /// AND and OR, with two inputs.
    Gates,
    Xors,
    AdderBits,
    /// A multiplier counts as the product of its two widths.
    MultiplierBits,
    /// This kind and the next three are all two-way multiplexers. They are counted apart because synthesis
    /// packs them into cells differently in a selector, a shifter and a table.
    Muxes,
    SelectorMuxes,
    ShifterMuxes,
    TableMuxes,
}

/// How many parts there are of each kind.
pub type Census = BTreeMap<LogicPart, u64>;

/// One instance in the hierarchy.
pub struct Counted {
    /// The instance's hierarchical name. It is empty for the top.
    pub path: Vec<String>,
    pub definition: Definition,
    /// The instance's own parts, without those of its children. A hand-written module has `None`.
    pub parts: Option<Census>,
    /// The bits of the two factors of each of its own multipliers.
    pub multipliers: Vec<[u32; 2]>,
}

/// An instance, with its links to the rest of the hierarchy.
struct Placed {
    counted: Counted,
    /// An index into the list of modules that have been lowered, which is turned into gates.
    module: usize,
    /// The parent instance, and this one's place among its children.
    parent: Option<(usize, usize)>,
    children: Vec<usize>,
}

/// Counts the parts of every instance, by a search from the top's outputs back through all gates.
pub fn census(top: &Definition) -> Vec<Counted> {
    let mut modules = Vec::new();
    let mut instances = Vec::new();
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
            (Some(&Crossing { child: Some(child), port, position }), _) => {
                let child = placed.children[child];
                pending.push((child, modules[instances[child].module].1.ports[port][position]));
            }
            (Some(&Crossing { child: None, port, position }), Some((parent, child))) => {
                let connection = &modules[instances[parent].module].1.connections[child][port];
                pending.extend(connection.get(position).map(|&bit| (parent, bit)));
            }
            _ => {}
        }
        instances[instance].counted.multipliers.extend(gate.factor_bits);
        if let (Some((part, count)), Some(parts)) = (gate.cost, &mut instances[instance].counted.parts) {
            *parts.entry(part).or_default() += u64::from(count);
        }
    }
    instances.into_iter().map(|placed| placed.counted).collect()
}

/// Adds an instance and the instances inside it to `instances`, and returns its index. A module is lowered
/// only once, however many instances it has.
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
    let instance = instances.len();
    let logic = definition.logic();
    let counted = Counted {
        path: path.clone(),
        definition: definition.clone(),
        parts: logic.map(|_| Census::new()),
        multipliers: Vec::new(),
    };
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
        let a = m.input("a", signed(6));
        let b = m.input("b", signed(4));
        let sum = m.register("sum", signed(12));
        sum.set_when(m.input("enable", BIT), sum + (a * b).resize(12));
        m.output("sum", sum);
        let expected = [
            (LogicPart::FlipFlops, 12),
            (LogicPart::Muxes, 12),
            (LogicPart::MultiplierBits, 24),
            // The lowest bit has no carry in, and is a half adder.
            (LogicPart::AdderBits, 11),
            (LogicPart::Gates, 1),
            (LogicPart::Xors, 1),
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
        let counts = census(&m.finish().unwrap())
            .into_iter()
            .map(|counted| counted.parts.unwrap()[&LogicPart::FlipFlops]);
        assert_eq!(Vec::from_iter(counts), [3, 3]);
    }
}
