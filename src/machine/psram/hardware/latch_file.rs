//! Storage at half the area of flip-flops: a clock gate and a row of latches for each word.
//!
//! The module is hand-written. Outside a layout, it is made of flip-flops with the same timing.

use crate::{
    config::ProcessName,
    hdl::{BIT, ports, unsigned},
    process,
};

const TEMPLATE: &str = include_str!("../../../../rtl-templates/latch_file.v");

ports! {
    parameters(word_count: u32, bits: u32);
    input clk: BIT;
    /// An enable for each word. It comes one cycle before `data`.
    input write: unsigned(word_count);
    /// It must settle within the first half of its cycle, while the latches are open.
    input data: unsigned(bits);
    /// Every word, with word 0 in the lowest bits. A word is undefined in the cycle after its enable, and
    /// valid from the cycle after that.
    output words: unsigned(word_count * bits);
}

pub fn latch_file(process: ProcessName, module_name: &str, words: u32, bits: u32) -> Unit {
    let process = process::of(process);
    let cells = format!("{}\n{}", process.cell_macro, (process.latches)(&process.cells, bits));
    let verilog = TEMPLATE
        .replace("__CELLS__", &format!("`ifdef {cells}"))
        .replace("__WORDS__", &words.to_string())
        .replace("__BITS__", &bits.to_string())
        .replace("__NAME__", module_name);
    Unit::external(module_name, &verilog, &[], words, bits)
}
