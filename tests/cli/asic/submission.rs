use serde_json::Value;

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
fn a_title_and_an_author_stay_text() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command("tapeout tinytapeout-small --out project");
    command.args([
        "--set",
        r#"tapeout.title="\"*/\n<script>: # __TOP__ \\""#,
        "--set",
        "tapeout.author=Zoë 🦀",
    ]);
    Outcome::of(&mut command).expect(0);
    let info = sandbox.read("project/info.yaml");
    assert!(info.contains(r#"  title: "\"*/\u000a<script>: # __TOP__ \\""#), "{info}");
    assert!(info.contains(r#"  author: "Zo\u00eb \U0001f980""#), "{info}");
}

#[test]
fn a_chip_that_tiny_tapeout_cannot_make_is_refused_before_anything_is_written() {
    let sandbox = Sandbox::new();
    for (line, fix) in [
        ("tapeout microgpt", "hardware.memory = \"psram\""),
        ("harden microgpt", "hardware.memory = \"psram\""),
        ("tapeout tinytapeout --set hardware.clock_mhz=100", "hardware.clock_mhz to 60 or less"),
    ] {
        let stderr = sandbox.run(line).expect(2).stderr;
        assert!(stderr.contains(fix), "{stderr}");
        assert!(!sandbox.path("build").exists());
    }
}
