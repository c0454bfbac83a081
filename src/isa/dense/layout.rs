//! How a matrix lies in the system's memory. The layout is the same for every size of core.
//!
//! The matrix is cut into *panels* of columns, and each panel's rows follow one another, so a tile is a few long
//! bursts. A panel's row is 64 bytes: 32 BF16 values, or 16 of 32 bits. So a matrix of one row is a plain array.
//!
//! In a matrix of blocks, a panel's row is the 32 codes of one block, and a panel has a multiple of 32 rows. The
//! scales follow all the codes, one byte for each block, in the same order. Every number is little-endian.

use crate::numerics::mx::{BLOCK_LENGTH, Block, SCALE_BIAS, Storage};

pub const PANEL_HALFWORDS: usize = 32;
pub const PANEL_BYTES: usize = 2 * PANEL_HALFWORDS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryMatrix {
    /// In bytes from the start of the chip's memory, or of a slot. It is a multiple of [`PANEL_BYTES`].
    pub address: usize,
    pub rows: usize,
    pub columns: usize,
    pub storage: Storage,
}

impl MemoryMatrix {
    pub fn element_bytes(self) -> usize {
        match self.storage {
            Storage::Blocks(_) => 1,
            Storage::Bf16 => 2,
            Storage::Float32 | Storage::Factor | Storage::Id => 4,
        }
    }

    pub fn panel_columns(self) -> usize {
        (PANEL_BYTES / self.element_bytes()).min(BLOCK_LENGTH)
    }

    /// The bytes from one panel to the next.
    pub fn pitch(self) -> usize {
        match self.storage {
            Storage::Blocks(_) => self.rows.next_multiple_of(BLOCK_LENGTH) * BLOCK_LENGTH,
            _ => self.rows * PANEL_BYTES,
        }
    }

    /// The bytes that the matrix takes, which are a multiple of [`PANEL_BYTES`].
    pub fn bytes(self) -> usize {
        let has_scales = matches!(self.storage, Storage::Blocks(_));
        let scale_bytes = if has_scales { self.value_bytes() / BLOCK_LENGTH } else { 0 };
        (self.value_bytes() + scale_bytes).next_multiple_of(PANEL_BYTES)
    }

    /// Where an element lies, in bytes from `address`.
    pub fn offset(self, row: usize, column: usize) -> usize {
        let width = self.panel_columns();
        column / width * self.pitch() + (row * width + column % width) * self.element_bytes()
    }

    /// Where the scale of an element's block lies, in bytes from `address`.
    pub fn scale_offset(self, row: usize, column: usize) -> usize {
        self.value_bytes() + self.offset(row, column) / BLOCK_LENGTH
    }

    /// The bytes that hold `values`, row after row, which must be as [`Storage::round_all`] gives them. Rows that
    /// `values` lacks are zeros.
    pub fn encode(self, values: &[f32]) -> Vec<u8> {
        let mut bytes = vec![0; self.bytes()];
        for (row, values) in values.chunks(self.columns).enumerate() {
            for (panel, values) in values.chunks(self.panel_columns()).enumerate() {
                let column = panel * self.panel_columns();
                let encoded: Vec<u8> = match self.storage {
                    Storage::Blocks(element) => {
                        let block = Block::cut(element, values);
                        bytes[self.scale_offset(row, column)] = (block.exponent + SCALE_BIAS) as u8;
                        block.units.map(|units| element.code(units)).into()
                    }
                    Storage::Bf16 => {
                        values.iter().flat_map(|&value| half::bf16::from_f32(value).to_le_bytes()).collect()
                    }
                    Storage::Id => values.iter().flat_map(|&id| (id as u32).to_le_bytes()).collect(),
                    Storage::Float32 | Storage::Factor => {
                        values.iter().flat_map(|value| value.to_le_bytes()).collect()
                    }
                };
                bytes[self.offset(row, column)..][..encoded.len()].copy_from_slice(&encoded);
            }
        }
        bytes
    }

    /// The values in `bytes`, which start at `address`, row after row. A chip writes only BF16 and `Float32`.
    pub fn decode(self, bytes: &[u8]) -> Vec<f32> {
        let value = |index: usize| match bytes[self.offset(index / self.columns, index % self.columns)..] {
            [low, high, ..] if self.storage == Storage::Bf16 => {
                half::bf16::from_le_bytes([low, high]).to_f32()
            }
            [first, second, third, fourth, ..] => f32::from_le_bytes([first, second, third, fourth]),
            _ => unreachable!("the bytes hold the whole matrix"),
        };
        (0..self.rows * self.columns).map(value).collect()
    }

    fn value_bytes(self) -> usize {
        self.columns.div_ceil(self.panel_columns()) * self.pitch()
    }
}
