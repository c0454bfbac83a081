//! The Verilog with which a test bench watches the units and the scratchpad inside a dense core.

use crate::isa::dense::DenseCore;

/// See [`crate::machine::Chip::probes`]. A store's address counts the scratchpad's halfwords, line after line.
pub fn probes(core: &DenseCore) -> String {
    let banks = core.banks();
    let store = |bank| {
        let ram = format!("chip.core.scratchpad.banks[{bank}].bank.storage");
        format!(
            "        if ({ram}.write !== 1'b0)\n            \
             $display(\"store %0h %0h %0h\", cycles, {ram}.write_address * {banks} + {bank}, {ram}.write_data);\n"
        )
    };
    include_str!("probe.v").replace("__STORES__", &String::from_iter((0..banks).map(store)))
}
