//! Where a record starts, exactly, without reading the file from its beginning.
//!
//! A line start is either inside quotes or outside. Both readings are followed from some way back. They usually
//! agree after a few quotes; if not, the one inside quotes is ruled out by the limit on a record's size.

use std::io::{BufRead, BufReader, Read, Result};
use std::sync::Arc;

use super::{Csv, Dialect};
use crate::connector::MAX_RECORD_BYTES;
use crate::connector::lines::line_start;
use crate::connector::storage::Input;

#[derive(Clone, Copy)]
struct Reading {
    /// Where the open quote stands, at the latest.
    opened: Option<u64>,
    closed_at: Option<u64>,
    is_possible: bool,
}

impl Reading {
    fn pass_quote(&mut self, at: u64, starts_field: bool) {
        self.check(at);
        if self.opened.take().is_some() {
            self.closed_at = Some(at);
        } else if starts_field || self.closed_at.is_some_and(|closed| closed + 1 == at) {
            self.opened = Some(at);
        }
    }

    fn check(&mut self, at: u64) {
        self.is_possible &= self.opened.is_none_or(|opened| at - opened <= MAX_RECORD_BYTES as u64);
    }
}

/// Reads on from a line start, and keeps the readings in step.
struct Walk<'a> {
    dialect: &'a Dialect,
    input: BufReader<Box<dyn Read + Send>>,
    at: u64,
    previous: u8,
    readings: Vec<Reading>,
}

impl Walk<'_> {
    fn advance_to(&mut self, end: u64) -> Result<()> {
        while self.at < end {
            let bytes = self.input.fill_buf()?;
            let bytes = &bytes[..bytes.len().min((end - self.at) as usize)];
            let Some(last) = bytes.last().copied() else { break };
            for quote in memchr::memchr_iter(self.dialect.quote, bytes) {
                let before = quote.checked_sub(1).map_or(self.previous, |before| bytes[before]);
                let starts_field = before == b'\n' || before == self.dialect.field.as_bytes()[0];
                self.readings.iter_mut().for_each(|reading| reading.pass_quote(self.at + quote as u64, starts_field));
            }
            let count = bytes.len();
            (self.at, self.previous) = (self.at + count as u64, last);
            self.input.consume(count);
        }
        self.readings.iter_mut().for_each(|reading| reading.check(self.at));
        if self.readings.iter().any(|reading| reading.is_possible) {
            self.readings.retain(|reading| reading.is_possible);
        }
        self.readings.dedup_by_key(|reading| reading.opened.is_some());
        Ok(())
    }
}

impl Csv {
    /// Where the first record at or after `offset` starts.
    pub(in crate::connector) fn record_start(&self, index: usize, file: &Arc<dyn Input>, offset: u64) -> Result<u64> {
        let (dialect, first) = (&self.layouts[index].dialect, self.layouts[index].header_bytes as u64);
        let mut line = line_start(file, offset)?.max(first);
        let known = || self.known_starts.lock().expect("not poisoned");
        let first = known().range((index, 0)..=(index, line)).next_back().map_or(first, |(_, start)| *start);
        for distance in [64 << 10, MAX_RECORD_BYTES as u64 + (64 << 10), u64::MAX] {
            let at = if line - first > distance { line_start(file, line - distance)? } else { first };
            let openings = if at == first { vec![None] } else { vec![None, Some(at)] };
            let readings = openings.into_iter().map(|opened| Reading { opened, closed_at: None, is_possible: true });

            let input = BufReader::with_capacity(64 << 10, file.clone().stream(at..u64::MAX));
            let mut walk = Walk { dialect, input, at, previous: b'\n', readings: readings.collect() };
            walk.advance_to(line)?;
            if walk.readings.len() > 1 {
                continue;
            }
            while walk.readings[0].opened.is_some() && walk.readings[0].is_possible {
                let next = line_start(file, line + 1)?;
                if next <= line {
                    break;
                }
                line = next;
                walk.advance_to(line)?;
            }
            break;
        }
        known().insert((index, line));
        Ok(line)
    }
}
