//! A stand-in for Hugging Face's hub on this machine, which serves the tiny Llama as `tiny/llama`.
//!
//! As on the hub, a small file's ETag is its Git object ID, and weights are described by a redirect that states
//! their SHA-256 and size.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use sha1::{Digest, Sha1};
use sha2::Sha256;

use crate::sandbox::project_file;

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

#[derive(Clone, Debug)]
pub struct Request {
    pub is_head: bool,
    pub file: String,
    /// The first byte that it asks for.
    pub start: usize,
    pub authorization: Option<String>,
}

pub struct Answer {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub body: Vec<u8>,
    /// Only this many bytes of the body are sent, though all are announced.
    pub cut_after: Option<usize>,
    /// The connection then stays open and silent.
    pub stalls: bool,
}

impl Answer {
    /// A failure that asks to be tried again at once, so that tests need not wait.
    pub fn failure(status: u16, code: Option<&str>) -> Self {
        let mut headers = vec![("Retry-After", "0".to_string())];
        headers.extend(code.map(|code| ("X-Error-Code", code.into())));
        Self { status, headers, body: Vec::new(), cut_after: None, stalls: false }
    }

    pub fn absent() -> Self {
        let mut answer = Self::failure(404, Some("EntryNotFound"));
        answer.headers.push(("X-Repo-Commit", COMMIT.into()));
        answer
    }
}

type Fault = Box<dyn FnMut(&Request, &mut Answer) + Send>;

#[derive(Default)]
struct State {
    fault: Option<Fault>,
    requests: Vec<Request>,
}

pub struct Hub {
    pub address: String,
    state: Arc<Mutex<State>>,
}

impl Hub {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub =
            Self { address: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = hub.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().map(Result::unwrap) {
                let state = state.clone();
                thread::spawn(move || serve(stream, &state));
            }
        });
        hub
    }

    /// From now on `fault` may change each answer.
    pub fn set_fault(&self, fault: impl FnMut(&Request, &mut Answer) + Send + 'static) {
        self.state.lock().unwrap().fault = Some(Box::new(fault));
    }

    pub fn mend(&self) {
        self.state.lock().unwrap().fault = None;
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.lock().unwrap().requests)
    }
}

fn serve(mut stream: TcpStream, state: &Mutex<State>) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let lines = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let header = |name: &str| {
        let mut headers = lines.iter().filter_map(|line| line.split_once(": "));
        headers.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.to_string())
    };
    let path = lines[0].split(' ').nth(1).unwrap();
    let request = Request {
        is_head: lines[0].starts_with("HEAD"),
        file: path.rsplit('/').next().unwrap().into(),
        start: header("range")
            .map_or(0, |range| range["bytes=".len()..].trim_end_matches('-').parse().unwrap()),
        authorization: header("authorization"),
    };
    let mut answer = answer(path, &request);
    {
        let mut state = state.lock().unwrap();
        // A download of weights is recorded and spoilt once, at the file server.
        if request.is_head || answer.status != 302 {
            state.fault.iter_mut().for_each(|fault| fault(&request, &mut answer));
            state.requests.push(request.clone());
        }
    }
    let headers = String::from_iter(answer.headers.iter().map(|(key, value)| format!("{key}: {value}\r\n")));
    let length = answer.body.len();
    let head = format!(
        "HTTP/1.1 {} -\r\n{headers}Content-Length: {length}\r\nConnection: close\r\n\r\n",
        answer.status
    );
    let sent = if request.is_head { 0 } else { answer.cut_after.unwrap_or(length) };
    // The client may hang up first.
    stream.write_all(&[head.as_bytes(), &answer.body[..sent]].concat()).ok();
    if answer.stalls {
        stream.read_to_end(&mut Vec::new()).ok();
    }
}

fn answer(path: &str, request: &Request) -> Answer {
    let is_file_server = path.starts_with("/files/");
    if !is_file_server && !path.starts_with("/tiny/llama/resolve/") {
        return Answer::failure(401, Some("RepoNotFound"));
    }
    let Ok(contents) = fs::read(project_file("tests/oracle/hub/llama").join(&request.file)) else {
        return Answer::absent();
    };
    let hex = |hash: &[u8]| String::from_iter(hash.iter().map(|byte| format!("{byte:02x}")));
    let mut answer = Answer {
        status: if request.start == 0 { 200 } else { 206 },
        headers: vec![("X-Repo-Commit", COMMIT.into())],
        body: contents[request.start..].into(),
        cut_after: None,
        stalls: false,
    };
    if is_file_server {
        answer.headers = vec![("ETag", format!("\"{}\"", "0".repeat(64)))];
    } else if request.file.ends_with(".safetensors") {
        answer.status = 302;
        answer.body.clear();
        answer.headers.extend([
            ("Location", format!("/files/{}", request.file)),
            ("X-Linked-Etag", format!("\"{}\"", hex(&Sha256::digest(&contents)))),
            ("X-Linked-Size", contents.len().to_string()),
        ]);
    } else {
        let object = [format!("blob {}\0", contents.len()).as_bytes(), &contents].concat();
        answer.headers.push(("ETag", format!("W/\"{}\"", hex(&Sha1::digest(object)))));
    }
    answer
}
