//! The parameters of the units around on-chip RAM, which two kinds of machine share.
//!
//! Those are the machines in `sram` and `macros`. A *line* is the words that memory gives in one access, and a *word*
//! is the widest value that it holds.

use std::ops::Deref;

use crate::{
    isa::{Core, FixedChip, Link},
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
    /// The host may write an element in any cycle that the pipeline leaves free, and not only while it is empty.
    pub takes_refills: bool,
}

impl RamCore {
    pub fn new(chip: &FixedChip) -> Self {
        let machine = chip.machine();
        Self {
            core: Core::clone(chip),
            rams: chip.rams().into(),
            single_port: machine.has_single_ports(),
            packs: machine.packs(),
            macro_process: machine.has_macros().then(|| process::of(chip.process())),
            takes_refills: machine.link() == Link::Wishbone,
        }
    }
}

impl Deref for RamCore {
    type Target = Core;

    fn deref(&self) -> &Core {
        &self.core
    }
}
