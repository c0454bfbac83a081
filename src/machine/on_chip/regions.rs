//! The Wishbone port's four regions, all of one size: registers, program, data, and one that is unused.

use crate::isa::{AddressMap, Core, Elements};

pub fn address_map(chip: &Core) -> AddressMap {
    let line_bytes = chip.side * AddressMap::WORD_BYTES;
    let region = (line_bytes << chip.line_bits()).max(chip.encoding().stride() << chip.counter_bits());
    AddressMap {
        program: region,
        data: 2 * region,
        data_bytes: chip.lines * line_bytes,
        bits: (4 * region).ilog2(),
        elements: Elements::Words,
    }
}
