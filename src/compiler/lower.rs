//! Turns one node into one instruction: loops, operands and shifts.

use anyhow::Result;

use super::{
    allocate::MemoryMap,
    orient::{Orientation, issue_cycles},
};
use crate::{
    config::{Config, Optimizer},
    error::refuse,
    graph::{self, Addend, Graph, MAX_RATE_EXPONENT, Node, Power},
    isa::{AddendMode, Chip, Finish, Instruction, Operand, Port, RoundingMode, Term},
    numerics::{GUARD_BITS, MAX_RATE_SHIFT, Rounding, noise},
};

pub struct Lowering<'a> {
    pub graph: &'a Graph,
    pub chip: &'a Chip,
    typical_length: usize,
    /// The least shift that the schedule can ask for.
    least_rate_shift: i32,
}

impl<'a> Lowering<'a> {
    pub fn new(config: &Config, graph: &'a Graph, chip: &'a Chip, typical_length: usize) -> Self {
        let train = &config.train;
        let bias_correction =
            if train.optimizer == Optimizer::Adam { (1.0 - train.beta2).sqrt().recip() } else { 1.0 };
        let exponent = (train.learning_rate * bias_correction).log2().ceil().max(-64.0) as i32;
        let least_rate_shift = (MAX_RATE_EXPONENT - exponent).clamp(0, MAX_RATE_SHIFT as i32);
        Self { graph, chip, typical_length, least_rate_shift }
    }

    /// The array's cycles for a typical example.
    pub fn cycles(&self, node: &Node) -> u64 {
        let (_, loops) = Orientation::best(node, self.graph, self.chip, self.typical_length);
        issue_cycles(&loops, self.chip, self.typical_length)
    }

    pub fn lower(&self, node: &Node, map: &MemoryMap) -> Result<Instruction> {
        let graph = self.graph;
        let (orientation, mut instruction) = Orientation::best(node, graph, self.chip, self.typical_length);
        let mut connect = |port: Port, operand: graph::Operand| {
            // A coordinate that is always zero follows no loop, which lets a vector start on any line.
            let tensor = &graph[operand.tensor];
            let follow =
                |axis: Option<_>, size| axis.filter(|_| size > 1).map(|axis| orientation.loop_of(axis));
            instruction.operands[port as usize] = Operand {
                placement: map.placements[operand.tensor.0],
                row: follow(operand.row, tensor.rows.end),
                column: follow(operand.column, tensor.columns.end),
            };
        };
        connect(Port::Out, node.out.each());
        connect(Port::Addend, node.addend.map_or(node.out.each(), Addend::operand));
        if let Some(sum) = node.sum {
            let (a, b) = if orientation.swapped { (sum.b, sum.a) } else { (sum.a, sum.b) };
            connect(Port::A, a);
            connect(Port::B, b);
        }

        instruction.addend_mode = match node.addend {
            Some(Addend::Add(_)) => AddendMode::Add,
            Some(Addend::Mask(_)) => AddendMode::Mask,
            None if self.shares_a_line(node) => AddendMode::Keep,
            None => AddendMode::None,
        };
        instruction.rounding = match node.rounding {
            Rounding::Floor => RoundingMode::Floor,
            Rounding::Nearest => RoundingMode::Nearest,
            Rounding::Stochastic => RoundingMode::Stochastic,
        };
        instruction.finish = match node.finish {
            graph::Finish::Plain => Finish::Plain,
            graph::Finish::Relu => Finish::Relu,
            graph::Finish::Log { power: Power::One, .. } => Finish::Log,
            graph::Finish::Log { .. } => Finish::HalfLog,
        };
        instruction.immediate = node.log_offset(graph).map_or(noise::salt(&node.name).into(), i64::from);
        instruction.bits = node.rounded_format(graph).bits;
        instruction.quiet = node.quiet;
        self.align(node, &mut instruction)?;
        Ok(instruction)
    }

    /// Whether the chip can shift the node's sum and addend to its result's binary point.
    pub fn can_align(&self, node: &Node) -> bool {
        let (_, mut instruction) = Orientation::best(node, self.graph, self.chip, self.typical_length);
        self.align(node, &mut instruction).is_ok()
    }

    /// Whether a burst would overwrite columns that other nodes write.
    fn shares_a_line(&self, node: &Node) -> bool {
        let (columns, side) = (node.columns, self.chip.side);
        let ends_inside = columns.end % side != 0 && columns.end < self.graph[node.out].columns.end;
        self.chip.options.has_planes && (columns.start % side != 0 || ends_inside)
    }

    /// Sets the shifts that bring the sum and the addend to the result's binary point.
    fn align(&self, node: &Node, instruction: &mut Instruction) -> Result<()> {
        let (graph, chip) = (self.graph, self.chip);
        let lift = chip.lift_bits() as i32;
        let left_shift = |fraction: i32| node.rounded_format(graph).fraction + GUARD_BITS as i32 - fraction;
        let too_far = |operand: graph::Operand| -> Result<()> {
            let (out, operand) = (&graph[node.out], &graph[operand.tensor]);
            let fix = match out.class == operand.class {
                true => format!("move the binary point of numerics.{}", out.class),
                false => format!("bring numerics.{} and numerics.{} closer", out.class, operand.class),
            };
            refuse!(
                "the binary points of {} ({}) and {} ({}) are further apart than the chip can shift: {fix}, \
                 or set numerics.bits={} for automatic points",
                out.name,
                node.rounded_format(graph),
                operand.name,
                operand.format,
                chip.operand_bits,
            )
        };
        if let Some(sum) = node.sum {
            let (rate, least_rate_shift) =
                if sum.by_rate { (MAX_RATE_EXPONENT, self.least_rate_shift) } else { (0, 0) };
            let shift = lift - left_shift(sum.fraction(graph) - rate);
            if shift + least_rate_shift < 0 {
                return too_far(sum.b);
            }
            // Any longer shift leaves only the sign as well.
            instruction.sum_shift = shift.min(lift + chip.sum_bits() as i32 - 1);
            instruction.by_rate = sum.by_rate;
            instruction.negate = sum.negate;
            if matches!(instruction.term, Term::Gelu | Term::GeluSlope) {
                match graph[sum.b.tensor].format.fraction {
                    fraction @ 0..32 => instruction.gelu_shift = fraction as u32,
                    _ => return too_far(sum.b),
                }
            }
        }
        if let Some(Addend::Add(addend)) = node.addend {
            let format = graph[addend.tensor].format;
            let left = left_shift(format.fraction);
            if left > lift || format.bits as i32 + left > chip.aligned_bits() as i32 {
                return too_far(addend);
            }
            instruction.addend_shift = (lift - left).min(lift + chip.word_bits as i32 - 1) as u32;
        }
        Ok(())
    }
}
