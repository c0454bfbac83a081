//! A UART that carries the byte protocol: eight data bits, no parity, one stop bit.
//!
//! Each access of the host to a register is a frame of two bytes, a command and then data, as on SPI. A
//! read's second byte is ignored, and the one byte of its answer follows it. An answer is therefore sent
//! before the next frame has arrived, and the transmitter needs no queue.

use crate::{
    chip::ports::{BYTE, REGISTER, UartFrame},
    hdl::{BIT, Error, Module, Signal, bits_for, concat, ports, unsigned},
};

/// A start bit, eight data bits and a stop bit.
const SYMBOL_BITS: usize = 10;

ports! {
    parameters();
    input rx: BIT;
    /// Pulses to send `host_read_data`.
    input answer: BIT;
    input host_read_data: BYTE;
    /// `host_access` pulses when a frame has arrived. The other `host_` outputs then hold until the next byte
    /// arrives.
    outputs frame: UartFrame(), prefix "host_";
    output tx: BIT;
}

pub fn uart(prefix: &str, cycles_per_bit: usize) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_uart"),
        format!(
            "A UART, 8N1, with {cycles_per_bit} cycles for each bit. A frame is a command byte and a data \
             byte. In the command, bit 7 is set for a write, and bits 3:0 name the register."
        ),
    );
    let ports = Ports::declare(&m);

    let (arrives, byte) = receive(ports.rx, cycles_per_bit);
    m.comment("The command has arrived, and the next byte is the data.");
    let in_data = m.register_reset("in_data", BIT, 0);
    in_data.set_when(arrives, !in_data);
    let command = concat(&[byte.msb(), byte.slice(0, REGISTER.bits())]);
    let command = m.delay_when("command", arrives & !in_data, command);
    let access = m.register_reset("host_access", BIT, 0);
    access.next(arrives & in_data);
    ports.frame.drive(UartFrame {
        access,
        is_write: command.msb(),
        register: command.slice(0, REGISTER.bits()),
        write_data: m.delay_when("host_write_data", arrives & in_data, byte),
    });
    ports.tx.drive(transmit(ports.answer, ports.host_read_data, cycles_per_bit));
    ports.finish()
}

/// Returns a pulse in the middle of each stop bit, and the byte that the stop bit ends.
fn receive(rx: Signal<'_>, cycles_per_bit: usize) -> (Signal<'_>, Signal<'_>) {
    let m = rx.module();
    let level = m.delay("rx_level", m.delay("rx_sampled", rx));
    let bits_left = m.register_reset("rx_bits_left", unsigned(bits_for(SYMBOL_BITS)), 0);
    m.comment("The cycles until the middle of the next bit.");
    let timer = m.register("rx_timer", unsigned(bits_for(cycles_per_bit - 1)));
    let idle = m.wire("rx_idle", !bits_left.any());
    let samples = m.wire("rx_samples", !idle & !timer.any());
    timer.next(samples.mux(cycles_per_bit - 1, timer - 1));
    timer.set_when(idle, cycles_per_bit / 2 - 1);
    bits_left.set_when(samples, bits_left - 1);
    m.comment("The line is high again in the middle of the start bit, so no byte has begun.");
    bits_left.set_when(m.wire("rx_glitch", samples & bits_left.eq(SYMBOL_BITS) & level), 0);
    bits_left.set_when(idle & !level, SYMBOL_BITS);
    let byte = m.register("rx_byte", BYTE);
    byte.set_when(samples, concat(&[level, byte.slice(1, 7)]));
    (m.wire("rx_arrives", samples & bits_left.eq(1) & level), byte)
}

/// Sends `byte` when `start` pulses. Returns the level of the line.
fn transmit<'m>(start: Signal<'m>, byte: Signal<'m>, cycles_per_bit: usize) -> Signal<'m> {
    let m = start.module();
    m.comment(
        "The start bit and the byte shift out at the bottom. Ones shift in, and give the stop bit and the \
         idle line.",
    );
    let bits = m.register_reset("tx_bits", unsigned(9), 0x1ff);
    let timer = m.register_reset("tx_timer", unsigned(bits_for(cycles_per_bit - 1)), 0);
    let bit_ends = m.wire("tx_bit_ends", !timer.any());
    timer.next((start | bit_ends).mux(cycles_per_bit - 1, timer - 1));
    bits.set_when(bit_ends, concat(&[m.high(), bits.slice(1, 8)]));
    bits.set_when(start, byte.shifted_up(1));
    bits.bit(0)
}
