//! The Verilog model of the system's memory (`tb/dram.v`), and how a test bench connects it to a chip on AXI.

use anyhow::Result;

use crate::{chip::bus_ports::master_prefixes, error::refuse};

/// Its module is named `dram`.
pub const MODEL: &str = include_str!("../../tb/dram.v");

/// The address of the memory in a test bench. It is aligned to 4 KB and no further, which tests that the chip needs
/// no more alignment than that.
pub const BASE: u32 = 0x4000_1000;
/// The largest power of two that fits above [`BASE`].
const MOST_BYTES: usize = 1 << 31;
/// The size is rounded up to a power of two of at least this, so that most programs can share one build of a simulator.
const FEWEST_BYTES: usize = 1 << 20;

/// The model's ports, with their widths. A zero stands for a width that follows from the bus's.
const PORTS: &str = "arvalid:1 arready:1 araddr:32 arlen:8 arsize:3 arburst:2 rvalid:1 rready:1 rdata:0 rresp:2 rlast:1 \
    awvalid:1 awready:1 awaddr:32 awlen:8 awsize:3 awburst:2 wvalid:1 wready:1 wdata:0 wstrb:0 wlast:1 bvalid:1 bready:1 bresp:2";

/// Two pieces of a bench's Verilog.
#[derive(Default)]
pub struct Wiring {
    /// The model's instance, which is named `dram`, with its wires.
    pub instance: String,
    /// The chip's connections to those wires, each followed by a comma.
    pub chip_ports: String,
}

/// Connects a memory of at least `bytes` to a bus of `bits` for each of so many `cores`.
/// The model is `module`, and `reset` names its reset.
pub fn wiring(module: &str, reset: &str, bits: u32, cores: usize, bytes: usize) -> Result<Wiring> {
    if bytes > MOST_BYTES {
        refuse!(
            "the model needs {bytes} bytes of memory, and a simulated DRAM holds {MOST_BYTES}: lower model.context, or \
             use --engine golden"
        );
    }
    let prefixes = master_prefixes(cores);
    let mut wires = String::new();
    let mut model_ports = String::new();
    let mut chip_ports = String::new();
    for (name, width) in PORTS.split_whitespace().filter_map(|port| port.split_once(':')) {
        let of_bus = if name == "wstrb" { bits / 8 } else { bits };
        let width = width.parse().ok().filter(|&width| width > 0).unwrap_or(of_bus) as usize;
        wires += &format!("    wire [{}:0] {name};\n", cores * width - 1);
        model_ports += &format!(",\n        .{name}({name})");
        for (core, prefix) in prefixes.iter().enumerate() {
            chip_ports += &format!("\n        .{prefix}{name}({name}[{}+:{width}]),", core * width);
        }
    }
    for prefix in prefixes {
        chip_ports += &format!("\n        .{prefix}rid(1'b0), .{prefix}bid(1'b0),");
        for unused in ["arid", "arlock", "arcache", "arprot", "awid", "awlock", "awcache", "awprot"] {
            chip_ports += &format!("\n        .{prefix}{unused}(),");
        }
    }
    let bytes = bytes.max(FEWEST_BYTES).next_power_of_two();
    let parameters = format!(".BASE(32'h{BASE:x}), .BYTES(32'h{bytes:x}), .BITS({bits}), .PORTS({cores})");
    let instance = format!(
        "{wires}    {module} #({parameters}) dram (\n        .clk(clk), .reset({reset}){model_ports}\n    );"
    );
    Ok(Wiring { instance, chip_ports })
}
