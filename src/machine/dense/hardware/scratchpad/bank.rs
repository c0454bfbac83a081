//! One bank of the scratchpad, which works out its own address for each access.

use super::{
    super::{
        Blueprint,
        parts::{bits::index_of, float::HALFWORD, ram, stages::Stages},
    },
    LineRead,
};
use crate::{
    hdl::{BIT, Error, Signal, ports},
    isa::dense::DenseCore,
};

/// The cycles from a request at a bank's ports to the access of its RAM.
pub const ADDRESS_STAGES: usize = 2;

ports! {
    parameters(core: &DenseCore);
    /// The bank's number, which is a constant.
    input number: index_of(core.banks());
    inputs read: LineRead(core), prefix "read_";
    inputs write: LineRead(core), prefix "write_";
    /// These two come two cycles after the rest of their write.
    input is_written: BIT;
    input write_data: HALFWORD;
    /// It comes four cycles after its read.
    output read_data: HALFWORD;
}

pub fn bank(plan: Blueprint) -> Result<Unit, Error> {
    let m = plan.module(
        "bank",
        "One bank of the scratchpad. Each access has one halfword in each bank. Down a column, that halfword's line \
         grows with its element's number. Along a row, it is a pitch further on for the halfwords in the next panel.",
    );
    let ports = Ports::declare(&m, plan.core);
    let mut reads = Stages::new("reads", ports.read.valid);
    let mut writes = Stages::new("writes", ports.write.valid);
    let read_address = address("read", &mut reads, ports.read, ports.number);
    let write_address = address("write", &mut writes, ports.write, ports.number);
    let words = ram::ram(plan, plan.core.lines, HALFWORD.bits()).place(&m, "storage").connect(ram::Inputs {
        clk: m.clock(),
        write: ports.is_written,
        write_address,
        write_data: ports.write_data,
        read: reads.valid(),
        read_address,
    });
    reads.advance();
    ports.read_data.drive(m.delay_when("read_data", reads.valid(), words.read_data));
    ports.finish()
}

fn address<'m>(port: &str, stages: &mut Stages<'m>, request: LineRead<'m>, number: Signal<'m>) -> Signal<'m> {
    let m = number.module();
    let place = request.at;
    let halfword = m.wire(format!("{port}_halfword"), number - place.bank);
    let register = |name: &str, value| stages.register(&format!("{port}_{name}"), value);
    let element = register("element", place.is_wide.mux(halfword >> 1, halfword));
    let is_in_next_panel = register("is_in_next_panel", halfword.gt(!place.column));
    let is_down = register("is_down", place.is_down);
    let pitch = register("pitch", place.pitch);
    let line = register("line", place.line);
    stages.advance();
    let offset = is_down.mux(element.resize(line.bits()), is_in_next_panel.mux(pitch, 0));
    let address = stages.register(&format!("{port}_address"), line + offset);
    stages.advance();
    assert_eq!(stages.stage(), ADDRESS_STAGES);
    address
}
