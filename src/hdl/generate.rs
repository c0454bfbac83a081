//! Hardware that is described once and exists many times, printed as a `generate` loop.

use super::module::Module;
use super::netlist::{GenerateLoop, Item, Op};
use super::signal::{Signal, concat};
use super::types::{Type, bits_for, unsigned};

/// The iteration of a `generate` loop, as the loop's body sees it. The body is described once, for all
/// iterations.
///
/// Signals enter and leave the loop as a *bus*, which has one part for each iteration. The first part is
/// lowest.
#[derive(Clone, Copy)]
pub(crate) struct Iteration<'m> {
    module: &'m Module,
    /// `None` if there is only one iteration, which is printed without a loop.
    loop_id: Option<usize>,
    count: usize,
}

/// The type of a bus of `count` parts.
pub(crate) fn bus(count: usize, part: Type) -> Type {
    unsigned(count as u32 * part.bits())
}

impl Module {
    /// A `generate` loop called `name`, with the genvar `variable`. It makes `count` copies of the instances
    /// in `body`, and of every signal that depends on the iteration. Loops do not nest: put the inner one in
    /// a module.
    #[track_caller]
    pub(crate) fn generate<'m, T>(
        &'m self,
        name: &str,
        variable: &str,
        count: usize,
        body: impl FnOnce(Iteration<'m>) -> T,
    ) -> T {
        if count == 1 {
            return body(Iteration { module: self, loop_id: None, count });
        }
        let mut netlist = self.edit();
        let loop_id = netlist.loops.len();
        [name, variable].into_iter().for_each(|name| netlist.check_new_name(name));
        if netlist.open_loop.replace(loop_id).is_some() {
            netlist.report(format!("the loop `{name}` is inside another"));
        }
        netlist.loops.push(GenerateLoop { name: name.into(), variable: variable.into(), count });
        // A comment before the loop waits until the body is done, and is printed before the whole loop.
        let comments = std::mem::take(&mut netlist.comments);
        drop(netlist);
        let result = body(Iteration { module: self, loop_id: Some(loop_id), count });
        let mut netlist = self.edit();
        netlist.open_loop = None;
        netlist.comments = comments;
        netlist.add_item(Item::EndOfLoop(loop_id));
        result
    }
}

impl<'m> Iteration<'m> {
    /// The iteration's number, from 0.
    pub fn number(self, ty: Type) -> Signal<'m> {
        self.module.expression(self.loop_id.map_or(Op::Constant(0), Op::LoopIndex), ty)
    }

    /// This iteration's part of a bus.
    #[track_caller]
    pub fn part(self, bus: Signal<'m>, ty: Type) -> Signal<'m> {
        if bus.bits() < self.count as u32 * ty.bits() {
            self.module.report(format!("{} has no {} parts of {ty}", bus.describe(), self.count));
        }
        let in_loop = |loop_id| bus.derive(Op::Part { of: bus.id, loop_id }, unsigned(ty.bits()));
        self.loop_id.map_or_else(|| bus.slice(0, ty.bits()), in_loop).cast(ty)
    }

    /// A bus called `name` with every iteration's `value`, for use after the loop.
    #[track_caller]
    pub fn gather(self, name: &str, value: Signal<'m>) -> Signal<'m> {
        match self.loop_id {
            Some(loop_id) => {
                let op = Op::Gather { value: value.id, loop_id };
                self.module.named(name.into(), op, bus(self.count, value.ty()), Item::Define)
            }
            None => value.as_unsigned(),
        }
    }

    /// A multiplexer, for use after the loop: index 0 gives `first`, and index N + 1 gives iteration N's
    /// `value`. `index` must not be larger than that.
    #[track_caller]
    pub fn select(self, name: &str, index: Signal<'m>, first: Signal<'m>, value: Signal<'m>) -> Signal<'m> {
        let Some(loop_id) = self.loop_id else { return index.select(&[first, value]) };
        let op = Op::LoopArray { first: first.id, value: value.id, loop_id };
        let array = self.module.named(name.into(), op, value.ty(), Item::Define).id;
        index.derive(Op::Element { array, index: index.id }, value.ty())
    }

    /// What this iteration gets from the one before it, which gives `passed_on`. The first iteration gets `first`.
    #[track_caller]
    pub fn chain(self, name: &str, first: Signal<'m>, passed_on: Signal<'m>) -> Signal<'m> {
        match self.loop_id {
            Some(_) => self.select(name, self.number(unsigned(bits_for(self.count))), first, passed_on),
            None => first,
        }
    }
}

impl<'m> Signal<'m> {
    /// Splits a bus into parts of type `ty`, the lowest first.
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
