//! The manual, against the program.

use std::{env, fs, path::Path, process::Command};

use crate::sandbox::{Outcome, Sandbox, project_file};

fn page(name: &str) -> String {
    fs::read_to_string(project_file("docs").join(name)).unwrap()
}

#[test]
fn the_examples_of_commands_and_configs_run() {
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_tapegrad")).parent().unwrap();
    let path = format!("{}:{}", binary_folder.display(), env::var("PATH").unwrap());
    for name in
        ["commands.md", "config.md", "data.md", "exploring.md", "labelled-data.md", "sensor-tutorial.md"]
    {
        let (text, sandbox) = (page(name), Sandbox::new());
        let script: String =
            text.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect();
        assert!(script.contains("tapegrad "));
        Outcome::of(
            Command::new("sh").args(["-exc", &script]).env("PATH", &path).current_dir(sandbox.path("")),
        )
        .expect(0);
    }
}

#[test]
fn every_command_is_in_the_manual() {
    let (manual, help) = (page("commands.md"), Sandbox::new().run("--help").expect(0).stdout);
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().filter_map(|line| line.split_whitespace().next());
    for command in listed.take_while(|&command| command != "help") {
        assert!(manual.contains(&format!("\n| `{command}")), "docs/commands.md lacks {command}");
    }
}
