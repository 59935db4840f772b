//! Makes a batch job's files appear whole or not at all. They are written beside their target, then renamed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::path::Path;

use tempfile::TempDir;

use super::{Encoding, Target, parquet, parts};
use crate::error::{Error, Result};

/// Dropping it removes all that was written.
pub struct Staging {
    target: Target,
    parts: usize,
    is_parquet: bool,
    folder: TempDir,
}

impl Target {
    pub(super) fn failed(&self, error: io::Error) -> Error {
        Error::io("write", &self.path, error)
    }

    /// Refuses a target that exists, unless it is to be overwritten and holds nothing but a sink's output.
    pub fn check(&self) -> Result<()> {
        let Ok(metadata) = fs::metadata(&self.path) else { return Ok(()) };
        let path = self.path.display();
        if !self.overwrite {
            return Err(Error::new(format!("{path} already exists")).note("to replace it, pass `#{ overwrite: true }`"));
        }
        if !metadata.is_dir() {
            return metadata.is_file().then_some(()).ok_or_else(|| format!("{path} is not a file or folder").into());
        }
        let entries = fs::read_dir(&self.path).map_err(|error| self.failed(error))?.flatten();
        let mut names: Vec<_> =
            entries.map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path())).collect();
        names.sort_by_key(|(name, _)| (name.len(), name.clone()));
        match names
            .iter()
            .zip(1..)
            .find(|((name, path), part)| *name != part.to_string() && !parts::is_part(name) || !path.is_file())
        {
            Some(((name, _), _)) => {
                Err(format!("{path} was not overwritten: it holds `{name}`, which no sink wrote").into())
            }
            None => Ok(()),
        }
    }

    fn parent(&self) -> Result<&Path> {
        let parent = self.path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        fs::create_dir_all(parent).map_err(|error| self.failed(error))?;
        Ok(parent)
    }

    /// Clears the way for a stream, whose output is visible as it runs.
    pub fn prepare_in_place(&self, parts: usize) -> Result<()> {
        self.check()?;
        self.parent()?;
        let removed = match fs::metadata(&self.path) {
            Ok(old) if old.is_dir() => fs::remove_dir_all(&self.path),
            Ok(_) if parts > 1 => fs::remove_file(&self.path),
            _ => Ok(()),
        };
        removed
            .and_then(|()| if parts > 1 { fs::create_dir(&self.path) } else { Ok(()) })
            .map_err(|error| self.failed(error))
    }

    pub fn stage(&mut self, encoding: &Encoding, parts: usize) -> Result<Staging> {
        self.check()?;
        // A link stays a link to the new output.
        let target =
            Target { path: fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone()), ..self.clone() };
        let folder = tempfile::Builder::new().prefix(".millrace-").tempdir_in(target.parent()?);
        let folder = folder.map_err(|error| self.failed(error))?;
        fs::create_dir(self.staged_in.insert(folder.path().join("new"))).map_err(|error| target.failed(error))?;
        Ok(Staging { target, parts, is_parquet: matches!(encoding, Encoding::Parquet), folder })
    }
}

impl Staging {
    pub fn commit(self) -> Result<()> {
        self.target.check()?;
        self.publish().map_err(|error| self.target.failed(error))
    }

    fn publish(&self) -> io::Result<()> {
        let (mut new, path) = (self.folder.path().join("new"), &self.target.path);
        if self.target.is_one_file && self.is_parquet && self.parts > 1 {
            let parts: Vec<_> = (1..=self.parts).map(|part| new.join(part.to_string())).collect();
            new.push("whole");
            parquet::concatenate(&parts, &new)?;
        } else if self.target.is_one_file || self.parts == 1 {
            let mut whole = OpenOptions::new().write(true).open(new.join("1"))?;
            whole.seek(SeekFrom::End(0))?;
            for part in 2..=self.parts {
                io::copy(&mut File::open(new.join(part.to_string()))?, &mut whole)?;
            }
            new.push("1");
        }
        let Ok(old) = fs::metadata(path) else { return fs::rename(new, path) };
        if old.is_dir() == new.is_dir() {
            fs::set_permissions(&new, old.permissions())?;
        }
        if !old.is_dir() && !new.is_dir() {
            return fs::rename(new, path);
        }
        // A folder cannot be renamed over, so the old output steps aside first.
        let aside = self.folder.path().join("old");
        fs::rename(path, &aside)?;
        fs::rename(new, path).inspect_err(|_| _ = fs::rename(aside, path))
    }
}
