//! The token of a lookup, which takes the place of a loop's index.

use crate::{
    chip::{indices::index_type, pipeline::valid_delays},
    hdl::{BIT, Definition, Error, Module, unsigned},
    isa::Core,
};

pub fn id_bits(chip: &Core) -> u32 {
    if chip.wide_ids { chip.word_bits } else { chip.operand_bits }.min(chip.index_bits())
}

pub fn lookup(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_lookup", chip.name),
        "Before each row of a lookup, port a reads the token of the row's position, and this holds it. A scatter\n\
         then reads every token, and `repeats` says whether an earlier position had the same.",
    );
    let read_latency = chip.pipeline().read_latency;
    let seeks = valid_delays("seeking", m.input("seeks", BIT), read_latency);
    let checks = valid_delays("checking", m.input("reads_earlier", BIT), read_latency);
    let row_begins = m.input("row_begins", BIT);
    let id = m.input("id", unsigned(id_bits(chip)));

    let arrives = seeks[read_latency];
    let token = m.delay_when("held_id", arrives, id);
    let [has_asked, has_token, repeats] =
        ["has_asked", "has_token", "repeats"].map(|name| m.register(name, BIT));
    has_asked.set_when(seeks[0], 1);
    has_asked.set_when(row_begins, 0);
    has_token.set_when(arrives, 1);
    has_token.set_when(row_begins, 0);
    repeats.set_when(checks[read_latency] & id.eq(token), 1);
    repeats.set_when(arrives, 0);

    m.output("token", token.resize(index_type(chip).bits()));
    for (name, register) in [("has_asked", has_asked), ("has_token", has_token), ("repeats", repeats)] {
        m.output(name, register);
    }
    m.finish_lean()
}
