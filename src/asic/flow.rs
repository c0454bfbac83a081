//! A LibreLane run in a folder of its own, which carries on from wherever an earlier one stopped.
//!
//! A step here is one of LibreLane's, such as synthesis or routing, and a tag is LibreLane's name for a run.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use super::librelane::LibreLane;
use crate::{
    error::{Failure, refuse},
    files::{OutputDir, sha256, write_atomic},
    process::Process,
    tools,
};

pub type FlowSettings = Map<String, Value>;

/// The tag of the run that goes from the sources to the layout.
const MAIN_RUN: &str = "main";

pub struct Flow {
    pub process: &'static Process,
    pub librelane: LibreLane,
    folder: PathBuf,
    settings: FlowSettings,
    _lock: File,
}

/// LibreLane's state after a step: the paths of the design's files, and every metric so far.
pub struct State {
    path: PathBuf,
    contents: Value,
}

impl Flow {
    /// Prepares the run's folder, with the `files` that `settings` refers to. An earlier run's work is kept if its
    /// settings and files were the same.
    pub fn open(
        process: &'static Process,
        librelane: LibreLane,
        out: &OutputDir,
        settings: FlowSettings,
        files: &[(String, String)],
    ) -> Result<Self> {
        let mut home = out.work_folder("flow")?.canonicalize()?;
        if !tools::is_plain(&home) {
            // LibreLane's scripts break on spaces in a path.
            home = std::env::temp_dir().join(format!("tapegrad-flow-{}", &sha256(format!("{home:?}"))[..16]));
            fs::create_dir_all(&home).with_context(|| format!("cannot create {}", home.display()))?;
        }
        let lock = File::create(home.join("lock"))?;
        if lock.try_lock().is_err() {
            refuse!(
                "another run is at work in {}. Wait for it, or choose another --out",
                out.path().display()
            );
        }
        let folder = home.join("design");
        let flow = Self { process, librelane, folder, settings, _lock: lock };
        if !flow.has_run_with(files) {
            remove_folder(&flow.folder)?;
            files.iter().try_for_each(|(name, contents)| write_atomic(&flow.folder.join(name), contents))?;
        }
        Ok(flow)
    }

    /// Whether the folder has a run of these settings, in any order, and these files. A run that has been moved does
    /// not count, since LibreLane's states hold absolute paths.
    fn has_run_with(&self, files: &[(String, String)]) -> bool {
        let settings = read_json(&self.config_path(MAIN_RUN));
        let has_file = |(name, contents): &(String, String)| {
            fs::read_to_string(self.folder.join(name)).is_ok_and(|found| found == *contents)
        };
        let is_here = |resolved: Value| {
            let design_folder = resolved["DESIGN_DIR"].as_str().and_then(|path| fs::canonicalize(path).ok());
            design_folder.is_some() && design_folder == self.folder.canonicalize().ok()
        };
        settings.is_ok_and(|settings| settings.as_object() == Some(&self.settings))
            && files.iter().all(has_file)
            && self.resolved().is_ok_and(is_here)
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where LibreLane keeps each step's logs and reports.
    pub fn steps_folder(&self) -> PathBuf {
        self.run_folder(MAIN_RUN)
    }

    /// The folder of a step's last attempt. `name` is spelt as in that folder's name, such as `magic-drc`.
    pub fn step_folder(&self, name: &str) -> Option<PathBuf> {
        steps(&self.steps_folder()).into_iter().rfind(|step| step.is_named(name)).map(|step| step.folder)
    }

    /// Removes the results from the earliest of the named steps on, so that the next [`Self::run_to`] starts again
    /// there.
    pub fn redo(&self, names: &[String]) -> Result<()> {
        let steps = steps(&self.steps_folder());
        let last_attempts =
            names.iter().filter_map(|name| steps.iter().rposition(|step| step.is_named(name)));
        let Some(first) = last_attempts.min() else { return Ok(()) };
        log::info!("Starting again from {}, which did not finish", steps[first].id);
        // Remove the last step first. An interruption then leaves no gap among the steps, and the run can still
        // resume.
        steps[first + 1..].iter().rev().try_for_each(|step| remove_folder(&step.folder))
    }

    /// The state after the step `last`, if an earlier run got that far.
    pub fn reached(&self, last: &str) -> Result<Option<State>> {
        self.state_after(MAIN_RUN, last)
    }

    /// Runs the steps that are not yet done, up to and including `last`.
    pub fn run_to(&self, last: &str) -> Result<State> {
        if let Some(state) = self.reached(last)? {
            return Ok(state);
        }
        let mut flags = vec!["--to".to_string(), last.into()];
        // Resume from the input of the newest step. That step runs again even if it had finished, which costs
        // little and needs no list of LibreLane's steps.
        match steps(&self.steps_folder()).into_iter().rev().find(|step| step.has("state_in.json")) {
            Some(step) => {
                let state = self.folder.join("resumed_state.json");
                fs::copy(step.folder.join("state_in.json"), &state)?;
                flags.extend(["--from".into(), step.id, "--with-initial-state".into()]);
                flags.push(state.to_string_lossy().into());
            }
            None => flags.push("--overwrite".into()),
        }
        self.run(MAIN_RUN, &self.settings, &flags, last)
    }

    /// Runs the timing `step` on `state` at one corner, as a separate run called `tag`. OpenSTA runs the Tcl
    /// `script` first.
    pub fn analyse(&self, tag: &str, step: &str, state: &State, corner: &str, script: &str) -> Result<State> {
        remove_folder(&self.run_folder(tag))?;
        write_atomic(&self.folder.join(format!("{tag}.tcl")), script)?;
        let mut settings = self.settings.clone();
        settings.insert("STA_EXTRA_CORNER_TCL_FILE".into(), format!("dir::{tag}.tcl").into());
        settings.insert("STA_CORNERS".into(), vec![corner].into());
        settings.remove("EXTRA_VERILOG_MODELS");
        let flags = ["--only", step, "--with-initial-state", &state.path.to_string_lossy()].map(String::from);
        self.run(tag, &settings, &flags, step)
    }

    /// A copy of `state` in which `netlist` replaces the design's netlist.
    pub fn with_netlist(&self, state: &State, netlist: &str) -> Result<State> {
        let mut contents = state.contents.clone();
        let netlist_path = self.folder.join("analysed.nl.v");
        write_atomic(&netlist_path, netlist)?;
        contents["nl"] = netlist_path.to_string_lossy().into();
        let path = self.folder.join("analysed_state.json");
        write_atomic(&path, contents.to_string())?;
        Ok(State { path, contents })
    }

    /// Every setting as LibreLane resolved it, the PDK's among them.
    pub fn resolved(&self) -> Result<Value> {
        read_json(&self.steps_folder().join("resolved.json"))
    }

    pub fn librelane_version(&self) -> Result<String> {
        Ok(self.resolved()?["meta"]["librelane_version"].as_str().unwrap_or("unknown").into())
    }

    /// The folder that holds the PDK which LibreLane used. If it fetched the PDK, that is below the user's `PDK_ROOT`.
    pub fn pdk_root(&self) -> Result<PathBuf> {
        let root = self.resolved()?["PDK_ROOT"].as_str().map(PathBuf::from);
        root.ok_or_else(|| Failure::Tool("LibreLane's settings name no PDK_ROOT".into()).into())
    }

    /// Gives what an earlier run kept under this `name` for the same `inputs`, or else does the `work`. Its result is
    /// kept unless it is an error.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        inputs: &str,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let hash = sha256(format!("{} {inputs}", env!("CARGO_PKG_VERSION")));
        let path = self.folder.join("passed").join(format!("{name}-{hash}.json"));
        if let Some(result) = read_json(&path).ok().and_then(|kept| serde_json::from_value(kept).ok()) {
            return Ok(result);
        }
        let result = work()?;
        write_atomic(&path, serde_json::to_string(&result)?)?;
        Ok(result)
    }

    /// Runs LibreLane, and returns the state after the step `last`. If that step was reached, LibreLane's exit status
    /// is ignored, because `Signoff` judges the metrics more strictly.
    fn run(&self, tag: &str, settings: &FlowSettings, flags: &[String], last: &str) -> Result<State> {
        let config = self.config_path(tag);
        let log = self.folder.join(format!("{tag}.log"));
        write_atomic(&config, serde_json::to_string_pretty(settings)?)?;
        let output = File::create(&log)?;
        let errors = output.try_clone()?;

        let newest = || steps(&self.run_folder(tag)).pop();
        let started = Instant::now();
        let mut shown = newest().map(|step| step.folder);
        let mut child = self.librelane.spawn(|command| {
            command.args(["--condensed", "--hide-progress-bar", "--run-tag", tag]).args(flags).arg(config);
            command.current_dir(&self.folder).stdin(Stdio::null()).stdout(output).stderr(errors);
        })?;
        while child.try_wait()?.is_none() {
            thread::sleep(Duration::from_millis(200));
            if let Some(step) = newest().filter(|step| Some(&step.folder) != shown.as_ref()) {
                log_progress(started, &step.id);
                shown = Some(step.folder);
            }
        }
        self.state_after(tag, last)?.ok_or_else(|| {
            let place = newest().map_or("at its start".into(), |step| format!("in {}", step.id));
            Failure::Tool(format!("LibreLane failed {place}. {}", end_of_log(&log))).into()
        })
    }

    fn state_after(&self, tag: &str, id: &str) -> Result<Option<State>> {
        let is_it = |step: &Step| step.id.eq_ignore_ascii_case(id) && step.has("state_out.json");
        let Some(step) = steps(&self.run_folder(tag)).into_iter().rfind(is_it) else { return Ok(None) };
        let path = step.folder.join("state_out.json");
        Ok(Some(State { contents: read_json(&path)?, path }))
    }

    fn config_path(&self, tag: &str) -> PathBuf {
        self.folder.join(format!("{tag}.json"))
    }

    fn run_folder(&self, tag: &str) -> PathBuf {
        self.folder.join("runs").join(tag)
    }
}

impl State {
    /// The path of one view of the design, such as its netlist (`nl`), `def` or `gds`.
    pub fn view(&self, kind: &str) -> Result<PathBuf> {
        let path = self.contents[kind].as_str().map(PathBuf::from);
        path.ok_or_else(|| Failure::Tool(format!("{} names no {kind} file", self.path.display())).into())
    }

    pub fn metrics(&self) -> &Value {
        &self.contents["metrics"]
    }

    /// The folder of the step, with its reports.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
}

struct Step {
    /// The step's ID as LibreLane's flags take it, in lower case, such as `openroad.stamidpnr-1`.
    id: String,
    folder: PathBuf,
}

impl Step {
    fn is_named(&self, name: &str) -> bool {
        self.id.replacen('.', "-", 1) == name
    }

    /// Whether the step's folder has a JSON file of this name that is not cut short.
    fn has(&self, name: &str) -> bool {
        read_json(&self.folder.join(name)).is_ok()
    }
}

/// The steps that a run has begun, in order. Their folders are named like `36-openroad-stamidpnr-1`.
fn steps(run: &Path) -> Vec<Step> {
    let numbered = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (number, slug) = name.split_once('-')?;
        Some((number.parse::<u32>().ok()?, Step { id: slug.replacen('-', ".", 1), folder: entry.path() }))
    };
    let mut steps: Vec<_> = fs::read_dir(run).into_iter().flatten().flatten().filter_map(numbered).collect();
    steps.sort_by_key(|(number, _)| *number);
    steps.into_iter().map(|(_, step)| step).collect()
}

/// Shows a line of progress, with the minutes and seconds since the work `started`.
pub fn log_progress(started: Instant, line: &str) {
    let seconds = started.elapsed().as_secs();
    log::info!("{:3}:{:02}  {line}", seconds / 60, seconds % 60);
}

/// The last lines of a tool's log, under its path, for an error message.
pub fn end_of_log(log: &Path) -> String {
    let bytes = fs::read(log).unwrap_or_default();
    format!("The end of {}:\n{}", log.display(), tools::tail(&String::from_utf8_lossy(&bytes)))
}

/// A text file that LibreLane wrote or named.
pub fn read_text(path: &Path) -> Result<String> {
    fs::read_to_string(path)
        .map_err(|error| Failure::Tool(format!("cannot read {}: {error}", path.display())).into())
}

fn read_json(path: &Path) -> Result<Value> {
    // Python writes an unconstrained slack as a bare `Infinity`, which JSON does not have.
    let text = ["-Infinity", "Infinity", "NaN"]
        .iter()
        .fold(read_text(path)?, |text, word| text.replace(&format!(": {word}"), ": null"));
    serde_json::from_str(&text).map_err(|error| Failure::Tool(format!("{}: {error}", path.display())).into())
}

pub fn remove_folder(folder: &Path) -> Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder).with_context(|| format!("cannot clear {}", folder.display()))?;
    }
    Ok(())
}
