//! Windows whose bounds are each key's own: sessions, and counts.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::keyed::Keyed;
use super::windows::{Contents, Shared, Windows};
use super::{timestamp, watermark};
use crate::error::Result;
use crate::function::stream::NO_TIME;
use crate::plan::SavedTable;
use crate::runtime::chain::Output;
use crate::runtime::restore::Restoring;
use crate::runtime::snapshot::Table;
use crate::value::{Pin, Rows, Type};

struct Session {
    start: i64,
    end: i64,
    contents: Contents,
    has_fired: bool,
    /// The time of its entry among the alarms. A session that grows keeps it, and sets another when it rings.
    alarm: i64,
}

pub struct Sessions {
    gap: i64,
    /// Each key's, in time order.
    keys: Keyed<Vec<Session>>,
    alarms: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Sessions {
    pub fn new(keyed: &Type, gap: i64, memory: usize) -> Sessions {
        Sessions { gap, keys: Keyed::new(keyed, memory), alarms: BinaryHeap::new() }
    }

    fn add_row(&mut self, port: usize, row: &[u64], key: usize, shared: &mut Shared, out: &mut Output) -> Result<()> {
        let (time, sessions) = (timestamp(row), &mut self.keys.values[key]);
        let first = sessions.partition_point(|session| session.end < time);
        let touching = sessions[first..].iter().take_while(|session| session.start <= time + self.gap).count();
        if touching == 0 {
            if time + self.gap - 1 + shared.lateness <= shared.watermark || time == NO_TIME {
                return shared.reject(row, out);
            }
            let (start, end, alarm) = (time, time + self.gap, time + self.gap - 1);
            sessions.reserve_exact(usize::from(sessions.is_empty()));
            sessions.insert(first, Session { start, end, contents: Contents::default(), has_fired: false, alarm });
            self.alarms.push(Reverse((alarm, key)));
        }
        for _ in 1..touching {
            let later = sessions.remove(first + 1);
            sessions[first].end = later.end;
            shared.merge(&mut sessions[first].contents, later.contents)?;
        }
        let session = &mut sessions[first];
        (session.start, session.end) = (session.start.min(time), session.end.max(time + self.gap));
        shared.add(&mut session.contents, port, row)?;
        session.has_fired = session.end - 1 <= shared.watermark;
        if session.alarm > session.end - 1 && !session.has_fired {
            session.alarm = session.end - 1;
            self.alarms.push(Reverse((session.alarm, key)));
        }
        let Session { start, end, contents, has_fired: true, .. } = *session else { return Ok(()) };
        shared.emit(self.keys.key(key), [start, end], end - 1, &[contents], out)
    }
}

impl Windows for Sessions {
    fn add(&mut self, port: usize, rows: Rows, shared: &mut Shared, out: &mut Output) -> Result<()> {
        if self.keys.wants_sweep() {
            self.keys.sweep(|_, sessions| sessions.is_empty());
        }
        self.keys.add(rows, &shared.ports[port].0, shared.ports[port].1);
        for (index, row) in rows.iter().enumerate() {
            // A session that is due must close first, or a record right at its end would join it.
            shared.watermark = shared.watermark.max(watermark(row));
            if self.due() <= shared.watermark {
                self.advance(shared, out)?;
                shared.flush(out)?;
            }
            self.add_row(port, row, self.keys.numbers[index] as usize, shared, out)?;
        }
        Ok(())
    }

    fn save(&self, port: usize, shared: &Shared, pin: &Pin) -> Vec<Table> {
        let lists = &shared.lists[port];
        let mut table = self.keys.table("sessions", vec![port as i64], lists.payload(3), pin);
        for (number, sessions) in self.keys.values.iter().enumerate() {
            for Session { start, end, contents, has_fired, .. } in sessions {
                lists.save(contents[port], [*start, *end, i64::from(*has_fired)], self.keys.key(number), &mut table);
            }
        }
        vec![table]
    }

    fn restore(&mut self, port: usize, table: &SavedTable, from: &Restoring, shared: &mut Shared) -> Result<()> {
        self.keys.restore(from, table, shared.lists[port].payload(3), &mut |sessions, key, row| {
            let [start, end, has_fired] = [0, 1, 2].map(|at| row[shared.ports[port].1 + at] as i64);
            let place = sessions.binary_search_by_key(&start, |session| session.start).unwrap_or_else(|place| {
                let alarm = end - 1 + has_fired * shared.lateness;
                sessions.insert(
                    place,
                    Session { start, end, contents: Contents::default(), has_fired: has_fired == 1, alarm },
                );
                self.alarms.push(Reverse((alarm, key)));
                place
            });
            shared.add(&mut sessions[place].contents, port, row)
        })
    }

    fn due(&self) -> i64 {
        self.alarms.peek().map_or(i64::MAX, |Reverse((time, _))| *time)
    }

    fn advance(&mut self, shared: &mut Shared, out: &mut Output) -> Result<()> {
        while let Some(Reverse((time, key))) =
            self.alarms.peek().copied().filter(|Reverse((time, _))| *time <= shared.watermark)
        {
            self.alarms.pop();
            let sessions = &mut self.keys.values[key];
            let Some(index) = sessions.iter().position(|session| session.alarm == time) else { continue };
            let Session { start, end, mut contents, has_fired, .. } = sessions[index];
            let fires = !has_fired && time >= end - 1;
            let next = if has_fired || fires { end - 1 + shared.lateness } else { end - 1 };
            (sessions[index].has_fired, sessions[index].alarm) = (has_fired || fires, next);
            if next <= time {
                sessions.remove(index);
            } else {
                self.alarms.push(Reverse((next, key)));
            }
            if fires {
                shared.emit(self.keys.key(key), [start, end], end - 1, &[contents], out)?;
            }
            if next <= time {
                shared.free(&mut contents);
            }
        }
        Ok(())
    }
}

/// Every `slide` records of a key, its last `size` make a window.
pub struct CountWindows {
    size: usize,
    slide: usize,
    /// Each key's records, and how many it has had since it was last forgotten.
    keys: Keyed<(Contents, usize)>,
}

impl CountWindows {
    pub fn new(keyed: &Type, size: usize, slide: usize, memory: usize) -> CountWindows {
        CountWindows { size, slide, keys: Keyed::new(keyed, memory) }
    }
}

impl Windows for CountWindows {
    fn add(&mut self, port: usize, rows: Rows, shared: &mut Shared, out: &mut Output) -> Result<()> {
        if self.keys.wants_sweep() {
            self.keys.sweep(|_, (_, count)| *count == 0);
        }
        self.keys.add(rows, &shared.ports[port].0, shared.ports[port].1);
        for (index, row) in rows.iter().enumerate() {
            let key = self.keys.numbers[index] as usize;
            let (mut contents, mut count) = self.keys.values[key];
            // Adding may move the records that earlier results point to.
            if !shared.lists[port].store.layout.pointers.is_empty() {
                shared.flush(out)?;
            }
            if self.size == self.slide {
                shared.add(&mut contents, port, row)?;
            } else {
                shared.lists[port].push(&mut contents[port], row);
                shared.lists[port].shorten(&mut contents[port], self.size as u32);
            }
            count += 1;
            if count % self.slide == 0 {
                shared.emit(self.keys.key(key), [0, contents[port].len.into()], timestamp(row), &[contents], out)?;
                if self.size <= self.slide {
                    shared.free(&mut contents);
                    count = 0;
                }
            }
            self.keys.values[key] = (contents, count);
        }
        Ok(())
    }

    fn save(&self, port: usize, shared: &Shared, pin: &Pin) -> Vec<Table> {
        let lists = &shared.lists[port];
        let mut table = self.keys.table("counts", vec![port as i64], lists.payload(1), pin);
        for (number, (contents, count)) in self.keys.values.iter().enumerate() {
            lists.save(contents[port], [*count as i64], self.keys.key(number), &mut table);
        }
        vec![table]
    }

    fn restore(&mut self, port: usize, table: &SavedTable, from: &Restoring, shared: &mut Shared) -> Result<()> {
        let lists = &mut shared.lists[port];
        self.keys.restore(from, table, lists.payload(1), &mut |(contents, count), _, row| {
            *count = row[lists.store.layout.width] as usize;
            lists.push(&mut contents[port], row);
            Ok(())
        })
    }

    fn due(&self) -> i64 {
        i64::MAX
    }

    fn advance(&mut self, _: &mut Shared, _: &mut Output) -> Result<()> {
        Ok(())
    }
}
