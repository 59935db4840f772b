//! Sorts a subtask's records, stably. Past its budget it writes sorted runs to disk, and merges them at the end.

use std::collections::VecDeque;
use std::rc::Rc;

use super::order;
use crate::connector::Progress;
use crate::error::Result;
use crate::runtime::chain::{Operator, Output, SLICE};
use crate::runtime::context::Site;
use crate::runtime::memory::{Kept, Memory, Reservation, Spool, Unpacker};
use crate::value::{KeyCodec, RowStore, Rows, Type};

/// More runs than this are first merged into one, so that their open batches fit in memory.
const MAX_RUNS: usize = 256;

pub struct Sort {
    keyed: Type,
    codec: KeyCodec,
    limit: Option<usize>,
    store: RowStore,
    /// For a top-n that has been cut down: only rows before the store's row `limit - 1` can still get in.
    has_bar: bool,
    memory: Rc<Memory>,
    reservation: Reservation,
    runs: Vec<Spool>,
    result: Option<Sorted>,
}

enum Sorted {
    InMemory { positions: Vec<u64>, emitted: usize },
    OnDisk(Merge),
}

impl Sort {
    pub fn new(keyed: &Type, descending: &[bool], limit: Option<usize>, site: &Site) -> Sort {
        let (codec, store) = (KeyCodec::ordered(keyed, 0, descending), RowStore::new(keyed));
        let (memory, reservation) = (site.memory.clone(), site.memory.reserve());
        Sort {
            keyed: keyed.clone(),
            codec,
            limit,
            store,
            has_bar: false,
            memory,
            reservation,
            runs: Vec::new(),
            result: None,
        }
    }

    fn sorted(&self) -> Vec<u64> {
        let mut positions = order::sorted(self.store.rows(), &self.codec);
        positions.truncate(self.limit.unwrap_or(usize::MAX));
        positions
    }

    /// Hands on the store's rows at `positions`.
    fn emit(&self, positions: &[u64], emit: &mut dyn FnMut(Rows) -> Result<()>) -> Result<()> {
        let (rows, mut words) = (self.store.rows(), Vec::new());
        positions.chunks(SLICE).try_for_each(|positions| emit(rows.gather(positions, &mut words)))
    }

    fn write_run(&mut self) -> Result<()> {
        let mut run = Spool::new(&self.keyed, &self.memory, true);
        self.emit(&self.sorted(), &mut |rows| run.extend(rows.iter()))?;
        run.batches()?;
        self.runs.push(run);
        self.clear_store();
        if self.runs.len() >= MAX_RUNS {
            let (mut merge, mut run) = (self.merge()?, Spool::new(&self.keyed, &self.memory, true));
            while merge.next(&self.codec, &mut |rows| run.extend(rows.iter()))? == Progress::More {}
            self.runs.push(run);
        }
        Ok(())
    }

    fn clear_store(&mut self) {
        self.store.clear();
        self.reservation.resize(0);
        self.has_bar = false;
    }

    fn merge(&mut self) -> Result<Merge> {
        let runs = self.runs.drain(..).map(|mut run| {
            Ok(Run { batches: run.batches()?.drain(..).collect(), unpacker: Unpacker::new(&self.keyed), row: 0 })
        });
        Merge::new(runs.collect::<Result<_>>()?, &self.codec)
    }
}

impl Operator for Sort {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        match self.limit {
            Some(limit @ 1..) if self.has_bar => {
                let bar = self.store.rows().get(limit - 1).to_vec();
                self.store.extend_with(rows, rows.iter().map(|row| self.codec.compare(row, &bar).is_lt()));
            }
            _ => self.store.extend(rows),
        }
        if self.limit.is_some_and(|limit| self.store.len >= 2 * limit + SLICE) {
            let mut top = RowStore::new(&self.keyed);
            self.emit(&self.sorted(), &mut |rows| {
                top.extend(rows);
                Ok(())
            })?;
            (self.store, self.has_bar) = (top, true);
        }
        // Sorting takes two more words for each row.
        if self.reservation.resize(self.store.bytes() + 16 * self.store.len) { Ok(()) } else { self.write_run() }
    }

    fn produce(&mut self, out: &mut Output) -> Result<Progress> {
        let mut result = match self.result.take() {
            Some(result) => result,
            None if self.runs.is_empty() => Sorted::InMemory { positions: self.sorted(), emitted: 0 },
            None => Sorted::OnDisk(self.write_run().and_then(|()| self.merge())?),
        };
        let progress = match &mut result {
            Sorted::InMemory { positions, emitted } => {
                let next = std::mem::replace(emitted, positions.len().min(*emitted + 8 * SLICE))..*emitted;
                self.emit(&positions[next.clone()], &mut |rows| out.push(rows))?;
                if next.is_empty() { Progress::Done } else { Progress::More }
            }
            Sorted::OnDisk(merge) => merge.next(&self.codec, &mut |rows| out.push(rows))?,
        };
        match progress {
            Progress::Done => self.clear_store(),
            _ => self.result = Some(result),
        }
        Ok(progress)
    }
}

struct Run {
    batches: VecDeque<Rc<Kept>>,
    unpacker: Unpacker,
    row: usize,
}

impl Run {
    /// Returns whether there was another batch.
    fn load_next(&mut self) -> Result<bool> {
        let Some(batch) = self.batches.pop_front() else { return Ok(false) };
        self.unpacker.unpack(batch.load()?);
        self.row = 0;
        Ok(true)
    }

    fn head(&self) -> &[u64] {
        self.unpacker.rows().get(self.row)
    }
}

struct Merge {
    runs: Vec<Run>,
    /// The runs that have rows left, as a heap by their first. Each is with the leading bits of that row's key.
    heap: Vec<(u64, usize)>,
    words: Vec<u64>,
}

impl Merge {
    fn new(mut runs: Vec<Run>, codec: &KeyCodec) -> Result<Merge> {
        let mut heap = Vec::new();
        for (index, run) in runs.iter_mut().enumerate() {
            if run.load_next()? {
                heap.push((codec.prefix(run.head()), index));
            }
        }
        let mut merge = Merge { runs, heap, words: Vec::new() };
        (0..merge.heap.len()).rev().for_each(|parent| merge.sink(parent, codec));
        Ok(merge)
    }

    fn sink(&mut self, mut parent: usize, codec: &KeyCodec) {
        let Merge { runs, heap, .. } = self;
        let precedes = |(a_prefix, a): (u64, usize), (b_prefix, b): (u64, usize)| match a_prefix == b_prefix {
            true => codec.compare(runs[a].head(), runs[b].head()).then(a.cmp(&b)).is_lt(),
            false => a_prefix < b_prefix,
        };
        while let Some(left) = heap.get(2 * parent + 1) {
            let child =
                2 * parent + 1 + usize::from(heap.get(2 * parent + 2).is_some_and(|right| precedes(*right, *left)));
            if !precedes(heap[child], heap[parent]) {
                break;
            }
            heap.swap(std::mem::replace(&mut parent, child), child);
        }
    }

    /// Emits rows up to the end of some run's batch, which they may point into.
    fn next(&mut self, codec: &KeyCodec, emit: &mut dyn FnMut(Rows) -> Result<()>) -> Result<Progress> {
        self.words.clear();
        for len in 1..=SLICE {
            let Some((_, first)) = self.heap.first().copied() else { return Ok(Progress::Done) };
            let run = &mut self.runs[first];
            self.words.extend_from_slice(run.head());
            run.row += 1;
            let is_spent = run.row == run.unpacker.rows().len;
            if is_spent || len == SLICE {
                emit(Rows::new(&self.words, self.words.len() / len, len))?;
            }
            if is_spent && !run.load_next()? {
                self.heap.swap_remove(0);
            } else {
                self.heap[0].0 = codec.prefix(run.head());
            }
            self.sink(0, codec);
            if is_spent {
                break;
            }
        }
        Ok(Progress::More)
    }
}

/// Appends to each row the subtask whose range holds its key. Every subtask gets the same samples, and so cuts alike.
pub struct Ranges {
    codec: KeyCodec,
    samples: RowStore,
    count: usize,
    /// The sample at which each range but the first begins.
    cuts: Option<Vec<(u64, usize)>>,
    words: Vec<u64>,
}

impl Ranges {
    pub fn new(keyed: &Type, descending: &[bool], count: usize) -> Ranges {
        Ranges {
            codec: KeyCodec::ordered(keyed, 0, descending),
            samples: RowStore::new(keyed),
            count,
            cuts: None,
            words: Vec::new(),
        }
    }
}

impl Operator for Ranges {
    fn push(&mut self, port: usize, rows: Rows, out: &mut Output) -> Result<()> {
        if port == 1 {
            self.samples.extend(rows);
            return Ok(());
        }
        let Ranges { codec, samples, count, cuts, words } = self;
        let (samples, width) = (samples.rows(), samples.layout.width);
        let cuts = cuts.get_or_insert_with(|| {
            let sorted = order::sorted(samples, codec);
            let cuts = (1..*count).map(|range| sorted[range * sorted.len() / *count] as usize);
            cuts.map(|sample| (codec.prefix(samples.get(sample)), sample)).collect()
        });
        words.resize(rows.len * (width + 1), 0);
        rows.copy_to(width, words, width + 1);
        for row in words.chunks_exact_mut(width + 1) {
            let prefix = codec.prefix(row);
            row[width] = cuts.partition_point(|(cut, sample)| match *cut == prefix {
                true => codec.compare(samples.get(*sample), row).is_le(),
                false => *cut < prefix,
            }) as u64;
        }
        out.push(Rows::new(words, width + 1, rows.len))
    }

    fn restart(&mut self) {
        self.samples.clear();
        self.cuts = None;
    }
}
