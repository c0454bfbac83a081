//! A UART that carries the byte protocol: eight data bits, no parity, one stop bit.
//!
//! A frame is two bytes, as on SPI. A read's second byte is ignored, and the answer follows it. So answers
//! take half the time of their questions, and need no queue.

use crate::hdl::{self, BIT, Definition, Module, Signal, bits_for, concat, unsigned};

/// A start bit, the data and a stop bit.
const SYMBOL_BITS: usize = 10;

pub fn uart(prefix: &str, cycles_per_bit: usize) -> Result<Definition, hdl::Error> {
    let m = Module::new(
        format!("{prefix}_uart"),
        format!(
            "A UART, 8N1, at one bit in {cycles_per_bit} cycles. A frame is a command byte (bit 7 set to write, the\n\
             register in bits 3:0) and a data byte. Then `host_access` pulses, and the frame holds until the\n\
             next byte has arrived. `answer` sends `host_read_data`."
        ),
    );
    let rx = m.input("rx", BIT);
    let answer = m.input("answer", BIT);
    let read_data = m.input("host_read_data", unsigned(8));

    let (arrives, byte) = receive(rx, cycles_per_bit);
    let in_data = m.register_reset("in_data", BIT, 0);
    in_data.set_when(arrives, !in_data);
    let command = m.delay_when("command", arrives & !in_data, concat(&[byte.msb(), byte.slice(0, 4)]));
    let access = m.register_reset("host_access", BIT, 0);
    access.next(arrives & in_data);
    m.output("host_access", access);
    m.output("host_is_write", command.msb());
    m.output("host_register", command.slice(0, 4));
    m.output("host_write_data", m.delay_when("host_write_data", arrives & in_data, byte));
    m.output("tx", transmit(answer, read_data, cycles_per_bit));
    m.finish_lean()
}

/// A pulse in the middle of each stop bit, and the byte before it.
fn receive(rx: Signal<'_>, cycles_per_bit: usize) -> (Signal<'_>, Signal<'_>) {
    let m = rx.module();
    let level = m.delay("rx_level", m.delay("rx_sampled", rx));
    let bits_left = m.register_reset("rx_bits_left", unsigned(bits_for(SYMBOL_BITS)), 0);
    m.comment("Cycles until the middle of the next bit.");
    let timer = m.register("rx_timer", unsigned(bits_for(cycles_per_bit - 1)));
    let idle = m.wire("rx_idle", !bits_left.any());
    let samples = m.wire("rx_samples", !idle & !timer.any());
    timer.next(samples.mux(cycles_per_bit - 1, timer - 1));
    timer.set_when(idle, cycles_per_bit / 2 - 1);
    bits_left.set_when(samples, bits_left - 1);
    bits_left.set_when(m.wire("rx_glitch", samples & bits_left.eq(SYMBOL_BITS) & level), 0);
    bits_left.set_when(idle & !level, SYMBOL_BITS);
    let byte = m.register("rx_byte", unsigned(8));
    byte.set_when(samples, concat(&[level, byte.slice(1, 7)]));
    (m.wire("rx_arrives", samples & bits_left.eq(1) & level), byte)
}

fn transmit<'m>(start: Signal<'m>, byte: Signal<'m>, cycles_per_bit: usize) -> Signal<'m> {
    let m = start.module();
    m.comment("Ones follow the byte: the stop bit, and then the idle line.");
    let bits = m.register_reset("tx_bits", unsigned(9), 0x1ff);
    let timer = m.register_reset("tx_timer", unsigned(bits_for(cycles_per_bit - 1)), 0);
    let bit_ends = m.wire("tx_bit_ends", !timer.any());
    timer.next((start | bit_ends).mux(cycles_per_bit - 1, timer - 1));
    bits.set_when(bit_ends, concat(&[m.constant(BIT, 1), bits.slice(1, 8)]));
    bits.set_when(start, byte.shifted_up(1));
    bits.bit(0)
}
