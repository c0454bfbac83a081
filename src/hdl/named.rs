//! Numbers with names, and the state machines that are made of them.

use std::fmt::Debug;

use super::module::Module;
use super::netlist::Op;
use super::operators::Operand;
use super::signal::Signal;
use super::types::{BIT, Type, bits_for, unsigned};

/// `OneHotRow` as `one_hot_row`.
pub(crate) fn snake_case(variant: &impl Debug) -> String {
    let mut name = String::new();
    for letter in format!("{variant:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Module {
    /// A constant that is printed as a `localparam`, in capitals.
    #[track_caller]
    pub(crate) fn parameter(&self, name: &str, ty: Type, value: impl Into<i128>) -> Signal<'_> {
        let value = value.into();
        if !ty.holds(value) {
            self.report(format!("the constant {value} does not fit `{name}`, which is {ty}"));
        }
        self.expression(Op::Parameter(name.to_uppercase(), value), ty)
    }

    /// A register that holds one of `states`, and after reset the first.
    #[track_caller]
    pub(crate) fn machine<S: Copy + Debug + PartialEq>(&self, name: &str, states: &[S]) -> Machine<'_, S> {
        let register = self.register(name, unsigned(bits_for(states.len() - 1)));
        Machine { name: name.into(), register, states: states.into() }
    }
}

impl<'m> Signal<'m> {
    /// A slice whose lowest bit is a `localparam`.
    pub(crate) fn field(self, name: &str, low: u32, bits: u32) -> Self {
        self.derive(Op::Field { of: self.id, name: name.to_uppercase(), low }, self.slice(low, bits).ty())
    }

    /// Whether this equals a constant of this name.
    #[track_caller]
    pub(crate) fn is(self, name: &str, value: impl Into<i128>) -> Self {
        self.eq(self.module.parameter(name, self.ty(), value))
    }

    /// A wire with the value beside the parameter that this equals.
    #[track_caller]
    pub(crate) fn case(self, name: &str, arms: &[(Self, Self)], otherwise: impl Operand) -> Self {
        let (ty, role) = (arms[0].1.ty(), || format!("each arm of `{name}`"));
        let arm = |&(label, value): &(Self, Self)| {
            (self.module.operand(label, self.ty(), role), self.module.operand(value, ty, role))
        };
        let (arms, otherwise) = (arms.iter().map(arm).collect(), self.module.operand(otherwise, ty, role));
        self.module.wire(name, self.derive(Op::Case { subject: self.id, arms, otherwise }, ty))
    }
}

pub(crate) struct Machine<'m, S> {
    name: String,
    register: Signal<'m>,
    states: Vec<S>,
}

impl<'m, S: Copy + Debug + PartialEq> Machine<'m, S> {
    /// The wire `in_` and the state's name.
    pub fn is(&self, state: S) -> Signal<'m> {
        let (m, name) = (self.register.module, format!("in_{}", snake_case(&state)));
        m.find(&name).unwrap_or_else(|| m.wire(name, self.register.eq(self.code(state))))
    }

    /// `exits` gives the ways out of a state, of which the first that holds is taken. Write it as a `match`,
    /// and Rust sees to it that no state is forgotten.
    #[track_caller]
    pub fn run(&self, exits: impl Fn(S) -> Vec<(Signal<'m>, S)>) {
        let (m, first) = (self.register.module, self.code(self.states[0]));
        let next = |&state: &S| {
            let take = |otherwise, (condition, to): (Signal<'m>, S)| condition.mux(self.code(to), otherwise);
            (self.code(state), exits(state).into_iter().rev().fold(self.code(state), take))
        };
        let arms: Vec<_> = self.states.iter().map(next).collect();
        self.register.next(self.register.case(&format!("next_{}", self.name), &arms, first));
        self.register.set_when(m.reset(), first);
    }

    /// The place of its state among all.
    pub fn number(&self) -> Signal<'m> {
        self.register
    }

    /// The condition of an exit that is always taken.
    pub fn always(&self) -> Signal<'m> {
        self.register.module.constant(BIT, 1)
    }

    fn code(&self, state: S) -> Signal<'m> {
        let number =
            self.states.iter().position(|&known| known == state).expect("the machine has every state");
        self.register.module.parameter(&snake_case(&state), self.register.ty(), number as u32)
    }
}
