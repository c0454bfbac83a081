//! The registers of the byte protocol, and the host's use of the PSRAM's bus while the chip is halted.
//!
//! The *byte protocol* is how the host reads and writes the chip's registers over SPI, and a *frame* is one
//! such access. The *aids register* has settings and read-outs for bring-up. The *core* is the units that run
//! the program. A *line* is one row of a buffer: `side` bytes.

use super::{
    bus::BurstRequest,
    qspi::{ADDRESS_BITS, QspiRequest, READ_DELAY},
};
use crate::{
    chip::{
        link::registers::{CoreState, VIEW},
        ports::{BYTE, Control, Frame, Progress},
    },
    hdl::{BIT, Error, Module, ports},
    isa::{
        FixedChip,
        host::{ByteRegister, aids},
    },
    machine::psram::has_short_bursts,
};

/// The read delay after a reset. At 50 MHz it suits a PSRAM whose data returns up to 34 ns after SCK falls.
pub const FIRST_READ_DELAY: u8 = 1;

ports! {
    parameters(chip: &FixedChip);
    /// A frame of the byte protocol, from the SPI link.
    inputs frame: Frame(), prefix "host_";
    inputs progress: Progress(chip.sequencer.saturation_bits);
    /// The core's request for the bus, which is passed on unless the host has one.
    inputs burst: BurstRequest(chip), prefix "burst_";
    /// The bus controller has finished a request, the core's or the host's.
    input burst_done: BIT;
    /// The byte that the core stores.
    input burst_data: BYTE;
    /// The byte that the bus controller has read.
    input read_data: BYTE;
    outputs control: Control();
    /// The request to the bus controller.
    outputs bus: QspiRequest();
    /// A start runs only one instruction.
    output single_steps: BIT;
    /// No burst may be longer than a line. With a slow clock, a longer burst would keep the PSRAM from
    /// refreshing.
    output short_bursts: BIT;
    inputs core: CoreState(chip);
    /// The low bits of the aids register, for the spare pins.
    output view: VIEW;
    /// The value of the register that `host_register` names.
    output host_read_data: BYTE;
}

pub fn host(chip: &FixedChip) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. An access to the data register is a burst of one byte on the PSRAM's bus, \
         and a write to a command register sends the PSRAM that command. Both are ignored while the chip is \
         busy.",
    );
    let ports = Ports::declare(&m, chip);
    let Ports { frame, progress, burst, burst_done, .. } = ports;

    ports.control.drive(frame.control());
    let read_delay = m.register_reset("read_delay", READ_DELAY, FIRST_READ_DELAY.into());
    read_delay.set_when(frame.sets(ByteRegister::ReadDelay), frame.write_data.resize(READ_DELAY.bits()));

    let names_command = m.wire(
        "names_command",
        frame.names(ByteRegister::SpiCommand) | frame.names(ByteRegister::QuadCommand),
    );
    let accesses_data = (frame.write | frame.read) & frame.names(ByteRegister::Data);
    let asks = m.wire("asks", accesses_data | (frame.write & names_command));
    m.comment("The host's request is on the bus.");
    let pending = m.register_reset("pending", BIT, 0);
    let begins = m.wire("begins", asks & !progress.is_busy() & !pending);
    let ends = m.wire("ends", pending & burst_done);
    pending.next(begins | (pending & !burst_done));
    let writes = m.delay_when("writes", begins, frame.write);
    let commands = m.delay_when("commands", begins, names_command);
    let command_quad = m.delay_when("command_quad", begins, frame.names(ByteRegister::QuadCommand));
    let data = m.register("data", BYTE);
    data.set_when(begins & frame.write, frame.write_data);
    data.set_when(ends & !writes, ports.read_data);

    let address = m.register("host_address", burst.address.ty());
    frame.count_address(address, ends & !commands);

    ports.bus.drive(QspiRequest {
        request: pending | burst.request,
        write: pending.mux(writes, burst.write),
        address: pending.mux(address, burst.address).resize(ADDRESS_BITS),
        last: pending | burst.last,
        write_data: pending.mux(data, ports.burst_data),
        command: pending & commands,
        command_quad,
        read_delay,
    });

    ports.single_steps.drive(frame.aids_setting("single_steps", aids::SINGLE_STEPS, 1, false));
    ports.short_bursts.drive(frame.aids_setting(
        "short_bursts",
        aids::SHORT_BURSTS,
        1,
        has_short_bursts(chip),
    ));
    let view = frame.aids_view(progress, ports.core, ports.view);
    ports.host_read_data.drive(frame.read_data(chip, progress, data, view));
    ports.finish()
}
