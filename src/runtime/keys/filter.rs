//! Bloom filters of a join's keys, by which its probes are dropped before their exchange.
//!
//! Each subtask of the join publishes its own once its table is complete. Only the subtasks of the same process see it.
//! Until then, and for any other, all probes pass. Once all are there, integers that lie close enough are tested in one set.

use std::sync::{Arc, OnceLock};

use super::integers::{IntegerKey, IntegerSet};
use crate::error::Result;
use crate::plan::{Exchange, Operator};
use crate::runtime::BLOCK_ROWS;
use crate::runtime::context::Site;
use crate::value::{KeyCodec, Rows, partition_of};

/// A larger filter would not stay in the processor's cache.
const MAX_KEYS: usize = 1 << 22;
const KEYS_PER_WORD: usize = 4;
/// A subtask's integers, and the set of all, may each take one part in so many of a slot's budget.
const BUDGET_SHARE: usize = 64;

/// For each subtask of one join.
#[derive(Clone)]
pub struct KeyFilters {
    shared: Arc<Shared>,
    /// For keys without their records.
    bare_keys: KeyCodec,
}

struct Shared {
    filters: Vec<OnceLock<Filter>>,
    all_integers: OnceLock<Option<IntegerSet>>,
    max_bytes: usize,
}

struct Filter {
    words: Vec<u64>,
    /// Its keys, if each is one integer and they are few enough.
    integers: Option<Vec<u64>>,
}

impl Shared {
    fn all_integers(&self) -> Option<&IntegerSet> {
        if let Some(settled) = self.all_integers.get() {
            return settled.as_ref();
        }
        let lists: Vec<_> = self.filters.iter().map(|filter| filter.get()?.integers.as_ref()).collect::<Option<_>>()?;
        let integers = lists.into_iter().flatten();
        self.all_integers.get_or_init(|| IntegerSet::new(integers, self.max_bytes)).as_ref()
    }
}

/// The word that stands for a hash in a filter of so many, and four bits of it.
#[inline(always)]
fn place(hash: u64, words: usize) -> (usize, u64) {
    let word = (u64::from(hash as u32) * words as u64) >> u32::BITS;
    let bit = |from: u32| 1 << ((hash >> from) % u64::from(u64::BITS));
    (word as usize, bit(32) | bit(38) | bit(44) | bit(50))
}

impl KeyFilters {
    /// Those of a node, if it is a join that has no use for the unmatched records of a hash exchange into `port`.
    pub fn of(id: usize, port: usize, site: &Site) -> Result<Option<KeyFilters>> {
        let job = &site.task.job;
        let node = &job.plan.graph.nodes[id];
        let Operator::Join(join) = &node.operator else { return Ok(None) };
        let is_hashed = node.inputs.iter().all(|input| input.port != port || input.exchange == Exchange::Hash);
        if !is_hashed || !join.drops_unmatched(port) || node.is_stream || node.in_loop.is_some() {
            return Ok(None);
        }
        let shared = job.shared(id, 0, || {
            let filters = (0..node.subtasks).map(|_| OnceLock::new()).collect();
            Ok(Arc::new(Shared {
                filters,
                all_integers: OnceLock::new(),
                max_bytes: site.memory.budget / BUDGET_SHARE,
            }))
        })?;
        let bare_keys = KeyCodec::without_records(&node.takes[port]);
        Ok(Some(KeyFilters { shared, bare_keys }))
    }

    /// `rows` must have all keys of the subtask's table.
    pub fn publish(&self, subtask: usize, rows: Rows, codec: &KeyCodec) {
        if rows.len > MAX_KEYS {
            return;
        }
        let mut filter = vec![0; rows.len / KEYS_PER_WORD + 1];
        let mut hashes = Vec::new();
        for rows in rows.chunks(BLOCK_ROWS) {
            codec.hash(rows, 0, &mut hashes);
            for hash in &hashes {
                let (word, bits) = place(*hash, filter.len());
                filter[word] |= bits;
            }
        }
        let are_few = rows.len * size_of::<u64>() <= self.shared.max_bytes;
        let integers = IntegerKey::of(codec).filter(|_| are_few).map(|key| {
            let mut integers = Vec::new();
            key.read(rows, &mut integers);
            integers
        });
        _ = self.shared.filters[subtask].set(Filter { words: filter, integers });
    }

    /// Adds a flag for each key: false only if the subtask that it would go to lacks it.
    pub fn screen(&self, keys: Rows, scratch: &mut Vec<u64>, flags: &mut Vec<bool>) {
        const ALL_KEYS: &[u64] = &[u64::MAX];
        if let Some(key) = IntegerKey::of(&self.bare_keys)
            && let Some(set) = self.shared.all_integers()
        {
            key.read(keys, scratch);
            return flags.extend(scratch.iter().map(|integer| set.contains(*integer)));
        }
        let published = self.shared.filters.iter().map(OnceLock::get);
        let filters: Vec<_> = published.map(|filter| filter.map_or(ALL_KEYS, |filter| &filter.words)).collect();
        self.bare_keys.hash(keys, 0, scratch);
        flags.extend(scratch.iter().map(|hash| {
            let filter = filters[partition_of(*hash, filters.len())];
            let (word, bits) = place(*hash, filter.len());
            filter[word] & bits == bits
        }));
    }
}
