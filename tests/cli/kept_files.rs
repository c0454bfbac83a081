//! Files that the first release wrote or read. They are never regenerated.

use std::fs;

use crate::sandbox::{Sandbox, project_file};

#[test]
fn a_checkpoint_and_a_config_of_format_1_still_score_and_continue() {
    /// From `tests/oracle/reference.py loss model.safetensors words.txt`.
    const PYTORCH_LOSS: f64 = 1.7838;
    let sandbox = Sandbox::new();
    for name in ["config.toml", "model.safetensors", "words.txt"] {
        sandbox.write(name, fs::read(project_file("tests/fixtures/format-1").join(name)).unwrap());
    }
    let score = sandbox.json("eval model.safetensors --data words.txt --engine float");
    assert!((score["loss"].as_f64().unwrap() - PYTORCH_LOSS).abs() < 1e-4, "{score}");
    let run = sandbox.json("train config.toml --engine golden --from model.safetensors --set train.steps=62");
    assert_eq!(run["first_step"], 60);
}

/// The dump is from the simulated pins of a Tiny Tapeout chip.
#[test]
fn an_image_of_format_1_still_imports_its_dump() {
    let (sandbox, image) = (Sandbox::new(), project_file("tests/fixtures/format-1/image"));
    let mut import = sandbox.command("import --json --image");
    let imported =
        crate::sandbox::Outcome::of(import.arg(&image).arg(image.join("dump.bin"))).expect(0).json();
    assert_eq!(imported["bit_exact"], true);
    assert_eq!(
        imported["weights_sha256"],
        "b7862973d6418f9c6680ef18c45f5bd09d04952ac1e9a40562b6f064a4db2ea4"
    );
}
