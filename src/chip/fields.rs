//! The fields of an instruction, as named wires of the module that reads them.

use crate::{
    hdl::{Module, Signal, Type, unsigned},
    isa::{Chip, Encoding, Field, Loop},
};

pub fn instruction_type(chip: &Chip) -> Type {
    unsigned(Encoding::new(chip).bits())
}

#[derive(Clone)]
pub struct Fields<'m> {
    pub word: Signal<'m>,
    encoding: Encoding,
    prefix: String,
}

impl<'m> Fields<'m> {
    /// The fields of `word`, with `prefix` before their names.
    pub fn new(chip: &Chip, word: Signal<'m>, prefix: &str) -> Self {
        Self { word, encoding: Encoding::new(chip), prefix: prefix.into() }
    }

    /// The fields of a new input port, `instruction`.
    pub fn input(m: &'m Module, chip: &Chip) -> Self {
        Self::new(chip, m.input("instruction", instruction_type(chip)), "")
    }

    /// A field's value. One that this chip lacks is a zero bit.
    pub fn get(&self, field: Field) -> Signal<'m> {
        let (m, name) = (self.word.module(), format!("{}{}", self.prefix, field.name()));
        match self.encoding.place(field) {
            Some((low, bits)) => m.find(&name).unwrap_or_else(|| m.wire(name, self.word.slice(low, bits))),
            None => m.constant(unsigned(1), 0),
        }
    }

    /// Whether a field holds the code of an enum's variant. The wire is named after both.
    pub fn is(&self, field: Field, (code, variant): (u32, String)) -> Signal<'m> {
        let name = format!("{}{}_is_{variant}", self.prefix, field.name());
        let m = self.word.module();
        m.find(&name).unwrap_or_else(|| m.wire(name, self.get(field).eq(code)))
    }

    /// Whether the causal mask keeps this loop from passing the lane's index.
    pub fn stops_at_lane(&self, axis: Loop) -> Signal<'m> {
        self.is(Field::Causal, code!(axis)) & !self.get(Field::CausalFrom)
    }

    /// Whether the causal mask starts this loop at the lane's index.
    pub fn starts_at_lane(&self, axis: Loop) -> Signal<'m> {
        self.is(Field::Causal, code!(axis)) & self.get(Field::CausalFrom)
    }
}

/// An enum's variant as [`Fields::is`] takes it.
macro_rules! code {
    ($variant:expr) => {
        ($variant as u32, $crate::isa::snake_case(&format!("{:?}", $variant)))
    };
}
pub(crate) use code;
