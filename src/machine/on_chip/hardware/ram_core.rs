//! The parameters of the units around on-chip RAM, which three kinds of machine share.
//!
//! Those are the machines in `sram`, `macros` and `axi`. A *line* is the words that memory gives in one
//! access, and a *word* is the widest value that it holds. The *addend* is what an instruction adds to its
//! sums, such as a bias.

use std::ops::Deref;

use crate::{
    isa::{Chip, Core, Machine},
    process::{self, Process},
};

/// The walker, the drain, the address generators and the banks take this, and cannot reach the kind of
/// machine from it. It dereferences to the chip's [`Core`].
pub struct RamCore {
    core: Core,
    /// The lines of each RAM, in the order of their addresses.
    pub rams: Vec<usize>,
    /// Each RAM either reads or writes in a cycle.
    pub single_port: bool,
    /// Each half of a word can hold a narrow element of its own.
    pub packs: bool,
    /// The process whose macros the RAMs are made of. Without one, they are hand-written Verilog.
    pub macro_process: Option<&'static Process>,
    pub side_access: SideAccess,
    /// An instruction may be one part of a node. Its loops may then start beyond the example's end or the
    /// causal diagonal, and its sums may stay in the array for the next instruction.
    pub runs_parts: bool,
}

/// How a unit outside the pipeline borrows the RAM's write port and the addend's read port.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SideAccess {
    /// It moves one element at a time, while the pipeline is empty.
    ElementsWhileIdle,
    /// The same, and it may also write in any cycle that the pipeline leaves free.
    ElementsAnyTime,
    /// It moves half a line at a time, in any cycle that the pipeline leaves free.
    HalfLines,
}

impl RamCore {
    pub fn new(chip: &Chip) -> Self {
        let machine = chip.machine();
        Self {
            core: Core::clone(chip),
            rams: chip.rams().into(),
            single_port: machine.has_single_ports(),
            packs: machine.packs(),
            macro_process: machine.has_macros().then(|| process::of(chip.process())),
            side_access: match machine {
                Machine::Sram { .. } => SideAccess::ElementsAnyTime,
                Machine::Macros { .. } => SideAccess::ElementsWhileIdle,
                Machine::Axi { .. } => SideAccess::HalfLines,
                Machine::Psram { .. } => unreachable!("a PSRAM chip has no on-chip RAM"),
            },
            runs_parts: machine.has_scratchpad(),
        }
    }

    /// Whether the side access is [`SideAccess::HalfLines`]. Otherwise it moves single elements.
    pub fn moves_half_lines(&self) -> bool {
        self.side_access == SideAccess::HalfLines
    }
}

impl Deref for RamCore {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}
