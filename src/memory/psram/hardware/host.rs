//! The registers of the byte protocol, and the host's turn on the bus while the chip is halted.

use super::{
    bus::{Burst, fetch_bits},
    qspi::{ADDRESS_BITS, Transfer},
};
use crate::{
    chip::ports::{BYTE, CONTROL, Control, Frame, Progress, byte_register},
    hdl::{BIT, Bundle, Definition, Error, Module, Signal, concat, snake_case, unsigned},
    isa::{
        Chip,
        host::{
            ByteRegister, PROTOCOL,
            aids::{self, View},
        },
    },
    memory::psram::has_short_bursts,
};

/// Suits return delays of up to 34 ns at 50 MHz.
pub const FIRST_READ_DELAY: u8 = 1;

pub fn host(chip: &Chip) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_host", chip.name),
        "The host's registers. Its reads and writes of memory are bursts of one byte, and are ignored while\n\
         the chip is busy.",
    );
    let Frame { write: host_write, read: host_read, register, write_data: value } =
        Frame::inputs(&m, "host_");
    let progress = Progress::inputs(&m, "", chip);
    let burst = Burst::inputs(&m, "burst_", chip);
    let burst_done = m.input("burst_done", BIT);
    let [burst_data, read_data] = ["burst_data", "read_data"].map(|name| m.input(name, BYTE));

    let is = |wanted: ByteRegister| register.eq(byte_register(&m, wanted));
    let sets = |wanted: ByteRegister| host_write & is(wanted);
    let control = Control {
        control_write: sets(ByteRegister::Control),
        control: value.resize(CONTROL.bits()),
        steps_write: concat(&[sets(ByteRegister::StepsHigh), sets(ByteRegister::StepsLow)]),
        steps_data: value.repeat(2),
    };
    control.output(&m, "");
    let read_delay = m.register_reset("read_delay", unsigned(2), FIRST_READ_DELAY.into());
    read_delay.set_when(sets(ByteRegister::ReadDelay), value.resize(2));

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
    let parts = [ByteRegister::AddressLow, ByteRegister::AddressMiddle, ByteRegister::AddressHigh];
    m.comment("It counts a byte at a time, so that a byte not yet written spreads no X to the others.");
    let mut carry = m.wire("address_moves", ends & !commands);
    let mut bytes = Vec::new();
    for (low, part) in (0..address.bits()).step_by(8).zip(parts) {
        let (byte, name) = (address.slice(low, 8.min(address.bits() - low)), snake_case(&part));
        let next = sets(part).mux(value.resize(byte.bits()), byte + carry.resize(byte.bits()));
        bytes.insert(0, m.wire(format!("next_{name}"), next));
        carry = m.wire(format!("{name}_carries"), carry & byte.all());
    }
    address.next(concat(&bytes));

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

    let [id, steps, saturations] =
        [m.parameter("chip_id", unsigned(16), chip.id()), progress.steps, progress.saturations]
            .map(|pair| pair.parts(BYTE));
    let readable = [
        (ByteRegister::IdLow, id[0]),
        (ByteRegister::IdHigh, id[1]),
        (ByteRegister::Control, progress.status.resize(8)),
        (ByteRegister::StepsLow, steps[0]),
        (ByteRegister::StepsHigh, steps[1]),
        (ByteRegister::SaturationsLow, saturations[0]),
        (ByteRegister::SaturationsHigh, saturations[1]),
        (ByteRegister::Data, data),
        (ByteRegister::Protocol, m.parameter("protocol_mark", BYTE, PROTOCOL)),
    ];
    let view = chip
        .options
        .has_aids
        .then(|| (ByteRegister::Aids, aids(chip, sets(ByteRegister::Aids), value, address, progress)));
    let arms = Vec::from_iter(
        readable.into_iter().chain(view).map(|(register, byte)| (byte_register(&m, register), byte)),
    );
    m.output("host_read_data", register.case("host_read_data", &arms, 0));
    m.finish_lean()
}

/// The register of the aids for bring-up. Gives what it reads as.
fn aids<'m>(
    chip: &Chip,
    is_written: Signal<'m>,
    value: Signal<'m>,
    address: Signal<'m>,
    progress: Progress<'m>,
) -> Signal<'m> {
    let m = value.module();
    let setting = |name: &str, low, bits, first: bool| {
        let register = m.register_reset(name, unsigned(bits), first.into());
        register.set_when(is_written, value.field(&format!("{name}_at"), low, bits));
        register
    };
    m.output("single_steps", setting("single_steps", aids::SINGLE_STEPS, 1, false));
    m.output("short_bursts", setting("short_bursts", aids::SHORT_BURSTS, 1, has_short_bursts(chip)));
    m.output("shown_byte", address.resize(fetch_bits(chip)));
    let chosen = setting("chosen_view", aids::VIEW, 2, false);
    let counter = m.wire("whole_counter", m.input("counter", unsigned(chip.counter_bits())).resize(16));
    let state =
        concat(&[counter.slice(14, 2), progress.status.slice(1, 2), m.input("phase_number", unsigned(4))]);
    let views = [
        (View::Counter, counter.slice(0, 8)),
        (View::CounterHigh, counter.slice(6, 8)),
        (View::State, state),
        (View::Instruction, m.input("instruction_byte", BYTE)),
    ];
    let arms = views.map(|(view, byte)| {
        (m.parameter(&format!("view_{}", snake_case(&view)), chosen.ty(), view as u32), byte)
    });
    let byte = chosen.case("viewed", &arms[..3], arms[3].1);
    m.output("view", byte.resize(6));
    byte
}
