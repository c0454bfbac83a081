//! The hash behind stochastic rounding, which `numerics::noise` defines.

use crate::{
    chip::{
        indices::index_type,
        pipeline::{hold, stage},
        ports::KEY,
    },
    hdl::{BIT, Definition, Error, Module, Signal, concat},
    isa::Core,
    numerics::{
        GUARD_BITS,
        noise::{BITS, LEFT, RIGHT, ROUNDS},
    },
};

pub fn noise(chip: &Core) -> Result<Definition, Error> {
    let m = Module::new(
        format!("{}_noise", chip.name),
        format!(
            "The rounding noise of one result, one cycle after its coordinates: {ROUNDS} rounds of add, rotate\n\
             and xor. It depends on the example's key, the node's salt and the element, never on time."
        ),
    );
    let valid = m.input("valid", BIT);
    let [row, column] = ["row", "column"].map(|name| m.input(name, index_type(chip)));
    let [key, salt] = ["key", "salt"].map(|name| m.input(name, KEY));
    stage(chip, "first_rounds", valid);

    let mut x = m.wire("x_0", column.resize(BITS) ^ key);
    let mut y = m.wire("y_0", row.resize(BITS) ^ salt);
    for round in 1..=ROUNDS {
        x = m.wire(format!("x_{round}"), next_x(x, y, key));
        if round < ROUNDS {
            y = m.wire(format!("y_{round}"), next_y(x, y));
        }
        if round == ROUNDS / 2 {
            (x, y) = (hold(chip, "x_held", valid, x), hold(chip, "y_held", valid, y));
        }
    }
    m.output("noise", x.slice(BITS - GUARD_BITS, GUARD_BITS));
    m.finish_lean()
}

pub fn next_x<'m>(x: Signal<'m>, y: Signal<'m>, key: Signal<'m>) -> Signal<'m> {
    (rotate_left(x, BITS - RIGHT) + y) ^ key
}

/// From the round's new `x`.
pub fn next_y<'m>(x: Signal<'m>, y: Signal<'m>) -> Signal<'m> {
    rotate_left(y, LEFT) ^ x
}

fn rotate_left(word: Signal<'_>, places: u32) -> Signal<'_> {
    concat(&[word.slice(0, BITS - places), word.slice(BITS - places, places)])
}
