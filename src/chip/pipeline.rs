//! Pipeline registers. [`crate::isa::Pipeline`] has the latencies that units must agree on.

use super::fields::Fields;
use crate::{hdl::Signal, isa::Core};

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
pub fn data_delays<'m>(chip: &Core, name: &str, signal: Signal<'m>, valid: &[Signal<'m>]) -> Vec<Signal<'m>> {
    chain(signal, valid.len(), |stage, before| {
        hold(chip, format!("{name}_{stage}"), valid[stage - 1], before)
    })
}

/// A data register. It rests while idle, if the chip gates its idle logic.
pub fn hold<'m>(chip: &Core, name: impl Into<String>, valid: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    match chip.gates_idle_logic {
        true => signal.module().delay_when(name, valid, signal),
        false => signal.module().delay(name, signal),
    }
}

/// Names the registers that [`hold`] loads with `valid`, so that a simulator skips their logic while they rest.
pub fn stage(chip: &Core, name: &str, valid: Signal<'_>) {
    if chip.gates_idle_logic {
        valid.module().stage(name, valid);
    }
}

/// Zero unless `is_used`, so that the logic behind it rests.
pub fn isolate<'m>(chip: &Core, is_used: Signal<'m>, signal: Signal<'m>) -> Signal<'m> {
    if chip.gates_idle_logic { is_used.mux(signal, 0) } else { signal }
}

/// The instruction in each stage. A chip that finishes one before it starts the next keeps no copies.
pub fn instruction_stages<'m>(chip: &Core, first: &Fields<'m>, valid: &[Signal<'m>]) -> Vec<Fields<'m>> {
    let stage = |stage| first.delayed(if chip.overlaps_instructions { &valid[..stage] } else { &[] });
    (0..=valid.len()).map(stage).collect()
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
