//! What keeps results whole: the lock on a folder, the checksum, and errors that name a full disk.

use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn a_folder_that_a_run_is_at_work_in_is_refused_until_that_run_ends() {
    let sandbox = Sandbox::new();
    let mut first = sandbox.command("train microgpt --engine golden --set train.steps=1e9 --out run");
    let mut first = first.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(first.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("Training")));
    std::os::unix::fs::symlink("run", sandbox.path("link")).unwrap();
    let others = [
        "train microgpt --engine golden --set train.steps=1 --out run",
        "generate microgpt --out link",
        "sweep microgpt --set train.steps=1 --out ./run/",
    ];
    let outcomes = others.map(|line| sandbox.run(line));
    first.kill().unwrap();
    first.wait().unwrap();
    for outcome in outcomes {
        assert!(outcome.expect(2).stderr.contains("another run is at work in"));
    }
    others.into_iter().for_each(|line| drop(sandbox.run(line).expect(0)));
}

#[test]
fn a_checkpoint_whose_end_is_zeroed_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("few.txt", "emma\nolivia\n");
    sandbox.run("train gpt2-mini --engine golden --set train.steps=1 --out run").expect(0);
    let mut bytes = fs::read(sandbox.path("run/model.safetensors")).unwrap();
    bytes.iter_mut().rev().take(8192).for_each(|byte| *byte = 0);
    sandbox.write("run/model.safetensors", bytes);
    for line in ["eval run --data few.txt", "sample run", "export run", "train gpt2-mini --from run"] {
        assert!(sandbox.run(line).expect(2).stderr.contains("do not match its checksum"), "{line}");
    }
}

/// A limit on the size of files fails a write as a full disk does: first ours, and then a compiler's.
#[test]
fn a_full_disk_under_the_cache_is_named() {
    let (sandbox, cache) = (Sandbox::new(), tempfile::tempdir().unwrap());
    for blocks in [4, 100] {
        let script = format!("trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" diff microgpt");
        let mut limited = Command::new("sh");
        limited.args(["-c", &script, env!("CARGO_BIN_EXE_tapegrad")]).env("TAPEGRAD_CACHE", cache.path());
        let Outcome { status, stderr, .. } = Outcome::of(limited.current_dir(sandbox.path("")));
        assert_ne!(status, Some(0));
        assert!(stderr.contains(&format!("cannot write in {}", cache.path().display())), "{stderr}");
    }
}
