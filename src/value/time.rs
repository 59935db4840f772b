//! Times and durations, both in microseconds. A time counts from 1970 in UTC.

use std::fmt;

use jiff::civil::Date;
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

    /// The commonest forms of ISO 8601, quickly: a date, perhaps with a time to the second or microsecond, in UTC.
    #[inline]
    pub fn plain(text: &[u8]) -> Option<Time> {
        let number = |digits: &[u8]| {
            digits.iter().try_fold(0, |all, digit| digit.is_ascii_digit().then(|| 10 * all + i64::from(digit & 15)))
        };
        let (&[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2], rest) = text.split_first_chunk()? else { return None };
        let year = number(&[y1, y2, y3, y4]).filter(|year| *year < 9999)?;
        let date = Date::new(year as i16, number(&[m1, m2])? as i8, number(&[d1, d2])? as i8).ok()?;
        let midnight = date.duration_since(Date::constant(1970, 1, 1)).as_secs();
        let (seconds, fraction) = match rest {
            [] => (0, rest),
            &[b'T' | b' ', h1, h2, b':', m1 @ ..=b'5', m2, b':', s1 @ ..=b'5', s2, ref fraction @ ..] => (
                3600 * number(&[h1, h2]).filter(|hour| *hour < 24)? + 60 * number(&[m1, m2])? + number(&[s1, s2])?,
                fraction,
            ),
            _ => return None,
        };
        let micros = match fraction.strip_suffix(b"Z").unwrap_or(fraction) {
            [] => 0,
            [b'.', digits @ ..] if (1..=6).contains(&digits.len()) => {
                number(digits)? * 10i64.pow(6 - digits.len() as u32)
            }
            _ => return None,
        };
        Some(Time((midnight + seconds) * 1_000_000 + micros))
    }

    /// ISO 8601 or RFC 2822, unless a strftime `format` is given.
    pub fn parse(text: &str, format: Option<&str>, zone: &TimeZone) -> Option<Timestamp> {
        let text = text.trim();
        match format.map(|format| strtime::parse(format, text)) {
            Some(fields) => {
                let fields = fields.ok()?;
                // Asking for what the text does not have would build an error, which takes long.
                let has_instant = fields.offset().is_some() || fields.timestamp().is_some();
                let exact = has_instant.then(|| fields.to_timestamp().ok()).flatten();
                let named = || fields.iana_time_zone().and_then(|_| Some(fields.to_zoned_datetime().ok()?.timestamp()));
                exact.or_else(named).or_else(|| zone.to_timestamp(fields.to_datetime().ok()?).ok())
            }
            None if *zone == TimeZone::UTC
                && let Some(time) = Time::plain(text.as_bytes()) =>
            {
                Some(time.timestamp())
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
