//! What all commands share: exit statuses, streams and tools.

use std::{fs, io};

use crate::sandbox::{Outcome, Sandbox, project_file};

#[test]
fn init_writes_the_preset_and_never_replaces_an_edited_one() {
    let sandbox = Sandbox::new();
    sandbox.run("init int8").expect(0);
    assert_eq!(sandbox.read("int8.toml"), fs::read_to_string(project_file("configs/int8.toml")).unwrap());
    sandbox.write("int8.toml", "# mine");
    sandbox.run("init int8").expect(2);
    assert_eq!(sandbox.read("int8.toml"), "# mine");
}

#[test]
fn help_lists_every_preset() {
    for command in ["train", "init"] {
        let help = Sandbox::new().run(&format!("{command} --help")).expect(0).stdout;
        for file in fs::read_dir(project_file("configs")).unwrap().map(|entry| entry.unwrap().path()) {
            let preset = file.file_stem().unwrap().to_str().unwrap();
            let is_preset = file.extension().is_some_and(|extension| extension == "toml");
            assert!(
                !is_preset || help.split([' ', ',', '\n']).any(|word| word == preset),
                "{preset}: {help}"
            );
        }
    }
}

#[test]
fn a_config_named_without_its_extension_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("mine.toml", "");
    assert!(sandbox.run("estimate mine").expect(2).stderr.contains("the file mine.toml"));
}

#[test]
fn a_closed_stdout_is_no_error_but_a_full_one_is() {
    let sandbox = Sandbox::new();
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(Outcome::of(sandbox.command("completions bash").stdout(writer)).expect(0).stderr, "");
    let full = fs::File::create("/dev/full").unwrap();
    assert!(Outcome::of(sandbox.command("completions zsh").stdout(full)).expect(2).stderr.contains("stdout"));
}

#[test]
fn a_missing_tool_is_status_3_with_the_command_that_installs_it() {
    let sandbox = Sandbox::new();
    let bare =
        |line| Outcome::of(sandbox.command(line).env("PATH", "").env("TAPEGRAD_CACHE", "cache")).expect(3);
    assert!(bare("doctor").stderr.contains("`tapegrad setup sim`"));
    assert!(bare("setup").stderr.contains("apt-get install verilator"));
    assert!(sandbox.json("doctor")["tools"][0]["version"].as_str().unwrap().starts_with("Verilator"));
}
