//! The C driver that `generate` writes, on the simulated port of each kind of chip.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
};

use super::lock_step::{TINY, job};
use crate::{
    engine::{Engine, Golden},
    files::OutputDir,
    host::generate,
    isa::Link,
    sim::{Commands, Dram, Options, Session},
    train::write_image,
};

const STEPS: u64 = 5;

/// Serves the accesses of tests/board/learner.c, and gives its results.
fn serve(folder: &Path, session: &mut Session) -> Vec<f64> {
    let mut learner = Command::new(folder.join("learner"));
    let mut learner =
        learner.current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut commands, mut results) = (Commands::default(), Vec::new());
    commands.reset();
    for line in BufReader::new(learner.stdout.take().unwrap()).lines().map(Result::unwrap) {
        let words = Vec::from_iter(line.split(' '));
        let number = |place: usize| words[place].parse::<i64>().unwrap() as u32;
        match words[0] {
            "write" => _ = commands.write(number(1), number(2)),
            "store" => _ = commands.load(number(1) as usize, &[number(2) as u8]),
            "pause" => _ = commands.idle(8000),
            "result" => results.push(f64::from(number(1) as i32) / 65536.0),
            ask => {
                if ask == "read" {
                    commands.read(number(1))
                } else {
                    commands.peek(number(1))
                };
                let answer = session.exchange(&mut std::mem::take(&mut commands)).unwrap()[0];
                writeln!(learner.stdin.as_ref().unwrap(), "{}", answer.bits).unwrap();
            }
        }
    }
    assert!(learner.wait().unwrap().success());
    results
}

/// The rate falls in a line, so that each step sets another.
fn learns_as_golden_does(preset: &str, settings: &str) {
    let schedule = format!(
        "train.steps={STEPS} train.schedule=linear train.learning_rate=0.03 train.seed=5 hardware.queue=4"
    );
    let (job, folder) = (job(preset, &[TINY, &schedule, settings]), tempfile::tempdir().unwrap());
    let (out, train) = (OutputDir::new(folder.path(), "image"), &job.config.train);
    let program =
        generate(job.workload(), &OutputDir::new(folder.path().join("chip"), "generate")).unwrap().program;
    write_image(&job, &out, |_| ()).unwrap();
    let (mut golden, mut steps) = (Golden::new(&job.graph, train), String::new());
    golden.load(&job.tensors).unwrap();
    let batches = job.dataset.batches(train, 0..STEPS);
    for (step, batch) in (0..).zip(&batches) {
        golden.step(step, batch).unwrap();
        steps += &format!("{} {}\n", 3 * (STEPS - step), 100 * STEPS);
        for example in batch {
            steps += &format!("{}\n", example.tokens.len());
            let pairs = example.tokens.iter().zip(&example.targets);
            steps.extend(pairs.map(|(token, target)| format!("{token} {}\n", target.map_or(-1, i64::from))));
        }
    }
    fs::write(folder.path().join("steps.txt"), steps).unwrap();
    fs::write(folder.path().join("learner.c"), include_str!("../../../tests/board/learner.c")).unwrap();
    let kind = match program.chip.link() {
        Link::Spi => "-DSPI".into(),
        Link::Wishbone if program.chip.machine().has_scratchpad() => format!("-DBASE={}", Dram::BASE),
        Link::Wishbone => String::new(),
    };
    // The driver alone may call no library.
    let script = format!(
        "cp chip/*.[ch] . && cc -std=c99 -pedantic -Wall -Wextra -Werror -ffreestanding -fno-stack-protector -c tapegrad_driver.c && \
         test -z \"$(nm -u tapegrad_driver.o)\" && ! grep -wE 'float|double' tapegrad_driver.c && \
         cc -std=c99 {kind} -fsanitize=undefined -fno-sanitize-recover learner.c tapegrad_driver.c -o learner"
    );
    assert!(Command::new("sh").args(["-c", &script]).current_dir(folder.path()).status().unwrap().success());

    let mut session = Session::new(&job.config, &job.graph, program, &Options::default()).unwrap();
    let results = serve(folder.path(), &mut session);
    let loss = golden.last_example_loss() / batches.concat().last().unwrap().target_count() as f64;
    assert!((results[0] - loss).abs() < 1e-4, "{settings}: {} and {loss}", results[0]);
    assert_eq!(results[1..], golden.logits_at(&[0, 2, 1], 2).unwrap(), "{settings}");
    let trained = golden.read().unwrap();
    for id in job.graph.persistent() {
        let tensor = &job.graph[id];
        let expected = trained[&tensor.name].iter().map(|value| Some(tensor.quantize(value)));
        assert_eq!(session.units(id).unwrap(), Vec::from_iter(expected), "{settings}: {}", tensor.name);
    }
}

#[test]
fn with_on_chip_ram_it_trains_with_every_optimizer() {
    let chip =
        "hardware.multipliers=2 hardware.adam=true hardware.memory_bytes=20000 hardware.instructions=400";
    for settings in [
        "train.optimizer=sgd train.reduction=mean train.batch=2",
        "train.optimizer=momentum model.kind=encoder train.weight_decay=0.5",
        "train.optimizer=adam train.reduction=mean train.batch=3 train.weight_decay=0.5",
    ] {
        learns_as_golden_does("microgpt", &format!("{chip} {settings}"));
    }
}

#[test]
fn on_axi_it_trains_in_the_systems_memory() {
    learns_as_golden_does(
        "microgpt",
        "hardware.memory=axi hardware.multipliers=4 hardware.scratchpad_bytes=2112",
    );
}

#[test]
fn over_spi_it_starts_the_psram_and_trains() {
    learns_as_golden_does("tinytapeout-small", "");
}

#[test]
fn over_spi_it_trains_in_ram_macros() {
    learns_as_golden_does("tinytapeout-ihp", "");
}
