//! The address map of a Wishbone port that reaches on-chip RAM. Its top two address bits choose one of four regions
//! of equal size: the registers, the program, the data, and one that is unused.

use crate::isa::{AddressMap, Core, Elements};

pub fn address_map(chip: &Core) -> AddressMap {
    let line_bytes = chip.side * AddressMap::WORD_BYTES;
    let data_span = line_bytes << chip.line_bits();
    let program_span = chip.encoding().stride() << chip.counter_bits();
    let region = data_span.max(program_span);
    AddressMap {
        program: region,
        data: 2 * region,
        data_bytes: chip.lines * line_bytes,
        bits: (4 * region).ilog2(),
        elements: Elements::Words,
    }
}
