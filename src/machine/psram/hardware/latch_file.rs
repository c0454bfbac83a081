//! Storage at half the area of flip-flops: a clock gate and a row of latches for each word.
//!
//! `write` has one enable a word. It comes one cycle before `data`, which must settle within the first half
//! of its cycle, while the latches are open. `words` shows every word, word 0 lowest; a word is valid from the second cycle after its
//! enable, and undefined in the cycle between. Outside a layout it is flip-flops with the same timing.

use crate::{
    config::ProcessName,
    hdl::{self, BIT, Definition, unsigned},
    process,
};

const TEMPLATE: &str = include_str!("../../../../rtl-templates/latch_file.v");

pub fn latch_file(
    process: ProcessName,
    module_name: &str,
    words: u32,
    bits: u32,
) -> Result<Definition, hdl::Error> {
    let process = process::of(process);
    let cells = format!("{}\n{}", process.cell_macro, (process.latches)(&process.cells, bits));
    let verilog = TEMPLATE
        .replace("__CELLS__", &format!("`ifdef {cells}"))
        .replace("__WORDS__", &words.to_string())
        .replace("__BITS__", &bits.to_string())
        .replace("__NAME__", module_name);
    let inputs = [("clk", BIT), ("write", unsigned(words)), ("data", unsigned(bits))];
    Ok(Definition::external(module_name, verilog, &inputs, &[("words", unsigned(words * bits))]))
}
