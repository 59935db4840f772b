//! The files of this machine.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use super::{Entry, Input, Output, Store};

pub struct Local;

struct Stream(Arc<File>, Range<u64>);

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (buffer.len() as u64).min(self.1.end.saturating_sub(self.1.start)) as usize;
        self.0.read_at(&mut buffer[..len], self.1.start).inspect(|count| self.1.start += *count as u64)
    }
}

impl Input for File {
    fn stream(self: Arc<Self>, range: Range<u64>) -> Box<dyn Read + Send> {
        Box::new(Stream(self, range))
    }
}

impl Output for File {
    fn syncer(&self) -> Option<Box<dyn FnOnce() -> io::Result<()> + Send>> {
        let file = self.try_clone();
        Some(Box::new(|| file?.sync_data()))
    }

    fn finish(self: Box<Self>) -> io::Result<()> {
        Ok(())
    }
}

fn unless_missing<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    outcome.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}

impl Store for Local {
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        Ok(unless_missing(path.metadata())?.map(|found| Entry {
            path: path.into(),
            size: found.len(),
            is_folder: found.is_dir(),
        }))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let entries = unless_missing(fs::read_dir(folder))?.into_iter().flatten();
        entries.filter_map(|entry| entry.and_then(|entry| self.stat(&entry.path())).transpose()).collect()
    }

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Input>> {
        Ok(Arc::new(File::open(path)?))
    }

    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>> {
        Ok(Box::new(File::create(path)?))
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        unless_missing(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).map(drop)
    }

    fn sync_folder(&self, path: &Path) -> io::Result<()> {
        File::open(Path::new(".").join(path))?.sync_all()
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send>>> {
        let file = File::create(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
