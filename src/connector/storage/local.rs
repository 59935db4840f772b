//! The files of this machine.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Entry, Input, Lock, Output, Store, unless_missing};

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

fn entry(path: PathBuf, found: &fs::Metadata) -> Entry {
    Entry {
        path,
        size: found.len(),
        is_folder: found.is_dir(),
        modified: found.mtime() * 1000 + found.mtime_nsec() / 1_000_000,
    }
}

impl Lock for File {}

impl Store for Local {
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>> {
        Ok(unless_missing(path.metadata())?.map(|found| entry(path.into(), &found)))
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>> {
        let describe = |found: io::Result<fs::DirEntry>| {
            let path = folder.join(found?.file_name());
            // A link that leads nowhere is listed, so that reading it fails.
            Ok(unless_missing(path.metadata().or_else(|_| path.symlink_metadata()))?.map(|found| entry(path, &found)))
        };
        let entries = unless_missing(fs::read_dir(Path::new(".").join(folder)))?.into_iter().flatten();
        entries.filter_map(|found| describe(found).transpose()).collect()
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

    fn copy_permissions(&self, old: &Path, new: &Path) -> io::Result<()> {
        fs::set_permissions(new, old.metadata()?.permissions())
    }

    fn concatenate(&self, parts: &[PathBuf]) -> io::Result<PathBuf> {
        let mut whole = File::options().write(true).open(&parts[0])?;
        whole.seek(io::SeekFrom::End(0))?;
        parts[1..].iter().try_for_each(|part| io::copy(&mut File::open(part)?, &mut whole).map(drop))?;
        Ok(parts[0].clone())
    }

    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Lock>>> {
        let file = File::create(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Box::new(file))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}
