//! The sets of banks that make up the data memory, and which set holds a line.
//!
//! A *square* is `side` consecutive lines, which start at a multiple of `side`.
//!
//! A *line* is the `side` elements that memory gives in one access, one from each *bank*. The read ports
//! serve an instruction's factors `a` and `b`, and the *addend* that it adds to their sum. An array of
//! multipliers *folds* if it can use its first two rows as one row of twice the length.

use super::RamCore;
use std::ops::Range;

use crate::{hdl::Signal, isa::line_ranges};

/// A read port of the data memory. Its number is its place in lists of the ports.
#[derive(Clone, Copy, PartialEq)]
pub enum ReadPort {
    A,
    B,
    Addend,
    /// The second row's `b`, which only an array that folds has.
    NextB,
}

impl ReadPort {
    pub const ALL: [Self; 4] = [Self::A, Self::B, Self::Addend, Self::NextB];

    pub fn name(self) -> &'static str {
        match self {
            Self::A => "a",
            Self::B => "b",
            Self::Addend => "addend",
            Self::NextB => "next_b",
        }
    }
}

/// `side` banks that serve one read port in a cycle. A set is one of the chip's RAMs, or half of the first
/// RAM.
pub struct BankSet {
    pub name: String,
    pub lines: Range<usize>,
    /// For half a RAM: whether it holds the squares whose numbers have an odd count of one bits, or the
    /// others. Two squares whose numbers differ in one bit then lie in different halves, and can be read at
    /// once.
    pub parity: Option<bool>,
    /// The read ports that can reach the set. If several ask in one cycle, the first of them is served.
    pub readers: Vec<ReadPort>,
}

pub fn bank_sets(chip: &RamCore) -> Vec<BankSet> {
    use ReadPort::{A, Addend, B, NextB};
    let mut sets = Vec::new();
    for (number, lines) in line_ranges(&chip.rams).enumerate() {
        if number == 0 && chip.array.folds {
            sets.extend([("even", false), ("odd", true)].map(|(name, is_odd)| BankSet {
                name: format!("ram_0_{name}"),
                lines: lines.clone(),
                parity: Some(is_odd),
                readers: vec![A, B, NextB, Addend],
            }));
        } else {
            sets.push(BankSet {
                name: format!("ram_{number}"),
                lines,
                parity: None,
                readers: vec![A, B, Addend],
            });
        }
    }
    sets
}

impl BankSet {
    /// How many words each bank has.
    pub fn words(&self) -> usize {
        if self.parity.is_some() { self.lines.len() / 2 } else { self.lines.len() }
    }

    /// Whether the set holds `line`. The comparisons' wires are named after `port`, and all sets share them.
    pub fn holds<'m>(&self, chip: &RamCore, port: &str, line: Signal<'m>) -> Signal<'m> {
        let m = line.module();
        let square = square(chip, line);
        let shared_wire = |name: String, value| m.find(&name).unwrap_or_else(|| m.wire(name, value));
        let reaches = |bound: usize| match bound {
            0 => m.high(),
            _ if bound == chip.lines => m.low(),
            _ => shared_wire(format!("{port}_from_line_{bound}"), square.ge(bound / chip.side)),
        };
        let is_inside = reaches(self.lines.start) & !reaches(self.lines.end);
        let Some(holds_odd) = self.parity else { return is_inside };
        let is_odd = shared_wire(format!("{port}_is_odd"), square.parity());
        is_inside & if holds_odd { is_odd } else { !is_odd }
    }

    /// The number of the square that contains `line`, counted among the squares of this set.
    pub fn own_square<'m>(&self, chip: &RamCore, line: Signal<'m>) -> Signal<'m> {
        let square = square(chip, line);
        match self.parity {
            Some(_) => square.slice(1, square.bits() - 1),
            None => square - self.lines.start / chip.side,
        }
    }
}

fn square<'m>(chip: &RamCore, line: Signal<'m>) -> Signal<'m> {
    line.slice(chip.side_bits(), line.bits() - chip.side_bits())
}
