//! Builds a unit with typed ports, a state machine and a RAM, prints its Verilog, and checks it in Icarus:
//! `cargo run --example reverser`. The unit takes a packet of bytes, and gives it back in reverse.

mod icarus;

use std::fmt::Write;

use anyhow::{Result, ensure};
use tapegrad::hdl::{self, BIT, Module, RamAccess, bits_for, ports, unsigned};

const LONGEST_PACKET: usize = 24;

ports! {
    parameters();
    /// `in_byte` is taken in this cycle, if `ready` is high too.
    input in_valid: BIT;
    input in_byte: unsigned(8);
    /// This byte ends its packet.
    input in_last: BIT;
    output ready: BIT;
    output out_valid: BIT;
    output out_byte: unsigned(8);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Filling,
    Draining,
}

fn unit() -> Result<Unit, hdl::Error> {
    let m = Module::new("reverser", "Gives each packet of bytes back in reverse.");
    let ports = Ports::declare(&m);
    let state = m.state_machine("state", &[State::Filling, State::Draining]);
    let takes = m.wire("takes", state.is(State::Filling) & ports.in_valid);
    let gives = state.is(State::Draining);

    m.comment("The place of the next byte to take, or to give.");
    let place = m.register_reset("place", unsigned(bits_for(LONGEST_PACKET - 1)), 0);
    place.set_when(takes & !ports.in_last, place + 1);
    place.set_when(gives & place.any(), place - 1);
    state.transitions(|state| match state {
        State::Filling => vec![(takes & ports.in_last, State::Draining)],
        State::Draining => vec![(place.eq(0), State::Filling)],
    });

    let access = RamAccess {
        write: takes,
        write_address: place,
        write_data: ports.in_byte,
        read: gives,
        read_address: place,
    };
    ports.out_byte.drive(m.ram("bytes", LONGEST_PACKET, access));
    m.comment("The RAM answers a cycle after it is asked.");
    let has_answer = m.register_reset("has_answer", BIT, 0);
    has_answer.next(gives);
    ports.out_valid.drive(has_answer);
    ports.ready.drive(state.is(State::Filling));
    ports.finish()
}

/// A Verilog bench that sends the packets, and prints each byte that comes back.
fn bench(packets: &[&str]) -> Result<String> {
    let mut text = String::from(
        "module bench;
            reg clk = 0, reset = 1, in_valid = 1, in_last;
            reg [7:0] in_byte;
            wire ready, out_valid;
            wire [7:0] out_byte;
            reverser unit (.clk(clk), .reset(reset), .in_valid(in_valid), .in_byte(in_byte), .in_last(in_last),
                .ready(ready), .out_valid(out_valid), .out_byte(out_byte));
            task tick; begin #1 clk = 1; #1 clk = 0; if (out_valid) $write(\"%c\", out_byte); end endtask
            initial begin tick; reset = 0;\n",
    );
    for packet in packets {
        for (count, byte) in (1..).zip(packet.bytes()) {
            writeln!(text, "in_byte = {byte}; in_last = {}; tick;", u8::from(count == packet.len()))?;
        }
        writeln!(text, "repeat ({LONGEST_PACKET}) if (!ready) tick;")?;
    }
    Ok(text + "end endmodule\n")
}

fn main() -> Result<()> {
    let packets = ["stressed", "a", "abcdefghijklmnopqrstuvwx", "drawer"];
    let printed = icarus::simulate(unit()?.files(), &bench(&packets)?)?;
    let expected: String = packets.iter().flat_map(|packet| packet.chars().rev()).collect();
    ensure!(printed.trim_end() == expected, "the unit gave {printed}, not {expected}");
    println!("All {} packets came back in reverse.", packets.len());
    Ok(())
}

#[test]
fn the_unit_reverses_each_packet() -> Result<()> {
    main()
}
