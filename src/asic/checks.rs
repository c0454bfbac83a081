//! The checks of a process's `signoff.json`, and the proof that their tools finished.

use std::fs;

use anyhow::Result;
use serde::Deserialize;

use super::flow::Flow;
use crate::process::Process;

#[derive(Deserialize)]
pub struct Checks {
    wires: Vec<String>,
    cells: Vec<String>,
    /// The checks that this process cannot have, or that its flow leaves out.
    #[serde(default)]
    pub not_run: Vec<String>,
    pub counts: Vec<Check>,
    /// Each is made at every corner.
    pub slacks: Vec<Check>,
}

#[derive(Deserialize)]
pub struct Check {
    pub name: String,
    /// A step that only writes a file has none.
    pub metric: Option<String>,
    proofs: Vec<Proof>,
}

#[derive(Deserialize)]
struct Proof {
    step: String,
    file: String,
    has: String,
    /// Nothing but full stops and white space may follow.
    #[serde(default)]
    at_end: bool,
}

/// A step that left no proof of its work.
pub struct Unfinished {
    pub step: String,
    pub reason: String,
}

impl Checks {
    pub fn load(process: &Process) -> Result<Self> {
        Ok(serde_json::from_str(process.flow.signoff)?)
    }

    /// Each extraction of the wires, at each corner of process, temperature and voltage.
    pub fn corners(&self) -> impl Iterator<Item = String> {
        self.cells.iter().flat_map(|cells| self.wires.iter().map(move |wires| format!("{wires}_{cells}")))
    }
}

impl Check {
    /// The first proof that the run lacks. `corner` is empty for a count.
    pub fn unfinished(&self, flow: &Flow, top: &str, corner: &str) -> Option<Unfinished> {
        let wires = corner.split('_').next().unwrap_or_default();
        let fill =
            |text: &str| text.replace("{corner}", corner).replace("{wires}", wires).replace("{top}", top);
        self.proofs.iter().find_map(|Proof { step, file, has, at_end }| {
            let (file, has) = (fill(file), fill(has));
            let bytes = flow.step_folder(step).and_then(|folder| fs::read(folder.join(&file)).ok());
            let text = String::from_utf8_lossy(bytes.as_deref().unwrap_or_default());
            let is_proved = match at_end {
                true => text.trim_end_matches(['.', ' ', '\n']).ends_with(&has),
                false => text.contains(&has),
            };
            let lacks = if *at_end { "does not end with" } else { "lacks" };
            let reason = format!("{file} of the step {step} {lacks} `{}`", has.trim_end());
            (!is_proved).then(|| Unfinished { step: step.clone(), reason })
        })
    }
}
