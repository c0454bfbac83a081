//! The groups of wires that join the units of a chip.

use super::indices::index_type;
use crate::{
    hdl::{BIT, Module, Signal, Type, bits_for, bundle, snake_case, unsigned},
    isa::{
        Core,
        host::{ByteRegister, STEP_BITS, WordRegister, status},
    },
    numerics::{MAX_RATE_SHIFT, noise},
};

pub const BYTE: Type = unsigned(8);
pub const CONTROL: Type = unsigned(4);
pub const KEY: Type = unsigned(noise::BITS);
pub const RATE_SHIFT: Type = unsigned(bits_for(MAX_RATE_SHIFT as usize));
/// The number of a [`ByteRegister`].
pub const REGISTER: Type = unsigned(4);

bundle! {
    /// From the host's registers to the sequencer.
    Control() {
        control_write: BIT,
        control: CONTROL,
        /// One enable for each byte.
        steps_write: unsigned(2),
        steps_data: unsigned(STEP_BITS),
    }
}

bundle! {
    /// From the sequencer to the host's registers.
    Progress(chip: &Core) {
        status: unsigned(3),
        steps: unsigned(STEP_BITS),
        saturations: unsigned(chip.sequencer.saturation_bits),
    }
}

bundle! {
    /// From write-back to the sequencer.
    Feedback(chip: &Core) {
        capture_register: unsigned(2),
        captured: KEY,
        saturated: unsigned(bits_for(chip.lanes)),
    }
}

bundle! {
    /// A row of results that enters write-back.
    ResultRow(chip: &Core) {
        valid: BIT,
        /// The lanes that have a result.
        mask: unsigned(chip.lanes as u32),
        row: index_type(chip),
        lane: index_type(chip),
    }
}

bundle! {
    /// A frame of the byte protocol, from the SPI link.
    Frame() {
        write: BIT,
        read: BIT,
        register: REGISTER,
        write_data: BYTE,
    }
}

bundle! {
    /// From a Wishbone master.
    Request(address_bits: u32) {
        wb_cyc_i: BIT,
        wb_stb_i: BIT,
        wb_we_i: BIT,
        wb_adr_i: unsigned(address_bits),
        wb_dat_i: unsigned(32),
    }
}

bundle! {
    /// From a Wishbone slave.
    Answer() {
        wb_dat_o: unsigned(32),
        wb_ack_o: BIT,
        wb_err_o: BIT,
    }
}

impl<'m> Progress<'m> {
    pub fn is_busy(self) -> Signal<'m> {
        self.status.field("status_busy", status::BUSY, 1)
    }
}

pub fn byte_register(m: &Module, register: ByteRegister) -> Signal<'_> {
    m.parameter(&snake_case(&register), REGISTER, register as u32)
}

/// The register's number, of the type of `like`.
pub fn word_register(like: Signal<'_>, register: WordRegister) -> Signal<'_> {
    like.module().parameter(&format!("register_{}", snake_case(&register)), like.ty(), register as u32)
}
