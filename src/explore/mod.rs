//! The design space: what a config costs, a grid of configs, and pages that show the results.

mod estimate;
mod numbers;
mod report;
mod stored;
mod sweep;

pub use estimate::{Estimate, Estimator};
pub use numbers::rounded;
pub use report::{REPORT_NAME, report, sweep_table};
pub use sweep::{Budget, Grid, Point, Request, Shard, Status, Sweep, sweep};
