//! Interruptions, kills, full disks and files in the way.

use std::{
    collections::BTreeSet,
    fs,
    io::{BufRead, BufReader, Read},
    os::unix::fs::PermissionsExt,
    process::{Child, ChildStderr, Command, Stdio},
};

use crate::sandbox::{Outcome, Sandbox};

/// Starts `command`, and returns once it has printed a line with `cue` in it.
fn run_until(command: &mut Command, cue: &str) -> (Child, BufReader<ChildStderr>) {
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap());
    assert!(stderr.by_ref().lines().any(|line| line.unwrap().contains(cue)), "it never said {cue:?}");
    (child, stderr)
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

/// A limit on the size of files fails a write part of the way through, as a full disk does.
fn on_full_disk(sandbox: &Sandbox, line: &str) -> Outcome {
    let mut limited = Command::new("sh");
    limited.args([
        "-c",
        &format!("trap '' XFSZ; ulimit -f 16; exec \"$0\" {line}"),
        env!("CARGO_BIN_EXE_tapegrad"),
    ]);
    Outcome::of(limited.current_dir(sandbox.path(""))).expect(2)
}

#[test]
fn an_interrupted_and_continued_run_equals_an_uninterrupted_one() {
    // A long warm-up makes the rate follow the step, wherever the run is to end.
    let adam = "--set train.optimizer=adam --set train.batch=2 --set train.schedule=constant --set train.warmup_steps=1e4";
    // Automatic points would follow from `train.steps`, which differs between these runs.
    let formats = "--set numerics.weights=Q4.12 --set numerics.activations=Q6.10 --set numerics.gradients=Q6.10 \
                   --set numerics.weight_gradients=Q11.13 --set numerics.momentum=Q13.11 \
                   --set numerics.variance=Q20.12";
    let runs = [
        ("encoder --engine golden", "INT"),
        ("microgpt --engine float", "TERM"),
        ("microgpt --engine golden", "HUP"),
    ];
    for (run, name) in runs {
        let sandbox = Sandbox::new();
        let train = |steps: u64, out: &str| {
            format!("train {run} {adam} {formats} --set train.steps={steps} --out {out}")
        };
        let (mut child, stderr) = run_until(&mut sandbox.command(&train(1_000_000_000, "parts")), "step ");
        signal(&child, name);
        assert!(std::io::read_to_string(stderr).unwrap().contains("--from parts/model.safetensors"));
        assert_eq!(child.wait().unwrap().code(), Some(130));

        let column = |out: &str, index: usize| -> Vec<u64> {
            let log = sandbox.read(&format!("{out}/log.csv"));
            log.lines().skip(1).map(|row| row.split(',').nth(index).unwrap().parse().unwrap()).collect()
        };
        let steps = column("parts", 0).last().unwrap() + 33;
        assert_eq!(sandbox.json(&train(steps, "parts --from parts/model.safetensors"))["steps"], 33);
        let whole = sandbox.json(&train(steps, "whole"));
        let bytes = |path: &str| fs::read(sandbox.path(path)).unwrap();
        assert!(bytes("whole/model.safetensors") == bytes("parts/model.safetensors"), "{run}");
        assert_eq!(whole["tokens"], column("parts", 3).iter().sum::<u64>());
    }
}

#[test]
fn an_interrupted_run_keeps_its_automatic_points() {
    let sandbox = Sandbox::new();
    let train = "train microgpt --engine golden --set numerics.bits=8 --set train.steps=30000 --out";
    let (mut child, _stderr) = run_until(&mut sandbox.command(&format!("{train} parts")), "  loss ");
    signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert!(sandbox.json(&format!("{train} parts --from parts"))["first_step"].as_u64() > Some(0));
    sandbox.run(&format!("{train} whole")).expect(0);
    let bytes = |path: &str| fs::read(sandbox.path(path)).unwrap();
    assert!(bytes("whole/model.safetensors") == bytes("parts/model.safetensors"));
}

#[test]
fn long_scoring_shows_its_progress_and_stops_with_the_checkpoint_kept() {
    let sandbox = Sandbox::new();
    sandbox.write("text.txt", "the quick brown fox jumps over the lazy dog\n".repeat(500_000));
    let train =
        "train shakespeare --engine float --data text.txt --set train.steps=1 --set train.batch=1 --out run";
    let (mut child, stderr) = run_until(&mut sandbox.command(train), "scored ");
    signal(&child, "INT");
    assert!(
        std::io::read_to_string(stderr).unwrap().contains("The trained model is in run/model.safetensors")
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
    sandbox.run("sample run --count 1").expect(0);
}

#[test]
fn a_run_of_hours_says_so_first_and_a_kill_spares_the_last_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.run("train microgpt --engine golden --set train.steps=2").expect(0);
    let before = sandbox.run("sample build/microgpt").expect(0).stdout;
    let (mut child, _stderr) =
        run_until(&mut sandbox.command("train microgpt --engine golden --set train.steps=1e9"), "hours");
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(sandbox.run("sample build/microgpt").expect(0).stdout, before);
}

#[test]
fn a_full_disk_is_refused_before_the_first_step_and_keeps_the_old_checkpoint() {
    let sandbox = Sandbox::new();
    let train = "train microgpt --engine golden --out run --set train.steps=";
    sandbox.run(&format!("{train}1")).expect(0);
    let state = || {
        (
            fs::read(sandbox.path("run/model.safetensors")).unwrap(),
            fs::read_dir(sandbox.path("run")).unwrap().count(),
        )
    };
    let before = state();
    for flags in ["--from run", ""] {
        let stderr = on_full_disk(&sandbox, &format!("{train}2 {flags}")).stderr;
        assert!(stderr.contains("run has no room for") && !stderr.contains("step 2/"), "{stderr}");
        assert!(state() == before);
    }
    sandbox.run(&format!("{train}2")).expect(0);
}

#[test]
fn a_model_that_its_folder_cannot_take_at_the_end_is_saved_elsewhere() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("temporary")).unwrap();
    let mut command = sandbox.command("train microgpt --engine float --set train.steps=1e9 --out run");
    let (mut child, stderr) = run_until(command.env("TMPDIR", sandbox.path("temporary")), "step ");
    sandbox.write("run/model.safetensors", "the user's");
    signal(&child, "INT");
    let message = std::io::read_to_string(stderr).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(2));
    let folder = fs::read_dir(sandbox.path("temporary")).unwrap().next().unwrap().unwrap().file_name();
    let rescued = format!("temporary/{}/model.safetensors", folder.display());
    assert!(message.contains(&rescued), "{message}");
    sandbox.run(&format!("sample {rescued} --count 1")).expect(0);
    assert_eq!(sandbox.read("run/model.safetensors"), "the user's");
}

#[test]
fn a_model_beyond_the_memory_limit_is_refused_with_what_it_needs() {
    let line = "train microgpt --engine golden --set model.width=2016 --set model.mlp_width=8064 --set model.layers=4";
    let sandbox = Sandbox::new();
    let mut limited = Command::new("sh");
    limited.args(["-c", &format!("ulimit -v 3000000; exec \"$0\" {line}"), env!("CARGO_BIN_EXE_tapegrad")]);
    let stderr = Outcome::of(limited.current_dir(sandbox.path(""))).expect(2).stderr;
    assert!(
        stderr.contains("training this model needs about") && stderr.contains("GiB of memory"),
        "{stderr}"
    );
}

#[test]
fn a_file_of_the_users_in_out_stops_the_run_before_it_trains() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/log.csv", "precious");
    for out in ["mine", "mine/log.csv"] {
        let outcome = sandbox.run(&format!("train microgpt --out {out}")).expect(2);
        assert!(outcome.stderr.starts_with("error: mine/log.csv is"), "{}", outcome.stderr);
    }
    assert_eq!(sandbox.read("mine/log.csv"), "precious");
    assert_eq!(fs::read_dir(sandbox.path("mine")).unwrap().count(), 1);
}

#[test]
fn a_kill_takes_a_running_tool_and_its_children_along() {
    let sandbox = Sandbox::new();
    assert!(Command::new("mkfifo").arg(sandbox.path("alive")).status().unwrap().success());
    sandbox.write("bin/verilator", "#!/bin/sh\nexec 3>alive\n(sleep 20; echo survived >&3) &\nwait\n");
    fs::set_permissions(sandbox.path("bin/verilator"), fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    let mut child = sandbox.command("doctor").env("PATH", path).spawn().unwrap();
    // Opening waits for the tool to start, and reading for the last of its processes to end.
    let alive = fs::File::open(sandbox.path("alive")).unwrap();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(std::io::read_to_string(alive).unwrap(), "");
}

#[test]
fn a_full_disk_leaves_a_generated_chip_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.run("generate microgpt --out chip").expect(0);
    let state = || {
        let files = fs::read_dir(sandbox.path("chip/rtl")).unwrap().map(|file| file.unwrap().path());
        files.map(|path| (fs::read(&path).unwrap(), path)).collect::<BTreeSet<_>>()
    };
    let before = state();
    let outcome = on_full_disk(&sandbox, "generate microgpt --set hardware.multipliers=4 --out chip");
    assert!(outcome.stderr.contains("cannot write"), "{}", outcome.stderr);
    assert!(state() == before);
}

#[test]
fn training_in_place_never_loses_the_checkpoint_that_it_started_from() {
    let sandbox = Sandbox::new();
    let bytes = |name: &str| fs::read(sandbox.path(&format!("run/{name}.safetensors"))).unwrap();
    let train = "train microgpt --engine float --out run --set train.steps=";
    sandbox.run(&format!("{train}5")).expect(0);
    for copy in ["before-fine-tuning", "before-fine-tuning-2"] {
        let original = bytes("model");
        sandbox.run(&format!("{train}5 --from run")).expect(0);
        assert!(bytes(copy) == original && bytes("model") != original);
    }
    let last = bytes("model");
    let outcome = sandbox.run(&format!("{train}3000 --from run --set train.learning_rate=16")).expect(1);
    assert!(outcome.stderr.contains("training diverged"), "{}", outcome.stderr);
    assert!(bytes("model") == last);
}
