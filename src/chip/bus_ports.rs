//! The ports of a chip on an SoC's bus: a Wishbone slave, and on some chips an AXI4 master.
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

/// The widths that vary among chips on a bus.
#[derive(Clone, Copy)]
pub struct BusWidths {
    /// The width of the Wishbone port's address.
    pub address_bits: u32,
    /// The width of the AXI4 master's data, if the chip has a master.
    pub master_bits: Option<u32>,
}

impl BusWidths {
    /// Reads the widths from a module that has a Wishbone slave port. Any other module gives `None`.
    pub fn of(chip: &Definition) -> Option<Self> {
        Some(Self { address_bits: chip.port_bits("wb_adr_i")?, master_bits: chip.port_bits("m_axi_rdata") })
    }

    pub fn has_master(self) -> bool {
        self.master_bits.is_some()
    }

    /// # Panics
    /// If the chip has no master.
    pub fn data_bits(self) -> u32 {
        self.master_bits.expect("only a chip with a master declares the master's ports")
    }
}

ports! {
    parameters(widths: BusWidths);
    inputs request: Request(widths.address_bits);
    outputs answer: Answer();
    /// High from the end of a run until the next write to the control register.
    output irq: BIT;
    /// High during a run.
    output busy: BIT;
    /// The AXI4 master.
    inputs write_answer: AxiWriteAnswer(), prefix "m_axi_", if widths.has_master();
    outputs write_address: AxiAddress(), prefix "m_axi_aw", if widths.has_master();
    outputs write_data: AxiWriteData(widths.data_bits()), prefix "m_axi_", if widths.has_master();
    inputs read_answer: AxiReadAnswer(widths.data_bits()), prefix "m_axi_", if widths.has_master();
    outputs read_address: AxiAddress(), prefix "m_axi_ar", if widths.has_master();
    output m_axi_rready: BIT, if widths.has_master();
}
