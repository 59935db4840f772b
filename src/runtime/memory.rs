//! A slot's memory budget, and the disk that takes what goes past it.
//!
//! The spill file has no name and only its owner's permissions, so it is gone when the job is, however that ends.

use std::cell::{Cell, OnceCell};
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::rc::Rc;

use crate::error::{Error, Result};
use crate::value::{Arena, Batch, BatchBuilder, Layout, Rows, Type};

/// However small the budget, one group may take this much.
const MIN_GROUP_BYTES: usize = 64 << 20;
/// Once more batches than this wait, their room counts for more than the time that it takes to compact them.
const ROOMY_BATCHES: usize = 96;

pub struct Memory {
    pub budget: usize,
    pub batch_bytes: usize,
    /// Tables may take five eighths of the budget, and waiting batches a quarter. The rest is for their growth.
    in_tables: Cell<usize>,
    in_batches: Cell<usize>,
    folder: PathBuf,
    file: OnceCell<File>,
    file_end: Cell<u64>,
}

impl Memory {
    pub fn new(budget: usize, batch_bytes: usize, folder: PathBuf) -> Rc<Memory> {
        let (in_tables, in_batches, file, file_end) = Default::default();
        Rc::new(Memory { budget, batch_bytes, in_tables, in_batches, folder, file, file_end })
    }

    pub fn reserve(self: &Rc<Self>) -> Reservation {
        Reservation { memory: self.clone(), bytes: 0 }
    }

    pub fn in_tables(&self) -> isize {
        self.in_tables.get() as isize
    }

    /// The most that records which cannot be split up may take.
    pub fn group_limit(&self) -> usize {
        self.budget.max(MIN_GROUP_BYTES)
    }

    /// Keeps a batch in memory while there is room.
    pub fn keep(self: &Rc<Self>, batch: Batch) -> Result<Kept> {
        let is_piling_up = self.in_batches.get() > ROOMY_BATCHES * self.batch_bytes;
        let batch = if is_piling_up { batch.compact() } else { batch };
        let bytes = batch.bytes();
        if batch.len > 0 && self.in_batches.get() + bytes > self.budget / 4 {
            return self.spill(&batch);
        }
        self.in_batches.update(|held| held + bytes);
        Ok(Kept { memory: self.clone(), bytes, is_empty: batch.len == 0, place: Place::Memory(batch) })
    }

    pub fn spill(self: &Rc<Self>, batch: &Batch) -> Result<Kept> {
        let mut encoded = Vec::with_capacity(batch.bytes() + 1024);
        batch.write(&mut encoded).map_err(|error| self.failed(error))?;
        if self.file.get().is_none() {
            _ = self.file.set(tempfile::tempfile_in(&self.folder).map_err(|error| self.failed(error))?);
        }
        let offset = self.file_end.replace(self.file_end.get() + encoded.len().next_multiple_of(4096) as u64);
        self.file().write_all_at(&encoded, offset).map_err(|error| self.failed(error))?;
        Ok(Kept {
            memory: self.clone(),
            bytes: batch.bytes(),
            is_empty: batch.len == 0,
            place: Place::Disk { offset, len: encoded.len() },
        })
    }

    fn file(&self) -> &File {
        self.file.get().expect("something has been spilled")
    }

    fn failed(&self, error: impl std::fmt::Display) -> Error {
        let error = Error::io("keep what does not fit in memory in", &self.folder, error);
        error.note("set `io.tmp.dirs` to a folder with more room, or raise `taskmanager.memory.managed.size`")
    }
}

pub struct Reservation {
    memory: Rc<Memory>,
    bytes: usize,
}

impl Reservation {
    /// Records that `bytes` are held. Returns whether they may stay. A small share always may, so that all progress.
    pub fn resize(&mut self, bytes: usize) -> bool {
        let Memory { in_tables, budget, .. } = &*self.memory;
        in_tables.update(|held| held + bytes - std::mem::replace(&mut self.bytes, bytes));
        in_tables.get() <= budget / 8 * 5 || bytes <= budget / 8
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resize(0);
    }
}

/// A batch that waits.
pub struct Kept {
    memory: Rc<Memory>,
    pub bytes: usize,
    pub is_empty: bool,
    place: Place,
}

enum Place {
    Memory(Batch),
    Disk { offset: u64, len: usize },
}

impl Kept {
    pub fn load(&self) -> Result<Batch> {
        match &self.place {
            Place::Memory(batch) => Ok(batch.clone()),
            Place::Disk { offset, len } => {
                let mut encoded = vec![0; *len];
                self.memory.file().read_exact_at(&mut encoded, *offset).map_err(|error| self.memory.failed(error))?;
                Batch::read(&encoded[..]).map_err(|error| self.memory.failed(error))
            }
        }
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        match self.place {
            Place::Memory(_) => self.memory.in_batches.update(|held| held - self.bytes),
            #[cfg(target_os = "linux")]
            Place::Disk { offset, len } => {
                use rustix::fs::{FallocateFlags as Flags, fallocate};
                // Where the file system cannot do this, the room comes back at the job's end.
                _ = fallocate(
                    self.memory.file(),
                    Flags::PUNCH_HOLE | Flags::KEEP_SIZE,
                    offset,
                    len.next_multiple_of(4096) as u64,
                );
            }
            #[cfg(not(target_os = "linux"))]
            Place::Disk { .. } => {}
        }
    }
}

/// Records that wait, in order.
pub struct Spool {
    memory: Rc<Memory>,
    builder: BatchBuilder,
    to_disk: bool,
    batches: Vec<Rc<Kept>>,
}

impl Spool {
    pub fn new(ty: &Type, memory: &Rc<Memory>, to_disk: bool) -> Spool {
        Spool { memory: memory.clone(), builder: BatchBuilder::new(&Layout::new(ty)), to_disk, batches: Vec::new() }
    }

    pub fn extend<'a>(&mut self, rows: impl ExactSizeIterator<Item = &'a [u64]> + Clone) -> Result<()> {
        if self.builder.layout.are_light(rows.clone()) {
            return self.add(rows);
        }
        rows.into_iter().try_for_each(|row| self.add(std::iter::once(row)))
    }

    fn add<'a>(&mut self, rows: impl ExactSizeIterator<Item = &'a [u64]> + Clone) -> Result<()> {
        self.builder.extend(rows);
        if self.builder.bytes() >= self.memory.batch_bytes { self.seal() } else { Ok(()) }
    }

    fn seal(&mut self) -> Result<()> {
        if !self.builder.is_empty() {
            let batch = self.builder.finish();
            self.batches.push(Rc::new(if self.to_disk {
                self.memory.spill(&batch)?
            } else {
                self.memory.keep(batch)?
            }));
        }
        Ok(())
    }

    /// All that has been added.
    pub fn batches(&mut self) -> Result<&mut Vec<Rc<Kept>>> {
        self.seal()?;
        Ok(&mut self.batches)
    }
}

/// Lays batches of one type out as rows.
pub struct Unpacker {
    layout: Layout,
    batch: Batch,
    pub words: Vec<u64>,
    arena: Arena,
}

impl Unpacker {
    pub fn new(ty: &Type) -> Unpacker {
        Unpacker { layout: Layout::new(ty), batch: Batch::default(), words: Vec::new(), arena: Arena::default() }
    }

    pub fn unpack(&mut self, batch: Batch) -> Rows<'_> {
        self.batch = batch;
        self.arena.reset();
        self.batch.to_rows(&self.layout, &mut self.words, &self.arena)
    }

    /// The rows of the last batch.
    pub fn rows(&self) -> Rows<'_> {
        Rows::new(&self.words, self.layout.width, self.batch.len)
    }
}
