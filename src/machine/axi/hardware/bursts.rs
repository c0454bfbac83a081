//! Cuts a transfer into bursts, none of which crosses 4 KB.

use super::fifo::unpack;
use crate::{
    chip::indices::index_type,
    hdl::{BIT, Definition, Error, Module, Type, bits_for, unsigned},
    isa::Chip,
    machine::{axi::longest_burst, on_chip::HALF},
};

/// An address that counts half lines.
pub fn address_type(chip: &Chip) -> Type {
    unsigned(32 - chip.half_line_bytes().ilog2())
}

/// The number of a burst's last half line.
pub fn last_type(chip: &Chip) -> Type {
    unsigned(bits_for(longest_burst(chip) - 1))
}

/// What the dispatcher says of a transfer.
pub fn parts(chip: &Chip) -> [(&'static str, Type); 8] {
    let pitch = unsigned(chip.pitch_bits());
    [
        ("first_address", address_type(chip)),
        ("address_pitch", pitch),
        ("first_line", unsigned(chip.line_bits())),
        ("line_pitch", pitch),
        ("last_row", index_type(chip)),
        ("last_panel", index_type(chip)),
        ("moved_half", HALF),
        ("moved_rams", unsigned(chip.rams().len() as u32)),
    ]
}

pub fn transfer_type(chip: &Chip) -> Type {
    unsigned(parts(chip).iter().map(|(_, ty)| ty.bits()).sum())
}

pub fn bursts(chip: &Chip) -> Result<Definition, Error> {
    let longest = longest_burst(chip);
    let m = Module::new(
        format!("{}_bursts", chip.name),
        format!(
            "Offers the bursts of the transfer at the head of a queue, panel by panel. Each stays within an aligned\n\
             block of {longest} half lines. `ends` marks the last."
        ),
    );
    let [first_address, address_pitch, first_line, line_pitch, last_row, last_panel, half, rams] =
        unpack(m.input("transfer", transfer_type(chip)), parts(chip));
    let taken = m.input("taken", BIT);
    let [row, panel] = ["row", "panel"].map(|name| m.register_reset(name, index_type(chip), 0));

    let address = m.output(
        "address",
        first_address
            + row.resize(first_address.bits())
            + m.wire("panel_address", panel.resize(first_address.bits()) << address_pitch),
    );
    m.output(
        "line",
        first_line
            + row.resize(first_line.bits())
            + m.wire("panel_line", panel.resize(first_line.bits()) << line_pitch),
    );
    let bits = row.bits().max(last_type(chip).bits());
    let in_block = m.wire("last_in_block", (!address.resize(bits)) & (longest - 1));
    let in_panel = m.wire("last_in_panel", (last_row - row).resize(bits));
    let ends_panel = m.wire("ends_panel", in_block.ge(in_panel));
    let last = m.wire("last_of_burst", ends_panel.mux(in_panel, in_block));
    let ends = m.output("ends", ends_panel & panel.eq(last_panel));
    row.set_when(taken, ends_panel.mux(0, row + last.resize(row.bits()) + 1));
    panel.set_when(taken & ends_panel, ends.mux(0, panel + 1));

    m.output("last", last.resize(last_type(chip).bits()));
    m.output("half", half);
    m.output("rams", rams);
    m.finish_lean()
}
