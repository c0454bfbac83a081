//! The checks that a finished layout must pass, as a foundry process's `signoff.json` lists them. Each has proofs: text
//! in LibreLane's files that shows that the check's tool finished.

use std::fs;

use anyhow::Result;
use serde::Deserialize;

use super::flow::Flow;
use crate::process::Process;

#[derive(Deserialize)]
pub struct Checks {
    /// The names of the wires' extraction corners, such as `nom`.
    wires: Vec<String>,
    /// The names of the cells' corners of process, temperature and voltage.
    cells: Vec<String>,
    /// The checks that this process cannot have, or that its flow leaves out.
    #[serde(default)]
    pub not_run: Vec<String>,
    /// The checks that count violations, and pass with none.
    pub counts: Vec<Check>,
    /// The timing checks. Each is made at every corner, and passes if its slack is not negative.
    pub slacks: Vec<Check>,
}

#[derive(Deserialize)]
pub struct Check {
    pub name: String,
    /// The name of LibreLane's metric. It is `None` for a check that only requires a file to be written whole.
    pub metric: Option<String>,
    proofs: Vec<Proof>,
}

/// Text that a tool writes only when it finishes: `file`, in the folder of LibreLane's `step`, must contain `has`.
#[derive(Deserialize)]
struct Proof {
    step: String,
    file: String,
    has: String,
    /// The text must end the file, apart from full stops and white space.
    #[serde(default)]
    at_end: bool,
}

/// A LibreLane step whose files do not show that its tool finished.
pub struct Unfinished {
    pub step: String,
    pub reason: String,
}

impl Checks {
    pub fn load(process: &Process) -> Result<Self> {
        Ok(serde_json::from_str(process.flow.signoff)?)
    }

    /// The names of all timing corners, which pair each of the wires' corners with each of the cells'.
    pub fn corners(&self) -> impl Iterator<Item = String> {
        self.cells.iter().flat_map(|cells| self.wires.iter().map(move |wires| format!("{wires}_{cells}")))
    }
}

impl Check {
    /// The first of this check's proofs that the run lacks. `corner` is empty for a check that counts violations.
    pub fn unfinished(&self, flow: &Flow, top: &str, corner: &str) -> Option<Unfinished> {
        let wires = corner.split('_').next().unwrap_or_default();
        let fill =
            |text: &str| text.replace("{corner}", corner).replace("{wires}", wires).replace("{top}", top);
        self.proofs.iter().find_map(|Proof { step, file, has, at_end }| {
            let file = fill(file);
            let has = fill(has);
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
