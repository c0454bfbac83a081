//! Pipeline registers, and the latencies that units must agree on.

use super::fields::Fields;
use crate::{config::Memory, hdl::Signal, isa::Chip};

/// Cycles from an issue until the operands reach the array.
pub fn read_latency(chip: &Chip) -> usize {
    if chip.memory == Memory::Sram { 2 } else { 1 }
}

/// Cycles from an issue to the one in which its product is added.
pub fn accumulate_latency(chip: &Chip) -> usize {
    if chip.memory == Memory::Sram { 4 } else { 2 }
}

/// Cycles from a result's coordinates entering write-back until its value is in the result register.
pub const WRITE_BACK_LATENCY: usize = 4;

/// `signal`, and its value 1 to `cycles` cycles ago, as `name_1` and so on.
pub fn delays<'m>(name: &str, signal: Signal<'m>, cycles: usize) -> Vec<Signal<'m>> {
    chain(signal, cycles, |stage, before| signal.module().delay(format!("{name}_{stage}"), before))
}

/// The same for a valid bit, which reset clears.
pub fn valid_delays<'m>(name: &str, signal: Signal<'m>, cycles: usize) -> Vec<Signal<'m>> {
    chain(signal, cycles, |stage, before| {
        let register = signal.module().register_reset(format!("{name}_{stage}"), signal.ty(), 0);
        register.next(before);
        register
    })
}

/// The same for data that matters only where the stage before is valid.
pub fn data_delays<'m>(chip: &Chip, name: &str, signal: Signal<'m>, valid: &[Signal<'m>]) -> Vec<Signal<'m>> {
    chain(signal, valid.len(), |stage, before| {
        hold(chip, format!("{name}_{stage}"), valid[stage - 1], before)
    })
}

/// A data register. It rests while idle, to save power, except on a PSRAM chip, where area counts for more.
pub fn hold<'m>(chip: &Chip, name: impl Into<String>, valid: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    match chip.memory {
        Memory::Sram => signal.module().delay_when(name, valid, signal),
        Memory::Psram => signal.module().delay(name, signal),
    }
}

/// Names the registers that [`hold`] loads with `valid`, so that a simulator skips their logic while they rest.
pub fn stage(chip: &Chip, name: &str, valid: Signal<'_>) {
    if chip.memory == Memory::Sram {
        valid.module().stage(name, valid);
    }
}

/// Zero unless `is_used`, so that the logic behind it rests. A PSRAM chip saves these gates too.
pub fn isolate<'m>(chip: &Chip, is_used: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    if chip.memory == Memory::Sram { is_used.mux(signal, 0) } else { signal }
}

/// The instruction in each stage. A PSRAM chip finishes one before it fetches the next, and keeps no copies.
pub fn instruction_stages<'m>(chip: &Chip, first: &Fields<'m>, valid: &[Signal<'m>]) -> Vec<Fields<'m>> {
    if chip.memory == Memory::Psram {
        return vec![first.clone(); valid.len() + 1];
    }
    let words = data_delays(chip, "instruction", first.word, valid).into_iter().enumerate().skip(1);
    let later = words.map(|(stage, word)| Fields::new(chip, word, &format!("stage{stage}_")));
    [first.clone()].into_iter().chain(later).collect()
}

fn chain<'m>(
    first: Signal<'m>,
    cycles: usize,
    mut next: impl FnMut(usize, Signal<'m>) -> Signal<'m>,
) -> Vec<Signal<'m>> {
    let mut stages = vec![first];
    for stage in 1..=cycles {
        stages.push(next(stage, stages[stage - 1]));
    }
    stages
}
