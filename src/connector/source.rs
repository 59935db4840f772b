//! Where records come from.

use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::csv::Csv;
use super::files::{self, InputFile, Sampled, Split};
use super::reader::TextReader;
use super::{Emit, Progress, Reader, Waker, block_rows};
use crate::error::Result;
use crate::value::{Arena, Rows, Type, Value, words};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Source {
    Values(Arc<Vec<Value>>),
    /// Both ends are included.
    Sequence(i64, i64),
    Text(TextSource),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextSource {
    pub origin: Origin,
    pub format: Format,
    pub(super) files: Arc<Vec<InputFile>>,
    #[serde(skip)]
    pub(super) sampled: Sampled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Origin {
    /// A file, a folder, or `-` for stdin.
    Path(PathBuf),
    Follow(PathBuf),
    Socket {
        host: String,
        port: u16,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Format {
    Lines,
    Csv(Box<Csv>),
}

#[derive(Clone, Copy)]
pub struct Subtask {
    pub index: usize,
    pub count: usize,
}

impl Subtask {
    /// This subtask's run of `len` things.
    fn share(self, len: u128) -> std::ops::Range<u128> {
        let [start, end] = [self.index, self.index + 1].map(|index| (len * index as u128).div_ceil(self.count as u128));
        start..end
    }
}

impl Source {
    pub fn text(origin: Origin, format: Format) -> Source {
        Source::Text(TextSource { origin, format, files: Arc::default(), sampled: Sampled::default() })
    }

    /// Finds the files and guesses their format.
    pub fn prepare(&mut self) -> Result<()> {
        let Source::Text(TextSource { origin, format, files, sampled }) = self else { return Ok(()) };
        *files = Arc::new(match origin {
            Origin::Path(path) => files::list(path)?,
            Origin::Follow(path) => vec![InputFile::live(path.clone())],
            Origin::Socket { host, port } => vec![InputFile::live(format!("{host}:{port}").into())],
        });
        if let Format::Csv(csv) = format { csv.sniff(files, sampled) } else { Ok(()) }
    }

    /// Makes its paths absolute, and reads its pipes to their end, since only this process has them.
    pub fn prepare_to_travel(&mut self) -> Result<()> {
        /// More would not fit in a plan.
        const MAX_PIPED_BYTES: u64 = 256 << 20;
        let Source::Text(TextSource { origin, files, sampled, .. }) = self else { return Ok(()) };
        for file in Arc::make_mut(files) {
            let mut prepare = || -> std::io::Result<()> {
                match origin {
                    Origin::Socket { .. } => {}
                    Origin::Follow(path) => *path = std::path::absolute(&path)?,
                    Origin::Path(_) if !file.is_pipe() => file.path = std::path::absolute(&file.path)?,
                    Origin::Path(_) => {
                        let ((head, rest), mut content) = (sampled.take(file)?, Vec::new());
                        if head.chain(rest).take(MAX_PIPED_BYTES).read_to_end(&mut content)? as u64 == MAX_PIPED_BYTES {
                            return Err(std::io::ErrorKind::FileTooLarge.into());
                        }
                        file.content = Some(Arc::new(content.into()));
                    }
                }
                Ok(())
            };
            prepare().map_err(|error| file.failed(error))?;
        }
        Ok(())
    }

    /// The files that it reads.
    pub fn paths(&self) -> Vec<&Path> {
        let Source::Text(text) = self else { return Vec::new() };
        text.files.iter().map(|file| file.path.as_path()).collect()
    }

    /// A file that is not, here, the one that was prepared.
    pub fn foreign_path(&self) -> Option<&Path> {
        let Source::Text(text) = self else { return None };
        let is_foreign =
            |file: &&InputFile| file.size.is_some() && !file.path.metadata().is_ok_and(|here| here.ino() == file.inode);
        text.files.iter().find(is_foreign).map(|file| file.path.as_path())
    }

    /// A job that `can_rerun` assumes that a column without nulls so far has none.
    pub fn record_type(&self, can_rerun: bool) -> Type {
        match self {
            Source::Values(values) => Type::of_all(values.iter()),
            Source::Sequence(..) => Type::Int,
            Source::Text(TextSource { format: Format::Lines, .. }) => Type::Str,
            Source::Text(TextSource { format: Format::Csv(csv), .. }) => csv.record_type(can_rerun),
        }
    }

    /// Whether it gives the same records again, and ends.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Source::Text(TextSource { origin: Origin::Path(_), files, .. }) => !files.iter().any(InputFile::is_pipe),
            other => !matches!(other, Source::Text(_)),
        }
    }

    pub fn has_guesses(&self) -> bool {
        matches!(self, Source::Text(TextSource { format: Format::Csv(csv), .. }) if csv.has_guesses())
    }

    /// Reads everything, to replace guessed types with the true ones. Returns whether any has changed.
    pub fn settle_guesses(&mut self, is_cancelled: &(dyn Fn() -> bool + Sync)) -> Result<bool> {
        let Source::Text(text) = self else { return Ok(false) };
        let whole = text.clone();
        let Format::Csv(csv) = &mut text.format else { return Ok(false) };
        csv.settle(&whole, is_cancelled)
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> f64 {
        match self {
            Source::Values(values) => 32.0 * values.len() as f64,
            Source::Sequence(first, last) => 8.0 * (*last as f64 - *first as f64).max(0.0),
            Source::Text(text) => text.files.iter().map(|file| file.size.unwrap_or(1 << 30) as f64).sum(),
        }
    }

    /// `record` is [`Self::record_type`] with some fields unread.
    pub fn open(&self, record: &Type, subtask: Subtask, waker: Waker) -> Box<dyn Reader> {
        let record = record.clone();
        match self {
            Source::Values(values) => {
                let (values, mut words, mut arena) = (values.clone(), Vec::new(), Arena::default());
                Generated::boxed(subtask.share(values.len() as u128), record.width(), move |range, emit| {
                    words.clear();
                    arena.reset();
                    let values = &values[range.start as usize..range.end as usize];
                    values.iter().try_for_each(|value| words::write(value, &record, &arena, &mut words))?;
                    emit(Rows::new(&words, record.width(), values.len()))
                })
            }
            &Source::Sequence(first, last) => {
                let (len, mut words) = ((i128::from(last) - i128::from(first) + 1).max(0), Vec::new());
                Generated::boxed(subtask.share(len as u128), 1, move |range, emit| {
                    let (start, len) = ((first as u64).wrapping_add(range.start as u64), range.end - range.start);
                    words.clear();
                    words.extend((0..len as u64).map(|index| start.wrapping_add(index)));
                    emit(Rows::new(&words, record.width(), words.len()))
                })
            }
            Source::Text(text) => Box::new(TextReader::new(text, &record, text.splits(subtask), waker)),
        }
    }
}

impl TextSource {
    pub(super) fn splits(&self, subtask: Subtask) -> Vec<Split> {
        let can_cut = !matches!(&self.format, Format::Csv(csv) if !csv.can_be_cut());
        files::splits(&self.files, can_cut, subtask.index, subtask.count)
    }
}

/// Records that are made from their positions.
struct Generated<F> {
    positions: std::ops::Range<u128>,
    block: u128,
    make: F,
}

impl<F: FnMut(std::ops::Range<u128>, Emit) -> Result<()> + 'static> Generated<F> {
    fn boxed(positions: std::ops::Range<u128>, width: usize, make: F) -> Box<dyn Reader> {
        Box::new(Generated { positions, block: block_rows(width) as u128, make })
    }
}

impl<F: FnMut(std::ops::Range<u128>, Emit) -> Result<()>> Reader for Generated<F> {
    fn read(&mut self, emit: Emit) -> Result<Progress> {
        for _ in 0..8 {
            if self.positions.is_empty() {
                return Ok(Progress::Done);
            }
            let end = self.positions.end.min(self.positions.start + self.block);
            (self.make)(std::mem::replace(&mut self.positions.start, end)..end, emit)?;
        }
        Ok(Progress::More)
    }
}
