//! Input that arrives in its own time: pipes, sockets and growing files. A thread waits for it, so workers never do.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::net::{TcpStream, ToSocketAddrs};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, TryRecvError, bounded};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::error::{Error, Result};

const CHUNK_BYTES: usize = 256 << 10;
/// How soon a waiting thread notices that its job has ended, or that a followed file has grown.
const PATIENCE: Duration = Duration::from_millis(50);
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

/// A file that grows, is truncated, or is replaced by another of its name. It never ends.
pub struct Followed {
    path: PathBuf,
    file: File,
    /// The last bytes that were read. If the file no longer holds them, it was truncated, even if it has regrown.
    tail: Vec<u8>,
}

impl Followed {
    const TAIL_BYTES: usize = 64;

    pub fn open(path: PathBuf) -> io::Result<Followed> {
        Ok(Followed { file: File::open(&path)?, path, tail: Vec::new() })
    }

    fn was_truncated(&mut self) -> io::Result<bool> {
        let (mut now, start) = (vec![0; self.tail.len()], self.file.stream_position()? - self.tail.len() as u64);
        Ok(self.file.read_exact_at(&mut now, start).is_err() || now != self.tail)
    }

    /// A writer keeps to the old file until it has begun the new one.
    fn was_replaced(&self) -> io::Result<bool> {
        let old = self.file.metadata()?;
        Ok(std::fs::metadata(&self.path).is_ok_and(|new| new.ino() != old.ino() && new.len() > 0))
    }

    /// Ends a half-written line, so that it is not glued to the next file's first.
    fn start_over(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file = File::open(&self.path)?;
        match std::mem::take(&mut self.tail).last() {
            None | Some(b'\n') => Err(ErrorKind::WouldBlock.into()),
            Some(_) => (&b"\n"[..]).read(buffer),
        }
    }
}

impl Read for Followed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.was_truncated()? {
            return self.start_over(buffer);
        }
        let was_replaced = self.was_replaced()?;
        match self.file.read(buffer)? {
            0 if was_replaced => self.start_over(buffer),
            0 => {
                std::thread::sleep(PATIENCE);
                Err(ErrorKind::WouldBlock.into())
            }
            count => {
                self.tail.extend(&buffer[count.saturating_sub(Self::TAIL_BYTES)..count]);
                self.tail.drain(..self.tail.len().saturating_sub(Self::TAIL_BYTES));
                Ok(count)
            }
        }
    }
}
