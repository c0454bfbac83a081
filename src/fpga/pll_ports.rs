//! The ports of every family's PLL, which is a hand-written module.

use crate::hdl::{BIT, ports};

ports! {
    parameters();
    input oscillator: BIT;
    /// The chip's clock.
    output fast: BIT;
    /// `fast` is stable.
    output locked: BIT;
}
