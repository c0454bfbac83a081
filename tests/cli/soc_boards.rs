//! `synth --board`'s refusals, and `tapegrad board` against a mock of the firmware behind a link that loses and damages
//! messages. `make check-soc` runs the real firmware.

use std::{
    fs,
    io::{Read, Write},
    net::UdpSocket,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::Duration,
};

use serialport::{SerialPort, TTYPort};

use crate::sandbox::Sandbox;

const TINY: &str = "sensor --set model.width=4 --set model.heads=1 --set model.mlp_width=4 --set model.layers=1 \
    --set train.batch=1 --data readings.csv";
/// Where the firmware has its inbox and the core's memory.
const INBOX: usize = 512 << 10;
const MEMORY: usize = 3 << 20;
const DRAM_BYTES: usize = 4 << 20;
/// How long the mock waits for a message before it looks whether the test has ended.
const POLL: Duration = Duration::from_millis(20);

#[test]
fn what_a_board_cannot_hold_is_refused_with_the_key_to_change() {
    let sandbox = Sandbox::new();
    for (arguments, expected) in [
        ("microgpt --board ulx3s", "a chip on AXI"),
        ("sensor --board ulx3s --set hardware.multipliers=320", "DSPs, and the ULX3S 85F has 152"),
        ("sensor --board ecpix5 --set hardware.scratchpad_bytes=524288", "lower hardware.scratchpad_bytes"),
        ("sensor --board ulx3s --set model.width=256 --set model.mlp_width=1024", "the board has 32.00 MiB"),
        ("sensor --board ecpix5 --device 25k", "choose from um5g-85k, um5g-45k"),
        ("sensor --board ulx3s --ip 127.0.0.1", "has no Ethernet"),
    ] {
        let stderr = sandbox.run(&format!("synth --target ecp5 {arguments} --out soc")).expect(2).stderr;
        assert!(stderr.contains(expected), "{stderr}");
        assert!(!sandbox.path("soc").exists());
    }
}

/// Keeps what it is sent, and learns nothing. Its link spoils some requests and some replies.
#[derive(Default)]
struct MockFirmware {
    chip_id: u32,
    dram: Vec<u8>,
    model_bytes: u32,
    resets: u32,
    /// The inbox of each step that has been taken and not lost.
    steps: Vec<Vec<u8>>,
    messages: usize,
    last_request: Vec<u8>,
    last_reply: Vec<u8>,
}

fn words(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect()
}

impl MockFirmware {
    fn answer(&mut self, request: &[u8]) -> Vec<u8> {
        let (body, checksum) = request.split_last_chunk().unwrap();
        assert_eq!(crc32fast::hash(body).to_le_bytes(), *checksum);
        self.messages += 1;
        if self.messages % 17 == 3 {
            return Vec::new();
        }
        if request != self.last_request {
            self.last_request = request.into();
            self.last_reply = Vec::from_iter(self.obey(body).into_iter().flat_map(u32::to_le_bytes));
            self.last_reply.extend(crc32fast::hash(&self.last_reply).to_le_bytes());
        }
        let mut reply = self.last_reply.clone();
        match self.messages % 17 {
            7 => reply[12] ^= 1,
            11 => _ = reply.remove(5),
            _ => {}
        }
        reply
    }

    fn obey(&mut self, request: &[u8]) -> Vec<u32> {
        const OTHER_STEP: u32 = 5;
        let (header, data) = request.split_at(20);
        let [number, command, first, second, _] = words(header)[..] else { unreachable!() };
        let mut outcome = 0;
        let mut results = [0; 5];
        match command {
            0 => results = [1, self.chip_id, DRAM_BYTES as u32, self.model_bytes, words(&self.dram[..16])[3]],
            1 => {
                let written = &mut self.dram[first as usize..][..4 * second as usize];
                written.fill(0);
                written[..data.len()].copy_from_slice(data);
            }
            4 => self.model_bytes = first,
            5 if first == 5 && self.resets == 0 => {
                self.resets = 1;
                self.steps.truncate(2);
                outcome = OTHER_STEP;
            }
            5 => {
                assert_eq!((first as usize, second), (self.steps.len(), 1));
                self.steps.push(self.dram[INBOX..][..16].into());
            }
            _ => {}
        }
        [&[!number, outcome, self.resets, self.steps.len() as u32], &results[..]].concat()
    }

    fn serve_udp(&mut self, socket: &UdpSocket) {
        let mut datagram = [0; 1500];
        if let Ok((length, host)) = socket.recv_from(&mut datagram) {
            socket.send_to(&[&[0, 0], &self.answer(&datagram[2..length])[..]].concat(), host).unwrap();
        }
    }

    /// `frame` is the part of a SLIP frame that has arrived.
    fn serve_serial(&mut self, port: &mut TTYPort, frame: &mut Vec<u8>) {
        let mut bytes = [0; 4096];
        let count = port.read(&mut bytes).unwrap_or(0);
        for &byte in &bytes[..count] {
            if byte != 0xC0 {
                frame.push(byte);
            } else if !frame.is_empty() {
                let mut parts = frame.split(|&byte| byte == 0xDB);
                let mut request = parts.next().unwrap().to_vec();
                for part in parts {
                    request.push(if part[0] == 0xDC { 0xC0 } else { 0xDB });
                    request.extend(&part[1..]);
                }
                frame.clear();
                let escaped = self.answer(&request).into_iter().flat_map(|byte| match byte {
                    0xC0 => vec![0xDB, 0xDC],
                    0xDB => vec![0xDB, 0xDD],
                    _ => vec![byte],
                });
                port.write_all(&Vec::from_iter(escaped.chain([0xC0]))).unwrap();
            }
        }
    }
}

/// Eight examples, whose one reading is 1.0, 1.1 and so on; and a mock with the chip of their image.
fn image_and_mock() -> (Sandbox, MockFirmware) {
    let sandbox = Sandbox::new();
    let rows: String = (0..8).map(|row| format!("1.{row},{}\n", ["up", "down"][row % 2])).collect();
    sandbox.write("readings.csv", format!("x,class\n{rows}"));
    let image = sandbox.json(&format!("image {TINY} --set train.steps=1 --out image"));
    let chip_id = image["chip_id"].as_u64().unwrap() as u32;
    assert!(!sandbox.path("image/driver.py").exists(), "the Python driver cannot reach a chip on AXI");
    (sandbox, MockFirmware { chip_id, dram: vec![0xAA; DRAM_BYTES], ..MockFirmware::default() })
}

/// Runs `commands` while `serve` is called again and again.
fn while_serving(mut serve: impl FnMut() + Send, commands: impl FnOnce() + Send) {
    let has_ended = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !has_ended.load(Ordering::Relaxed) {
                serve();
            }
        });
        let outcome = scope.spawn(commands).join();
        has_ended.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn load_and_learn(sandbox: &Sandbox, link: &str) {
    let flags = format!("--image image --link {link}");
    let learn = format!("board learn {flags} --data readings.csv --set train.learning_rate=0.25");
    assert!(sandbox.run(&learn).expect(2).stderr.contains("run `tapegrad board load`"));
    sandbox.run(&format!("board load {flags}")).expect(0);
    let learnt = sandbox.json(&learn);
    assert_eq!([&learnt["last_step"], &learnt["resets"]], [8, 1]);
}

fn expect_all_to_have_arrived(sandbox: &Sandbox, mock: &MockFirmware) {
    let file = fs::read(sandbox.path("image/load.bin")).unwrap();
    let mut records = &file[16..];
    while let [1, address, length, ..] = words(&records[..20])[..] {
        let (bytes, rest) = records[20..].split_at(length as usize);
        assert_eq!(&mock.dram[MEMORY + address as usize..][..bytes.len()], bytes);
        records = rest;
    }
    assert_eq!(records.len(), 20);

    assert_eq!(mock.steps.len(), 8);
    for (step, inbox) in (0..).zip(&mock.steps) {
        // The rate has 48 fraction bits and falls in a line. The classes are in sorted order.
        let expected = [(8 - step) << 43, 1, 1 - step % 2, 10 + step];
        let packed = inbox.split_inclusive(|byte| byte & 0x80 == 0).take(expected.len());
        let unpacked = packed
            .map(|bytes| bytes.iter().rev().fold(0, |sum, &byte| sum << 7 | u64::from(byte & 0x7F)) / 2);
        assert_eq!(Vec::from_iter(unpacked), expected);
    }
}

#[test]
fn a_model_and_each_step_arrive_over_udp_despite_losses_and_a_reset() {
    let (sandbox, mut mock) = image_and_mock();
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket.set_read_timeout(Some(POLL)).unwrap();
    let link = socket.local_addr().unwrap().to_string();
    while_serving(|| mock.serve_udp(&socket), || load_and_learn(&sandbox, &link));
    expect_all_to_have_arrived(&sandbox, &mock);

    let load = format!("board load --image image --link {link}");
    mock.chip_id += 1;
    while_serving(
        || mock.serve_udp(&socket),
        || assert!(sandbox.run(&load).expect(2).stderr.contains("write the image with --chip")),
    );
    assert!(
        sandbox.run(&format!("{load} --timeout 1")).expect(3).stderr.contains("has not answered for 1 s")
    );
}

#[test]
fn a_model_and_each_step_arrive_over_a_serial_port_despite_losses_and_a_reset() {
    let (sandbox, mut mock) = image_and_mock();
    let (mut board_end, host_end) = TTYPort::pair().unwrap();
    board_end.set_timeout(POLL).unwrap();
    let link = host_end.name().unwrap();
    let mut frame = Vec::new();
    while_serving(|| mock.serve_serial(&mut board_end, &mut frame), || load_and_learn(&sandbox, &link));
    expect_all_to_have_arrived(&sandbox, &mock);
}
