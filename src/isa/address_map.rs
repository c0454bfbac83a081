//! Where the host finds a chip's program and data. All addresses count bytes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressMap {
    /// The address of the first instruction.
    pub program: usize,
    /// The address of line 0.
    pub data: usize,
    /// The addresses that the data takes.
    pub data_bytes: usize,
    /// The width of an address of the host's port.
    pub bits: u32,
    pub elements: Elements,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// Each is a word of [`AddressMap::WORD_BYTES`], its lowest byte first.
    Words,
    /// Each has so many `bytes` in `narrow` planes, or in `wide` ones. The planes lie `stride` apart, the top
    /// one first, so that the top of a master weight can be read alone.
    Planes { stride: usize, bytes: usize, narrow: usize, wide: usize },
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
        match self.elements {
            Elements::Words => Self::WORD_BYTES,
            Elements::Planes { bytes, .. } => bytes,
        }
    }

    /// For each byte of the element at [`super::Chip::element_index`], its address and how far up it lies in the value.
    pub fn element_bytes(&self, index: usize, is_wide: bool) -> impl Iterator<Item = (usize, u32)> + use<> {
        let bytes = self.element_stride();
        let (planes, stride) = match self.elements {
            Elements::Words => (1, 0),
            Elements::Planes { stride, narrow, wide, .. } => (if is_wide { wide } else { narrow }, stride),
        };
        let first = self.data + index * bytes;
        (0..planes * bytes).map(move |number| {
            let (plane, byte) = (number / bytes, number % bytes);
            (first + plane * stride + byte, 8 * ((planes - 1 - plane) * bytes + byte) as u32)
        })
    }
}
