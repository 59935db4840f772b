//! Makes a batch job's files appear whole or not at all. They are written beside their target, then renamed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::storage::{self, Store};
use super::{Encoding, Target, parquet, parts};
use crate::error::{Error, Result};
use crate::fail;

/// Dropping it removes all that was written.
pub struct Staging {
    target: Target,
    parts: usize,
    is_parquet: bool,
    store: Arc<dyn Store>,
    folder: PathBuf,
}

impl Target {
    pub(super) fn failed(&self, error: io::Error) -> Error {
        Error::io("write", &self.path, error)
    }

    /// Refuses a target that exists, unless it is to be overwritten and holds nothing but a sink's output.
    pub fn check(&self) -> Result<()> {
        let (store, path) = (storage::of(&self.path).map_err(|error| self.failed(error))?, self.path.display());
        let Some(old) = store.stat(&self.path).map_err(|error| self.failed(error))? else { return Ok(()) };
        if !self.overwrite {
            return Err(Error::new(format!("{path} already exists")).note("to replace it, pass `#{ overwrite: true }`"));
        }
        if !old.is_folder {
            let is_device = storage::is_local(&self.path) && !self.path.is_file();
            return if is_device { Err(format!("{path} is not a file or folder").into()) } else { Ok(()) };
        }
        let mut entries = store.list(&self.path).map_err(|error| self.failed(error))?;
        entries.sort_by_key(|entry| (entry.name().len(), entry.path.clone()));
        for (entry, part) in entries.iter().zip(1..) {
            if entry.is_folder || entry.name() != part.to_string() && !parts::is_part(entry.name()) {
                fail!("{path} was not overwritten: it holds `{}`, which no sink wrote", entry.name());
            }
        }
        Ok(())
    }

    /// Clears the way for a stream, whose output is visible as it runs.
    pub fn prepare_in_place(&self, parts: usize) -> Result<()> {
        self.check()?;
        let prepare = || {
            let store = storage::of(&self.path)?;
            if store.stat(&self.path)?.is_some_and(|old| old.is_folder || parts > 1) {
                store.remove(&self.path)?;
            }
            store.make_folder(if parts > 1 { &self.path } else { self.path.parent().unwrap_or(Path::new("")) })
        };
        prepare().map_err(|error| self.failed(error))
    }

    pub fn stage(&mut self, encoding: &Encoding, parts: usize) -> Result<Staging> {
        self.check()?;
        // A link stays a link to the new output.
        let target = Target { path: self.path.canonicalize().unwrap_or_else(|_| self.path.clone()), ..self.clone() };
        let store = storage::of(&target.path).map_err(|error| self.failed(error))?;
        let folder = target.path.with_file_name(format!(".millrace-{:016x}", fastrand::u64(..)));
        store.make_folder(self.staged_in.insert(folder.join("new"))).map_err(|error| self.failed(error))?;
        Ok(Staging { target, parts, is_parquet: matches!(encoding, Encoding::Parquet), store, folder })
    }
}

impl Staging {
    pub fn commit(self) -> Result<()> {
        self.target.check()?;
        self.publish().map_err(|error| self.target.failed(error))
    }

    fn publish(&self) -> io::Result<()> {
        let (store, path) = (self.store.as_ref(), &self.target.path);
        let parts: Vec<_> = (1..=self.parts).map(|part| self.folder.join(format!("new/{part}"))).collect();
        let is_folder = self.parts > 1 && !self.target.is_one_file;
        let new = match &parts[..] {
            [only] => only.clone(),
            _ if is_folder => self.folder.join("new"),
            _ if self.is_parquet => parquet::concatenate(store, &parts)?,
            _ => store.concatenate(&parts)?,
        };
        let Some(old) = store.stat(path)? else { return store.rename(&new, path) };
        if old.is_folder == is_folder {
            store.copy_permissions(path, &new)?;
        }
        if !old.is_folder && !is_folder {
            return store.rename(&new, path);
        }
        // A folder cannot be renamed over, so the old output steps aside first.
        let aside = self.folder.join("old");
        store.rename(path, &aside)?;
        store.rename(&new, path).inspect_err(|_| _ = store.remove(path).and_then(|()| store.rename(&aside, path)))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        _ = self.store.remove(&self.folder);
    }
}
