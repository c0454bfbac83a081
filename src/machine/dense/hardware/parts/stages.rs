//! A pipeline that never stalls. Each stage has a valid bit, which enables the registers that follow it.
//!
//! The logic that reads the pipeline's inputs is stage 0. The register `x_3` is read by stage 3.

use super::counters::pulse;
use crate::hdl::{Bundled, Signal};

/// A pipeline that is being described, from its first stage to its last.
pub struct Stages<'m> {
    name: &'static str,
    /// The valid bit of each stage so far.
    valids: Vec<Signal<'m>>,
}

/// A value that later stages can [take](Stages::take).
pub struct Carried<T> {
    name: String,
    value: T,
    stage: usize,
}

impl<'m> Stages<'m> {
    /// `name` is that of the valid bits.
    pub fn new(name: &'static str, valid: Signal<'m>) -> Self {
        Self { name, valids: vec![valid] }
    }

    pub fn stage(&self) -> usize {
        self.valids.len() - 1
    }

    /// The current stage's valid bit.
    pub fn valid(&self) -> Signal<'m> {
        self.valids[self.stage()]
    }

    /// Goes on to the next stage.
    pub fn advance(&mut self) {
        self.valids.push(pulse(&format!("{}_{}", self.name, self.valids.len()), self.valid()));
    }

    pub fn advance_to(&mut self, stage: usize) {
        assert!(self.stage() <= stage, "the pipeline `{}` is already past stage {stage}", self.name);
        (self.stage()..stage).for_each(|_| self.advance());
    }

    /// The registers in which the next stage finds `value`.
    pub fn register<T: Bundled<'m>>(&self, name: &str, value: T) -> T {
        value.registered(&format!("{name}_{}", self.stage() + 1), self.valid())
    }

    pub fn carry<T: Bundled<'m>>(&self, name: &str, value: T) -> Carried<T> {
        Carried { name: name.into(), value, stage: self.stage() }
    }

    /// A value of an earlier stage, as it arrives in the current one. A bundle travels as one word.
    pub fn take<T: Bundled<'m>>(&self, carried: &Carried<T>) -> T {
        let m = self.valid().module();
        let Carried { name, value, stage } = carried;
        let is_bundle = value.signals().len() > 1;
        let mut word = if is_bundle { value.packed() } else { value.signals()[0] };
        for from in *stage..self.stage() {
            let register = format!("{name}_{}", from + 1);
            word = m.find(&register).unwrap_or_else(|| m.delay_when(register, self.valids[from], word));
        }
        match is_bundle {
            true => value.unpacked(&format!("{name}_{}", self.stage()), word),
            false => value.map_fields("", |_, _| word),
        }
    }

    /// Joins `values` in pairs until one is left, with a stage for each level of the tree.
    pub fn reduce(
        &mut self,
        name: &str,
        mut values: Vec<Signal<'m>>,
        join: impl Fn(Signal<'m>, Signal<'m>) -> Signal<'m>,
    ) -> Signal<'m> {
        while values.len() > 1 {
            let pairs = values.chunks(2).enumerate();
            values = pairs
                .map(|(pair, two)| self.register(&format!("{name}{pair}"), join(two[0], two[1])))
                .collect();
            self.advance();
        }
        values[0]
    }
}
