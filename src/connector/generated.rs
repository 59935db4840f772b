//! Records that are made from their positions.

use std::collections::VecDeque;
use std::ops::Range;

use super::{Emit, Position, Progress, Reader, Split, Subtask, block_rows};
use crate::error::Result;

/// What such a record counts as in a source's size.
pub const RECORD_BYTES: u64 = 16;

pub struct Generated<F> {
    splits: VecDeque<Split>,
    made: u64,
    block: u64,
    make: F,
}

impl<F: FnMut(Range<u64>, Emit) -> Result<()> + 'static> Generated<F> {
    pub fn boxed(len: u64, subtask: Subtask, width: usize, make: F) -> Box<dyn Reader> {
        let splits = subtask.share(&[Split { file: 0, range: 0..len, skip: 0 }], |_| true);
        Box::new(Generated { splits, made: 0, block: block_rows(width) as u64, make })
    }
}

impl<F: FnMut(Range<u64>, Emit) -> Result<()>> Reader for Generated<F> {
    fn read(&mut self, emit: Emit) -> Result<Progress> {
        for _ in 0..8 {
            let Some(Split { range, .. }) = self.splits.front_mut() else { return Ok(Progress::Done) };
            let next = range.start..range.end.min(range.start.saturating_add(self.block));
            (range.start, self.made) = (next.end, self.made + (next.end - next.start));
            self.splits.pop_front_if(|split| split.range.is_empty());
            (self.make)(next, emit)?;
        }
        Ok(Progress::More)
    }

    fn bytes_read(&self) -> u64 {
        self.made.saturating_mul(RECORD_BYTES)
    }

    fn position(&self) -> Option<Position> {
        Some(Position::Splits(self.splits.clone().into()))
    }

    fn resume(&mut self, positions: Vec<Position>, subtask: Subtask) -> Result<()> {
        self.splits = subtask.share(&Position::splits(positions), |_| true);
        Ok(())
    }
}
