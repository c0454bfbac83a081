//! The PSRAM's bus controller: QPI bursts and bare commands, with SCK at half the clock.
//!
//! The client holds `request`, `write` and `command` through the cycle in which `done` pulses, and `address`
//! until the first byte. It may ask again in the next cycle. `advance` pulses once a byte. On a read, `read_data` holds the byte in
//! the next cycle. On a write, `write_data` has been taken, and the next byte is
//! due in the next cycle. `last` marks the client's current byte as the final one. With `command`,
//! `write_data` goes out alone, on four wires or on one, and only `done` pulses.
//!
//! Back to back, a read of N bytes takes 31 + 4N cycles and a write 19 + 4N, with no spare SCK pulse.
//! Data is sampled `read_delay + 1` cycles after the fall of SCK that launched it. At 50 MHz the four
//! settings suit return delays of 0 to 14, 0 to 34, 19 to 54 and 39 to 74 ns.

use crate::hdl::{self, BIT, Definition, Module, Signal, bundle, concat, unsigned};

pub const ADDRESS_BITS: u32 = 23;
const READ: i128 = 0xeb;
const WRITE: i128 = 0x38;

/// The slots, of a byte's four cycles each, in which a burst's data starts.
const FIRST_WRITE_SLOT: u32 = 4;
const FIRST_READ_SLOT: u32 = 7;

// The four cycles of a slot. The count starts at 2, so that its bits 3:1 name the next nibble to send.
const HIGH_NIBBLE_SET_UP: u32 = 2;
const HIGH_NIBBLE_CLOCKED: u32 = 3;
const LOW_NIBBLE_SET_UP: u32 = 0;
const LOW_NIBBLE_CLOCKED: u32 = 1;

bundle! {
    /// What the controller's client holds.
    Transfer() {
        request: BIT,
        write: BIT,
        address: unsigned(ADDRESS_BITS),
        last: BIT,
        write_data: unsigned(8),
        command: BIT,
        command_quad: BIT,
        read_delay: unsigned(2),
    }
}

pub fn qspi(prefix: &str) -> Result<Definition, hdl::Error> {
    let m = Module::new(
        format!("{prefix}_qspi"),
        "The PSRAM's bus controller: QPI bursts (EBh, 38h) and bare commands, with SCK at half the clock.\n\
         The client holds its request until `done`. `advance` pulses once a byte: a cycle before\n\
         `read_data` holds it, or as `write_data` is taken. `last` marks the final byte.",
    );
    let Transfer { request, write, address, last, write_data, command, command_quad, read_delay } =
        Transfer::inputs(&m, "");
    let sd_in = m.input("sd_in", unsigned(4));

    m.comment("Cycles since CS fell, plus 2. It then times the three cycles of CS high, and rests at 0.");
    let count = m.register_reset("count", unsigned(9), HIGH_NIBBLE_SET_UP.into());
    let cs_n = m.register_reset("cs_n", BIT, 1);
    m.comment("This byte is the last.");
    let ending = m.register("ending", BIT);
    m.comment("This byte is read data.");
    let receiving = m.register_reset("receiving", BIT, 0);
    let [advance, done, sck, sd_enable] =
        ["advance", "done", "sck", "sd_enable"].map(|name| m.register_reset(name, BIT, 0));
    let sd_out = m.register_reset("sd_out", unsigned(4), 0);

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
    count.set_when(cs_n, (phase.bit(1) & !phase.bit(0)).mux(m.constant(count.ty(), 3), 0));
    count.set_when(start | stop, HIGH_NIBBLE_SET_UP);
    cs_n.set_when(start, 0);
    cs_n.set_when(stop, 1);
    sck.next(selected & !phase.bit(0));

    let slot_starts = m.wire("slot_starts", phase.is("high_nibble_set_up", HIGH_NIBBLE_SET_UP));
    receiving.set_when(slot_starts, reading & slot.ge(first_read_slot));
    m.comment("The input register holds a byte's high nibble.");
    let high_arrives = m.wire(
        "high_arrives",
        receiving
            & phase.eq(read_delay + m.parameter("high_nibble_clocked", phase.ty(), HIGH_NIBBLE_CLOCKED)),
    );
    advance.next(high_arrives | (writing & slot_starts & slot.ge(first_write_slot)));
    let read_low = m.delay("read_low", sd_in);
    let read_high = m.delay_when("read_high", high_arrives, read_low);

    let command_slot_ends =
        phase.is("high_nibble_clocked", HIGH_NIBBLE_CLOCKED) & (command_quad | slot.slice(0, 2).all());
    let command_sent = m.wire("command_sent", selected & command & command_slot_ends);
    m.comment("A read's client lags the bus, but at every delay it is at this byte in this cycle.");
    let byte_is_current =
        m.wire("byte_is_current", receiving.mux(phase.is("low_nibble_set_up", LOW_NIBBLE_SET_UP), advance));
    m.comment("Whatever the client does, CS rises after 320 cycles: the PSRAM must refresh within 8 us.");
    let overrun = m.wire("overrun", count.bit(8) & count.bit(6));
    ending.next(selected & (ending | (byte_is_current & last) | command_sent | overrun));
    done.next((advance & last) | command_sent);

    let address_sent = slot.eq(first_write_slot) & phase.is("low_nibble_clocked", LOW_NIBBLE_CLOCKED);
    let turn_around = m.wire("turn_around", reading & address_sent);
    sd_enable.set_when(idle, 1);
    sd_enable.set_when(turn_around, 0);
    let data_nibble = m.wire("data_nibble", count.bit(1).mux(write_data.slice(0, 4), write_data.slice(4, 4)));
    m.comment("The highest nibble, or for a command on one wire the highest bit, goes first.");
    let place = m.wire("place", !count.slice(1, 3));
    let nibble = next_nibble([count, place], write, address, data_nibble);
    let command_nibble = command_quad.mux(data_nibble, place.select(&write_data.parts(BIT)).resize(4));
    let command_nibble = m.wire("command_nibble", command_nibble);
    let send = m.wire("send", start | (sck & sd_enable & !turn_around & !stop));
    sd_out.set_when(send, command.mux(command_nibble, nibble));

    m.output("read_data", concat(&[read_high, read_low]));
    let registers = [advance, done, sck, cs_n, sd_out, sd_enable];
    for (name, register) in
        ["advance", "done", "sck", "cs_n", "sd_out", "sd_enable"].into_iter().zip(registers)
    {
        m.output(name, register);
    }
    m.finish_lean()
}

/// What a burst sends next: the opcode, the address, then the data, high nibbles first.
fn next_nibble<'m>(
    [count, place]: [Signal<'m>; 2],
    write: Signal<'m>,
    address: Signal<'m>,
    data_nibble: Signal<'m>,
) -> Signal<'m> {
    let m = count.module();
    let opcode =
        write.mux(m.parameter("quad_write", unsigned(8), WRITE), m.parameter("quad_read", unsigned(8), READ));
    let header = m.wire("header", concat(&[opcode, address.resize(24)]));
    let header_nibble = m.wire("header_nibble", place.select(&header.parts(unsigned(4))));
    m.wire("burst_nibble", count.slice(4, 5).any().mux(data_nibble, header_nibble))
}
