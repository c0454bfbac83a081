//! The host protocol: the registers that start the chip and report on it.
//!
//! The host may touch memory only while the chip is halted.

/// What [`ByteRegister::Protocol`] reads as: a mark in the high half, the version in the low.
pub const PROTOCOL: u8 = 0xA1;

/// The bits written to the control register. Any write clears `done` and `fault`.
pub mod control {
    /// Run the program from its start, and clear the saturation count. Without this bit, a write halts the chip.
    pub const START: u32 = 0;
    /// Halt after the forward pass of the current example, and stay on that example.
    pub const FORWARD_ONLY: u32 = 1;
    /// Go back to the queue's first slot. Otherwise a run goes on where the last one ended, and wraps.
    pub const REWIND: u32 = 2;
    /// With [`FORWARD_ONLY`], compute the last position alone: the run before was a forward pass of the others.
    pub const NEWEST: u32 = 3;
    /// On a Wishbone port, a write with this bit lowers `irq` and does nothing else, so the status stays.
    pub const ACKNOWLEDGE: u32 = 4;
}

/// The bits of the status register.
pub mod status {
    pub const BUSY: u32 = 0;
    /// The last run has ended. With a Wishbone port this is also the interrupt.
    pub const DONE: u32 = 1;
    /// It ended on a program for another chip, on something that is no instruction, on a slot that was never
    /// filled, or on an error from memory.
    pub const FAULT: u32 = 2;
}

/// The bits written to [`ByteRegister::Aids`].
pub mod aids {
    /// A start runs one instruction, and only one that rewinds goes back to the program's first.
    pub const SINGLE_STEPS: u32 = 0;
    /// No burst is longer than a line, which suits a slow clock. After reset it is set if the chip's own clock needs it.
    pub const SHORT_BURSTS: u32 = 1;
    /// Two bits: a [`View`].
    pub const VIEW: u32 = 2;

    /// What the register reads as. The spare outputs show its low six bits.
    #[derive(Clone, Copy, Debug)]
    pub enum View {
        /// The program counter's bits 7 to 0.
        Counter = 0,
        /// Its bits 13 to 6.
        CounterHigh = 1,
        /// From the top: the counter's bits 15 and 14, `fault`, `done`, and four bits for the walker's phase.
        State = 2,
        /// In bit 0, the parity of the instruction as the chip holds it. To show its bytes would draw all of its
        /// latches to one spot, which cannot be routed.
        Parity = 3,
    }
}

/// The bits of [`WordRegister::Mode`].
pub mod mode {
    /// An access that is refused gets an acknowledgement, for a processor that ignores errors.
    pub const ACKS_REFUSALS: u32 = 0;
    /// The host may write data while the chip is busy, to refill the queue. Such a write may have to wait.
    pub const REFILLS: u32 = 1;
    /// Read only: an access has been refused since this register was last written.
    pub const REFUSED: u32 = 2;
}

/// [`WordRegister::Base`] has no bits below these.
pub const PAGE_BITS: u32 = 12;

/// The width of the steps register, which counts down. A run of zero steps is one of 65,536.
pub const STEP_BITS: u32 = 16;

/// The 32-bit registers of the Wishbone port, by word address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordRegister {
    /// The chip's ID, with [`PROTOCOL`] above it in bits 16 to 23.
    Id = 0,
    /// Control when written, status when read.
    Control = 1,
    Steps = 2,
    /// Results that saturated in the last run. It stops at its largest value.
    Saturations = 3,
    Mode = 4,
    /// What is written is added to the steps, even during a run. It reads as zero.
    MoreSteps = 5,
    /// A chip on AXI alone has this and the next: where its memory starts, a multiple of 4,096.
    Base = 6,
    /// The address of the first error response in the last run, with bit 0 set. Zero if there was none.
    BusError = 7,
}

impl WordRegister {
    pub fn all(has_bus_master: bool) -> &'static [Self] {
        use WordRegister::*;
        let count = if has_bus_master { 8 } else { 6 };
        &[Id, Control, Steps, Saturations, Mode, MoreSteps, Base, BusError][..count]
    }
}

/// The registers of the byte protocol, which SPI or a UART carries. Numbers are little-endian.
///
/// A frame is a command byte, the register's number with [`WRITE`] for a write, and then one data byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ByteRegister {
    IdLow = 0,
    IdHigh = 1,
    /// Control when written, status when read.
    Control = 2,
    /// Write only: 0 to 3 extra clocks before the external memory's data is sampled.
    ReadDelay = 3,
    StepsLow = 4,
    StepsHigh = 5,
    /// The count stops at 65,535.
    SaturationsLow = 6,
    SaturationsHigh = 7,
    /// Write only, like the next two.
    AddressLow = 8,
    AddressMiddle = 9,
    AddressHigh = 10,
    /// A write stores a byte. A read gives the byte that the read before it fetched, and fetches one.
    /// Both move the address on.
    Data = 11,
    /// Write only: sends the external memory a bare command on one wire.
    SpiCommand = 12,
    /// The same on four wires.
    QuadCommand = 13,
    /// See [`aids`].
    Aids = 14,
    Protocol = 15,
}

pub const WRITE: u8 = 0x80;

/// The rate of the UART that carries the byte protocol on an FPGA.
pub const BAUD: u32 = 1_000_000;
