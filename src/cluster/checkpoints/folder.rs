//! Checkpoints as files. `docs/checkpoints.md` describes the format; a change to it needs a new version.

use std::collections::BTreeMap;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::connector::storage::{self, Entry, Lock, Store};
use crate::error::{Cause, Error, Result};
use crate::fail;
use crate::plan::Saved;

/// The one that is written. All before it are read too.
const VERSION: u32 = 2;
const HEADING: &str = "millrace checkpoint";
const MANIFEST: &str = "_metadata";
/// It is there while a checkpoint is being written or removed, which tells that from one that has lost its manifest.
const UNFINISHED: &str = "_unfinished";
const KEPT: usize = 2;

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    pub checkpoint: u64,
    /// A random number that tells it from all others, and that of the savepoint which its job started from.
    pub id: u64,
    pub origin: Option<u64>,
    /// Whether the job had reached the end of its input.
    pub is_final: bool,
    /// By their uid or place.
    pub operators: BTreeMap<String, OperatorState>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct OperatorState {
    pub kind: String,
    /// What each of its inputs is keyed by. Version 1 does not say.
    #[serde(default)]
    pub keys: Option<Vec<String>>,
    /// The names that `agg` gives, in their order.
    #[serde(default)]
    pub aggregates: Vec<String>,
    /// A source's, each by its name and by what must stay the same about it.
    pub inputs: Vec<(String, String)>,
    pub subtasks: Vec<Saved>,
}

/// A folder that holds checkpoints or savepoints.
pub struct Folder {
    pub path: PathBuf,
    store: Arc<dyn Store>,
    lock: Option<Box<dyn Lock>>,
}

fn number(entry: &Entry) -> Option<u64> {
    let rest =
        entry.name().strip_prefix("chk-").or(entry.name().strip_prefix("savepoint-")).filter(|_| entry.is_folder)?;
    rest.split('-').next()?.parse().ok()
}

impl Folder {
    pub fn open(path: &Path) -> Result<Folder> {
        Ok(Folder {
            path: path.into(),
            store: storage::of(path).map_err(|error| Error::io("use", path, error))?,
            lock: None,
        })
    }

    /// For one job's checkpoints.
    pub fn take(path: &Path) -> Result<Folder> {
        let folder = Folder::open(path)?;
        match folder
            .store
            .make_folder(path)
            .and_then(|()| folder.store.lock(&path.join("_lock")))
            .map_err(|error| folder.failed(error))?
        {
            None => fail!("another job is using the checkpoints in {}", path.display()),
            lock => Ok(Folder { lock, ..folder }),
        }
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::io("keep checkpoints in", &self.path, error)
    }

    /// A job that has stalled may have lost its lock, and must then leave its successor's checkpoints alone.
    fn check_lock(&self) -> io::Result<()> {
        match &self.lock {
            Some(lock) if !lock.is_held()? => Err(io::Error::other("another job has taken the folder over")),
            _ => Ok(()),
        }
    }

    /// The oldest first, each with whether it was finished.
    fn list(&self) -> io::Result<Vec<(u64, PathBuf, bool)>> {
        let mut all = Vec::new();
        for entry in self.store.list(&self.path)? {
            if let Some(number) = number(&entry) {
                let files = self.store.list(&entry.path)?;
                let has = |name: &str| files.iter().any(|file| file.name() == name);
                all.push((number, entry.path, has(MANIFEST) || !has(UNFINISHED) && !files.is_empty()));
            }
        }
        all.sort();
        Ok(all)
    }

    /// The newest checkpoint in it, or itself if it is one.
    pub fn latest(&self) -> Result<Option<(PathBuf, Manifest)>> {
        let is_one = self.store.stat(&self.path.join(MANIFEST)).map_err(|error| self.failed(error))?.is_some();
        let newest =
            self.list().map_err(|error| self.failed(error))?.into_iter().rfind(|(.., is_finished)| *is_finished);
        let Some(path) = is_one.then(|| self.path.clone()).or(newest.map(|(_, path, _)| path)) else { return Ok(None) };
        let manifest = self.read(&path).map_err(|error| {
            let error = Error::new(format!("the checkpoint {} cannot be restored: {error}", path.display()))
                .because(Cause::Mismatch);
            error.note("remove it to go on from the one before, or remove them all to start over")
        })?;
        Ok(Some((path, manifest)))
    }

    fn read(&self, checkpoint: &Path) -> anyhow::Result<Manifest> {
        let text = self
            .store
            .read(&checkpoint.join(MANIFEST), 0..u64::MAX)
            .map_err(|error| anyhow::anyhow!("{MANIFEST}: {error}"))?;
        let (heading, json) = text.split_at(memchr::memchr(b'\n', &text).unwrap_or(0));
        let heading = String::from_utf8_lossy(heading);
        let (version, checksum) =
            heading.strip_prefix(HEADING).and_then(|rest| rest.trim().split_once(' ')).unwrap_or_default();
        anyhow::ensure!(checksum == format!("{:08x}", crc32fast::hash(json)), "{MANIFEST} is damaged");
        anyhow::ensure!(
            version.parse().is_ok_and(|version| (1..=VERSION).contains(&version)),
            "it has version {version} of the format, and this release reads up to {VERSION}"
        );
        let manifest: Manifest = serde_json::from_slice(json)?;
        for table in manifest.operators.values().flat_map(|operator| &operator.subtasks).flat_map(|saved| &saved.tables)
        {
            let file = self
                .store
                .open(&checkpoint.join(&table.file))
                .map_err(|error| anyhow::anyhow!("{}: {error}", table.file))?;
            let (mut input, mut checksum) =
                (io::BufReader::with_capacity(1 << 18, file.stream(table.bytes.clone())), crc32fast::Hasher::new());
            while let bytes @ [_, ..] = input.fill_buf()? {
                checksum.update(bytes);
                let len = bytes.len();
                input.consume(len);
            }
            anyhow::ensure!(checksum.finalize() == table.checksum, "{} is damaged", table.file);
        }
        Ok(manifest)
    }

    /// Makes the folder that a checkpoint's files go into.
    pub fn begin(&self, name: &str) -> Result<PathBuf> {
        let path = self.path.join(name);
        let begin = || {
            self.check_lock()?;
            self.store
                .remove(&path)
                .and_then(|()| self.store.make_folder(&path))
                .and_then(|()| storage::write(&path.join(UNFINISHED), &[]))
        };
        begin().map_err(|error| self.failed(error))?;
        Ok(path)
    }

    pub fn publish(&self, checkpoint: &Path, manifest: &Manifest) -> Result<()> {
        let json = format!("\n{}\n", serde_json::to_string(manifest).map_err(|error| error.to_string())?);
        let text = format!("{HEADING} {VERSION} {:08x}{json}", crc32fast::hash(json.as_bytes()));
        let publish = || {
            self.check_lock()?;
            self.store.publish(&checkpoint.join(MANIFEST), &mut text.as_bytes())?;
            self.store.remove(&checkpoint.join(UNFINISHED))?;
            self.store.sync_folder(&self.path)
        };
        publish().map_err(|error| self.failed(error))
    }

    /// Copies the state files of a checkpoint in `other` to one that has been begun here.
    pub fn copy(&self, other: &Folder, from: &Path, to: &Path) -> Result<()> {
        let copy = |file: &Entry| {
            self.store.publish(&to.join(file.name()), &mut other.store.open(&file.path)?.stream(0..file.size))
        };
        let files = other.store.list(from).map_err(|error| other.failed(error))?;
        files.iter().filter(|file| !file.name().starts_with('_')).try_for_each(copy).map_err(|error| self.failed(error))
    }

    /// Removes unfinished checkpoints, and all but the newest others. Returns the number of the newest.
    pub fn prune(&self) -> Result<u64> {
        let prune = || {
            self.check_lock()?;
            let (finished, unfinished): (Vec<_>, Vec<_>) =
                self.list()?.into_iter().partition(|(.., is_finished)| *is_finished);
            let is_checkpoint =
                |path: &&PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"chk-"));
            for path in
                finished.iter().rev().skip(KEPT).chain(&unfinished).map(|(_, path, _)| path).filter(is_checkpoint)
            {
                storage::write(&path.join(UNFINISHED), &[])?;
                let mut files = self.store.list(path)?;
                files.sort_by_key(|file| {
                    [MANIFEST, "", UNFINISHED].iter().position(|name| *name == file.name()).unwrap_or(1)
                });
                files
                    .iter()
                    .try_for_each(|file| self.store.remove(&file.path))
                    .and_then(|()| self.store.remove(path))?;
            }
            Ok(finished.last().map_or(0, |(number, ..)| *number))
        };
        prune().map_err(|error| self.failed(error))
    }
}
