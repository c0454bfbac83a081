//! State machines, whose states are the variants of a Rust enum.

use std::fmt::Debug;

use super::module::Module;
use super::named::snake_case;
use super::signal::Signal;
use super::types::{bits_for, unsigned};

pub(crate) struct StateMachine<'m, S> {
    name: String,
    register: Signal<'m>,
    states: Vec<S>,
    /// For each state, the wire that is high in that state.
    decoded: Vec<Signal<'m>>,
}

impl Module {
    /// Adds a register that holds one of `states`, and for each state a wire called `in_<state>`. Reset
    /// chooses the first state.
    #[track_caller]
    pub(crate) fn state_machine<S: Copy + Debug + PartialEq>(
        &self,
        name: &str,
        states: &[S],
    ) -> StateMachine<'_, S> {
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
    pub fn number(&self) -> Signal<'m> {
        self.register
    }

    fn position(&self, state: S) -> usize {
        self.states.iter().position(|&known| known == state).expect("the machine has every state")
    }

    /// The `localparam` of a state.
    fn code(&self, state: S) -> Signal<'m> {
        self.register.module.parameter(&snake_case(&state), self.register.ty(), self.position(state) as u32)
    }
}
