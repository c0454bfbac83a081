//! The files of a chip.

use std::{collections::BTreeMap, fs};

use crate::sandbox::Sandbox;

/// Each file in a folder's `rtl`, with its text.
fn rtl(sandbox: &Sandbox, folder: &str) -> BTreeMap<String, String> {
    let files = fs::read_dir(sandbox.path(folder).join("rtl")).unwrap().map(Result::unwrap);
    files
        .map(|file| (file.file_name().into_string().unwrap(), fs::read_to_string(file.path()).unwrap()))
        .collect()
}

#[test]
fn each_listed_file_holds_its_one_module_and_an_earlier_chips_are_gone() {
    let sandbox = Sandbox::new();
    for (preset, top) in [("tinytapeout", "tt_um_tapegrad"), ("microgpt", "tapegrad_top")] {
        assert_eq!(sandbox.json(&format!("generate {preset} --out chip"))["top"], top);
        let mut files = rtl(&sandbox, "chip");
        let list = files.remove("files.f").unwrap();
        let mut listed: Vec<&str> = list.lines().collect();
        listed.sort_unstable();
        assert!(files.keys().eq(listed));
        for (name, text) in files {
            let modules =
                text.lines().filter_map(|line| line.strip_prefix("module ")?.split([' ', '(']).next());
            assert!(modules.eq([name.trim_end_matches(".v")]), "{name}");
        }
    }
}

#[test]
fn a_psram_chip_is_the_same_verilog_for_another_model() {
    let sandbox = Sandbox::new();
    let larger =
        "--set model.layers=4 --set model.width=64 --set model.norm=layernorm --set model.context=32";
    sandbox.run("generate tinytapeout --out small").expect(0);
    sandbox.run(&format!("generate tinytapeout {larger} --out large")).expect(0);
    sandbox.run("generate int8 --chip small/chip.toml --out targeted").expect(0);
    assert!(rtl(&sandbox, "small") == rtl(&sandbox, "large"));
    assert!(rtl(&sandbox, "small") == rtl(&sandbox, "targeted"));
    assert_ne!(sandbox.read("small/program.txt"), sandbox.read("large/program.txt"));
}

#[test]
fn a_model_that_a_chip_cannot_run_is_refused_on_every_engine() {
    let sandbox = Sandbox::new();
    sandbox.run("generate microgpt --out chip").expect(0);
    for command in ["generate", "train", "train --engine golden"] {
        let outcome = sandbox.run(&format!("{command} gpt2-mini --chip chip/chip.toml")).expect(2);
        assert!(outcome.stderr.contains("no GELU unit"), "{}", outcome.stderr);
    }
    assert!(!sandbox.path("build").exists());
}

#[test]
fn an_edited_module_is_never_replaced() {
    let sandbox = Sandbox::new();
    sandbox.run("generate microgpt --out chip").expect(0);
    sandbox.write("chip/rtl/tapegrad_top.v", "// mine");
    let before = rtl(&sandbox, "chip");
    assert!(
        sandbox.run("generate int8 --out chip").expect(2).stderr.contains("tapegrad_top.v is in the way")
    );
    assert!(rtl(&sandbox, "chip") == before);
}

#[test]
fn a_chips_description_keeps_the_name_that_its_shuttle_knows_it_by() {
    let sandbox = Sandbox::new();
    sandbox.run("generate tinytapeout-small --set tapeout.top=tt_um_mine --out chip").expect(0);
    let image = "image tinytapeout --chip chip/chip.toml --set train.steps=1 --set hardware.multipliers=2 --out image";
    assert!(sandbox.run(image).expect(0).stderr.contains("`hardware.multipliers=2` has no effect"));
    assert!(sandbox.read("image/image.json").contains("\"tt_um_mine\""));
}

#[test]
fn a_chips_name_and_clock_may_be_edited_within_the_configs_rules() {
    let sandbox = Sandbox::new();
    sandbox.run("generate tinytapeout-small --out chip").expect(0);
    let clock = "clock_mhz = 50.0";
    for (old, new, status) in [
        (clock, "clock_mhz = 25.0", 0),
        (clock, "clock_mhz = nan", 2),
        (clock, "clock_mhz = 90.0", 2),
        ("name = \"tapegrad\"", "name = \"\"", 2),
        ("name = \"tapegrad\"", "name = \"mine\"\ntop = \"1 */\"", 2),
    ] {
        sandbox.write("edited.toml", sandbox.read("chip/chip.toml").replace(old, new));
        sandbox.run("estimate tinytapeout --chip edited.toml").expect(status);
    }
}
