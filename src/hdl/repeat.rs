//! Hardware that is described once and exists many times, printed as a `generate` loop.

use super::module::Module;
use super::netlist::{Item, Op, Repeat};
use super::signal::{Signal, concat};
use super::types::{Type, unsigned};

/// Stands for every turn of a loop. A *bus* has one part for each turn, the first lowest.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'m> {
    module: &'m Module,
    /// A single turn needs no loop.
    repeat: Option<usize>,
    count: usize,
}

/// The type of a bus.
pub(crate) fn bus(count: usize, part: Type) -> Type {
    unsigned(count as u32 * part.bits())
}

impl Module {
    /// Repeats the instances in `body`, and all that depends on the turn, `count` times. The loop is called
    /// `name`, and counts in `variable`. Loops do not nest: put the inner one in a module.
    #[track_caller]
    pub(crate) fn repeat<'m, T>(
        &'m self,
        name: &str,
        variable: &str,
        count: usize,
        body: impl FnOnce(Turn<'m>) -> T,
    ) -> T {
        if count == 1 {
            return body(Turn { module: self, repeat: None, count });
        }
        let mut netlist = self.edit();
        let repeat = netlist.repeats.len();
        [name, variable].into_iter().for_each(|name| netlist.check_new_name(name));
        if netlist.open_repeat.replace(repeat).is_some() {
            netlist.report(format!("the loop `{name}` is inside another"));
        }
        netlist.repeats.push(Repeat { name: name.into(), variable: variable.into(), count });
        let comments = std::mem::take(&mut netlist.comments);
        drop(netlist);
        let result = body(Turn { module: self, repeat: Some(repeat), count });
        let mut netlist = self.edit();
        (netlist.open_repeat, netlist.comments) = (None, comments);
        netlist.add_item(Item::Repeat(repeat));
        result
    }
}

impl<'m> Turn<'m> {
    /// The turn's number.
    pub fn number(self, ty: Type) -> Signal<'m> {
        self.module.expression(self.repeat.map_or(Op::Constant(0), Op::Turn), ty)
    }

    /// This turn's part of a bus.
    #[track_caller]
    pub fn part(self, bus: Signal<'m>, ty: Type) -> Signal<'m> {
        if bus.bits() < self.count as u32 * ty.bits() {
            self.module.report(format!("{} has no {} parts of {ty}", bus.describe(), self.count));
        }
        let in_loop = |repeat| bus.derive(Op::Part { of: bus.id, repeat }, unsigned(ty.bits()));
        self.repeat.map_or_else(|| bus.slice(0, ty.bits()), in_loop).cast(ty)
    }

    /// The bus of every turn's `value`, for use after the loop.
    #[track_caller]
    pub fn gather(self, name: &str, value: Signal<'m>) -> Signal<'m> {
        match self.repeat {
            Some(repeat) => {
                let op = Op::Gather { value: value.id, repeat };
                self.module.named(name.into(), op, bus(self.count, value.ty()), Item::Define)
            }
            None => value.as_unsigned(),
        }
    }

    /// The choice that `index` points at, of `first` and then every turn's `value`. It points at no other.
    #[track_caller]
    pub fn select(self, name: &str, index: Signal<'m>, first: Signal<'m>, value: Signal<'m>) -> Signal<'m> {
        let Some(repeat) = self.repeat else { return index.select(&[first, value]) };
        let op = Op::Turns { first: first.id, value: value.id, repeat };
        let array = self.module.named(name.into(), op, value.ty(), Item::Define).id;
        index.derive(Op::Element { array, index: index.id }, value.ty())
    }
}

impl<'m> Signal<'m> {
    /// The parts of a bus.
    pub(crate) fn parts(self, ty: Type) -> Vec<Self> {
        (0..self.bits() / ty.bits())
            .map(|number| self.slice(number * ty.bits(), ty.bits()).cast(ty))
            .collect()
    }

    /// This signal, unsigned, with `low` in place of its low bits.
    pub(crate) fn with_low_bits(self, low: Self) -> Self {
        match self.bits() - low.bits() {
            0 => low.as_unsigned(),
            rest => concat(&[self.slice(low.bits(), rest), low]),
        }
    }
}
