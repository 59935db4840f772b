//! A sign of life, given regularly by a thread of its own.

use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, Sender, bounded};

/// Dropping it waits for a beat that is under way.
pub struct Heartbeat(Option<(Sender<()>, JoinHandle<()>)>);

impl Heartbeat {
    pub fn start(interval: Duration, beat: impl Fn() + Send + 'static) -> io::Result<Heartbeat> {
        let (keep, dropped) = bounded(0);
        let thread = std::thread::Builder::new().spawn(move || {
            while dropped.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                beat();
            }
        })?;
        Ok(Heartbeat(Some((keep, thread))))
    }

    pub fn stop(&mut self) {
        if let Some((keep, thread)) = self.0.take() {
            drop(keep);
            _ = thread.join();
        }
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        self.stop();
    }
}
