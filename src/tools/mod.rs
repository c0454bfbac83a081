//! Outside programs: finding, installing and running them, and caching what they build.

mod cache;
mod child;
mod install;
mod tool;

pub use cache::{cache_dir, cached, is_plain};
pub use child::{Child, run, tail};
pub use install::install;
pub use tool::*;
