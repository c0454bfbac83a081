//! Which classes a classifier takes for which.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::choice::likeliest;
use crate::data::Example;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confusion {
    pub classes: Vec<String>,
    /// For each true class, how often each class was predicted, by its index. A count of zero is left out.
    pub counts: Vec<BTreeMap<usize, u64>>,
}

impl Confusion {
    /// With no example counted yet. `None` for a model without classes.
    pub(super) fn of(classes: &[String]) -> Option<Self> {
        (!classes.is_empty())
            .then(|| Self { classes: classes.into(), counts: vec![BTreeMap::new(); classes.len()] })
    }

    pub(super) fn add(&mut self, example: &Example, logits: &[f64]) {
        if let Some(class) = example.target(0) {
            *self.counts[class as usize].entry(likeliest(logits) as usize).or_default() += 1;
        }
    }
}
