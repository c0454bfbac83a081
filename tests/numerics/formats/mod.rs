//! The block-scaled formats against float, with `numerics.format` and no other key. Each comparison trains in float
//! once, and then in each format that the variable FORMATS names.

mod draw;
mod field;
mod random;
mod series;

use std::env;

/// The format that must meet the bounds. The others only have their figures printed.
const BOUNDED_FORMAT: &str = "mxint8";

fn formats() -> Vec<String> {
    let named = variable("FORMATS").unwrap_or("mxint8 mxfp8 mxfp4".into());
    named.replace(',', " ").split_whitespace().map(String::from).collect()
}

/// Make passes a variable that was not given as an empty one.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The engine and the setting with which a run computes in `format`, or in float if there is none.
fn arithmetic(format: Option<&str>) -> (&'static str, String) {
    match format {
        Some(format) => ("golden", format!("numerics.format={format}")),
        None => ("float", "numerics.format=fixed".into()),
    }
}
