//! The host protocol: the registers through which a host starts the chip and reads its state.
//!
//! This file is the one table of those registers and their bits. The Verilog takes its numbers from here. The C
//! header, the Python driver's `registers.py` and `ports.md` are generated from the [`TableRow`]s, and a test holds
//! the manual's tables equal to them. So each doc comment on a register or a bit is also what users read.
//!
//! A *run* lasts from the host's start until the chip halts. A *step* is one update of the weights. The *queue* holds
//! the examples in the chip's memory, each in a *slot*. The *aids* help to debug a new chip, and a *view* is one byte
//! of its state that they can show.

use crate::hdl::snake_case;

/// What [`ByteRegister::Protocol`] reads as. The high four bits are a fixed mark, and the low four the version.
pub const PROTOCOL: u8 = 0xA1;
/// In the first byte of a frame, this bit makes the frame a write.
pub const WRITE: u8 = 0x80;
/// The rate of the UART that carries the byte protocol on an FPGA.
pub const BAUD: u32 = 1_000_000;
/// The low bits of [`WordRegister::Base`] that are always zero.
pub const PAGE_BITS: u32 = 12;
/// The width of the steps register.
pub const STEP_BITS: u32 = 16;

/// A register, a bit or a view, as the generated files and the manual list it.
#[derive(Clone, Debug)]
pub struct TableRow {
    /// In snake case.
    pub name: String,
    /// A register's or a view's number, or a bit's position.
    pub number: u32,
    /// One line of Markdown.
    pub meaning: &'static str,
}

/// Declares a constant for each bit's position, and `rows`, which lists the bits with their doc comments.
macro_rules! bits {
    ($($(#[doc = $doc:literal])+ $name:ident = $position:literal,)+) => {
        $($(#[doc = $doc])+ pub const $name: u32 = $position;)+

        pub fn rows() -> Vec<super::TableRow> {
            vec![$(super::TableRow {
                name: stringify!($name).to_lowercase(),
                number: $name,
                meaning: concat!($($doc),+).trim(),
            }),+]
        }
    };
}

/// Declares an enum, the list `ALL` of its variants, and `row`, which gives a variant with its doc comment.
macro_rules! numbered {
    ($(#[$about:meta])* $type:ident { $($(#[doc = $doc:literal])+ $name:ident = $number:literal,)+ }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $type { $($(#[doc = $doc])+ $name = $number,)+ }

        impl $type {
            pub const ALL: &[Self] = &[$(Self::$name),+];

            pub fn row(self) -> TableRow {
                let meaning = match self { $(Self::$name => concat!($($doc),+),)+ };
                TableRow { name: snake_case(&self), number: self as u32, meaning: meaning.trim() }
            }
        }
    };
}

/// The bits that a host writes to the control register.
pub mod control {
    bits! {
        /// Runs the program from its start, and clears the count of saturations. A write without this bit halts
        /// the chip.
        START = 0,
        /// Stops after the forward pass, and stays on the same example.
        FORWARD_ONLY = 1,
        /// Goes back to the queue's first slot. Without it, a run goes on from the slot where the last run ended,
        /// and wraps around.
        REWIND = 2,
        /// With `forward_only`, computes only a decoder's last position. The run before must have been a forward
        /// pass over the other positions.
        NEWEST = 3,
        /// On a Wishbone port only: lowers `irq`. Such a write does nothing else, so the status stays and a run
        /// goes on.
        ACKNOWLEDGE = 4,
    }
}

/// The bits that a host reads from the control register.
pub mod status {
    bits! {
        /// The chip is running, and the host must leave its memory alone.
        BUSY = 0,
        /// The last run has ended by itself.
        DONE = 1,
        /// The run ended early: on a program for another chip, an invalid instruction, a slot that was never
        /// filled, or an error from memory.
        FAULT = 2,
    }
}

/// The bits of [`WordRegister::Mode`].
pub mod mode {
    bits! {
        /// A refused access gets `wb_ack_o` in place of `wb_err_o`, for a processor that ignores errors.
        ACKS_REFUSALS = 0,
        /// The host may write data during a run, to refill the queue. Such a write may have to wait.
        REFILLS = 1,
        /// Read only: an access has been refused since the host last wrote this register.
        REFUSED = 2,
    }
}

/// The bits that a host writes to [`ByteRegister::Aids`].
pub mod aids {
    use super::{TableRow, snake_case};

    bits! {
        /// A `start` runs one instruction. Only a `start` with `rewind` goes back to the program's first.
        SINGLE_STEPS = 0,
        /// With PSRAM: no burst is longer than a line, which suits a slow clock. A reset sets this bit if
        /// `hardware.clock_mhz` needs it, and otherwise clears it.
        SHORT_BURSTS = 1,
        /// This bit and the next choose the view, which is what the register reads as. A reset chooses view 0.
        VIEW = 2,
    }

    numbered! {
        /// What the register reads as. The chip's spare outputs show the low six bits.
        ///
        /// No view shows the instruction itself. That would draw wires from all of its latches to one place,
        /// which cannot be routed.
        View {
            /// Bits 7 to 0 of the program counter, which stays where the chip halted.
            Counter = 0,
            /// Bits 13 to 6 of the program counter.
            CounterHigh = 1,
            /// From the top: bits 15 and 14 of the program counter, `fault`, `done`, and four bits that number
            /// the phase of the instruction.
            State = 2,
            /// In bit 0, the parity of the instruction as the chip holds it.
            Parity = 3,
        }
    }
}

numbered! {
    /// The 32-bit registers of the Wishbone port, by word address.
    WordRegister {
        /// Read only: the chip's ID in bits 15:0, and the protocol's mark, A1h, in bits 23:16.
        Id = 0,
        /// The control bits when written, and the status bits when read.
        Control = 1,
        /// The steps to take, in 16 bits. It counts down during a run, and 0 starts a run of 65,536.
        Steps = 2,
        /// Read only: how many results saturated in the last run, up to 4,294,967,295.
        Saturations = 3,
        /// The mode bits, which a reset clears.
        Mode = 4,
        /// What is written is added to `steps`, even during a run. It reads as zero.
        MoreSteps = 5,
        /// On AXI only: where the chip's memory starts, a multiple of 4,096. A reset clears it.
        Base = 6,
        /// On AXI only, and read only: the address of the last run's first error response, with bit 0 set. It is
        /// zero if there was none.
        BusError = 7,
        /// On AXI only: the bytes of memory from `base` on that the chip may reach. An access at or beyond
        /// it is not made, and ends the run with a fault. A reset clears it.
        Limit = 8,
    }
}

impl WordRegister {
    /// The registers that a chip has. Only a chip on AXI has those from [`Self::Base`] on.
    pub fn all(has_bus_master: bool) -> &'static [Self] {
        if has_bus_master { Self::ALL } else { &Self::ALL[..Self::Base as usize] }
    }
}

numbered! {
    /// The registers of the byte protocol, which SPI or a UART carries.
    ///
    /// A frame is two bytes: the register's number, with [`WRITE`] for a write, and then the data.
    ByteRegister {
        /// Read only: bits 7:0 of the chip's ID.
        IdLow = 0,
        /// Read only: bits 15:8 of the chip's ID.
        IdHigh = 1,
        /// The control bits when written, and the status bits when read.
        Control = 2,
        /// With PSRAM, write only: 0 to 3 extra clocks before the PSRAM's data is sampled. A reset sets it to 1.
        ReadDelay = 3,
        /// Bits 7:0 of the steps to take. They count down during a run, and 0 starts a run of 65,536.
        StepsLow = 4,
        /// Bits 15:8 of the steps to take.
        StepsHigh = 5,
        /// Read only: bits 7:0 of how many results saturated in the last run, up to 65,535.
        SaturationsLow = 6,
        /// Read only: bits 15:8 of the count of saturations.
        SaturationsHigh = 7,
        /// Write only: bits 7:0 of the address of a byte in memory.
        AddressLow = 8,
        /// Write only: bits 15:8 of the address.
        AddressMiddle = 9,
        /// Write only: bits 23:16 of the address.
        AddressHigh = 10,
        /// A write stores a byte at the address. A read gives the byte that the read before it fetched, and
        /// fetches the byte at the address. Both then add one to the address.
        Data = 11,
        /// With PSRAM, write only: sends the byte to the PSRAM as a command, on one wire.
        SpiCommand = 12,
        /// With PSRAM, write only: sends the byte to the PSRAM as a command, on four wires.
        QuadCommand = 13,
        /// On a Tiny Tapeout chip only: the bits of the aids when written, and the chosen view when read.
        Aids = 14,
        /// Read only: A1h, the mark of this protocol's version 1.
        Protocol = 15,
    }
}
