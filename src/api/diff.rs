//! Compares a chip's RTL with the golden model.
//!
//! The golden model is the fixed-point software that defines the bits which a chip must give.

use std::{
    fs::File,
    io::Read,
    ops::ControlFlow,
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Chip, inputs::with_points};
use crate::{
    error::refuse,
    files::{self, OutputDir},
    sim::{Dram, Options, ProfileRow, Simulator, UnderTest},
    train::{self, Compared, Diff, Job, Progress},
};

const DEFAULT_STEPS: u64 = 3;
const LONGEST_RETURN_DELAY_NS: f64 = 100.0;

/// How [`Chip::diff`] simulates. The defaults are those of `tapegrad diff`.
#[derive(Clone, Debug)]
pub struct DiffOptions {
    /// The default is 3, or the steps that the run has left if those are fewer.
    pub steps: Option<u32>,
    /// Whether to compare only the weights that the steps end with. That names no op, and is far quicker on a large
    /// model.
    pub weights_only: bool,
    /// Your own copy of the `rtl` folder that [`Chip::generate`] wrote, to simulate in its place.
    pub rtl: Option<PathBuf>,
    pub simulator: Simulator,
    /// Where to write a VCD waveform, which ends soon after the first mismatch.
    pub wave: Option<PathBuf>,
    /// Whether to measure Verilator's line coverage.
    pub coverage: bool,
    /// For a chip with PSRAM: the time from its pins to the PSRAM and back.
    pub return_delay_ns: f64,
    /// For a chip with PSRAM: whether to load and read memory over the host link, as a real board does.
    pub over_link: bool,
    /// For a chip on AXI: the cycles from an address to its data.
    pub dram_latency: u64,
    /// For a chip on AXI: the percentage of cycles in which its memory stalls each AXI channel.
    pub dram_stalls: u64,
    /// For a chip with several cores: whether they share one bus. Otherwise each has its own.
    pub dram_shared: bool,
    /// The folder in which to write a passing run's `profile.csv`, which has the cycles that each op took.
    pub profile_folder: Option<PathBuf>,
}

impl Default for DiffOptions {
    fn default() -> Self {
        Self {
            steps: None,
            weights_only: false,
            rtl: None,
            simulator: Simulator::default(),
            wave: None,
            coverage: false,
            return_delay_ns: Options::TYPICAL_RETURN_DELAY_NS,
            over_link: false,
            dram_latency: Dram::default().latency,
            dram_stalls: Dram::default().stalls,
            dram_shared: false,
            profile_folder: None,
        }
    }
}

impl Chip {
    /// Runs a few steps on the RTL and on the golden model, and compares every stored tensor. A mismatch is a result
    /// and not an error: see [`Diff::check`].
    pub fn diff(
        &self,
        options: &DiffOptions,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Diff> {
        options.check()?;
        let job = with_points(self.job()?, &mut observer)?;
        options.note_unused(&job);
        let design = options.rtl.as_deref().map_or(Ok(UnderTest::Generated), UnderTest::read)?;
        if let Some(wave) = &options.wave {
            check_wave_path(wave)?;
        }
        let out = options.profile_folder.as_ref().map(|folder| OutputDir::new(folder, "diff"));
        if let Some(out) = &out {
            out.check([ProfileRow::FILE_NAME])?;
        }

        let steps = options.steps.map_or(DEFAULT_STEPS.min(job.steps_left()), u64::from);
        let (compared, what) = match options.weights_only {
            true => (Compared::Weights, "the weights"),
            false => (Compared::EveryResult, "every stored tensor"),
        };
        log::info!("Comparing {what} with the golden model, in {:?}", options.simulator);
        if job.is_large() && !options.weights_only {
            log::info!("On so large a model that is slow. --weights-only is quicker, but names no op");
        }
        let simulation = Options {
            simulator: options.simulator,
            coverage: options.coverage,
            design,
            return_delay_ns: options.return_delay_ns,
            load_over_link: options.over_link,
            dram: options.dram(),
            ..Options::default()
        };
        let diff =
            train::diff_observed(&job, steps, compared, simulation, options.wave.as_deref(), &mut observer)?;
        if let Some(out) = out.filter(|_| diff.bit_exact) {
            out.write(ProfileRow::FILE_NAME, files::to_csv(&diff.profile)?)?;
        }
        Ok(diff)
    }
}

impl DiffOptions {
    pub(crate) const MOST_DRAM_LATENCY: u64 = 500;
    pub(crate) const MOST_DRAM_STALLS: u64 = 90;

    fn check(&self) -> Result<()> {
        if self.steps == Some(0) {
            refuse!("--steps must be 1 or more");
        }
        if !(0.0..=LONGEST_RETURN_DELAY_NS).contains(&self.return_delay_ns) {
            refuse!("--return-delay must be from 0 to {LONGEST_RETURN_DELAY_NS} ns");
        }
        if !(1..=Self::MOST_DRAM_LATENCY).contains(&self.dram_latency) {
            refuse!("--dram-latency must be from 1 to {} cycles", Self::MOST_DRAM_LATENCY);
        }
        if self.dram_stalls > Self::MOST_DRAM_STALLS {
            refuse!("--dram-stalls must be from 0 to {} percent", Self::MOST_DRAM_STALLS);
        }
        if self.coverage && self.simulator != Simulator::Verilator {
            refuse!("only Verilator measures coverage: leave out --coverage or --simulator");
        }
        Ok(())
    }

    fn dram(&self) -> Dram {
        Dram {
            latency: self.dram_latency,
            stalls: self.dram_stalls,
            is_shared: self.dram_shared,
            error: None,
        }
    }

    /// Gives a notice for each option that will not do what it seems to ask for.
    fn note_unused(&self, job: &Job) {
        let sets_psram = self.over_link || self.return_delay_ns != Options::TYPICAL_RETURN_DELAY_NS;
        if sets_psram && !job.simulation().has_device() {
            log::warn!("--over-link and --return-delay have no effect, since this chip has no PSRAM");
        }
        if self.dram() != Dram::default() && !job.simulation().has_dram {
            log::warn!(
                "--dram-latency, --dram-stalls and --dram-shared have no effect, since this chip has no AXI master"
            );
        }
        if self.wave.as_deref().and_then(Path::extension).is_some_and(|extension| extension == "fst") {
            log::warn!("the waveform is a VCD, whatever its name. GTKWave's vcd2fst converts it");
        }
    }
}

/// Refuses to replace any file but an earlier waveform. A VCD starts with `$date` or `$version`.
fn check_wave_path(path: &Path) -> Result<()> {
    let mut start = [0; 5];
    let is_wave = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && [b"$date", b"$vers"].contains(&&start);
    if path.exists() && !is_wave {
        refuse!("{} exists and is no waveform: give --wave another name", path.display());
    }
    Ok(())
}
