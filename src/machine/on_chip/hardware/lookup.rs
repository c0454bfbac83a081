//! Holds the token of a lookup. The token takes the place of a loop's index, so that the loop runs only once.
//!
//! A *lookup* reads the row of an embedding table that a token names, and a *scatter* is its gradient, which
//! writes that row. The *walker* runs an instruction's row, lane and depth loops. Each row of results belongs
//! to one position of the example. A *seek* reads that position's token through the data memory's read port
//! `a`.

use crate::{
    chip::{indices::index_type, pipeline::valid_delays},
    hdl::{BIT, Error, Module, Type, ports, unsigned},
    isa::Core,
};

ports! {
    parameters(chip: &Core);
    /// Port a starts to read the token of this row's position.
    input seeks: BIT;
    /// In a scatter, port a starts to read the token of an earlier position than this row's.
    input reads_earlier: BIT;
    /// The walker moves to a new row, which needs its own token.
    input row_begins: BIT;
    /// The low bits of port a's data.
    input id: id_type(chip);
    output token: index_type(chip);
    /// The read of this row's token has started.
    output has_asked: BIT;
    /// `token` is this row's token.
    output has_token: BIT;
    /// An earlier position had the same token.
    output repeats: BIT;
}

/// The bits of a token that can matter: those that both an operand and a loop's index have.
pub fn id_type(chip: &Core) -> Type {
    let stored_bits = if chip.wide_ids { chip.word_bits } else { chip.operand_bits };
    unsigned(stored_bits.min(chip.index_bits()))
}

pub fn lookup(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_lookup", chip.name),
        "A lookup reads an embedding's row directly, in place of a product with one-hot tokens. Before each \
         row of results, port a reads the token of that row's position, and this unit holds the token.\n\
         A scatter, which is an embedding's gradient, sums all positions that have the row's token. Only \
         the first such position may write the sum, so this unit also looks for the token among the earlier \
         positions.",
    );
    let ports = Ports::declare(&m, chip);
    // The token's register is the last cycle of a seek.
    let latency = chip.pipeline().seek_cycles() - 1;
    let own_token_arrives = valid_delays("seeking", ports.seeks, latency)[latency];
    let earlier_token_arrives = valid_delays("checking", ports.reads_earlier, latency)[latency];

    let token = m.delay_when("held_id", own_token_arrives, ports.id);
    let has_asked = m.register("has_asked", BIT);
    let has_token = m.register("has_token", BIT);
    let repeats = m.register("repeats", BIT);
    has_asked.set_when(ports.seeks, 1);
    has_asked.set_when(ports.row_begins, 0);
    has_token.set_when(own_token_arrives, 1);
    has_token.set_when(ports.row_begins, 0);
    repeats.set_when(earlier_token_arrives & ports.id.eq(token), 1);
    repeats.set_when(own_token_arrives, 0);

    ports.token.drive(token.resize(chip.index_bits()));
    ports.has_asked.drive(has_asked);
    ports.has_token.drive(has_token);
    ports.repeats.drive(repeats);
    ports.finish()
}
