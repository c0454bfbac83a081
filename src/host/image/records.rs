//! The binary files of an image, and a dump: a header, then records that a host obeys in order.
//!
//! The header is `tapegrad`, the format's version and the image's ID. A record is five little-endian 32-bit
//! numbers, a [`Kind`] and its four arguments, and for some kinds then bytes. No record needs more than
//! [`LONGEST`] bytes of a host's memory, apart from a loss's one byte a position.

use anyhow::{Context, Result, ensure};

use super::manifest::FORMAT_VERSION;
use crate::isa::Block;

const MAGIC: &[u8] = b"tapegrad";
/// A multiple of every line's length.
const LONGEST: usize = 1024;

#[derive(Clone, Copy)]
enum Kind {
    /// The step that the chip has reached. A file without it was cut short.
    End = 0,
    /// Address, length, CRC-32. The bytes follow.
    Write = 1,
    /// Steps, the step reached, the saturations to expect, and the milliseconds after which the chip hangs.
    Run = 2,
    /// Positions, and the sum to expect of the last example's losses. A byte a position follows: 1 if it counts.
    Loss = 3,
    /// Address, length, the CRC-32 to expect, and how many bytes of each line count. The others are taken as zero.
    Read = 4,
    /// The program counter to expect, a name's length, and the milliseconds after which the chip hangs. The name follows.
    Step = 5,
    /// Address, length, and two numbers for the [`Latches`] that it tests, if any. The bytes to expect follow.
    Expect = 6,
}

#[derive(Clone, Copy)]
pub enum Latches {
    Instruction {
        bits: u32,
    },
    /// They hold so many rows of a square at a time.
    Accumulators {
        rows: usize,
    },
    Square(usize),
}

#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
}

impl Records {
    fn push(&mut self, kind: Kind, arguments: [u32; 4], payload: &[u8]) {
        self.bytes.extend([kind as u32].into_iter().chain(arguments).flat_map(u32::to_le_bytes));
        self.bytes.extend(payload);
    }

    pub fn write(&mut self, blocks: &[Block]) {
        for (address, bytes) in blocks.iter().flat_map(pieces) {
            self.push(Kind::Write, [address, bytes.len() as u32, crc32fast::hash(bytes), 0], bytes);
        }
    }

    pub fn run(&mut self, steps: u32, step_reached: u32, saturations: u32, most_milliseconds: u32) {
        self.push(Kind::Run, [steps, step_reached, saturations, most_milliseconds], &[]);
    }

    pub fn loss(&mut self, has_target: &[u8], sum: i32) {
        self.push(Kind::Loss, [has_target.len() as u32, sum as u32, 0, 0], has_target);
    }

    pub fn read(&mut self, expected: &Block, used_of_each_line: usize) {
        for (address, bytes) in pieces(expected) {
            let arguments = [address, bytes.len() as u32, crc32fast::hash(bytes), used_of_each_line as u32];
            self.push(Kind::Read, arguments, &[]);
        }
    }

    pub fn step(&mut self, position: usize, name: &str, most_milliseconds: u32) {
        self.push(Kind::Step, [position as u32, name.len() as u32, most_milliseconds, 0], name.as_bytes());
    }

    pub fn expect(&mut self, block: &Block, latches: Option<Latches>) {
        let [family, number] = match latches {
            None => [0, 0],
            Some(Latches::Instruction { bits }) => [1, bits],
            Some(Latches::Accumulators { rows }) => [2, rows as u32],
            Some(Latches::Square(number)) => [3, number as u32],
        };
        for (address, bytes) in pieces(block) {
            self.push(Kind::Expect, [address, bytes.len() as u32, family, number], bytes);
        }
    }

    pub fn body(&self) -> &[u8] {
        &self.bytes
    }

    pub fn into_file(mut self, image_id: u32, step_reached: u32) -> Vec<u8> {
        self.push(Kind::End, [step_reached, 0, 0, 0], &[]);
        self.bytes.splice(..0, header(image_id));
        self.bytes
    }
}

pub fn header(image_id: u32) -> Vec<u8> {
    [MAGIC, &FORMAT_VERSION.to_le_bytes(), &image_id.to_le_bytes()].concat()
}

fn pieces(block: &Block) -> impl Iterator<Item = (u32, &[u8])> {
    (block.address as u32..).step_by(LONGEST).zip(block.bytes.chunks(LONGEST))
}

/// What a driver read from a chip. It is a file of writes, so a driver can also load it.
pub struct Dump {
    pub image_id: u32,
    pub step: u32,
    /// In the order of their addresses.
    blocks: Vec<Block>,
}

impl Dump {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let mut rest = bytes.strip_prefix(MAGIC).context("it is not a dump, such as the driver writes")?;
        let [version, image_id] = numbers(&mut rest)?;
        ensure!(
            version == FORMAT_VERSION,
            "its format is {version}, and this tapegrad knows {FORMAT_VERSION}"
        );
        let mut blocks: Vec<Block> = Vec::new();
        loop {
            let [kind, first, length, checksum, _] = numbers(&mut rest)?;
            if kind == Kind::End as u32 {
                blocks.sort_by_key(|block| block.address);
                return Ok(Self { image_id, step: first, blocks });
            }
            ensure!(kind == Kind::Write as u32, "it is not a dump, such as the driver writes");
            let bytes = take(&mut rest, length as usize)?;
            ensure!(crc32fast::hash(bytes) == checksum, "it is damaged: copy it from the board again");
            blocks.push(Block { address: first as usize, bytes: bytes.into() });
        }
    }

    pub fn byte(&self, address: usize) -> Option<u8> {
        let block = self.blocks[..self.blocks.partition_point(|block| block.address <= address)].last()?;
        block.bytes.get(address - block.address).copied()
    }
}

fn take<'a>(rest: &mut &'a [u8], length: usize) -> Result<&'a [u8]> {
    rest.split_off(..length).context("it is cut short: dump the chip again")
}

fn numbers<const COUNT: usize>(rest: &mut &[u8]) -> Result<[u32; COUNT]> {
    let (words, _) = take(rest, 4 * COUNT)?.as_chunks();
    Ok(std::array::from_fn(|index| u32::from_le_bytes(words[index])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_reads_back_unless_it_is_cut_short_or_its_data_changed() {
        let mut records = Records::default();
        let bytes: Vec<u8> = (0..1500).map(|index| (index % 251) as u8).collect();
        records.write(&[Block { address: 64, bytes }]);
        let mut file = records.into_file(7, 9);
        let dump = Dump::parse(&file).unwrap();
        assert_eq!((dump.image_id, dump.step), (7, 9));
        assert_eq!([63, 65, 1563, 1564].map(|address| dump.byte(address)), [None, Some(1), Some(244), None]);

        assert!((0..file.len()).all(|length| Dump::parse(&file[..length]).is_err()));
        file[100] ^= 1;
        assert!(Dump::parse(&file).is_err_and(|error| error.to_string().contains("damaged")));
    }
}
