//! The kinds of fixed-point machine, each with the options that only it has.
//!
//! A *machine* is a chip's kind of memory, with the units that reach it. A *line* is the `side` elements that memory
//! gives in one access. A *square* is `side` consecutive lines, starting at a multiple of `side`. An *operand* is as
//! wide as a multiplier's input, and a *word* is the widest element in memory. A *lane* is a column of the array of
//! multipliers.

use crate::config::Memory;

/// The most RAMs that on-chip memory is cut into: one for each read port.
pub const MOST_RAMS: usize = 3;

/// Where a chip keeps its data, how it walks its loops, and how the host reaches it.
///
/// `shared_logarithms` is the number of logarithm units, if there are fewer than lanes. `top` is the top module's
/// name, by which a Tiny Tapeout shuttle knows the chip, if that does not follow from the chip's name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Machine {
    /// On-chip RAM behind a Wishbone port. The program has a RAM of its own.
    Sram { rams: OnChipRams, ports: RamPorts, shared_logarithms: Option<usize> },
    /// On-chip RAM in a process's single-port macros, behind Tiny Tapeout's pins. The program takes the first
    /// lines of the data's RAM.
    Macros { rams: OnChipRams, shared_logarithms: Option<usize>, top: Option<String> },
    /// A PSRAM beside the chip, behind Tiny Tapeout's pins.
    Psram { walker: PsramWalker, top: Option<String> },
}

/// The RAMs that hold a chip's data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OnChipRams {
    /// The lines of each RAM, in the order of their addresses.
    pub lines: Vec<usize>,
    /// Each half of a word can hold a narrow element of its own.
    pub packs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RamPorts {
    /// Each RAM either reads or writes in a cycle.
    Single,
    /// Each RAM reads and writes in the same cycle. With `folds`, the first RAM also gives the `b` operands of two
    /// rows of the array at once, so the array's first two rows can work side by side as one row of twice the lanes.
    Dual { folds: bool },
}

/// How a PSRAM chip brings its operands to the array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PsramWalker {
    /// It loads a square of each factor into latches, and multiplies them while the bus rests.
    Buffered,
    /// It keeps two squares of `a`. The bytes of `b` and of the addend (what is added to a sum) go to the arithmetic
    /// as they leave the bus.
    Streaming,
    /// It streams with less hardware: it keeps one square of `a`, sums two rows of results at a time, and takes
    /// four cycles to round a result.
    Compact,
}

/// How the host reaches the chip.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// A bus port with [`super::host::WordRegister`]s, for an SoC or an FPGA.
    #[default]
    Wishbone,
    /// Tiny Tapeout's pins, with [`super::host::ByteRegister`]s.
    Spi,
}

impl Machine {
    /// The `hardware.memory` that asks for this kind.
    pub fn memory(&self) -> Memory {
        match self {
            Self::Sram { .. } | Self::Macros { .. } => Memory::Sram,
            Self::Psram { .. } => Memory::Psram,
        }
    }

    pub fn link(&self) -> Link {
        match self {
            Self::Sram { .. } => Link::Wishbone,
            Self::Macros { .. } | Self::Psram { .. } => Link::Spi,
        }
    }

    /// Whether the host has [`super::host::ByteRegister::Aids`], for bringing the chip up.
    pub fn has_aids(&self) -> bool {
        self.link() == Link::Spi
    }

    /// Whether the array reads its operands from on-chip RAM. Only then can a one-hot term go straight to its
    /// token's row, and can the loops skip what the causal mask hides from every lane.
    pub fn reads_ram(&self) -> bool {
        !matches!(self, Self::Psram { .. })
    }

    /// Whether on-chip RAM is made of the process's macros. The first RAM then has the largest ones.
    pub fn has_macros(&self) -> bool {
        matches!(self, Self::Macros { .. })
    }

    /// Whether each byte of an element lies in a plane of its own, and memory is written in whole lines.
    pub fn has_planes(&self) -> bool {
        matches!(self, Self::Psram { .. })
    }

    /// See [`OnChipRams::packs`].
    pub fn packs(&self) -> bool {
        match self {
            Self::Sram { rams, .. } | Self::Macros { rams, .. } => rams.packs,
            Self::Psram { .. } => false,
        }
    }

    /// See [`RamPorts::Single`].
    pub fn has_single_ports(&self) -> bool {
        matches!(self, Self::Sram { ports: RamPorts::Single, .. } | Self::Macros { .. })
    }

    /// See [`RamPorts::Dual`].
    pub fn folds(&self) -> bool {
        matches!(self, Self::Sram { ports: RamPorts::Dual { folds: true }, .. })
    }

    /// See [`PsramWalker::Streaming`]. A compact chip streams too.
    pub fn streams(&self) -> bool {
        matches!(self, Self::Psram { walker: PsramWalker::Streaming | PsramWalker::Compact, .. })
    }

    /// See [`PsramWalker::Compact`].
    pub fn is_compact(&self) -> bool {
        matches!(self, Self::Psram { walker: PsramWalker::Compact, .. })
    }

    pub(super) fn shared_logarithms(&self) -> Option<usize> {
        match *self {
            Self::Sram { shared_logarithms, .. } | Self::Macros { shared_logarithms, .. } => {
                shared_logarithms
            }
            Self::Psram { .. } => None,
        }
    }

    pub(super) fn top(&self) -> Option<&str> {
        match self {
            Self::Macros { top, .. } | Self::Psram { top, .. } => top.as_deref(),
            Self::Sram { .. } => None,
        }
    }

    /// The lines of each on-chip RAM.
    pub(super) fn rams(&self) -> Vec<usize> {
        match self {
            Self::Sram { rams, .. } | Self::Macros { rams, .. } => rams.lines.clone(),
            Self::Psram { .. } => Vec::new(),
        }
    }
}
