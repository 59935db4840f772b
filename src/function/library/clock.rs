//! Dates and times as SQL's casts take them.

use std::sync::LazyLock;

use regex::Regex;

use super::declare_natives;
use super::word::Micros;
use crate::error::excerpt;
use crate::value::time::{Form, Time};

declare_natives! {
    /// What the clock in a text such as `2026/3/1 9:05` shows, taken as UTC. An offset or zone at its end is left out.
    fn parse_clock(_cx, text: &'a str) -> Micros<Time> {
        let plain = Time::spelt(text).filter(|time| !matches!(time.form, Form::Utc(_)));
        Micros(plain.or_else(|| loosely(text)).ok_or_else(|| format!("{:?} is not a date or a time", excerpt(text)))?)
    }
}

fn loosely(text: &str) -> Option<Time> {
    static SPELLING: LazyLock<Regex> = LazyLock::new(|| {
        let date = r"(\d{4})[-/](\d\d?)[-/](\d\d?)";
        let time = r"(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?";
        let zone = r"Z|UTC|[+-]\d\d(?::?\d\d)?";
        Regex::new(&format!(r"^\s*{date}(?:[ T]{time}\s*(?:{zone})?)?\s*$")).expect("valid")
    });
    let found = SPELLING.captures(text)?;
    let part = |group: usize| found.get(group).map_or("", |own| own.as_str());
    let [year, month, day, hour, minute, second, fraction] = [1, 2, 3, 4, 5, 6, 7].map(part);
    Time::spelt(&format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}:{second:0>2}{fraction}"))
}
