//! Tops that give the core's Wishbone port what an SoC's bus expects.

use super::ports::{Answer, Request};
use crate::{
    hdl::{BIT, Bundle, Definition, Error, Instance, Module, Signal, concat, unsigned},
    isa::host::WordRegister,
};

fn address_bits(core: &Definition) -> u32 {
    core.ports().iter().find(|port| port.name == "wb_adr_i").map_or(0, |port| port.ty.bits())
}

/// Gives `m` those ports of an instance whose names start with one of `stems`.
pub fn pass_through<'m>(m: &'m Module, unit: Instance<'m>, stems: &[&str]) {
    let is_chosen = |name: &String| stems.iter().any(|stem| name.starts_with(stem));
    for name in unit.input_names().into_iter().filter(is_chosen) {
        unit.connect(&name, m.input(&name, unit.input_type(&name)));
    }
    for name in unit.output_names().into_iter().filter(is_chosen) {
        m.output(&name, unit.output(&name));
    }
}

const BESIDE_THE_PORT: [&str; 3] = ["m_axi_", "irq", "busy"];

pub fn wishbone_top(prefix: &str, core: &Definition) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{prefix}_wishbone_top"),
        "The chip with byte selects. A write of part of a word reads the word first, and so takes twice as long.\n\
         One that misses the control register's low byte does nothing.",
    );
    let chip = m.instance("chip", core);
    let request = Request::inputs(&m, "", address_bits(core));
    let (selects, answer) = (m.input("wb_sel_i", unsigned(4)), Answer::of(chip, ""));
    let is_part = m.wire("is_part", request.wb_we_i & (!selects).any());
    // Its status must not be written back as a command.
    let is_control = m.wire("is_control", request.wb_adr_i.eq(WordRegister::Control as u32));
    let has_read = m.register_reset("has_read", BIT, 0);
    let reads_first = m.wire("reads_first", is_part & !has_read & !is_control);
    has_read.next(
        request.wb_cyc_i & request.wb_stb_i & !answer.wb_err_o & answer.wb_ack_o.mux(reads_first, has_read),
    );
    let old = m.delay_when("old", reads_first & answer.wb_ack_o, answer.wb_dat_o);
    let byte = |number: u32| {
        (selects.bit(number) | is_control)
            .mux(request.wb_dat_i.slice(8 * number, 8), old.slice(8 * number, 8))
    };
    let wb_we_i = request.wb_we_i & !reads_first & (selects.bit(0) | !is_control);
    Request { wb_we_i, wb_dat_i: m.wire("merged", concat(&[3, 2, 1, 0].map(byte))), ..request }
        .feed(chip, "");
    Answer { wb_ack_o: answer.wb_ack_o & !reads_first, ..answer }.output(&m, "");
    pass_through(&m, chip, &BESIDE_THE_PORT);
    m.finish()
}

/// `inner` is a [`wishbone_top`].
pub fn axi_lite_top(prefix: &str, inner: &Definition) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{prefix}_axi_lite_top"),
        "The chip behind an AXI4-Lite slave port, which serves one access at a time. Reads and writes take turns.\n\
         A refused access gets SLVERR.",
    );
    let bits = address_bits(inner);
    describe_clock_and_reset_to_vivado(&m, inner);
    let chip = m.instance("chip", inner);
    let input = |name: &str, bits: u32| m.input(format!("s_axi_{name}"), unsigned(bits));
    let output = |name: &str, value: Signal<'_>| _ = value.module().output(format!("s_axi_{name}"), value);
    let [aw_valid, w_valid, ar_valid, b_ready, r_ready] =
        ["awvalid", "wvalid", "arvalid", "bready", "rready"].map(|name| input(name, 1));
    let [write_address, read_address] = ["awaddr", "araddr"].map(|name| input(name, bits + 2).slice(2, bits));
    m.comment(
        "An access has three phases. While `accessing`, the master's request is on the chip's Wishbone port.\n\
         `accepting` is the one cycle of READY, and `answering` lasts until the master takes the response.\n\
         READY comes from a register, since AXI forbids a combinational path from an input to an output.",
    );
    let [accessing, accepting, answering, writes] =
        ["accessing", "accepting", "answering", "writes"].map(|name| m.register_reset(name, BIT, 0));

    m.comment("The master holds its request until the chip has answered it.");
    let wants_write = m.wire("wants_write", aw_valid & w_valid);
    let begins = m.wire("begins", !accessing & !accepting & !answering & (wants_write | ar_valid));
    writes.set_when(begins, wants_write & (!ar_valid | !writes));
    let Answer { wb_dat_o, wb_ack_o, wb_err_o } = Answer::of(chip, "");
    let ends = m.wire("ends", wb_ack_o | wb_err_o);
    accessing.next(begins | (accessing & !ends));
    accepting.next(ends);
    answering.next(accepting | (answering & !writes.mux(b_ready, r_ready)));
    let wb_adr_i = writes.mux(write_address, read_address);
    Request {
        wb_cyc_i: accessing,
        wb_stb_i: accessing,
        wb_we_i: writes,
        wb_adr_i,
        wb_dat_i: input("wdata", 32),
    }
    .feed(chip, "");
    chip.connect("wb_sel_i", input("wstrb", 4));

    let response = m.wire("response", m.delay_when("failed", ends, wb_err_o).shifted_up(1));
    for (name, value) in [
        ("awready", accepting & writes),
        ("wready", accepting & writes),
        ("arready", accepting & !writes),
        ("bvalid", answering & writes),
        ("bresp", response),
        ("rvalid", answering & !writes),
        ("rresp", response),
        ("rdata", m.delay_when("read_data", ends, (wb_ack_o & !writes).mux(wb_dat_o, 0))),
    ] {
        output(name, value);
    }
    pass_through(&m, chip, &BESIDE_THE_PORT);
    m.finish()
}

/// Adds the ports `clk` and `reset` with the attributes that Vivado's block designs read. AXI's own reset is
/// active low, so Vivado must be told that this one is active high.
fn describe_clock_and_reset_to_vivado(m: &Module, inner: &Definition) {
    let has_master = inner.ports().iter().any(|port| port.name.starts_with("m_axi_"));
    let clocked_buses = if has_master {
        "ASSOCIATED_BUSIF s_axi:m_axi, ASSOCIATED_RESET reset"
    } else {
        "ASSOCIATED_BUSIF s_axi, ASSOCIATED_RESET reset"
    };
    let clock = m.input("clk", BIT);
    m.attribute(clock, "X_INTERFACE_INFO", "xilinx.com:signal:clock:1.0 clk CLK");
    m.attribute(clock, "X_INTERFACE_PARAMETER", clocked_buses);
    let reset = m.input("reset", BIT);
    m.attribute(reset, "X_INTERFACE_INFO", "xilinx.com:signal:reset:1.0 reset RST");
    m.attribute(reset, "X_INTERFACE_PARAMETER", "POLARITY ACTIVE_HIGH");
}
