//! Models by name, from a stand-in for the hub that can be made to fail.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use crate::{
    pretrained::{LORA, with_models},
    sandbox::{Outcome, Sandbox, project_file},
    stand_in_hub::{Answer, COMMIT, Hub, Request},
};

const WEIGHTS: &str = "model-00001-of-00002.safetensors";
const CACHED_MODEL: &str = "home/hub/models--tiny--llama";
/// Reads all of the model, and does little else.
const SAMPLE: &str = "sample tiny/llama --count 1 --length 1 --engine float";

/// A user with an empty cache, and a hub of their own.
struct User {
    sandbox: Sandbox,
    hub: Hub,
}

impl User {
    fn new() -> Self {
        Self { sandbox: with_models(), hub: Hub::start() }
    }

    fn command(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(line);
        command.env_clear().env("HOME", self.sandbox.path(""));
        command.env("HF_ENDPOINT", &self.hub.address).env("HF_HOME", "~/home");
        command
    }

    fn run(&self, line: &str) -> Outcome {
        Outcome::of(&mut self.command(line))
    }

    fn run_offline(&self, line: &str) -> Outcome {
        Outcome::of(self.command(line).env("HF_HUB_OFFLINE", "1"))
    }

    #[track_caller]
    fn assert_refused(&self, cause: &str) {
        let message = self.run(SAMPLE).expect(2).stderr;
        assert!(message.lines().last().unwrap().contains(cause), "{message}");
    }

    fn cached(&self, file: &str) -> std::path::PathBuf {
        self.sandbox.path(&format!("{CACHED_MODEL}/snapshots/{COMMIT}/{file}"))
    }

    fn has_true_copy(&self, file: &str) -> bool {
        fs::read(self.cached(file)).ok()
            == Some(fs::read(project_file("tests/oracle/hub/llama").join(file)).unwrap())
    }

    /// The sizes of the downloads that are under way or were abandoned.
    fn incomplete(&self) -> Vec<u64> {
        let blobs =
            fs::read_dir(self.sandbox.path(&format!("{CACHED_MODEL}/blobs"))).into_iter().flatten().flatten();
        let incomplete = blobs.filter(|blob| blob.path().extension().is_some());
        incomplete.filter_map(|blob| Some(blob.metadata().ok()?.len())).collect()
    }

    /// Where each download of the weights began.
    fn starts(&self) -> Vec<usize> {
        self.hub
            .take_requests()
            .iter()
            .filter(|request| gets(request, WEIGHTS))
            .map(|get| get.start)
            .collect()
    }
}

fn gets(request: &Request, file: &str) -> bool {
    !request.is_head && request.file == file
}

#[test]
fn a_model_by_name_lies_in_the_usual_cache_and_is_not_looked_up_again() {
    let user = User::new();
    let train = format!("{LORA} --set train.steps=1 --json --from");
    assert!(user.run_offline(SAMPLE).expect(2).stderr.contains("HF_HUB_OFFLINE"));
    let by_name = user.run(&format!("{train} tiny/llama --out run")).expect(0).json();
    let by_folder = user.run(&format!("{train} llama")).expect(0).json();
    assert_eq!(by_name["weights_sha256"], by_folder["weights_sha256"]);
    assert_eq!(user.sandbox.read(&format!("{CACHED_MODEL}/refs/main")), COMMIT);
    assert!(fs::read_link(user.cached(WEIGHTS)).unwrap().starts_with("../../blobs"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode();
    assert_eq!(mode(user.cached(WEIGHTS)), mode(user.sandbox.path("text.txt")));

    user.hub.take_requests();
    user.run("export run --out adapter").expect(0);
    assert!(user.hub.take_requests().is_empty());
    assert!(user.sandbox.read("adapter/adapter_config.json").contains("\"tiny/llama\""));
}

#[test]
fn a_damaged_file_never_enters_the_cache() {
    let flip_a_bit: fn(&mut Answer) = |answer| *answer.body.last_mut().unwrap() ^= 1;
    let shorten: fn(&mut Answer) = |answer| answer.body.truncate(100);
    let sign_in_page: fn(&mut Answer) = |answer| {
        answer.body = b"<html>Sign in</html>".into();
        answer.headers.push(("Content-Type", "text/html".into()));
    };
    for (file, spoil, cause) in [
        (WEIGHTS, flip_a_bit, "damaged"),
        (WEIGHTS, shorten, "damaged"),
        ("tokenizer.json", flip_a_bit, "damaged"),
        ("config.json", sign_in_page, "a web page"),
    ] {
        let user = User::new();
        user.hub.set_fault(move |request, answer| {
            if gets(request, file) {
                spoil(answer);
            }
        });
        user.assert_refused(cause);
        assert!(!user.cached(file).exists() && user.incomplete().is_empty(), "{file}");
        user.hub.mend();
        user.run(SAMPLE).expect(0);
        assert!(user.has_true_copy(file));
    }
}

#[test]
fn only_the_hubs_own_word_makes_a_file_absent() {
    let user = User::new();
    user.hub.set_fault(|request, answer| {
        if request.file == "tokenizer.json" {
            *answer = Answer::failure(404, None);
        }
    });
    user.assert_refused("404 Not Found for tokenizer.json");
    assert!(!user.sandbox.path(&format!("{CACHED_MODEL}/.no_exist/{COMMIT}/tokenizer.json")).exists());
    assert!(
        user.run_offline(SAMPLE).expect(2).stderr.contains("tokenizer.json is not in Hugging Face's cache")
    );
    user.hub.mend();
    user.run(SAMPLE).expect(0);

    // `hf download` fills the cache without marking any file as absent.
    fs::remove_dir_all(user.sandbox.path(&format!("{CACHED_MODEL}/.no_exist"))).ok();
    user.run_offline(SAMPLE).expect(0);
}

#[test]
fn a_mirror_that_gives_no_cause_for_a_404_serves_and_one_stray_404_does_no_harm() {
    let user = User::new();
    let mut has_strayed = false;
    user.hub.set_fault(move |request, answer| {
        let strays = request.file == "tokenizer.json" && !std::mem::replace(&mut has_strayed, true);
        if strays || answer.status == 404 {
            *answer = Answer::failure(404, None);
        }
    });
    user.run(SAMPLE).expect(0);
    assert!(user.has_true_copy("tokenizer.json"));
    assert!(!user.sandbox.path(&format!("{CACHED_MODEL}/.no_exist")).exists());
}

#[test]
fn a_download_that_stalls_or_breaks_resumes() {
    let user = User::new();
    user.hub.set_fault(|request, answer| {
        if gets(request, WEIGHTS) && request.start < 2000 {
            answer.cut_after = Some(1000);
            answer.stalls = request.start == 0;
        }
    });
    Outcome::of(user.command(SAMPLE).env("HF_HUB_DOWNLOAD_TIMEOUT", "2")).expect(0);
    assert_eq!(user.starts(), [0, 1000, 2000]);
    assert!(user.has_true_copy(WEIGHTS));
}

#[test]
fn the_run_after_a_kill_finishes_the_download_even_if_the_server_cannot_resume() {
    let user = User::new();
    user.hub.set_fault(|request, answer| {
        if gets(request, WEIGHTS) {
            answer.cut_after = Some(1001);
            answer.stalls = true;
        }
    });
    let mut child =
        user.command(SAMPLE).env("HF_HUB_DOWNLOAD_TIMEOUT", "600").stderr(Stdio::null()).spawn().unwrap();
    while user.incomplete() != [1001] {
        assert!(child.try_wait().unwrap().is_none());
        thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    child.wait().unwrap();

    user.hub.set_fault(|request, answer| {
        if gets(request, WEIGHTS) {
            answer.status = 200;
            answer.body = fs::read(project_file("tests/oracle/hub/llama").join(WEIGHTS)).unwrap();
        }
    });
    user.run(SAMPLE).expect(0);
    assert_eq!(user.starts(), [0, 1001]);
    assert!(user.has_true_copy(WEIGHTS) && user.incomplete().is_empty());
}

#[test]
fn a_refusal_names_its_cause_and_is_tried_again_only_if_that_may_help() {
    for (status, code, cause, requests) in [
        (429, None, "busy or out of order (429", 5),
        (503, None, "busy or out of order (503", 5),
        (401, Some("GatedRepo"), "gated. Accept its terms", 1),
        (401, Some("RepoNotFound"), "no such model", 1),
        (200, None, "does not answer as the hub does", 1),
    ] {
        let user = User::new();
        user.hub.set_fault(move |_, answer| *answer = Answer::failure(status, code));
        user.assert_refused(cause);
        assert_eq!(user.hub.take_requests().len(), requests, "{cause}");
    }

    let user = User::new();
    let mut is_busy = false;
    user.hub.set_fault(move |request, answer| {
        if !request.is_head {
            is_busy = !is_busy;
        }
        if is_busy && !request.is_head {
            *answer = Answer::failure(503, None);
        }
    });
    user.run(SAMPLE).expect(0);
}

#[test]
fn an_adapter_on_the_hub_is_called_one() {
    let user = User::new();
    user.hub.set_fault(|request, answer| match request.file.as_str() {
        "adapter_config.json" => {
            answer.status = 200;
            answer.headers = vec![("X-Repo-Commit", COMMIT.into()), ("ETag", "abc".into())];
        }
        _ => *answer = Answer::absent(),
    });
    user.assert_refused("PEFT adapter");
}

#[test]
fn the_token_is_found_and_withheld_as_in_hugging_faces_libraries() {
    let user = User::new();
    user.sandbox.write("home/token", "saved\n");
    user.sandbox.write("elsewhere", "moved");
    for (variable, value, expected) in [
        ("HF_TOKEN", "", Some("Bearer saved")),
        ("HF_TOKEN", "given", Some("Bearer given")),
        ("HF_TOKEN_PATH", "$HOME/elsewhere", Some("Bearer moved")),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
    ] {
        Outcome::of(user.command("sample tiny/other").env(variable, value)).expect(2);
        assert_eq!(user.hub.take_requests()[0].authorization.as_deref(), expected);
    }
}
