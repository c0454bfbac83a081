//! The Verilog of cores of many shapes, through every tool that a user may give it to.

use std::fs;

use super::{super::top, bench::CHIP_ID};
use crate::{
    isa::dense::DenseCore,
    numerics::mx::Element::{Fp4, Fp8, Int8},
    tools::{self, ICARUS, VERILATOR, YOSYS},
};

/// Constructs that a foundry's flow rejects, logic on constants, and the made-up names of wires that have none.
const BANNED: [&str; 8] = ["initial ", "& 1'b0", "| 1'b1", "~(~", "_flag", "_chosen ", "_negated", "_bits ="];

#[test]
fn the_smallest_and_the_largest_cores_are_lint_clean() {
    let cores = [(Int8, 1, 1, 1024, 32), (Fp8, 6, 2, 700, 256), (Fp4, 16, 16, 64, 64)];
    for (element, cells, lanes, lines, bus_bits) in cores {
        let core = DenseCore { element, cells, lanes, lines, bus_bits };
        let folder = tempfile::tempdir().unwrap();
        let files = top("dense", CHIP_ID, &core, 1).unwrap().files();
        for (name, text) in &files {
            for banned in BANNED {
                assert!(!text.contains(banned), "{name} of {core:?} has {banned}");
            }
            fs::write(folder.path().join(name), text).unwrap();
        }
        let runs = [
            (VERILATOR, vec!["--lint-only", "-Wall"]),
            (ICARUS, vec!["-g2005", "-t", "null"]),
            (YOSYS, vec!["-q", "-p", "hierarchy -check -top dense_top; proc; check -assert"]),
        ];
        for (tool, arguments) in runs {
            let mut command = tool.command().unwrap();
            command.current_dir(folder.path()).args(arguments).args(files.iter().map(|(name, _)| name));
            tools::run(&mut command).unwrap_or_else(|error| panic!("{core:?}: {error:#}"));
        }
    }
}

#[test]
fn every_size_takes_every_bus() {
    for lanes in [1, 4, DenseCore::MOST_LANES] {
        for (bus_bits, element, cells) in [
            (32, Int8, lanes),
            (64, Fp4, 3 * lanes),
            (128, Fp8, DenseCore::MOST_CELLS),
            (256, Int8, 5 * lanes),
        ] {
            let fewest_lines = DenseCore::FEWEST_SCRATCHPAD_BYTES / (8 * lanes);
            let lines = if bus_bits == 64 { DenseCore::MOST_LINES } else { fewest_lines };
            top("dense", CHIP_ID, &DenseCore { element, cells, lanes, lines, bus_bits }, 1).unwrap();
        }
    }
}
