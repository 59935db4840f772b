//! Times and durations, both in microseconds. A time counts from 1970 in UTC.

use std::fmt;

use jiff::fmt::{rfc2822, strtime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time(pub i64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Duration(pub i64);

pub const MICROS_PER_MILLI: i64 = 1000;

impl Time {
    pub fn new(micros: Option<i64>) -> Result<Time> {
        let is_valid = |micros: &i64| Timestamp::from_microsecond(*micros).is_ok();
        micros.filter(is_valid).map(Time).ok_or_else(|| "the time is not within the years -9999 to 9999".into())
    }

    /// ISO 8601 or RFC 2822, unless a strftime `format` is given.
    pub fn parse(text: &str, format: Option<&str>, zone: &TimeZone) -> Option<Timestamp> {
        let text = text.trim();
        match format.map(|format| strtime::parse(format, text)) {
            Some(fields) => {
                let fields = fields.ok()?;
                let in_zone = || {
                    fields
                        .to_zoned_datetime()
                        .ok()
                        .map(|zoned| zoned.timestamp())
                        .or_else(|| zone.to_timestamp(fields.to_datetime().ok()?).ok())
                };
                fields.to_timestamp().ok().or_else(in_zone)
            }
            None => {
                let named = || text.parse::<ZonedDateTime>().ok().map(|zoned| zoned.timestamp());
                let local = || zone.to_timestamp(text.parse().ok()?).ok();
                text.parse().ok().or_else(named).or_else(local).or_else(|| Some(rfc2822::parse(text).ok()?.timestamp()))
            }
        }
    }

    /// The time that a string stands for where it is compared with one.
    pub fn spelt(text: &str) -> Option<Time> {
        Time::parse(text, None, &TimeZone::UTC).map(Time::from)
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_microsecond(self.0).unwrap_or(if self.0 < 0 { Timestamp::MIN } else { Timestamp::MAX })
    }

    pub fn millis(self) -> i64 {
        self.0.div_euclid(MICROS_PER_MILLI)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Time {
        Time(timestamp.as_microsecond())
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.timestamp().fmt(f)
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        SignedDuration::from_micros(self.0).fmt(f)
    }
}
