//! What a source knows of its records without reading them all. The planner asks only if it has a use for it.
//!
//! Statistics steer plans, and never results. So whatever goes wrong while they are gathered only leaves them unknown:
//! the job itself will meet the flaw, and report it with its place.

mod batches;
mod sample;
mod text;

use std::collections::HashMap;
use std::ops::{Add, Mul};
use std::sync::Arc;

pub use sample::{Sample, Sampler};

use super::origin::Origins;
use super::{FileSource, Format, Source, Subtask, Supply};
use crate::value::{Rows, Type, Value};

#[derive(Clone, Debug, Default)]
pub struct Statistics {
    pub rows: f64,
    pub record: Profile,
}

/// What is known of a record's values, or of a field's. The default knows nothing.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// Of a tuple or row, by position. The last ones may be missing.
    pub fields: Arc<[Profile]>,
    /// The mean size of what a string, list or map holds.
    pub content_bytes: Option<f64>,
    /// How many different values there are.
    pub distinct: Option<Guess>,
    /// The same at its source, before any record was dropped. Only the planner sets it.
    pub domain: Option<Domain>,
    /// The share of the records that have the commonest value.
    pub commonest: Option<f64>,
    /// Where its numbers or times lie, if that is known for all records.
    pub buckets: Arc<[Bucket]>,
}

/// The values that a column takes its own from.
#[derive(Clone, Copy, Debug)]
pub struct Domain {
    pub values: f64,
    /// Whether each record seems to have its own.
    pub is_unique: bool,
}

/// A number that is not known exactly: what it is likely to be, and what it is if each assumption proves too low.
#[derive(Clone, Copy, Debug)]
pub struct Guess {
    pub likely: f64,
    pub most: f64,
}

/// A share of the records, whose values lie between two numbers. Buckets may overlap.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    pub least: f64,
    pub greatest: f64,
    pub share: f64,
}

impl Guess {
    pub fn exactly(number: f64) -> Guess {
        Guess { likely: number, most: number }
    }

    pub fn at_most(self, limit: f64) -> Guess {
        self.min(Guess::exactly(limit))
    }

    pub fn min(self, other: Guess) -> Guess {
        Guess { likely: self.likely.min(other.likely), most: self.most.min(other.most) }
    }

    pub fn max(self, other: Guess) -> Guess {
        Guess { likely: self.likely.max(other.likely), most: self.most.max(other.most) }
    }
}

impl Add for Guess {
    type Output = Guess;

    fn add(self, other: Guess) -> Guess {
        Guess { likely: self.likely + other.likely, most: self.most + other.most }
    }
}

impl Mul for Guess {
    type Output = Guess;

    /// It stays finite, however many tables are crossed.
    fn mul(self, other: Guess) -> Guess {
        Guess { likely: self.likely * other.likely, most: self.most * other.most }.at_most(1e100)
    }
}

impl Bucket {
    /// Where a value lies among the buckets, if it is of a kind that they hold.
    pub fn place_of(value: &Value) -> Option<f64> {
        match *value {
            Value::Int(number) => Some(number as f64),
            Value::Decimal(number) => Some(number.to_double()),
            Value::Time(time) => Some(time.micros as f64),
            Value::Duration(duration) => Some(duration.micros as f64),
            Value::Float(number) if number.is_finite() => Some(number),
            _ => None,
        }
    }
}

impl Profile {
    pub fn of_fields(fields: impl IntoIterator<Item = Profile>) -> Profile {
        Profile { fields: fields.into_iter().collect(), ..Profile::default() }
    }

    pub fn field(&self, position: usize) -> Profile {
        self.fields.get(position).cloned().unwrap_or_default()
    }
}

impl Source {
    /// `record` is [`Self::record_type`] with some fields unread, which are not looked at. Nothing is known of a pipe
    /// or a topic, since looking would use up its records or wait for them.
    pub fn statistics(&self, record: &Type) -> Option<Statistics> {
        match self {
            Source::Sequence(first, last) => Some(of_sequence(*first, *last)),
            Source::Values { .. } => of_collection(self, record),
            Source::Cached(cached) => cached.statistics.clone(),
            Source::File(files) if self.is_repeatable() => of_files(files, record),
            _ => None,
        }
    }
}

fn of_sequence(first: i64, last: i64) -> Statistics {
    /// One would do for a guess. Many also show that the numbers are spread evenly.
    const BUCKETS: u32 = 1024;
    let rows = (i128::from(last) - i128::from(first) + 1).max(0) as f64;
    let count = BUCKETS.min(rows as u32);
    let start = |index: u32| first as f64 + (rows * f64::from(index) / f64::from(count)).floor();
    let buckets = (0..count).map(|index| {
        let len = start(index + 1) - start(index);
        Bucket { least: start(index), greatest: start(index + 1) - 1.0, share: len / rows }
    });
    let record = Profile {
        distinct: Some(Guess::exactly(rows)),
        commonest: Some(1.0 / rows.max(1.0)),
        buckets: buckets.collect(),
        ..Profile::default()
    };
    Statistics { rows, record }
}

fn of_collection(source: &Source, record: &Type) -> Option<Statistics> {
    let whole = Subtask { index: 0, count: 1 };
    let mut reader = source.open(record, whole, Arc::new(|| ()), &HashMap::new(), 0).ok()?;
    let mut sampler = Sampler::new(record, whole.index);
    let mut offer = |rows: Rows| {
        sampler.offer(rows);
        Ok(())
    };
    while reader.read(&mut offer).ok()? != Supply::Done {}
    Some(sampler.take().statistics(record))
}

fn of_files(source: &FileSource, record: &Type) -> Option<Statistics> {
    if source.files.is_empty() {
        return Some(Statistics::default());
    }
    let read = Origins::new(source, record).record;
    let mut statistics = match &source.format {
        Format::Parquet(parquet) => parquet.statistics(&source.files, &read)?,
        Format::Arrow(_) => batches::statistics(source, record)?,
        _ => text::statistics(source, &read)?,
    };
    // With its origin or its folders' columns, a record that has no fields becomes the first of several.
    if matches!(record, Type::Row(..)) && !matches!(read, Type::Row(..)) {
        statistics.record = Profile::of_fields([statistics.record]);
    }
    Some(statistics)
}
