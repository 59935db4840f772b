//! The calendar: a time's parts, the start of its unit, months, and differences in units.

use std::fmt::Write;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::declare_natives;
use super::time::{DAY, HOUR, MINUTE, SECOND, WEEK, clock_in, difference, lead, local};
use super::word::DateOf;
use crate::error::{Result, excerpt};
use crate::fail;
use crate::value::time::{Form, MONTHS_PER_YEAR, Months, Time};

const MONTHS_PER_QUARTER: i64 = 3;
/// 1970 began on a Thursday.
const FROM_MONDAY_TO_1970: i64 = 3 * DAY;

declare_natives! {
    /// The date with these parts.
    fn date(_cx, year: i64, month: i64, day: i64) -> DateOf { date_of_parts(year, month, day)? }
    /// The date with these parts.
    fn make_date(_cx, year: i64, month: i64, day: i64) -> DateOf { date_of_parts(year, month, day)? }
    /// The start of its second, minute, hour, day, week, month, quarter or year. Weeks start on Monday.
    fn truncate(_cx, time: Time, unit: &'a str) -> Time { Period::named(unit)?.start(time)? }
    /// The same, by the calendar of `zone`.
    fn truncate(cx, time: Time, unit: &'a str, zone: &'a str) -> Time {
        cx.last_zone.with(zone, |zone| Period::named(unit)?.start_in_zone(time, zone))??
    }
    /// The year.
    fn year(_cx, time: Time) -> i64 { year(time) }
    /// The same, in `zone`.
    fn year(cx, time: Time, zone: &'a str) -> i64 { year(clock_in(cx, time, zone)?) }
    /// The quarter of the year, from 1.
    fn quarter(_cx, time: Time) -> i64 { quarter(time) }
    /// The same, in `zone`.
    fn quarter(cx, time: Time, zone: &'a str) -> i64 { quarter(clock_in(cx, time, zone)?) }
    /// The month, from 1.
    fn month(_cx, time: Time) -> i64 { month(time) }
    /// The same, in `zone`.
    fn month(cx, time: Time, zone: &'a str) -> i64 { month(clock_in(cx, time, zone)?) }
    /// The week of ISO 8601, from 1 to 53. Weeks start on Monday, and the first holds 4 January.
    fn iso_week(_cx, time: Time) -> i64 { iso_week(time) }
    /// The same, in `zone`.
    fn iso_week(cx, time: Time, zone: &'a str) -> i64 { iso_week(clock_in(cx, time, zone)?) }
    /// The year that its `iso_week` belongs to. Around New Year, that may be the one before or after.
    fn iso_year(_cx, time: Time) -> i64 { iso_year(time) }
    /// The same, in `zone`.
    fn iso_year(cx, time: Time, zone: &'a str) -> i64 { iso_year(clock_in(cx, time, zone)?) }
    /// The day of the month, from 1.
    fn day(_cx, time: Time) -> i64 { day(time) }
    /// The same, in `zone`.
    fn day(cx, time: Time, zone: &'a str) -> i64 { day(clock_in(cx, time, zone)?) }
    /// The day of the year, from 1.
    fn day_of_year(_cx, time: Time) -> i64 { day_of_year(time) }
    /// The same, in `zone`.
    fn day_of_year(cx, time: Time, zone: &'a str) -> i64 { day_of_year(clock_in(cx, time, zone)?) }
    /// The day of the week, from 1 for Monday.
    fn weekday(_cx, time: Time) -> i64 { weekday(time) }
    /// The same, in `zone`.
    fn weekday(cx, time: Time, zone: &'a str) -> i64 { weekday(clock_in(cx, time, zone)?) }
    /// The hour.
    fn hour(_cx, time: Time) -> i64 { hour(time) }
    /// The same, in `zone`.
    fn hour(cx, time: Time, zone: &'a str) -> i64 { hour(clock_in(cx, time, zone)?) }
    /// The minute.
    fn minute(_cx, time: Time) -> i64 { minute(time) }
    /// The same, in `zone`.
    fn minute(cx, time: Time, zone: &'a str) -> i64 { minute(clock_in(cx, time, zone)?) }
    /// The second.
    fn second(_cx, time: Time) -> i64 { second(time) }
    /// The same, in `zone`.
    fn second(cx, time: Time, zone: &'a str) -> i64 { second(clock_in(cx, time, zone)?) }
    /// The microseconds since its second began.
    fn microsecond(_cx, time: Time) -> i64 { time.micros.rem_euclid(SECOND) }
    /// Months, to add to a date or time. A day that the month reached does not have becomes its last.
    fn months(_cx, count: i64) -> Months { Months(count) }
    /// Twelve times as many months.
    fn years(_cx, count: i64) -> Months { counted(count.checked_mul(MONTHS_PER_YEAR))? }
    /// How many times a new `unit` starts between the two, so 1 year from 31 December to 1 January. The units are those of `truncate`.
    fn date_diff(_cx, unit: &'a str, from: Time, to: Time) -> i64 {
        let period = Period::named(unit)?;
        period.number(to) - period.number(from)
    }
    /// How many whole units lie between the two, as in an age. The units are those of `truncate`.
    fn elapsed(_cx, unit: &'a str, from: Time, to: Time) -> i64 {
        let period = Period::named(unit)?;
        if from.place() <= to.place() { period.fitting(from, to)? } else { -period.fitting(to, from)? }
    }

    fn "+"(_cx, a: Time, b: Months) -> Time { a.plus_months(b)? }
    fn "+"(_cx, a: Months, b: Time) -> Time { b.plus_months(a)? }
    fn "-"(_cx, a: Time, b: Months) -> Time { a.plus_months(counted(b.0.checked_neg())?)? }
    fn "+"(_cx, a: Months, b: Months) -> Months { counted(a.0.checked_add(b.0))? }
    fn "-"(_cx, a: Months, b: Months) -> Months { counted(a.0.checked_sub(b.0))? }
    fn "*"(_cx, a: Months, b: i64) -> Months { counted(a.0.checked_mul(b))? }
    fn "*"(_cx, a: i64, b: Months) -> Months { counted(a.checked_mul(b.0))? }
    fn to_string(cx, months: Months) -> &'a str { cx.spell(|text| write!(text, "{months}"))? }
}

fn date_of_parts(year: i64, month: i64, day: i64) -> Result<DateOf> {
    let date = || Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok();
    let Some(date) = date() else { fail!("there is no date {year}-{month}-{day}") };
    Ok(DateOf(Time::of_clock(date.into())))
}

fn counted(outcome: Option<i64>) -> Result<Months> {
    outcome.map(Months).ok_or_else(|| "the number of months is out of range".into())
}

fn year(time: Time) -> i64 {
    time.date().year().into()
}

fn quarter(time: Time) -> i64 {
    (month(time) - 1) / MONTHS_PER_QUARTER + 1
}

fn month(time: Time) -> i64 {
    time.date().month().into()
}

fn iso_week(time: Time) -> i64 {
    time.date().iso_week_date().week().into()
}

fn iso_year(time: Time) -> i64 {
    time.date().iso_week_date().year().into()
}

fn day(time: Time) -> i64 {
    time.date().day().into()
}

fn day_of_year(time: Time) -> i64 {
    time.date().day_of_year().into()
}

fn weekday(time: Time) -> i64 {
    (time.micros + FROM_MONDAY_TO_1970).rem_euclid(WEEK) / DAY + 1
}

fn hour(time: Time) -> i64 {
    time.micros.rem_euclid(DAY) / HOUR
}

fn minute(time: Time) -> i64 {
    time.micros.rem_euclid(HOUR) / MINUTE
}

fn second(time: Time) -> i64 {
    time.micros.rem_euclid(MINUTE) / SECOND
}

/// A unit of the calendar, by its length.
#[derive(Clone, Copy)]
enum Period {
    Micros(i64),
    Months(i64),
}

impl Period {
    fn named(unit: &str) -> Result<Period> {
        Ok(match unit.strip_suffix('s').unwrap_or(unit) {
            "second" => Period::Micros(SECOND),
            "minute" => Period::Micros(MINUTE),
            "hour" => Period::Micros(HOUR),
            "day" => Period::Micros(DAY),
            "week" => Period::Micros(WEEK),
            "month" => Period::Months(1),
            "quarter" => Period::Months(MONTHS_PER_QUARTER),
            "year" => Period::Months(MONTHS_PER_YEAR),
            _ => fail!("{:?} is not one of second, minute, hour, day, week, month, quarter and year", excerpt(unit)),
        })
    }

    /// Which of them the time is in. They are counted from a Monday's midnight, or from a New Year.
    fn number(self, time: Time) -> i64 {
        match self {
            Period::Micros(length) => (time.micros + FROM_MONDAY_TO_1970).div_euclid(length),
            Period::Months(length) => time.month_number().div_euclid(length),
        }
    }

    fn start(self, time: Time) -> Result<Time> {
        let number = self.number(time);
        match self {
            Period::Micros(length) => Time::new(Some(number * length - FROM_MONDAY_TO_1970)),
            Period::Months(length) => Time::start_of_month(number * length),
        }
    }

    fn start_in_zone(self, time: Time, zone: &TimeZone) -> Result<Time> {
        let start = self.start(local(time, zone)?)?;
        if time.form == Form::Date {
            return Ok(start);
        }
        // Where clocks go back, an hour comes twice. This is the start of the one that the time is in.
        let own_lead = lead(time, zone);
        let with_own_lead = Time::utc(start.micros - own_lead.micros);
        let is_within_a_day = matches!(self, Period::Micros(..DAY));
        if is_within_a_day && lead(with_own_lead, zone) == own_lead {
            return Ok(with_own_lead);
        }
        Time::of_clock_in(start.clock(), zone)
    }

    /// The most that can be added to `earlier` without passing `later`.
    fn fitting(self, earlier: Time, later: Time) -> Result<i64> {
        Ok(match self {
            Period::Micros(length) => difference(later.since_epoch(), earlier.since_epoch())?.count(length),
            Period::Months(length) => {
                let months = later.month_number() - earlier.month_number();
                let is_last_incomplete = earlier.plus_months(Months(months))?.place() > later.place();
                (months - i64::from(is_last_incomplete)) / length
            }
        })
    }
}
