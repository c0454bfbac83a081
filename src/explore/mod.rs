//! The design space: what a config costs, a grid of configs, and pages that show the results.

mod estimate;
mod numbers;

pub use estimate::{Estimate, estimate};
pub use numbers::rounded;
