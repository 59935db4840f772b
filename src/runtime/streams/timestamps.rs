//! Where event time begins.

use super::{restamp, timestamp};
use crate::connector::Progress;
use crate::error::{Error, Result};
use crate::function::stream::{NO_TIME, TRAILER};
use crate::plan;
use crate::runtime::chain::{Operator, Output};
use crate::runtime::context::Site;
use crate::runtime::operators::Sort;
use crate::value::ops::as_millis;
use crate::value::{Rows, Type, words};

/// Timestamps lie within this of zero, so that no window's arithmetic overflows.
const MAX_TIMESTAMP: i64 = 1 << 61;

pub struct Timestamps {
    plan: plan::Timestamps,
    key: Type,
    width: usize,
    /// The watermark that the records so far allow, and how far the source lets it go.
    allowed: i64,
    cap: i64,
    /// When the clock first found that no record had come, unless that has been reported.
    silent_since: Option<i64>,
    has_had_records: bool,
    words: Vec<u64>,
}

impl Timestamps {
    /// `renews` says that the input has event time already, whose watermarks mean nothing here.
    pub fn new(plan: &plan::Timestamps, keyed: &Type, renews: bool) -> Timestamps {
        let (width, key) = (keyed.parts()[0].width(), keyed.parts()[1].parts()[0].clone());
        let cap = if renews && !plan.holds_watermark { i64::MAX } else { NO_TIME };
        Timestamps {
            plan: plan.clone(),
            key,
            width,
            allowed: NO_TIME,
            cap,
            silent_since: None,
            has_had_records: true,
            words: Vec::new(),
        }
    }
}

impl Operator for Timestamps {
    fn push(&mut self, _: usize, rows: Rows, out: &mut Output) -> Result<()> {
        let (Timestamps { key, width, allowed, cap, words, plan, .. }, mut wrong) = (&mut *self, None);
        let stamped = restamp(rows, *width, words, |row| {
            let time = match words::member(key, &row[*width..]) {
                (Type::Int, value) => Some(value[0] as i64),
                (ty, value) => as_millis(&words::read(ty, value)),
            };
            let Some(time) = time.filter(|time| (-MAX_TIMESTAMP..MAX_TIMESTAMP).contains(time)) else {
                wrong.get_or_insert_with(|| words::read(key, &row[*width..]));
                return [NO_TIME; TRAILER];
            };
            [time, std::mem::replace(allowed, (time - plan.max_out_of_order - 1).max(*allowed)).min(*cap)]
        });
        if let Some(wrong) = wrong {
            return Err(Error::new(format!("a timestamp must be a time or an integer of milliseconds, not `{wrong}`")));
        }
        out.push(stamped)?;
        self.has_had_records = true;
        out.watermark(self.allowed.min(self.cap))
    }

    fn watermark(&mut self, cap: i64, _: &mut Output) -> Result<()> {
        if cap > self.cap && !self.plan.holds_watermark {
            // The source has begun its last file, whose times may start over.
            (self.cap, self.allowed) = (cap, NO_TIME);
        }
        Ok(())
    }

    /// Silence is counted from when the input was found empty, so that waiting to be read is not taken for it.
    fn tick(&mut self, now: i64, out: &mut Output) -> Result<Option<i64>> {
        let Some(timeout) = self.plan.idle_after else { return Ok(None) };
        if std::mem::take(&mut self.has_had_records) {
            self.silent_since = Some(now);
        }
        if self.silent_since.take_if(|since| now - *since >= timeout).is_some() {
            out.idle()?;
        }
        Ok(self.silent_since.map(|since| since + timeout))
    }
}

/// Lets an input without event time join one that has it, and not hold it back.
pub struct NoTimestamps {
    pub width: usize,
    pub words: Vec<u64>,
}

impl Operator for NoTimestamps {
    fn push(&mut self, _: usize, rows: Rows, out: &mut Output) -> Result<()> {
        out.push(restamp(rows, self.width, &mut self.words, |_| [NO_TIME; TRAILER]))
    }

    fn watermark(&mut self, _: i64, _: &mut Output) -> Result<()> {
        Ok(())
    }

    fn tick(&mut self, _: i64, out: &mut Output) -> Result<Option<i64>> {
        out.idle().map(|()| None)
    }
}

/// For batch mode: holds all of its input, then gives it in time order, with watermarks that follow.
pub struct SortByTime {
    sort: Sort,
    width: usize,
    words: Vec<u64>,
}

impl SortByTime {
    pub fn new(record: &Type, site: &Site) -> SortByTime {
        // A row with its trailer is a keyed row, whose first key is the timestamp.
        let sort = Sort::new(&record.with_trailer(true), &[false], None, site);
        SortByTime { sort, width: record.width(), words: Vec::new() }
    }
}

impl Operator for SortByTime {
    fn push(&mut self, port: usize, rows: Rows, out: &mut Output) -> Result<()> {
        let rows = restamp(rows, self.width, &mut self.words, |row| [timestamp(row), timestamp(row).saturating_sub(1)]);
        self.sort.push(port, rows, out)
    }

    fn produce(&mut self, out: &mut Output) -> Result<Progress> {
        self.sort.produce(out)
    }

    fn watermark(&mut self, _: i64, _: &mut Output) -> Result<()> {
        Ok(())
    }
}
