//! The commands that tapegrad sends to a harness (`tb/harness.cpp`, `tb/harness.v`), and the harness's replies. The
//! harness runs in the simulator, and clocks the test bench that holds the chip.
//!
//! A command is a line of one letter and two hexadecimal numbers. Commands go in batches, since a round trip
//! through the pipes takes as long as a few hundred clock cycles.

use std::io::Write;

/// A batch of commands. A command that is documented to answer gives one [`Word`].
#[derive(Default)]
pub struct Commands {
    text: Vec<u8>,
}

impl Commands {
    fn push(&mut self, letter: char, first: u64, second: u64) -> &mut Self {
        writeln!(self.text, "{letter} {first:x} {second:x}").expect("a Vec takes any write");
        self
    }

    pub fn reset(&mut self) -> &mut Self {
        self.push('z', 0, 0)
    }

    /// One access to the host port: a Wishbone word, or a register of the SPI link.
    pub fn write(&mut self, address: u32, value: u32) -> &mut Self {
        self.push('w', address.into(), value.into())
    }

    /// Answers with what the host port gives.
    pub fn read(&mut self, address: u32) -> &mut Self {
        self.push('r', address.into(), 0)
    }

    pub fn idle(&mut self, cycles: u64) -> &mut Self {
        self.push('i', cycles, 0)
    }

    /// Clocks the chip while it is busy, for at most `most_cycles`. Answers whether it is still busy.
    pub fn run(&mut self, most_cycles: u64) -> &mut Self {
        self.push('u', most_cycles, 0)
    }

    /// Answers with the cycles in which the chip has been busy.
    pub fn cycles(&mut self) -> &mut Self {
        self.push('c', 0, 0)
    }

    /// Turns [`Event::Store`] on or off.
    pub fn watch(&mut self, watching: bool) -> &mut Self {
        self.push('m', watching.into(), 0)
    }

    /// Asks for the bench's counts of each instruction's cycles, which arrive as [`Event::Count`]s.
    pub fn report(&mut self) -> &mut Self {
        self.push('d', 0, 0)
    }

    /// Writes one byte of the PSRAM's model directly.
    pub fn poke(&mut self, address: u32, byte: u8) -> &mut Self {
        self.push('p', address.into(), byte.into())
    }

    /// Writes directly to the model of the system's memory, which a chip reaches as a bus master. The bytes follow the
    /// command's line as they are.
    pub fn load(&mut self, address: usize, bytes: &[u8]) -> &mut Self {
        self.push('l', address as u64, bytes.len() as u64).text.extend(bytes);
        self
    }

    /// Answers with one byte of the PSRAM's model, or with eight of the model of the system's memory. Their address is
    /// then a multiple of eight.
    pub fn peek(&mut self, address: u32) -> &mut Self {
        self.push('g', address.into(), 0)
    }

    /// The text of the batch, which ends by asking for [`Reply::Sync`].
    pub(super) fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.push('s', 0, 0).text)
    }
}

/// A number from a simulator, whose bits may be 0, 1, X or Z.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Word {
    pub bits: u64,
    /// The bits that are X or Z. They are zero in `bits`.
    pub unknown: u64,
}

impl Word {
    pub fn known(self) -> Option<u64> {
        (self.unknown == 0).then_some(self.bits)
    }

    /// Parses hexadecimal, or binary after `'b`. A harness uses binary where single bits may be unknown.
    fn parse(text: &str) -> Option<Self> {
        let (digits, digit_bits) = text.strip_prefix("'b").map_or((text, 4), |digits| (digits, 1));
        digits.chars().try_fold(Self::default(), |word, digit| {
            let (bits, unknown) = match digit {
                'x' | 'X' | 'z' | 'Z' => (0, (1 << digit_bits) - 1),
                _ => (digit.to_digit(1 << digit_bits)?.into(), 0),
            };
            Some(Self { bits: word.bits << digit_bits | bits, unknown: word.unknown << digit_bits | unknown })
        })
    }
}

/// What the monitors in the test bench report unasked, between the answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The chip wrote memory: a RAM word, or a byte of an external memory.
    Store { cycle: u64, address: Word, value: Word },
    /// The chip has read or written a run of an external memory's bytes.
    Burst { address: usize, bytes: u64 },
    /// One of the bench's counts of an instruction's cycles.
    Count { index: usize, count: u64 },
}

pub(super) enum Reply<'line> {
    Value(Word),
    Event(Event),
    /// The chip broke this rule of its memory's protocol.
    Breach(&'line str),
    /// The host port never finished an access.
    Unanswered,
    /// A sign of life. A harness that is started with `+pulse=N` sends one every N cycles or commands.
    Pulse,
    /// The harness has finished the batch.
    Sync,
}

impl<'line> Reply<'line> {
    /// `None` for anything else that the simulator or a user's Verilog prints.
    pub fn parse(line: &'line str) -> Option<Self> {
        let (kind, rest) = line.split_once(' ').unwrap_or((line, ""));
        let mut words = rest.split(' ').map(Word::parse);
        let mut next = || words.next().flatten();
        Some(match kind {
            "value" => Self::Value(next()?),
            "store" => Self::Event(Event::Store { cycle: next()?.bits, address: next()?, value: next()? }),
            "burst" => Self::Event(Event::Burst { address: next()?.bits as usize, bytes: next()?.bits }),
            "count" => Self::Event(Event::Count { index: next()?.bits as usize, count: next()?.bits }),
            "breach" => Self::Breach(rest),
            "unanswered" => Self::Unanswered,
            "pulse" => Self::Pulse,
            "sync" => Self::Sync,
            _ => return None,
        })
    }
}
