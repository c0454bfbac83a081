//! The ports of a chip on an SoC's bus: a Wishbone slave, and on some chips an AXI4 master for each core.
//!
//! A *run* lasts from the host's start until the chip halts.

use super::ports::{Answer, Request};
use crate::hdl::{BIT, Definition, Type, bundle, ports, unsigned};

/// An address on the AXI bus, which counts bytes.
pub const AXI_ADDRESS: Type = unsigned(32);
/// AXI's BRESP or RRESP. Its top bit is set for an error.
pub const AXI_RESPONSE: Type = unsigned(2);

bundle! {
    /// What an AXI4 master drives on an address channel. The prefix ends in `ar` or `aw`.
    AxiAddress() {
        valid: BIT;
        addr: AXI_ADDRESS;
        len: unsigned(8);
        id: BIT;
        size: unsigned(3);
        burst: unsigned(2);
        lock: BIT;
        cache: unsigned(4);
        prot: unsigned(3);
    }
}

bundle! {
    /// What an AXI4 master drives on the write data and write response channels.
    AxiWriteData(data_bits: u32) {
        wvalid: BIT;
        wdata: unsigned(data_bits);
        wstrb: unsigned(data_bits / 8);
        wlast: BIT;
        bready: BIT;
    }
}

bundle! {
    /// What an AXI4 slave drives on the three write channels.
    AxiWriteAnswer() {
        awready: BIT;
        wready: BIT;
        bvalid: BIT;
        bresp: AXI_RESPONSE;
        bid: BIT;
    }
}

bundle! {
    /// What an AXI4 slave drives on the two read channels.
    AxiReadAnswer(data_bits: u32) {
        arready: BIT;
        rvalid: BIT;
        rlast: BIT;
        rdata: unsigned(data_bits);
        rresp: AXI_RESPONSE;
        rid: BIT;
    }
}

/// What the ports of each AXI4 master start with, on a chip with so many cores.
pub fn master_prefixes(cores: usize) -> Vec<String> {
    if cores == 1 { vec!["m_axi_".into()] } else { (0..cores).map(|core| format!("m{core}_axi_")).collect() }
}

/// The [`master_prefixes`] of a finished chip. It is empty if the chip has no master.
pub fn masters_of(chip: &Definition) -> Vec<String> {
    let prefixes = chip.ports().iter().filter_map(|port| port.name.strip_suffix("arvalid"));
    prefixes.filter(|prefix| prefix.starts_with('m')).map(String::from).collect()
}

/// The width of a chip's Wishbone address, if it has such a port.
pub fn address_bits_of(chip: &Definition) -> Option<u32> {
    chip.port_bits("wb_adr_i")
}

// The masters are not in this list, since their number varies.
ports! {
    parameters(address_bits: u32);
    inputs request: Request(address_bits);
    outputs answer: Answer();
    /// High from the end of a run until the next write to the control register.
    output irq: BIT;
    /// High during a run.
    output busy: BIT;
}
