//! The host's side of the protocol: what it loads and reads back, and the files that let others be the host.

mod generate;
pub mod image;
mod layout;
mod slot;
mod soc;
mod transfer;

pub use generate::{Generated, Workload, generate};
pub use layout::Layout;
pub use slot::Slot;
