//! The C driver that `generate` writes, on the simulated port of each kind of chip.
//!
//! `tests/board/learner.c` is the firmware for tokens. It also tries damaged files, resets, a hung chip and interrupts.
//! `labeller.c` is the firmware for a model with a head, and `factors.c` prints the rates of a long run.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use super::{
    axi::SMALL,
    lock_step::{TINY, job},
};
use crate::{
    config::Config,
    data::Example,
    engine::Engine,
    files::OutputDir,
    graph::{Rates, StepFactor},
    host::{dram, generate, image::import},
    isa::Link,
    machine::Program,
    numerics::mx::Storage,
    sim::{Commands, Options, Session, UnderTest},
    train::{EngineKind, Job, unobserved, write_image},
};

const STEPS: u64 = 5;
/// The driver's losses and logits are integers, in which this stands for 1.
const NAT: f64 = 65536.0;
/// The model of the system's memory answers with this many bytes at a time.
const PEEKED_BYTES: u32 = 8;
const FIRMWARE: [(&str, &str); 4] = [
    ("labeller.c", include_str!("../../../tests/board/labeller.c")),
    ("factors.c", include_str!("../../../tests/board/factors.c")),
    ("learner.c", include_str!("../../../tests/board/learner.c")),
    ("bus.h", include_str!("../../../tests/board/bus.h")),
];

/// The chip's clock, and what the driver knows of it.
#[derive(Clone, Copy, Default)]
struct Clocking {
    /// The clock that the chip really gets.
    clock_mhz: Option<f64>,
    /// Whether the firmware tells the driver the config's clock.
    tells_clock: bool,
}

/// What the firmware printed.
#[derive(Default)]
struct Printed {
    /// The last loss, the logits, and for a model with a head its prediction.
    results: Vec<f64>,
    saturations: u64,
}

/// Runs the firmware, and passes its bus accesses on to the simulation.
fn serve(folder: &Path, session: &mut Session) -> Printed {
    let mut learner = Command::new(folder.join("firmware"));
    let mut learner =
        learner.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut printed = Printed::default();
    let mut commands = Commands::default();
    commands.reset();
    for line in BufReader::new(learner.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let words = Vec::from_iter(line.split(' '));
        let number = |place: usize| words[place].parse::<i64>().unwrap() as u32;
        match words[0] {
            "write" => _ = commands.write(number(1), number(2)),
            "store" => _ = commands.load(number(1) as usize, &[number(2) as u8]),
            "read" => _ = commands.read(number(1)),
            "peek" => _ = commands.peek(number(1) / PEEKED_BYTES * PEEKED_BYTES),
            "idle" => _ = commands.idle(number(1).into()),
            "finish" => _ = commands.run(u32::MAX.into()),
            "reset" => _ = commands.reset(),
            "result" => printed.results.push(words[1].parse::<f64>().unwrap() / NAT),
            "saturations" => printed.saturations += u64::from(number(1)),
            other => panic!("no such command: {other}"),
        }
        if ["read", "peek"].contains(&words[0]) {
            let answer = session.exchange(&mut commands).unwrap().pop().unwrap();
            let byte = || answer.bits >> (8 * (number(1) % PEEKED_BYTES)) & 0xff;
            let bits = if words[0] == "peek" { byte() } else { answer.bits };
            writeln!(learner.stdin.as_ref().unwrap(), "{bits}").unwrap();
        }
    }
    assert!(learner.wait().unwrap().success());
    printed
}

/// The text of `steps.txt`, from which the firmware reads each step's examples, with the learning rates of a linear
/// schedule from 0.03.
fn steps_as_text(batches: &[Vec<Example>]) -> String {
    let mut text = String::new();
    for (step, batch) in (0..).zip(batches) {
        text += &format!("{} {}\n", 3 * (STEPS - step), 100 * STEPS);
        for example in batch {
            text += &format!("{}\n", example.tokens.len());
            let pairs = example.tokens.iter().zip(&example.targets);
            text.extend(pairs.map(|(token, target)| format!("{token} {}\n", target.map_or(-1, i64::from))));
        }
    }
    text
}

/// `arguments` name the sources, and define their macros.
fn compile_firmware(folder: &Path, arguments: &str) {
    for (name, text) in FIRMWARE {
        fs::write(folder.join(name), text).unwrap();
    }
    // The driver alone must compile without a warning, call no library, and use no floating point.
    let script = format!(
        "cp chip/*.[ch] . && cc -std=c99 -pedantic -Wall -Wextra -Werror -ffreestanding -fno-stack-protector -c tapegrad_driver.c && \
         test -z \"$(nm -u tapegrad_driver.o)\" && ! grep -wE 'float|double' tapegrad_driver.c && \
         cc -std=c99 -O1 -fsanitize=undefined -fno-sanitize-recover {arguments} -o firmware"
    );
    assert!(Command::new("sh").args(["-c", &script]).current_dir(folder).status().unwrap().success());
}

/// Writes the job's chip and its image.
fn write_files(job: &Job, folder: &Path) -> Program {
    write_image(job, &OutputDir::new(folder, "image"), &mut unobserved).unwrap();
    generate(job.workload(), &OutputDir::new(folder.join("chip"), "generate")).unwrap().program
}

/// Runs the firmware of `source` on the job's chip.
fn run_firmware(job: &Job, folder: &Path, source: &str, clocking: Clocking) -> Printed {
    let mut program = write_files(job, folder);
    let chip = program.chip();
    let defines = match chip.link() {
        Link::Spi if clocking.tells_clock => format!("-DSPI -DCLOCK_HZ={}", 1e6 * chip.clock_mhz()),
        Link::Spi => "-DSPI".into(),
        Link::Wishbone if chip.is_on_axi() => format!("-DBASE={}", dram::BASE),
        Link::Wishbone => String::new(),
    };
    compile_firmware(folder, &format!("{defines} {source} tapegrad_driver.c"));

    // The Verilog is that for the config's clock, whatever clock the simulation gives it.
    let options = Options { design: UnderTest::read(&folder.join("chip")).unwrap(), ..Options::default() };
    if let (Program::Fixed(program), Some(clock_mhz)) = (&mut program, clocking.clock_mhz) {
        program.chip = program.chip.with_clock(clock_mhz);
    }
    serve(folder, &mut Session::new(&job.config, &job.graph, program, &options).unwrap())
}

/// The golden model, which is the chip's arithmetic in software, after these steps.
fn golden_after(job: &Job, batches: &[Vec<Example>]) -> Box<dyn Engine> {
    let mut golden = EngineKind::Golden.in_software(&job.graph, &job.config);
    golden.load(&job.tensors).unwrap();
    golden.steps(0, batches).unwrap();
    golden
}

/// Asserts that the firmware's last dump and last loss are the golden model's after `batches`, and gives that model.
fn assert_ends_as_golden(job: &Job, folder: &Path, batches: &[Vec<Example>], loss: f64) -> Box<dyn Engine> {
    let mut golden = golden_after(job, batches);
    let last = import(&folder.join("last-dump.bin"), folder).unwrap();
    assert_eq!(last.comparison.map(|comparison| comparison.differences), Some(0));
    assert!(last.checkpoint.tensors == golden.read().unwrap());

    let (last_batch, earlier) = batches.split_last().unwrap();
    let example = &last_batch[last_batch.len() - 1..];
    let alone = || golden_after(job, earlier).step(earlier.len() as u64, example).unwrap();
    let expected = golden.last_example_loss().unwrap_or_else(alone) / example[0].target_count() as f64;
    assert!((loss - expected).abs() < 1e-4, "{loss} and {expected}");
    golden
}

/// Real numbers, as the driver rounds them.
fn rounded(values: &[f64]) -> Vec<f64> {
    values.iter().map(|value| (value * NAT).round() / NAT).collect()
}

/// The learning rate falls linearly, so that each step sets another.
fn schedule() -> String {
    format!(
        "train.steps={STEPS} train.schedule=linear train.learning_rate=0.03 train.seed=5 hardware.queue=4"
    )
}

/// Asserts that the firmware trains the chip to the same bits as the golden model. Gives the count of saturations.
fn learns_as_golden_does(preset: &str, settings: &str, clocking: Clocking) -> u64 {
    println!("{preset} {settings}");
    let job = job(preset, &[TINY, &schedule(), settings]);
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let batches = job.dataset.batches(&job.config.train, 0..STEPS);
    fs::write(folder.join("steps.txt"), steps_as_text(&batches)).unwrap();
    let Printed { results, saturations } = run_firmware(&job, folder, "learner.c", clocking);

    let early = import(&folder.join("first-dump.bin"), folder).unwrap();
    assert!(early.checkpoint.step == 1 && early.comparison.is_none());
    assert!(early.checkpoint.tensors == golden_after(&job, &batches[..1]).read().unwrap());

    let mut golden = assert_ends_as_golden(&job, folder, &batches, results[0]);
    assert_eq!(saturations, golden.saturations().total);
    assert_eq!(results[1..], rounded(&golden.logits_at(&[0, 2, 1], 2).unwrap()));
    saturations
}

const CLASSES: [&str; 3] = ["lift", "push", "rüttle"];
const RECORDINGS: usize = 24;

/// The raw readings of a made-up recording, of one to three positions. The first of its two channels is a converter's
/// counts, and the second has two decimals and a mean that no 32-bit number holds.
fn raw_readings(number: usize, most_positions: usize) -> Vec<i64> {
    let position = |at: usize| {
        let noise = ((number * 37 + at * 101) % 59) as i64;
        [40 * (number % CLASSES.len()) as i64 + noise - 70, 90_000_000_000 + noise * noise]
    };
    (0..1 + number / 2 % most_positions).flat_map(position).collect()
}

/// A made-up number with one decimal, as a raw one.
fn raw_number(number: usize) -> i64 {
    (number * 13 % 31) as i64 * 7 - 150
}

/// A record of JSON Lines, in the file's own units.
fn record(number: usize, settings: &str, most_positions: usize) -> serde_json::Value {
    let label = match settings.contains("regress") {
        true => serde_json::json!(raw_number(number) as f64 / 10.0),
        false => CLASSES[number % CLASSES.len()].into(),
    };
    let raw = raw_readings(number, most_positions);
    let readings = Vec::from_iter(raw.chunks(2).map(|pair| [pair[0] as f64, pair[1] as f64 / 100.0]));
    let text = &"cabbac"[number % 4..][..readings.len()];
    match settings.contains("data.column=text") {
        true => serde_json::json!({ "text": text, "label": label }),
        false => serde_json::json!({ "readings": readings, "label": label }),
    }
}

/// Asserts that the firmware trains a model with a head from raw numbers to the same bits as the golden model does from
/// a file, and that it then predicts the same.
fn learns_labels_as_golden_does(settings: &str, most_positions: usize) {
    println!("{settings}");
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let data = folder.join("recordings.jsonl");
    let lines = (0..RECORDINGS).map(|number| format!("{}\n", record(number, settings, most_positions)));
    fs::write(&data, String::from_iter(lines)).unwrap();
    // With these two settings, the examples come in the file's order.
    let data_settings = ["data.path", "data.validation"].map(|key| format!("{key}={}", data.display()));
    let line = format!("{TINY} {} data.shuffle=false model.context={most_positions} {settings}", schedule());
    let words = Vec::from_iter(line.split_whitespace().chain(data_settings.iter().map(String::as_str)));
    let job = Job::load(Config::load("microgpt", &words).unwrap(), None).unwrap();
    let job = job.with_points(&mut unobserved).unwrap();
    let schema = &job.dataset.schema;

    let batches = job.dataset.batches(&job.config.train, 0..STEPS);
    let examples = batches.concat();
    let mut text = String::new();
    for (number, example) in examples.iter().enumerate() {
        let label = example.target(0).map_or(raw_number(number), i64::from);
        let tokens = Vec::from_iter(example.tokens.iter().map(|&token| i64::from(token)));
        let values = if tokens.is_empty() { raw_readings(number, most_positions) } else { tokens };
        text += &format!("{} {label}", example.length());
        text.extend(values.iter().map(|value| format!(" {value}\n")));
    }
    fs::write(folder.join("examples.txt"), text).unwrap();
    let Printed { results, .. } = run_firmware(&job, folder, "labeller.c", Clocking::default());

    let mut golden = assert_ends_as_golden(&job, folder, &batches, results[0]);
    let logits = rounded(&golden.forward(examples.last().unwrap()).unwrap());
    let prediction = results[results.len() - 1];
    if let Some(label) = schema.label {
        let expected = 10.0 * label.restored(logits[0]);
        assert!((prediction - expected).abs() < 1e-4, "{prediction} and {expected}");
    } else {
        assert_eq!(results[1..results.len() - 1], logits);
        assert!(logits.iter().all(|&logit| logit <= logits[prediction as usize]));
    }
    let decimals = schema.channels.iter().chain(&schema.label).map(|each| format!("{}\n", each.decimals));
    let expected = schema.classes.iter().map(|class| format!("{class}\n")).chain(decimals);
    assert_eq!(fs::read_to_string(folder.join("schema.txt")).unwrap(), String::from_iter(expected));
}

const ON_CHIP_RAM: &str =
    "hardware.multipliers=2 hardware.adam=true hardware.memory_bytes=20000 hardware.instructions=400";

#[test]
fn with_on_chip_ram_it_trains_with_every_optimizer() {
    for settings in [
        "train.optimizer=sgd train.reduction=mean train.batch=2",
        "train.optimizer=momentum model.kind=encoder train.weight_decay=0.5",
        "train.optimizer=adam train.reduction=mean train.batch=3 train.weight_decay=0.5",
    ] {
        learns_as_golden_does("microgpt", &format!("{ON_CHIP_RAM} {settings}"), Clocking::default());
    }
}

#[test]
fn it_reports_the_saturations_that_the_golden_model_counts() {
    let settings = format!("{ON_CHIP_RAM} numerics.activations=Q2.14");
    assert!(learns_as_golden_does("microgpt", &settings, Clocking::default()) > 0);
}

#[test]
fn over_spi_it_starts_the_psram_and_trains_in_whole_bursts() {
    learns_as_golden_does("tinytapeout-small", "", Clocking { tells_clock: true, ..Clocking::default() });
}

/// The PSRAM's model ends the simulation if a burst keeps it from refreshing.
#[test]
fn at_a_slow_clock_that_it_is_not_told_it_lets_the_psram_refresh() {
    learns_as_golden_does("tinytapeout-small", "", Clocking { clock_mhz: Some(10.0), ..Clocking::default() });
}

#[test]
fn over_spi_it_trains_in_ram_macros() {
    learns_as_golden_does("tinytapeout-ihp", "", Clocking::default());
}

#[test]
fn on_axi_it_trains_in_the_systems_memory() {
    for settings in [
        "train.optimizer=sgd train.reduction=mean train.batch=2",
        "train.optimizer=momentum model.kind=encoder train.weight_decay=0.5 model.mlp_width=20",
        "train.optimizer=adam train.reduction=mean train.batch=3 train.weight_decay=0.5",
    ] {
        learns_as_golden_does("microgpt", &format!("{SMALL} {settings}"), Clocking::default());
    }
}

#[test]
fn it_learns_classes_and_numbers_from_raw_readings_and_from_tokens() {
    for chip in [SMALL, ON_CHIP_RAM] {
        for (settings, most_positions) in [
            (
                "model.task=classify model.pooling=mean train.optimizer=adam train.batch=3 train.reduction=mean",
                3,
            ),
            ("model.task=regress model.pooling=last train.optimizer=sgd train.batch=2", 3),
            ("model.task=regress train.optimizer=momentum", 1),
            ("model.task=classify model.kind=encoder model.pooling=first data.column=text", 3),
        ] {
            learns_labels_as_golden_does(&format!("{chip} {settings}"), most_positions);
        }
    }
}

/// One wrong last bit of one step's rate would change all later weights, and a few steps seldom show it.
#[test]
fn a_dense_cores_factors_are_the_golden_models_at_every_step_of_a_long_run() {
    const LONG_RUN: u64 = 10_000;
    for optimizer in ["sgd", "momentum", "adam"] {
        let recipe = format!(
            "train.optimizer={optimizer} train.reduction=mean train.batch=3 train.weight_decay=0.01 \
             train.learning_rate=0.0001"
        );
        let mut job = job("microgpt", &[SMALL, TINY, &schedule(), &recipe]);
        let folder = tempfile::tempdir().unwrap();
        write_files(&job, folder.path());
        compile_firmware(folder.path(), &format!("-DSTEPS={LONG_RUN} factors.c"));
        let printed = Command::new(folder.path().join("firmware")).current_dir(&folder).output().unwrap();
        let printed = String::from_utf8(printed.stdout).unwrap();

        job.config.train.steps = LONG_RUN;
        assert_eq!(printed.lines().count() as u64, LONG_RUN);
        for (step, line) in (0..).zip(printed.lines()) {
            let rates = Rates::new(&job.config.train, step, 1 + step as usize % 700);
            let bits = [StepFactor::Rate, StepFactor::Decay, StepFactor::Mean]
                .map(|factor| Storage::Factor.round(rates.factor(factor)).to_bits().to_string());
            assert_eq!(line, bits.join(" "), "{optimizer}, step {step}");
        }
    }
}
