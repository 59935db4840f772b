//! Text as one record per line.

use std::io::{BufRead, BufReader};
use std::sync::Arc;

use super::block_rows;
use super::blocks::{Found, Parser, Placed};
use super::storage::Input;
use crate::error::Result;
use crate::value::{Rows, words};

pub struct Lines {
    /// 0 where nothing reads the text.
    pub width: usize,
    pub words: Vec<u64>,
}

impl Parser for Lines {
    fn parse(&mut self, text: &str, _: bool, found: Found) -> Result<usize, Placed> {
        let (bytes, mut start) = (text.as_bytes(), 0);
        let unterminated = bytes.last().is_some_and(|last| *last != b'\n').then_some(bytes.len());
        let mut ends = memchr::memchr_iter(b'\n', bytes).chain(unterminated);
        while start < bytes.len() {
            self.words.clear();
            for end in ends.by_ref().take(block_rows(2)) {
                let line = &bytes[std::mem::replace(&mut start, end + 1)..end];
                self.words.extend(words::of_bytes(line.strip_suffix(b"\r").unwrap_or(line)));
            }
            let offset_of = |row: usize| self.words[2 * row] as usize - bytes.as_ptr() as usize;
            found(Rows::new(&self.words, self.width, self.words.len() / 2), &offset_of)?;
        }
        Ok(bytes.len())
    }
}

/// Where the first line at or after `offset` starts.
pub fn line_start(file: &Arc<dyn Input>, offset: u64) -> std::io::Result<u64> {
    let Some(before) = offset.checked_sub(1) else { return Ok(0) };
    Ok(before + BufReader::new(file.clone().stream(before..u64::MAX)).skip_until(b'\n')? as u64)
}
