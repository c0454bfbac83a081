//! `diff`, and the `rtl` engine.

use std::{
    fs,
    process::{Command, Stdio},
    thread,
};

use crate::sandbox::{Outcome, Sandbox};

const TINY: &str = "microgpt --set model.context=4 --set model.width=4 --set model.heads=2 --set model.mlp_width=5 \
    --set hardware.multipliers=2 --set hardware.queue=4";

/// A sandbox with the tiny chip's Verilog in `chip/rtl`, one piece of which is replaced.
fn with_broken_chip(unit: &str, right: &str, wrong: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run(&format!("generate {TINY} --out chip")).expect(0);
    let file = format!("chip/rtl/tapegrad_{unit}.v");
    assert!(sandbox.read(&file).contains(right));
    sandbox.write(&file, sandbox.read(&file).replace(right, wrong));
    sandbox
}

#[test]
fn a_broken_multiplier_is_named_by_step_op_tensor_and_element() {
    let sandbox = with_broken_chip("vector_mac", "factor_a * factor_b", "factor_a * factor_a");
    let outcome = sandbox.run(&format!("diff {TINY} --rtl chip/rtl --wave bad.vcd --json")).expect(1);
    let report = outcome.json();
    assert_eq!((&report["bit_exact"], &report["step"]), (&false.into(), &0.into()));
    assert!(report["index"].is_u64() && report["cycle"].is_u64() && report["op"].is_string());
    assert!(report["actual"].is_i64() && report["expected"] != report["actual"]);
    assert!(outcome.stderr.contains(&format!("tensor    {}[", report["tensor"].as_str().unwrap())));
    assert!(sandbox.read("bad.vcd").contains("factor_a"));
}

#[test]
fn a_chip_that_hangs_fails_at_the_cycle_limit() {
    let sandbox = with_broken_chip("walker", "assign accept = ", "assign accept = 1'b0 & ");
    let outcome = sandbox.run(&format!("diff {TINY} --rtl chip --simulator icarus --steps 1")).expect(1);
    assert!(outcome.stderr.contains("the chip hangs"), "{}", outcome.stderr);
}

#[test]
fn a_loop_that_takes_no_time_is_a_hang_in_either_simulator() {
    let endless = "integer turns; always @(posedge clk) if (accept) \
        for (turns = 0; turns < 2; turns = turns & 0) $write(\".\"); endmodule";
    let at_power_up = "reg stuck = 1; initial while (stuck !== 0) stuck = 1; endmodule";
    let ring = "reg ring = 0; always @(ring or accept) if (accept) ring <= !ring; endmodule";
    thread::scope(|scope| {
        for (simulator, verilog) in
            [("verilator", endless), ("verilator", ring), ("icarus", at_power_up), ("icarus", ring)]
        {
            scope.spawn(move || {
                let sandbox = with_broken_chip("walker", "endmodule", verilog);
                let line = format!(
                    "diff {TINY} --rtl chip --simulator {simulator} --steps 1 --wave loop.vcd --json"
                );
                let report = sandbox.run(&line).expect(1).json();
                let failure = report["failure"].as_str().unwrap();
                assert!(
                    failure.starts_with("the chip hangs") && failure.contains("no simulated time"),
                    "{failure}"
                );
                assert!(verilog == at_power_up || sandbox.read("loop.vcd").contains("$enddefinitions"));
            });
        }
    });
}

#[test]
fn a_psram_chip_trains_at_its_highest_and_its_lowest_clock_and_no_further() {
    let sandbox = Sandbox::new();
    let tiny =
        "--set model.context=8 --set model.width=8 --set model.heads=1 --set model.mlp_width=8 --steps 1";
    for (preset, whole_bursts) in [("tinytapeout-small", 20.0), ("tinytapeout", 37.0)] {
        let line = |mhz: f64| format!("diff {preset} {tiny} --set hardware.clock_mhz={mhz}");
        let [highest, lowest_whole, lowest] = [60.0, whole_bursts, 9.0].map(|mhz| sandbox.json(&line(mhz)));
        assert!([&highest, &lowest_whole, &lowest].iter().all(|run| run["bit_exact"] == true));
        assert!(lowest_whole["cycles"] == highest["cycles"] && lowest["cycles"] != highest["cycles"]);
        [60.1, 8.9].into_iter().for_each(|beyond| _ = sandbox.run(&line(beyond)).expect(2));
    }
}

#[test]
fn a_register_without_its_reset_shows_in_icarus() {
    let sandbox = with_broken_chip("walker", "in_flight <= 3'd0;", "");
    sandbox.run(&format!("diff {TINY} --rtl chip --simulator icarus")).expect(1);
}

#[test]
fn verilog_that_does_not_compile_is_the_tools_complaint() {
    let sandbox = with_broken_chip("walker", "endmodule", "");
    let outcome = sandbox.run(&format!("diff {TINY} --rtl chip")).expect(3);
    assert!(outcome.stderr.contains("verilator failed"), "{}", outcome.stderr);
}

#[test]
fn a_passing_run_writes_a_waveform_but_not_over_another_file() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.txt", "mine");
    let line = format!("diff {TINY} --simulator icarus --steps 1");
    sandbox.run(&format!("{line} --wave notes.txt")).expect(2);
    sandbox.run(&format!("{line} --rtl .")).expect(2);
    assert_eq!(sandbox.read("notes.txt"), "mine");
    for _ in 0..2 {
        assert_eq!(sandbox.json(&format!("{line} --wave waves/good.vcd"))["bit_exact"], true);
    }
    assert!(sandbox.read("waves/good.vcd").contains("$enddefinitions"));
}

#[test]
fn two_runs_at_once_from_an_empty_cache_train_and_sample_as_the_golden_model_does() {
    let sandbox = Sandbox::new();
    let train = format!("train {TINY} --set train.steps=70");
    let in_own_cache = |line: &str| {
        let mut command = sandbox.command(&format!("{line} --json"));
        command.env("TAPEGRAD_CACHE", sandbox.path("cache")).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    };
    let runs = ["one", "two"].map(|out| in_own_cache(&format!("{train} --out {out}")).spawn().unwrap());
    let golden = sandbox.json(&format!("{train} --engine golden"));
    for run in runs {
        let report = Outcome::from(run.wait_with_output().unwrap()).expect(0).json();
        assert_eq!((&report["engine"], &report["bit_exact"]), (&"rtl".into(), &true.into()));
        assert_eq!(report["weights_sha256"], golden["weights_sha256"]);
        let profile = sandbox.read("one/profile.csv");
        let cycles =
            profile.lines().skip(1).map(|row| row.split(',').nth(1).unwrap().parse::<u64>().unwrap());
        assert_eq!(report["cycles"], cycles.sum::<u64>());
    }
    let builds = fs::read_dir(sandbox.path("cache/simulations")).unwrap();
    assert_eq!(builds.filter(|entry| entry.as_ref().unwrap().path().is_dir()).count(), 1);

    let on_chip = Outcome::of(&mut in_own_cache("sample one --engine rtl")).expect(0).json();
    assert_eq!(on_chip["samples"], sandbox.json("sample one")["samples"]);
}

#[test]
fn a_missing_simulator_is_status_3_with_the_command_that_installs_it() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&format!("diff {TINY}"));
    let outcome = Outcome::of(command.env("PATH", "").env("TAPEGRAD_CACHE", sandbox.path("cache"))).expect(3);
    assert!(outcome.stderr.contains("tapegrad setup sim"), "{}", outcome.stderr);
}

#[test]
fn coverage_shows_that_training_takes_a_sequencers_branches_but_not_a_whole_table() {
    let report = Sandbox::new().json(&format!("diff {TINY} --coverage"));
    let share = |unit: &str| {
        let coverage = &report["coverage"][format!("tapegrad_{unit}.v")];
        coverage["reached"].as_f64().unwrap() / coverage["points"].as_f64().unwrap()
    };
    assert!(share("sequencer") > 0.8 && (0.01..1.0).contains(&share("log2_fraction_table")), "{report}");
}

/// Yosys reads the tasks, tables and memories by its own rules, and a real chip has no first values.
#[test]
fn what_yosys_makes_of_a_chip_with_on_chip_ram_trains_from_unknown_values() {
    let sandbox = Sandbox::new();
    let config = format!("{TINY} --set hardware.multipliers=4 --set hardware.lanes=2");
    sandbox.run(&format!("generate {config} --out chip")).expect(0);
    sandbox.write("netlist/chip.v", "");
    let script = "read_verilog chip/rtl/*.v; synth -top tapegrad_top -nofsm -noalumacc -run :fine; \
        memory_map -rom-only; setattr -unset init; write_verilog -noattr netlist/chip.v";
    Outcome::of(Command::new("yosys").args(["-q", "-p", script]).current_dir(sandbox.path(""))).expect(0);
    assert!(!sandbox.read("netlist/chip.v").contains("initial"));
    let report = sandbox.json(&format!("diff {config} --rtl netlist --simulator icarus --steps 1"));
    assert_eq!(report["bit_exact"], true);
}
