//! The hash behind stochastic rounding, which `numerics::noise` defines.
//!
//! Its output, the *noise*, is added below a result's last bit before those bits are dropped.

use crate::{
    chip::{
        indices::index_type,
        pipeline::{hold, stage},
        ports::KEY,
    },
    hdl::{BIT, Error, Module, Signal, concat, ports, unsigned},
    isa::Core,
    numerics::{
        GUARD_BITS,
        noise::{BITS, LEFT, RIGHT, ROUNDS},
    },
};

ports! {
    parameters(chip: &Core);
    /// The inputs are valid, and the register between the rounds loads.
    input valid: BIT, if chip.gates_idle_logic;
    /// The result's coordinates in its matrix.
    input row: index_type(chip);
    input column: index_type(chip);
    /// The key differs from example to example.
    input key: KEY;
    /// The salt differs from instruction to instruction.
    input salt: KEY;
    output noise: unsigned(GUARD_BITS);
}

pub fn noise(chip: &Core) -> Result<Unit, Error> {
    let m = Module::new(
        format!("{}_noise", chip.name),
        format!(
            "Hashes the inputs into the noise that rounds one result, with {ROUNDS} rounds of add, rotate \
             and xor. The noise comes one cycle after the inputs. The hash has no state, so a result gets \
             the same noise whenever it is computed, and in whichever lane."
        ),
    );
    let ports = Ports::declare(&m, chip);
    stage("first_rounds", ports.valid);

    let mut x = m.wire("x_0", ports.column.resize(BITS) ^ ports.key);
    let mut y = m.wire("y_0", ports.row.resize(BITS) ^ ports.salt);
    for round in 1..=ROUNDS {
        x = m.wire(format!("x_{round}"), next_x(x, y, ports.key));
        if round < ROUNDS {
            y = m.wire(format!("y_{round}"), next_y(x, y));
        }
        if round == ROUNDS / 2 {
            x = hold("x_held", ports.valid, x);
            y = hold("y_held", ports.valid, y);
        }
    }
    ports.noise.drive(x.slice(BITS - GUARD_BITS, GUARD_BITS));
    ports.finish()
}

/// The first half of a round of the hash.
pub fn next_x<'m>(x: Signal<'m>, y: Signal<'m>, key: Signal<'m>) -> Signal<'m> {
    (rotate_left(x, BITS - RIGHT) + y) ^ key
}

/// The second half of a round. `new_x` is the result of the first half.
pub fn next_y<'m>(new_x: Signal<'m>, y: Signal<'m>) -> Signal<'m> {
    rotate_left(y, LEFT) ^ new_x
}

fn rotate_left(word: Signal<'_>, places: u32) -> Signal<'_> {
    concat(&[word.slice(0, BITS - places), word.slice(BITS - places, places)])
}
