//! Checks that several cores never race for the same memory. A *row* is 64 bytes of a panel, which is the least that a
//! store writes. A *phase* lasts from one barrier to the next.

use std::collections::HashMap;

use anyhow::{Result, ensure};

use crate::{
    isa::dense::{Operation, PANEL_BYTES},
    machine::dense::{
        DenseEntry, DenseProgram, Part,
        footprint::{Footprint, Region},
    },
};

pub fn check(program: &DenseProgram) -> Result<()> {
    if program.cores == 1 {
        return Ok(());
    }
    check_examples(program)?;
    [Part::Prologue, Part::Epilogue]
        .into_iter()
        .flat_map(|part| program.phases(part))
        .try_for_each(|phase| check_shares(program, phase))
}

/// The rows that an instruction moves, unless only one core reaches them.
fn shared_rows(program: &DenseProgram, entry: &DenseEntry) -> Vec<usize> {
    let operation = &entry.command.operation;
    let (Operation::Load(transfer) | Operation::Store(transfer)) = operation else { return Vec::new() };
    if transfer.is_spill || transfer.is_in_slot {
        return Vec::new();
    }
    let Footprint { reads: [reads, ..], writes } =
        Footprint::of(operation, &program.core, program.queue.address);
    reads.iter().chain(&writes).flat_map(Region::memory_rows).collect()
}

fn is_store(entry: &DenseEntry) -> bool {
    matches!(entry.command.operation, Operation::Store(_))
}

/// An example may use a row that examples write only once it has awaited the previous core's last store there.
fn check_examples(program: &DenseProgram) -> Result<()> {
    let example = program.part(Part::Example);
    let stores = Vec::from_iter(example.iter().filter(|entry| is_store(entry)));
    let mut last_stores = HashMap::new();
    for (number, store) in (1..).zip(&stores) {
        last_stores.extend(shared_rows(program, store).into_iter().map(|row| (row, number)));
    }
    let mut awaited = 0;
    for entry in example {
        awaited += entry.command.operation.awaited_stores().unwrap_or(0);
        for row in shared_rows(program, entry) {
            ensure!(
                last_stores.get(&row).is_none_or(|&number| number <= awaited),
                "an example uses the byte {} before the previous core has stored it",
                row * PANEL_BYTES
            );
        }
    }
    ensure!(awaited == stores.len(), "an example awaits {awaited} stores, and makes {}", stores.len());
    Ok(())
}

/// Within a phase, a row that one core writes is no other core's to use.
fn check_shares(program: &DenseProgram, phase: &[DenseEntry]) -> Result<()> {
    let mut writers = HashMap::new();
    for store in phase.iter().filter(|entry| is_store(entry)) {
        writers.extend(shared_rows(program, store).into_iter().map(|row| (row, store.core)));
    }
    for entry in phase {
        for row in shared_rows(program, entry) {
            ensure!(
                writers.get(&row).is_none_or(|&writer| writer == entry.core),
                "two cores use the byte {} with no barrier between them",
                row * PANEL_BYTES
            );
        }
    }
    Ok(())
}
