//! A chip with the run that it is to take: its Verilog, its estimate and its image.
//!
//! The image is the files that a host computer loads into the chip for that run. The golden model is the fixed-point
//! software that defines the bits which a chip must give.

use std::{ops::ControlFlow, path::Path};

use anyhow::Result;
use serde::Serialize;

use super::{RunInputs, Start, inputs::with_points};
use crate::{
    config::Config,
    explore::{Estimate, Estimator},
    files::OutputDir,
    host::{self, Generated},
    train::{Image, Progress, write_image},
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
    pub(super) inputs: RunInputs,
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

impl Chip {
    /// The chip that the config describes, or the one in `chip_file`, which is the `chip.toml` of a chip that exists.
    pub fn new(config: &Config, start: Start, chip_file: Option<&Path>) -> Result<Self> {
        RunInputs::new(config, start, chip_file).map(Self::of)
    }

    pub(crate) fn of(inputs: RunInputs) -> Self {
        Self { inputs }
    }

    /// Writes the chip's Verilog and `chip.toml`, and the program's listing and memory map. It replaces no file that
    /// tapegrad did not write.
    pub fn generate(&self, folder: impl AsRef<Path>) -> Result<GeneratedChip> {
        let job = self.inputs.job()?;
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
        let (config, dataset) = match self.inputs.start {
            // An estimate reads no weights, so it also serves a model that is too large to train here.
            Start::Random => self.inputs.data().map(|(config, dataset)| (config, dataset.into()))?,
            _ => self.inputs.job().map(|job| (job.config, job.dataset))?,
        };
        let estimate = Estimator::default().estimate(&config, &dataset, self.inputs.chip.as_ref())?;
        Ok((estimate, config))
    }

    /// Takes the whole run on the golden model, and writes all that a host loads into the real chip, with the
    /// checksums to expect and a driver. A run that diverges or stalls writes nothing: see [`Image::check`].
    pub fn image(
        &self,
        folder: impl AsRef<Path>,
        mut observer: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Image> {
        let job = with_points(self.inputs.job()?, &mut observer)?;
        write_image(&job, &OutputDir::new(folder.as_ref(), "image"), &mut observer)
    }
}
