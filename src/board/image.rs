//! Writes an image. The golden model takes every step first, which gives what the chip must answer.

use anyhow::Result;

use super::{
    DEMO_BOARD, DRIVER, SERIAL_PORT,
    manifest::{
        EXPECTED, FORMAT_VERSION, Layouts, MANIFEST, Manifest, Sampling, StoredTensor, TENSORS, Target,
    },
    records::Records,
};
use crate::{
    checkpoint::weights_sha256,
    compiler::{Program, Slot, compile},
    config::Memory,
    data::Example,
    engine::{Engine, Golden, Tensors},
    error::refuse,
    files::OutputDir,
    graph::{Graph, Rates},
    isa::{Block, SlotLine},
    run::{Conclusion, EngineKind, Job, Monitor, Verdict, conclude, score},
    sim::most_cycles,
};

const RECORD_FILES: [&str; 4] = ["load.bin", "train.bin", "check.bin", "sample.bin"];
const MAX_TRAINING_BYTES: u64 = 1 << 30;
/// The chip keeps only its last example's loss, so a run is cut into at least this many to show it falling.
const LOSS_READINGS: u64 = 200;

#[derive(Debug, serde::Serialize)]
pub struct Image {
    pub chip_id: u16,
    pub memory: Memory,
    pub first_step: u64,
    pub last_step: u64,
    /// How often the host fills the queue and starts the chip.
    pub refills: u64,
    /// Of the files that a host reads.
    pub bytes: usize,
    /// What the chip must end with.
    pub weights_sha256: String,
    pub heldout_loss: f64,
    pub verdict: Verdict,
    pub warnings: Vec<String>,
}

/// `on_step` hears of each step that the golden model reaches.
pub fn write_image(job: &Job, out: &OutputDir, on_step: impl FnMut(u64)) -> Result<Image> {
    let (graph, train) = (&job.graph, &job.config.train);
    let program = compile(&job.config, graph, job.chip.as_ref())?;
    let (blank_slot, steps) = (blank_slot(job, &program), train.steps - job.first_step);
    let slot_bytes: u64 = blank_slot.iter().map(|block| block.bytes.len() as u64).sum();
    let most_steps = MAX_TRAINING_BYTES / (slot_bytes * train.batch as u64);
    let Some(last_step) = u32::try_from(train.steps).ok().filter(|_| steps <= most_steps) else {
        refuse!(
            "the examples of {steps} steps could take over {} MiB: lower train.steps to {}, and go on with --from",
            MAX_TRAINING_BYTES >> 20,
            (job.first_step + most_steps).min(u32::MAX.into())
        );
    };
    let transport = if program.chip.memory == Memory::Psram { DEMO_BOARD } else { SERIAL_PORT };
    out.check(RECORD_FILES.iter().chain(&[MANIFEST, TENSORS, EXPECTED, "chip.toml", DRIVER.0, transport.0]))?;

    let mut golden = Golden::new(graph, train);
    golden.load(&job.tensors)?;
    let [mut load, mut sample] = <[Records; 2]>::default();
    load.write(&program.load_blocks(graph, &job.tensors)?);
    sample.write(&blank_slot);
    let steps_in_a_run = steps.div_ceil(LOSS_READINGS).clamp(1, (program.chip.queue / train.batch) as u64);
    let mut monitor = Monitor::new(job);
    let training = train_records(job, &program, (&mut golden, &mut monitor), steps_in_a_run, on_step)?;
    let heldout_loss = score(|tokens| golden.logits(tokens), job.dataset.heldout())?.loss;
    let Conclusion { verdict, warnings } =
        conclude(job, &monitor, (EngineKind::Golden, &mut golden), heldout_loss)?;
    let trained = golden.read()?;
    let records = [load, training, check_records(graph, &program, &trained)?, sample];

    let mut checksum = crc32fast::Hasher::new();
    records.iter().for_each(|records| checksum.update(records.body()));
    let manifest = manifest(job, &program, checksum.finalize());
    let steps_reached = [job.first_step as u32, last_step, last_step, 0];
    let bodies = records
        .into_iter()
        .zip(steps_reached)
        .map(|(records, step)| records.into_file(manifest.image_id, step));
    let mut files: Vec<_> = RECORD_FILES.into_iter().zip(bodies).collect();
    files.extend([DRIVER, transport].map(|(name, text)| (name, text.into())));
    files.push((MANIFEST, serde_json::to_vec_pretty(&manifest)?));
    let image = Image {
        chip_id: program.chip.id(),
        memory: program.chip.memory,
        first_step: job.first_step,
        last_step: train.steps,
        refills: steps.div_ceil(steps_in_a_run),
        bytes: files.iter().map(|(_, bytes)| bytes.len()).sum(),
        weights_sha256: weights_sha256(&trained),
        heldout_loss,
        verdict,
        warnings,
    };
    let stored = |id| {
        let tensor = &graph[id];
        StoredTensor { zero: tensor.zero, unit: tensor.format.unit(), layout: program.layout(graph, id) }
    };
    let layouts: Layouts = graph.persistent().map(|id| (graph[id].name.clone(), stored(id))).collect();
    files.extend([
        (TENSORS, serde_json::to_vec(&layouts)?),
        (EXPECTED, job.checkpoint(train.steps, &EngineKind::Golden.to_string(), trained).to_bytes()),
        ("chip.toml", program.chip.to_toml()?.into()),
    ]);
    out.write_all(&files)?;
    Ok(image)
}

/// The first slot, as long as it can be, for a host to put its own tokens in.
fn blank_slot(job: &Job, program: &Program) -> Vec<Block> {
    let (tokens, rates) = (vec![0; job.config.model.context], Rates::unused(&job.config.train));
    program.queue_blocks(
        &job.graph,
        0,
        &[Slot { tokens: &tokens, targets: &[], rates, key: 0, ends_step: true }],
    )
}

/// Each run fills the queue from its first slot.
fn train_records(
    job: &Job,
    program: &Program,
    (golden, monitor): (&mut Golden, &mut Monitor),
    steps_in_a_run: u64,
    mut on_step: impl FnMut(u64),
) -> Result<Records> {
    let (graph, train) = (&job.graph, &job.config.train);
    let (loss_offset, loss_unit) = loss_scale(graph);
    let most_milliseconds =
        most_cycles(program, job.config.model.context) as f64 / (1e3 * program.chip.clock_mhz);
    let mut records = Records::default();
    let mut batches = vec![vec![Example::default(); train.batch]; steps_in_a_run as usize];
    for first in (job.first_step..train.steps).step_by(batches.len()) {
        batches.truncate((train.steps - first) as usize);
        (first..).zip(&mut batches).for_each(|(step, batch)| job.dataset.fill_batch(train.seed, step, batch));
        let saturations_before = golden.saturations().total;
        batches.iter().try_for_each(|batch| monitor.step(golden, batch))?;
        let (slots, reached) = (Slot::of_steps(train, first, &batches), first + batches.len() as u64);
        records.write(&program.queue_blocks(graph, 0, &slots));
        let saturations = u32::try_from(golden.saturations().total - saturations_before).unwrap_or(u32::MAX);
        let limit = (most_milliseconds * slots.len() as f64).ceil() as u32;
        records.run(batches.len() as u32, reached as u32, saturations, limit);

        let has_target: Vec<_> =
            slots[slots.len() - 1].targets.iter().map(|target| u8::from(target.is_some())).collect();
        let targets: f64 = has_target.iter().copied().map(f64::from).sum();
        records.loss(
            &has_target,
            ((golden.last_example_loss() - targets * loss_offset) / loss_unit).round() as i32,
        );
        on_step(reached);
    }
    Ok(records)
}

fn check_records(graph: &Graph, program: &Program, trained: &Tensors) -> Result<Records> {
    let mut records = Records::default();
    let line_bytes = program.chip.side * program.chip.host_element_bytes();
    for id in graph.persistent() {
        // A PSRAM chip stores whole lines, so what lies beyond a tensor's last column is arbitrary.
        let masks = program.tensor_blocks(graph, id, &vec![-1; graph[id].len()]);
        for (block, mask) in program.value_blocks(graph, id, trained)?.iter().zip(masks) {
            records.read(block, mask.bytes[..line_bytes].iter().filter(|&&byte| byte != 0).count());
        }
    }
    Ok(records)
}

/// The loss of an element that is zero, and what each unit adds.
fn loss_scale(graph: &Graph) -> (f64, f64) {
    let nats = |units| Graph::loss_in_nats(graph[graph.loss].value(units));
    let offset = nats(0);
    (offset, nats(1) - offset)
}

fn manifest(job: &Job, program: &Program, image_id: u32) -> Manifest {
    let (graph, chip, vocabulary) = (&job.graph, &program.chip, &job.dataset.vocabulary);
    let (loss_offset, loss_unit) = loss_scale(graph);
    let lowest_clock_mhz = if chip.memory == Memory::Psram { chip.lowest_clock_mhz() } else { 0.0 };
    Manifest {
        format_version: FORMAT_VERSION,
        image_id,
        chip: Target {
            id: chip.id(),
            top: chip.top_name(),
            memory: chip.memory,
            clock_hz: (1e6 * chip.clock_mhz).round() as u64,
            lowest_clock_hz: (1e6 * lowest_clock_mhz).round() as u64,
            memory_address: chip.data_address(),
            memory_bytes: chip.host_data_bytes(),
            element_bytes: chip.host_element_bytes(),
        },
        first_step: job.first_step,
        last_step: job.config.train.steps,
        loss: program.layout(graph, graph.loss),
        loss_offset,
        loss_unit,
        sampling: Sampling {
            format: job.config.data.format,
            symbols: vocabulary.symbols().iter().collect(),
            mask_token: vocabulary.mask(),
            tokens: program.slot_layout(SlotLine::Tokens, job.config.model.context),
            last_position: program.slot_layout(SlotLine::LastPosition, 1),
            logits: program.layout(graph, graph.logits),
            logit_unit: graph[graph.logits].format.unit(),
        },
    }
}
