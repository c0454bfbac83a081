//! KLayout's DRC and the precheck in `harden`. tapegrad's own scripts run for real, on stand-ins for the two tools.

use std::fs;

use serde_json::{Value, json};

use super::{
    setup,
    stand_in::{HARDEN, command, write_program},
};
use crate::sandbox::{Outcome, Sandbox};

/// As the real one does, it exits with 0 whatever it finds. A file named like a run of the deck, such as `beol`, has
/// the items of that run's report. A file named `stop` makes that run end early, with an empty report.
const KLAYOUT: &str = r#"#!/bin/sh
if [ "$1" = -v ]; then echo KLayout 0.30.4; exit; fi
cd "$FAKE_FLOW"
run=${5%=true}
echo "$run" >> decks
echo "<report-database><items>$(cat "$run" 2> /dev/null)</items></report-database>" > "${9#report=}"
if [ "$run" != "$(cat stop 2> /dev/null)" ]; then echo release 2025.10.29; fi
"#;
/// Its one image has the stand-in for KLayout.
const DOCKER: &str = r#"#!/bin/sh
case "$*" in *librelane:3.0.14\ klayout*) ;; *) exit ;; esac
while [ "$1" != klayout ]; do shift; done
shift
exec "$FAKE_FLOW/image/klayout" "$@"
"#;
const VIOLATION: &str = "<item><category>'m1.2'</category><cell>tt_um_tapegrad</cell><values>\
                         <value>edge-pair: (1,2;3,2)|(3,2.1;1,2.1)</value></values></item>";

/// A machine on which `setup asic` has run, with KLayout at this path.
fn machine_with(klayout: &str) -> Sandbox {
    let machine = setup::bare_machine();
    write_program(&machine, klayout, KLAYOUT);
    write_program(&machine, "bin/magic", "#!/bin/sh\n");
    write_program(&machine, "bin/docker", DOCKER);
    machine.write("support-tools/precheck/precheck.py", include_str!("precheck.py"));
    setup::run(&machine, "setup asic").expect(0);
    machine
}

/// Runs `harden`, with the real PATH after the stand-ins.
fn harden(machine: &Sandbox) -> Outcome {
    machine.write("decks", "");
    Outcome::of(command(machine, HARDEN).env("TAPEGRAD_CACHE", machine.path("cache")))
}

fn lists_as_not_run(result: &Value, check: &str) -> bool {
    result["not_run"].as_array().unwrap().contains(&json!(check))
}

#[test]
fn a_violation_fails_the_layout_although_klayout_in_its_container_exits_with_zero() {
    let machine = machine_with("image/klayout");
    machine.write("beol", VIOLATION.repeat(2));
    let result = harden(&machine).expect(1).json();
    assert_eq!(result["failures"][0], "KLayout DRC: 2 violations, of m1.2");
    assert_eq!([&result["klayout_drc_errors"], &result["drc_errors"]], [2, 2]);
    assert_eq!([&result["precheck"]["KLayout feol"], &result["precheck"]["KLayout beol"]], [true, false]);
    let (_, list) = result["failures"][1].as_str().unwrap().split_once("see ").unwrap();
    assert!(machine.read(list).starts_with("m1.2 in tt_um_tapegrad, from (1.0, 2.0) to (3.0, 2.1)\n"));
}

#[test]
fn a_deck_that_stops_early_has_no_count_and_only_what_is_missing_runs_again() {
    let machine = machine_with("bin/klayout");
    // This LibreLane has its tools beside it, and needs no container.
    write_program(&machine, "bin/librelane", include_str!("librelane.sh"));
    machine.write("stop", "beol");
    let stopped = harden(&machine).expect(1).json();
    assert_eq!(stopped["failures"][0], "KLayout DRC: did not finish");
    assert!(stopped["klayout_drc_errors"].is_null() && lists_as_not_run(&stopped, "KLayout DRC"));

    fs::remove_file(machine.path("stop")).unwrap();
    machine.write("zero_area", "");
    let refused = harden(&machine).expect(1).json();
    assert_eq!(machine.read("decks"), "beol\n");
    assert_eq!(
        refused["failures"],
        json!(["Tiny Tapeout's precheck: KLayout zero_area: Klayout zero_area failed"])
    );
    assert!(refused["klayout_drc_errors"] == 0 && !lists_as_not_run(&refused, "Tiny Tapeout's precheck"));

    // The layout now passes, and goes on to the training, where the stand-in for Verilator builds nothing.
    fs::remove_file(machine.path("zero_area")).unwrap();
    let says_it_runs = || {
        let stderr = harden(&machine).stderr;
        assert!(stderr.contains("on the netlist, in Verilator"), "{stderr}");
        stderr.contains("Running Tiny Tapeout's precheck")
    };
    assert_eq!([says_it_runs(), says_it_runs()], [true, false]);
    machine.write("chip.def", format!("\n{}", machine.read("chip.def")));
    assert!(says_it_runs() && machine.read("decks") == "feol\nbeol\noffgrid\n");
}
