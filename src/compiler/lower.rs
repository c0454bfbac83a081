//! Turns one node into one instruction: loops, operands and shifts.
//!
//! A *node* is one matrix of results in the graph of a training step. Each result is a sum of terms of `a` and `b`,
//! plus an *addend* such as a bias. A *way* to run a node is how it lies on the array of multipliers, whose columns
//! are *lanes*. A *folded* instruction uses the array's first two rows as one row of twice the lanes. A *line* is the
//! `side` elements that memory gives in one access. A *square* is `side` consecutive lines, starting at a multiple of
//! `side`.

use std::collections::BTreeMap;

use anyhow::Result;

use super::{
    Task,
    allocate::{Home, MemoryMap},
    generation,
    orient::Orientation,
};
use crate::{
    config::{Config, DataFormat, Optimizer},
    error::refuse,
    graph::{self, Addend, Graph, MAX_RATE_EXPONENT, Node, TensorId},
    isa::{AddendMode, ArrayUse, Compute, FixedChip, Loop, Operand, Port, RoundingMode, Term},
    numerics::{GUARD_BITS, MAX_RATE_SHIFT, Rounding, noise},
};

pub struct Lowering<'a> {
    pub graph: &'a Graph,
    pub chip: &'a FixedChip,
    /// Each weight that needs no copy, and the master weight whose top bits it is read from.
    pub(super) aliases: BTreeMap<TensorId, TensorId>,
    /// The lengths of example for which the ways to run a node are compared.
    typical_lengths: Vec<usize>,
    /// The smallest shift that the learning rate can ask for, which is that of the largest rate in the schedule.
    least_rate_shift: i32,
}

impl<'a> Lowering<'a> {
    pub fn new(
        config: &Config,
        graph: &'a Graph,
        chip: &'a FixedChip,
        aliases: BTreeMap<TensorId, TensorId>,
    ) -> Self {
        let train = &config.train;
        let context = graph.positions.end;
        let bias_correction =
            if train.optimizer == Optimizer::Adam { (1.0 - train.beta2).sqrt().recip() } else { 1.0 };
        let exponent = (train.peak_rate() * bias_correction).log2().ceil().max(-64.0) as i32;
        let least_rate_shift = (MAX_RATE_EXPONENT - exponent).clamp(0, MAX_RATE_SHIFT as i32);
        let typical_lengths = match config.data.format {
            DataFormat::Stream => vec![context],
            // Three lengths near half the context, in sixteenths. A single length might happen to fill the lanes
            // exactly, and so hide the cost of padding.
            DataFormat::Lines if chip.lanes > 1 => [6, 7, 9].map(|part| (context * part).div_ceil(16)).into(),
            DataFormat::Lines => vec![context.div_ceil(2)],
        };
        Self { graph, chip, aliases, typical_lengths, least_rate_shift }
    }

    /// The tensor whose lines hold `id`: its master if it is an alias, and otherwise `id` itself.
    pub fn stored_in(&self, id: TensorId) -> TensorId {
        self.aliases.get(&id).copied().unwrap_or(id)
    }

    /// The array's cycles for a typical example.
    pub fn cycles(&self, node: &Node) -> u64 {
        let (_, loops) = self.plan(node);
        self.typical(|length| loops.issue_cycles(self.chip, length))
            .div_ceil(self.typical_lengths.len() as u64)
    }

    /// The sum of a count over the typical lengths.
    pub(super) fn typical(&self, count: impl Fn(usize) -> u64) -> u64 {
        self.typical_lengths.iter().copied().map(count).sum()
    }

    /// The fastest way to run a node, if its tensors can be placed anywhere.
    pub fn plan(&self, node: &Node) -> (Orientation, Compute) {
        self.plan_with(node, |_, _| true)
    }

    /// The fastest way to run a node, among the ways that `suits` accepts.
    pub fn plan_with(
        &self,
        node: &Node,
        suits: impl Fn(Orientation, &Compute) -> bool,
    ) -> (Orientation, Compute) {
        // A way's cost is its cycles, with a penalty for folding, and then a rank that breaks ties.
        let cost = |loops: &Compute| {
            let cycles = self.typical(|length| loops.issue_cycles(self.chip, length));
            match loops.is_folded() {
                // A folded instruction with positions on its rows wastes no row, even in a pass for a single
                // position.
                true if loops.rows.per_token => (cycles, 0),
                // An array of few rows folds its linear layers, whose weights must then lie in the first RAM.
                // Folding a node with a single row of results would put its `b` there too, where it would make
                // those layers wait.
                true if self.graph[node.out].rows.end == 1 && self.chip.rows <= 4 => (3 * cycles, 2),
                // A folded instruction's `b` must lie in the first RAM. If `a` lies there too, each turn of the loops
                // takes two cycles.
                true => (cycles + cycles / 4, 2),
                false => (cycles, 1),
            }
        };
        Orientation::all(node, self.graph, self.chip)
            .filter(|(way, loops)| suits(*way, loops))
            .min_by_key(|(_, loops)| cost(loops))
            .expect("the graph's ops make only nodes that the array can run")
    }

    /// The instruction for a task whose tensors lie as `map` says.
    pub fn lower(&self, task: &Task, map: &MemoryMap) -> Result<Compute> {
        let plan = self.plan_with(&task.node, |way, loops| {
            !loops.is_folded()
                || way.factors(&task.node).is_some_and(|[_, b]| map.homes[b.tensor.0].is_paired)
        });
        self.lower_as(task, plan, |_, id| map.homes[id.0])
    }

    /// The instruction for a task that runs in a given way. `home` says where each operand of the instruction finds
    /// its tensor.
    pub fn lower_as(
        &self,
        task: &Task,
        (orientation, mut instruction): (Orientation, Compute),
        home: impl Fn(Port, TensorId) -> Home,
    ) -> Result<Compute> {
        let graph = self.graph;
        let node = &task.node;
        let mut connect = |port: Port, operand: graph::Operand, is_used: bool| {
            // A coordinate that is always zero is made to follow no loop, which lets a vector start on any line.
            let tensor = &graph[operand.tensor];
            let home = home(port, operand.tensor);
            let follow =
                |axis: Option<_>, size| axis.filter(|_| size > 1).map(|axis| orientation.loop_of(axis));
            instruction.operands[port as usize] = Operand {
                placement: home.placement,
                row: follow(operand.row, tensor.rows.end),
                column: follow(operand.column, tensor.columns.end),
                rams: if is_used { home.rams } else { 0 },
            };
        };
        connect(Port::Out, node.out.each(), true);
        connect(Port::Addend, node.addend.map_or(node.out.each(), Addend::operand), node.addend.is_some());
        if let Some([a, b]) = orientation.factors(node) {
            connect(Port::A, a, true);
            connect(Port::B, b, true);
        }
        if self.chip.machine().streams() {
            instruction.streaming.cuts_out = self.shares_a_line(node);
        }
        self.share_rams(&mut instruction);
        match generation::query_axis(task, graph).map(|axis| orientation.loop_of(axis)) {
            Some(Loop::Row) => instruction.rows.over_queries = true,
            Some(_) => instruction.lanes.over_queries = true,
            None => {}
        }

        instruction.addend_mode = match node.addend {
            Some(Addend::Add(_)) => AddendMode::Add,
            Some(Addend::Mask(_)) => AddendMode::Mask,
            None if self.shares_a_line(node) && !self.chip.machine().streams() => AddendMode::Keep,
            None => AddendMode::None,
        };
        instruction.rounding = match node.rounding {
            Rounding::Floor => RoundingMode::Floor,
            Rounding::Nearest => RoundingMode::Nearest,
            Rounding::Stochastic => RoundingMode::Stochastic,
        };
        instruction.immediate = node.log_offset(graph).map_or(noise::salt(&node.name).into(), i64::from);
        instruction.bits = node.rounded_format(graph).bits;
        instruction.quiet = node.quiet;
        self.align(node, &mut instruction)?;
        Ok(instruction)
    }

    /// Whether the chip can shift the node's sum and addend to its result's binary point.
    pub fn can_align(&self, node: &Node) -> bool {
        self.align(node, &mut self.plan(node).1).is_ok()
    }

    /// Sets the fields that follow from the RAMs in which `a` and `b` lie.
    fn share_rams(&self, instruction: &mut Compute) {
        let [a, b] = [Port::A, Port::B].map(|port| *instruction.operand(port));
        // The values of `a` for the array's rows are read at once. They may go on into the next square, but not
        // into the next RAM. If they might, only the first row of the array is used.
        let can_cross = a.rams.count_ones() <= 1
            && a.rams & !self.chip.crossing_rams() == 0
            && a.placement.pitch >= self.chip.side_bits();
        if instruction.may_cross_squares(self.chip) && !can_cross {
            instruction.array_use = ArrayUse::Lanewise;
        }
        let is_one_read = a == b && (instruction.is_lanewise() || (a.row, a.column) == (None, None));
        instruction.takes_turns = a.rams & b.rams != 0 && !is_one_read;
    }

    /// Whether the node's results share a line with columns that other nodes write, which a PSRAM's burst would
    /// overwrite.
    fn shares_a_line(&self, node: &Node) -> bool {
        let columns = node.columns;
        let side = self.chip.side;
        let ends_inside = !columns.end.is_multiple_of(side) && columns.end < self.graph[node.out].columns.end;
        self.chip.machine().has_planes() && (!columns.start.is_multiple_of(side) || ends_inside)
    }

    /// Sets the shifts that bring the sum and the addend to the result's binary point.
    fn align(&self, node: &Node, instruction: &mut Compute) -> Result<()> {
        let graph = self.graph;
        let chip = self.chip;
        let lift = chip.lift_bits() as i32;
        let left_shift = |fraction: i32| node.rounded_format(graph).fraction + GUARD_BITS as i32 - fraction;
        let too_far = |operand: graph::Operand| -> Result<()> {
            let out = &graph[node.out];
            let operand = &graph[operand.tensor];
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
                operand.format(),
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
            // A shift this long leaves only the sum's sign, so any longer one gives the same result.
            instruction.sum_shift = shift.min(lift + chip.sum_bits() as i32 - 1);
            instruction.by_rate = sum.by_rate;
            instruction.negate = sum.negate;
            if matches!(instruction.term, Term::Gelu | Term::GeluSlope) {
                match graph[sum.b.tensor].format().fraction {
                    fraction @ 0..32 => instruction.gelu_shift = fraction as u32,
                    _ => return too_far(sum.b),
                }
            }
        }
        if let Some(Addend::Add(addend)) = node.addend {
            let format = graph[addend.tensor].format();
            let left = left_shift(format.fraction);
            if left > lift || format.bits as i32 + left > chip.aligned_bits() as i32 {
                return too_far(addend);
            }
            instruction.addend_shift = (lift - left).min(lift + chip.word_bits as i32 - 1) as u32;
        }
        Ok(())
    }
}
