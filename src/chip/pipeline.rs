//! Pipeline registers. [`crate::isa::Pipeline`] has the latencies that units must agree on.

use super::fields::Fields;
use crate::{hdl::Signal, isa::Core};

/// The load enable of a data register. A register with `None` loads in every cycle, which takes less area.
pub type Enable<'m> = Option<Signal<'m>>;

/// The enable for the data behind each bit of `valid`. Only a chip that gates its idle logic has enables.
pub fn enables<'m>(chip: &Core, valid: &[Signal<'m>]) -> Vec<Enable<'m>> {
    valid.iter().map(|&valid| chip.gates_idle_logic.then_some(valid)).collect()
}

/// A shift register. Element N of the result is `signal` N cycles ago, in a register called `name_N`.
pub fn delays<'m>(name: &str, signal: Signal<'m>, cycles: usize) -> Vec<Signal<'m>> {
    data_delays(name, signal, &vec![None; cycles])
}

/// As [`delays`], for a valid bit: reset clears the registers.
pub fn valid_delays<'m>(name: &str, signal: Signal<'m>, cycles: usize) -> Vec<Signal<'m>> {
    let mut stages = vec![signal];
    for stage in 1..=cycles {
        let register = signal.module().register_reset(format!("{name}_{stage}"), signal.ty(), 0);
        register.next(stages[stage - 1]);
        stages.push(register);
    }
    stages
}

/// As [`delays`], with one register for each of `enables`. The data leaves stage N while `enables[N]` is
/// high.
pub fn data_delays<'m>(name: &str, signal: Signal<'m>, enables: &[Enable<'m>]) -> Vec<Signal<'m>> {
    let mut stages = vec![signal];
    for (stage, &enable) in enables.iter().enumerate() {
        stages.push(hold(format!("{name}_{}", stage + 1), enable, stages[stage]));
    }
    stages
}

/// The last stage of [`data_delays`].
pub fn delayed<'m>(name: &str, signal: Signal<'m>, enables: &[Enable<'m>]) -> Signal<'m> {
    data_delays(name, signal, enables)[enables.len()]
}

/// A data register that loads `signal` while `enable` is high.
pub fn hold<'m>(name: impl Into<String>, enable: Enable<'m>, signal: Signal<'m>) -> Signal<'m> {
    match enable {
        Some(enable) => signal.module().delay_when(name, enable, signal),
        None => signal.module().delay(name, signal),
    }
}

/// Names the registers that load with `enable` as a stage, so that a simulator skips their logic in other
/// cycles.
pub fn stage(name: &str, enable: Enable<'_>) {
    if let Some(enable) = enable {
        enable.module().stage(name, enable);
    }
}

/// The instruction's fields in each stage of a pipeline, from stage 0 to stage `enables.len()`.
///
/// A chip that finishes one instruction before it starts the next needs no copies: every stage reads `first`.
pub fn instruction_stages<'m>(chip: &Core, first: &Fields<'m>, enables: &[Enable<'m>]) -> Vec<Fields<'m>> {
    let in_stage = |stage| match chip.overlaps_instructions {
        true => first.delayed(&enables[..stage]),
        false => first.clone(),
    };
    (0..=enables.len()).map(in_stage).collect()
}
