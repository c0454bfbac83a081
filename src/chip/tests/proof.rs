//! Yosys proves that the unit that aligns, rounds and saturates a sum equals a plain specification, for every
//! input.

use std::collections::BTreeSet;

use crate::{
    chip::datapath::round::round,
    config::{Config, PRESETS},
    isa::FixedChip,
    machine,
    numerics::GUARD_BITS,
    tools,
};

const SPECIFICATION: &str = include_str!("../../../tb/units/round_specification.v");

/// Runs the proof on `verilog`, which is a rounding unit with the widths of `chip`.
pub fn prove(chip: &FixedChip, verilog: &str) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let widths = [
        ("SUM", chip.sum_bits()),
        ("WORD", chip.word_bits),
        ("GUARD", GUARD_BITS),
        ("LIFT", chip.lift_bits()),
        ("ALIGNED", chip.aligned_bits()),
    ];
    let defines: String = widths.map(|(name, bits)| format!("`define {name} {bits}\n")).concat();
    let gated = if chip.gates_idle_logic { "`define GATED\n" } else { "" };
    std::fs::write(folder.path().join("proof.v"), defines + gated + SPECIFICATION + verilog)?;
    // The shifters and the addition are proved separately, since one proof of both would take minutes.
    let script = "read_verilog proof.v; proc; expose tapegrad_round/w:aligned_* tapegrad_round/w:held_offset; \
                  hierarchy -top specification; proc; flatten; opt -full; \
                  sat -seq 2 -prove-skip 1 -prove is_aligned 1 -verify; \
                  sat -seq 2 -set-at 1 is_aligned 1 -prove-skip 1 -prove holds 1 -verify";
    tools::run(tools::YOSYS.command()?.current_dir(folder.path()).args(["-q", "-p", script]))?;
    Ok(())
}

fn unit(preset: &str) -> (FixedChip, String) {
    let chip = machine::describe_fixed(
        &Config::load(preset, &["hardware.name=tapegrad"]).unwrap(),
        Default::default(),
    )
    .unwrap();
    let verilog = round(&chip).unwrap().files().remove(0).1;
    (chip, verilog)
}

#[test]
fn rounding_and_saturation_equal_their_specification_at_every_presets_widths() {
    let mut proven = BTreeSet::new();
    let is_fixed = |preset: &&str| Config::load(preset, &[]).unwrap().numerics.is_fixed();
    for (chip, verilog) in PRESETS.map(|(name, _)| name).into_iter().filter(is_fixed).map(unit) {
        if proven.insert(verilog.clone()) {
            prove(&chip, &verilog).unwrap();
        }
    }
    assert!(proven.len() >= 3);
}

#[test]
fn the_proof_fails_for_a_unit_that_saturates_the_wrong_way() {
    let (chip, verilog) = unit("tinytapeout");
    let broken = verilog.replace("beyond : ~beyond", "~beyond : beyond");
    assert_ne!(broken, verilog);
    assert!(format!("{:#}", prove(&chip, &broken).unwrap_err()).contains("proof did fail"));
}
