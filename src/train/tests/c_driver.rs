//! The C driver that `generate` writes, on the simulated port of each kind of chip.
//!
//! `tests/board/learner.c` is the firmware. It also tries damaged files, resets, a hung chip and interrupts.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use super::lock_step::{TINY, job};
use crate::{
    data::Example,
    engine::{Engine, Golden},
    files::OutputDir,
    host::{generate, image::import},
    isa::Link,
    sim::{Commands, Options, Session, UnderTest},
    train::write_image,
};

const STEPS: u64 = 5;
/// The driver's losses and logits are integers, in which this stands for 1.
const NAT: f64 = 65536.0;
const FIRMWARE: [(&str, &str); 2] = [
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
    /// The last loss, and then the logits.
    results: Vec<f64>,
    saturations: u64,
}

/// Runs the firmware, and passes its bus accesses on to the simulation.
fn serve(folder: &Path, session: &mut Session) -> Printed {
    let mut learner = Command::new(folder.join("learner"));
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
            "peek" => _ = commands.peek(number(1)),
            "idle" => _ = commands.idle(number(1).into()),
            "finish" => _ = commands.run(u32::MAX.into()),
            "reset" => _ = commands.reset(),
            "result" => printed.results.push(f64::from(number(1) as i32) / NAT),
            "saturations" => printed.saturations += u64::from(number(1)),
            other => panic!("no such command: {other}"),
        }
        if ["read", "peek"].contains(&words[0]) {
            let answer = session.exchange(&mut commands).unwrap().pop().unwrap();
            writeln!(learner.stdin.as_ref().unwrap(), "{}", answer.bits).unwrap();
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

fn compile_firmware(folder: &Path, defines: &str) {
    for (name, text) in FIRMWARE {
        fs::write(folder.join(name), text).unwrap();
    }
    // The driver alone must compile without a warning, call no library, and use no floating point.
    let script = format!(
        "cp chip/*.[ch] . && cc -std=c99 -pedantic -Wall -Wextra -Werror -ffreestanding -fno-stack-protector -c tapegrad_driver.c && \
         test -z \"$(nm -u tapegrad_driver.o)\" && ! grep -wE 'float|double' tapegrad_driver.c && \
         cc -std=c99 -O1 {defines} -fsanitize=undefined -fno-sanitize-recover learner.c tapegrad_driver.c -o learner"
    );
    assert!(Command::new("sh").args(["-c", &script]).current_dir(folder).status().unwrap().success());
}

/// Asserts that the firmware trains the chip to the same bits as the golden model, which is the chip's arithmetic in
/// software. The learning rate falls linearly, so that each step sets another. Gives the count of saturations.
fn learns_as_golden_does(preset: &str, settings: &str, clocking: Clocking) -> u64 {
    let schedule = format!(
        "train.steps={STEPS} train.schedule=linear train.learning_rate=0.03 train.seed=5 hardware.queue=4"
    );
    let job = job(preset, &[TINY, &schedule, settings]);
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path();
    let generated = generate(job.workload(), &OutputDir::new(folder.join("chip"), "generate")).unwrap();
    let mut program = generated.program.fixed().unwrap().clone();
    write_image(&job, &OutputDir::new(folder, "image"), &mut crate::train::unobserved).unwrap();
    let batches = job.dataset.batches(&job.config.train, 0..STEPS);
    fs::write(folder.join("steps.txt"), steps_as_text(&batches)).unwrap();
    let defines = match program.chip.link() {
        Link::Spi if clocking.tells_clock => format!("-DSPI -DCLOCK_HZ={}", 1e6 * program.chip.clock_mhz),
        Link::Spi => "-DSPI".into(),
        Link::Wishbone => String::new(),
    };
    compile_firmware(folder, &defines);

    // The Verilog is that for the config's clock, whatever clock the simulation gives it.
    let options = Options { design: UnderTest::read(&folder.join("chip")).unwrap(), ..Options::default() };
    program.chip = program.chip.with_clock(clocking.clock_mhz.unwrap_or(program.chip.clock_mhz));
    let mut session = Session::new(&job.config, &job.graph, program.into(), &options).unwrap();
    let Printed { results, saturations } = serve(folder, &mut session);

    let mut golden = Golden::new(&job.graph, &job.config.train);
    golden.load(&job.tensors).unwrap();
    golden.steps(0, &batches[..1]).unwrap();
    let early = import(&folder.join("first-dump.bin"), folder).unwrap();
    assert!(early.checkpoint.step == 1 && early.comparison.is_none(), "{settings}");
    assert!(early.checkpoint.tensors == golden.read().unwrap(), "{settings}");

    golden.steps(1, &batches[1..]).unwrap();
    assert_eq!(saturations, golden.saturations().total, "{settings}");
    let loss = golden.last_example_loss() / batches.concat().last().unwrap().target_count() as f64;
    assert!((results[0] - loss).abs() < 1e-4, "{settings}: {} and {loss}", results[0]);
    assert_eq!(results[1..], golden.logits_at(&[0, 2, 1], 2).unwrap(), "{settings}");
    let last = import(&folder.join("last-dump.bin"), folder).unwrap();
    assert_eq!(last.comparison.map(|comparison| comparison.differences), Some(0), "{settings}");
    assert!(last.checkpoint.tensors == golden.read().unwrap(), "{settings}");
    saturations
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
