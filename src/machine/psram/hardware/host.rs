//! The registers of the byte protocol, and the host's turn on the bus while the chip is halted.

use super::{
    bus::Burst,
    qspi::{ADDRESS_BITS, Transfer},
};
use crate::{
    chip::ports::{BYTE, Frame, Progress},
    hdl::{BIT, Bundle, Definition, Error, Module, unsigned},
    isa::{Chip, host::ByteRegister},
    machine::psram::has_short_bursts,
};

/// Suits return delays of up to 34 ns at 50 MHz.
pub const FIRST_READ_DELAY: u8 = 1;

pub fn host(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. Its reads and writes of memory are bursts of one byte, and are ignored while\n\
         the chip is busy.",
    );
    let frame @ Frame { write: host_write, read: host_read, write_data: value, .. } =
        Frame::inputs(&m, "host_");
    let progress = Progress::inputs(&m, "", chip);
    let burst = Burst::inputs(&m, "burst_", chip);
    let burst_done = m.input("burst_done", BIT);
    let [burst_data, read_data] = ["burst_data", "read_data"].map(|name| m.input(name, BYTE));

    let is = |wanted: ByteRegister| frame.names(wanted);
    frame.control().output(&m, "");
    let read_delay = m.register_reset("read_delay", unsigned(2), FIRST_READ_DELAY.into());
    read_delay.set_when(frame.sets(ByteRegister::ReadDelay), value.resize(2));

    let names_command = m.wire("names_command", is(ByteRegister::SpiCommand) | is(ByteRegister::QuadCommand));
    let asks =
        m.wire("asks", ((host_write | host_read) & is(ByteRegister::Data)) | (host_write & names_command));
    let pending = m.register_reset("pending", BIT, 0);
    let begins = m.wire("begins", asks & !progress.is_busy() & !pending);
    let ends = m.wire("ends", pending & burst_done);
    pending.next(begins | (pending & !burst_done));
    let writes = m.delay_when("writes", begins, host_write);
    let commands = m.delay_when("commands", begins, names_command);
    let command_quad = m.delay_when("command_quad", begins, is(ByteRegister::QuadCommand));
    let data = m.register("data", unsigned(8));
    data.set_when(begins & host_write, value);
    data.set_when(ends & !writes, read_data);

    let address = m.register("host_address", burst.address.ty());
    frame.count_address(address, ends & !commands);

    let transfer = Transfer {
        request: pending | burst.request,
        write: pending.mux(writes, burst.write),
        address: pending.mux(address, burst.address).resize(ADDRESS_BITS),
        last: pending | burst.last,
        write_data: pending.mux(data, burst_data),
        command: pending & commands,
        command_quad,
        read_delay,
    };
    transfer.output(&m, "");

    frame.answer(chip, progress, data, Some(has_short_bursts(chip)));
    m.finish_lean()
}
