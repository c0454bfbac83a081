//! A shadow of the chip's memories, which records what each line holds in place of its numbers.
//!
//! A *line* is the `side` elements that memory gives in one access. A *half line* is the low or the high half of each
//! of those elements. A *scratchpad* is on-chip RAM that *transfers* load from the system's memory and store back to
//! it. The system's memory keeps the top halves and the remaining halves in two regions, called *planes*.

use std::ops::Range;

use super::{Rule, Violation};
use crate::{
    compiler::Program,
    isa::{Elements, Half},
};

/// Names one value of one line of a tensor. Each write makes a new stamp, and a transfer copies stamps.
pub type Stamp = u32;

/// The stamp of a line that has not been written.
pub const UNWRITTEN: Stamp = 0;

/// A value may be stored in two halves. Its top bits have the value's stamp, which is even, and its remaining bits
/// have that stamp plus one.
pub const PARTS: u32 = 2;

/// Where half a line is stored.
#[derive(Clone, Copy)]
pub enum HalfLine {
    /// In the memory that instructions compute on. The half is `Low` or `High`.
    Local { line: i64, half: Half },
    /// In the system's memory, at a transfer's address.
    System { address: i64 },
}

/// The half lines that hold a value's top bits and, if it fills both halves, its remaining bits.
pub fn local_parts(line: i64, half: Half) -> [Option<HalfLine>; 2] {
    let at = |half| Some(HalfLine::Local { line, half });
    if half == Half::Both { [at(Half::High), at(Half::Low)] } else { [at(half), None] }
}

pub struct ShadowMemory {
    /// The lines that tensors may use, and the stamps of the low and the high half of every line.
    local_lines: Range<i64>,
    local: Vec<[Stamp; 2]>,
    /// The addresses that tensors may use in the system's memory, and their stamps. Only a chip on AXI has any.
    system_addresses: Range<i64>,
    system: Vec<Stamp>,
    /// The distance from a value's top bits to its remaining bits in the system's memory.
    plane_distance: i64,
}

impl ShadowMemory {
    pub fn new(program: &Program) -> Self {
        let chip = &program.chip;
        let addresses = &program.addresses;
        let mut system_addresses = 0..0;
        let mut plane_distance = 0;
        if let (true, Elements::Planes { stride, .. }) = (chip.machine().has_scratchpad(), addresses.elements)
        {
            let half_lines = |bytes: usize| (bytes / chip.half_line_bytes()) as i64;
            system_addresses = half_lines(addresses.data)..half_lines(addresses.data + addresses.data_bytes);
            plane_distance = half_lines(stride);
        }
        Self {
            local_lines: program.map.program_lines as i64..chip.lines as i64,
            local: vec![[UNWRITTEN; 2]; chip.lines],
            system: vec![UNWRITTEN; system_addresses.end as usize],
            system_addresses,
            plane_distance,
        }
    }

    /// Where the host finds a line of a tensor. `is_wide` tells whether the tensor has a second plane.
    pub fn host_parts(&self, line: i64, half: Half, is_wide: bool) -> [Option<HalfLine>; 2] {
        if self.system_addresses.is_empty() {
            return local_parts(line, half);
        }
        let address = self.system_addresses.start + line;
        let second = is_wide.then_some(HalfLine::System { address: address + self.plane_distance });
        [Some(HalfLine::System { address }), second]
    }

    /// The stamp at `place`, which must be inside its memory.
    pub fn at(&mut self, place: HalfLine) -> Result<&mut Stamp, Violation> {
        let outside = |unit: &str, number: i64, allowed: &Range<i64>| {
            Violation::new(
                Rule::Bounds,
                format!("uses {unit} {number}, and tensors may only use {allowed:?}"),
            )
        };
        match place {
            HalfLine::Local { line, half } if self.local_lines.contains(&line) => {
                Ok(&mut self.local[line as usize][usize::from(half == Half::High)])
            }
            HalfLine::System { address } if self.system_addresses.contains(&address) => {
                Ok(&mut self.system[address as usize])
            }
            HalfLine::Local { line, .. } => Err(outside("line", line, &self.local_lines)),
            HalfLine::System { address } => {
                Err(outside("the system's half line", address, &self.system_addresses))
            }
        }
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
