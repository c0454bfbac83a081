//! A shadow of the chip's memory, which records what each line holds in place of its numbers.
//!
//! A *line* is the `side` elements that memory gives in one access. A *half line* is the low or the high half of each
//! of those elements.

use std::ops::Range;

use super::{Rule, Violation};
use crate::{compiler::FixedProgram, isa::Half};

/// Names one value of one line of a tensor. Each write makes a new stamp.
pub type Stamp = u32;

/// The stamp of a line that has not been written.
pub const UNWRITTEN: Stamp = 0;

/// A value may be stored in two halves. Its top bits have the value's stamp, which is even, and its remaining bits
/// have that stamp plus one.
pub const PARTS: u32 = 2;

/// Where half a line is stored. The half is `Low` or `High`.
#[derive(Clone, Copy)]
pub struct HalfLine {
    line: i64,
    half: Half,
}

/// The half lines that hold a value's top bits and, if it fills both halves, its remaining bits.
pub fn half_lines(line: i64, half: Half) -> [Option<HalfLine>; 2] {
    let at = |half| Some(HalfLine { line, half });
    if half == Half::Both { [at(Half::High), at(Half::Low)] } else { [at(half), None] }
}

pub struct ShadowMemory {
    /// The lines that tensors may use.
    lines: Range<i64>,
    /// The stamps of the low and the high half of every line.
    stamps: Vec<[Stamp; 2]>,
}

impl ShadowMemory {
    pub fn new(program: &FixedProgram) -> Self {
        let lines = program.chip.lines;
        Self { lines: program.map.program_lines as i64..lines as i64, stamps: vec![[UNWRITTEN; 2]; lines] }
    }

    /// The stamp of a half line, which must be one that tensors may use.
    pub fn at(&mut self, HalfLine { line, half }: HalfLine) -> Result<&mut Stamp, Violation> {
        if !self.lines.contains(&line) {
            let message = format!("uses line {line}, and tensors may only use {:?}", self.lines);
            return Err(Violation::new(Rule::Bounds, message));
        }
        Ok(&mut self.stamps[line as usize][usize::from(half == Half::High)])
    }

    /// The first stamp among `parts` that does not belong to `value`, if there is one.
    pub fn intruder(
        &mut self,
        parts: [Option<HalfLine>; 2],
        value: Stamp,
    ) -> Result<Option<Stamp>, Violation> {
        for (expected, place) in (value..).zip(parts.into_iter().flatten()) {
            let found = *self.at(place)?;
            if found != expected {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    pub fn store(&mut self, parts: [Option<HalfLine>; 2], value: Stamp) -> Result<(), Violation> {
        for (stamp, place) in (value..).zip(parts.into_iter().flatten()) {
            *self.at(place)? = stamp;
        }
        Ok(())
    }
}
