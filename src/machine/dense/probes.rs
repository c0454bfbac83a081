//! The Verilog with which a test bench watches the units and the scratchpad inside each dense core.

use super::hardware::core_names;
use crate::isa::DenseChip;

/// See [`crate::machine::Chip::probes`]. A store's address counts the scratchpads' halfwords: line after line, and core
/// after core.
pub fn probes(chip: &DenseChip) -> String {
    let banks = chip.core().banks();
    let cores = core_names(chip.cores());
    let mut probes = include_str!("probe.v").replace("__CORE__", &cores[0]);
    for (number, core) in cores.iter().enumerate() {
        let store = |bank| {
            let ram = format!("chip.{core}.scratchpad.banks[{bank}].bank.storage");
            let first = number * chip.core().halfwords() + bank;
            format!(
                "        if ({ram}.write !== 1'b0)\n            \
                 $display(\"store %0h %0h %0h\", cycles, {ram}.write_address * {banks} + {first}, {ram}.write_data);\n"
            )
        };
        let stores = String::from_iter((0..banks).map(store));
        probes += &include_str!("store_probe.v").replace("__CORE__", core).replace("__STORES__", &stores);
    }
    probes
}
