//! A lock for stores that have none: a file that its holder keeps rewriting. One that stays the same is free.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

use super::Lock;

const RENEWAL: Duration = Duration::from_secs(1);
const EXPIRY: Duration = Duration::from_secs(10);
/// Of two that write at once, the later has written by then.
const SETTLING: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Claim {
    path: PathBuf,
    holder: String,
}

pub struct Lease {
    claim: Claim,
    renewing: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Claim {
    fn read(&self) -> io::Result<Option<Vec<u8>>> {
        super::unless_missing(super::of(&self.path)?.read(&self.path, 0..u64::MAX))
    }

    fn write(&self) -> io::Result<()> {
        super::of(&self.path)?
            .publish(&self.path, &mut format!("{} {}\n", self.holder, jiff::Timestamp::now()).as_bytes())
    }

    fn holds(&self) -> io::Result<bool> {
        // HDFS drops a file's blocks as it is replaced, so a read during a renewal can fail.
        Ok(self.read().or_else(|_| self.read())?.is_some_and(|text| text.starts_with(self.holder.as_bytes())))
    }
}

impl Lease {
    pub fn take(path: &Path) -> io::Result<Option<Lease>> {
        let (claim, started) =
            (Claim { path: path.into(), holder: format!("{:032x}", fastrand::u128(..)) }, Instant::now());
        let first = claim.read()?;
        while first.is_some() && started.elapsed() < EXPIRY {
            std::thread::sleep(RENEWAL);
            match claim.read()? {
                None => break,
                now if now != first => return Ok(None),
                _ => {}
            }
        }
        claim.write()?;
        std::thread::sleep(SETTLING);
        if !claim.holds()? {
            return Ok(None);
        }
        let ((keep, dropped), renewed) = (bounded(0), claim.clone());
        let thread = std::thread::spawn(move || {
            while dropped.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                _ = renewed.holds().and_then(|holds| if holds { renewed.write() } else { Ok(()) });
            }
        });
        Ok(Some(Lease { claim, renewing: Some((keep, thread)) }))
    }
}

impl Lock for Lease {
    fn is_held(&self) -> io::Result<bool> {
        self.claim.holds()
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((keep, thread)) = self.renewing.take() {
            drop(keep);
            _ = thread.join();
        }
        if self.claim.holds().unwrap_or(false) {
            _ = super::of(&self.claim.path).and_then(|store| store.remove(&self.claim.path));
        }
    }
}
