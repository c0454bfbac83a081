//! The Verilog with which a bench watches the walker and the RAM inside a chip.
//!
//! A *bench* is a simulation's testbench, and the *walker* is the unit that runs an instruction's loops.

use crate::isa::FixedChip;

pub fn probes(chip: &FixedChip) -> String {
    include_str!("probe.v").to_owned() + &store_probe(chip)
}

/// Verilog that prints each element that reaches the RAM's write port.
fn store_probe(chip: &FixedChip) -> String {
    let side = chip.side;
    let bits = chip.word_bits;
    let lane = |lane| {
        format!(
            "        if (chip.memory.write_mask{bit} !== 1'b0)\n            \
             $display(\"store %0h %0h %0h\", cycles, first_element + {lane} * lane_step, chip.memory.write_data[{lane} * {bits} +: {bits}]);\n",
            bit = if chip.lanes == 1 { String::new() } else { format!("[{lane}]") }
        )
    };
    format!(
        "    reg [31:0] first_element, lane_step;\n    \
         always @(posedge clk) if (watching && counting) begin\n        \
         first_element = chip.memory.write_line * {side} + chip.memory.write_column;\n        \
         lane_step = chip.memory.write_down ? {side} : 1;\n{}    end\n",
        (0..chip.lanes).map(lane).collect::<String>()
    )
}
