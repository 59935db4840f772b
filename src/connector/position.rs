//! How far a source or sink has come, in terms that hold at any parallelism. Checkpoints store these.

use std::collections::VecDeque;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Subtask;
use super::kafka::Offsets;
use super::parts::Pending;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Position {
    /// What is left to read.
    Splits(Vec<Split>),
    /// Of a growing file, which is known by the length and checksum of its first bytes.
    Followed {
        offset: u64,
        head: (usize, u32),
    },
    Kafka(Vec<Offsets>),
    /// What a sink has written and not committed.
    Parts(Pending),
}

/// Part of a file, or of generated records. It holds the records that start in its range.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub file: usize,
    pub range: Range<u64>,
    /// How much of it has been read already: bytes of text, or rows of Parquet.
    pub skip: u64,
}

impl Position {
    /// All that is left, in the order of the input.
    pub(super) fn splits(positions: Vec<Position>) -> Vec<Split> {
        let each = positions
            .into_iter()
            .filter_map(|position| if let Position::Splits(splits) = position { Some(splits) } else { None });
        let mut splits: Vec<_> = each.flatten().filter(|split| !split.range.is_empty()).collect();
        splits.sort_by_key(|split| (split.file, split.range.start));
        splits
    }
}

impl Subtask {
    /// Cuts the splits into runs of equal size, and gives this subtask's. One that cannot be cut goes where it starts.
    pub(super) fn share(self, splits: &[Split], can_cut: impl Fn(usize) -> bool) -> VecDeque<Split> {
        let is_cut = |split: &Split| split.skip == 0 && can_cut(split.file);
        let size = |split: &Split| {
            u128::from(if is_cut(split) || split.range.end < u64::MAX {
                split.range.end - split.range.start
            } else {
                1
            })
        };
        let total: u128 = splits.iter().map(size).sum();
        let [from, to] = [self.index, self.index + 1].map(|index| (total * index as u128).div_ceil(self.count as u128));
        let (mut start, mut own) = (0, VecDeque::new());
        for split in splits {
            let (end, offset) = (start + size(split), |place: u128| split.range.start + (place - start) as u64);
            if is_cut(split) && from.max(start) < to.min(end) {
                own.push_back(Split { range: offset(from.max(start))..offset(to.min(end)), ..split.clone() });
            } else if !is_cut(split) && (from..to).contains(&start) {
                own.push_back(split.clone());
            }
            start = end;
        }
        own
    }
}
