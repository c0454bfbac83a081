//! A top that puts the chip behind an AXI4-Lite slave port.
//!
//! A *run* lasts from the host's start until the chip halts.

use super::{
    bus_ports::{AXI_RESPONSE, address_bits_of, masters_of},
    ports::{Answer, BUS_WORD, Request},
    wishbone_top,
};
use crate::hdl::{BIT, Error, Module, bundle, ports, unsigned};

/// AXI's addresses count bytes and Wishbone's count words, so AXI's have two more bits.
const BYTE_IN_WORD_BITS: u32 = 2;

bundle! {
    /// What an AXI4-Lite master drives.
    LiteRequest(address_bits: u32) {
        awvalid: BIT;
        wvalid: BIT;
        arvalid: BIT;
        bready: BIT;
        rready: BIT;
        awaddr: unsigned(address_bits);
        araddr: unsigned(address_bits);
        wdata: BUS_WORD;
        wstrb: unsigned(4);
    }
}

bundle! {
    /// What an AXI4-Lite slave drives.
    LiteAnswer() {
        awready: BIT;
        wready: BIT;
        arready: BIT;
        bvalid: BIT;
        bresp: AXI_RESPONSE;
        rvalid: BIT;
        rresp: AXI_RESPONSE;
        rdata: BUS_WORD;
    }
}

ports! {
    parameters(address_bits: u32);
    input clk: BIT;
    /// Synchronous, and active high.
    input reset: BIT;
    /// The AXI4-Lite slave. Its addresses count bytes.
    inputs request: LiteRequest(address_bits + BYTE_IN_WORD_BITS), prefix "s_axi_";
    outputs answer: LiteAnswer(), prefix "s_axi_";
    /// High from the end of a run until the next write to the control register.
    output irq: BIT;
    /// High during a run.
    output busy: BIT;
}

pub fn axi_lite_top(prefix: &str, chip: &wishbone_top::Unit) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_axi_lite_top"),
        "The chip behind an AXI4-Lite slave port, which serves one access at a time. If a read and a write \
         are both waiting, they take turns. An access that the chip refuses gets the response SLVERR.",
    );
    let masters = masters_of(chip);
    let address_bits = address_bits_of(chip).expect("the chip has a Wishbone port");
    let ports = Ports::declare(&m, address_bits);
    describe_clock_and_reset_to_vivado(&m, ports, &masters);
    let request = ports.request;
    let chip = chip.place(&m, "chip");

    m.comment(
        "An access has three phases. While `accessing`, the master's request is on the chip's Wishbone port. \
         `accepting` is the one cycle of READY, and `answering` lasts until the master takes the response. \
         READY comes from a register, since AXI forbids a combinational path from an input to an output.",
    );
    let accessing = m.register_reset("accessing", BIT, 0);
    let accepting = m.register_reset("accepting", BIT, 0);
    let answering = m.register_reset("answering", BIT, 0);
    let writes = m.register_reset("writes", BIT, 0);

    m.comment(
        "The master holds its request until it sees READY, so the address and the data need no registers.",
    );
    let wants_write = m.wire("wants_write", request.awvalid & request.wvalid);
    let begins = m.wire("begins", !accessing & !accepting & !answering & (wants_write | request.arvalid));
    writes.set_when(begins, wants_write & (!request.arvalid | !writes));
    let Answer { wb_dat_o, wb_ack_o, wb_err_o } = chip.answer;
    let ends = m.wire("ends", wb_ack_o | wb_err_o);
    accessing.next(begins | (accessing & !ends));
    accepting.next(ends);
    answering.next(accepting | (answering & !writes.mux(request.bready, request.rready)));
    let [write_word, read_word] =
        [request.awaddr, request.araddr].map(|address| address.slice(BYTE_IN_WORD_BITS, address_bits));
    chip.connect(wishbone_top::Inputs {
        request: Request {
            wb_cyc_i: accessing,
            wb_stb_i: accessing,
            wb_we_i: writes,
            wb_adr_i: writes.mux(write_word, read_word),
            wb_dat_i: request.wdata,
        },
        wb_sel_i: request.wstrb,
    });

    let response = m.wire("response", m.delay_when("failed", ends, wb_err_o).shifted_up(1));
    ports.answer.drive(LiteAnswer {
        awready: accepting & writes,
        wready: accepting & writes,
        arready: accepting & !writes,
        bvalid: answering & writes,
        bresp: response,
        rvalid: answering & !writes,
        rresp: response,
        rdata: m.delay_when("read_data", ends, (wb_ack_o & !writes).mux(wb_dat_o, 0)),
    });
    ports.irq.drive(chip.irq);
    ports.busy.drive(chip.busy);
    masters.iter().for_each(|prefix| chip.pass_through(prefix));
    ports.finish()
}

/// Gives `clk` and `reset` the attributes that Vivado's block designs read. AXI's own reset is active low, so
/// Vivado must be told that this one is active high.
fn describe_clock_and_reset_to_vivado<'m>(m: &'m Module, ports: Ports<'m>, masters: &[String]) {
    let masters =
        String::from_iter(masters.iter().map(|prefix| format!(":{}", prefix.trim_end_matches('_'))));
    let clocked_buses = &format!("ASSOCIATED_BUSIF s_axi{masters}, ASSOCIATED_RESET reset");
    m.attribute(ports.clk, "X_INTERFACE_INFO", "xilinx.com:signal:clock:1.0 clk CLK");
    m.attribute(ports.clk, "X_INTERFACE_PARAMETER", clocked_buses);
    m.attribute(ports.reset, "X_INTERFACE_INFO", "xilinx.com:signal:reset:1.0 reset RST");
    m.attribute(ports.reset, "X_INTERFACE_PARAMETER", "POLARITY ACTIVE_HIGH");
}
