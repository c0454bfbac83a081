//! Makes an image: the files that a host computer loads into a chip for one run. The golden model, which is the chip's
//! arithmetic in software, takes the whole run first, to give the checksums that a real chip must match.

use anyhow::Result;

use super::{Assessment, Conclusion, EngineKind, Job, Monitor, Observer, Stage, Verdict, conclude};
use crate::{
    config::Memory,
    error::Failure,
    files::OutputDir,
    host::image::{ImageWriter, Refill},
    isa::Link,
};

/// An image for a real chip, and the run that it holds. It serialises as `tapegrad image --json` prints.
#[derive(Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Image {
    pub chip_id: u16,
    pub memory: Memory,
    #[serde(skip)]
    pub(crate) link: Link,
    #[serde(skip)]
    pub(crate) is_on_axi: bool,
    pub first_step: u64,
    pub last_step: u64,
    /// How many times the host fills the chip's queue of examples and starts the chip.
    pub refills: u64,
    /// The size of the files that a host reads. Zero if the run failed, so that none was written.
    pub bytes: usize,
    /// The hash of the weights that the chip must end with.
    pub weights_sha256: String,
    pub heldout_loss: f64,
    pub verdict: Verdict,
    pub warnings: Vec<String>,
}

impl Image {
    /// Fails if the run diverged or stalled, so that no image was written.
    pub fn check(&self) -> Result<()> {
        if self.verdict.is_failure() {
            return Err(Failure::Check(format!("the run {}, so no image is written", self.verdict)).into());
        }
        Ok(())
    }
}

/// Takes the run and writes its image. It writes nothing if the run diverges or stalls, since
/// a chip would only repeat the failure.
pub fn write_image(job: &Job, out: &OutputDir, observer: &mut Observer<'_>) -> Result<Image> {
    let train = &job.config.train;
    let mut writer = ImageWriter::new(job.workload(), job.first_step, out)?;
    let mut golden = EngineKind::Golden.in_software(&job.graph, &job.config);
    let mut monitor = Monitor::new(job);
    golden.load(&job.tensors)?;
    let steps_in_a_refill = writer.steps_in_a_refill();
    for first_step in (job.first_step..train.steps).step_by(steps_in_a_refill as usize) {
        let end = train.steps.min(first_step + steps_in_a_refill);
        let batches = job.dataset.batches(train, first_step..end);
        let earlier_saturations = golden.saturations().total;
        batches.iter().try_for_each(|batch| monitor.step(job, &mut *golden, batch))?;
        let saturations = golden.saturations().total - earlier_saturations;
        let last_loss = golden.last_example_loss();
        writer.add(Refill { first_step, batches: &batches, saturations, last_loss });
        Stage::Training.report(end, train.steps, observer)?;
    }
    let (heldout, _) = Assessment::of_heldout(job, &mut *golden, observer)?;
    let Conclusion { verdict, warnings } =
        conclude(job, &monitor, EngineKind::Golden, &mut *golden, heldout, observer)?;
    let trained = job.checkpoint(train.steps, &EngineKind::Golden.to_string(), golden.read()?);
    let chip = writer.program.chip();
    Ok(Image {
        chip_id: chip.id(),
        memory: chip.memory(),
        link: chip.link(),
        is_on_axi: chip.is_on_axi(),
        first_step: job.first_step,
        last_step: train.steps,
        refills: job.steps_left().div_ceil(steps_in_a_refill),
        bytes: if verdict.is_failure() { 0 } else { writer.finish(&trained, out)? },
        weights_sha256: trained.trained_sha256(),
        heldout_loss: heldout.loss,
        verdict,
        warnings,
    })
}
