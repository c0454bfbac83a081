use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{Outcome, Sandbox};

#[test]
fn the_project_holds_the_generated_verilog_and_lists_every_file() {
    let sandbox = Sandbox::new();
    sandbox.run("tapeout tinytapeout-small --set tapeout.top=tt_um_mine --out project").expect(0);
    sandbox.run("generate tinytapeout-small --set tapeout.top=tt_um_mine --out chip").expect(0);
    let (info, mut tops) = (sandbox.read("project/info.yaml"), 0);
    for name in sandbox.read("chip/rtl/files.f").lines().filter_map(|line| line.rsplit('/').next()) {
        let verilog = sandbox.read(&format!("project/src/{name}"));
        assert_eq!(verilog, sandbox.read(&format!("chip/rtl/{name}")));
        assert!(info.contains(&format!("    - \"{name}\"\n")), "{name}");
        tops += verilog.matches("module tt_um_").count();
    }
    assert_eq!(tops, 1);
    assert_eq!(sandbox.read("project/chip.toml"), sandbox.read("chip/chip.toml"));
    let settings: Value = serde_json::from_str(&sandbox.read("project/src/config.json")).unwrap();
    for value in settings.as_object().unwrap().values() {
        let file = value.as_str().and_then(|text| text.strip_prefix("dir::"));
        assert!(file.is_none_or(|file| sandbox.path("project/src").join(file).is_file()), "{value}");
    }
}

#[test]
fn an_ihp_project_places_the_macros_that_its_verilog_has_and_needs_no_pmod() {
    let sandbox = Sandbox::new();
    for (process, stem, tag) in
        [("ihp-sg13cmos5l", "sg13cmos5l", "ttihp27a"), ("ihp-sg13g2", "sg13g2", "ttihp26b")]
    {
        let line = format!("tapeout tinytapeout-ihp --set tapeout.process={process} --out {stem}");
        let outcome = sandbox.run(&line).expect(0);
        assert!(
            !outcome.stdout.contains("Pmod") && !outcome.stderr.contains("warning"),
            "{}",
            outcome.stderr
        );
        let read = |name: &str| sandbox.read(&format!("{stem}/{name}"));
        let workflow = read(".github/workflows/gds.yaml");
        assert!(
            workflow.contains(&format!("pdk: {process}\n")) && workflow.contains(&format!("action@{tag}\n"))
        );
        assert!(
            !(read("docs/info.md") + &read("info.yaml") + &read("test/Makefile"))
                .to_lowercase()
                .contains("psram")
        );

        let settings: Value = serde_json::from_str(&read("src/config.json")).unwrap();
        // The precheck wants power stripes of 2.1 um, and CMOS5L's are 1.0 by default.
        assert_eq!(settings["FP_PDN_VWIDTH"], 2.2);
        let makefile = read("test/Makefile");
        for model in [&format!("{stem}_udp.v)"), "core_behavioral_bm_bist.v", "verilog/RM_IHPSG13_1P_4096x16"]
        {
            assert_eq!(makefile.matches(model).count(), 1, "{makefile}");
        }
        assert!(makefile.contains("(ihp_dff|ihp_latch)"), "{makefile}");
        let mut placed = Vec::new();
        for (kind, entry) in settings["MACROS"].as_object().unwrap() {
            assert!(entry["lef"][0].as_str().unwrap().ends_with(&format!("{stem}_sram/lef/{kind}.lef")));
            placed.extend(
                entry["instances"].as_object().unwrap().keys().map(|path| format!("tt_um_tapegrad/{path}")),
            );
        }
        let script = "yosys -q -p 'read_verilog -DSCL_'$0'_stdcell *.v; hierarchy -top tt_um_tapegrad; \
            flatten; tee -q -o ../found.txt select -list tt_um_tapegrad/t:RM_*'";
        Outcome::of(
            Command::new("sh").args(["-c", script, stem]).current_dir(sandbox.path(&format!("{stem}/src"))),
        )
        .expect(0);
        let mut found = Vec::from_iter(read("found.txt").lines().map(String::from));
        placed.sort();
        found.sort();
        assert_eq!((placed.len(), placed), (4, found));
    }
    let without_macros = "tinytapeout-small --set tapeout.process=ihp-sg13cmos5l --set tapeout.tiles=8x2";
    sandbox.run(&format!("tapeout {without_macros} --out psram")).expect(0);
    assert!(sandbox.read("psram/src/config.json").contains("\"FP_PDN_VWIDTH\": 2.2"));
    let wrong = sandbox.run("tapeout tinytapeout-ihp --set tapeout.shuttle=ttsky27a").expect(2).stderr;
    assert!(wrong.contains("such as ttihp27a"), "{wrong}");
    let cramped = sandbox.run("tapeout tinytapeout-ihp --set tapeout.tiles=8x2").expect(1).stderr;
    assert!(cramped.contains("macros do not fit 8x2 tiles. Set tapeout.tiles = \"8x4\""), "{cramped}");
}

#[test]
fn the_project_holds_the_users_config_without_their_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("private/words.txt", "anna\nhannah\nnana\nada\n");
    let flags = "--set model.layers=2 --set model.width=12 --data private/words.txt";
    sandbox.run(&format!("tapeout tinytapeout-small {flags} --out project")).expect(0);
    assert!(!sandbox.read("project/config.toml").contains("private"));
    sandbox.write("other.txt", "the\nquick\nbrown\nfox\njumps\nover\nlazy\ndogs\n");
    assert_eq!(
        sandbox.json("estimate project/config.toml --data other.txt"),
        sandbox.json("estimate tinytapeout-small --set model.layers=2 --set model.width=12 --data other.txt")
    );
}

#[test]
fn a_title_and_an_author_stay_text() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("tapeout tinytapeout-small --out project");
    command.args([
        "--set",
        r#"tapeout.title="\"*/\n<script>: # {{ top }} \\""#,
        "--set",
        "tapeout.author=Zoë 🦀",
    ]);
    Outcome::of(&mut command).expect(0);
    let info = sandbox.read("project/info.yaml");
    assert!(info.contains(r#"  title: "\"*/\u000a<script>: # {{ top }} \\""#), "{info}");
    assert!(info.contains(r#"  author: "Zo\u00eb \U0001f980""#), "{info}");
}

#[test]
fn a_chip_that_tiny_tapeout_cannot_make_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for (line, fix) in [
        ("tapeout microgpt", "hardware.memory = \"psram\""),
        ("harden microgpt", "hardware.memory = \"psram\""),
        ("tapeout tinytapeout --set hardware.clock_mhz=100", "hardware.clock_mhz to 60 or less"),
        ("tapeout tinytapeout-ihp --set hardware.clock_mhz=67", "hardware.clock_mhz to 66.5 or less"),
        ("tapeout tinytapeout --set tapeout.tiles=1x1", "Set tapeout.tiles = \"6x2\""),
    ] {
        let stderr = sandbox.run(line).expect(2).stderr;
        assert!(stderr.contains(fix), "{stderr}");
        assert!(!sandbox.path("build").exists());
    }
}

#[test]
fn a_closed_shuttle_and_the_board_s_cost_are_pointed_out() {
    let sandbox = Sandbox::new();
    for (setting, tag, is_closed) in [
        ("", "ttsky26d", true),
        ("--set tapeout.shuttle=ttsky26c", "ttsky26c", true),
        ("--set tapeout.shuttle=ttsky27a", "ttsky27a", false),
    ] {
        let outcome = sandbox.run(&format!("tapeout tinytapeout-small {setting} --out project")).expect(0);
        assert_eq!(outcome.stderr.contains("set tapeout.shuttle"), is_closed, "{}", outcome.stderr);
        assert!(outcome.stdout.contains("EUR 300"), "{}", outcome.stdout);
        assert!(
            sandbox.read("project/.github/workflows/gds.yaml").contains(&format!("tt-gds-action@{tag}\n"))
        );
    }
    let settings: Value = serde_json::from_str(&sandbox.read("project/src/config.json")).unwrap();
    assert_eq!(settings["SETUP_VIOLATION_CORNERS"], json!(["*"]));
}

#[test]
fn the_test_workflow_reads_the_results_of_either_cocotb() {
    let sandbox = Sandbox::new();
    sandbox.run("tapeout tinytapeout-small --out project").expect(0);
    let workflow = sandbox.read("project/.github/workflows/test.yaml");
    let (_, verdict) = workflow.split_once("  make\n").unwrap();
    for (results, status) in [
        (r#"<testsuite name="all"><testcase name="trains" /></testsuite>"#, 0),
        (r#"<testsuite errors="0" failures="0" skipped="0"><testcase name="trains" /></testsuite>"#, 0),
        (r#"<testsuite failures="1"><testcase name="trains"><failure /></testcase></testsuite>"#, 1),
        (r#"<testsuite errors="1"><testcase name="trains"><error /></testcase></testsuite>"#, 1),
        (r#"<testsuite tests="0" />"#, 1),
    ] {
        sandbox.write("results.xml", results);
        Outcome::of(Command::new("bash").args(["-ec", verdict]).current_dir(sandbox.path(""))).expect(status);
    }
}

/// The constraints are Tcl, which Yosys can run. Every command but the one that matters does nothing.
#[test]
fn read_data_has_time_to_reach_its_register_at_every_clock() {
    let sandbox = Sandbox::new();
    sandbox.run("tapeout tinytapeout-small --out project").expect(0);
    let script = "array set ::env {DESIGN_DIR project/src MAX_FANOUT_CONSTRAINT 24 MAX_TRANSITION_CONSTRAINT 1}
        proc unknown args {}; proc get_ports args { return pins }
        proc set_input_delay {_ clock bound delay ports} { if {$bound eq {-max}} { puts [list spare [expr {$::period - $delay}]] } }
        foreach mhz {19 37 50 52 53 57 60} { set ::env(CLOCK_PERIOD) [expr {1000.0 / $mhz}]; source project/src/constraints.sdc }";
    sandbox.write("clocks.tcl", script);
    let printed =
        Outcome::of(Command::new("yosys").args(["-q", "-c", "clocks.tcl"]).current_dir(sandbox.path("")));
    let printed = printed.expect(0).stdout;
    let spare_ns: Vec<f64> =
        printed.lines().filter_map(|line| line.strip_prefix("spare ")?.parse().ok()).collect();
    assert!(spare_ns.len() == 7 && spare_ns[2] == 5.0 && spare_ns.iter().all(|&ns| ns >= 3.0), "{printed}");
}
