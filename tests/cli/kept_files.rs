//! Files that a release wrote or read. They are never regenerated.

use std::fs;

use crate::sandbox::{Outcome, Sandbox, project_file};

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
    let golden = sandbox.json("eval model.safetensors --data words.txt --engine golden");
    assert!((golden["loss"].as_f64().unwrap() - PYTORCH_LOSS).abs() < 0.002, "{golden}");
    let run = sandbox.json("train config.toml --engine golden --from model.safetensors --set train.steps=62");
    assert_eq!(run["first_step"], 60);
}

/// It was trained on `words.txt` of format 1, and has a checksum and the keys of records.
#[test]
fn a_checkpoint_with_a_checksum_still_opens_and_still_tells_damage() {
    let sandbox = Sandbox::new();
    let mut bytes = fs::read(project_file("tests/fixtures/checksum/model.safetensors")).unwrap();
    sandbox.write("whole.safetensors", &bytes);
    sandbox.write("words.txt", fs::read(project_file("tests/fixtures/format-1/words.txt")).unwrap());
    sandbox.write("words.csv", format!("word\n{}", sandbox.read("words.txt")));
    let score = |file| sandbox.json(&format!("eval whole.safetensors --data {file}"));
    assert_eq!(score("words.csv"), score("words.txt"));

    *bytes.last_mut().unwrap() ^= 1;
    sandbox.write("damaged.safetensors", bytes);
    assert!(sandbox.run("sample damaged.safetensors").expect(2).stderr.contains("checksum"));
}

#[test]
fn a_checkpoint_of_format_1_takes_a_table_for_plain_text_until_told_otherwise() {
    let sandbox = Sandbox::new();
    for name in ["config.toml", "model.safetensors", "words.txt"] {
        sandbox.write(name, fs::read(project_file("tests/fixtures/format-1").join(name)).unwrap());
    }
    sandbox.write("words.csv", sandbox.read("words.txt"));
    let score = |flags: &str| sandbox.json(&format!("eval model.safetensors --data {flags}"));
    assert_eq!(score("words.csv"), score("words.txt"));
    let train = "train config.toml --engine golden --from model.safetensors --set train.steps=62";
    assert_eq!(sandbox.json(&format!("{train} --data words.csv"))["first_step"], 60);

    sandbox.write("counts.csv", sandbox.read("words.txt").replace('\n', ",1\n"));
    let advice = sandbox.run("eval model.safetensors --data counts.csv").expect(0).stderr;
    let flags = advice.split_once(", add ").unwrap().1;
    assert_eq!(score(&format!("counts.csv {flags}")), score("words.txt"));
}

/// Each dump is from the simulated pins of a Tiny Tapeout chip.
#[test]
fn the_kept_images_still_import_their_dumps() {
    for (image, weights) in [
        ("format-1/image", "b7862973d6418f9c6680ef18c45f5bd09d04952ac1e9a40562b6f064a4db2ea4"),
        ("instruction-set-2/image", "c69187c7297db4721af7a4ad75ed987e5da1087cc2c800251f98594aac4b7c75"),
    ] {
        let (sandbox, image) = (Sandbox::new(), project_file("tests/fixtures").join(image));
        let mut import = sandbox.command("import --json --image");
        let imported = Outcome::of(import.arg(&image).arg(image.join("dump.bin"))).expect(0).json();
        assert_eq!(imported["bit_exact"], true);
        assert_eq!(imported["weights_sha256"], weights);
    }
}

/// The dump is from the C driver, which trained a simulated dense core on made-up readings.
#[test]
fn the_kept_image_of_a_classifier_on_axi_still_imports_and_its_checkpoint_still_predicts() {
    let sandbox = Sandbox::new();
    copy_results(&sandbox, "image-2", "image");
    let imported = sandbox.json("import image/dump.bin --image image --out imported");
    assert_eq!(imported["bit_exact"], true);
    assert_eq!(imported["weights_sha256"], sandbox.read("image/weights-sha256.txt").trim());

    sandbox.write("new.jsonl", r#"{"readings": [[-50, 900000004.0], [-41, 900000008.41]]}"#);
    let predicted = sandbox.json("predict image/expected.safetensors --data new.jsonl --engine golden");
    assert_eq!(predicted["classes"], serde_json::json!(["lift", "push", "rüttle"]));
    let kept: serde_json::Value = serde_json::from_str(&sandbox.read("image/predicted.json")).unwrap();
    assert_eq!(predicted["probabilities"], kept["probabilities"]);
}

/// Someone may have submitted this Verilog to a shuttle, so today's programs must run on it.
#[test]
fn the_kept_verilog_of_tinytapeout_mini_trains_its_preset() {
    let folder = project_file("tests/fixtures/instruction-set-2/chips/tinytapeout-mini");
    let sandbox = Sandbox::new();
    let mut diff = sandbox.command("diff tinytapeout-mini --steps 1 --json --rtl");
    diff.arg(&folder).arg("--chip").arg(folder.join("chip.toml"));
    assert_eq!(Outcome::of(&mut diff).expect(0).json()["bit_exact"], true);
}

/// `generate --chip` writes the description again, with the ID that it works out itself.
#[test]
fn the_kept_descriptions_of_chips_that_are_still_generated_open_with_their_ids() {
    let chips = fs::read_dir(project_file("tests/fixtures/instruction-set-2/chips")).unwrap();
    let chips = Vec::from_iter(chips.map(Result::unwrap));
    assert_eq!(chips.len(), 7);
    for chip in chips.iter().filter(|chip| chip.file_name() != "int8-on-axi") {
        let sandbox = Sandbox::new();
        let name = chip.file_name().into_string().unwrap();
        let kept = fs::read_to_string(chip.path().join("chip.toml")).unwrap();
        sandbox.write("chip.toml", &kept);
        let small_model =
            "--set model.context=4 --set model.width=4 --set model.heads=1 --set model.mlp_width=4";
        sandbox.run(&format!("generate {name} {small_model} --chip chip.toml --out again")).expect(0);
        let keys = |text: &str| text.parse::<toml::Table>().unwrap();
        assert_eq!(keys(&sandbox.read("again/chip.toml")), keys(&kept), "{name}");
    }
}

#[test]
fn a_chip_that_is_no_longer_generated_is_told_the_release_that_compiles_for_it() {
    let first_release = "use release 0.1 (commit c12b5c4)";
    for (description, advice) in [
        ("format-1/chips/on-chip-ram/chip.toml", first_release),
        ("format-1/chips/tinytapeout-small/chip.toml", first_release),
        ("format-1/image/chip.toml", first_release),
        ("sized-chip/chip.toml", first_release),
        ("format-2/wide-ids.toml", "use release 0.2 (commit fe4b51d)"),
        ("instruction-set-2/chips/int8-on-axi/chip.toml", "use release 0.2 (commit fe4b51d)"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("chip.toml", fs::read(project_file("tests/fixtures").join(description)).unwrap());
        let error = sandbox.run("generate int8 --chip chip.toml").expect(2).stderr;
        assert!(error.contains(advice), "{description}: {error}");
    }
}

#[test]
fn the_kept_description_of_a_dense_core_opens_with_its_id() {
    let sandbox = Sandbox::new();
    let kept = fs::read_to_string(project_file("tests/fixtures/instruction-set-3/chip.toml")).unwrap();
    sandbox.write("chip.toml", &kept);
    sandbox.run("generate microgpt --set numerics.format=mxint8 --chip chip.toml --out again").expect(0);
    assert_eq!(sandbox.read("again/chip.toml").parse::<toml::Table>(), kept.parse());
}

#[test]
fn a_config_for_the_fixed_point_chip_on_axi_still_trains_and_is_told_the_line_to_change() {
    let sandbox = Sandbox::new();
    let hardware = "[hardware]\nmultipliers = 64\nmemory = \"axi\"\nscratchpad_bytes = 393216\ngelu = true\n";
    sandbox.write(
        "old.toml",
        format!("format_version = 1\n[train]\nsteps = 2\n[numerics]\nbits = 16\n{hardware}"),
    );
    sandbox.run("train old.toml --engine golden").expect(0);
    for command in ["generate", "estimate", "train"] {
        let error = sandbox.run(&format!("{command} old.toml")).expect(2).stderr;
        assert!(error.contains("--set numerics.format=mxint8"), "{error}");
    }
    sandbox.run("estimate old.toml --set numerics.format=mxint8").expect(0);
}

/// Its config has `numerics.guards`, which is retired.
#[test]
fn a_checkpoint_with_a_retired_key_still_opens() {
    let sandbox = Sandbox::new();
    let bytes =
        fs::read(project_file("tests/fixtures/instruction-set-2/image/expected.safetensors")).unwrap();
    assert!(String::from_utf8_lossy(&bytes).contains("guards = true"));
    sandbox.write("model.safetensors", bytes);
    sandbox.run("sample model.safetensors").expect(0);
}

#[test]
fn every_preset_trains_its_recorded_weights() {
    let hashes = fs::read_to_string(project_file("tests/fixtures/preset-weights.toml")).unwrap();
    let hashes: toml::Table = hashes.parse().unwrap();
    assert_eq!(hashes.len(), fs::read_dir(project_file("configs")).unwrap().count());
    for (preset, hash) in hashes {
        let run = Sandbox::new().json(&format!("train {preset} --engine golden --set train.steps=2"));
        assert_eq!(run["weights_sha256"].as_str(), hash.as_str(), "{preset}");
    }
}

/// Copies a folder of `tests/fixtures` into the sandbox, under its last name.
fn copy_results(sandbox: &Sandbox, release: &str, folder: &str) {
    for file in fs::read_dir(project_file("tests/fixtures").join(release).join(folder)).unwrap() {
        let file = file.unwrap();
        sandbox.write(&format!("{folder}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
    }
}

#[test]
fn the_kept_results_still_get_their_reports() {
    for release in ["format-1", "instruction-set-2"] {
        let sandbox = Sandbox::new();
        for (folder, heading) in [("run", "Cycles"), ("sweep", "Pareto")] {
            copy_results(&sandbox, release, folder);
            sandbox.run(&format!("report {folder}")).expect(0);
            assert!(sandbox.read(&format!("{folder}/report.html")).contains(heading), "{release}/{folder}");
        }
        sandbox.run("sweep --merge sweep --out merged").expect(0);
        assert_eq!(sandbox.read("merged/sweep.csv"), sandbox.read("sweep/sweep.csv"));
    }
}

#[test]
fn the_kept_layout_still_gets_its_report() {
    let sandbox = Sandbox::new();
    sandbox.write("die/harden.json", fs::read(project_file("tests/fixtures/layout-1/harden.json")).unwrap());
    sandbox.write("die/layout.svg", "<svg xmlns=\"http://www.w3.org/2000/svg\"/>");
    sandbox.run("report die").expect(0);
    let page = sandbox.read("die/report.html").replace("</td><td>", "|");
    for row in [
        "outside the macros|0|clean",
        "macros|16|reported",
        "Precheck: Pin check||passed",
        "Fanout violations|119|reported",
        "nom_slow_1p08V_125C|+4.742|+0.339|met",
    ] {
        assert!(page.contains(row), "{row}");
    }
}
