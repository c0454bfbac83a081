//! Connects the model of the system's memory (`tb/dram.v`) to a chip on AXI.

use crate::{compiler::Program, machine::TYPICAL_LATENCY};

pub const MODEL: &str = include_str!("../../tb/dram.v");

/// The model's ports, with their widths. A zero stands for a width that follows from the bus's.
const PORTS: &str = "arvalid:1 arready:1 araddr:32 arlen:8 arsize:3 arburst:2 rvalid:1 rready:1 rdata:0 rresp:2 rlast:1 \
    awvalid:1 awready:1 awaddr:32 awlen:8 awsize:3 awburst:2 wvalid:1 wready:1 wdata:0 wstrb:0 wlast:1 bvalid:1 bready:1 bresp:2";

/// How the model behaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dram {
    /// The cycles from an address to its data or its response.
    pub latency: u64,
    /// The share of cycles in which each channel is held up, in percent.
    pub stalls: u64,
    /// An address, counted from the base, that the model answers with an error.
    pub error: Option<usize>,
}

impl Default for Dram {
    fn default() -> Self {
        Self { latency: TYPICAL_LATENCY, stalls: 0, error: None }
    }
}

impl Dram {
    /// The address of the memory in the test bench. It is aligned to 4 KB and no further, which tests that the chip
    /// needs no more alignment than that.
    pub const BASE: u32 = 0x4000_1000;

    pub(super) fn arguments(self) -> Vec<String> {
        let mut arguments =
            vec![format!("+dram_latency={}", self.latency), format!("+dram_stalls={}", self.stalls)];
        arguments.extend(self.error.map(|address| format!("+dram_error={address}")));
        arguments
    }
}

/// Two pieces of the bench's Verilog: the model's instance with its wires, and the chip's connections to those
/// wires. Both are empty for a chip with no AXI master.
pub fn instance(program: &Program) -> [String; 2] {
    let Some(bits) = program.chip.machine().bus_bits() else { return Default::default() };
    // The size is rounded up, so that most programs can share one build of the simulator.
    let bytes =
        (program.addresses.data + program.addresses.data_bytes).next_multiple_of(1 << 20).next_power_of_two();
    let mut wires = String::new();
    let mut model = String::new();
    let mut chip = ".m_axi_rid(1'b0), .m_axi_bid(1'b0),".to_owned();
    for (name, width) in PORTS.split_whitespace().filter_map(|port| port.split_once(':')) {
        let width = width.parse().ok().filter(|&width| width > 0).unwrap_or(if name == "wstrb" {
            bits / 8
        } else {
            bits
        });
        wires += &format!("    wire [{}:0] {name};\n", width - 1);
        model += &format!(", .{name}({name})");
        chip += &format!(" .m_axi_{name}({name}),");
    }
    let parameters = format!(".BASE(32'd{}), .BYTES(32'd{bytes}), .BITS({bits})", Dram::BASE);
    [format!("{wires}    dram #({parameters}) dram (.clk(clk), .reset(chip_reset){model});"), chip]
}
