//! The bundles of ports that join the units of a chip, and the types that several units share.
//!
//! The *sequencer* has the program counter, and *write-back* turns exact sums into stored results. A *lane*
//! is a column of the array of multipliers. The *byte protocol* is how a host reaches the chip's registers
//! over a serial link. Each access is a *frame*: a command byte that names a register, and a data byte.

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
/// The bits of the control register that the sequencer reads.
pub const CONTROL: Type = unsigned(4);
/// An input of the hash that gives the noise for stochastic rounding: an example's key, or an instruction's
/// salt.
pub const KEY: Type = unsigned(noise::BITS);
/// The learning rate's exponent, as a shift to the right.
pub const RATE_SHIFT: Type = unsigned(bits_for(MAX_RATE_SHIFT as usize));
/// The number of a [`ByteRegister`].
pub const REGISTER: Type = unsigned(4);
/// The data of a Wishbone port.
pub const BUS_WORD: Type = unsigned(32);

bundle! {
    /// The host's writes to the sequencer's registers.
    Control() {
        /// The host writes `control` to the control register in this cycle.
        control_write: BIT;
        control: CONTROL;
        /// A write enable for each byte of the count of steps.
        steps_write: unsigned(2);
        steps_data: unsigned(STEP_BITS);
    }
}

bundle! {
    /// What the host can read of the sequencer's state.
    Progress(saturation_bits: u32) {
        /// From bit 0 up: busy, done, fault.
        status: unsigned(3);
        /// The training steps that are left in this run.
        steps: unsigned(STEP_BITS);
        /// How many results have saturated in this run.
        saturations: unsigned(saturation_bits);
    }
}

bundle! {
    /// What write-back tells the sequencer about a row of results.
    Feedback(chip: &Core) {
        /// The sequencer's register that loads `captured` in this cycle, or 0 for none.
        capture_register: unsigned(2);
        captured: KEY;
        /// How many lanes saturated in this cycle.
        saturated: unsigned(bits_for(chip.lanes));
    }
}

bundle! {
    /// A row of results that enters write-back.
    ResultRow(chip: &Core) {
        valid: BIT;
        /// The lanes that have a result.
        mask: unsigned(chip.lanes as u32);
        row: index_type(chip);
        lane: index_type(chip);
    }
}

bundle! {
    /// A frame of the byte protocol, from the SPI link. `write` or `read` pulses for one cycle.
    Frame() {
        write: BIT;
        read: BIT;
        register: REGISTER;
        write_data: BYTE;
    }
}

bundle! {
    /// A frame of the byte protocol, from the UART. `access` pulses for one cycle.
    UartFrame() {
        access: BIT;
        is_write: BIT;
        register: REGISTER;
        write_data: BYTE;
    }
}

bundle! {
    /// What a Wishbone master drives. The names are those of the slave's ports.
    Request(address_bits: u32) {
        wb_cyc_i: BIT;
        wb_stb_i: BIT;
        wb_we_i: BIT;
        /// The address counts 32-bit words.
        wb_adr_i: unsigned(address_bits);
        wb_dat_i: BUS_WORD;
    }
}

bundle! {
    /// What a Wishbone slave drives.
    Answer() {
        wb_dat_o: BUS_WORD;
        wb_ack_o: BIT;
        wb_err_o: BIT;
    }
}

impl<'m> Progress<'m> {
    pub fn is_busy(self) -> Signal<'m> {
        self.status.field("status_busy", status::BUSY, 1)
    }
}

/// The number of a register of the byte protocol, as a `localparam`.
pub fn byte_register(m: &Module, register: ByteRegister) -> Signal<'_> {
    m.parameter(&snake_case(&register), REGISTER, register as u32)
}

/// The number of a Wishbone register, as a `localparam` of the same type as the signal `like`.
pub fn word_register(like: Signal<'_>, register: WordRegister) -> Signal<'_> {
    like.module().parameter(&format!("register_{}", snake_case(&register)), like.ty(), register as u32)
}
