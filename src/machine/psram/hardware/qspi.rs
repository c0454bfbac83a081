//! The PSRAM's bus controller: QPI bursts and bare commands, with SCK at half the clock.
//!
//! Back to back, a read of N bytes takes 31 + 4N cycles and a write 19 + 4N, with no spare SCK pulse.
//! Data is sampled `read_delay + 1` cycles after the fall of SCK that launched it. At 50 MHz the four
//! settings suit return delays of 0 to 14, 0 to 34, 19 to 54 and 39 to 74 ns.

use crate::{
    chip::{ports::BYTE, tiny_tapeout::QspiPins},
    hdl::{BIT, Error, Module, Signal, Type, bundle, concat, ports, unsigned},
};

/// The PSRAM has 8 MiB.
pub const ADDRESS_BITS: u32 = 23;
pub const READ_DELAY: Type = unsigned(2);
const NIBBLE: Type = unsigned(4);

/// The PSRAM's commands for a burst on four wires.
const QUAD_READ: i128 = 0xeb;
const QUAD_WRITE: i128 = 0x38;

// A *slot* is the four cycles that one byte takes. A burst sends one slot of command and three of address. A
// write's data follows at once, and a read's after three slots of waiting.
const FIRST_WRITE_SLOT: u32 = 4;
const FIRST_READ_SLOT: u32 = 7;

// The four cycles of a slot, as the low two bits of `count`. That starts at 2, so that its bits 3:1 are the
// number of the next nibble to send.
const HIGH_NIBBLE_SET_UP: u32 = 2;
const HIGH_NIBBLE_CLOCKED: u32 = 3;
const LOW_NIBBLE_SET_UP: u32 = 0;
const LOW_NIBBLE_CLOCKED: u32 = 1;

bundle! {
    /// A request to the bus controller.
    QspiRequest() {
        /// `request`, `write` and `command` are held through the cycle in which the controller's `done`
        /// pulses. The next request may follow at once.
        request: BIT;
        write: BIT;
        /// The burst's first address. It is held until the first byte moves.
        address: unsigned(ADDRESS_BITS);
        /// The current byte is the burst's last.
        last: BIT;
        write_data: BYTE;
        /// In place of a burst, `write_data` is sent alone: on one wire, or with `command_quad` on four.
        command: BIT;
        command_quad: BIT;
        /// Read data is sampled this many cycles, plus 1, after the fall of SCK that launched it.
        read_delay: READ_DELAY;
    }
}

ports! {
    parameters();
    inputs client: QspiRequest();
    input sd_in: NIBBLE;
    output read_data: BYTE;
    /// Pulses once for each byte of a burst. In a read, `read_data` holds the byte in the next cycle. In a
    /// write, `write_data` has been taken, and the next byte is due in the next cycle.
    output advance: BIT;
    /// Pulses when the request has been served.
    output done: BIT;
    outputs pins: QspiPins();
}

pub fn qspi(prefix: &str) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_qspi"),
        "The PSRAM's bus controller. It makes QPI bursts (commands EBh and 38h) and sends bare commands, \
         with SCK at half the clock. A byte takes four cycles, which are called a slot.",
    );
    let ports = Ports::declare(&m);
    let QspiRequest { request, write, address, last, write_data, command, command_quad, read_delay } =
        ports.client;

    m.comment(
        "While CS is low, this is the cycles since CS fell, plus 2. It then times the three cycles for \
         which CS must stay high, and stops at 0.",
    );
    let count = m.register_reset("count", unsigned(9), HIGH_NIBBLE_SET_UP.into());
    let cs_n = m.register_reset("cs_n", BIT, 1);
    m.comment("The byte on the bus is the last.");
    let ending = m.register("ending", BIT);
    m.comment("The byte on the bus is read data.");
    let receiving = m.register_reset("receiving", BIT, 0);
    let advance = m.register_reset("advance", BIT, 0);
    let done = m.register_reset("done", BIT, 0);
    let sck = m.register_reset("sck", BIT, 0);
    let sd_enable = m.register_reset("sd_enable", BIT, 0);
    let sd_out = m.register_reset("sd_out", NIBBLE, 0);

    let phase = m.wire("phase", count.slice(0, 2));
    let slot = m.wire("slot", count.slice(2, 7));
    let first_read_slot = m.parameter("first_read_slot", slot.ty(), FIRST_READ_SLOT);
    let first_write_slot = m.parameter("first_write_slot", slot.ty(), FIRST_WRITE_SLOT);
    let selected = m.wire("selected", !cs_n);
    let idle = m.wire("idle", cs_n & !phase.bit(1));
    let start = m.wire("start", idle & request & !done);
    let stop = m.wire("stop", selected & ending & phase.is("low_nibble_clocked", LOW_NIBBLE_CLOCKED));
    let reading = m.wire("reading", selected & !command & !write);
    let writing = m.wire("writing", selected & !command & write);

    count.next(count + 1);
    // With CS high, the count goes 2, 3, 0 and stays there.
    count.set_when(cs_n, (phase.bit(1) & !phase.bit(0)).mux(m.constant(count.ty(), 3), 0));
    count.set_when(start | stop, HIGH_NIBBLE_SET_UP);
    cs_n.set_when(start, 0);
    cs_n.set_when(stop, 1);
    sck.next(selected & !phase.bit(0));

    // Receiving.
    let slot_starts = m.wire("slot_starts", phase.is("high_nibble_set_up", HIGH_NIBBLE_SET_UP));
    receiving.set_when(slot_starts, reading & slot.ge(first_read_slot));
    m.comment("The input register, `read_low`, holds a byte's high nibble in this cycle.");
    let high_arrives = m.wire(
        "high_arrives",
        receiving
            & phase.eq(read_delay + m.parameter("high_nibble_clocked", phase.ty(), HIGH_NIBBLE_CLOCKED)),
    );
    advance.next(high_arrives | (writing & slot_starts & slot.ge(first_write_slot)));
    let read_low = m.delay("read_low", ports.sd_in);
    let read_high = m.delay_when("read_high", high_arrives, read_low);

    // Ending. A command on one wire takes four slots.
    let command_slot_ends =
        phase.is("high_nibble_clocked", HIGH_NIBBLE_CLOCKED) & (command_quad | slot.slice(0, 2).all());
    let command_sent = m.wire("command_sent", selected & command & command_slot_ends);
    m.comment(
        "`last` refers to the byte on the bus in this cycle. During a read the requester lags behind the \
         bus by the read delay, and this is the one cycle of a slot in which the two agree for every delay.",
    );
    let byte_is_current =
        m.wire("byte_is_current", receiving.mux(phase.is("low_nibble_set_up", LOW_NIBBLE_SET_UP), advance));
    m.comment(
        "The PSRAM refreshes itself only while CS is high, and must do so every 8 us. So a burst ends after \
         320 cycles, whatever the requester does.",
    );
    let overrun = m.wire("overrun", count.bit(8) & count.bit(6));
    ending.next(selected & (ending | (byte_is_current & last) | command_sent | overrun));
    done.next((advance & last) | command_sent);

    // Sending.
    let address_sent = slot.eq(first_write_slot) & phase.is("low_nibble_clocked", LOW_NIBBLE_CLOCKED);
    m.comment("A read has sent its address, and releases the data wires for the PSRAM to drive.");
    let turn_around = m.wire("turn_around", reading & address_sent);
    sd_enable.set_when(idle, 1);
    sd_enable.set_when(turn_around, 0);
    let data_nibble = m.wire("data_nibble", count.bit(1).mux(write_data.slice(0, 4), write_data.slice(4, 4)));
    m.comment("Counts down through the header's nibbles, or through the bits of a command on one wire.");
    let place = m.wire("place", !count.slice(1, 3));
    let header_nibble = header_nibble(write, address, place);
    let header_is_sent = count.slice(4, 5).any();
    let burst_nibble = m.wire("burst_nibble", header_is_sent.mux(data_nibble, header_nibble));
    let command_bit = place.select(&write_data.parts(BIT));
    let command_nibble = m.wire("command_nibble", command_quad.mux(data_nibble, command_bit.resize(4)));
    let send = m.wire("send", start | (sck & sd_enable & !turn_around & !stop));
    sd_out.set_when(send, command.mux(command_nibble, burst_nibble));

    ports.read_data.drive(concat(&[read_high, read_low]));
    ports.advance.drive(advance);
    ports.done.drive(done);
    ports.pins.drive(QspiPins { sck, cs_n, sd_out, sd_enable });
    ports.finish()
}

/// Nibble number `place` of a burst's header, which is its command followed by three bytes of address.
fn header_nibble<'m>(write: Signal<'m>, address: Signal<'m>, place: Signal<'m>) -> Signal<'m> {
    let m = write.module();
    let command =
        write.mux(m.parameter("quad_write", BYTE, QUAD_WRITE), m.parameter("quad_read", BYTE, QUAD_READ));
    let header = m.wire("header", concat(&[command, address.resize(24)]));
    m.wire("header_nibble", place.select(&header.parts(NIBBLE)))
}
