//! Globs, on any store.

use std::io;
use std::path::Path;

use glob::{MatchOptions, Pattern};

use super::{Entry, Store};
use crate::error::Result;

/// The files that a pattern matches, or `None` if it has no wildcard.
pub fn matches(store: &dyn Store, pattern: &str) -> io::Result<Option<Vec<Entry>>> {
    let Some(wildcard) = pattern.find(['*', '?', '[']) else { return Ok(None) };
    let (folder, rest) = pattern.split_at(pattern[..wildcard].rfind('/').map_or(0, |slash| slash + 1));
    let steps = rest.split('/').filter(|step| !step.is_empty()).map(Pattern::new);
    let (steps, mut found) = (steps.collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?, Vec::new());
    walk(store, Path::new(folder), &steps, &mut found).map(|()| Some(found))
}

fn walk(store: &dyn Store, folder: &Path, steps: &[Pattern], found: &mut Vec<Entry>) -> io::Result<()> {
    let Some((step, rest)) = steps.split_first() else { return Ok(()) };
    let is_recursive = step.as_str() == "**";
    if is_recursive {
        walk(store, folder, rest, found)?;
    }
    let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
    for entry in store.list(folder)?.into_iter().filter(|entry| step.matches_with(entry.name(), options)) {
        if entry.is_folder {
            walk(store, &entry.path, if is_recursive { steps } else { rest }, found)?;
        } else if rest.is_empty() {
            found.push(entry);
        }
    }
    Ok(())
}
