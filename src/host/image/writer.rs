//! Writes an image, the folder that a host loads into a chip. The golden model, which is the bit-exact software
//! reference, has taken the same training steps, and its results are what the chip must give.
//!
//! A record is one command to the host's driver. The queue is the part of the chip's memory that holds examples, each
//! in a slot. A run lasts from one start of the chip until it halts.

use anyhow::Result;

use super::{
    latches,
    manifest::{EXPECTED, FIRST_WEIGHTS, MANIFEST, MODEL, Manifest, TENSORS, loss_scale, stored_tensors},
    model_file, python,
    records::{FIRST_FORMAT_VERSION, FORMAT_VERSION, FileHeader, Records},
    regions, trace,
};
use crate::{
    checkpoint::Checkpoint,
    compiler::FixedProgram,
    data::{Example, Readings},
    engine::Tensors,
    error::refuse,
    files::OutputDir,
    graph::Graph,
    host::{Slot, Workload},
    isa::HostBytes,
    machine::{self, Program, compile},
};

const RECORD_FILES: [&str; 4] = [FIRST_WEIGHTS, "train.bin", "check.bin", "sample.bin"];
/// The files that locate a fault in a Tiny Tapeout chip, by its debugging aids.
const AID_FILES: [&str; 2] = ["latches.bin", "trace.bin"];
const CHIP_FILE: &str = "chip.toml";
/// `train.bin` is built in memory, so its examples have a limit.
const MAX_TRAINING_BYTES: u64 = 1 << 30;
/// The chip keeps only the loss of its last example. To show the loss falling, the steps are cut into at least
/// this many runs.
const LOSS_READINGS: u64 = 200;

pub struct ImageWriter<'a> {
    job: Workload<'a>,
    pub program: Program,
    first_step: u64,
    last_step: u32,
    /// The records of `train.bin` so far.
    training: Records,
}

/// The steps of one filling of the queue, with the golden model's results for them.
pub struct Refill<'a> {
    pub first_step: u64,
    pub batches: &'a [Vec<Example>],
    pub saturations: u64,
    /// In nats, summed over the last example's targets. Only a fixed-point chip's image has the losses to expect.
    pub last_loss: Option<f64>,
}

impl<'a> ImageWriter<'a> {
    /// Starts an image of the steps from `first_step` to `train.steps`. If the image would be too large, or could
    /// not be written to `out`, it is refused now and not after the training.
    pub fn new(job: Workload<'a>, first_step: u64, out: &OutputDir) -> Result<Self> {
        let train = &job.config.train;
        let program = compile(job.config, job.graph, job.chip)?;
        let steps = train.steps - first_step;
        let slot_bytes: u64 = blank_slot(job, &program).iter().map(|block| block.bytes.len() as u64).sum();
        let most_steps = MAX_TRAINING_BYTES / (slot_bytes * train.batch as u64);
        let Some(last_step) = u32::try_from(train.steps).ok().filter(|_| steps <= most_steps) else {
            refuse!(
                "the examples of {steps} steps could take over {} MiB: lower train.steps to {}, and go on with --from",
                MAX_TRAINING_BYTES >> 20,
                (first_step + most_steps).min(u32::MAX.into())
            );
        };
        let mut names = Vec::from(RECORD_FILES);
        names.extend([MANIFEST, MODEL, TENSORS, EXPECTED, CHIP_FILE]);
        if with_aids(&program).is_some() {
            names.extend(AID_FILES);
        }
        names.extend(python::files(&program.chip())?.into_iter().map(|(name, _)| name));
        out.check(names)?;
        Ok(Self { job, program, first_step, last_step, training: Records::default() })
    }

    pub fn steps_in_a_refill(&self) -> u64 {
        let train = &self.job.config.train;
        let most_that_fit = (self.program.queue_slots() / train.batch) as u64;
        (train.steps - self.first_step).div_ceil(LOSS_READINGS).clamp(1, most_that_fit)
    }

    /// Adds the records that fill the queue from its first slot, run the chip, and check its loss.
    pub fn add(&mut self, Refill { first_step, batches, saturations, last_loss }: Refill) {
        let Self { job: Workload { config, graph, .. }, program, training, .. } = self;
        let slots = Slot::of_steps(&config.train, first_step, batches);
        training.write(&program.queue_blocks(graph, 0, &slots));

        let example_milliseconds =
            program.most_cycles(config.model.context) as f64 / (1e3 * program.chip().clock_mhz());
        let most_milliseconds = (example_milliseconds * slots.len() as f64).ceil() as u32;
        let steps = batches.len() as u32;
        let saturations = u32::try_from(saturations).unwrap_or(u32::MAX);
        training.run(steps, first_step as u32 + steps, saturations, most_milliseconds);

        let Some(last_loss) = last_loss else { return };
        let last = slots[slots.len() - 1].example;
        let has_target = Vec::from_iter((0..last.target_rows()).map(|row| u8::from(last.is_scored(row))));
        let target_count = last.target_count() as f64;
        let (offset, unit) = loss_scale(graph);
        training.loss(&has_target, ((last_loss - target_count * offset) / unit).round() as i32);
    }

    /// Writes the files, and gives the size of those that a host reads.
    pub fn finish(self, trained: &Checkpoint, out: &OutputDir) -> Result<usize> {
        let Self { job, program, first_step, last_step, training } = self;
        let graph = job.graph;
        let mut load = Records::default();
        load.write(&program.load_blocks(graph, job.tensors)?);
        let check = check_records(graph, &program, &trained.tensors)?;
        let mut sample = Records::default();
        sample.write(&blank_slot(job, &program));
        // In the order of `RECORD_FILES`, each with the step that the chip has reached at the file's end.
        let contents = [(load, first_step as u32), (training, last_step), (check, last_step), (sample, 0)];

        let mut checksum = crc32fast::Hasher::new();
        contents.iter().for_each(|(records, _)| checksum.update(records.body()));
        let fits_first_format = program.fixed().is_some() && job.config.model.task.is_none();
        let header = FileHeader {
            format_version: if fits_first_format { FIRST_FORMAT_VERSION } else { FORMAT_VERSION },
            image_id: checksum.finalize(),
        };
        let manifest = Manifest::new(job, &program, first_step, header);

        let mut files = Vec::new();
        for (name, (records, step)) in RECORD_FILES.into_iter().zip(contents) {
            files.push((name, records.into_file(header, step)));
        }
        if let Some(program) = with_aids(&program) {
            let aids = [latches::records(program), trace::records(job, program, first_step)?];
            files.extend(AID_FILES.into_iter().zip(aids.map(|records| records.into_file(header, 0))));
        }
        files.extend(python::files(&program.chip())?.into_iter().map(|(name, text)| (name, text.into())));
        files.push((MODEL, model_file::bytes(&manifest)));
        files.push((MANIFEST, serde_json::to_vec_pretty(&manifest)?));
        let bytes_for_host = files.iter().map(|(_, bytes)| bytes.len()).sum();
        files.extend([
            (TENSORS, serde_json::to_vec(&stored_tensors(graph, &program))?),
            (EXPECTED, trained.to_bytes()),
            (CHIP_FILE, machine::to_toml(&program.chip())?.into()),
        ]);
        out.write_all(&files)?;
        Ok(bytes_for_host)
    }
}

/// The program, if its chip has the aids that locate a fault.
fn with_aids(program: &Program) -> Option<&FixedProgram> {
    program.fixed().filter(|program| program.chip.machine().has_aids())
}

/// The queue's first slot, with the longest example and no targets. A host then writes its own tokens into it.
fn blank_slot(job: Workload, program: &Program) -> Vec<HostBytes> {
    let model = &job.config.model;
    let example = match model.inputs {
        Some(channels) => {
            let readings = Readings { channels, values: vec![0; model.context * channels] };
            Example { readings, ..Example::default() }
        }
        None => Example::unscored(&vec![0; model.context]),
    };
    program.queue_blocks(job.graph, 0, &[Slot::for_forward_pass(&job.config.train, &example)])
}

/// The records that read each tensor that lasts from step to step, and compare it with the golden model's.
fn check_records(graph: &Graph, program: &Program, trained: &Tensors) -> Result<Records> {
    let mut records = Records::default();
    for id in graph.persistent() {
        let blocks = match program {
            Program::Fixed(program) => program.value_blocks(graph, id, trained)?,
            Program::Dense(_, program) => {
                let HostBytes { address, bytes } = program.value_block(id, trained)?;
                let panel_bytes = program.home(id).matrix.pitch();
                let panels = (address..).step_by(panel_bytes).zip(bytes.chunks(panel_bytes));
                panels.map(|(address, bytes)| HostBytes { address, bytes: bytes.into() }).collect()
            }
        };
        for (block, region) in blocks.iter().zip(regions::of_tensor(graph, program, id)) {
            records.read(block, region.used_bytes_per_line);
        }
    }
    Ok(records)
}
