//! Files, wherever they are kept. A path's scheme says where.

mod local;

use std::io::{self, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Entry {
    pub path: PathBuf,
    pub size: u64,
    pub is_folder: bool,
}

impl Entry {
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
}

/// A file that is open for reading.
pub trait Input: Send + Sync {
    /// It ends early where the file does.
    fn stream(self: Arc<Self>, range: Range<u64>) -> Box<dyn Read + Send>;
}

/// A new file.
pub trait Output: Write + Send {
    /// Makes what has been written so far outlast a crash. Gives `None` where only a whole file can.
    fn syncer(&self) -> Option<Box<dyn FnOnce() -> io::Result<()> + Send>>;

    fn finish(self: Box<Self>) -> io::Result<()>;
}

pub trait Store: Send + Sync {
    fn stat(&self, path: &Path) -> io::Result<Option<Entry>>;

    /// What is directly in a folder. One that is missing is empty.
    fn list(&self, folder: &Path) -> io::Result<Vec<Entry>>;

    fn open(&self, path: &Path) -> io::Result<Arc<dyn Input>>;

    /// Its folder must have been made.
    fn create(&self, path: &Path) -> io::Result<Box<dyn Output>>;

    /// With its parents. It may be there already.
    fn make_folder(&self, path: &Path) -> io::Result<()>;

    /// It replaces a file that is in the way.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;

    /// With all that it holds. It may be missing.
    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Makes the names in a folder outlast a crash.
    fn sync_folder(&self, _path: &Path) -> io::Result<()> {
        Ok(())
    }

    /// Keeps other processes from taking the same lock until the result is dropped, or gives `None` if one has it.
    fn lock(&self, path: &Path) -> io::Result<Option<Box<dyn Send>>>;
}

pub fn of(_path: &Path) -> io::Result<Arc<dyn Store>> {
    Ok(Arc::new(local::Local))
}

impl dyn Store {
    pub fn read(&self, path: &Path, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.stream(range).read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Makes a file that outlasts a crash, and is whole or absent.
    pub fn publish(&self, path: &Path, content: &mut dyn Read) -> io::Result<()> {
        let draft = path.with_file_name(format!(".part-{:016x}", fastrand::u64(..)));
        let mut output = self.create(&draft)?;
        io::copy(content, &mut output)?;
        finish_durably(output)?;
        self.rename(&draft, path)?;
        self.sync_folder(path.parent().unwrap_or(path))
    }
}

pub fn finish_durably(output: Box<dyn Output>) -> io::Result<()> {
    output.syncer().map_or(Ok(()), |sync| sync()).and_then(|()| output.finish())
}
