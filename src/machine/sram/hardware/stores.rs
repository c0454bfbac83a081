//! The sets of banks that make up the data memory, and which of them holds a line.

use std::ops::Range;

use super::RamCore;
use crate::{
    hdl::{BIT, Signal},
    isa::line_ranges,
};

/// The last is there if the array folds.
pub const READ_PORTS: [&str; 4] = ["a", "b", "addend", "next_b"];

/// `side` banks, which serve one read port in a cycle.
pub struct Store {
    pub name: String,
    lines: Range<usize>,
    /// It has only the squares whose numbers have an odd count of ones, or only the others. So two squares that
    /// differ in one bit can be read at once.
    pub parity: Option<bool>,
    /// The read ports that reach it, by their precedence.
    pub readers: Vec<usize>,
}

pub fn stores(chip: &RamCore) -> Vec<Store> {
    let mut stores = Vec::new();
    for (number, lines) in line_ranges(&chip.rams).enumerate() {
        if number == 0 && chip.array.folds {
            stores.extend([("even", false), ("odd", true)].map(|(name, is_odd)| Store {
                name: format!("ram_0_{name}"),
                lines: lines.clone(),
                parity: Some(is_odd),
                readers: vec![0, 1, 3, 2],
            }));
        } else {
            stores.push(Store { name: format!("ram_{number}"), lines, parity: None, readers: vec![0, 1, 2] });
        }
    }
    stores
}

impl Store {
    /// The words of each bank.
    pub fn words(&self) -> usize {
        self.lines.len() >> u32::from(self.parity.is_some())
    }

    /// Whether it holds the line of the port with this name.
    pub fn holds<'m>(&self, chip: &RamCore, port: &str, line: Signal<'m>) -> Signal<'m> {
        let (m, square) = (line.module(), square(chip, line));
        let named = |name: String, value: &dyn Fn() -> Signal<'m>| {
            m.find(&name).unwrap_or_else(|| m.wire(name, value()))
        };
        let reaches = |bound: usize| match bound {
            0 => m.constant(BIT, 1),
            _ if bound == chip.lines => m.constant(BIT, 0),
            _ => named(format!("{port}_from_line_{bound}"), &|| square.ge(bound / chip.side)),
        };
        let is_odd = || square.parity();
        let is_inside = reaches(self.lines.start) & !reaches(self.lines.end);
        match self.parity {
            None => is_inside,
            Some(true) => is_inside & named(format!("{port}_is_odd"), &is_odd),
            Some(false) => is_inside & !named(format!("{port}_is_odd"), &is_odd),
        }
    }

    /// The number, among its own, of the square that has `line`.
    pub fn own_square<'m>(&self, chip: &RamCore, line: Signal<'m>) -> Signal<'m> {
        let square = square(chip, line);
        match self.parity {
            Some(_) => square.slice(1, square.bits() - 1),
            None if self.lines.start == 0 => square,
            None => square - self.lines.start / chip.side,
        }
    }
}

fn square<'m>(chip: &RamCore, line: Signal<'m>) -> Signal<'m> {
    line.slice(chip.side_bits(), line.bits() - chip.side_bits())
}
