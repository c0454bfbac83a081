//! The host's side of an SoC on an FPGA board, whose firmware is in `rtl-templates/soc/board/firmware/`.
//!
//! A `BoardLink` carries messages and may lose them. An `Exchange` makes each request arrive once. A [`RemoteBoard`] builds
//! its work from such requests.

mod exchange;
mod link;
pub mod packing;
pub mod protocol;
mod remote;

pub use remote::{BoardPrediction, Learnt, RemoteBoard};
