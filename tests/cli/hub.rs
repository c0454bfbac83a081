//! Models by name, from a stand-in for the hub on this machine.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use crate::{
    pretrained::{LORA, with_models},
    sandbox::{Outcome, Sandbox, project_file},
};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves `tiny/llama`, and gives its address. While `cuts` is set, half of each file of weights is lost.
fn serve(cuts: Arc<AtomicBool>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = Vec::from_iter(lines.take_while(|line| !line.is_empty())).remove(0);
            let file = request.split(' ').nth(1).unwrap().strip_prefix("/tiny/llama/resolve/");
            let file = file.and_then(|rest| rest.split_once('/')).map(|(_, file)| file);
            let body = file.and_then(|file| fs::read(project_file("tests/oracle/hub/llama").join(file)).ok());
            let (status, mut body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let length = body.len();
            if request.starts_with("HEAD") {
                body.clear();
            } else if cuts.load(Ordering::Relaxed) && request.contains(".safetensors ") {
                body.truncate(length / 2);
            }
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Length: {length}\r\nX-Repo-Commit: {COMMIT}\r\n");
            stream.write_all(&[head.as_bytes(), b"Connection: close\r\n\r\n", &body].concat()).unwrap();
        }
    });
    address
}

fn run(sandbox: &Sandbox, hub: &str, is_offline: bool, line: &str) -> Outcome {
    let mut command = sandbox.command(line);
    command.env("HF_ENDPOINT", hub).env("HF_HOME", sandbox.path("home")).env("NO_PROXY", "127.0.0.1");
    command.env_remove("HF_HUB_CACHE").env_remove("HF_TOKEN").env("HF_HUB_OFFLINE", is_offline.to_string());
    Outcome::of(&mut command)
}

#[test]
fn a_cut_download_is_refused_and_a_whole_one_lies_in_the_usual_cache() {
    let (sandbox, cuts) = (with_models(), Arc::new(AtomicBool::new(true)));
    let (hub, train) = (serve(cuts.clone()), format!("{LORA} --set train.steps=2 --json --from"));
    assert!(run(&sandbox, &hub, true, "sample tiny/llama").expect(2).stderr.contains("HF_HUB_OFFLINE"));
    assert!(run(&sandbox, &hub, false, "sample tiny/other").expect(2).stderr.contains("no such model"));
    assert!(run(&sandbox, &hub, false, "sample tiny/llama").expect(2).stderr.contains("was cut short"));

    cuts.store(false, Ordering::Relaxed);
    let by_name = run(&sandbox, &hub, false, &format!("{train} tiny/llama --out run")).expect(0).json();
    let by_folder = sandbox.run(&format!("{train} llama")).expect(0).json();
    assert_eq!(by_name["weights_sha256"], by_folder["weights_sha256"]);
    assert_eq!(sandbox.read("home/hub/models--tiny--llama/refs/main"), COMMIT);
    assert!(sandbox.path(&format!("home/hub/models--tiny--llama/snapshots/{COMMIT}/config.json")).is_file());
    run(&sandbox, &hub, true, "export run --out adapter").expect(0);
    assert!(sandbox.read("adapter/adapter_config.json").contains("\"tiny/llama\""));
}
