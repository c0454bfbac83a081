//! Where the host finds a chip's program and data. All addresses count bytes.
//!
//! A *plane* is a region of memory that holds the same part of every element, such as its top byte. A *narrow*
//! element is as wide as a multiplier's input, and a *wide* one has all the bits that memory can hold.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressMap {
    /// The address of the first instruction.
    pub program: usize,
    /// The address of the data memory's first element.
    pub data: usize,
    /// How many addresses the data takes.
    pub data_bytes: usize,
    /// The width of an address at the host's port.
    pub bits: u32,
    pub elements: Elements,
}

/// How an element's bytes lie at the host's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
    /// Each element is one word of [`AddressMap::WORD_BYTES`], with its lowest byte first.
    Words,
    /// Each element is spread over planes, with `bytes` bytes in each. A narrow element has `narrow` planes, and a
    /// wide one `wide`. The planes lie `stride` bytes apart. The first holds the top bits, so that the top of a master
    /// weight can be read alone.
    Planes { stride: usize, bytes: usize, narrow: usize, wide: usize },
}

/// Neighbouring bytes, from a host address on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostBytes {
    pub address: usize,
    pub bytes: Vec<u8>,
}

impl AddressMap {
    /// The size of a word at the Wishbone port.
    pub const WORD_BYTES: usize = 4;
    /// The most words of data. The data is one of the port's four regions, within 32 bits of address.
    pub const MOST_WORDS: usize = (1 << 30) / Self::WORD_BYTES;

    /// The width of an address that counts words.
    pub fn word_address_bits(&self) -> u32 {
        self.bits - Self::WORD_BYTES.ilog2()
    }

    /// The bytes from one element to the next.
    pub fn element_stride(&self) -> usize {
        match self.elements {
            Elements::Words => Self::WORD_BYTES,
            Elements::Planes { bytes, .. } => bytes,
        }
    }

    /// For each byte of the element at [`super::FixedChip::element_index`], gives the byte's address and the
    /// place of its lowest bit in the element.
    pub fn element_bytes(&self, index: usize, is_wide: bool) -> impl Iterator<Item = (usize, u32)> + use<> {
        let bytes = self.element_stride();
        let (planes, stride) = match self.elements {
            Elements::Words => (1, 0),
            Elements::Planes { stride, narrow, wide, .. } => (if is_wide { wide } else { narrow }, stride),
        };
        let first = self.data + index * bytes;
        (0..planes * bytes).map(move |number| {
            let plane = number / bytes;
            let byte = number % bytes;
            (first + plane * stride + byte, 8 * ((planes - 1 - plane) * bytes + byte) as u32)
        })
    }
}
