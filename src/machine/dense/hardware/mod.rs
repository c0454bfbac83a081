//! The dense core's Verilog. `docs/dense-core.md` has its diagrams, and `isa/dense/` says what it computes.
//!
//! ```text
//! top ─┬─ the Wishbone port
//!      └─ core ─┬─ control/     the sequencer, the fetcher, the dispatcher and each unit's queue; with several cores,
//!               │               the coordinator
//!               ├─ bus/         the AXI master's two directions
//!               ├─ transfer/    the load unit and the store unit, and the module that joins them to the bus
//!               ├─ scratchpad/
//!               ├─ matrix/
//!               └─ vector/
//! ```
//!
//! No pipeline of arithmetic ever stalls. A unit starts a piece of work only when the piece has room at its end.

mod bus;
mod control;
mod core;
mod matrix;
mod parts;
mod scratchpad;
#[cfg(test)]
pub mod tests;
mod top;
mod transfer;
mod vector;

pub use self::top::{core_names, top};
use crate::{hdl::Module, isa::dense::DenseCore};

/// What every module of one chip is made from.
#[derive(Clone, Copy)]
struct Blueprint<'a> {
    /// The start of each module's name.
    name: &'a str,
    id: u16,
    core: &'a DenseCore,
    cores: usize,
}

impl Blueprint<'_> {
    /// Whether each core works with others.
    fn has_peers(self) -> bool {
        self.cores > 1
    }

    fn module(self, role: &str, about: impl Into<String>) -> Module {
        Module::new(format!("{}_{role}", self.name), about)
    }
}
