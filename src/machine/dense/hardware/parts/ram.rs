//! The two hand-written RAMs, which a user may replace.

use super::{super::Blueprint, bits::index_of};
use crate::hdl::{BIT, ports, unsigned};

ports! {
    parameters(words: usize, bits: u32);
    input clk: BIT;
    input write: BIT;
    input write_address: index_of(words);
    input write_data: unsigned(bits);
    input read: BIT;
    input read_address: index_of(words);
    output read_data: unsigned(bits);
}

/// A RAM whose data is there only in the cycle after a read. On an FPGA it comes late in that cycle, so it must go
/// straight to a register.
pub fn ram(plan: Blueprint, words: usize, bits: u32) -> Unit {
    from_template(plan, "ram", include_str!("../../../../../rtl-templates/ram.v"), words, bits)
}

/// A small, fast RAM whose data stays until the next read.
pub fn queue_ram(plan: Blueprint, words: usize, bits: u32) -> Unit {
    from_template(plan, "queue_ram", include_str!("../../../../../rtl-templates/queue_ram.v"), words, bits)
}

fn from_template(plan: Blueprint, role: &str, template: &str, words: usize, bits: u32) -> Unit {
    let name = format!("{}_{role}", plan.name);
    let parameters =
        [("WORDS", words as i64), ("ADDRESS_BITS", index_of(words).bits().into()), ("BITS", bits.into())];
    Unit::external(&name, &template.replace("__NAME__", &name), &parameters, words, bits)
}
