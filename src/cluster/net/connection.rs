//! Messages over TLS, with heartbeats.
//!
//! Both ends first send `MILLRACE`, a space, their version and a line end, in the clear and the same in every
//! version. TLS follows, then the token, then messages, each after its length.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded};

use super::{Link, Message, Request, Secret, VERSION};
use crate::error::{Error, Result};
use crate::fail;

pub const GREETING: &str = "MILLRACE ";
/// The other end counts as lost after this long without a heartbeat.
pub const SILENCE: Duration = Duration::from_secs(8);
const HEARTBEAT: Duration = Duration::from_secs(1);
/// A plan, with its captured values and collections, or any other message.
const MAX_PLAN_BYTES: usize = 256 << 20;
const MAX_TOKEN_BYTES: usize = 4096;

#[derive(Clone, Debug)]
pub struct Address {
    pub host: String,
    pub port: u16,
}

impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

/// It closes when it is dropped.
pub struct Connection {
    link: Link,
    writing: Mutex<()>,
    /// In epoch milliseconds.
    pub last_heard: AtomicI64,
    _keeps_heart_beating: Sender<()>,
}

/// Says why a connection failed in words that fit after "it".
fn lost(error: io::Error) -> Error {
    Error::new(match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => "stopped answering".into(),
        ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => "closed the connection".into(),
        _ => format!("cannot be reached: {error}"),
    })
}

/// Exchanges versions, and refuses another than ours.
fn greet(mut socket: &TcpStream) -> Result<()> {
    socket.set_nodelay(true).and(socket.set_read_timeout(Some(SILENCE))).map_err(lost)?;
    socket.write_all(format!("{GREETING}{VERSION}\n").as_bytes()).map_err(lost)?;
    let (mut line, mut byte) = (Vec::new(), [0]);
    while byte != *b"\n" && line.len() < 100 {
        socket.read_exact(&mut byte).map_err(lost)?;
        line.extend(byte);
    }
    match String::from_utf8_lossy(&line).trim_end().strip_prefix(GREETING) {
        Some(VERSION) => Ok(()),
        Some(other) => fail!("is version {}, but this is version {VERSION}", other.escape_debug()),
        None => fail!("is not Millrace"),
    }
}

fn write_frame(mut link: Link, bytes: &[u8]) -> Result<()> {
    link.write_all(&[&(bytes.len() as u32).to_le_bytes(), bytes].concat()).map_err(lost)
}

fn read_frame(mut link: Link, limit: usize) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    link.read_exact(&mut length).map_err(lost)?;
    if u32::from_le_bytes(length) as usize > limit {
        fail!("sent a message of more than {limit} bytes");
    }
    let mut bytes = vec![0; u32::from_le_bytes(length) as usize];
    link.read_exact(&mut bytes).map(|()| bytes).map_err(lost)
}

fn beat(connection: &Weak<Connection>, closed: &Receiver<()>) {
    let send = || connection.upgrade().is_some_and(|connection| connection.send(&Message::Heartbeat).is_ok());
    while closed.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) && send() {}
}

impl Connection {
    fn new(link: Link) -> Arc<Connection> {
        let (open, closed) = bounded(0);
        let connection = Arc::new(Connection {
            link,
            writing: Mutex::new(()),
            last_heard: AtomicI64::new(0),
            _keeps_heart_beating: open,
        });
        let watched = Arc::downgrade(&connection);
        std::thread::spawn(move || beat(&watched, &closed));
        connection
    }

    pub fn open(address: &Address, secret: &Secret, request: Request) -> Result<Arc<Connection>> {
        let socket = crate::connector::connect(&address.host, address.port)?;
        let open = || {
            greet(&socket)?;
            let link = Link::client(socket, secret).map_err(|error| match error.kind() {
                ErrorKind::InvalidData => Error::new("has another token").note("copy the token file from its host"),
                _ => lost(error),
            })?;
            write_frame(link.clone(), secret.token.as_bytes())?;
            let connection = Connection::new(link);
            connection.send(&Message::Request(request)).map(|()| connection)
        };
        open().map_err(|error| address.blame(error))
    }

    pub fn accept(socket: TcpStream, secret: &Secret) -> Result<(Arc<Connection>, Request)> {
        greet(&socket)?;
        let link = Link::server(socket, secret).map_err(lost)?;
        if !secret.admits(&read_frame(link.clone(), MAX_TOKEN_BYTES)?) {
            fail!("has another token");
        }
        let connection = Connection::new(link);
        if let Message::Request(request) = connection.receive()? {
            Ok((connection, request))
        } else {
            fail!("made no request")
        }
    }

    pub fn socket(&self) -> &TcpStream {
        &self.link.socket
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        let bytes = postcard::to_stdvec(message).map_err(|error| format!("cannot be sent this: {error}"))?;
        if bytes.len() > MAX_PLAN_BYTES {
            fail!("takes at most {} MB at once, and this is {} MB", MAX_PLAN_BYTES >> 20, bytes.len() >> 20);
        }
        let _turn = self.writing.lock().expect("not poisoned");
        write_frame(self.link.clone(), &bytes)
    }

    /// The next message other than a heartbeat.
    pub fn receive(&self) -> Result<Message> {
        loop {
            self.last_heard.store(jiff::Timestamp::now().as_millisecond(), Ordering::Relaxed);
            match postcard::from_bytes(&read_frame(self.link.clone(), MAX_PLAN_BYTES)?) {
                Ok(Message::Heartbeat) => {}
                outcome => return outcome.map_err(|error| format!("sent a damaged message: {error}").into()),
            }
        }
    }

    /// Ends whatever is reading or writing.
    pub fn close(&self) {
        _ = self.socket().shutdown(Shutdown::Both);
    }

    /// Sends a last message, and waits for the other end to close. Closing first could discard the message.
    pub fn end(&self, message: &Message) {
        if self.send(message).is_ok() {
            while self.receive().is_ok() {}
        }
    }
}

impl Address {
    /// Completes a connection's error, whose message fits after "it".
    pub fn blame(&self, mut error: Error) -> Error {
        error.message = format!("the JobManager at {self} {}", error.message);
        error
    }
}
