//! The binary files of an image, and dumps. Each is a header, and then records that a host obeys in order. An image is
//! the folder that a host loads into a chip, and a dump is the trained state that it reads back. A line is the elements
//! that the chip's memory gives in one access.
//!
//! The header is `tapegrad`, the format's version and the image's ID. A record is five little-endian 32-bit numbers: a
//! [`RecordKind`] and its four arguments. For some kinds, bytes follow. No record needs more than [`LONGEST_PAYLOAD`]
//! bytes of a host's memory, except that a loss record has one byte for each position of its example.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::{error::Failure, files, isa::HostBytes};

pub const MAGIC: &str = "tapegrad";
/// The newest format, which an image has if its model has a head or its chip is on AXI.
pub const FORMAT_VERSION: u32 = 2;
/// The format of every other image, so that firmware with a driver that knows only this one still takes it.
pub const FIRST_FORMAT_VERSION: u32 = 1;
/// The flag, in a dump's end record, of weights that were trained on the host's own examples.
pub const OWN_EXAMPLES: u32 = 1;
/// The most bytes that one record writes or checks. It is a multiple of every line's length, so that a record starts at
/// the start of a line.
const LONGEST_PAYLOAD: usize = 1024;
/// The most bytes that one record of the C driver's dump writes.
pub const DUMP_RECORD_BYTES: usize = 256;
/// The size of a file's header, and of a record without its bytes.
pub const HEADER_BYTES: usize = MAGIC.len() + 2 * size_of::<u32>();
pub const RECORD_BYTES: usize = 5 * size_of::<u32>();
const MAX_DUMP_BYTES: u64 = 2 << 30;

/// Each kind's comment lists its arguments.
#[derive(Clone, Copy)]
pub enum RecordKind {
    /// The step that the chip has reached, flags, the CRC-32 of all of the file before it, and that checksum's
    /// complement. If the last three are zero, the file has no such checksum. A file without this record was cut short.
    End = 0,
    /// An address, a length, and the CRC-32 of the bytes, which follow.
    Write = 1,
    /// The training steps to take, the step then reached, the saturations to expect, and a time limit in milliseconds.
    Run = 2,
    /// The positions of the last example, and the sum to expect of its losses. A byte follows for each position,
    /// which is 1 if the position has a target.
    Loss = 3,
    /// An address, a length, the CRC-32 to expect, and how many bytes of each line count. The rest count as zeros.
    Read = 4,
    /// Runs a single instruction. The program counter to expect, the length of the instruction's name, and a time limit
    /// in milliseconds. The name follows.
    Step = 5,
    /// An address, a length, and two numbers for the [`Latches`] under test, if any. The bytes to expect follow.
    Expect = 6,
}

/// The latches that an expect record tests, so that the driver can name a faulty one.
#[derive(Clone, Copy)]
pub enum Latches {
    /// The latches that hold the current instruction, which has this many bits.
    Instruction { bits: u32 },
    /// The accumulators, which hold this many rows of a square matrix of results at a time.
    Accumulators { rows: usize },
    /// The buffer with this number, among those that each hold a square block of a matrix.
    Square(usize),
}

/// The records of a file that is being written.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
}

impl Records {
    fn push_numbers(&mut self, numbers: &[u32]) {
        self.bytes.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
    }

    fn push(&mut self, kind: RecordKind, arguments: [u32; 4], payload: &[u8]) {
        self.push_numbers(&[kind as u32]);
        self.push_numbers(&arguments);
        self.bytes.extend(payload);
    }

    pub fn write(&mut self, blocks: &[HostBytes]) {
        for (address, bytes) in blocks.iter().flat_map(payloads) {
            self.push(RecordKind::Write, [address, bytes.len() as u32, crc32fast::hash(bytes), 0], bytes);
        }
    }

    pub fn run(&mut self, steps: u32, step_reached: u32, saturations: u32, most_milliseconds: u32) {
        self.push(RecordKind::Run, [steps, step_reached, saturations, most_milliseconds], &[]);
    }

    pub fn loss(&mut self, has_target: &[u8], sum: i32) {
        self.push(RecordKind::Loss, [has_target.len() as u32, sum as u32, 0, 0], has_target);
    }

    pub fn read(&mut self, expected: &HostBytes, used_bytes_per_line: usize) {
        for (address, bytes) in payloads(expected) {
            let arguments = [address, bytes.len() as u32, crc32fast::hash(bytes), used_bytes_per_line as u32];
            self.push(RecordKind::Read, arguments, &[]);
        }
    }

    pub fn step(&mut self, position: usize, name: &str, most_milliseconds: u32) {
        self.push(
            RecordKind::Step,
            [position as u32, name.len() as u32, most_milliseconds, 0],
            name.as_bytes(),
        );
    }

    pub fn expect(&mut self, block: &HostBytes, latches: Option<Latches>) {
        let [family, number] = match latches {
            None => [0, 0],
            Some(Latches::Instruction { bits }) => [1, bits],
            Some(Latches::Accumulators { rows }) => [2, rows as u32],
            Some(Latches::Square(number)) => [3, number as u32],
        };
        for (address, bytes) in payloads(block) {
            self.push(RecordKind::Expect, [address, bytes.len() as u32, family, number], bytes);
        }
    }

    /// The records so far, without a header or an end.
    pub fn body(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_file(mut self, header: FileHeader, step_reached: u32) -> Vec<u8> {
        self.bytes.splice(..0, header.bytes());
        let flags = 0;
        self.push_numbers(&[RecordKind::End as u32, step_reached, flags]);
        let checksum = crc32fast::hash(&self.bytes);
        self.push_numbers(&[checksum, !checksum]);
        self.bytes
    }
}

/// What all files of one image start with.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct FileHeader {
    pub format_version: u32,
    /// The checksum of the image's records. A dump carries it too.
    pub image_id: u32,
}

impl FileHeader {
    pub fn bytes(self) -> Vec<u8> {
        [MAGIC.as_bytes(), &self.format_version.to_le_bytes(), &self.image_id.to_le_bytes()].concat()
    }
}

/// Cuts a block into the payloads of records, each with its address.
fn payloads(block: &HostBytes) -> impl Iterator<Item = (u32, &[u8])> {
    (block.address as u32..).step_by(LONGEST_PAYLOAD).zip(block.bytes.chunks(LONGEST_PAYLOAD))
}

/// What a driver read from a chip. It is a file of write records, so a driver can also load it.
pub struct Dump {
    pub image_id: u32,
    pub step: u32,
    /// Whether the host trained the chip on examples of its own, and not on those of the image.
    pub has_own_examples: bool,
    /// In the order of their addresses.
    pub(super) blocks: Vec<HostBytes>,
}

impl Dump {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(Self::parse(&files::read(path, MAX_DUMP_BYTES, "dump")?)
            .map_err(|error| Self::unusable(path, error))?)
    }

    pub(super) fn unusable(path: &Path, error: anyhow::Error) -> Failure {
        Failure::Input(format!("cannot use the dump {}: {error:#}", path.display()))
    }

    pub fn parse(file: &[u8]) -> Result<Self> {
        const NOT_A_DUMP: &str = "it is not a dump, such as the driver writes";
        const DAMAGED: &str = "it is damaged: copy it from the board again";
        let mut rest = file.strip_prefix(MAGIC.as_bytes()).context(NOT_A_DUMP)?;
        let [version, image_id] = take_numbers(&mut rest)?;
        ensure!(
            (FIRST_FORMAT_VERSION..=FORMAT_VERSION).contains(&version),
            "its format is {version}, and this tapegrad knows {FORMAT_VERSION}"
        );
        let mut blocks: Vec<HostBytes> = Vec::new();
        loop {
            let [kind] = take_numbers(&mut rest)?;
            if kind == RecordKind::End as u32 {
                break;
            }
            ensure!(kind == RecordKind::Write as u32, NOT_A_DUMP);
            let [address, length, checksum, _] = take_numbers(&mut rest)?;
            let bytes = take(&mut rest, length as usize)?;
            ensure!(crc32fast::hash(bytes) == checksum, DAMAGED);
            // Records that follow each other are joined, so that `byte` has few blocks to search.
            match blocks.last_mut().filter(|last| last.address + last.bytes.len() == address as usize) {
                Some(last) => last.bytes.extend(bytes),
                None => blocks.push(HostBytes { address: address as usize, bytes: bytes.into() }),
            }
        }
        let [step, flags] = take_numbers(&mut rest)?;
        let checksum = crc32fast::hash(&file[..file.len() - rest.len()]);
        let stated = take_numbers(&mut rest)?;
        let has_no_checksum = flags == 0 && stated == [0, 0];
        ensure!(has_no_checksum || stated == [checksum, !checksum], DAMAGED);
        blocks.sort_by_key(|block| block.address);
        Ok(Self { image_id, step, has_own_examples: flags & OWN_EXAMPLES != 0, blocks })
    }

    /// Its bytes, with each run of neighbouring blocks as one.
    pub fn into_joined_blocks(mut self) -> Vec<HostBytes> {
        self.blocks.dedup_by(|next, previous| {
            let continues = previous.address + previous.bytes.len() == next.address;
            if continues {
                previous.bytes.append(&mut next.bytes);
            }
            continues
        });
        self.blocks
    }

    pub fn byte(&self, address: usize) -> Option<u8> {
        let block = self.blocks[..self.blocks.partition_point(|block| block.address <= address)].last()?;
        block.bytes.get(address - block.address).copied()
    }
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).context("it is cut short: dump the chip again")
}

fn take_numbers<const COUNT: usize>(rest: &mut &[u8]) -> Result<[u32; COUNT]> {
    let (words, _) = take(rest, size_of::<[u32; COUNT]>())?.as_chunks();
    Ok(std::array::from_fn(|index| u32::from_le_bytes(words[index])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_reads_back_unless_it_is_cut_short_or_any_byte_changed() {
        let mut records = Records::default();
        let bytes: Vec<u8> = (0..1500).map(|index| (index % 251) as u8).collect();
        records.write(&[HostBytes { address: 64, bytes }]);
        let file = records.into_file(FileHeader { format_version: FORMAT_VERSION, image_id: 7 }, 9);
        let dump = Dump::parse(&file).unwrap();
        assert_eq!((dump.image_id, dump.step), (7, 9));
        assert_eq!([63, 65, 1563, 1564].map(|address| dump.byte(address)), [None, Some(1), Some(244), None]);

        for place in 0..file.len() {
            assert!(Dump::parse(&file[..place]).is_err(), "cut at {place}");
            let mut damaged = file.clone();
            damaged[place] ^= 1;
            assert!(Dump::parse(&damaged).is_err(), "byte {place} changed");
        }
    }
}
