//! Fills in the templates of the files that a host uses.

use anyhow::Result;
use minijinja::{Environment, UndefinedBehavior, Value};

/// The filled-in text, with one line break at its end. A name that `values` lacks is an error.
pub fn render(template: &str, values: &Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    Ok(environment.render_str(template, values.clone())?.trim_end().to_owned() + "\n")
}
