//! From a path to its files, and from files to each subtask's splits.

use std::fs::File;
use std::io::{Cursor, Read};
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::fail;

/// How much of a file is read to find its format.
pub const SAMPLE_BYTES: usize = 128 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputFile {
    pub path: PathBuf,
    /// Unknown for a pipe.
    pub size: Option<u64>,
    /// Tells it from another host's file of the same name.
    pub inode: u64,
    /// All that a pipe of the shell's gave, for a job on a cluster.
    pub content: Option<Arc<serde_bytes::ByteBuf>>,
}

/// A pipe can be read once, so what was sampled of it waits here for the job.
#[derive(Clone, Debug, Default)]
pub struct Sampled(Arc<Mutex<Option<StartedPipe>>>);

/// What has been read, and the rest.
type StartedPipe = (Vec<u8>, File);

/// The files that a path names, in order. In a folder, subfolders and names that start with `.` or `_` are skipped.
pub fn list(path: &Path) -> Result<Vec<InputFile>> {
    if path == Path::new("-") {
        return Ok(vec![InputFile::live(path.into())]);
    }
    let metadata = std::fs::metadata(path).map_err(|error| Error::io("read", path, error))?;
    if !metadata.is_dir() {
        // Files such as those in /proc report no size, yet have content.
        return Ok(vec![InputFile {
            size: Some(metadata.len()).filter(|size| *size > 0),
            inode: metadata.ino(),
            ..InputFile::live(path.into())
        }]);
    }
    let entries = std::fs::read_dir(path).and_then(|entries| entries.collect::<Result<Vec<_>, _>>());
    let mut names: Vec<_> = entries.map_err(|error| Error::io("list", path, error))?;
    names.retain(|entry| !entry.file_name().to_string_lossy().starts_with(['.', '_']) && !entry.path().is_dir());
    // Parts 1 to N are read in the order in which they were written.
    names.sort_by_key(|entry| (entry.file_name().to_string_lossy().parse::<u64>().ok(), entry.file_name()));
    if names.is_empty() {
        fail!("there are no files to read in {}", path.display());
    }
    Ok(names.iter().map(|entry| list(&entry.path())).collect::<Result<Vec<_>>>()?.concat())
}

impl InputFile {
    /// One whose end is not known.
    pub fn live(path: PathBuf) -> InputFile {
        InputFile { path, size: None, inode: 0, content: None }
    }

    pub fn name(&self) -> String {
        if self.path == Path::new("-") { "stdin".into() } else { self.path.display().to_string() }
    }

    pub fn failed(&self, error: std::io::Error) -> Error {
        Error::new(format!("cannot read {}: {error}", self.name()))
    }

    /// Whether reading it uses it up.
    pub fn is_pipe(&self) -> bool {
        self.size.is_none() && !self.path.is_file()
    }

    pub fn open(&self) -> std::io::Result<File> {
        if self.path == Path::new("-") {
            return Ok(std::io::stdin().as_fd().try_clone_to_owned()?.into());
        }
        File::open(&self.path)
    }

    /// The start of the file, and whether that is all of it.
    pub fn sample(&self, sampled: &Sampled, bytes: usize) -> std::io::Result<(Vec<u8>, bool)> {
        let mut head = Vec::new();
        if !self.is_pipe() {
            let is_whole = self.open()?.take(bytes as u64).read_to_end(&mut head)? < bytes;
            return Ok((head, is_whole));
        }
        let mut sampled = sampled.0.lock().expect("not poisoned");
        let (head, pipe) = match &mut *sampled {
            Some(started) => started,
            none => none.insert((head, self.open()?)),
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
}

impl Sampled {
    /// What was sampled of a pipe, and the rest.
    pub fn take(&self, file: &InputFile) -> std::io::Result<(Cursor<Vec<u8>>, File)> {
        let (head, rest) =
            self.0.lock().expect("not poisoned").take().map_or_else(|| file.open().map(|pipe| (vec![], pipe)), Ok)?;
        Ok((Cursor::new(head), rest))
    }
}

/// Part of a file. It holds the records that start in its range.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub file: usize,
    pub range: Range<u64>,
}

/// Cuts the files' bytes into `count` runs, and gives run `index`. A file that cannot be cut goes where it starts.
pub fn splits(files: &[InputFile], can_cut: bool, index: usize, count: usize) -> Vec<Split> {
    let size = |file: &InputFile| file.size.unwrap_or(1);
    let total: u64 = files.iter().map(size).sum();
    let [from, to] = [index, index + 1].map(|index| (u128::from(total) * index as u128).div_ceil(count as u128) as u64);
    let (mut start, mut splits) = (0, Vec::new());
    for (position, file) in files.iter().enumerate() {
        let end = start + size(file);
        if can_cut && file.size.is_some() && from.max(start) < to.min(end) {
            splits.push(Split { file: position, range: from.max(start) - start..to.min(end) - start });
        } else if (from..to).contains(&start) {
            splits.push(Split { file: position, range: 0..file.size.unwrap_or(u64::MAX) });
        }
        start = end;
    }
    splits
}
