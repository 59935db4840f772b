//! Refuses a last line that sums up the others, which would be counted twice.

use serde::{Deserialize, Serialize};

use super::scan::Dialect;
use crate::error::{Error, Result};

/// How much of a file's end is searched for a line of totals.
pub const TAIL_BYTES: usize = 4096;
const LABELS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// The labels that other lines start with too, and that are therefore values.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals(Vec<String>);

/// The lines that have anything, last first.
fn lines_from_the_end<'a>(dialect: &'a Dialect, text: &'a str) -> impl Iterator<Item = &'a str> {
    let is_filler = |letter: char| letter.is_whitespace() || dialect.field.contains(letter);
    text.trim_end_matches(is_filler).rsplit(&dialect.line).filter(|line| !line.is_empty())
}

/// How a line starts, if that is with a word for a total.
fn label<'a>(dialect: &Dialect, line: &'a str) -> Option<&'a str> {
    let filled = line.trim_start_matches(&dialect.field);
    let (first, rest) = filled.split_once(&dialect.field)?;
    let is_label = LABELS.iter().any(|label| first.trim_matches(['"', ' ', ':']).eq_ignore_ascii_case(label));
    is_label.then(|| &line[..line.len() - rest.len() - dialect.field.len()])
}

impl Totals {
    /// Whether `text` ends with a line that [`Self::check`] may refuse.
    pub fn may_end(dialect: &Dialect, text: &str) -> bool {
        lines_from_the_end(dialect, text).next().and_then(|line| label(dialect, line)).is_some()
    }

    /// `sample` is a file's first records. Its last line may be the file's.
    pub fn new(dialect: &Dialect, sample: &str) -> Totals {
        let labels = lines_from_the_end(dialect, sample).skip(1).filter_map(|line| label(dialect, line));
        let distinct: std::collections::BTreeSet<_> = labels.collect();
        Totals(distinct.into_iter().map(String::from).collect())
    }

    /// `tail` is the end of the file.
    pub fn check(&self, dialect: &Dialect, tail: &str) -> Result<()> {
        let label = lines_from_the_end(dialect, tail).next().and_then(|line| label(dialect, line));
        let Some(label) = label.filter(|label| self.0.iter().all(|value| value != label)) else { return Ok(()) };
        let error = Error::new(format!("the last line starts with {label:?}, so it may sum up the others"));
        Err(error.note(format!("`ignore_comments({label:?})` skips it, and `header(true)` takes it for a record")))
    }
}
