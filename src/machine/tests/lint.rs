//! Every preset's Verilog, through every tool that a user may give it to.

use std::process::Command;

use crate::{
    config::{Config, PRESETS},
    graph::Graph,
    machine::compile,
    tools::{self, ICARUS, VERILATOR, YOSYS},
};

const SLANG: &str = include_str!("../../../scripts/slang.py");
/// Text that the generated Verilog must not contain: constructs that a foundry's flow rejects, logic on constants that
/// should have been folded away, and the made-up names that a wire gets when its unit gives it none.
const BANNED: [&str; 11] = [
    "initial ",
    "$readmem",
    "lint_off",
    "`timescale",
    "& 1'b0",
    "| 1'b1",
    "~(~",
    "_flag",
    "_chosen ",
    "_negated",
    "_bits =",
];

const MOST_LINES: usize = 500;

#[test]
fn every_preset_is_lint_clean_and_accepted_by_icarus_yosys_and_slang() {
    for (preset, _) in PRESETS {
        let config = Config::load(preset, &["model.vocab=27"]).unwrap();
        let program = compile(&config, &Graph::new(&config).unwrap(), None).unwrap();
        let top = program.chip().build().unwrap();
        let folder = tempfile::tempdir().unwrap();
        let mut files = Vec::new();
        for (name, text) in crate::chip::files(&top) {
            let code = text.replace("lint_off TIMESCALEMOD", "");
            for banned in BANNED {
                assert!(!code.contains(banned), "{name} of {preset} has {banned}");
            }
            assert!(text.starts_with("// SPDX"), "{name} of {preset} has no header");
            assert!(
                text.lines().count() <= MOST_LINES || name.ends_with("_table.v"),
                "{name} of {preset} is too long"
            );
            std::fs::write(folder.path().join(&name), text).unwrap();
            files.push(name);
        }
        let check = format!("hierarchy -check -top {}; proc; check -assert", top.name());
        let runs = [
            (VERILATOR, vec!["--lint-only", "-Wall"]),
            (ICARUS, vec!["-g2005", "-t", "null"]),
            (YOSYS, vec!["-q", "-p", &check]),
        ];
        for (tool, arguments) in runs {
            let outcome =
                tools::run(tool.command().unwrap().current_dir(folder.path()).args(arguments).args(&files));
            outcome.unwrap_or_else(|error| panic!("{preset}: {error:#}"));
        }
        let mut slang = Command::new("python3");
        slang.current_dir(folder.path()).args(["-c", SLANG]).args(&files);
        tools::run(&mut slang).unwrap_or_else(|error| panic!("{preset}: {error:#}"));
    }
}
