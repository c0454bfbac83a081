//! The host's side of the Wishbone and SPI protocols, as commands for the harness, the code in the simulator that
//! clocks the chip.

use super::commands::{Commands, Word};
use crate::{
    host::dram,
    isa::{
        AddressMap, HostBytes, Link,
        host::{ByteRegister, WordRegister, control},
    },
    machine::{Chip, Program},
};

/// The cycles from the end of the write that starts the chip until the chip shows `busy`.
const START_CYCLES: u64 = 4;
/// The bit of an address that makes `tb/pins_bench.v` reach a RAM macro directly.
const BACK_DOOR: u32 = 1 << 31;

/// How the host reaches the chip and its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Host {
    Wishbone,
    /// The SPI link, which takes over a hundred cycles for each byte.
    Link,
    /// The SPI link for registers, and direct access to the simulation model of an external memory.
    LinkAndPreload,
    /// The SPI link for registers, and direct access to the simulation models of a netlist's RAM macros.
    LinkAndBackDoor,
    /// Wishbone for registers, and direct access to the simulation model of the system's memory.
    WishboneAndPreload,
}

/// About how many of the chip's cycles a simulator could run in the time that it takes to load one weight and to read it
/// back.
pub fn transfer_cycles(chip: &Chip) -> u64 {
    match Host::of(chip, false) {
        // Five cycles for each access.
        Host::Wishbone => 10,
        // Two bytes each way, at 140 cycles a byte.
        Host::Link => 560,
        // These clock next to nothing. The time goes to a command for each byte, or for many bytes.
        Host::LinkAndPreload | Host::LinkAndBackDoor => 10,
        Host::WishboneAndPreload => 2,
    }
}

impl Host {
    /// `load_over_link` is that of [`super::Options`].
    pub fn of(chip: &Chip, load_over_link: bool) -> Self {
        let simulation = chip.simulation();
        match chip.link() {
            Link::Wishbone if simulation.has_dram => Self::WishboneAndPreload,
            Link::Wishbone => Self::Wishbone,
            Link::Spi if load_over_link || !simulation.has_device() => Self::Link,
            Link::Spi => Self::LinkAndPreload,
        }
    }

    /// The host for a few bytes. These take the link, so that a netlist's own path to its macros is tested too.
    pub fn for_few_bytes(self) -> Self {
        if self == Self::LinkAndBackDoor { Self::Link } else { self }
    }

    /// Resets the chip, and brings up its external memory or tells it its part of the system's.
    pub fn power_up(commands: &mut Commands, program: &Program) {
        commands.reset();
        if let Program::Dense(_, program) = program {
            commands.write(WordRegister::Base as u32, dram::BASE);
            commands.write(WordRegister::Limit as u32, program.memory_bytes() as u32);
        }
        let chip = program.chip();
        if let Some(device) = &chip.simulation().device {
            commands.idle((device.power_up_microseconds * chip.clock_mhz()).ceil() as u64);
            for &(register, value) in device.wake_up {
                commands.write(register as u32, value.into());
            }
        }
    }

    /// Asks for the chip's ID. [`Self::number`] turns the answers into the ID, with the protocol's version above
    /// it.
    pub fn ask_id(self, commands: &mut Commands) {
        self.ask(
            commands,
            WordRegister::Id,
            &[ByteRegister::IdLow, ByteRegister::IdHigh, ByteRegister::Protocol],
        );
    }

    pub fn ask_status(self, commands: &mut Commands) {
        self.ask(commands, WordRegister::Control, &[ByteRegister::Control]);
    }

    pub fn ask_saturations(self, commands: &mut Commands) {
        let bytes = [ByteRegister::SaturationsLow, ByteRegister::SaturationsHigh];
        self.ask(commands, WordRegister::Saturations, &bytes);
    }

    /// Joins the answers for one register, lowest byte first. Gives `None` if any bit is unknown.
    pub fn number(answers: &[Word]) -> Option<u64> {
        answers.iter().rev().try_fold(0, |number, answer| Some(number << 8 | answer.known()?))
    }

    pub fn ask_bus_error(self, commands: &mut Commands) {
        self.ask(commands, WordRegister::BusError, &[]);
    }

    fn has_words(self) -> bool {
        matches!(self, Self::Wishbone | Self::WishboneAndPreload)
    }

    fn ask(self, commands: &mut Commands, word: WordRegister, bytes: &[ByteRegister]) {
        if self.has_words() {
            commands.read(word as u32);
        } else {
            for &register in bytes {
                commands.read(register as u32);
            }
        }
    }

    /// Starts a run of `steps` training steps. `flags` are the control register's other bits.
    pub fn start(self, commands: &mut Commands, steps: u32, flags: u32) {
        let control = 1 << control::START | flags;
        if self.has_words() {
            commands.write(WordRegister::Steps as u32, steps).write(WordRegister::Control as u32, control);
        } else {
            commands.write(ByteRegister::StepsLow as u32, steps & 0xff);
            commands.write(ByteRegister::StepsHigh as u32, steps >> 8);
            commands.write(ByteRegister::Control as u32, control);
        }
        commands.idle(START_CYCLES);
    }

    pub fn write(self, commands: &mut Commands, range: &HostBytes) {
        if self == Self::WishboneAndPreload {
            commands.load(range.address, &range.bytes);
            return;
        }
        self.seek(commands, range);
        for (address, bytes) in self.accesses(range) {
            let value = bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte));
            match self {
                Self::Wishbone | Self::Link | Self::LinkAndBackDoor => commands.write(address, value),
                _ => commands.poke(address, value as u8),
            };
        }
    }

    /// Asks for the bytes at `range`. [`Self::fill`] then takes them from the answers.
    pub fn read(self, commands: &mut Commands, range: &HostBytes) {
        self.seek(commands, range);
        if self == Self::Link {
            commands.read(ByteRegister::Data as u32);
        }
        for (address, _) in self.accesses(range) {
            match self {
                Self::Wishbone | Self::Link | Self::LinkAndBackDoor => commands.read(address),
                _ => commands.peek(address),
            };
        }
    }

    /// Fills `range` from the next `answers`. `part` chooses whether it gets each answer's bits, or the mask of its
    /// unknown bits.
    pub fn fill(
        self,
        range: &mut HostBytes,
        answers: &mut impl Iterator<Item = Word>,
        part: fn(Word) -> u64,
    ) {
        // Over SPI each read gives the byte that the read before it fetched, so the first answer is stale.
        let answers = answers.skip(usize::from(self == Self::Link));
        for (bytes, answer) in range.bytes.chunks_mut(self.access_bytes()).zip(answers) {
            bytes.copy_from_slice(&part(answer).to_le_bytes()[..bytes.len()]);
        }
    }

    /// Sets the link's address register to the start of `range`.
    fn seek(self, commands: &mut Commands, range: &HostBytes) {
        if self == Self::Link {
            let registers =
                [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
            for (register, byte) in registers.into_iter().zip(range.address.to_le_bytes()) {
                commands.write(register as u32, byte.into());
            }
        }
    }

    fn access_bytes(self) -> usize {
        match self {
            Self::Wishbone => AddressMap::WORD_BYTES,
            Self::WishboneAndPreload => size_of::<u64>(),
            Self::Link | Self::LinkAndPreload | Self::LinkAndBackDoor => 1,
        }
    }

    /// The address and the bytes of each access to `range`.
    fn accesses(self, range: &HostBytes) -> impl Iterator<Item = (u32, &[u8])> {
        let address = move |byte: usize| match self {
            Self::Link => ByteRegister::Data as u32,
            Self::LinkAndBackDoor => BACK_DOOR | byte as u32,
            Self::Wishbone => (byte / AddressMap::WORD_BYTES) as u32,
            Self::LinkAndPreload | Self::WishboneAndPreload => byte as u32,
        };
        (range.address..)
            .step_by(self.access_bytes())
            .map(address)
            .zip(range.bytes.chunks(self.access_bytes()))
    }
}
