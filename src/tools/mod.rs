//! Outside programs: finding, installing and running them, and caching what they build.

mod cache;
mod child;
mod install;
mod python;
mod tool;

pub use cache::{cache_dir, cached, find_cached, is_plain};
pub use child::{Child, run, tail};
pub use install::install;
pub use python::{expose, installed_environment, python_environment};
pub use tool::*;
