//! State machines, whose states are the variants of a Rust enum.

use std::fmt::Debug;

use super::module::Module;
use super::named::snake_case;
use super::signal::Signal;
use super::types::{bits_for, unsigned};

/// A state machine, from [`Module::state_machine`]. Its states are the variants of an enum, and are printed as
/// `localparam`s.
///
/// ```
/// use tapegrad::hdl::{BIT, Module};
///
/// #[derive(Clone, Copy, Debug, PartialEq)]
/// enum Door { Shut, Open }
///
/// let m = Module::new("door", "Opens at a push, and shuts at a pull.");
/// let push = m.input("push", BIT);
/// let pull = m.input("pull", BIT);
/// let door = m.state_machine("state", &[Door::Shut, Door::Open]);
/// door.transitions(|state| match state {
///     Door::Shut => vec![(push, Door::Open)],
///     Door::Open => vec![(pull, Door::Shut)],
/// });
/// m.output("is_open", door.is(Door::Open));
/// assert!(m.finish()?.files()[0].1.contains("case (state)"));
/// # Ok::<(), tapegrad::hdl::Error>(())
/// ```
pub struct StateMachine<'m, S> {
    name: String,
    register: Signal<'m>,
    states: Vec<S>,
    /// For each state, the wire that is high in that state.
    decoded: Vec<Signal<'m>>,
}

impl Module {
    /// Adds a register that holds one of `states`, and for each state a wire called `in_<state>`. Reset
    /// chooses the first state.
    ///
    /// # Panics
    ///
    /// If `states` is empty.
    #[track_caller]
    pub fn state_machine<S: Copy + Debug + PartialEq>(
        &self,
        name: &str,
        states: &[S],
    ) -> StateMachine<'_, S> {
        assert!(!states.is_empty(), "the state machine `{name}` has no states");
        let register = self.register(name, unsigned(bits_for(states.len() - 1)));
        let mut machine =
            StateMachine { name: name.into(), register, states: states.into(), decoded: Vec::new() };
        for &state in states {
            let is_in_state =
                self.wire(format!("in_{}", snake_case(&state)), register.eq(machine.code(state)));
            machine.decoded.push(is_in_state);
        }
        machine
    }
}

impl<'m, S: Copy + Debug + PartialEq> StateMachine<'m, S> {
    /// Whether the machine is in `state`.
    #[track_caller]
    pub fn is(&self, state: S) -> Signal<'m> {
        self.decoded[self.position(state)]
    }

    /// Drives the register. `exits` lists the transitions from a state, each as a condition and the next
    /// state.
    ///
    /// The first transition whose condition is high is taken, and with none the machine stays. If `exits` is
    /// a `match`, Rust checks that it covers every state.
    #[track_caller]
    pub fn transitions(&self, exits: impl Fn(S) -> Vec<(Signal<'m>, S)>) {
        let m = self.register.module;
        let first = self.code(self.states[0]);
        let arm = |&state: &S| {
            let take = |otherwise, (condition, to): (Signal<'m>, S)| condition.mux(self.code(to), otherwise);
            (self.code(state), exits(state).into_iter().rev().fold(self.code(state), take))
        };
        let arms: Vec<_> = self.states.iter().map(arm).collect();
        self.register.next(self.register.case(&format!("next_{}", self.name), &arms, first));
        self.register.set_when(m.reset(), first);
    }

    /// The current state's position in the list of states.
    pub(crate) fn number(&self) -> Signal<'m> {
        self.register
    }

    #[track_caller]
    fn position(&self, state: S) -> usize {
        let position = self.states.iter().position(|&known| known == state);
        if position.is_none() {
            self.register
                .module
                .report(format!("{state:?} is not in the list of the states of `{}`", self.name));
        }
        position.unwrap_or(0)
    }

    /// The `localparam` of a state.
    fn code(&self, state: S) -> Signal<'m> {
        self.register.module.parameter(&snake_case(&state), self.register.ty(), self.position(state) as u32)
    }
}
