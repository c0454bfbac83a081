//! Checks a finished program with no simulator. The core has no interlock, so a fault here would give wrong weights.
//!
//! It follows the instructions in order, and holds that:
//!
//! - each access lies inside the scratchpad, the accumulators or the chip's memory, and none writes the program;
//! - each read finds the tile that it is meant to, and a load finds that tile's latest values;
//! - the waits put any two accesses of which one writes in the program's order.

mod cores;

use std::collections::HashSet;

use anyhow::{Result, anyhow, bail, ensure};

use super::{
    DenseEntry, DenseProgram,
    footprint::{Footprint, Region},
};
use crate::isa::dense::{DenseCore, Operation, PANEL_BYTES, Unit};

pub fn check(program: &DenseProgram) -> Result<()> {
    let mut checker = Checker::new(program);
    for (index, entry) in program.entries.iter().enumerate() {
        if let Err(fault) = checker.follow(entry) {
            bail!("the compiler made a wrong program, which is a bug: instruction {index} {fault}");
        }
    }
    cores::check(program)
        .map_err(|fault| anyhow!("the compiler made a wrong program, which is a bug: {fault}"))
}

/// For each unit, a number of its instructions from the program's start.
type Progress = [usize; Unit::ALL.len()];

/// A line of the scratchpad, a set of accumulators, or one row of a panel in memory.
#[derive(Clone, Copy, Default)]
struct Cell {
    tile: Option<usize>,
    /// The unit that last wrote it, and the number of that instruction in its unit, from 1.
    writer: Option<(Unit, usize)>,
    /// The last instruction of each unit that read it since.
    readers: Progress,
}

struct Checker<'a> {
    program: &'a DenseProgram,
    lines: Vec<Cell>,
    sets: Vec<Cell>,
    /// Only the rows of memory that the program stores to, in order.
    stored_rows: Vec<Cell>,
    /// For each row of memory and for its end, how many of `stored_rows` lie before it.
    stored_before: Vec<u32>,
    issued: Progress,
    /// For each unit, the instructions that are known to have finished when its latest one starts.
    finished: [Progress; Unit::ALL.len()],
    /// The tiles that the vector unit has written since they were last stored.
    changed: HashSet<usize>,
}

impl<'a> Checker<'a> {
    fn new(program: &'a DenseProgram) -> Self {
        let stores =
            program.entries.iter().filter(|entry| matches!(entry.command.operation, Operation::Store(_)));
        let regions = stores.flat_map(|entry| {
            Footprint::of(&entry.command.operation, &program.core, program.queue.address).writes
        });
        let rows = regions.flat_map(|region| region.memory_rows());
        // A store beyond the memory is reported when its instruction is followed.
        let mut is_stored = vec![false; program.memory_bytes().div_ceil(PANEL_BYTES)];
        rows.filter(|&row| row * PANEL_BYTES < program.memory_bytes()).for_each(|row| is_stored[row] = true);
        let mut stored_before = vec![0];
        let mut count = 0;
        for is_stored in is_stored {
            count += u32::from(is_stored);
            stored_before.push(count);
        }
        Self {
            program,
            lines: vec![Cell::default(); program.core.lines],
            sets: vec![Cell::default(); DenseCore::ACCUMULATOR_SETS],
            stored_rows: vec![Cell::default(); count as usize],
            stored_before,
            issued: Progress::default(),
            finished: Default::default(),
            changed: HashSet::new(),
        }
    }

    fn follow(&mut self, entry: &DenseEntry) -> Result<()> {
        let operation = &entry.command.operation;
        if operation.awaited_stores().is_some() {
            return Ok(());
        }
        let Some(unit) = operation.unit() else {
            // Every unit is idle here, and what follows may be reached by a jump.
            self.finished = [self.issued; Unit::ALL.len()];
            self.lines.fill(Cell::default());
            self.changed.clear();
            return Ok(());
        };
        self.check_sizes(operation)?;
        let waits = entry.command.waits.0;
        for (other, finished) in self.finished[unit as usize].iter_mut().enumerate() {
            *finished = self.issued[other].saturating_sub(waits[other].into()).max(*finished);
        }
        self.issued[unit as usize] += 1;

        let footprint = Footprint::of(operation, &self.program.core, self.program.queue.address);
        let moved_tile = entry.writes.or(entry.reads[0]);
        for (regions, tile) in footprint.reads.iter().zip(entry.reads) {
            regions.iter().try_for_each(|region| self.read(unit, region, tile.or(moved_tile)))?;
        }
        footprint.writes.iter().try_for_each(|region| self.write(unit, region, moved_tile))?;
        match (unit, moved_tile) {
            (Unit::Load, Some(tile)) => {
                ensure!(!self.changed.contains(&tile), "loads a tile whose last change was never stored")
            }
            (Unit::Store, Some(tile)) => drop(self.changed.remove(&tile)),
            (Unit::Vector, Some(tile)) => drop(self.changed.insert(tile)),
            _ => {}
        }
        Ok(())
    }

    fn check_sizes(&self, operation: &Operation) -> Result<()> {
        let Operation::Multiply(multiply) = operation else { return Ok(()) };
        let core = &self.program.core;
        let rows = multiply.rows.count;
        let (_, last) = core.accumulator(rows, rows - 1, multiply.columns.count - 1);
        ensure!(
            rows <= core.most_rows() && last < DenseCore::ACCUMULATORS,
            "has more results than accumulators"
        );
        Ok(())
    }

    /// Calls `visit` on each cell of a region.
    fn each_cell(&mut self, region: &Region, visit: impl FnMut(&mut Cell) -> Result<()>) -> Result<()> {
        let cells = match region {
            Region::Lines(lines) => self.lines.get_mut(lines.clone()),
            Region::Accumulators(set) => self.sets.get_mut(*set..=*set),
            Region::Bytes(bytes) => {
                let data = self.program.queue.address..self.program.memory_bytes();
                ensure!(
                    data.start <= bytes.start && bytes.end <= data.end,
                    "reaches the bytes {bytes:?}, outside the data"
                );
                let rows = region.memory_rows();
                let first = self.stored_before[rows.start];
                let end = self.stored_before[rows.end];
                self.stored_rows.get_mut(first as usize..end as usize)
            }
        };
        let Some(cells) = cells else { bail!("reaches {region:?}, which the core does not have") };
        cells.iter_mut().try_for_each(visit)
    }

    fn read(&mut self, unit: Unit, region: &Region, tile: Option<usize>) -> Result<()> {
        let finished = self.finished[unit as usize];
        let number = self.issued[unit as usize];
        let holds_one_tile = match region {
            Region::Lines(_) => true,
            Region::Accumulators(_) => false,
            Region::Bytes(bytes) => bytes.start >= self.program.spill.start,
        };
        // A store takes a whole tile, of which the nodes may have written only a piece so far.
        let may_be_unwritten = unit == Unit::Store;
        let mut is_found = !holds_one_tile;
        self.each_cell(region, |cell| {
            if let Some((writer, write)) = cell.writer {
                ensure!(
                    write <= finished[writer as usize],
                    "reads {region:?} before the {writer:?} unit has written it"
                );
            }
            is_found |= cell.tile == tile;
            ensure!(
                !holds_one_tile || may_be_unwritten || cell.tile == tile,
                "finds another tile in {region:?}"
            );
            cell.readers[unit as usize] = number;
            Ok(())
        })?;
        ensure!(is_found, "does not find its tile in {region:?}");
        Ok(())
    }

    fn write(&mut self, unit: Unit, region: &Region, tile: Option<usize>) -> Result<()> {
        let finished = self.finished[unit as usize];
        let written =
            Cell { tile, writer: Some((unit, self.issued[unit as usize])), readers: Progress::default() };
        self.each_cell(region, |cell| {
            let mut last_uses = cell.readers;
            if let Some((writer, write)) = cell.writer {
                last_uses[writer as usize] = last_uses[writer as usize].max(write);
            }
            for other in Unit::ALL {
                ensure!(
                    other == unit || last_uses[other as usize] <= finished[other as usize],
                    "writes {region:?} while the {other:?} unit may still use it"
                );
            }
            *cell = written;
            Ok(())
        })
    }
}
