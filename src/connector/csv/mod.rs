//! CSV, with RFC 4180's quoting. A quote that does not start a field is an ordinary character.
//!
//! Invariant: a guessed type never changes a value. A field that does not fit is a [`Cause::Misfit`], after which
//! [`Csv::settle`] finds the true types.
//!
//! [`Cause::Misfit`]: crate::error::Cause::Misfit

mod bits;
mod boundary;
mod column;
mod fields;
mod layout;
mod parse;
mod preamble;
mod quick;
mod reading;
mod scan;
mod sniff;
mod totals;
mod write;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use self::column::Column;
use self::scan::Dialect;
use super::FileSource;
use crate::error::Result;
use crate::value::Type;

pub(super) use write::CsvEncoder;

/// What the user said of a file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub field_delimiter: Option<String>,
    pub line_delimiter: Option<String>,
    pub comment: Option<String>,
    pub quote: Option<u8>,
    pub header: Option<bool>,
    pub ignore_first_line: bool,
    /// How many lines come before the table, in place of a guess.
    pub skip_lines: Option<usize>,
    pub ignore_invalid_lines: bool,
    pub include_fields: Option<Vec<bool>>,
    /// Flink's `types`: the records are tuples.
    pub types: Option<Vec<Type>>,
    /// Flink's `pojo_type`.
    pub names: Option<Vec<String>>,
    pub column_types: Vec<(String, Type)>,
    pub null_values: Vec<String>,
    pub decimal_separator: Option<char>,
    pub date_format: Option<String>,
}

impl Options {
    /// Whether fields are taken by position, as in Flink: there is no header, and further fields are ignored.
    fn is_positional(&self) -> bool {
        self.types.is_some() || self.names.is_some()
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Csv {
    pub options: Options,
    columns: Vec<Column>,
    layouts: Arc<Vec<FileLayout>>,
    /// Whether every record has been seen.
    is_settled: bool,
    can_be_cut: bool,
    /// Where records have been found to start, by file. A search for another need go back no further.
    #[serde(skip)]
    known_starts: Arc<Mutex<BTreeSet<(usize, u64)>>>,
}

/// How one file is written.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct FileLayout {
    dialect: Dialect,
    /// What comes before the first record.
    header_bytes: usize,
    /// How many fields a record has.
    width: usize,
    /// Each column's place among those fields, if this file has the column.
    positions: Vec<Option<usize>>,
    /// How many lines above the header were skipped on a guess that could be wrong.
    doubtful_lines: usize,
    /// The header as it is written, if a line that repeats it is no record.
    header: Option<String>,
    /// The file's name, if its end is yet to be checked for totals, since only reading all of it finds that.
    unchecked_end: Option<String>,
}

impl FileLayout {
    fn new(dialect: Dialect, header_bytes: usize, width: usize) -> FileLayout {
        let positions = Vec::new();
        FileLayout { dialect, header_bytes, width, positions, doubtful_lines: 0, header: None, unchecked_end: None }
    }
}

impl Csv {
    pub(super) fn record_type(&self, can_rerun: bool) -> Type {
        if self.columns.is_empty() {
            return Type::Never;
        }
        let fields = self.columns.iter().map(|column| match self.is_settled && column.is_all_null() {
            true => Type::Null,
            false => column.ty(can_rerun || self.is_settled),
        });
        match self.options.types.is_some() && self.options.names.is_none() {
            true => Type::tuple(fields),
            false => Type::Row(self.columns.iter().map(|column| column.name.clone()).collect(), fields.collect()),
        }
    }

    pub(super) fn has_guesses(&self) -> bool {
        !self.is_settled
    }

    pub(super) fn header_bytes(&self, file: usize) -> usize {
        self.layouts[file].header_bytes
    }

    pub(super) fn doubtful_lines(&self, file: usize) -> usize {
        self.layouts[file].doubtful_lines
    }

    pub(super) fn can_be_cut(&self) -> bool {
        self.can_be_cut
    }

    pub(super) fn settle(&mut self, source: &FileSource, is_cancelled: &(dyn Fn() -> bool + Sync)) -> Result<bool> {
        let surveys =
            source.survey(&self.columns, |file, columns| Box::new(self.survey(file, columns)), is_cancelled)?;
        // Two readings of one type, such as day first and month first, give different values.
        let guesses = |csv: &Csv| {
            (
                csv.record_type(true),
                csv.columns
                    .iter()
                    .map(|column| {
                        (column.reading().cloned(), column.is_surely_text(), column.ambiguity(true).is_some())
                    })
                    .collect::<Vec<_>>(),
            )
        };
        let guessed = guesses(self);
        for columns in surveys {
            self.columns.iter_mut().zip(columns).for_each(|(column, seen)| column.merge(&seen));
        }
        self.is_settled = true;
        Ok(guesses(self) != guessed)
    }
}
