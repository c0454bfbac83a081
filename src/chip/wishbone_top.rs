//! A top that adds byte selects to the chip's Wishbone port, as an SoC's bus expects.
//!
//! A *run* lasts from the host's start until the chip halts.

use super::{
    bus_ports::{self, address_bits_of, masters_of},
    ports::{Answer, Request},
};
use crate::{
    hdl::{BIT, Definition, Error, Module, concat, ports, unsigned},
    isa::host::WordRegister,
};

ports! {
    parameters(address_bits: u32);
    inputs request: Request(address_bits);
    input wb_sel_i: unsigned(4);
    outputs answer: Answer();
    /// High from the end of a run until the next write to the control register.
    output irq: BIT;
    /// High during a run.
    output busy: BIT;
}

/// `chip` has the ports of [`bus_ports`].
pub fn wishbone_top(prefix: &str, chip: &Definition) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_wishbone_top"),
        "The chip, with byte selects on its Wishbone port. The chip itself takes only whole words. So a \
         write of part of a word first reads the word, and takes twice as long. A write to the control \
         register that does not select its low byte does nothing.",
    );
    let masters = masters_of(chip);
    let address_bits = address_bits_of(chip).expect("the chip has a Wishbone port");
    let ports = Ports::declare(&m, address_bits);
    let request = ports.request;
    let selects = ports.wb_sel_i;
    let chip = bus_ports::Unit::from(chip.clone()).place(&m, "chip");
    let answer = chip.answer;

    let is_part = m.wire("is_part", request.wb_we_i & (!selects).any());
    m.comment("The control register reads as the status, which must not be written back as a command.");
    let is_control = m.wire("is_control", request.wb_adr_i.eq(WordRegister::Control as u32));
    let has_read = m.register_reset("has_read", BIT, 0);
    let reads_first = m.wire("reads_first", is_part & !has_read & !is_control);
    has_read.next(
        request.wb_cyc_i & request.wb_stb_i & !answer.wb_err_o & answer.wb_ack_o.mux(reads_first, has_read),
    );
    let old = m.delay_when("old", reads_first & answer.wb_ack_o, answer.wb_dat_o);
    let merged_byte = |number: u32| {
        let is_new = selects.bit(number) | is_control;
        is_new.mux(request.wb_dat_i.slice(8 * number, 8), old.slice(8 * number, 8))
    };
    let inputs = bus_ports::Inputs {
        request: Request {
            wb_we_i: request.wb_we_i & !reads_first & (selects.bit(0) | !is_control),
            wb_dat_i: m.wire("merged", concat(&[3, 2, 1, 0].map(merged_byte))),
            ..request
        },
    };
    chip.connect(inputs);

    ports.answer.drive(Answer { wb_ack_o: answer.wb_ack_o & !reads_first, ..answer });
    ports.irq.drive(chip.irq);
    ports.busy.drive(chip.busy);
    masters.iter().for_each(|prefix| chip.pass_through(prefix));
    ports.finish()
}
