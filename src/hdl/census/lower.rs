//! Turns one module's expressions into one-bit gates.
//!
//! The gates are only counted, for an estimate of area. A *node* is a port, wire, register or expression of
//! the module's netlist. A *child* is an instance inside the module.

use std::collections::{BTreeSet, HashMap};

use super::{
    Logic, LogicPart,
    gates::{Bit, Gates, HIGH, LOW},
};
use crate::hdl::{
    Definition, Direction,
    netlist::{Binary, Id, Op, RESET, Shift, Unary},
};

/// A shifter's stage beyond this one moves every bit out of any real signal. The limit keeps its distance
/// from overflowing.
const LONGEST_SHIFT_STAGE: usize = 30;

/// One module as gates, without its children.
pub(super) struct Lowered {
    pub gates: Gates,
    /// The bits at each port.
    pub ports: Vec<Vec<Bit>>,
    /// The bits at each input of each child.
    pub connections: Vec<Vec<Vec<Bit>>>,
    /// Where each bit comes from that is driven outside this module.
    pub crossings: HashMap<Bit, Crossing>,
    /// The bits of each node that has been lowered.
    nodes: HashMap<Id, Vec<Bit>>,
}

/// One bit of a port through which a value enters the module.
#[derive(Clone, Copy)]
pub(super) struct Crossing {
    /// The child that has the port as an output. With `None`, the port is one of the module's own inputs.
    pub child: Option<usize>,
    pub port: usize,
    pub position: usize,
}

impl Lowered {
    pub fn new(definition: &Definition) -> Self {
        let mut module = Self {
            gates: Gates::new(),
            ports: Vec::new(),
            connections: Vec::new(),
            crossings: HashMap::new(),
            nodes: HashMap::new(),
        };
        for (number, port) in definition.ports().iter().enumerate() {
            let is_input = port.direction == Direction::Input;
            let bits = module.crossing(None, number, if is_input { port.ty.bits() } else { 0 });
            module.ports.push(bits);
        }
        match definition.logic() {
            Some(logic) => module.lower(logic),
            None => module.join_ports(definition),
        }
        module
    }

    /// A hand-written module's logic is unknown, so each of its outputs is taken to depend on all of its
    /// inputs.
    fn join_ports(&mut self, definition: &Definition) {
        let inputs = self.gates.add(None, self.ports.concat());
        for (port, bits) in definition.ports().iter().zip(&mut self.ports) {
            bits.resize(port.ty.bits() as usize, inputs);
        }
    }

    fn lower(&mut self, logic: &Logic) {
        let inputs = logic.ports.iter().copied().zip(self.ports.clone());
        self.nodes.extend(inputs.filter(|(_, bits)| !bits.is_empty()));
        self.ports = logic.ports.iter().map(|&id| self.bits(logic, id)).collect();
        for child in &logic.children {
            let bits = |id: &Option<Id>| id.map(|id| self.bits(logic, id)).unwrap_or_default();
            let connections = child.connections.iter().map(bits).collect();
            self.connections.push(connections);
        }
        for (id, (op, _)) in logic.nodes.iter().enumerate() {
            let Op::Register { reset } = *op else { continue };
            let register = self.bits(logic, id);
            let mut next = register.clone();
            for update in logic.updates.iter().filter(|update| update.register == id) {
                let condition = update.condition.map_or(HIGH, |condition| self.bits(logic, condition)[0]);
                let value = self.bits(logic, update.value);
                next = self.mux(LogicPart::Muxes, condition, &value, &next);
            }
            if let Some(value) = reset {
                let condition = self.bits(logic, RESET)[0];
                next = self.mux(LogicPart::Muxes, condition, &constant(value, next.len()), &next);
            }
            register.into_iter().zip(next).for_each(|(bit, input)| self.gates.connect(bit, input));
        }
    }

    fn crossing(&mut self, child: Option<usize>, port: usize, width: u32) -> Vec<Bit> {
        let bits: Vec<Bit> = (0..width).map(|_| self.gates.add(None, Vec::new())).collect();
        self.crossings.extend(
            bits.iter().enumerate().map(|(position, &bit)| (bit, Crossing { child, port, position })),
        );
        bits
    }

    /// A node's bits, the lowest first.
    fn bits(&mut self, logic: &Logic, id: Id) -> Vec<Bit> {
        if let Some(bits) = self.nodes.get(&id) {
            return bits.clone();
        }
        let (op, ty) = &logic.nodes[id];
        let width = ty.bits() as usize;
        let operands: Vec<Vec<Bit>> = op.operands().into_iter().map(|id| self.bits(logic, id)).collect();
        let mut bits = match *op {
            Op::Input | Op::Register { .. } => {
                let cost = (*op != Op::Input).then_some((LogicPart::FlipFlops, 1));
                (0..width).map(|_| self.gates.add(cost, Vec::new())).collect()
            }
            Op::InstanceOutput { instance, port } => self.crossing(Some(instance), port, ty.bits()),
            Op::Constant(value) | Op::Parameter(_, value) => constant(value, width),
            Op::Wire { .. } | Op::Cast(_) => operands.concat(),
            // An `Element` reads the array's choices directly, so the array has no bits of its own.
            Op::Array(_) => Vec::new(),
            Op::Concat(_) => operands.into_iter().rev().flatten().collect(),
            Op::Repeat(_, count) => operands[0].repeat(count as usize),
            Op::Slice { low, .. } | Op::Field { low, .. } => operands[0][low as usize..].to_vec(),
            Op::Unary(operator, _) => self.unary(operator, &operands[0], width),
            Op::Binary(operator, ..) => self.binary(operator, &operands[0], &operands[1], width),
            Op::Mux { .. } => self.mux(LogicPart::Muxes, operands[0][0], &operands[1], &operands[2]),
            Op::ShiftByConstant(direction, _, distance) => {
                shifted(&operands[0], direction, distance as usize, ty.is_signed())
            }
            Op::ShiftBySignal(direction, ..) => {
                operands[1].iter().enumerate().fold(operands[0].clone(), |bits, (stage, &condition)| {
                    let moved =
                        shifted(&bits, direction, 1 << stage.min(LONGEST_SHIFT_STAGE), ty.is_signed());
                    self.mux(LogicPart::ShifterMuxes, condition, &moved, &bits)
                })
            }
            Op::Element { array, .. } => {
                let choices =
                    logic.nodes[array].0.operands().into_iter().map(|id| self.bits(logic, id)).collect();
                self.select(LogicPart::SelectorMuxes, &operands[1], choices, width)
            }
            Op::Case { .. } => {
                // The operands are the subject, the default, and then each arm's label and value.
                let mut choices = vec![operands[1].clone(); 1 << operands[0].len()];
                for arm in operands[2..].chunks(2) {
                    choices[arm[0].iter().rev().fold(0, |label, &bit| 2 * label + bit as usize)] =
                        arm[1].clone();
                }
                self.select(LogicPart::SelectorMuxes, &operands[0], choices, width)
            }
            Op::LoopIndex(_) | Op::Part { .. } | Op::Gather { .. } | Op::LoopArray { .. } => {
                unreachable!("loops are written out")
            }
            Op::Lookup { ref entries, .. } => {
                let choices = entries.iter().map(|&entry| constant(entry.into(), width)).collect();
                self.select(LogicPart::TableMuxes, &operands[0], choices, width)
            }
        };
        bits.resize(width, LOW);
        self.nodes.insert(id, bits.clone());
        bits
    }

    fn unary(&mut self, operator: Unary, bits: &[Bit], width: usize) -> Vec<Bit> {
        match operator {
            Unary::CountOnes => bits
                .iter()
                .fold(constant(0, width), |count, &bit| self.gates.sum(&count, &constant(0, width), bit)),
            Unary::Not => inverted(bits),
            Unary::Negate => self.gates.sum(&inverted(bits), &constant(0, bits.len()), HIGH),
            Unary::Parity => vec![bits.iter().fold(LOW, |odd, &bit| self.gates.xor(odd, bit))],
            Unary::All => vec![self.gates.all_of(bits.to_vec())],
            Unary::Any => vec![self.gates.all_of(inverted(bits)) ^ 1],
        }
    }

    fn binary(&mut self, operator: Binary, a: &[Bit], b: &[Bit], width: usize) -> Vec<Bit> {
        let gates = &mut self.gates;
        let pairs = a.iter().copied().zip(b.iter().copied());
        match operator {
            Binary::Add => gates.sum(a, b, LOW),
            Binary::Subtract => gates.sum(a, &inverted(b), HIGH),
            Binary::And => pairs.map(|(a, b)| gates.and(a, b)).collect(),
            Binary::Or => pairs.map(|(a, b)| gates.or(a, b)).collect(),
            Binary::Xor => pairs.map(|(a, b)| gates.xor(a, b)).collect(),
            Binary::Equal => vec![gates.differs(a, b) ^ 1],
            Binary::NotEqual => vec![gates.differs(a, b)],
            Binary::Less => vec![gates.less(a, b)],
            Binary::Greater => vec![gates.less(b, a)],
            Binary::GreaterOrEqual => vec![gates.less(a, b) ^ 1],
            Binary::LessOrEqual => vec![gates.less(b, a) ^ 1],
            Binary::Multiply => {
                // Zeros and the copies of a sign bit add no partial products.
                let distinct =
                    |bits: &[Bit]| BTreeSet::from_iter(bits.iter().filter(|&&bit| bit != LOW)).len() as u32;
                let product = gates.multiplier([distinct(a), distinct(b)], [a, b].concat());
                (0..width).map(|_| gates.add(None, vec![product])).collect()
            }
        }
    }

    fn mux(&mut self, part: LogicPart, condition: Bit, if_true: &[Bit], if_false: &[Bit]) -> Vec<Bit> {
        if_true.iter().zip(if_false).map(|(&a, &b)| self.gates.mux(part, condition, a, b)).collect()
    }

    fn select(&mut self, part: LogicPart, index: &[Bit], choices: Vec<Vec<Bit>>, width: usize) -> Vec<Bit> {
        let column = |position: usize| choices.iter().map(|choice| choice[position]).collect();
        (0..width).map(|position| self.gates.select(part, index, column(position))).collect()
    }
}

fn constant(value: i128, width: usize) -> Vec<Bit> {
    (0..width).map(|position| (value >> position.min(127) & 1) as Bit).collect()
}

fn inverted(bits: &[Bit]) -> Vec<Bit> {
    bits.iter().map(|bit| bit ^ 1).collect()
}

fn shifted(bits: &[Bit], direction: Shift, distance: usize, is_signed: bool) -> Vec<Bit> {
    let fill = if is_signed { bits[bits.len() - 1] } else { LOW };
    let bit = |position: usize| match direction {
        Shift::Left => position.checked_sub(distance).map_or(LOW, |source| bits[source]),
        Shift::Right => bits.get(position + distance).copied().unwrap_or(fill),
    };
    (0..bits.len()).map(bit).collect()
}
