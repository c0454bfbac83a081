//! Verilog by which a test bench reads and writes the models of a netlist's RAM macros directly.
//!
//! The host's link takes 140 cycles for a byte, so on a netlist the load would take fifty times as long as the training.
//! A *line* is the `side` elements that memory gives in one access, one from each *bank*.

use super::{address_map, macro_path};
use crate::{
    isa::FixedChip,
    machine::on_chip::{
        RamCore,
        hardware::{bank_sets::bank_sets, macro_ram::macros_of},
    },
};

/// The statements that access one byte. They take the host's `address`, and the bench's `write`, `write_data` and
/// `read_data`.
pub fn back_door(chip: &FixedChip) -> String {
    let map = address_map(chip);
    let core = &RamCore::new(chip);
    let mut accesses = String::new();
    for set in bank_sets(core) {
        let tiling = macros_of(core).tiling(set.words(), chip.word_bits);
        let bits = tiling.kind.bits as usize;
        for bank in 0..chip.side {
            for number in 0..tiling.count() {
                let first_line = set.lines.start + number / tiling.wide * tiling.kind.words;
                let end_line = set.lines.end.min(first_line + tiling.kind.words);
                let column = number % tiling.wide;
                let path = macro_path(bank, &set.name, number);
                let stored = format!("chip.\\{path} .words[line - {first_line}][position % {bits}]");
                accesses += &format!(
                    "if (bank == {bank} && line >= {first_line} && line < {end_line} && position / {bits} == {column}) \
                     begin\nif (stores) {stored} <= write_data[index];\nread_data[index] <= {stored};\nend\n"
                );
            }
        }
    }
    include_str!("back_door.v")
        .replace("__DATA__", &map.data.to_string())
        .replace("__ELEMENT_BYTES__", &map.element_stride().to_string())
        .replace("__SIDE__", &chip.side.to_string())
        .replace("__WORD_BITS__", &chip.word_bits.to_string())
        .replace("__ACCESSES__", &accesses)
}
