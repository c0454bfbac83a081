//! A small hardware description language with run-time widths, printed as Verilog-2005.
//!
//! A [`Module`] hands out [`Signal`]s, and Rust's operators combine them. Nothing widens, narrows or
//! changes sign by itself. Mistakes are collected, and [`Module::finish`] reports them together.
//! [`ports!`] declares a unit's ports as Rust types, so that the compiler checks their names.
//! [`Module::state_machine`] and [`Module::ram`] add the two parts that most units need besides.
//!
//! ```
//! use tapegrad::hdl::{BIT, Module, unsigned};
//!
//! let m = Module::new("counter", "Counts the cycles in which `enable` is high.");
//! let enable = m.input("enable", BIT);
//! let count = m.register_reset("count", unsigned(8), 0);
//! count.set_when(enable, count + 1);
//! m.output("count", count);
//!
//! let (file_name, verilog) = &m.finish()?.files()[0];
//! assert_eq!(file_name, "counter.v");
//! assert!(verilog.contains("if (enable) count <= count + 8'd1;"));
//! # Ok::<(), tapegrad::hdl::Error>(())
//! ```

mod bundle;
mod bundled;
pub(crate) mod census;
mod check;
mod definition;
mod generate;
mod instance;
mod module;
mod named;
mod names;
mod netlist;
mod op;
mod operators;
mod ports;
mod ports_macro;
mod prune;
mod ram;
mod signal;
mod state_machine;
#[cfg(test)]
mod tests;
mod types;
mod verilog;

pub(crate) use bundled::{Bundled, bundle_group, word_of};
pub use check::Error;
pub use definition::{Definition, Direction, Port};
pub(crate) use generate::bus;
pub use instance::Instance;
pub use module::Module;
pub(crate) use named::snake_case;
pub use operators::Operand;
pub use ports::OutputPort;
pub use ram::RamAccess;
pub(crate) use ram::RamShape;
pub use signal::{Signal, concat};
pub use state_machine::StateMachine;
pub use types::{BIT, Type, bits_for, signed, unsigned};

#[doc(inline)]
pub use crate::{__hdl_bundle as bundle, __hdl_ports as ports};

/// What the code from [`ports!`] and [`bundle!`] calls. It is public only because that code may be in another
/// crate.
#[doc(hidden)]
pub mod generated {
    pub use super::bundle::{ByName, Signals};
    pub use super::ports::{
        BundleField, PortDeclaration, connect, declare, external, finish, inputs, output, outputs,
    };
}
