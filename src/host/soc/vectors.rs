//! The text of the vectors of the self-checking test bench that `generate` writes, and the checks that every chip gets.
//!
//! The comment at the top of `bench.v.jinja` describes their format.

use std::fmt::Write;

use crate::isa::{
    AddressMap, HostBytes,
    host::{PROTOCOL, WordRegister, control, status},
};

const FORMAT_VERSION: usize = 1;
/// The control bits that start a run from the first of the examples that are queued in the chip's memory.
pub const RESTART: usize = 1 << control::START | 1 << control::REWIND;
/// Far more cycles than a chip takes to refuse the first instruction of a program.
const FAULT_CYCLES: usize = 2000;

/// The text of the vectors so far.
pub struct Vectors(String);

impl Vectors {
    /// The vectors start with a check of the chip's ID and its status after a reset.
    pub fn new(chip_id: u16) -> Self {
        let mut vectors = Self(String::new());
        vectors.command('v', FORMAT_VERSION, 0);
        vectors.expect_register(WordRegister::Id, usize::from(PROTOCOL) << 16 | usize::from(chip_id));
        vectors.expect_status(0);
        vectors
    }

    /// Ends with a write to the control register, which clears the status.
    pub fn finish(mut self) -> String {
        self.set(WordRegister::Control, 0);
        self.expect_status(0);
        self.command('e', 0, 0);
        self.0
    }

    /// Starts a run that must end at once with a fault, and raise `irq`. An acknowledgement then lowers `irq` and
    /// keeps the status.
    pub fn expect_a_fault(&mut self) {
        self.set(WordRegister::Control, RESTART);
        self.wait(FAULT_CYCLES);
        let faulted = 1 << status::DONE | 1 << status::FAULT;
        self.expect_status(faulted);
        self.set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
        self.expect_register(WordRegister::Control, faulted);
        self.expect_pins(0, 0);
    }

    /// Starts a run that must take all its steps. An acknowledgement during it neither halts the run nor hides its
    /// interrupt.
    pub fn expect_a_whole_run(&mut self, most_cycles: usize, saturations: u64) {
        self.set(WordRegister::Control, RESTART);
        self.set(WordRegister::Control, 1 << control::ACKNOWLEDGE);
        self.wait(most_cycles);
        self.expect_status(1 << status::DONE);
        self.expect_register(WordRegister::Steps, 0);
        self.expect_register(WordRegister::Saturations, saturations as usize);
    }

    /// Puts a block into the system's memory.
    pub fn store(&mut self, block: &HostBytes) {
        self.transfer('s', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    pub fn expect_in_memory(&mut self, block: &HostBytes) {
        self.transfer('m', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    fn command(&mut self, letter: char, first: usize, second: usize) {
        writeln!(self.0, "{letter} {first:x} {second:x}").expect("a String takes any write");
    }

    /// A command that writes or reads consecutive words, and then those words.
    fn transfer(&mut self, letter: char, word_address: usize, bytes: &[u8]) {
        let (words, _) = bytes.as_chunks();
        self.command(letter, word_address, words.len());
        for &word in words {
            writeln!(self.0, "{:x}", u32::from_le_bytes(word)).expect("a String takes any write");
        }
    }

    pub fn write(&mut self, block: &HostBytes) {
        self.transfer('w', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    pub fn expect(&mut self, block: &HostBytes) {
        self.transfer('r', block.address / AddressMap::WORD_BYTES, &block.bytes);
    }

    pub fn set(&mut self, register: WordRegister, value: usize) {
        self.transfer('w', register as usize, &(value as u32).to_le_bytes());
    }

    pub fn expect_register(&mut self, register: WordRegister, value: usize) {
        self.transfer('r', register as usize, &(value as u32).to_le_bytes());
    }

    /// Expects the port to refuse both a read and a write.
    pub fn expect_refusals(&mut self, word_address: usize) {
        for is_write in [false, true] {
            self.command('x', word_address, is_write.into());
        }
    }

    /// Waits until the chip is not busy.
    pub fn wait(&mut self, most_cycles: usize) {
        self.command('u', most_cycles, 0);
    }

    fn expect_pins(&mut self, busy: usize, irq: usize) {
        self.command('p', busy, irq);
    }

    /// Expects these status bits in the register, and `busy` and `done` on their pins too.
    pub fn expect_status(&mut self, bits: usize) {
        self.expect_register(WordRegister::Control, bits);
        self.expect_pins(bits >> status::BUSY & 1, bits >> status::DONE & 1);
    }
}
