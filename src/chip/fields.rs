//! The fields of an instruction, as named wires of the module that reads them.
//!
//! A *lane* is a column of the array of multipliers. While it generates text, the host may ask for a forward
//! pass for the *newest position*, the last token, alone.

use super::{
    indices::index_name,
    pipeline::{Enable, hold},
};
use crate::{
    hdl::{Signal, Type, concat, snake_case, unsigned},
    isa::{
        AddendMode, Capture, Core, Encoding, Field, Finish, Half, Loop, Opcode, Pairing, Port, RoundingMode,
        Term,
    },
};

/// The type of a signal that carries the code of a [`Loop`], or zero for no loop.
pub const LOOP_CODE: Type = unsigned(2);
/// The type of a signal that carries the code of a [`Port`].
pub const PORT_CODE: Type = unsigned(2);

pub fn instruction_type(chip: &Core) -> Type {
    unsigned(chip.encoding().bits())
}

/// An enum whose variants a field holds. Each variant is printed as a `localparam`, such as `LOOP_ROW`.
pub trait Code: Copy + std::fmt::Debug {
    /// The first word of each `localparam`'s name.
    const FAMILY: &str;

    fn value(self) -> u32;

    /// This code as a constant of the type of `signal`.
    fn like(self, signal: Signal<'_>) -> Signal<'_> {
        let name = format!("{}_{}", Self::FAMILY, snake_case(&self));
        signal.module().parameter(&name, signal.ty(), self.value())
    }

    /// Whether `signal` holds this code.
    fn is_in(self, signal: Signal<'_>) -> Signal<'_> {
        signal.eq(self.like(signal))
    }
}

macro_rules! codes {
    ($($kind:ty: $family:literal,)+) => {$(
        impl Code for $kind {
            const FAMILY: &str = $family;

            fn value(self) -> u32 {
                self as u32
            }
        }
    )+};
}
codes! {
    Opcode: "opcode",
    Term: "term",
    Loop: "loop",
    AddendMode: "addend",
    RoundingMode: "round",
    Finish: "finish",
    Capture: "capture",
    Port: "port",
    Half: "half",
    Pairing: "pairing",
}

/// An encoded instruction. A field gets its wire when it is first read.
#[derive(Clone)]
pub struct Fields<'m> {
    /// All bits of the instruction, before any delay.
    pub word: Signal<'m>,
    encoding: Encoding,
    prefix: String,
    /// The enable of each pipeline register that a field passes on its way from `word`.
    delays: Vec<Enable<'m>>,
}

impl<'m> Fields<'m> {
    /// The fields of `word`, with `prefix` before the names of their wires.
    pub fn new(chip: &Core, word: Signal<'m>, prefix: &str) -> Self {
        Self { word, encoding: chip.encoding().clone(), prefix: prefix.into(), delays: Vec::new() }
    }

    /// The same fields, one pipeline stage later for each of `enables`. Only a field that is read gets
    /// registers.
    pub fn delayed(&self, enables: &[Enable<'m>]) -> Self {
        Self { delays: enables.into(), ..self.clone() }
    }

    /// The name of a wire or register, which ends in the number of its stage.
    fn name(&self, stem: &str) -> String {
        match self.delays.len() {
            0 => format!("{}{stem}", self.prefix),
            stage => format!("{}{stem}_{stage}", self.prefix),
        }
    }

    /// A field's value, if this chip's instructions have the field.
    pub fn find(&self, field: Field) -> Option<Signal<'m>> {
        let m = self.word.module();
        let name = self.name(&field.name());
        let (low, bits) = self.encoding.place(field)?;
        if let Some(wire) = m.find(&name) {
            return Some(wire);
        }
        // A Verilog comment that waits to be printed is about the logic that reads the field, and not about
        // the field's own wire.
        Some(m.before_comments(|| match self.delays.split_last() {
            Some((&enable, earlier)) => hold(name, enable, self.delayed(earlier).get(field)),
            None => m.wire(name, self.word.field(&format!("{}_at", field.name()), low, bits)),
        }))
    }

    /// A field's value. Reading a field that this chip's instructions lack is a mistake, which the module's
    /// `finish` reports.
    #[track_caller]
    pub fn get(&self, field: Field) -> Signal<'m> {
        if let Some(value) = self.find(field) {
            return value;
        }
        let m = self.word.module();
        m.report(format!("this chip's instructions have no field `{}`", field.name()));
        m.low()
    }

    /// A field that only some chips have, and whose zero means "off". On the other chips it is a constant 0.
    pub fn get_or_off(&self, field: Field) -> Signal<'m> {
        self.find(field).unwrap_or_else(|| self.word.module().low())
    }

    /// Whether `field` holds `code`.
    #[track_caller]
    pub fn is(&self, field: Field, code: impl Code) -> Signal<'m> {
        code.is_in(self.get(field))
    }

    /// Whether the result is a logarithm, whole or halved.
    pub fn takes_log(&self) -> Signal<'m> {
        let m = self.word.module();
        let name = self.name("takes_log");
        m.find(&name).unwrap_or_else(|| {
            m.wire(name, self.is(Field::Finish, Finish::Log) | self.is(Field::Finish, Finish::HalfLog))
        })
    }

    /// The instruction, rewritten for a forward pass that may compute the `newest` position alone.
    ///
    /// In such a pass, a loop that is marked `over_queries` starts at `last_position`. In any other pass the
    /// marks are cleared. So the units that read the result need not know which kind of pass is running.
    pub fn resolved(&self, newest: Signal<'m>, last_position: Signal<'m>) -> Signal<'m> {
        let m = self.word.module();
        let mut replacements = Vec::new();
        for axis in [Loop::Row, Loop::Lane] {
            let name = index_name(axis);
            let is_newest = m.wire(format!("{name}_is_newest"), newest & self.get(Field::OverQueries(axis)));
            let start = is_newest.mux(last_position, self.get(Field::Start(axis)));
            replacements.push((Field::OverQueries(axis), is_newest));
            replacements.push((Field::Start(axis), m.wire(format!("{name}_begins_at"), start)));
        }

        let mut parts = Vec::new();
        let mut low = 0;
        for &(field, bits) in &self.encoding.fields {
            let replacement = replacements.iter().find(|(replaced, _)| *replaced == field);
            parts.push(replacement.map_or_else(|| self.word.slice(low, bits), |&(_, value)| value));
            low += bits;
        }
        parts.reverse();
        m.wire("resolved", concat(&parts))
    }

    /// Whether the causal mask keeps this loop from passing the lane's index.
    pub fn stops_at_lane(&self, axis: Loop) -> Signal<'m> {
        self.is(Field::Causal, axis) & !self.get(Field::CausalFrom)
    }

    /// Whether the causal mask starts this loop at the lane's index.
    pub fn starts_at_lane(&self, axis: Loop) -> Signal<'m> {
        self.is(Field::Causal, axis) & self.get(Field::CausalFrom)
    }
}
