//! `setup`, `doctor` and Docker mode, on machines that are made of stand-ins.

use std::{fs, io, os::unix::fs::symlink, process::Command};

use super::stand_in::{clean_metrics, command, with_results, write_program};
use crate::sandbox::{Outcome, Sandbox};

/// It can make an environment only once `apt-get` has run. Pip then installs the stand-in for LibreLane, in the version
/// that was asked for. A script is left to the real Python.
const PYTHON: &str = r#"#!/bin/sh
case $1$2 in
    -c*) [ -f "$FAKE_FLOW/installed" ] && echo 3.11.2 && exit; echo "No module named 'ensurepip'"; exit 1 ;;
    -mvenv) mkdir -p "$4/bin"; cp "$0" "$4/bin/python" ;;
    -mpip) echo "$*" >> "$FAKE_FLOW/calls"; sed "s/^version=.*/version=${4#*==}/" "$FAKE_FLOW/package" > "${0%/*}/librelane"
        chmod +x "${0%/*}/librelane" ;;
    -B*) exec "$FAKE_FLOW/real-python" "$@" ;;
esac
"#;
const APT_GET: &str = "#!/bin/sh\necho \"$*\" >> \"$FAKE_FLOW/installed\"\n";
/// Its container is a file, which no signal reaches.
const DOCKER: &str = r#"#!/bin/sh
cd "$FAKE_FLOW"
case $1 in
    info) if [ -f refusal ]; then cat refusal; exit 1; fi ;;
    run) if [ -p running ]; then echo "$3" > container; echo > running; sleep 60; fi ;;
    ps) if [ -f container ] && [ "$5" = "label=$(cat container)" ]; then echo container; fi ;;
    rm) rm "$3" && echo removed > running ;;
esac
"#;

/// Only stand-ins, and the few programs that they call, are on PATH.
pub fn bare_machine() -> Sandbox {
    let sandbox = with_results(&clean_metrics(), 100);
    let package = sandbox.read("bin/librelane").replacen('\n', "\n# from librelane.__main__ import cli\n", 1);
    fs::remove_file(sandbox.path("bin/librelane")).unwrap();
    write_program(&sandbox, "package", &package);
    write_program(&sandbox, "bin/python3", PYTHON);
    write_program(&sandbox, "bin/apt-get", APT_GET);
    write_program(&sandbox, "bin/id", "#!/bin/sh\necho 0\n");
    for program in ["verilator", "make", "g++", "iverilog", "vvp", "yosys"] {
        write_program(&sandbox, &format!("bin/{program}"), "#!/bin/sh\n");
    }
    for program in ["cat", "chmod", "cp", "env", "ls", "mkdir", "rm", "sed", "sleep", "tr", "wc"] {
        symlink(which::which(program).unwrap(), sandbox.path("bin").join(program)).unwrap();
    }
    symlink(which::which("python3").unwrap(), sandbox.path("real-python")).unwrap();
    sandbox
}

fn on(machine: &Sandbox, line: &str) -> Command {
    let mut command = command(machine, line);
    command.env("PATH", machine.path("bin")).env("TAPEGRAD_CACHE", machine.path("cache"));
    command
}

pub fn run(machine: &Sandbox, line: &str) -> Outcome {
    Outcome::of(&mut on(machine, line))
}

fn machine_with_docker() -> Sandbox {
    let machine = bare_machine();
    write_program(&machine, "bin/docker", DOCKER);
    run(&machine, "setup asic").expect(0);
    machine
}

#[test]
fn setup_installs_python_s_venv_and_the_pinned_package_which_then_runs_in_docker() {
    let machine = bare_machine();
    assert!(run(&machine, "setup asic").expect(3).stderr.contains("needs Docker"));
    assert!(machine.read("installed").ends_with("python3-venv\n"));
    assert_eq!(
        machine.read("calls"),
        "-m pip install librelane==3.0.14\n-m pip install librelane==3.1.0.dev4\n"
    );

    write_program(&machine, "bin/docker", DOCKER);
    run(&machine, "setup asic").expect(0);
    run(&machine, "synth tinytapeout-small").expect(0);
    assert!(machine.read("calls").contains("--docker-no-tty --dockerized --pdk sky130A"));
    assert_eq!(machine.read("calls").matches("pip install librelane").count(), 2);
}

#[test]
fn each_process_gets_a_librelane_that_knows_its_pdk() {
    let machine = machine_with_docker();
    // The user's own is used where it will do.
    write_program(&machine, "bin/librelane", &machine.read("package").replace("=3.0.14", "=3.0.3"));
    write_program(&machine, "bin/openroad", "#!/bin/sh\n");
    for (arguments, version) in [
        ("tinytapeout-small", "3.0.3"),
        ("tinytapeout-ihp --set tapeout.process=ihp-sg13g2", "3.0.3"),
        ("tinytapeout-ihp", "3.1.0.dev4"),
    ] {
        let synthesis = run(&machine, &format!("synth {arguments} --json")).expect(0).json();
        assert_eq!(synthesis["librelane_version"], version);
        assert_eq!(machine.read("calls").contains("--dockerized"), version != "3.0.3");
    }
    let doctor = run(&machine, "doctor").expect(0).stdout;
    assert!(doctor.contains("librelane (ihp-sg13cmos5l) LibreLane v3.1.0.dev4"), "{doctor}");

    // With the PDK at hand, the user's own also serves where the installed one cannot run, or there is none.
    machine.write("pdk/ihp-sg13cmos5l/SOURCES", "");
    // Each run has a folder of its own, since a finished one would be kept with its version.
    let version_with_pdk = |folder: &str| {
        let mut synth = on(&machine, &format!("synth tinytapeout-ihp --json --out {folder}"));
        let outcome = Outcome::of(synth.env("PDK_ROOT", "pdk")).expect(0);
        let version = outcome.json()["librelane_version"].clone();
        assert_eq!(
            outcome.stderr.contains("in place of a newer one"),
            version == "3.0.3",
            "{}",
            outcome.stderr
        );
        version
    };
    assert_eq!(version_with_pdk("with-docker"), "3.1.0.dev4");
    fs::remove_file(machine.path("bin/docker")).unwrap();
    assert!(run(&machine, "synth tinytapeout-ihp").expect(3).stderr.contains("needs Docker"));
    assert_eq!(version_with_pdk("without-docker"), "3.0.3");

    fs::remove_dir_all(machine.path("cache")).unwrap();
    let refusal = run(&machine, "synth tinytapeout-ihp").expect(3).stderr;
    assert!(refusal.contains("needs 3.1 or newer") && refusal.contains("`tapegrad setup asic`"), "{refusal}");
    assert_eq!(version_with_pdk("own-alone"), "3.0.3");
}

#[test]
fn setup_fetches_the_pinned_support_tools_of_each_process_once() {
    let machine = bare_machine();
    write_program(&machine, "bin/docker", DOCKER);
    write_program(
        &machine,
        "bin/git",
        "#!/bin/sh\nif [ $1 = fetch ]; then echo $5 >> \"$FAKE_FLOW/fetched\"; fi\n",
    );
    for _ in 0..2 {
        Outcome::of(on(&machine, "setup asic").env_remove("TT_SUPPORT_TOOLS")).expect(0);
    }
    // The second is for CMOS5L. Its older commits have no template of 8x4 tiles, and refuse the macros' layers.
    assert_eq!(
        Vec::from_iter(machine.read("fetched").lines().map(|commit| &commit[..7])),
        ["dfa73d6", "2278ea8"]
    );
}

#[test]
fn ihp_s_cell_models_need_icarus_13_which_is_asked_for_before_the_layout() {
    let machine = machine_with_docker();
    write_program(&machine, "bin/iverilog", "#!/bin/sh\necho 'Icarus Verilog version 12.0 (stable)'\n");
    let refusal = run(&machine, "harden tinytapeout-ihp").expect(3).stderr;
    assert!(refusal.contains("needs 13.0 or newer") && !machine.read("calls").contains("--pdk"), "{refusal}");
    let setup = run(&machine, "setup asic").expect(0);
    assert_eq!(setup.stdout, "The layout tools are installed for Sky130.\n");
    assert!(setup.stderr.contains("for IHP SG13G2: could not install iverilog"), "{}", setup.stderr);

    write_program(&machine, "bin/micromamba", "#!/bin/sh\necho \"$9\" > \"$FAKE_FLOW/from-conda\"\n");
    run(&machine, "setup asic").expect(0);
    assert_eq!(machine.read("from-conda"), "iverilog=13.0\n");
}

#[test]
fn a_docker_that_cannot_run_containers_gets_advice_unless_podman_can() {
    let machine = machine_with_docker();
    for (refusal, advice) in [
        ("permission denied while trying to connect to the Docker daemon socket", "usermod -aG docker"),
        ("Cannot connect to the Docker daemon. Is the docker daemon running?", "systemctl start docker"),
    ] {
        machine.write("refusal", refusal);
        for line in ["setup asic", "synth tinytapeout-small"] {
            assert!(run(&machine, line).expect(3).stderr.contains(advice), "{line}");
        }
        assert!(run(&machine, "doctor").expect(0).stdout.contains(advice));
    }
    write_program(&machine, "bin/podman", "#!/bin/sh\necho \"$1\" >> \"$FAKE_FLOW/podman\"\n");
    run(&machine, "synth tinytapeout-small").expect(0);
    assert!(machine.read("podman").contains("run"));
}

#[test]
fn the_container_ends_when_tapegrad_is_interrupted_or_killed() {
    let machine = machine_with_docker();
    assert!(Command::new("mkfifo").arg(machine.path("running")).status().unwrap().success());
    let next_news = || io::read_to_string(fs::File::open(machine.path("running")).unwrap()).unwrap();
    for signal in ["TERM", "KILL"] {
        let mut synth = on(&machine, "synth tinytapeout-small").spawn().unwrap();
        next_news();
        assert!(machine.read("container").starts_with("tapegrad="));
        Outcome::of(Command::new("sh").args(["-c", &format!("kill -{signal} {}", synth.id())])).expect(0);
        synth.wait().unwrap();
        assert_eq!(next_news(), "removed\n");
        assert!(!machine.path("container").exists());
    }
}

#[test]
fn a_tool_that_is_too_old_counts_as_missing_until_setup_installs_a_newer_one() {
    for (program, old, new) in [
        ("verilator", "Verilator 4.038 2020-07-11", "Verilator 5.052"),
        ("iverilog", "Icarus Verilog version 10.3 (stable)", "Icarus Verilog version 12.0"),
        ("yosys", "Yosys 0.9 (git sha1 1979e0b)", "Yosys 0.69"),
    ] {
        let machine = bare_machine();
        write_program(&machine, &format!("bin/{program}"), &format!("#!/bin/sh\necho '{old}'\n"));
        let doctor = run(&machine, "doctor").expect(if program == "verilator" { 3 } else { 0 }).stdout;
        let finding = doctor.lines().find(|line| line.starts_with(&format!("missing  {program}"))).unwrap();
        assert!(finding.contains("is too old") && finding.contains("`tapegrad setup sim`"), "{finding}");
        // apt has nothing newer.
        let refusal = run(&machine, "setup sim").expect(3).stderr;
        assert!(refusal.contains("Put micromamba on PATH") && !refusal.contains("sudo apt-get"), "{refusal}");

        write_program(&machine, "newer", &format!("#!/bin/sh\necho '{new}'\n"));
        let micromamba = "#!/bin/sh\nmkdir -p \"$8/bin\"; cp \"$FAKE_FLOW/newer\" \"$8/bin/$9\"\n";
        write_program(&machine, "bin/micromamba", micromamba);
        run(&machine, "setup sim").expect(0);
        assert!(run(&machine, "doctor").expect(0).stdout.contains(new));
    }
}
