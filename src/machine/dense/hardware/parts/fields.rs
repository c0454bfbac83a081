//! Takes the fields of an instruction apart.

use crate::{
    hdl::{Signal, Type, snake_case, unsigned},
    isa::dense::{BitField, fields::extent},
};

/// The number of a loop's turns.
pub const TURNS: Type = unsigned(extent::COUNT.bits);

/// A field of an instruction, or of another field.
pub fn field(word: Signal<'_>, field: BitField) -> Signal<'_> {
    word.slice(field.low, field.bits)
}

/// A field, as a wire whose name is `prefix` and then the field's name.
pub fn named<'m>(prefix: &str, word: Signal<'m>, wanted: BitField) -> Signal<'m> {
    word.module().wire(format!("{prefix}{}", wanted.name.to_lowercase()), field(word, wanted))
}

/// Whether `code` is the number of this variant of an enum. The number becomes the `localparam` `<family>_<variant>`.
macro_rules! is_variant {
    ($code:expr, $family:literal, $variant:expr) => {
        $code.is(
            &$crate::machine::dense::hardware::parts::fields::variant_name($family, &$variant),
            $variant as u8,
        )
    };
}
pub(crate) use is_variant;

pub fn variant_name(family: &str, variant: &impl std::fmt::Debug) -> String {
    format!("{family}_{}", snake_case(variant))
}
