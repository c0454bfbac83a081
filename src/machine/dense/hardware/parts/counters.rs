//! Counters and delays.

use super::bits::index_of;
use crate::hdl::{Module, Signal, concat, unsigned};

/// Counts from 0 to one less than a count, and then starts again. With a count of 1 it is a constant.
#[derive(Clone, Copy)]
pub struct WrappingCounter<'m> {
    pub value: Signal<'m>,
    pub is_last: Signal<'m>,
    count: usize,
}

impl<'m> WrappingCounter<'m> {
    pub fn new(m: &'m Module, name: &str, count: usize) -> Self {
        if count == 1 {
            return Self { value: m.low(), is_last: m.high(), count };
        }
        let value = m.register_reset(name, index_of(count), 0);
        Self { value, is_last: m.wire(format!("is_last_{name}"), value.eq(count - 1)), count }
    }

    pub fn step_when(self, condition: Signal<'m>) {
        let next = self.value + 1;
        self.set_when(condition, if self.count.is_power_of_two() { next } else { self.is_last.mux(0, next) });
    }

    /// It wins over an earlier call of [`Self::step_when`].
    pub fn clear_when(self, condition: Signal<'m>) {
        self.set_when(condition, condition.module().constant(self.value.ty(), 0));
    }

    fn set_when(self, condition: Signal<'m>, value: Signal<'m>) {
        if self.count > 1 {
            self.value.set_when(condition, value);
        }
    }
}

/// Makes `register` count up and down. `down` reaches only the register's enable, so it may come late in the cycle.
pub fn count_up_and_down<'m>(register: Signal<'m>, up: Signal<'m>, down: Signal<'m>) {
    let step = concat(&[(!up).repeat(register.bits() - 1), up.module().high()]);
    register.set_when(up ^ down, register + step);
}

/// A bit, at least two `cycles` later. A reset clears the bits that are on their way.
pub fn delayed<'m>(name: &str, bit: Signal<'m>, cycles: usize) -> Signal<'m> {
    let cycles = cycles as u32;
    let history = bit.module().register_reset(name, unsigned(cycles), 0);
    history.next(concat(&[history.slice(0, cycles - 1), bit]));
    history.msb()
}

/// A bit, one cycle later. A reset clears it.
pub fn pulse<'m>(name: &str, bit: Signal<'m>) -> Signal<'m> {
    let register = bit.module().register_reset(name, bit.ty(), 0);
    register.next(bit);
    register
}

/// `total + more`, or else the largest value that `total` can have. The wire `name` has the whole sum.
pub fn saturating_sum<'m>(name: &str, total: Signal<'m>, more: Signal<'m>) -> Signal<'m> {
    let bits = total.bits();
    let sum = total.module().wire(name, total.resize(bits + 1) + more.resize(bits + 1));
    sum.resize(bits) | sum.msb().repeat(bits)
}
