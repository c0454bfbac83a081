//! Follows docs/tutorial.md as its reader would.

use std::{env, fs, path::Path, process::Command};

use crate::sandbox::{Outcome, Sandbox, project_file};

const CONFIG: &str = "mine.toml";

/// Each of a diff's `-` lines must be in the config. The `+` lines after it take its place.
fn edit(config: &str, diff: &str) -> String {
    diff.split("\n-").fold(config.into(), |config: String, change| {
        let (old, new) = change.trim_start_matches('-').trim_end().split_once("\n+").unwrap();
        assert!(config.lines().any(|line| line == old), "{CONFIG} has no line `{old}`");
        config.replace(&format!("\n{old}\n"), &format!("\n{}\n", new.replace("\n+", "\n")))
    })
}

#[test]
fn the_tutorial_leads_from_a_word_list_to_a_project_that_fits_its_tiles() {
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_tapegrad")).parent().unwrap();
    let path = format!("{}:{}", binary_folder.display(), env::var("PATH").unwrap());
    let (sandbox, tutorial) = (Sandbox::new(), fs::read_to_string(project_file("docs/tutorial.md")).unwrap());
    let syllables = ["ma", "ri", "ko", "lu", "sen", "ta", "vi", "no"];
    let words = syllables.iter().flat_map(|first| syllables.map(|second| format!("{first}{second}\n")));
    sandbox.write("words.txt", String::from_iter(words));

    for block in tutorial.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            // Few steps do as well here.
            ("toml", config) => sandbox.write(CONFIG, config.replace("steps = 10000", "steps = 100")),
            ("diff", diff) => sandbox.write(CONFIG, edit(&sandbox.read(CONFIG), diff)),
            ("sh", script) => {
                let mut shell = Command::new("sh");
                shell.args(["-exc", script]).env("PATH", &path).current_dir(sandbox.path(""));
                let Outcome { stdout, stderr, .. } = Outcome::of(&mut shell).expect(0);
                assert!(
                    !stdout.contains("sweep.csv") || stdout.contains(" 0 invalid, 0 diverged"),
                    "{stdout}"
                );
                assert!(!stderr.contains("by this estimate"), "{stderr}");
            }
            // What needs LibreLane or GitHub.
            (language, _) => assert_eq!(language, "console"),
        }
    }
    assert!(sandbox.read("my-chip/info.yaml").contains("tt_um_yourname_words"));

    // Months later, the reader runs the first command of bring-up in the project's folder.
    let bring_up = fs::read_to_string(project_file("docs/bring-up.md")).unwrap();
    let image = bring_up.lines().find_map(|line| line.strip_prefix("tapegrad image ")).unwrap();
    sandbox.write("my-chip/words.txt", sandbox.read("words.txt"));
    Outcome::of(sandbox.command(&format!("image {image}")).current_dir(sandbox.path("my-chip"))).expect(0);
    let loss =
        |model: &str| sandbox.json(&format!("eval {model} --data words.txt"))["loss"].as_f64().unwrap();
    assert_eq!(loss("my-chip/image/expected.safetensors"), loss("build/mine"));
}
