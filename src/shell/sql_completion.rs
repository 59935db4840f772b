//! How a SQL statement might go on. It is unfinished, so its tables are taken to be whatever follows `FROM`, `JOIN` or a comma.

use std::sync::LazyLock;

use regex::Regex;

use super::completion::Completion;
use super::sql_syntax;
use super::syntax::{Class, is_word};
use crate::script::Inspector;
use crate::sql;

/// A table, and perhaps its alias.
static TABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i)(?:\bfrom|\bjoin|\bpivot|,)\s+('[^']+'|"[^"]+"|\w+)(?:[ \t]+(?:as[ \t]+)?(\w+))?"#)
        .expect("valid")
});

const BEFORE_TABLES: [&str; 9] = ["from", "join", "describe", "summarize", "table", "view", "copy", "pivot", "unpivot"];

/// `whole` is all of the statement, of which `typed` is before the cursor.
pub fn complete(typed: &str, whole: &str, inspector: &Inspector) -> Completion {
    let classes = sql_syntax::classes(typed);
    let mut start = typed.trim_end_matches(is_word).len();
    let is_quoted = classes[typed.len()] == Class::Text;
    if is_quoted {
        start = classes.iter().rposition(|class| *class != Class::Text).map_or(0, |before| before + 1);
    }
    let (before, begun) = typed.split_at(start);
    let last_word = |text: &'_ str| text[text.trim_end_matches(is_word).len()..].to_lowercase();
    let words = match classes[typed.len()] {
        Class::Text if begun.starts_with('\'') => return Completion::Path,
        Class::Comment => Vec::new(),
        _ if let Some(qualified) = before.strip_suffix('.') => columns(whole, Some(&last_word(qualified)), inspector),
        _ if BEFORE_TABLES.contains(&last_word(before.trim_end()).as_str()) => inspector.tables(),
        Class::Text => columns(whole, None, inspector),
        Class::Code => [columns(whole, None, inspector), inspector.tables(), vocabulary(begun, inspector)].concat(),
    };
    let begun = begun.trim_start_matches(['"', '`']).to_lowercase();
    let fitting = words.into_iter().filter(|word| word.to_lowercase().starts_with(&begun));
    let written: std::collections::BTreeSet<_> = fitting.map(|word| as_written(word, is_quoted)).collect();
    Completion::Words { start, words: written.into_iter().collect() }
}

fn as_written(name: String, is_quoted: bool) -> String {
    let is_plain = name.chars().all(is_word) && !name.starts_with(|first: char| first.is_ascii_digit());
    if is_plain && !is_quoted { name } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// Functions, and keywords in the case that has been begun.
fn vocabulary(begun: &str, inspector: &Inspector) -> Vec<String> {
    let is_lower = begun.contains(char::is_lowercase);
    let keywords = sql::KEYWORDS.split(' ').map(|word| if is_lower { word.to_lowercase() } else { word.into() });
    keywords
        .chain(sql::function_names().map(String::from))
        .chain(inspector.function_names().map(String::from))
        .collect()
}

/// Of the statement's tables, or of the one with this name or alias.
fn columns(statement: &str, qualifier: Option<&str>, inspector: &Inspector) -> Vec<String> {
    let is_meant = |found: &regex::Captures| {
        let mut names = found.iter().skip(1).flatten();
        qualifier.is_none_or(|wanted| names.any(|name| name.as_str().eq_ignore_ascii_case(wanted)))
    };
    // An alias may be the `JOIN` that the next table follows, so each search starts again after a table's name.
    let search = |from: usize| TABLE.captures_at(statement, from);
    let tables = std::iter::successors(search(0), |found| search(found.get(1)?.end()));
    tables.filter(is_meant).flat_map(|found| inspector.columns_of_table(&found[1])).collect()
}
