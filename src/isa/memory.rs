//! Where things lie in memory.
//!
//! Memory is a row of *lines*, each `side` elements long. A matrix is cut into *panels* of `side` columns.
//! A panel's rows are consecutive lines, and its neighbour starts `2^pitch` lines on.
//!
//! The host sees bytes. With on-chip RAM an element is a 32-bit word, and the address space has three
//! regions: registers, program and data. PSRAM is cut into *planes*, one for each byte of an element, the top
//! byte first, so that the top of a master weight can be read alone. The program opens the first plane.

use super::{Chip, Encoding};
use crate::config::Memory;

/// Each example in the queue has this many lines, in the order of [`SlotLine`].
pub const SLOT_LINES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SlotLine {
    Tokens,
    Targets,
    TargetWeights,
    LastPosition,
    Key,
    Control,
    Rate,
    Decay,
}

impl SlotLine {
    /// In `Control`, the bit above the rate's shift, which is set in the last example of a step.
    pub const ENDS_STEP_BIT: u32 = 6;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Placement {
    /// The line of row 0, column 0. It is negative for some matrices of which only a later part is stored.
    pub line: i64,
    pub pitch: u32,
    /// In the queue: the current example's slot is added to the line.
    pub queued: bool,
    /// In PSRAM, it has a word's planes and not just an operand's.
    pub wide: bool,
}

/// Bytes at a host address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: usize,
    pub bytes: Vec<u8>,
}

impl Chip {
    /// The bytes of an element in the host's view of on-chip RAM.
    pub const HOST_WORD_BYTES: usize = 4;

    pub fn operand_bytes(&self) -> usize {
        self.operand_bits.div_ceil(8) as usize
    }

    pub fn word_bytes(&self) -> usize {
        self.word_bits.div_ceil(8) as usize
    }

    pub(super) fn plane_slots(&self) -> usize {
        self.word_bytes().next_power_of_two()
    }

    /// The size of the data memory, counting each element once.
    pub fn memory_bytes(&self) -> usize {
        match self.memory {
            Memory::Sram => (self.lines * self.side * self.word_bits as usize).div_ceil(8),
            Memory::Psram => self.lines * self.side * self.plane_slots(),
        }
    }

    /// The bits of RAM on the die: the program, and a copy of the data for each of three read ports.
    pub fn ram_bits(&self) -> usize {
        match self.memory {
            Memory::Sram => {
                3 * 8 * self.memory_bytes() + self.instructions * Encoding::new(self).bits() as usize
            }
            Memory::Psram => 0,
        }
    }

    /// The size of each region of a chip with on-chip RAM.
    pub fn region_bytes(&self) -> usize {
        let data = (self.side * Self::HOST_WORD_BYTES) << self.line_bits();
        data.max(Encoding::new(self).stride() << self.counter_bits())
    }

    /// The width of the Wishbone port's address, which spans four regions.
    pub fn word_address_bits(&self) -> u32 {
        (4 * self.region_bytes() / Self::HOST_WORD_BYTES).ilog2()
    }

    pub fn program_address(&self) -> usize {
        match self.memory {
            Memory::Sram => self.region_bytes(),
            Memory::Psram => 0,
        }
    }

    /// The host address of line 0.
    pub fn data_address(&self) -> usize {
        match self.memory {
            Memory::Sram => 2 * self.region_bytes(),
            Memory::Psram => 0,
        }
    }

    /// An element's place among all elements: `line * side + column within the line`.
    pub fn element_index(&self, placement: Placement, row: usize, column: usize) -> usize {
        let line = placement.line + row as i64 + (((column / self.side) as i64) << placement.pitch);
        line as usize * self.side + column % self.side
    }

    /// The bytes of an element: for each, its distance from `data_address` and how far up it lies in the value.
    pub fn element_bytes(&self, index: usize, wide: bool) -> impl Iterator<Item = (usize, u32)> + use<> {
        let (is_psram, plane) = (self.memory == Memory::Psram, self.lines * self.side);
        let count = match (is_psram, wide) {
            (false, _) => Self::HOST_WORD_BYTES,
            (true, true) => self.word_bytes(),
            (true, false) => self.operand_bytes(),
        };
        (0..count).map(move |byte| match is_psram {
            true => (byte * plane + index, 8 * (count - 1 - byte) as u32),
            false => (index * count + byte, 8 * byte as u32),
        })
    }
}
