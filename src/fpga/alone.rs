//! Holds a chip on AXI alone in an FPGA, so that its size and its clock can be measured without an SoC.

use crate::hdl::{BIT, Definition, Direction, Error, Module, concat, ports, unsigned};

ports! {
    parameters();
    input rx: BIT;
    output tx: BIT;
    output busy: BIT;
}

pub fn alone(prefix: &str, chip: &Definition) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{prefix}_alone"),
        "The chip has more ports than an FPGA has pins. So its inputs come from a shift register, and its outputs are \
         mixed into another. Each port then meets a register, as it would in an SoC, and synthesis can drop nothing. \
         This module is only for measuring: it trains nothing.",
    );
    let ports = Ports::declare(&m);
    let instance = m.instance("chip", chip);
    let bus_ports = chip.ports().iter().filter(|port| port.name != "clk" && port.name != "reset");
    let (inputs, outputs): (Vec<_>, Vec<_>) = bus_ports.partition(|port| port.direction == Direction::Input);

    let input_bits = inputs.iter().map(|port| port.ty.bits()).sum();
    let shifted_in = m.register("shifted_in", unsigned(input_bits));
    shifted_in.next(concat(&[shifted_in.slice(0, input_bits - 1), ports.rx]));
    let mut low = 0;
    for port in inputs {
        instance.connect(&port.name, shifted_in.slice(low, port.ty.bits()));
        low += port.ty.bits();
    }

    let all_outputs =
        m.wire("outputs", concat(&Vec::from_iter(outputs.iter().map(|port| instance.output(&port.name)))));
    let mixed = m.register("mixed", all_outputs.ty());
    mixed.next(concat(&[mixed.slice(0, mixed.bits() - 1), m.low()]) ^ all_outputs);
    ports.tx.drive(mixed.msb());
    ports.busy.drive(instance.output("busy"));
    ports.finish()
}
