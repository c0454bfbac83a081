//! A chip with the run that it is to take: its Verilog, its estimate and its image.
//!
//! The image is the files that a host computer loads into the chip for that run. The golden model is the fixed-point
//! software that defines the bits which a chip must give.

use std::{ops::ControlFlow, path::Path};

use anyhow::Result;
use serde::Serialize;

use super::{Model, RunInputs, Start, inputs::with_points};
use crate::{
    checkpoint::Checkpoint,
    config::Config,
    data::Dataset,
    explore::{Estimate, Estimator},
    files::OutputDir,
    host::{self, Generated},
    train::{Image, Job, Progress, random_examples, write_image},
};

/// A chip, with the training run that it is to take. Each call reads the run's data and first weights anew.
///
/// ```
/// use tapegrad::{Chip, Config, Start};
///
/// let chip = Chip::new(&Config::load("microgpt", &[])?, Start::Random, None)?;
/// let folder = tempfile::tempdir()?;
/// let generated = chip.generate(folder.path())?;
/// assert!(folder.path().join(format!("rtl/{}.v", generated.top)).is_file());
/// assert_eq!(chip.estimate()?.multipliers, generated.multipliers);
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Chip {
    source: ChipSource,
}

#[derive(Clone, Debug)]
enum ChipSource {
    Run(Box<RunInputs>),
    /// A model whose config has the chip's hardware.
    Trained(Box<Model>),
}

/// What [`Chip::generate`] wrote. It serialises as `tapegrad generate --json` prints.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GeneratedChip {
    pub folder: String,
    /// The top module's name.
    pub top: String,
    /// How many Verilog modules the chip has.
    pub modules: usize,
    pub chip_id: u16,
    pub multipliers: usize,
    /// The length of the program.
    pub instructions: usize,
    /// How much of the chip's memory the program, the model and its examples need.
    pub memory_bytes: usize,
    /// The rows of a fixed-point chip's array of multipliers. It is zero for a chip on AXI, as are the next two.
    #[serde(skip)]
    pub rows: usize,
    /// The multipliers in each row.
    #[serde(skip)]
    pub lanes: usize,
    /// The width of a multiplier's operands.
    #[serde(skip)]
    pub operand_bits: u32,
    /// The chip's arithmetic units, in a few words.
    #[serde(skip)]
    pub summary: String,
}

impl Model {
    /// The chip that the `[hardware]` and `[tapeout]` tables of `hardware` describe, with a new run of this model from
    /// its present weights. The run is on the data that the model has just been trained on. A model that was opened
    /// has none, and gets made-up examples that fill its context.
    pub fn chip(&self, hardware: &Config) -> Chip {
        let mut model = self.clone();
        model.checkpoint.config.hardware = hardware.hardware.clone();
        model.checkpoint.config.tapeout = hardware.tapeout.clone();
        Chip { source: ChipSource::Trained(model.into()) }
    }

    /// A new run from the model's weights.
    fn job(&self) -> Result<Job> {
        let mut checkpoint = self.checkpoint_for_reading(|_| Ok(0))?;
        checkpoint.keep_weights_only();
        let Checkpoint { config, vocabulary, schema, .. } = &checkpoint;
        let made_up = || {
            Dataset::of_examples("made-up examples", random_examples(&checkpoint), config, vocabulary, schema)
                .into()
        };
        let dataset = self.dataset.clone().unwrap_or_else(made_up);
        Ok(Job { base: checkpoint.base, ..Job::new(checkpoint.config, dataset, checkpoint.tensors)? })
    }
}

impl Chip {
    /// The chip that the config describes, or the one in `chip_file`, which is the `chip.toml` of a chip that exists.
    pub fn new(config: &Config, start: Start, chip_file: Option<&Path>) -> Result<Self> {
        RunInputs::new(config, start, chip_file).map(Self::of)
    }

    /// [`Self::new`], for inputs that may have data in memory.
    pub fn of(inputs: RunInputs) -> Self {
        Self { source: ChipSource::Run(inputs.into()) }
    }

    pub(super) fn job(&self) -> Result<Job> {
        match &self.source {
            ChipSource::Run(inputs) => inputs.job(),
            ChipSource::Trained(model) => model.job(),
        }
    }

    /// Writes the chip's Verilog and `chip.toml`, and the program's listing and memory map. It replaces no file that
    /// tapegrad did not write.
    pub fn generate(&self, folder: impl AsRef<Path>) -> Result<GeneratedChip> {
        let job = self.job()?;
        let out = OutputDir::new(folder.as_ref(), "generate");
        let Generated { program, top, modules } = host::generate(job.workload(), &out)?;
        let chip = program.chip();
        let fixed = chip.fixed();
        Ok(GeneratedChip {
            folder: out.path().to_string_lossy().into(),
            top,
            modules,
            summary: chip.summary(),
            chip_id: chip.id(),
            multipliers: chip.multipliers(),
            instructions: program.instructions(),
            memory_bytes: program.memory_bytes(),
            rows: fixed.map_or(0, |chip| chip.rows),
            lanes: fixed.map_or(0, |chip| chip.lanes),
            operand_bits: fixed.map_or(0, |chip| chip.operand_bits),
        })
    }

    /// Estimates cycles, memory, area, energy and Tiny Tapeout tiles, with no outside tool.
    pub fn estimate(&self) -> Result<Estimate> {
        self.estimate_with_config().map(|(estimate, _)| estimate)
    }

    /// The estimate, and the config as the data and the model that the run starts from have completed it.
    pub(crate) fn estimate_with_config(&self) -> Result<(Estimate, Config)> {
        let (config, dataset, chip) = match &self.source {
            // An estimate reads no weights, so it also serves a model that is too large to train here.
            ChipSource::Run(inputs) if matches!(inputs.start, Start::Random) => {
                inputs.data().map(|(config, dataset)| (config, dataset.into(), inputs.chip.clone()))?
            }
            _ => self.job().map(|job| (job.config, job.dataset, job.chip))?,
        };
        let estimate = Estimator::default().estimate(&config, &dataset, chip.as_ref())?;
        Ok((estimate, config))
    }

    /// Takes the whole run on the golden model, and writes all that a host loads into the real chip, with the
    /// checksums to expect and a driver. A run that diverges or stalls writes nothing: see [`Image::check`].
    pub fn image(
        &self,
        folder: impl AsRef<Path>,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Image> {
        let job = with_points(self.job()?, &mut observer)?;
        write_image(&job, &OutputDir::new(folder.as_ref(), "image"), &mut observer)
    }
}
