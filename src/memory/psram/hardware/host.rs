//! The registers of the byte protocol, and the host's turn on the bus while the chip is halted.

use super::bursts::address_type;
use crate::{
    chip::sequencer::{CONTROL, STATUS, saturations_type},
    hdl::{BIT, Definition, Error, Module, concat, unsigned},
    isa::{
        Chip,
        host::{ByteRegister, PROTOCOL, STEP_BITS, status},
    },
};

/// Suits return delays of up to 34 ns at 50 MHz.
pub const FIRST_READ_DELAY: u8 = 1;

pub fn host(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. Its reads and writes of memory are bursts of one byte, and are ignored while\n\
         the chip is busy.\n\
         \x20 0, 1 ID          2 control, status   3 read delay     4, 5 steps    6, 7 saturations\n\
         \x20 8-10 address     11 data             12, 13 command   15 protocol",
    );
    let [host_write, host_read] = ["host_write", "host_read"].map(|name| m.input(name, BIT));
    let register = m.input("host_register", unsigned(4));
    let value = m.input("host_write_data", unsigned(8));
    let chip_status = m.input("status", STATUS);
    let steps = m.input("steps", unsigned(STEP_BITS));
    let saturations = m.input("saturations", saturations_type(chip));
    let [burst_request, burst_write, burst_last, burst_done] =
        ["burst_request", "burst_write", "burst_last", "burst_done"].map(|name| m.input(name, BIT));
    let burst_address = m.input("burst_address", address_type(chip));
    let [burst_data, read_data] = ["burst_data", "read_data"].map(|name| m.input(name, unsigned(8)));

    let is = |wanted: ByteRegister| register.eq(wanted as u32);
    let sets = |wanted: ByteRegister| host_write & is(wanted);
    m.output("control_write", sets(ByteRegister::Control));
    m.output("control", value.resize(CONTROL.bits()));
    m.output("steps_write", concat(&[sets(ByteRegister::StepsHigh), sets(ByteRegister::StepsLow)]));
    m.output("steps_data", value.repeat(2));
    let read_delay = m.register_reset("read_delay", unsigned(2), FIRST_READ_DELAY.into());
    read_delay.set_when(sets(ByteRegister::ReadDelay), value.resize(2));
    m.output("read_delay", read_delay);

    let names_command = m.wire("names_command", is(ByteRegister::SpiCommand) | is(ByteRegister::QuadCommand));
    let asks = ((host_write | host_read) & is(ByteRegister::Data)) | (host_write & names_command);
    let pending = m.register_reset("pending", BIT, 0);
    let begins = m.wire("begins", asks & !chip_status.bit(status::BUSY) & !pending);
    let ends = m.wire("ends", pending & burst_done);
    pending.next(begins | (pending & !burst_done));
    let writes = m.delay_when("writes", begins, host_write);
    let commands = m.delay_when("commands", begins, names_command);
    m.output("command_quad", m.delay_when("command_quad", begins, is(ByteRegister::QuadCommand)));
    let data = m.register("data", unsigned(8));
    data.set_when(begins & host_write, value);
    data.set_when(ends & !writes, read_data);

    let address = m.register("host_address", burst_address.ty());
    let parts = [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
    m.comment("It counts a byte at a time, so that a byte not yet written spreads no X to the others.");
    let (whole, mut carry) = (address.resize(24), m.wire("address_moves", ends & !commands));
    let mut bytes = Vec::new();
    for (low, part) in (0..).step_by(8).zip(parts) {
        let byte = whole.slice(low, 8);
        bytes.insert(0, sets(part).mux(value, byte + carry.resize(8)));
        carry = carry & byte.all();
    }
    address.next(concat(&bytes).resize(address.bits()));

    m.output("request", pending | burst_request);
    m.output("write", pending.mux(writes, burst_write));
    m.output("command", pending & commands);
    m.output("address", pending.mux(address, burst_address).resize(23));
    m.output("last", pending | burst_last);
    m.output("write_data", pending.mux(data, burst_data));

    let (id, byte) =
        (m.constant(unsigned(16), chip.id().into()), |value: u8| m.constant(unsigned(8), value.into()));
    let mut readable = [byte(0); 16];
    for (low, pair) in [
        (ByteRegister::IdLow, id),
        (ByteRegister::StepsLow, steps),
        (ByteRegister::SaturationsLow, saturations),
    ] {
        readable[low as usize] = pair.slice(0, 8);
        readable[low as usize + 1] = pair.slice(8, 8);
    }
    readable[ByteRegister::Control as usize] = chip_status.resize(8);
    readable[ByteRegister::Data as usize] = data;
    readable[ByteRegister::Protocol as usize] = byte(PROTOCOL);
    m.output("host_read_data", register.select(&readable));
    m.finish()
}
