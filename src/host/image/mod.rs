//! An image, which is the folder that a host loads into a real chip; and the way back from the chip's memory
//! to a checkpoint.

mod for_board;
mod import;
mod inputs;
mod latches;
mod learning;
mod manifest;
pub(super) mod model_file;
mod python;
pub(super) mod records;
mod regions;
mod trace;
mod writer;

pub use for_board::BoardImage;
pub use import::{Comparison, Imported, import};
pub(super) use inputs::SlotInput;
pub(super) use manifest::{SHORT_BURSTS_SLOWDOWN, hertz};
pub use regions::dump_bytes;
pub use writer::{ImageWriter, Refill};
