//! The RAMs in a chip's Verilog, which are hand-written modules that a user may replace.

use crate::hdl::Definition;

/// One instance of a RAM.
#[derive(Clone, Copy, Debug)]
pub struct RamInstance {
    pub words: usize,
    pub word_bits: usize,
    /// A word has this many parts of equal width, each with its own write enable.
    pub parts: usize,
    /// Whether it holds a short queue, and asks an FPGA for LUT RAM.
    pub is_queue: bool,
}

/// Every instance of a RAM below `top`.
pub fn rams(top: &Definition) -> Vec<RamInstance> {
    if !top.name().ends_with("_ram") || top.instances().next().is_some() {
        return top.instances().flat_map(rams).collect();
    }
    let parameter = |name| top.parameter(name).map(|value| value as usize);
    let ram = parameter("WORDS").zip(parameter("BITS")).map(|(words, word_bits)| RamInstance {
        words,
        word_bits,
        parts: parameter("PARTS").unwrap_or(1),
        is_queue: top.name().ends_with("_queue_ram"),
    });
    ram.into_iter().collect()
}
