//! Prints the program and its memory map, for people to read.

use std::fmt::Write;

use super::{Entry, FixedProgram};
use crate::{
    graph::{Graph, Role},
    isa::{
        AddendMode, Capture, CausalMask, Compute, Finish, Half, Instruction, Loop, Pairing, Placement, Port,
        Term,
    },
};

impl FixedProgram {
    pub fn listing(&self, graph: &Graph) -> String {
        let mut text = format!(
            "# The program for chip {:04x}. i runs along the array's rows, j along its lanes, k is summed over.\n\
             # T is the example's length. @N is the matrix at line N, and @slot+N one in the current example.\n",
            self.chip.id()
        );
        let mut section = None;
        for (address, entry) in self.entries.iter().enumerate() {
            if section.replace(entry.section) != Some(entry.section) {
                let _ = writeln!(text, "\n# {:?}", entry.section);
            }
            let _ = writeln!(text, "{address:5}  {:<56} {}", entry.name(graph), describe(&entry.instruction));
        }
        text
    }

    pub fn memory_map(&self, graph: &Graph) -> String {
        let chip = &self.chip;
        let mut text = format!(
            "# {} bytes in all, of which activations take {}. The program is at host address {:#x}.\n\
             # A line has {side} elements. Element [r, c] is in line: line + r + (c / {side}) * pitch.\n\
             # Temporaries share lines. Inputs are given for the queue's first slot.\n\n\
             {:<56} {:<10} {:>11} {:>8} {:>11} {:>6} {:>10}\n",
            self.memory_bytes(),
            self.activation_bytes(),
            self.addresses.program,
            "tensor",
            "role",
            "shape",
            "format",
            "line",
            "pitch",
            "address",
            side = chip.side,
        );
        for id in graph.ids() {
            let tensor = &graph[id];
            let placement = self.placement(id);
            // Attention scores that are recomputed in chunks are never stored whole.
            if placement.pitch == 0 {
                continue;
            }
            let role = match tensor.role {
                Role::Parameter(_) => "weight",
                Role::OptimizerState => "optimizer",
                Role::Step => "step",
                Role::Temporary | Role::Scores => "temporary",
                Role::Input(_) => "input",
                Role::Constant(_) | Role::Pattern(_) => "constant",
                Role::Frozen => "frozen",
            };
            let bytes = self.addresses.element_bytes(chip.element_index(placement, 0, 0), placement.wide);
            let address = bytes.map(|(address, _)| address).min().unwrap_or(0);
            let shape = format!("{} x {}", tensor.rows.end, tensor.columns.end);
            let _ = writeln!(
                text,
                "{:<56} {role:<10} {shape:>11} {:>8} {:>11} {:>6} {address:>#10x}",
                tensor.name,
                tensor.format(),
                format!("{}{}", placement.line, half(placement)),
                1 << placement.pitch
            );
        }
        text
    }
}

impl Entry {
    /// The name of the node of the graph that the entry computes. An entry with no node is named after what it does.
    pub fn name(&self, graph: &Graph) -> String {
        match (self.source, self.instruction) {
            (Some(source), _) => source.node(graph).name.clone(),
            (None, Instruction::Compute(compute)) if compute.capture != Capture::None => {
                format!("Capture{:?}", compute.capture)
            }
            (None, instruction) => format!("{:?}", instruction.opcode()),
        }
    }
}

fn half(placement: Placement) -> &'static str {
    match placement.half {
        Half::Both => "",
        Half::Low => ".low",
        Half::High => ".high",
    }
}

fn index_name(axis: Loop) -> &'static str {
    match axis {
        Loop::Row => "i",
        Loop::Lane => "j",
        Loop::Depth => "k",
    }
}

fn describe(instruction: &Instruction) -> String {
    match instruction {
        Instruction::Compute(compute) => describe_compute(compute),
        Instruction::CheckId(id) => format!("{id:04x}"),
        Instruction::SkipPrologue { target } => format!("go to {target} if newest only"),
        Instruction::EndForward => "halt if forward only".into(),
        Instruction::EndExample { target } | Instruction::EndStep { target } => {
            format!("repeat from {target}")
        }
    }
}

fn describe_compute(instruction: &Compute) -> String {
    let [a, b, addend, out] = Port::ALL.map(|port| {
        let operand = instruction.operand(port);
        let indices: Vec<_> = [operand.row, operand.column].into_iter().flatten().map(index_name).collect();
        let slot = if operand.placement.queued { "slot+" } else { "" };
        format!("@{slot}{}{}[{}]", operand.placement.line, half(operand.placement), indices.join(","))
    });
    let (a, b) = match instruction.streaming.pairing {
        Pairing::Plain => (&a, &b),
        Pairing::Exchanged => (&b, &a),
        Pairing::Squared => (&b, &b),
    };
    let is_cut = |port| instruction.streaming.cuts(port);
    let term = match instruction.term {
        Term::Zero => "0".into(),
        Term::Product => format!("{a} * {b}"),
        Term::Max => format!("max({a} * {b})"),
        Term::OneHotRow => format!("({a} == i) * {b}"),
        Term::OneHotDepth => format!("({a} == k) * {b}"),
        Term::Scale => format!("{a} * 2^{b}"),
        Term::Exp => format!("2^({a} + {b})"),
        Term::Gelu => format!("{a} * gelu_gate({b})"),
        Term::GeluSlope => format!("{a} * gelu_slope({b})"),
    };
    let sign = if instruction.negate { "-" } else { "" };
    let rate = if instruction.by_rate { " * rate" } else { "" };
    let total = match instruction.addend_mode {
        AddendMode::Add => format!("{sign}{term}{rate} + {addend}"),
        AddendMode::Mask => format!("{sign}{term}{rate} where {addend} != 0"),
        AddendMode::None | AddendMode::Keep => format!("{sign}{term}{rate}"),
    };
    let result = match instruction.finish {
        Finish::Plain => total,
        Finish::Relu => format!("relu({total})"),
        Finish::Log => format!("-log2({total})"),
        Finish::HalfLog => format!("-log2(sqrt({total}))"),
    };

    let mut loops = Vec::new();
    for axis in Loop::ALL.into_iter().filter(|&axis| instruction.range(axis).last > 0) {
        let range = instruction.range(axis);
        let end =
            if range.per_token { format!("min(T,{})", range.last + 1) } else { (range.last + 1).to_string() };
        loops.push(format!("{} in {}..{end}", index_name(axis), range.start));
    }
    let relation = if matches!(instruction.causal, CausalMask::FromLane(_)) { ">=" } else { "<=" };
    loops.extend(instruction.causal.axis().map(|axis| format!("{} {relation} j", index_name(axis))));
    let modes = [
        (instruction.is_folded(), "folded"),
        (instruction.lookup, "by lookup"),
        (instruction.takes_turns, "in turns"),
        (is_cut(Port::B) || is_cut(Port::Addend), "read byte by byte"),
        (is_cut(Port::Out), "stored line by line"),
    ];
    loops.extend(modes.into_iter().filter(|&(is_set, _)| is_set).map(|(_, name)| name.into()));
    loops.push(format!("{:?} to {} bits", instruction.rounding, instruction.bits).to_lowercase());
    format!("{out} = {result}; {}", loops.join(", "))
}
