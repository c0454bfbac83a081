//! What a bench watches inside the chip.

use crate::isa::Chip;

pub fn probes(chip: &Chip, sources: &[(String, String)]) -> String {
    // The Verilog of version 0.1 has a port for each lane.
    let has_lane_ports = sources.iter().any(|(_, text)| text.contains("write_data_0"));
    let has_operands = if chip.rams.is_empty() { "1'b1" } else { "chip.walker.has_operands" };
    include_str!("probe.v").replace("__HAS_OPERANDS__", has_operands)
        + &store_probe(chip, has_lane_ports, "1'b1")
}

/// Prints each element that reaches the write port of the on-chip RAM while `is_result`.
pub fn store_probe(chip: &Chip, has_lane_ports: bool, is_result: &str) -> String {
    let (side, bits) = (chip.side, chip.word_bits);
    let lane = |lane| {
        format!(
            "        if (chip.memory.write_mask{bit} !== 1'b0)\n            \
             $display(\"store %0h %0h %0h\", cycles, first_element + {lane} * lane_step, chip.memory.write_data{part});\n",
            part = if has_lane_ports { format!("_{lane}") } else { format!("[{lane} * {bits} +: {bits}]") },
            bit = if chip.lanes == 1 { String::new() } else { format!("[{lane}]") }
        )
    };
    format!(
        "    reg [31:0] first_element, lane_step;\n    \
         always @(posedge clk) if (watching && counting && {is_result}) begin\n        \
         first_element = chip.memory.write_line * {side} + chip.memory.write_column;\n        \
         lane_step = chip.memory.write_down ? {side} : 1;\n{}    end\n",
        (0..chip.lanes).map(lane).collect::<String>()
    )
}
