//! The one hand-written RAM, which a designer replaces with a macro.

use crate::{
    hdl::{BIT, Definition, bits_for, unsigned},
    isa::Chip,
};

const TEMPLATE: &str = include_str!("../../../../rtl-templates/ram.v");

/// A RAM of `words` by `bits`: an instance of the wrapper with those parameters.
pub fn ram(chip: &Chip, words: usize, bits: u32) -> Definition {
    let name = format!("{}_ram", chip.name);
    let (address, data) = (unsigned(bits_for(words - 1)), unsigned(bits));
    let inputs = [
        ("clk", BIT),
        ("write", BIT),
        ("write_address", address),
        ("write_data", data),
        ("read", BIT),
        ("read_address", address),
    ];
    Definition::external(&name, TEMPLATE.replace("__NAME__", &name), &inputs, &[("read_data", data)])
        .with_parameters(&[
            ("WORDS", words as i64),
            ("ADDRESS_BITS", address.bits().into()),
            ("BITS", bits.into()),
        ])
}
