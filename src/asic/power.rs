//! Power and energy, from the switching activity of real training.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::flow::State;
use crate::{error::Failure, machine::Chip, train::Diff};

/// Power and energy at the typical corner. They leave out the pads, and any memory but RAM macros.
#[derive(Debug, Serialize, Deserialize)]
pub struct PowerFigures {
    pub power_mw: f64,
    pub energy_nj_per_step: f64,
    pub energy_nj_per_token: f64,
    /// The cycles for a token in the training steps whose activity was measured.
    pub cycles_per_token: f64,
}

impl PowerFigures {
    /// `analysis` is LibreLane's state after a timing analysis that was given the switching activity of `trained`.
    pub(super) fn new(analysis: &State, trained: &Diff, chip: &Chip) -> Result<Self> {
        let watts = analysis.metrics()["power__total"].as_f64();
        let power_mw = 1000.0 * watts.ok_or_else(|| Failure::Tool("OpenSTA reported no power".into()))?;
        let energy_nj = power_mw * trained.cycles as f64 / chip.clock_mhz();
        Ok(Self {
            power_mw,
            energy_nj_per_step: energy_nj / trained.steps as f64,
            energy_nj_per_token: energy_nj / trained.tokens as f64,
            cycles_per_token: trained.cycles as f64 / trained.tokens as f64,
        })
    }
}
