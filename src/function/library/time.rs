//! Times, dates and durations. They are in UTC unless a zone is named. Whatever takes a time takes a date.

use std::cell::RefCell;
use std::fmt::Write;

use jiff::Timestamp;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

use super::declare_natives;
use super::word::{DateOf, Micros};
use crate::error::{Error, Result, excerpt};
use crate::function::Context;
use crate::value::Decimal;
use crate::value::ops::Arithmetic;
use crate::value::time::{
    Duration, Form, MICROS_PER_DAY, MICROS_PER_MILLI, MICROS_PER_SECOND, NANOS_PER_MICRO, Time, Unit, out_of_years,
};

pub const SECOND: i64 = MICROS_PER_SECOND;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = MICROS_PER_DAY;
pub const WEEK: i64 = 7 * DAY;

declare_natives! {
    /// The time that ISO 8601 or RFC 2822 text spells, to the microsecond. Anything else is an error.
    fn parse_time(_cx, text: &'a str) -> Micros<Time> { Micros(Time::spelt(text).ok_or_else(|| not_a("time", text))?) }
    /// A date or any other time as such a time, for a column that was found to hold those.
    fn parse_time(_cx, time: Time) -> Micros<Time> { Micros(time) }
    /// The time that the text spells in a strftime `format`.
    fn parse_time(cx, text: &'a str, format: &'a str) -> Micros<Time> {
        Micros(formatted(cx, text, format).ok_or_else(|| not_a("time", text))?)
    }
    /// The same, in `zone` unless the text has an offset.
    fn parse_time(cx, text: &'a str, format: &'a str, zone: &'a str) -> Micros<Time> {
        Micros(formatted_in(cx, text, format, zone)?.ok_or_else(|| not_a("time", text))?)
    }
    /// As `parse_time`, to the nanosecond.
    fn parse_time_nanos(_cx, text: &'a str) -> Time { Time::spelt(text).ok_or_else(|| not_a("time", text))? }
    /// As `parse_time`, to the nanosecond.
    fn parse_time_nanos(cx, text: &'a str, format: &'a str) -> Time {
        formatted(cx, text, format).ok_or_else(|| not_a("time", text))?
    }
    /// As `parse_time`, or null.
    fn try_time(_cx, text: &'a str) -> Option<Micros<Time>> { Time::spelt(text).map(Micros) }
    /// As `parse_time`, or null.
    fn try_time(cx, text: &'a str, format: &'a str) -> Option<Micros<Time>> { formatted(cx, text, format).map(Micros) }
    /// As `parse_time`, or null.
    fn try_time(cx, text: &'a str, format: &'a str, zone: &'a str) -> Option<Micros<Time>> {
        formatted_in(cx, text, format, zone)?.map(Micros)
    }
    /// The date that ISO 8601 text spells. Anything else is an error, as is a time with a zone.
    fn parse_date(_cx, text: &'a str) -> DateOf { on_calendar(Time::spelt(text)).ok_or_else(|| not_a("date", text))? }
    /// Its date, for a column that was found to hold dates.
    fn parse_date(_cx, time: Time) -> DateOf { DateOf(time) }
    /// The date that the text spells in a strftime `format`.
    fn parse_date(cx, text: &'a str, format: &'a str) -> DateOf {
        on_calendar(formatted(cx, text, format)).ok_or_else(|| not_a("date", text))?
    }
    /// As `parse_date`, or null.
    fn try_date(_cx, text: &'a str) -> Option<DateOf> { on_calendar(Time::spelt(text)) }
    /// As `parse_date`, or null.
    fn try_date(cx, text: &'a str, format: &'a str) -> Option<DateOf> { on_calendar(formatted(cx, text, format)) }
    /// The date of a time.
    fn date(_cx, time: Time) -> DateOf { DateOf(time) }
    /// The date that it is in `zone` at that time.
    fn date(cx, time: Time, zone: &'a str) -> DateOf { DateOf(clock_in(cx, time, zone)?) }
    /// Whether it is an instant, and not a date or a time without a zone.
    fn has_zone(_cx, time: Time) -> bool { matches!(time.form, Form::Utc(_)) }
    /// What a clock in `zone` shows at that time, as a time without a zone.
    fn to_local(cx, time: Time, zone: &'a str) -> Time { clock_in(cx, time, zone)? }
    /// The instant at which a clock in `zone` shows this date, or this time without a zone. An instant stays as it is.
    fn assume_zone(cx, time: Time, zone: &'a str) -> Time {
        cx.last_zone.with(zone, |zone| time.assuming(zone))?.ok_or_else(out_of_years)?
    }
    /// The time in a strftime `format`.
    fn format_time(cx, time: Time, format: &'a str) -> &'a str { spell(cx, time, &TimeZone::UTC, format)? }
    /// The same, in `zone`. A date is the same in every zone.
    fn format_time(cx, time: Time, format: &'a str, zone: &'a str) -> &'a str {
        cx.last_zone.with(zone, |zone| spell(cx, time, zone, format))??
    }
    /// The same, for an integer timestamp.
    fn format_time(cx, millis: i64, format: &'a str) -> &'a str {
        spell(cx, Time::new(millis.checked_mul(MICROS_PER_MILLI))?, &TimeZone::UTC, format)?
    }
    /// The present time.
    fn now(_cx) -> Micros<Time> { Micros(Time::utc(Timestamp::now().as_microsecond())) }
    /// The time this many seconds after 1970 began.
    fn from_epoch_seconds(_cx, seconds: f64) -> Micros<Time> { Micros(Time::new(rounded(seconds * SECOND as f64))?) }
    /// The time this many milliseconds after 1970 began.
    fn from_epoch_millis(_cx, millis: i64) -> Micros<Time> { Micros(Time::new(millis.checked_mul(MICROS_PER_MILLI))?) }
    /// The time this many nanoseconds after 1970 began.
    fn from_epoch_nanos(_cx, nanos: i64) -> Time {
        Time::after_epoch(in_range(Duration::of_nanos(nanos.into()))?, Form::Utc(Unit::Nanos))?
    }
    /// The whole seconds since 1970 began.
    fn epoch_seconds(_cx, time: Time) -> i64 { time.micros.div_euclid(SECOND) }
    /// The whole milliseconds since 1970 began.
    fn epoch_millis(_cx, time: Time) -> i64 { time.millis() }
    /// The nanoseconds since 1970 began. They fit a long from 1678 to 2261.
    fn epoch_nanos(_cx, time: Time) -> i64 { in_range(time.since_epoch().total_nanos().try_into().ok())? }
    /// A duration.
    fn nanos(_cx, count: i64) -> Duration { in_range(Duration::of_nanos(count.into()))? }
    /// A duration.
    fn millis(_cx, count: f64) -> Micros<Duration> { lasting(count, MICROS_PER_MILLI)? }
    /// A duration.
    fn seconds(_cx, count: f64) -> Micros<Duration> { lasting(count, SECOND)? }
    /// A duration.
    fn minutes(_cx, count: f64) -> Micros<Duration> { lasting(count, MINUTE)? }
    /// A duration.
    fn hours(_cx, count: f64) -> Micros<Duration> { lasting(count, HOUR)? }
    /// A duration, of 24 hours a day.
    fn days(_cx, count: f64) -> Micros<Duration> { lasting(count, DAY)? }
    /// A duration, of seven such days a week.
    fn weeks(_cx, count: f64) -> Micros<Duration> { lasting(count, WEEK)? }
    /// Its nanoseconds.
    fn nanos(_cx, duration: Duration) -> i64 { in_range(duration.total_nanos().try_into().ok())? }
    /// Its whole milliseconds.
    fn millis(_cx, duration: Duration) -> i64 { duration.millis() }
    /// Its whole seconds.
    fn seconds(_cx, duration: Duration) -> i64 { duration.count(SECOND) }
    /// Its whole minutes.
    fn minutes(_cx, duration: Duration) -> i64 { duration.count(MINUTE) }
    /// Its whole hours.
    fn hours(_cx, duration: Duration) -> i64 { duration.count(HOUR) }
    /// Its whole days.
    fn days(_cx, duration: Duration) -> i64 { duration.count(DAY) }
    /// Its whole weeks.
    fn weeks(_cx, duration: Duration) -> i64 { duration.count(WEEK) }

    fn "-"(_cx, a: Time, b: Time) -> Duration { difference(a.since_epoch(), b.since_epoch())? }
    fn "+"(_cx, a: Time, b: Duration) -> Time { a.plus(b)? }
    fn "+"(_cx, a: Duration, b: Time) -> Time { b.plus(a)? }
    fn "-"(_cx, a: Time, b: Duration) -> Time { a.plus(b.negated().ok_or_else(out_of_years)?)? }
    fn "+"(_cx, a: Duration, b: Duration) -> Duration { in_range(a.plus(b))? }
    fn "-"(_cx, a: Duration, b: Duration) -> Duration { difference(a, b)? }
    fn "*"(_cx, a: Duration, b: i64) -> Duration { times(a, b)? }
    fn "*"(_cx, a: i64, b: Duration) -> Duration { times(b, a)? }
    fn "/"(_cx, a: Duration, b: i64) -> Duration { divided(a, b)? }
    fn "*"(_cx, a: Duration, b: f64) -> Duration { of_steps(steps(a) * b, a.unit)? }
    fn "*"(_cx, a: f64, b: Duration) -> Duration { of_steps(a * steps(b), b.unit)? }
    fn "/"(_cx, a: Duration, b: f64) -> Duration { of_steps(steps(a) / b, a.unit)? }
    fn "/"(_cx, a: Duration, b: Duration) -> f64 { a.in_micros() / b.in_micros() }
    // An integer timestamp is in milliseconds.
    fn "+"(_cx, a: i64, b: Duration) -> i64 { in_range(a.checked_add(b.millis()))? }
    fn "-"(_cx, a: i64, b: Duration) -> i64 { in_range(a.checked_sub(b.millis()))? }
    fn to_string(cx, time: Time) -> &'a str { cx.spell(|text| write!(text, "{time}"))? }
    fn to_string(cx, duration: Duration) -> &'a str { cx.spell(|text| write!(text, "{duration}"))? }
}

/// The time that was parsed last. In a log, the next line mostly has the same.
#[derive(Default)]
pub struct LastTime(Option<Parsed>);

#[derive(Default)]
struct Parsed {
    text: String,
    format: String,
    time: Option<Time>,
}

impl LastTime {
    fn parse(&mut self, text: &str, format: &str) -> Option<Time> {
        if let Some(last) = &self.0
            && last.text == text
            && last.format == format
        {
            return last.time;
        }
        let last = self.0.get_or_insert_default();
        text.clone_into(&mut last.text);
        format.clone_into(&mut last.format);
        last.time = Time::parse(text, Some(format));
        last.time
    }
}

/// The zone that was named last, since all threads share the lock of the zones' database.
#[derive(Default)]
pub struct LastZone(RefCell<Option<(String, TimeZone)>>);

impl LastZone {
    pub(super) fn with<T>(&self, name: &str, action: impl FnOnce(&TimeZone) -> T) -> Result<T> {
        Ok(match &mut *self.0.borrow_mut() {
            Some((known, zone)) if known == name => action(zone),
            last => {
                let (_, zone) = last.insert((name.into(), time_zone(name)?));
                action(zone)
            }
        })
    }
}

pub fn time_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        Error::new(format!("there is no time zone {:?}", excerpt(name))).note("zones are named like \"Europe/Berlin\"")
    })
}

fn in_range<T>(outcome: Option<T>) -> Result<T> {
    outcome.ok_or_else(|| "the duration is out of range".into())
}

#[inline]
pub fn difference(a: Duration, b: Duration) -> Result<Duration> {
    in_range(b.negated().and_then(|negated| a.plus(negated)))
}

fn times(duration: Duration, factor: i64) -> Result<Duration> {
    in_range(duration.total_nanos().checked_mul(factor.into()).and_then(Duration::of_nanos))
}

/// To the nearest of its own unit.
fn divided(duration: Duration, divisor: i64) -> Result<Duration> {
    if divisor == 0 {
        return Err(Arithmetic::division_by_zero());
    }
    let step = if duration.unit == Unit::Micros { NANOS_PER_MICRO.into() } else { 1 };
    let steps = Decimal { digits: duration.total_nanos() / step, scale: 0 };
    in_range(Duration::of_nanos(steps.divided(divisor.into(), 0)?.digits * step))
}

fn rounded(number: f64) -> Option<i64> {
    (number.abs() < i64::MAX as f64).then_some(number.round() as i64)
}

fn lasting(count: f64, micros: i64) -> Result<Micros<Duration>> {
    of_steps(count * micros as f64, Unit::Micros).map(Micros)
}

/// How many of its own unit it lasts.
fn steps(duration: Duration) -> f64 {
    match duration.unit {
        Unit::Micros => duration.micros as f64,
        Unit::Nanos => duration.total_nanos() as f64,
    }
}

fn of_steps(count: f64, unit: Unit) -> Result<Duration> {
    in_range(match unit {
        Unit::Micros => rounded(count).map(Duration::of_micros),
        Unit::Nanos => rounded(count / NANOS_PER_MICRO as f64).and(Duration::of_nanos(count.round() as i128)),
    })
}

fn formatted(cx: &Context, text: &str, format: &str) -> Option<Time> {
    cx.last_time.borrow_mut().parse(text, format)
}

fn formatted_in(cx: &Context, text: &str, format: &str, zone: &str) -> Result<Option<Time>> {
    cx.last_zone.with(zone, |zone| formatted(cx, text, format)?.assuming(zone))
}

/// An instant has no one date.
fn on_calendar(time: Option<Time>) -> Option<DateOf> {
    time.filter(|time| !matches!(time.form, Form::Utc(_))).map(DateOf)
}

fn not_a(kind: &str, text: &str) -> Error {
    let error = Error::new(format!("{:?} is not a {kind} in that format", excerpt(text)));
    error.note(format!("`try_{kind}` gives null instead"))
}

/// How far clocks in `zone` are ahead of UTC at that time.
pub fn lead(time: Time, zone: &TimeZone) -> Duration {
    Duration::of_micros(i64::from(zone.to_offset(time.timestamp()).seconds()) * SECOND)
}

/// What a clock in `zone` shows. A date is the same in every zone.
pub fn local(time: Time, zone: &TimeZone) -> Result<Time> {
    if time.form == Form::Date { Ok(time) } else { time.plus(lead(time, zone)) }
}

/// As [`local`], by the zone's name.
pub fn clock_in(cx: &Context, time: Time, zone: &str) -> Result<Time> {
    cx.last_zone.with(zone, |zone| local(time, zone))?
}

fn spell<'a>(cx: &'a Context, time: Time, zone: &TimeZone, format: &str) -> Result<&'a str> {
    let instant = if time.form == Form::Date { time.assuming(zone).ok_or_else(out_of_years)? } else { time };
    let timestamp = instant.timestamp();
    let zoned = timestamp.to_zoned_datetime(zone.clone());
    let mut fields = BrokenDownTime::from(&zoned);
    if timestamp == Timestamp::MIN || timestamp == Timestamp::MAX {
        fields = BrokenDownTime::from(local(instant, zone)?.clock());
        fields.set_offset(Some(zoned.offset()));
    }
    cx.spell(|text| fields.format(format, text).map_err(|error| format!("cannot format a time as {format:?}: {error}")))
}
