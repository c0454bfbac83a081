//! What a board's firmware and its host agree on. The firmware's `protocol.h` is written from this file.
//!
//! A message is little-endian 32-bit words, the last of which is the CRC-32 of the rest. A request is its number, a
//! [`BoardCommand`], three arguments and any data. A reply is the request's number inverted, a [`BoardOutcome`], the
//! count of resets since power-up, the core's step and any results. A *copy* is a dump that the firmware keeps in the
//! DRAM.

use std::net::Ipv4Addr;

use anyhow::Result;
use indicatif::HumanBytes;
use minijinja::context;

use crate::{
    error::refuse,
    host::{soc::capitals, template::render},
};

const HEADER: &str = include_str!("../../../rtl-templates/soc/board/firmware/protocol.h.jinja");

pub const PROTOCOL_VERSION: u32 = 1;
pub const UDP_PORT: u16 = 7470;
/// The most that the ULX3S's USB bridge, an FT231X, can do.
pub const SERIAL_BAUD: u32 = 3_000_000;

/// The most data in a message. It fits an Ethernet frame, and is a whole number of any DRAM's words, so that a write
/// which a reset cuts off cannot touch the one before it.
pub const DATA_WORDS: usize = 352;
/// A request has five words before its data, and one after.
pub const MESSAGE_WORDS: usize = DATA_WORDS + 6;
/// In the outbox, a prediction's logits follow its label, which has two words, and its fraction.
pub const PREDICTION_WORDS: usize = 3;

/// A part of the board's DRAM.
#[derive(Clone, Copy)]
pub struct DramArea {
    pub offset: usize,
    pub bytes: usize,
}

impl DramArea {
    const fn followed_by(self, bytes: usize) -> Self {
        Self { offset: self.offset + self.bytes, bytes }
    }
}

/// Holds `model.bin`.
pub const MODEL: DramArea = DramArea { offset: 0, bytes: 512 << 10 };
/// Holds the host's packed examples.
pub const INBOX: DramArea = MODEL.followed_by(512 << 10);
/// The firmware unpacks one step's examples here.
pub const UNPACKED: DramArea = INBOX.followed_by(1 << 20);
/// Holds predictions, or the logits of a vocabulary of up to 262,144 tokens.
pub const OUTBOX: DramArea = UNPACKED.followed_by(1 << 20);
/// Where the core's memory starts. The two copies follow it, each at the start of a page.
pub const MEMORY_OFFSET: usize = OUTBOX.followed_by(0).offset;
const PAGE_BYTES: usize = 4096;

/// Each command's comment lists its arguments, and then its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoardCommand {
    /// None. The protocol's version, the chip's ID, the DRAM's bytes, the bytes of `model.bin` or else zero, and the
    /// image's ID.
    Status,
    /// An offset in the DRAM and a count of words, which are the data and then zeros. None.
    Write,
    /// An offset in the DRAM and a count of words. Those words.
    Read,
    /// Gives up the model, before its memory is overwritten.
    Forget,
    /// The bytes of `model.bin`, and the steps that the weights in the core's memory have taken. None.
    Accept,
    /// The step to start at, the count of steps in the inbox, and the steps from one copy to the next. The mean loss of
    /// the steps' last examples, and the count of saturations.
    Learn,
    /// The count of examples in the inbox. The predictions are in the outbox.
    Predict,
    /// A position of the inbox's example, and whether the example only adds a token to the last one. The logits are in
    /// the outbox.
    Logits,
    /// Makes a copy, unless the newest is of this step. That copy's offset in the DRAM, and its bytes.
    Keep,
}

impl BoardCommand {
    const ALL: [Self; 9] = [
        Self::Status,
        Self::Write,
        Self::Read,
        Self::Forget,
        Self::Accept,
        Self::Learn,
        Self::Predict,
        Self::Logits,
        Self::Keep,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoardOutcome {
    Done,
    /// The firmware is at work, and its reply will follow.
    Busy,
    BadRequest,
    /// The DRAM did not give back what was written.
    BadDram,
    NoModel,
    /// The core is not at the step that the request starts at, as after a reset.
    OtherStep,
    /// The core faulted or hung, and has gone back to the newest copy.
    CoreFailed,
}

impl BoardOutcome {
    pub const ALL: [Self; 7] = [
        Self::Done,
        Self::Busy,
        Self::BadRequest,
        Self::BadDram,
        Self::NoModel,
        Self::OtherStep,
        Self::CoreFailed,
    ];
}

/// Refuses a model that a DRAM cannot hold. The core needs `memory_bytes`, and a dump has `dump_bytes`.
pub fn require_room(memory_bytes: usize, dump_bytes: usize, dram_bytes: usize) -> Result<()> {
    let pages = |bytes: usize| bytes.next_multiple_of(PAGE_BYTES);
    let needed = MEMORY_OFFSET + pages(memory_bytes) + 2 * pages(dump_bytes);
    if needed > dram_bytes {
        refuse!(
            "the model needs {} of DRAM, with two copies of the {} that learn, and the board has {}: lower \
             model.context or hardware.queue, let fewer weights learn with train.lora_rank or train.trainable, or take \
             a smaller model",
            HumanBytes(needed as u64),
            HumanBytes(dump_bytes as u64),
            HumanBytes(dram_bytes as u64)
        );
    }
    Ok(())
}

/// The text of `protocol.h`, for a board that has the address `ip` if its link is Ethernet.
pub fn c_header(ip: Ipv4Addr) -> Result<String> {
    let numbers = [
        ("PROTOCOL_VERSION", PROTOCOL_VERSION as usize),
        ("UDP_PORT", UDP_PORT.into()),
        ("DATA_WORDS", DATA_WORDS),
        ("MESSAGE_WORDS", MESSAGE_WORDS),
        ("PREDICTION_WORDS", PREDICTION_WORDS),
        ("MEMORY_OFFSET", MEMORY_OFFSET),
        ("PAGE_BYTES", PAGE_BYTES),
    ];
    let mut constants = Vec::from(numbers.map(|(name, value)| context! { name, value }));
    for (area, DramArea { offset, bytes }) in
        [("MODEL", MODEL), ("INBOX", INBOX), ("UNPACKED", UNPACKED), ("OUTBOX", OUTBOX)]
    {
        constants.push(context! { name => format!("{area}_OFFSET"), value => offset });
        constants.push(context! { name => format!("{area}_BYTES"), value => bytes });
    }
    let values = context! {
        constants,
        ip => Vec::from(ip.octets().map(u32::from)),
        commands => Vec::from(BoardCommand::ALL.map(capitals)),
        outcomes => Vec::from(BoardOutcome::ALL.map(capitals)),
    };
    render(HEADER, &values)
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// The last word is filled up with zeros.
pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    bytes.chunks(size_of::<u32>()).map(word).collect()
}

/// The message of these words, with its checksum.
pub fn sealed(words: &[u32]) -> Vec<u8> {
    let mut message = bytes_of(words);
    message.extend(crc32fast::hash(&message).to_le_bytes());
    message
}

/// The words of a message, or `None` if it is damaged.
pub fn unsealed(message: &[u8]) -> Option<Vec<u32>> {
    let (body, checksum) = message.split_last_chunk()?;
    (crc32fast::hash(body) == u32::from_le_bytes(*checksum)).then(|| words_of(body))
}
