//! The two ways to a board: a serial port, and UDP. Either may lose or damage a message.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Read, Write},
    net::{Ipv4Addr, SocketAddrV4, UdpSocket},
    time::Duration,
};

use anyhow::Result;
use serialport::SerialPort;

use super::protocol::{MESSAGE_WORDS, SERIAL_BAUD, UDP_PORT};
use crate::error::Failure;

const MESSAGE_BYTES: usize = MESSAGE_WORDS * size_of::<u32>();

pub trait BoardLink {
    fn send(&mut self, message: &[u8]) -> io::Result<()>;

    /// Waits up to `wait` for something to arrive, and gives a message if that completes one.
    fn receive(&mut self, wait: Duration) -> io::Result<Option<Vec<u8>>>;
}

/// `address` is an IPv4 address, with or without a port, or else the path of a serial port.
pub fn open(address: &str) -> Result<Box<dyn BoardLink>> {
    let unusable = |error: &dyn std::fmt::Display| {
        let kinds = "--link is a serial port, such as /dev/ttyUSB0, or the board's IPv4 address";
        Failure::Input(format!("cannot open {address}: {error}. {kinds}"))
    };
    let at_usual_port = |_| address.parse().map(|ip| SocketAddrV4::new(ip, UDP_PORT));
    if let Ok(board) = address.parse::<SocketAddrV4>().or_else(at_usual_port) {
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.connect(board).map_err(|error| unusable(&error))?;
        return Ok(Box::new(socket));
    }
    let port = serialport::new(address, SERIAL_BAUD).open().map_err(|error| unusable(&error))?;
    Ok(Box::new(SerialLink { port, decoder: SlipDecoder::default() }))
}

/// Turns the errors that only mean a lost message into `None`.
fn unless_lost<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{ConnectionRefused, HostUnreachable, Interrupted, TimedOut, WouldBlock};
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            TimedOut | WouldBlock | Interrupted | ConnectionRefused | HostUnreachable => Ok(None),
            _ => Err(error),
        },
    }
}

/// These come before a message in a datagram. They align its words in the board's buffer.
const PADDING: [u8; 2] = [0; 2];

impl BoardLink for UdpSocket {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        unless_lost(UdpSocket::send(self, &[&PADDING, message].concat())).map(drop)
    }

    fn receive(&mut self, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        let mut datagram = [0; PADDING.len() + MESSAGE_BYTES];
        self.set_read_timeout(Some(wait))?;
        let length = unless_lost(self.recv(&mut datagram))?;
        Ok(length.and_then(|length| datagram.get(PADDING.len()..length)).map(Vec::from))
    }
}

struct SerialLink {
    port: Box<dyn SerialPort>,
    decoder: SlipDecoder,
}

impl BoardLink for SerialLink {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        /// A port that takes no byte for this long is stuck.
        const LONGEST_WRITE: Duration = Duration::from_secs(1);
        self.port.set_timeout(LONGEST_WRITE)?;
        unless_lost(self.port.write_all(&slip_frame(message))).map(drop)
    }

    fn receive(&mut self, wait: Duration) -> io::Result<Option<Vec<u8>>> {
        if self.decoder.messages.is_empty() {
            let mut bytes = [0; MESSAGE_BYTES];
            self.port.set_timeout(wait)?;
            let count = unless_lost(self.port.read(&mut bytes))?.unwrap_or(0);
            self.decoder.take(&bytes[..count]);
        }
        Ok(self.decoder.messages.pop_front())
    }
}

/// The bytes with which SLIP (RFC 1055) marks the end of a message.
const END: u8 = 0xC0;
const ESCAPE: u8 = 0xDB;
const ESCAPED_END: u8 = 0xDC;
const ESCAPED_ESCAPE: u8 = 0xDD;

/// The first `END` parts the message from any noise before it.
fn slip_frame(message: &[u8]) -> Vec<u8> {
    let mut frame = vec![END];
    for &byte in message {
        match byte {
            END => frame.extend([ESCAPE, ESCAPED_END]),
            ESCAPE => frame.extend([ESCAPE, ESCAPED_ESCAPE]),
            _ => frame.push(byte),
        }
    }
    frame.push(END);
    frame
}

#[derive(Default)]
struct SlipDecoder {
    messages: VecDeque<Vec<u8>>,
    unfinished: Vec<u8>,
    is_escaped: bool,
}

impl SlipDecoder {
    fn take(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match byte {
                END if self.unfinished.is_empty() => {}
                END => self.messages.push_back(std::mem::take(&mut self.unfinished)),
                ESCAPE => {}
                _ if self.unfinished.len() == MESSAGE_BYTES => {}
                ESCAPED_END if self.is_escaped => self.unfinished.push(END),
                ESCAPED_ESCAPE if self.is_escaped => self.unfinished.push(ESCAPE),
                _ => self.unfinished.push(byte),
            }
            self.is_escaped = byte == ESCAPE;
        }
    }
}
