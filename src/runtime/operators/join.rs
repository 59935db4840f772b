//! A hash join. It holds the build side, and pairs the probe side's records as they pass, in their order.
//!
//! The build side's keys are numbered as its rows come. At the first lookup it is sealed: if any key has several records,
//! they are arranged key after key. A probe then looks up its key's number, and is paired with that key's records.
//!
//! An outer join pairs a probe without a partner with a null at once, and a held record at the end. A key with a null
//! in it has no partner, unless the plan says so.

use std::hint::select_unpredictable;
use std::rc::Rc;
use std::sync::Arc;

use super::group::{Arranged, Side};
use super::key_kinds::KeyKinds;
use super::pairs::Pairs;
use super::spilling::Spillable;
use crate::error::Result;
use crate::function::compile::NEW_GROUP;
use crate::plan::port::LEFT;
use crate::plan::{self, Build, JoinKind};
use crate::runtime::chain::{Downstream, Operator};
use crate::runtime::context::{Site, Task};
use crate::runtime::keys::{KeyFilters, KeyTable, MISSING, Presence};
use crate::runtime::{BLOCK_ROWS, Work};
use crate::value::chunk::{Dictionary, Values};
use crate::value::{KeyCodec, Rows, positions_where, prefetch};

pub struct Join {
    plan: plan::Join,
    keys: KeyTable,
    /// Once it is sealed, unless its records are replaced.
    presence: Option<Presence>,
    build: Side,
    /// Once the build side has ended, unless its keys are all different, so that it is in their order already.
    arranged: Option<Arranged>,
    is_sealed: bool,
    /// For each key, whether it has met a probe.
    matched: Vec<bool>,
    next_unmatched: usize,
    passes: Option<Passes>,
    /// One for each port.
    codecs: Vec<KeyCodec>,
    /// For keys without their records.
    bare_keys: KeyCodec,
    /// Until its own has been published.
    key_filters: Option<KeyFilters>,
    kinds: Option<KeyKinds>,
    pairs: Pairs,
    /// The key of each row at hand.
    numbers: Vec<u64>,
    task: Arc<Task>,
}

/// Where the build side is held a part at a time, and all probes pass each part.
#[derive(Default)]
struct Passes {
    is_last: bool,
    next_probe: usize,
    /// A bit for each probe: whether it has found its key in any part.
    found: Vec<u64>,
}

impl Passes {
    /// It is the last unless another part is announced.
    fn start_next(&mut self) {
        self.is_last = true;
        self.next_probe = 0;
    }

    /// Whether the next probe is to be paired. One that misses its key is, if no part has had it or will.
    fn admits(&mut self, is_found: bool) -> bool {
        let word = self.next_probe / 64;
        let bit = 1 << (self.next_probe % 64);
        self.next_probe += 1;
        if self.found.len() <= word {
            self.found.resize(word + 1, 0);
        }
        let was_found = self.found[word] & bit != 0;
        if is_found {
            self.found[word] |= bit;
        }
        is_found || self.is_last && !was_found
    }
}

impl Join {
    pub fn new(plan: &plan::Join, node: &plan::Node, key_filters: Option<KeyFilters>, site: &Site) -> Join {
        let ports = &node.takes;
        let codecs: Vec<_> = ports.iter().map(|keyed| KeyCodec::new(keyed, 0..1)).collect();
        Join {
            plan: plan.clone(),
            keys: KeyTable::new(codecs[plan.build_port].clone(), site.memory.budget),
            presence: None,
            build: Side::new(&ports[plan.build_port]),
            arranged: None,
            is_sealed: false,
            matched: Vec::new(),
            next_unmatched: 0,
            passes: None,
            kinds: KeyKinds::new(&ports[LEFT].parts()[1]),
            codecs,
            key_filters,
            bare_keys: KeyCodec::without_records(&ports[LEFT]),
            pairs: Pairs::new(plan.kind, node),
            numbers: Vec::new(),
            task: site.task.clone(),
        }
    }

    /// Holds no more of the build side than a result can come from.
    fn hold(&mut self, all: Rows) {
        let codec = &self.codecs[self.plan.build_port];
        let drops_nulls =
            codec.may_be_null() && !self.plan.matches_null && !self.plan.kind.preserves(self.plan.build_port);
        let mut words = Vec::new();
        let mut rows = all;
        if drops_nulls && all.iter().any(|row| codec.has_null(row)) {
            let mut positions = Vec::new();
            positions_where(all.iter().map(|row| !codec.has_null(row)), &mut positions);
            rows = all.gather(&positions, &mut words);
        }
        if self.plan.kind.is_filter() {
            self.build.add_new(rows, &mut self.keys);
        } else {
            self.build.add(rows, &mut self.keys);
        }
    }

    /// Each row replaces the one with its key.
    fn update(&mut self, rows: Rows) {
        let store = &mut self.build.store;
        self.keys.read_as(&self.codecs[self.plan.build_port]);
        self.keys.add(rows, &mut self.numbers);
        for (row, number) in rows.iter().zip(&self.numbers) {
            if number & NEW_GROUP != 0 { store.push(row) } else { store.replace(*number as usize, row) }
        }
    }

    fn seal(&mut self) {
        if !self.is_sealed {
            self.is_sealed = true;
            // Arranging takes the rows away, so it comes second.
            self.presence = Presence::new(&self.keys, self.build.store.rows(), &self.codecs[self.plan.build_port]);
            let has_repeats = self.build.store.len > self.keys.len;
            self.arranged = has_repeats.then(|| self.build.arrange(self.keys.len));
        }
        if self.plan.kind.preserves(self.plan.build_port) {
            self.matched.resize(self.keys.len, false);
        }
    }

    /// How many keys it holds, if each has one record, and all those records take no more than so many bytes.
    pub fn unique_keys(&self, max_bytes: usize) -> Option<u64> {
        let store = &self.build.store;
        let bytes = store.len * self.pairs.widths[self.plan.build_port] * size_of::<u64>();
        let are_unique = self.arranged.is_none() && store.len == self.keys.len;
        (are_unique && bytes <= max_bytes && self.kinds.is_none()).then_some(store.len as u64)
    }

    /// The number of each key, which comes without its record, or [`MISSING`].
    pub fn find(&mut self, keys: Rows) -> &[u64] {
        self.seal();
        self.keys.read_as(&self.bare_keys);
        self.look_up(keys);
        &self.numbers
    }

    fn look_up(&mut self, rows: Rows) {
        match &mut self.presence {
            Some(presence) => presence.find(&mut self.keys, rows, &mut self.numbers),
            None => self.keys.find(rows, &mut self.numbers),
        }
    }

    /// The record of each [unique key](Self::unique_keys), and perhaps a null after them. They point into the table.
    pub fn records(&self, with_null: bool) -> Rc<Dictionary> {
        let width = self.pairs.widths[self.plan.build_port];
        let mut words = Vec::new();
        self.build.store.rows().append_to(width, &mut words);
        if with_null {
            words.extend(&self.pairs.nulls[self.plan.build_port]);
        }
        let len = self.build.store.len + usize::from(with_null);
        Dictionary::new(Values::Words { words: words.into(), width, owner: None }, len, usize::MAX)
    }

    /// Joins one block of the probe side.
    fn probe(&mut self, port: usize, rows: Rows, out: &mut Downstream) -> Result<()> {
        self.look_up(rows);
        let codec = &self.codecs[port];
        if codec.may_be_null() && !self.plan.matches_null {
            for (number, row) in self.numbers.iter_mut().zip(rows.iter()) {
                if codec.has_null(row) {
                    *number = MISSING;
                }
            }
        }
        if !self.matched.is_empty() {
            for number in self.numbers.iter().filter(|number| **number != MISSING) {
                self.matched[*number as usize] = true;
            }
        }
        let Some(passes) = &mut self.passes else { return self.pair(rows, |row| row as u32, out) };
        let mut admitted = Vec::new();
        for (row, number) in self.numbers.iter().enumerate() {
            if passes.admits(*number != MISSING) {
                admitted.push(row as u32);
            }
        }
        self.numbers = admitted.iter().map(|row| self.numbers[*row as usize]).collect();
        self.pair(rows, |index| admitted[index], out)
    }

    /// Pairs probes with the records of each of `self.numbers`. `probe_of` gives a number's probe, by its position.
    fn pair(&mut self, probes: Rows, probe_of: impl Fn(usize) -> u32, out: &mut Downstream) -> Result<()> {
        match self.arranged {
            Some(_) => self.pair_by::<{ Pairs::STRIDE }>(probes, probe_of, out),
            None => self.pair_by::<1>(probes, probe_of, out),
        }
    }

    /// `STRIDE` pairs are written at a time, and only as many as match are kept: a loop would be mispredicted.
    fn pair_by<const STRIDE: usize>(
        &mut self,
        probes: Rows,
        probe_of: impl Fn(usize) -> u32,
        out: &mut Downstream,
    ) -> Result<()> {
        let Join { plan, build, arranged, pairs, numbers, task, .. } = self;
        let plan::Join { kind, build_port, .. } = *plan;
        let probe_port = 1 - build_port;
        let mut sides = [probes; 2];
        sides[build_port] = match &*arranged {
            Some(arranged) => arranged.rows(build.record_width),
            None => build.store.rows(),
        };

        // How many pairs a probe gives, where no key gives several.
        let if_missing = u32::from(kind.preserves(probe_port) || kind == JoinKind::Anti);
        let if_found = u32::from(kind != JoinKind::Anti);
        let starts = match &*arranged {
            Some(arranged) if STRIDE > 1 && !kind.is_filter() => Some(&arranged.starts[..]),
            _ => None,
        };
        if let Some(starts) = starts {
            for number in numbers.iter() {
                prefetch(starts.as_ptr().wrapping_add(*number as usize));
            }
        }

        for (index, number) in numbers.iter().enumerate() {
            // The probe's partners are `count` rows from `first` on.
            let (mut first, mut count) = match starts {
                Some(starts) if *number != MISSING => {
                    let key = *number as usize;
                    (starts[key], starts[key + 1] - starts[key])
                }
                // Cut to 32 bits, `MISSING` is `Pairs::NULL`.
                _ => (*number as u32, select_unpredictable(*number == MISSING, if_missing, if_found)),
            };
            loop {
                let at = pairs.len;
                let partners: [u32; STRIDE] = std::array::from_fn(|next| first.wrapping_add(next as u32));
                pairs.rows[probe_port][at..at + STRIDE].fill(probe_of(index));
                pairs.rows[build_port][at..at + STRIDE].copy_from_slice(&partners);
                let kept = count.min(STRIDE as u32);
                pairs.len = at + kept as usize;
                first = first.wrapping_add(kept);
                count -= kept;
                if pairs.len >= BLOCK_ROWS {
                    task.carry_on()?;
                    pairs.emit(sides, out)?;
                }
                if count == 0 {
                    break;
                }
            }
        }
        pairs.emit(sides, out)
    }
}

impl Operator for Join {
    fn push(&mut self, port: usize, rows: Rows, out: &mut Downstream) -> Result<()> {
        if let Some(kinds) = &mut self.kinds {
            kinds.check(rows, &self.codecs[port], port == self.plan.build_port)?;
        }
        if port == self.plan.build_port {
            self.presence = None;
            match self.plan.build {
                Build::Updated => self.update(rows),
                _ => self.hold(rows),
            }
            return Ok(());
        }
        self.seal();
        self.keys.read_as(&self.codecs[port]);
        rows.chunks(BLOCK_ROWS).try_for_each(|block| self.probe(port, block, out))
    }

    fn screen(&mut self, keys: Rows, flags: &mut Vec<bool>) {
        // Those look at every probe.
        if self.kinds.is_some() || self.passes.is_some() || !self.plan.drops_unmatched(1 - self.plan.build_port) {
            return flags.resize(flags.len() + keys.len, true);
        }
        flags.extend(self.find(keys).iter().map(|number| *number != MISSING));
    }

    /// Gives the held records that have met no probe, if the join keeps those.
    fn produce(&mut self, out: &mut Downstream) -> Result<Work> {
        if let Some(kinds) = &self.kinds {
            kinds.finish()?;
        }
        self.seal();
        let keys = self.next_unmatched..self.matched.len().min(self.next_unmatched + BLOCK_ROWS);
        self.next_unmatched = keys.end;
        self.numbers = keys.clone().filter(|key| !self.matched[*key]).map(|key| key as u64).collect();
        self.pair(Rows::new(&[], 0, 0), |_| Pairs::NULL, out)?;
        Ok(if keys.is_empty() { Work::Done } else { Work::More })
    }

    fn restart(&mut self) {
        self.matched = Vec::new();
        self.next_unmatched = 0;
    }
}

impl Spillable for Join {
    fn bytes(&self) -> usize {
        let kinds = self.kinds.as_ref().map_or(0, KeyKinds::bytes);
        self.keys.bytes() + self.build.bytes() + self.build.bytes_to_arrange() + kinds
    }

    fn keys(&self) -> usize {
        self.keys.len
    }

    fn held(&self, _: usize) -> Rows<'_> {
        self.build.store.rows()
    }

    fn holds(&self, port: usize) -> bool {
        port == self.plan.build_port
    }

    fn has_all(&mut self) {
        if let Some(filters) = self.key_filters.take()
            && self.kinds.is_none()
            && !self.is_sealed
        {
            filters.publish(self.task.subtask.index, self.build.store.rows(), &self.codecs[self.plan.build_port]);
        }
    }

    fn can_work_in_parts(&self) -> bool {
        // Rows that replace each other, or count once, must meet.
        self.plan.build != Build::Updated && !self.plan.kind.is_filter()
    }

    fn expect_part(&mut self) {
        self.passes.get_or_insert_default().is_last = false;
    }

    fn clear(&mut self) {
        match &mut self.passes {
            Some(passes) if !passes.is_last => passes.start_next(),
            _ => self.passes = None,
        }
        if let Some(kinds) = &mut self.kinds {
            kinds.forget_held();
        }
        self.keys.clear();
        self.presence = None;
        self.build.clear();
        self.arranged = None;
        self.is_sealed = false;
        self.restart();
    }
}
