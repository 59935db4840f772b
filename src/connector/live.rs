//! Input that arrives in its own time: pipes, sockets and growing files. A thread waits for it, so workers never do.

use std::io::{self, ErrorKind, Read};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, TryRecvError, bounded};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;
/// How soon a waiting thread notices that its job has ended, or that a followed file has grown.
pub const PATIENCE: Duration = Duration::from_millis(50);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub type Waker = Arc<dyn Fn() + Send + Sync>;

pub fn is_ready(input: impl AsFd, milliseconds: i64) -> bool {
    let timeout = Timespec { tv_sec: 0, tv_nsec: milliseconds * 1_000_000 };
    poll(&mut [PollFd::new(&input, PollFlags::IN)], Some(&timeout)).is_ok_and(|ready| ready > 0)
}

pub fn connect(host: &str, port: u16) -> Result<TcpStream> {
    let attempt = || {
        let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
        for address in (host, port).to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        outcome.and_then(|socket: TcpStream| socket.set_nodelay(true).map(|()| socket))
    };
    attempt().map_err(|error: io::Error| Error::new(format!("cannot connect to {host}:{port}: {error}")))
}

/// Gives `WouldBlock` after a short wait.
pub struct Patient<T>(pub T);

impl<T: Read + AsFd> Read for Patient<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match is_ready(&self.0, PATIENCE.as_millis() as i64) {
            true => self.0.read(buffer),
            false => Err(ErrorKind::WouldBlock.into()),
        }
    }
}

/// Reads what a thread has fetched, or gives `WouldBlock` at once.
pub struct Live {
    chunks: Receiver<io::Result<Vec<u8>>>,
    current: io::Cursor<Vec<u8>>,
    _is_wanted: Arc<()>,
}

impl Live {
    pub fn start(mut input: impl Read + Send + 'static, waker: Waker) -> Live {
        let ((sender, chunks), wanted) = (bounded(16), Arc::new(()));
        let watcher = Arc::downgrade(&wanted);
        std::thread::spawn(move || {
            let mut buffer = vec![0; CHUNK_BYTES];
            while watcher.strong_count() > 0 {
                let chunk = match input.read(&mut buffer) {
                    Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => continue,
                    Ok(0) => break,
                    Ok(CHUNK_BYTES) => Ok(std::mem::replace(&mut buffer, vec![0; CHUNK_BYTES])),
                    outcome => outcome.map(|count| buffer[..count].to_vec()),
                };
                if sender.send(chunk).is_err() {
                    break;
                }
                waker();
            }
            drop(sender);
            waker();
        });
        Live { chunks, current: io::Cursor::default(), _is_wanted: wanted }
    }
}

impl Read for Live {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64 {
            self.current = match self.chunks.try_recv() {
                Ok(chunk) => io::Cursor::new(chunk?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.current.read(buffer)
    }
}
