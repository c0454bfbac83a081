//! Numbers with names, which are printed as `localparam`s, and `case` statements over them.

use std::fmt::Debug;

use super::module::Module;
use super::netlist::Op;
use super::operators::Operand;
use super::signal::Signal;
use super::types::Type;

/// The name of an enum's variant in snake case: `OneHotRow` gives `one_hot_row`.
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
}

impl<'m> Signal<'m> {
    /// A slice whose position `low` is printed as a `localparam` called `name`.
    pub(crate) fn field(self, name: &str, low: u32, bits: u32) -> Self {
        self.derive(Op::Field { of: self.id, name: name.to_uppercase(), low }, self.slice(low, bits).ty())
    }

    /// Whether this signal equals `value`, which is printed as a `localparam` called `name`.
    #[track_caller]
    pub(crate) fn is(self, name: &str, value: impl Into<i128>) -> Self {
        self.eq(self.module.parameter(name, self.ty(), value))
    }

    /// A `case` statement on this signal, which drives a wire called `name`. Each arm is a constant label and
    /// the wire's value for that label.
    #[track_caller]
    pub(crate) fn case(self, name: &str, arms: &[(Self, Self)], otherwise: impl Operand) -> Self {
        let ty = arms[0].1.ty();
        let role = || format!("each arm of `{name}`");
        let arm = |&(label, value): &(Self, Self)| {
            (self.module.operand(label, self.ty(), role), self.module.operand(value, ty, role))
        };
        let arms = arms.iter().map(arm).collect();
        let otherwise = self.module.operand(otherwise, ty, role);
        self.module.wire(name, self.derive(Op::Case { subject: self.id, arms, otherwise }, ty))
    }
}
