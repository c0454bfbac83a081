//! The fields of an instruction, as named wires of the module that reads them.

use super::indices::index_name;
use crate::{
    hdl::{Module, Signal, Type, concat, snake_case, unsigned},
    isa::{
        AddendMode, Capture, Core, Encoding, Field, Finish, Half, Loop, Opcode, Pairing, Port, RoundingMode,
        Term, Transfer,
    },
};

pub fn instruction_type(chip: &Core) -> Type {
    unsigned(chip.encoding().bits())
}

/// An enum whose variants a field holds. Each is a `localparam`, such as `LOOP_ROW`.
pub trait Code: Copy + std::fmt::Debug {
    const FAMILY: &str;

    fn value(self) -> u32;

    /// The constant, of the type of `signal`.
    fn like(self, signal: Signal<'_>) -> Signal<'_> {
        signal.module().parameter(
            &format!("{}_{}", Self::FAMILY, snake_case(&self)),
            signal.ty(),
            self.value(),
        )
    }

    /// Whether `signal` holds this code.
    fn is_in(self, signal: Signal<'_>) -> Signal<'_> {
        signal.eq(self.like(signal))
    }
}

macro_rules! codes {
    ($($kind:ty: $family:literal),+) => {$(
        impl Code for $kind {
            const FAMILY: &str = $family;

            fn value(self) -> u32 {
                self as u32
            }
        }
    )+};
}
codes!(Opcode: "opcode", Term: "term", Loop: "loop", AddendMode: "addend", RoundingMode: "round", Finish: "finish", Capture: "capture", Port: "port", Half: "half", Pairing: "pairing", Transfer: "transfer");

#[derive(Clone)]
pub struct Fields<'m> {
    pub word: Signal<'m>,
    encoding: Encoding,
    prefix: String,
    /// The enable of each register that a field has passed since `word`.
    delays: Vec<Signal<'m>>,
}

impl<'m> Fields<'m> {
    /// The fields of `word`, with `prefix` before their names.
    pub fn new(chip: &Core, word: Signal<'m>, prefix: &str) -> Self {
        Self { word, encoding: chip.encoding().clone(), prefix: prefix.into(), delays: Vec::new() }
    }

    /// The fields of a new input port, `instruction`.
    pub fn input(m: &'m Module, chip: &Core) -> Self {
        Self::new(chip, m.input("instruction", instruction_type(chip)), "")
    }

    /// The same fields some stages later, each of which loads with its bit of `valid`. Only a field that is
    /// read gets its registers.
    pub fn delayed(&self, valid: &[Signal<'m>]) -> Self {
        Self { delays: valid.into(), ..self.clone() }
    }

    fn name(&self, stem: &str) -> String {
        match self.delays.len() {
            0 => format!("{}{stem}", self.prefix),
            stage => format!("{}{stem}_{stage}", self.prefix),
        }
    }

    /// A field's value. One that this chip lacks is a zero bit.
    pub fn get(&self, field: Field) -> Signal<'m> {
        let (m, name) = (self.word.module(), self.name(&field.name()));
        let Some((low, bits)) = self.encoding.place(field) else { return m.constant(unsigned(1), 0) };
        m.find(&name).unwrap_or_else(|| match self.delays.split_last() {
            Some((&valid, earlier)) => m.delay_when(name, valid, self.delayed(earlier).get(field)),
            None => m.wire(name, self.word.field(&format!("{}_at", field.name()), low, bits)),
        })
    }

    pub fn is(&self, field: Field, code: impl Code) -> Signal<'m> {
        code.is_in(self.get(field))
    }

    pub fn takes_log(&self) -> Signal<'m> {
        let (m, name) = (self.word.module(), self.name("takes_log"));
        m.find(&name).unwrap_or_else(|| {
            m.wire(name, self.is(Field::Finish, Finish::Log) | self.is(Field::Finish, Finish::HalfLog))
        })
    }

    /// The instruction as it is to run. In a pass for the `newest` position, its loop over queries starts there.
    /// In any other, no loop is marked as that.
    pub fn resolved(&self, newest: Signal<'m>, last_position: Signal<'m>) -> Signal<'m> {
        let m = self.word.module();
        if self.encoding.place(Field::OverQueries(Loop::Row)).is_none() {
            return self.word;
        }
        let [row, lane] = [Loop::Row, Loop::Lane].map(|axis| {
            let name = index_name(axis);
            let is_cut = m.wire(format!("{name}_is_newest"), newest & self.get(Field::OverQueries(axis)));
            [
                is_cut,
                m.wire(format!("{name}_begins_at"), is_cut.mux(last_position, self.get(Field::Start(axis)))),
            ]
        });
        let mut low = 0;
        let parts = self.encoding.fields.iter().map(|&(field, bits)| {
            low += bits;
            match field {
                Field::OverQueries(Loop::Row) => row[0],
                Field::OverQueries(Loop::Lane) => lane[0],
                Field::Start(Loop::Row) => row[1],
                Field::Start(Loop::Lane) => lane[1],
                _ => self.word.slice(low - bits, bits),
            }
        });
        let mut parts: Vec<_> = parts.collect();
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
