//! Where the host finds a chip's program and data. All addresses count bytes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressMap {
    /// The address of the first instruction.
    pub program: usize,
    /// The address of line 0.
    pub data: usize,
    /// The addresses that the data takes.
    pub data_bytes: usize,
    /// The width of an address.
    pub bits: u32,
    pub elements: Elements,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// Each is a word of [`AddressMap::WORD_BYTES`], its lowest byte first.
    Words,
    /// Each has a byte in `narrow` planes, or in `wide` ones. The planes lie `stride` apart, the top byte's first,
    /// so that the top of a master weight can be read alone.
    Planes { stride: usize, narrow: usize, wide: usize },
}

/// Bytes at a host address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    pub address: usize,
    pub bytes: Vec<u8>,
}

impl AddressMap {
    /// A word of the Wishbone port.
    pub const WORD_BYTES: usize = 4;
    /// What a quarter of a 32-bit address space holds.
    pub const MOST_WORDS: usize = (1 << 30) / Self::WORD_BYTES;

    /// The width of an address that counts words.
    pub fn word_address_bits(&self) -> u32 {
        self.bits - Self::WORD_BYTES.ilog2()
    }

    /// How far apart neighbouring elements lie.
    pub fn element_stride(&self) -> usize {
        if self.elements == Elements::Words { Self::WORD_BYTES } else { 1 }
    }

    /// For each byte of the element at [`super::Chip::element_index`], its address and how far up it lies in the value.
    pub fn element_bytes(&self, index: usize, is_wide: bool) -> impl Iterator<Item = (usize, u32)> + use<> {
        let (first, elements) = (self.data + index * self.element_stride(), self.elements);
        let count = match elements {
            Elements::Words => Self::WORD_BYTES,
            Elements::Planes { wide, .. } if is_wide => wide,
            Elements::Planes { narrow, .. } => narrow,
        };
        (0..count).map(move |byte| match elements {
            Elements::Words => (first + byte, 8 * byte as u32),
            Elements::Planes { stride, .. } => (first + byte * stride, 8 * (count - 1 - byte) as u32),
        })
    }
}
