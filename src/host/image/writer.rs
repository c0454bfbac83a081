//! Writes an image, from the steps that the golden model has taken. They give what the chip must answer.

use anyhow::Result;

use super::{
    AIDS, CHIP, DEMO_BOARD, DRIVER, RECORDS, SERIAL_PORT, SLOTS, latches,
    learning::Learning,
    manifest::{
        EXPECTED, FORMAT_VERSION, Layouts, MANIFEST, MODEL, Manifest, Sampling, StoredTensor, TENSORS, Target,
    },
    records::Records,
    trace,
};
use crate::{
    checkpoint::Checkpoint,
    compiler::Program,
    data::Example,
    engine::Tensors,
    error::refuse,
    files::OutputDir,
    graph::{Graph, Rates},
    host::{Slot, Workload},
    isa::{Block, Link, SlotLine},
    machine::{self, compile, most_cycles},
};

const RECORD_FILES: [&str; 4] = ["load.bin", "train.bin", "check.bin", "sample.bin"];
const AID_FILES: [&str; 2] = ["latches.bin", "trace.bin"];
const MAX_TRAINING_BYTES: u64 = 1 << 30;
/// The chip keeps only its last example's loss, so a run is cut into at least this many to show it falling.
const LOSS_READINGS: u64 = 200;

pub struct ImageWriter<'a> {
    job: Workload<'a>,
    pub program: Program,
    first_step: u64,
    last_step: u32,
    training: Records,
}

/// One filling of the queue, as the golden model took it.
pub struct Refill<'a> {
    pub first_step: u64,
    pub batches: &'a [Vec<Example>],
    pub saturations: u64,
    /// In nats, summed over the last example's targets.
    pub last_loss: f64,
}

impl<'a> ImageWriter<'a> {
    /// For the steps from `first_step` to `train.steps`. What would keep it from writing `out` is refused now.
    pub fn new(job: Workload<'a>, first_step: u64, out: &OutputDir) -> Result<Self> {
        let (train, program) = (&job.config.train, compile(job.config, job.graph, job.chip)?);
        let (blank_slot, steps) = (blank_slot(job, &program), train.steps - first_step);
        let slot_bytes: u64 = blank_slot.iter().map(|block| block.bytes.len() as u64).sum();
        let most_steps = MAX_TRAINING_BYTES / (slot_bytes * train.batch as u64);
        let Some(last_step) = u32::try_from(train.steps).ok().filter(|_| steps <= most_steps) else {
            refuse!(
                "the examples of {steps} steps could take over {} MiB: lower train.steps to {}, and go on with --from",
                MAX_TRAINING_BYTES >> 20,
                (first_step + most_steps).min(u32::MAX.into())
            );
        };
        let others = [MANIFEST, MODEL, TENSORS, EXPECTED, "chip.toml"]
            .into_iter()
            .chain(AID_FILES.into_iter().filter(|_| program.chip.machine().has_aids()));
        out.check(RECORD_FILES.into_iter().chain(others).chain(drivers(&program).map(|(name, _)| name)))?;
        Ok(Self { job, program, first_step, last_step, training: Records::default() })
    }

    pub fn steps_in_a_refill(&self) -> u64 {
        let train = &self.job.config.train;
        let most = (self.program.chip.queue / train.batch) as u64;
        (train.steps - self.first_step).div_ceil(LOSS_READINGS).clamp(1, most)
    }

    /// Each refill starts from the queue's first slot.
    pub fn add(&mut self, Refill { first_step, batches, saturations, last_loss }: Refill) {
        let Self { job: Workload { config, graph, .. }, program, training, .. } = self;
        let slots = Slot::of_steps(&config.train, first_step, batches);
        training.write(&program.queue_blocks(graph, 0, &slots));
        let most_milliseconds =
            most_cycles(program, config.model.context) as f64 / (1e3 * program.chip.clock_mhz);
        let (steps, limit) = (batches.len() as u32, (most_milliseconds * slots.len() as f64).ceil() as u32);
        training.run(steps, first_step as u32 + steps, u32::try_from(saturations).unwrap_or(u32::MAX), limit);

        let has_target: Vec<_> =
            slots[slots.len() - 1].targets.iter().map(|target| u8::from(target.is_some())).collect();
        let (targets, (offset, unit)) =
            (has_target.iter().copied().map(f64::from).sum::<f64>(), loss_scale(graph));
        training.loss(&has_target, ((last_loss - targets * offset) / unit).round() as i32);
    }

    /// Writes the files, and gives the size of those that a host reads.
    pub fn finish(self, trained: &Checkpoint, out: &OutputDir) -> Result<usize> {
        let Self { job, program, first_step, last_step, training } = self;
        let (graph, [mut load, mut sample]) = (job.graph, <[Records; 2]>::default());
        load.write(&program.load_blocks(graph, job.tensors)?);
        sample.write(&blank_slot(job, &program));
        let records = [load, training, check_records(graph, &program, &trained.tensors)?, sample];

        let mut checksum = crc32fast::Hasher::new();
        records.iter().for_each(|records| checksum.update(records.body()));
        let manifest = manifest(job, &program, first_step, checksum.finalize());
        let steps_reached = [first_step as u32, last_step, last_step, 0];
        let bodies = records
            .into_iter()
            .zip(steps_reached)
            .map(|(records, step)| records.into_file(manifest.image_id, step));
        let mut files: Vec<_> = RECORD_FILES.into_iter().zip(bodies).collect();
        if program.chip.machine().has_aids() {
            let aids = [latches::records(&program), trace::records(job, &program, first_step)?];
            files.extend(
                AID_FILES.into_iter().zip(aids.map(|records| records.into_file(manifest.image_id, 0))),
            );
        }
        files.extend(drivers(&program).map(|(name, text)| (name, text.into())));
        files.extend(manifest.learning.as_ref().map(|learning| (MODEL, learning.for_c(&manifest))));
        files.push((MANIFEST, serde_json::to_vec_pretty(&manifest)?));
        let bytes = files.iter().map(|(_, bytes)| bytes.len()).sum();
        let stored = |id| {
            let tensor = &graph[id];
            StoredTensor { zero: tensor.zero, unit: tensor.format.unit(), layout: program.layout(graph, id) }
        };
        let layouts: Layouts = graph.persistent().map(|id| (graph[id].name.clone(), stored(id))).collect();
        files.extend([
            (TENSORS, serde_json::to_vec(&layouts)?),
            (EXPECTED, trained.to_bytes()),
            ("chip.toml", machine::to_toml(&program.chip)?.into()),
        ]);
        out.write_all(&files)?;
        Ok(bytes)
    }
}

/// Any chip can be in an FPGA, behind a serial port.
fn drivers(program: &Program) -> impl Iterator<Item = (&'static str, &'static str)> + use<> {
    [DRIVER, CHIP, RECORDS, SLOTS, SERIAL_PORT]
        .into_iter()
        .chain((program.chip.link() == Link::Spi).then_some(DEMO_BOARD))
        .chain(program.chip.machine().has_aids().then_some(AIDS))
}

/// The first slot, as long as it can be, for a host to put its own tokens in.
fn blank_slot(job: Workload, program: &Program) -> Vec<Block> {
    let (tokens, rates) = (vec![0; job.config.model.context], Rates::unused(&job.config.train));
    program.queue_blocks(
        job.graph,
        0,
        &[Slot { tokens: &tokens, targets: &[], rates, key: 0, ends_step: true }],
    )
}

fn check_records(graph: &Graph, program: &Program, trained: &Tensors) -> Result<Records> {
    let mut records = Records::default();
    let line_bytes = program.chip.side * program.addresses.element_stride();
    for id in graph.persistent() {
        // A chip may store whole lines, so what lies beyond a tensor's last column is arbitrary.
        let masks = program.tensor_blocks(graph, id, &vec![-1; graph[id].len()]);
        for (block, mask) in program.value_blocks(graph, id, trained)?.iter().zip(masks) {
            records.read(block, mask.bytes[..line_bytes].iter().filter(|&&byte| byte != 0).count());
        }
    }
    Ok(records)
}

/// The loss of an element that is zero, and what each unit adds.
fn loss_scale(graph: &Graph) -> (f64, f64) {
    let nats = |units| graph.loss_in_nats(graph[graph.loss].value(units));
    let offset = nats(0);
    (offset, nats(1) - offset)
}

fn manifest(job: Workload, program: &Program, first_step: u64, image_id: u32) -> Manifest {
    let (graph, chip, vocabulary) = (job.graph, &program.chip, &job.dataset.vocabulary);
    let (loss_offset, loss_unit) = loss_scale(graph);
    let lowest_clock_mhz = machine::of(chip).lowest_clock_mhz(chip);
    Manifest {
        format_version: FORMAT_VERSION,
        image_id,
        chip: Target {
            id: chip.id(),
            top: chip.top_name(),
            memory: chip.machine().memory(),
            clock_hz: (1e6 * chip.clock_mhz).round() as u64,
            lowest_clock_hz: (1e6 * lowest_clock_mhz).round() as u64,
            whole_bursts_hz: chip
                .machine()
                .has_aids()
                .then(|| (1e6 * machine::of(chip).whole_bursts_mhz(chip)).round() as u64),
            memory_address: program.addresses.data,
            memory_bytes: program.addresses.data_bytes,
            word_bits: Some(chip.word_bits),
            element_bytes: program.addresses.element_stride(),
        },
        first_step,
        last_step: job.config.train.steps,
        loss: program.layout(graph, graph.loss),
        loss_offset,
        loss_unit,
        learning: Some(Learning::new(job, program)),
        sampling: Sampling {
            format: job.config.data.format,
            symbols: vocabulary.symbols().iter().collect(),
            mask_token: vocabulary.mask(),
            tokens: program.slot_layout(SlotLine::Tokens, job.config.model.context),
            last_position: program.slot_layout(SlotLine::LastPosition, 1),
            logits: program.layout(graph, graph.logits),
            logit_unit: graph[graph.logits].format.unit(),
            keeps_keys: program.keeps_keys(graph),
        },
    }
}
