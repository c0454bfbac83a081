//! Automatic binary points. A rehearsal, which is the run or a shortened copy trained in software on wide formats,
//! shows how large each tensor gets. The run itself then has one unchanging binary point for each tensor, which is
//! written into its config and so into its checkpoint.
//!
//! A bare width is a number format that the config gives as a count of bits, with no binary point. Only tensors of a
//! bare width get automatic points, so a run in a block-scaled format is never rehearsed. A rehearsal blows up if its
//! loss ends far above that of a uniform guess.

mod choose;
mod proposal;
mod reading;
mod room;

use anyhow::Result;

use self::{
    choose::{Chosen, choose},
    room::Room,
};
pub use self::{
    proposal::{Proposal, propose},
    reading::{for_reading, random_examples, without_overruled_points},
};
use super::{
    Job, Observer,
    trial::{self, Rehearsal},
};
use crate::{
    config::{Config, Train},
    engine::{ELASTIC_BITS, Fidelity},
    error::refuse,
    graph::{Graph, Tensor},
};

/// On formats of [`ELASTIC_BITS`] or more, one in this many steps is rehearsed. Such formats have bits to spare
/// for the growth that a short rehearsal does not see.
const REHEARSAL_DIVISOR: u64 = 64;
/// More steps than this would show nothing that the room for growth does not cover.
const MOST_REHEARSED_STEPS: u64 = 4096;
const FEWEST_REHEARSED_STEPS: u64 = 8;
/// The fewest steps to rehearse for a model whose steps take seconds.
const FEWEST_LARGE_STEPS: u64 = 4;
/// A rehearsal that blows up is repeated at a learning rate this many times lower.
const RATE_DIVISOR: f64 = 8.0;
const MOST_REHEARSALS: usize = 8;

/// Where a job's binary points come from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PointSource {
    /// The config states them all, or its arithmetic is block-scaled and has none.
    Config,
    Rehearsal {
        /// The rehearsal's loss on [`trial::COMPARED_TARGETS`] held-out targets, if it was of the whole run.
        loss: Option<f64>,
        /// Whether the config states some of the points itself.
        is_partial: bool,
    },
}

impl PointSource {
    /// Whether the config sets any point by hand.
    pub fn has_stated_points(self) -> bool {
        !matches!(self, Self::Rehearsal { is_partial: false, .. })
    }
}

impl Job {
    /// The steps that [`Self::with_points`] rehearses. Zero if no tensor has an automatic point.
    pub fn rehearsal_steps(&self) -> u64 {
        let bits = narrowest_bits(&self.config, &self.graph, |tensor| is_automatic(&self.config, tensor));
        bits.map_or(0, |bits| self.steps_to_rehearse(bits))
    }

    /// The steps that [`propose`] should rehearse.
    pub fn calibration_steps(&self) -> u64 {
        narrowest_bits(&self.config, &self.graph, |_| true).map_or(0, |bits| self.steps_to_rehearse(bits))
    }

    fn steps_to_rehearse(&self, bits: u32) -> u64 {
        if bits < ELASTIC_BITS {
            return self.steps_left();
        }
        let fewest = if self.is_large() { FEWEST_LARGE_STEPS } else { FEWEST_REHEARSED_STEPS };
        (self.steps_left() / REHEARSAL_DIVISOR).clamp(fewest, MOST_REHEARSED_STEPS).min(self.steps_left())
    }

    /// The job with a point for every tensor of a bare width.
    pub fn with_points(self, observer: &mut Observer<'_>) -> Result<Self> {
        let is_wanted = |tensor: &Tensor| is_automatic(&self.config, tensor);
        let Some(bits) = narrowest_bits(&self.config, &self.graph, is_wanted) else { return Ok(self) };
        let short = self.shortened(self.steps_to_rehearse(bits));
        let rehearsal = sound_rehearsal(&short, fidelity_for(bits), observer)?;
        let room = room_of(&self.config);
        let Chosen { config, graph, .. } =
            choose(&self.config, &self.graph, &rehearsal.usage, room, is_wanted)?;

        let is_partial = self.graph.tensors.iter().any(|tensor| tensor.kind.is_some() && !is_wanted(tensor));
        let source = PointSource::Rehearsal { loss: rehearsal.heldout_loss, is_partial };
        Ok(Self { graph: graph.into(), config, points: source, ..self })
    }
}

/// Rehearses `job`, at a lower rate if its own blows up. The points then suit a sound run, and the run itself
/// shows whether it diverges, with advice on the rate.
fn sound_rehearsal(job: &Job, fidelity: Fidelity, observer: &mut Observer<'_>) -> Result<Rehearsal> {
    let rehearsal = trial::rehearse(job, fidelity, observer)?;
    if !rehearsal.has_blown_up {
        return Ok(rehearsal);
    }
    let mut rate = job.config.train.peak_rate();
    for _ in 1..MOST_REHEARSALS {
        rate /= RATE_DIVISOR;
        let gentler = trial::rehearse(&job.at_rate(rate)?, fidelity, observer)?;
        if !gentler.has_blown_up {
            return Ok(Rehearsal { heldout_loss: None, ..gentler });
        }
    }
    refuse!(
        "no binary points can be chosen, since the loss blows up even at a rate of {rate:.0e}: lower \
         train.init_deviation, or train with --engine float"
    );
}

/// Narrow formats have no bits to waste, so their points need a close look at the run.
fn fidelity_for(bits: u32) -> Fidelity {
    if bits < ELASTIC_BITS { Fidelity::Faithful } else { Fidelity::Rough }
}

fn room_of(config: &Config) -> Room {
    config.numerics.headroom.map_or(Room::Growth, Room::Stated)
}

/// The least width among the tensors that have a point of their own and are wanted, if there are any.
fn narrowest_bits(config: &Config, graph: &Graph, is_wanted: impl Fn(&Tensor) -> bool) -> Option<u32> {
    let wanted = graph.tensors.iter().filter(|tensor| tensor.kind.is_some() && is_wanted(tensor));
    wanted.map(|tensor| config.numerics.precision(tensor.keyed_class()).bits).min()
}

/// Whether `tensor` has a fixed-point format of its own, and the config states only its width.
fn is_automatic(config: &Config, tensor: &Tensor) -> bool {
    let numerics = &config.numerics;
    let is_given = |key: &String| numerics.tensors.contains_key(key);
    numerics.is_fixed()
        && numerics.precision(tensor.keyed_class()).is_bare()
        && tensor.kind.as_ref().is_some_and(|kind| !is_given(kind) && !is_given(&tensor.name))
}

/// `config` with the points of the `interrupted` run that it continues, so that it ends with the same bits as if
/// it had not been interrupted. Gives `None` if that run had other settings, and a new rehearsal is needed.
pub(super) fn inherited(config: &Config, interrupted: &Config) -> Result<Option<Config>> {
    let without_logging = |train: &Train| Train { eval_every: None, ..train.clone() };
    if without_logging(&config.train) != without_logging(&interrupted.train) {
        return Ok(None);
    }
    let mut points = Vec::new();
    for tensor in Graph::new(config)?.tensors.iter().filter(|tensor| is_automatic(config, tensor)) {
        let Some(&format) = interrupted.numerics.tensors.get(&tensor.name) else { return Ok(None) };
        points.push((tensor.name.clone(), format));
    }
    let has_points = !points.is_empty();
    let numerics = config.numerics.with_points(points);
    Ok((has_points && numerics == interrupted.numerics).then(|| Config { numerics, ..config.clone() }))
}
