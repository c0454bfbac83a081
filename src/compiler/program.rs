//! The finished program: the graph's sections, and the instructions that loop over them.
//!
//! A training step has four *sections*: a prologue, each example's forward and backward passes, and an epilogue. A
//! *task* is a node of the training step's graph, or a part of one, that is to become an instruction. Each example
//! lies in a *slot*, which is a few *lines* of the chip's memory. A *capture* is an instruction that loads a number
//! of the current example, such as its length, into a register. While it generates text, the host may ask for a
//! forward pass for the *newest position*, the last token, alone.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Task, allocate::MemoryMap, lower::Lowering};
use crate::{
    data::Example,
    graph::{Graph, Node, TensorId},
    isa::{
        AddendMode, AddressMap, ArrayUse, Capture, CausalMask, Compute, FixedChip, Instruction, Loop,
        Operand, Placement, Port, SlotLine, Term,
    },
    numerics::GUARD_BITS,
};

/// The registers that are captured at the start of each example, with the line of the slot that each comes from.
/// The length comes first, so that it is ready when the first instruction of the forward pass is accepted.
const CAPTURES: [(Capture, SlotLine); 3] = [
    (Capture::LastPosition, SlotLine::LastPosition),
    (Capture::Key, SlotLine::Key),
    (Capture::Control, SlotLine::Control),
];

/// The instructions that every program has besides its tasks: the check of the ID, the captures, and the ends of the
/// forward pass, of an example and of a step.
const CONTROL_INSTRUCTIONS: usize = 1 + CAPTURES.len() + 3;

/// The length of the program that [`assemble`] makes of `tasks`.
pub fn instruction_count(tasks: &[Task], chip: &FixedChip) -> usize {
    tasks.len() + CONTROL_INSTRUCTIONS + usize::from(may_skip_prologue(tasks, chip))
}

/// Whether the program gets an instruction that skips the prologue in a pass for the newest position. It only saves
/// time, so it is left out if the chip has no room for it.
fn may_skip_prologue(tasks: &[Task], chip: &FixedChip) -> bool {
    let has_room = tasks.len() + CONTROL_INSTRUCTIONS < chip.instructions;
    has_room && tasks.iter().any(|task| task.section == Section::Prologue)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Section {
    Prologue,
    Forward,
    Backward,
    Epilogue,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Prologue, Self::Forward, Self::Backward, Self::Epilogue];

    pub fn nodes(self, graph: &Graph) -> &[Node] {
        match self {
            Self::Prologue => &graph.prologue,
            Self::Forward => &graph.forward,
            Self::Backward => &graph.backward,
            Self::Epilogue => &graph.epilogue,
        }
    }
}

/// The place of a node in the graph. Places are ordered as the graph runs its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub section: Section,
    pub index: usize,
}

impl NodeId {
    pub fn node(self, graph: &Graph) -> &Node {
        &self.section.nodes(graph)[self.index]
    }
}

/// One instruction of a program, with where it came from.
#[derive(Clone, Debug)]
pub struct Entry {
    pub instruction: Instruction,
    /// `Forward` and `Backward` run for each example, and the other sections once a step. The check of the ID and the
    /// skip of the prologue count as prologue, but run only once each time that the host starts the chip.
    pub section: Section,
    /// The node that the instruction computes, in whole or in part. Control instructions and captures have none.
    pub source: Option<NodeId>,
}

impl Entry {
    pub fn control(section: Section, instruction: Instruction) -> Self {
        Self { instruction, section, source: None }
    }

    /// The row and column of each result that the instruction writes for `example`.
    pub fn results(&self, example: &Example) -> impl Iterator<Item = (usize, usize)> + use<> {
        let length = example.length();
        let writer = self.instruction.compute();
        let instruction = writer.copied().unwrap_or_default();
        let indices = move |axis: Loop| {
            let range = instruction.range(axis);
            range.start..=if range.per_token { range.last.min(length - 1) } else { range.last }
        };
        let is_visible = move |&(row, lane): &(usize, usize)| match instruction.causal {
            CausalMask::FromLane(Loop::Row) => row >= lane,
            CausalMask::UpToLane(Loop::Row) => row <= lane,
            _ => true,
        };
        let rows: BTreeSet<usize> = match instruction.term {
            _ if writer.is_none() => BTreeSet::new(),
            Term::OneHotRow if instruction.lookup => {
                example.tokens.iter().map(|&token| token as usize).collect()
            }
            _ => indices(Loop::Row).collect(),
        };
        let points = rows.into_iter().flat_map(move |row| indices(Loop::Lane).map(move |lane| (row, lane)));
        points.filter(is_visible).map(move |(row, lane)| {
            let coordinate = |axis| {
                if axis == Some(Loop::Row) {
                    row
                } else if axis == Some(Loop::Lane) {
                    lane
                } else {
                    0
                }
            };
            let out = instruction.operand(Port::Out);
            (coordinate(out.row), coordinate(out.column))
        })
    }
}

#[derive(Clone, Debug)]
pub struct FixedProgram {
    pub chip: FixedChip,
    pub entries: Vec<Entry>,
    pub(super) map: MemoryMap,
    pub addresses: AddressMap,
}

impl FixedProgram {
    pub fn new(addresses: AddressMap, chip: FixedChip, mut entries: Vec<Entry>, map: MemoryMap) -> Self {
        // The chip's ID is a hash of its sizes, so it is known only once the memory is sized.
        entries[0].instruction = Instruction::CheckId(chip.id());
        Self { addresses, chip, entries, map }
    }

    pub fn placement(&self, tensor: TensorId) -> Placement {
        self.map.homes[tensor.0].placement
    }

    /// The entries that run in every step.
    pub fn step_entries(&self) -> &[Entry] {
        let end_of_step = self.entries.last().expect("a program ends its step");
        &self.entries[end_of_step.instruction.jump_target().expect("the end of a step is a jump")..]
    }

    /// A line of the current example's slot.
    pub fn slot_line(&self, line: SlotLine) -> Placement {
        self.map.slot_line(line)
    }

    /// The array's cycles for an example of `length` tokens, not counting any waits.
    pub fn issue_cycles(&self, length: usize) -> u64 {
        let computes = self.entries.iter().filter_map(|entry| entry.instruction.compute());
        computes.map(|compute| compute.issue_cycles(&self.chip, length)).sum()
    }

    /// The memory that the model needs on this chip.
    pub fn memory_bytes(&self) -> usize {
        self.chip.bytes_of(self.map.lines)
    }

    /// The part of [`Self::memory_bytes`] that activations and their gradients take.
    pub fn activation_bytes(&self) -> usize {
        self.chip.bytes_of(self.map.temporary_lines)
    }
}

/// Lowers the tasks, and puts the control instructions and the captures between them.
pub fn assemble(tasks: &[Task], lowering: &Lowering, map: &MemoryMap) -> Result<Vec<Entry>> {
    let control = Entry::control;
    let mut entries = vec![control(Section::Prologue, Instruction::CheckId(lowering.chip.id()))];
    let chip = lowering.chip;
    if may_skip_prologue(tasks, chip) {
        let prologue = tasks.iter().filter(|task| task.section == Section::Prologue).count();
        entries.push(control(
            Section::Prologue,
            Instruction::SkipPrologue { target: entries.len() + 1 + prologue },
        ));
    }
    let step_start = entries.len();
    let mut example_start = 0;
    for section in Section::ALL {
        if section == Section::Forward {
            example_start = entries.len();
            entries.extend(CAPTURES.map(|(register, line)| {
                let instruction = capture(register, map.slot_line(line), map.queue.rams, chip);
                Entry { instruction: Instruction::Compute(instruction), section, source: None }
            }));
        }
        let section_start = entries.len();
        for (time, task) in tasks.iter().enumerate().filter(|(_, task)| task.section == section) {
            let mut instruction = lowering.lower(task, map)?;
            // The first instruction of the prologue follows a jump, and that of the forward pass follows the
            // captures. Both must wait for all that came before.
            let is_first =
                matches!(section, Section::Prologue | Section::Forward) && entries.len() == section_start;
            instruction.wait = if is_first { 1 } else { lowering.wait(&task.node, &tasks[..time], 0) };
            entries.push(Entry {
                instruction: Instruction::Compute(instruction),
                section,
                source: Some(task.source),
            });
        }
        entries.extend(match section {
            Section::Prologue => None,
            Section::Forward => Some(control(section, Instruction::EndForward)),
            Section::Backward => Some(control(section, Instruction::EndExample { target: example_start })),
            Section::Epilogue => Some(control(section, Instruction::EndStep { target: step_start })),
        });
    }
    Ok(entries)
}

/// An instruction that copies a number of the example's slot onto itself. The sequencer takes the number into a
/// register as it is written.
fn capture(capture: Capture, placement: Placement, rams: u32, chip: &FixedChip) -> Compute {
    Compute {
        capture,
        operands: [0, 0, rams, rams].map(|rams| Operand { placement, row: None, column: None, rams }),
        addend_mode: AddendMode::Add,
        addend_shift: chip.lift_bits() - GUARD_BITS,
        bits: chip.word_bits,
        array_use: ArrayUse::Lanewise,
        wait: Instruction::MAX_WAIT,
        ..Compute::default()
    }
}
