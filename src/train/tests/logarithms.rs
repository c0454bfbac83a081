//! The logarithm unit against the golden model, on totals that training hardly reaches.
//!
//! The golden model is the fixed-point software that defines the bits which a chip must give. A total is the exact sum
//! whose logarithm is taken. The unit gives an offset less that logarithm, or less half of it: these are the two
//! powers.

use std::fs;

use super::mutation::Files;
use crate::{
    config::Config,
    engine::logarithm,
    graph::Power,
    isa::FixedChip,
    machine,
    numerics::{GUARD_BITS, random::Random},
    tools::{ICARUS, VVP, run},
};

const BENCH: &str = include_str!("../../../tb/units/logarithm_bench.v");

/// The calls of the Verilog task `check` in the testbench. For each place of the total's top bit and for both powers,
/// they try offsets that give a result near zero and offsets that saturate it.
fn checks(chip: &FixedChip) -> String {
    let tables = chip.tables();
    let mut random = Random::keyed(&[0]);
    let octave = 4 << tables.log_fraction;
    let mut checks = String::new();
    for length in 0..chip.word_bits + GUARD_BITS {
        for (halve, power) in [Power::One, Power::Half].into_iter().enumerate() {
            let balanced = (length as i32 * octave) >> halve;
            for offset in [balanced, balanced + 1, balanced - octave / 3, -128 * octave, 128 * octave - 1] {
                let total = ((random.word() | 1 << 63) >> 1 >> (63 - length)) as i64;
                let expected = logarithm(total, power, offset, &tables);
                checks += &format!("check(64'd{total}, {halve}, {offset}, {expected});\n");
            }
        }
    }
    checks
}

/// Whether the Verilog file of this name is a part of the logarithm unit.
pub fn is_of_logarithm(file_name: &str) -> bool {
    file_name.contains("_log")
}

/// Simulates the logarithm unit among `sources`, which are the Verilog of `chip`. It fails if a result is wrong.
pub fn simulate(chip: &FixedChip, sources: &Files) -> anyhow::Result<String> {
    let parts = sources.iter().filter(|(name, _)| is_of_logarithm(name));
    let unit: String = parts.map(|(_, text)| text.as_str()).collect();
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("checks.vh"), checks(chip))?;
    fs::write(folder.path().join("bench.v"), BENCH.to_owned() + &unit)?;
    run(ICARUS.command()?.current_dir(&folder).args(["-g2012", "bench.v"]))?;
    run(VVP.command()?.current_dir(&folder).arg("a.out"))
}

/// Simulates the preset's logarithm unit, with `edit` applied to its Verilog.
fn simulate_preset(preset: &str, edit: impl Fn(&str) -> String) -> anyhow::Result<String> {
    let chip = machine::describe_fixed(&Config::load(preset, &[])?, Default::default())?;
    let sources = machine::Chip::from(chip.clone()).verilog()?;
    simulate(&chip, &Vec::from_iter(sources.into_iter().map(|(name, text)| (name, edit(&text)))))
}

#[test]
fn the_logarithm_equals_the_golden_models_for_every_place_of_the_top_bit() {
    for preset in ["microgpt", "int8", "shakespeare", "tinytapeout"] {
        assert!(simulate_preset(preset, str::to_owned).unwrap().contains("passed"), "{preset}");
    }
}

#[test]
fn a_wrong_shift_for_the_largest_totals_is_caught() {
    let error = simulate_preset("shakespeare", |unit| unit.replace("magnitude << 16", "magnitude >> 16"))
        .unwrap_err();
    assert!(format!("{error:#}").contains("log2 of"), "{error:#}");
}
