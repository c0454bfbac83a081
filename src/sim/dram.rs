//! Joins the model of the system's memory to a chip on AXI.

use crate::{compiler::Program, machine::TYPICAL_LATENCY};

pub const MODEL: &str = include_str!("../../tb/dram.v");

/// The ports that the model has, with their widths. Zero stands for the data's.
const PORTS: &str = "arvalid:1 arready:1 araddr:32 arlen:8 arsize:3 arburst:2 rvalid:1 rready:1 rdata:0 rresp:2 rlast:1 \
    awvalid:1 awready:1 awaddr:32 awlen:8 awsize:3 awburst:2 wvalid:1 wready:1 wdata:0 wstrb:0 wlast:1 bvalid:1 bready:1 bresp:2";

/// How the model behaves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dram {
    pub latency: u64,
    /// The share of cycles in which each channel is held up, in percent.
    pub stalls: u64,
    /// An address, from the base, that is answered with an error.
    pub error: Option<usize>,
}

impl Default for Dram {
    fn default() -> Self {
        Self { latency: TYPICAL_LATENCY, stalls: 0, error: None }
    }
}

impl Dram {
    /// Where the bench has the memory. It is no rounder than it must be.
    pub const BASE: u32 = 0x4000_1000;

    pub(super) fn arguments(self) -> Vec<String> {
        let mut arguments =
            vec![format!("+dram_latency={}", self.latency), format!("+dram_stalls={}", self.stalls)];
        arguments.extend(self.error.map(|address| format!("+dram_error={address}")));
        arguments
    }
}

/// The bench's text for the model, and for the chip's ports. Both are empty for a chip with no AXI master.
pub fn instance(program: &Program) -> [String; 2] {
    let Some(bits) = program.chip.machine().bus_bits() else { return Default::default() };
    // Rounded up, so that most models share a build.
    let bytes =
        (program.addresses.data + program.addresses.data_bytes).next_multiple_of(1 << 20).next_power_of_two();
    let (mut wires, mut model, mut chip) =
        (String::new(), String::new(), ".m_axi_rid(1'b0), .m_axi_bid(1'b0),".to_owned());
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
