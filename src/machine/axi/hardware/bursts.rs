//! Cuts a transfer into bursts, none of which crosses a boundary of 4 KB, as AXI requires.
//!
//! A *transfer* is a load into the scratchpad, which is the chip's own RAM, or a store from it to the
//! system's memory. A *line* is the words that the scratchpad gives in one access, and a *half line* is one
//! half of each of them. A *panel* is the lines that hold one group of a matrix's columns, one line for each
//! row.

use super::fifo::unpack;
use crate::{
    chip::{bus_ports::AXI_ADDRESS, indices::index_type},
    hdl::{BIT, Error, Module, Type, bits_for, ports, unsigned},
    isa::Chip,
    machine::{axi::longest_burst, on_chip::HALF},
};

ports! {
    parameters(chip: &Chip);
    input transfer: transfer_type(chip);
    /// The burst on the outputs has started, so the next one is to follow.
    input taken: BIT;
    /// The burst's address in the system's memory, counted in half lines.
    output address: address_type(chip);
    /// Its first line in the scratchpad.
    output line: unsigned(chip.line_bits());
    /// It is the transfer's last burst.
    output ends: BIT;
    /// Its length in half lines, minus 1.
    output last: last_type(chip);
    /// Which half of each scratchpad word it moves.
    output half: HALF;
    /// A bit for each RAM of the scratchpad that the transfer touches.
    output rams: unsigned(chip.rams().len() as u32);
}

/// An address in the system's memory that counts half lines.
pub fn address_type(chip: &Chip) -> Type {
    unsigned(AXI_ADDRESS.bits() - chip.half_line_bytes().ilog2())
}

/// The number of a burst's last half line.
pub fn last_type(chip: &Chip) -> Type {
    unsigned(bits_for(longest_burst(chip) - 1))
}

/// The parts of the word that describes a transfer, from its lowest bit up. A transfer moves the same rows of
/// several panels. Each pitch is the logarithm of the distance between panels.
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

pub fn bursts(chip: &Chip) -> Result<Unit, Error> {
    let longest = longest_burst(chip);
    let m = Module::new(
        format!("{}_bursts", chip.name),
        format!(
            "Cuts a transfer into bursts, and offers them one at a time. A transfer moves the same rows of \
             several panels of a matrix, and each row of a panel is half a line. A burst ends with its \
             panel's last row, or at a multiple of {longest} half lines, so that none crosses a boundary of \
             4 KB."
        ),
    );
    let ports = Ports::declare(&m, chip);
    let [first_address, address_pitch, first_line, line_pitch, last_row, last_panel, half, rams] =
        unpack(ports.transfer, parts(chip));
    let row = m.register_reset("row", index_type(chip), 0);
    let panel = m.register_reset("panel", index_type(chip), 0);

    let panel_address = m.wire("panel_address", panel.resize(first_address.bits()) << address_pitch);
    let address = ports.address.drive(first_address + row.resize(first_address.bits()) + panel_address);
    let panel_line = m.wire("panel_line", panel.resize(first_line.bits()) << line_pitch);
    ports.line.drive(first_line + row.resize(first_line.bits()) + panel_line);

    let bits = row.bits().max(last_type(chip).bits());
    m.comment("How many half lines follow this one before the next boundary, and before the panel's end.");
    let to_boundary = m.wire("last_in_block", (!address.resize(bits)) & (longest - 1));
    let to_panel_end = m.wire("last_in_panel", (last_row - row).resize(bits));
    let ends_panel = m.wire("ends_panel", to_boundary.ge(to_panel_end));
    let last = m.wire("last_of_burst", ends_panel.mux(to_panel_end, to_boundary));
    let ends = ports.ends.drive(ends_panel & panel.eq(last_panel));
    row.set_when(ports.taken, ends_panel.mux(0, row + last.resize(row.bits()) + 1));
    panel.set_when(ports.taken & ends_panel, ends.mux(0, panel + 1));

    ports.last.drive(last.resize(last_type(chip).bits()));
    ports.half.drive(half);
    ports.rams.drive(rams);
    ports.finish()
}
