//! `calibrate`: the binary points that a rehearsal gives, for the user to read and edit.
//!
//! A rehearsal is training in software, to see how large each tensor gets.

use anyhow::Result;

use super::{choose::choose, fidelity_for, narrowest_bits, room_of};
use crate::{
    engine::Fidelity,
    error::refuse,
    numerics::Format,
    train::{
        Job, Observer,
        trial::{self, Rehearsal},
    },
};

/// The format that a rehearsal gives one tensor, beside the one that it has.
#[derive(Clone)]
pub struct Proposal {
    pub name: String,
    /// The name without its layer and head, which `[numerics.tensors]` takes for all such tensors.
    pub kind: String,
    /// The largest magnitude in the rehearsal.
    pub peak: f64,
    pub current: Format,
    pub proposed: Format,
}

/// The format that each tensor would get if the config gave only its width, from a rehearsal of `steps` steps.
pub fn propose(job: &Job, steps: u64, observer: &mut Observer<'_>) -> Result<Vec<Proposal>> {
    let fidelity = narrowest_bits(&job.config, &job.graph, |_| true).map_or(Fidelity::Rough, fidelity_for);
    let Rehearsal { usage, has_blown_up, .. } = trial::rehearse(&job.shortened(steps), fidelity, observer)?;
    if has_blown_up {
        refuse!(
            "the run diverges in wide formats too, so no binary point can help: lower train.learning_rate"
        );
    }
    let points = choose(&job.config, &job.graph, &usage, room_of(&job.config), |_| true)?.points;
    let proposals = job.graph.tensors.iter().filter_map(|tensor| {
        Some(Proposal {
            name: tensor.name.clone(),
            kind: tensor.kind.clone()?,
            peak: usage[&tensor.name].peak,
            current: job.config.numerics.format_of(&tensor.name, tensor.keyed_class()),
            proposed: points[&tensor.name],
        })
    });
    Ok(proposals.collect())
}
