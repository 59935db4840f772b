//! From a path to its files, and from files to each subtask's splits.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use encoding_rs::Encoding;
use serde::{Deserialize, Serialize};

use super::MAX_RECORD_BYTES;
use super::packing::{Packing, Unpacked};
use super::storage::{self, Entry, Input};
use crate::error::{Error, Result};
use crate::fail;

/// How much of a file is read to find its format.
const SAMPLE_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: PathBuf,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// Tells it from another host's file of the same name.
    pub inode: Option<u64>,
    /// All that a pipe of the shell's gave, for a job on a cluster.
    pub content: Option<Arc<serde_bytes::ByteBuf>>,
    packing: Packing,
    /// The encoding that the user named.
    encoding: Option<String>,
}

/// A pipe can be read once, so what was sampled of it waits here for the job.
#[derive(Clone, Debug, Default)]
pub struct Sampled(Arc<Mutex<Option<StartedPipe>>>);

/// What has been read, and the rest.
type StartedPipe = (Vec<u8>, File);

/// The files that a file, folder or glob names, in order.
pub fn list(path: &Path, encoding: Option<&str>) -> Result<Vec<InputFile>> {
    let find =
        |path: &Path, size| InputFile::find(path, size, encoding).map_err(|error| Error::io("read", path, error));
    match members(path).map_err(|error| Error::io("read", path, error))? {
        None => Ok(vec![find(path, None)?]),
        Some(entries) if entries.is_empty() => fail!("there are no files to read in {}", path.display()),
        Some(entries) => entries.iter().map(|entry| find(&entry.path, Some(entry.size))).collect(),
    }
}

/// Those of a folder or a glob. Any other path has none.
pub fn members(path: &Path) -> io::Result<Option<Vec<Entry>>> {
    let store = storage::of(path)?;
    let entries = match store.stat(path)? {
        Some(found) if found.is_folder => Some(
            store
                .list(path)?
                .into_iter()
                .filter(|entry| !entry.is_folder && !entry.name().starts_with(['.', '_']))
                .collect(),
        ),
        Some(_) => None,
        None => storage::matches(store.as_ref(), &path.to_string_lossy())?,
    };
    Ok(entries.map(|mut entries: Vec<Entry>| {
        // Parts 1 to N are read in the order in which they were written.
        entries.sort_by_cached_key(|entry| {
            (entry.path.parent().map(Path::to_owned), entry.name().parse::<u64>().ok(), entry.path.clone())
        });
        entries
    }))
}

impl InputFile {
    /// One whose end is not known.
    pub fn live(path: PathBuf) -> InputFile {
        InputFile { path, size: None, inode: None, content: None, packing: Packing::Plain, encoding: None }
    }

    fn find(path: &Path, size: Option<u64>, encoding: Option<&str>) -> io::Result<InputFile> {
        let mut file = InputFile { encoding: encoding.map(str::to_owned), ..InputFile::live(path.into()) };
        if !storage::is_local(path) {
            let missing = || io::Error::other("there is no such file");
            file.size = Some(
                size.map_or_else(|| storage::of(path)?.stat(path)?.map(|entry| entry.size).ok_or_else(missing), Ok)?,
            );
        } else if path != "-" {
            // Files such as those in /proc report no size, yet have content.
            let metadata = path.metadata()?;
            (file.size, file.inode) = (Some(metadata.len()).filter(|len| *len > 0), Some(metadata.ino()));
        }
        if file.size > Some(0) {
            file.packing = Packing::of_file(path)?;
        }
        Ok(file)
    }

    pub fn name(&self) -> String {
        if self.path == Path::new("-") { "stdin".into() } else { self.path.display().to_string() }
    }

    pub fn failed(&self, error: impl std::fmt::Display) -> Error {
        Error::new(format!("cannot read {}: {error}", self.name()))
    }

    /// Whether reading it uses it up.
    pub fn is_pipe(&self) -> bool {
        self.size.is_none() && !self.path.is_file()
    }

    /// Whether its bytes are its text, so that it can be read from anywhere.
    pub fn is_plain(&self) -> bool {
        self.size.is_some() && self.packing == Packing::Plain && self.encoding.is_none()
    }

    pub fn open(&self) -> io::Result<Arc<dyn Input>> {
        storage::of(&self.path)?.open(&self.path)
    }

    fn open_pipe(&self) -> io::Result<File> {
        if self.path == Path::new("-") {
            return Ok(io::stdin().as_fd().try_clone_to_owned()?.into());
        }
        File::open(&self.path)
    }

    /// Its text, from its `bytes`.
    pub fn unpack(&self, bytes: impl Read + Send + 'static) -> Box<dyn Read + Send> {
        if self.is_plain() {
            return Box::new(bytes);
        }
        let encoding = self.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes()));
        Box::new(Unpacked::new(bytes, &self.path, encoding))
    }

    /// A checksum that tells it from a file that has replaced it. Of a large file, it takes pieces from all over.
    pub fn fingerprint(&self) -> Result<String> {
        const PIECES: u64 = 64;
        const PIECE_BYTES: u64 = 64 << 10;
        let (size, mut hasher) = (self.size.unwrap_or(0), crc32fast::Hasher::new());
        let step = (size.saturating_sub(PIECE_BYTES) / (PIECES - 1)).max(PIECE_BYTES);
        let store = storage::of(&self.path).map_err(|error| self.failed(error))?;
        for start in (0..size).step_by(step as usize) {
            hasher.update(
                &store.read(&self.path, start..size.min(start + PIECE_BYTES)).map_err(|error| self.failed(error))?,
            );
        }
        Ok(format!("{size} bytes, checksum {:08x}", hasher.finalize()))
    }

    /// Its last `bytes`, unless only reading all of it finds them.
    pub fn tail(&self, bytes: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(size) = self.size.filter(|_| self.is_plain()) else { return Ok(None) };
        storage::of(&self.path)?.read(&self.path, size.saturating_sub(bytes as u64)..size).map(Some)
    }

    /// The start of its text, and whether that is all of it.
    /// More is read where the usual sample has fewer `lines` than are wanted.
    pub fn sample(&self, sampled: &Sampled, lines: usize) -> Result<(Vec<u8>, bool)> {
        let head = |bytes| self.head(sampled, bytes).map_err(|error| self.failed(error));
        let (bytes, is_whole) = head(SAMPLE_BYTES)?;
        let is_short = !is_whole && !self.is_pipe() && memchr::memchr_iter(b'\n', &bytes).count() < lines;
        if is_short { head(MAX_RECORD_BYTES) } else { Ok((bytes, is_whole)) }
    }

    fn head(&self, sampled: &Sampled, bytes: usize) -> io::Result<(Vec<u8>, bool)> {
        let mut head = Vec::with_capacity(bytes.min(self.size.unwrap_or(0) as usize + 1));
        if !self.is_pipe() {
            let is_whole = self.unpack(storage::open(&self.path)?).take(bytes as u64).read_to_end(&mut head)? < bytes;
            return Ok((head, is_whole));
        }
        let (raw, is_whole) = sampled.extend(self, bytes)?;
        let limit = if Packing::of(&raw, &self.path)? == Packing::Plain { usize::MAX } else { bytes };
        match self.unpack(Cursor::new(raw)).take(limit as u64).read_to_end(&mut head) {
            Err(error) if is_whole || error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            outcome => Ok((head, is_whole && outcome? < limit)),
        }
    }
}

impl Sampled {
    fn extend(&self, file: &InputFile, bytes: usize) -> io::Result<(Vec<u8>, bool)> {
        let mut sampled = self.0.lock().expect("not poisoned");
        let (head, pipe) = match &mut *sampled {
            Some(started) => started,
            none => none.insert((Vec::new(), file.open_pipe()?)),
        };
        // A live pipe may not deliver more for a long time, so a header and one record will do.
        let mut chunk = vec![0; bytes];
        while head.len() < bytes && (super::live::is_ready(&*pipe, 50) || memchr::memchr_iter(b'\n', head).count() < 2)
        {
            match pipe.read(&mut chunk)? {
                0 => return Ok((head.clone(), true)),
                count => head.extend(&chunk[..count]),
            }
        }
        Ok((head.clone(), false))
    }

    /// What was sampled of a pipe, and the rest.
    pub fn take(&self, file: &InputFile) -> io::Result<(Cursor<Vec<u8>>, File)> {
        let started = self.0.lock().expect("not poisoned").take();
        let (head, rest) = started.map_or_else(|| file.open_pipe().map(|pipe| (vec![], pipe)), Ok)?;
        Ok((Cursor::new(head), rest))
    }
}
