//! Tumbling and sliding windows. Time is cut into slices that windows share, and a record goes into one slice.
//!
//! Invariant: a window fires once the watermark reaches its last millisecond, and again for the key of each late
//! record, until the allowed lateness has passed too. A slice is freed with its last window.

use std::collections::{BTreeMap, BTreeSet};

use jiff::tz::TimeZone;

use super::timestamp;
use super::windows::{Contents, Shared, Windows};
use crate::error::Result;
use crate::function::compile::NEW_GROUP;
use crate::function::library::time_zone;
use crate::function::stream::NO_TIME;
use crate::plan::SavedTable;
use crate::runtime::chain::{Output, SLICE};
use crate::runtime::keys::MISSING;
use crate::runtime::operators::States;
use crate::runtime::restore::Restoring;
use crate::runtime::snapshot::Table;
use crate::value::time::{MICROS_PER_MILLI, Time};
use crate::value::{Pin, Rows, Type};

const HOUR: i64 = 3_600_000;

/// A start, and an end that is not included.
type Span = [i64; 2];

struct Slice {
    /// With a reducer, each key's result so far. Without, only its key.
    states: States,
    contents: Vec<Contents>,
    /// The watermark at which its last window closes.
    closes_at: i64,
}

pub struct TimeWindows {
    keyed: Type,
    size: i64,
    slide: i64,
    offset: i64,
    slice_size: i64,
    zone: Option<TimeZone>,
    /// By their start.
    slices: BTreeMap<i64, Slice>,
    /// The windows that have records and have not fired, as their end and start.
    waiting: BTreeSet<(i64, i64)>,
    /// How many keys a slice has had lately, which says how much room the next may take for small integers.
    usual_keys: usize,
    last_slice: std::cell::Cell<Span>,
    positions: Vec<u32>,
    words: Vec<u64>,
}

fn greatest_common_divisor(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl TimeWindows {
    pub fn new(keyed: &Type, [size, slide, offset]: [i64; 3], zone: Option<&str>) -> Result<TimeWindows> {
        let (slices, waiting, usual_keys, last_slice, positions, words) = Default::default();
        let (slice_size, zone) = (greatest_common_divisor(size, slide), zone.map(time_zone).transpose()?);
        Ok(TimeWindows {
            keyed: keyed.clone(),
            size,
            slide,
            offset,
            slice_size,
            zone,
            slices,
            waiting,
            usual_keys,
            last_slice,
            positions,
            words,
        })
    }

    #[inline]
    fn slice_of(&self, time: i64) -> Span {
        let [start, end] = self.last_slice.get();
        if !(start..end).contains(&time) {
            self.last_slice.set(self.find_slice(time));
        }
        self.last_slice.get()
    }

    fn row_type(&self, port: usize, shared: &Shared) -> Type {
        Type::tuple([shared.lists[port].record.clone(), self.keyed.parts()[1].clone()])
    }

    fn find_slice(&self, time: i64) -> Span {
        let floor = |time: i64| time - (time - self.offset).rem_euclid(self.slice_size);
        let Some(zone) = &self.zone else { return [floor(time), floor(time) + self.slice_size] };
        let instant = |millis: i64| Time(millis.saturating_mul(MICROS_PER_MILLI)).timestamp();
        let shift = 1000 * i64::from(zone.to_offset(instant(time)).seconds());
        let local = [floor(time + shift), floor(time + shift) + self.size];
        // An hour that the clocks repeat is two windows. Longer windows stretch to the calendar.
        let by_calendar = |local: i64| {
            zone.to_timestamp(TimeZone::UTC.to_datetime(instant(local))).map_or(local - shift, |at| at.as_millisecond())
        };
        let bounds = local.map(by_calendar);
        if self.size > HOUR && (bounds[0]..bounds[1]).contains(&time) {
            bounds
        } else {
            local.map(|local| local - shift)
        }
    }

    /// The windows that hold a slice, the latest first.
    fn windows_of(&self, slice: Span) -> impl Iterator<Item = Span> + use<> {
        let (size, slide, last) = match self.zone {
            Some(_) => (slice[1] - slice[0], slice[1] - slice[0], slice[0]),
            None => (self.size, self.slide, slice[0] - (slice[0] - self.offset).rem_euclid(self.slide)),
        };
        (0..)
            .map(move |back| [last - back * slide, last - back * slide + size])
            .take_while(move |window| window[1] > slice[0])
    }

    fn add_to(&mut self, span: Span, port: usize, rows: Rows, shared: &mut Shared) -> Result<()> {
        if !self.slices.contains_key(&span[0]) {
            let Some([_, end]) = self.windows_of(span).next() else { return Ok(()) };
            self.usual_keys =
                self.slices.range(..span[0]).next_back().map_or(self.usual_keys, |(_, before)| before.states.keys.len);
            self.waiting.extend(
                self.windows_of(span)
                    .take_while(|[_, end]| end - 1 > shared.watermark)
                    .map(|[start, end]| (end, start)),
            );
            let keyed = if shared.folder.is_some() {
                self.keyed.clone()
            } else {
                Type::tuple([Type::tuple([]), self.keyed.parts()[1].clone()])
            };
            self.slices.insert(
                span[0],
                Slice {
                    states: States::new(&keyed, 1024 * self.usual_keys),
                    contents: Vec::new(),
                    closes_at: end - 1 + shared.lateness,
                },
            );
        }
        let slice = self.slices.get_mut(&span[0]).expect("just made");
        if let Some(folder) = &mut shared.folder {
            return folder.fold(&mut slice.states, rows, &mut |_| Ok(()));
        }
        slice.states.add(keys_of(rows, shared.ports[port].1, &self.keyed, &mut Vec::new()));
        slice.contents.resize(slice.states.keys.len, Contents::default());
        let mut numbered = rows.iter().zip(&slice.states.numbers);
        numbered
            .try_for_each(|(row, number)| shared.add(&mut slice.contents[(number & !NEW_GROUP) as usize], port, row))
    }

    /// Gives a window's result for every key, or for that of one row of `port`.
    fn fire(&mut self, window: Span, only: Option<(usize, Rows)>, shared: &mut Shared, out: &mut Output) -> Result<()> {
        let mut slices: Vec<_> = self.slices.range_mut(window[0]..window[1]).map(|(_, slice)| slice).collect();

        if let Some(folder) = &mut shared.folder {
            let mut merged = States::new(&self.keyed, 0);
            for slice in
                slices.iter_mut().filter(|_| only.is_some() || self.size > self.slice_size && self.zone.is_none())
            {
                let mut rows = slice.states.store.rows();
                if let Some((_, row)) = only {
                    slice.states.keys.find(row, &mut slice.states.numbers);
                    let Some(number) = slice.states.numbers.pop().filter(|number| *number != MISSING) else { continue };
                    rows = rows.slice(number as usize, 1);
                }
                folder.fold(&mut merged, rows, &mut |_| Ok(()))?;
            }
            let results = if merged.store.len > 0 { &merged } else { &slices[0].states };
            return shared.emit_states(results.store.rows(), window, out);
        }
        let mut keys = States::new(&Type::tuple([Type::tuple([]), self.keyed.parts()[1].clone()]), 0);
        match only {
            Some((port, row)) => keys.add(keys_of(row, shared.ports[port].1, &self.keyed, &mut Vec::new())),
            None => {
                slices.iter().flat_map(|slice| slice.states.store.rows().chunks(SLICE)).for_each(|rows| keys.add(rows))
            }
        }
        let mut parts = Vec::new();
        for keys in keys.store.rows().chunks(SLICE) {
            slices.iter_mut().for_each(|slice| slice.states.keys.find(keys, &mut slice.states.numbers));
            for (index, key) in keys.iter().enumerate() {
                parts.clear();
                parts
                    .extend(slices.iter().filter_map(|slice| slice.contents.get(slice.states.numbers[index] as usize)));
                shared.emit(key, window, window[1] - 1, &parts, out)?;
            }
        }
        shared.flush(out)
    }
}

/// Rows of only the keys that follow records of `width` words.
fn keys_of<'a>(rows: Rows, width: usize, keyed: &Type, out: &'a mut Vec<u64>) -> Rows<'a> {
    let key_width = keyed.parts()[1].width();
    out.extend(rows.iter().flat_map(|row| &row[width..width + key_width]));
    Rows::new(out, key_width, rows.len)
}

impl Windows for TimeWindows {
    fn add(&mut self, port: usize, rows: Rows, shared: &mut Shared, out: &mut Output) -> Result<()> {
        let first = timestamp(rows.get(0));
        if first <= shared.watermark {
            // A row that is behind the watermark comes alone.
            let windows: Vec<_> =
                if first == NO_TIME { Vec::new() } else { self.windows_of(self.slice_of(first)).collect() };
            let open: Vec<_> = windows.iter().filter(|[_, end]| end - 1 + shared.lateness > shared.watermark).collect();
            if open.is_empty() && first + shared.lateness <= shared.watermark || first == NO_TIME {
                return shared.reject(rows.get(0), out);
            }
            self.add_to(self.slice_of(first), port, rows, shared)?;
            let fired: Vec<_> = open.into_iter().rev().filter(|[_, end]| end - 1 <= shared.watermark).collect();
            return fired.into_iter().try_for_each(|window| self.fire(*window, Some((port, rows)), shared, out));
        }
        let [start, end] = self.slice_of(first);
        if rows.iter().all(|row| (start..end).contains(&timestamp(row))) {
            return self.add_to([start, end], port, rows, shared);
        }
        let mut spans: Vec<_> =
            rows.iter().zip(0u32..).map(|(row, position)| (self.slice_of(timestamp(row)), position)).collect();
        spans.sort_by_key(|(span, _)| span[0]);
        let mut words = std::mem::take(&mut self.words);
        for run in spans.chunk_by(|a, b| a.0 == b.0) {
            self.positions.clear();
            self.positions.extend(run.iter().map(|(_, position)| position));
            self.add_to(run[0].0, port, rows.gather(&self.positions, &mut words), shared)?;
        }
        self.words = words;
        Ok(())
    }

    fn save(&self, port: usize, shared: &Shared, pin: &Pin) -> Vec<Table> {
        let tables = self.slices.iter().map(|(start, Slice { states, contents, .. })| {
            let label = vec![port as i64, *start];
            if shared.folder.is_some() {
                return Table::of("results", label, &self.keyed, &states.store, pin);
            }
            let (lists, mut table) = (&shared.lists[port], Table::new("records", label, self.row_type(port, shared)));
            states.store.arena.pin(pin);
            states
                .store
                .rows()
                .iter()
                .zip(contents)
                .for_each(|(key, contents)| lists.save(contents[port], [], key, &mut table));
            table
        });
        tables.collect()
    }

    fn restore(&mut self, port: usize, table: &SavedTable, from: &Restoring, shared: &mut Shared) -> Result<()> {
        let (span, keyed) = (self.slice_of(table.label[1]), self.row_type(port, shared));
        from.own_rows(table, &keyed, &mut |rows| self.add_to(span, port, rows, shared))
    }

    fn due(&self) -> i64 {
        let closing = self.slices.first_key_value().map_or(i64::MAX, |(_, slice)| slice.closes_at);
        self.waiting.first().map_or(closing, |(end, _)| closing.min(end - 1))
    }

    fn advance(&mut self, shared: &mut Shared, out: &mut Output) -> Result<()> {
        while let Some((end, start)) = self.waiting.first().copied().filter(|(end, _)| end - 1 <= shared.watermark) {
            self.waiting.pop_first();
            self.fire([start, end], None, shared, out)?;
        }
        while let Some(slice) = self.slices.first_entry().filter(|slice| slice.get().closes_at <= shared.watermark) {
            slice.remove().contents.iter_mut().for_each(|contents| shared.free(contents));
        }
        Ok(())
    }
}
