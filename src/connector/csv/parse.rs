//! From indexed text to rows, one column at a time. Columns that nothing reads are not looked at.

use std::borrow::Cow;

use memchr::memmem;

use super::column::{Column, is_value};
use super::fields::{Fields, Wanted, recent_bits};
use super::scan::{Index, Record};
use super::totals::Ends;
use super::{Csv, FileLayout, Options};
use crate::connector::block_rows;
use crate::connector::blocks::{Found, Parser, Placed};
use crate::connector::flaws::{Flaws, invalid_text};
use crate::error::{Cause, Error, Result};
use crate::value::{Arena, Rows, Type};

/// Where records have fewer bytes, one search of the text costs less than a look at each.
const LONG_RECORD: usize = 512;

/// The records of one file's text that have the right number of fields.
struct Records {
    options: Options,
    layout: FileLayout,
    index: Index,
    /// The position in the index of each record's first field.
    firsts: Vec<u32>,
    flaws: Flaws,
    rejects: Vec<String>,
    repeated_headers: u64,
    ends: Ends,
}

impl Records {
    fn find(&mut self, text: &str, is_last: bool) -> Result<usize, Placed> {
        let FileLayout { dialect, width, .. } = &self.layout;
        self.index.build(dialect, text, is_last);
        self.firsts.clear();
        let (ends, looks_closer) = (&self.index.ends, dialect.comment.is_some() || dialect.field.len() > 1);
        // A record with no more bytes than its delimiters and a CRLF may be blank.
        let is_plain = |record: &Record| {
            (record.len() == *width)
                & (ends[record.end - 1].wrapping_sub(ends[record.start - 1]) as usize > width + 1)
                & !looks_closer
        };
        let plain = self.index.records().take_while(is_plain).count();
        self.firsts.extend((0..plain as u32).map(|record| 1 + record * *width as u32));
        for record in self.index.records_from(plain) {
            if !is_plain(&record) {
                if self.index.is_blank(dialect, text, record.clone()) {
                    continue;
                } else if !self.fits(text, record.clone()) && self.options.ignore_invalid_lines {
                    self.rejects.push(self.whole(text, record.start).into());
                    continue;
                } else if !self.fits(text, record.clone()) {
                    let error = self.wrong_width(text, record.clone());
                    return Err((error, Some(self.index.start(dialect, record.start))));
                }
            }
            self.firsts.push(record.start as u32);
        }
        let parsed = self.index.parsed_bytes(dialect).min(text.len());
        self.drop_repeated_headers(&text[..parsed]);
        if !self.flaws.is_empty() {
            self.reject_flawed(text)?;
        }
        if is_last && self.index.is_open {
            return Err((Error::new("a quoted field is never closed"), Some(parsed)));
        }
        Ok(parsed)
    }

    fn wrong_width(&self, text: &str, record: Record) -> Error {
        let FileLayout { dialect, width, header, .. } = &self.layout;
        let error = Error::new(format!("expected {width} field(s), but found {}", record.len()));
        let error = error.note("`ignore_invalid_lines()` skips such lines");
        let is_name = |field| dialect.unquote(field).is_some_and(|name| !is_value(&name));
        if header.is_some() && record.len() > 1 && self.index.fields(dialect, text, record).all(is_name) {
            return error
                .note("if this is the header of another table, `skip_lines` with the lines above it reads that");
        }
        error
    }

    /// Exports that were put end to end each bring their header, and perhaps a byte-order mark.
    fn drop_repeated_headers(&mut self, text: &str) {
        let Some(header) = &self.layout.header else { return };
        let has_short_records = text.len() < LONG_RECORD * self.firsts.len();
        if has_short_records && memmem::find(text.as_bytes(), header.as_bytes()).is_none() {
            return;
        }
        let mut firsts = std::mem::take(&mut self.firsts);
        let count = firsts.len();
        firsts.retain(|first| self.whole(text, *first as usize).trim_start_matches('\u{FEFF}') != header);
        self.repeated_headers += (count - firsts.len()) as u64;
        self.firsts = firsts;
    }

    fn reject_flawed(&mut self, text: &str) -> Result<(), Placed> {
        for first in std::mem::take(&mut self.firsts) {
            let start = self.index.start(&self.layout.dialect, first as usize);
            let record = self.whole(text, first as usize);
            match self.flaws.first_in(start..start + record.len()) {
                None => self.firsts.push(first),
                Some(_) if self.options.ignore_invalid_lines => self.rejects.push(record.into()),
                flaw => return Err((invalid_text("a field"), flaw)),
            }
        }
        Ok(())
    }

    /// Takes what has been read for the whole file. Records are not held back for this, since a pipe may be live.
    fn check_totals(&self) -> Result<(), Placed> {
        let Some(name) = &self.layout.unchecked_end else { return Ok(()) };
        self.ends.check(&self.layout.dialect).map_err(|error| (error.note(format!("in {name}")), None))
    }

    fn fits(&self, text: &str, record: Record) -> bool {
        let mut further = self.index.fields(&self.layout.dialect, text, record.clone()).skip(self.layout.width);
        record.len() >= self.layout.width && (self.options.is_positional() || further.all(str::is_empty))
    }

    /// A column's text in the record that starts with field `first`, or `None` for null.
    fn text<'a>(&self, text: &'a str, first: u32, column: usize) -> Option<Cow<'a, str>> {
        let FileLayout { dialect, positions, .. } = &self.layout;
        let field = dialect.unquote(self.index.field(dialect, text, first as usize, positions[column]?))?;
        let is_null = self.options.null_values.iter().any(|null| *null == field)
            || field.is_empty() && positions[column] == Some(0) && self.is_bare_after_first(text, first as usize);
        (!is_null).then_some(field)
    }

    /// With `""` for its first field, such a record is a row of nulls, which would otherwise pass for an empty row.
    fn is_bare_after_first(&self, text: &str, first: usize) -> bool {
        (1..self.layout.width).all(|position| self.index.field(&self.layout.dialect, text, first, position).is_empty())
    }

    /// A column's fields in some records, unless each needs a closer look.
    fn fields<'a>(&'a self, text: &'a str, firsts: &'a [u32], column: usize) -> Option<Fields<'a>> {
        let FileLayout { dialect, positions, width, .. } = &self.layout;
        let position = positions[column].filter(|_| self.options.null_values.is_empty() && !dialect.is_padded)?;
        let gap = if position == 0 { dialect.line.len() } else { dialect.field.len() } as u32;
        Some(Fields {
            text,
            dialect,
            firsts,
            ends: &self.index.ends[position..],
            gap,
            is_first: position == 0,
            is_last: position + 1 == *width,
        })
    }

    /// The text of the record that starts with field `first`.
    fn whole<'a>(&self, text: &'a str, first: usize) -> &'a str {
        let dialect = &self.layout.dialect;
        let (start, end) = (self.index.start(dialect, first), self.index.start(dialect, self.index.record_end(first)));
        let record = &text[start..end.min(text.len())];
        record.strip_suffix(&dialect.line).unwrap_or(record).trim_end_matches('\r')
    }

    fn line_end(&self) -> u8 {
        *self.layout.dialect.line.as_bytes().last().expect("not empty")
    }
}

pub struct CsvParser {
    records: Records,
    wanted: Vec<Wanted>,
    width: usize,
    words: Vec<u64>,
    arena: Arena,
}

impl Csv {
    fn records(&self, file: usize) -> Records {
        let (options, layout) = (self.options.clone(), self.layouts[file].clone());
        Records {
            options,
            layout,
            index: Index::default(),
            firsts: Vec::new(),
            flaws: Flaws::default(),
            rejects: Vec::new(),
            repeated_headers: 0,
            ends: Ends::default(),
        }
    }

    pub(in crate::connector) fn parser(&self, file: usize, record: &Type) -> Result<CsvParser> {
        let wanted = record.offsets().zip(&self.columns).enumerate().map(|(index, ((offset, ty), column))| {
            let (is_nullable, is_used) = (matches!(ty, Type::Union(_)), ty.width() > 0);
            Wanted {
                index,
                column: column.clone(),
                is_nullable: is_nullable || !is_used && !column.is_required,
                is_used,
                offset,
                recent: Vec::new(),
                recent_bits: recent_bits(self.columns.len()),
            }
        });
        // Which lines are invalid must not depend on which fields are read.
        let is_checked = |column: &Column| column.is_declared && column.reading().is_some();
        let wanted: Vec<_> = wanted.filter(|wanted| wanted.is_used || is_checked(&wanted.column)).collect();
        // Spreadsheets separate with semicolons where the comma is taken by numbers.
        let suggests_commas = self.columns.iter().any(Column::has_decimal_commas)
            || self.layouts[file].dialect.field == ";" && !self.columns.iter().any(Column::has_decimal_points);
        if let Some(error) = wanted.iter().find_map(|wanted| wanted.column.ambiguity(suggests_commas)) {
            return Err(error);
        }
        Ok(CsvParser {
            records: self.records(file),
            wanted,
            width: record.width(),
            words: Vec::new(),
            arena: Arena::default(),
        })
    }

    /// A parser that emits nothing, and widens `columns` to hold what it sees.
    pub(super) fn survey<'a>(&self, file: usize, columns: &'a mut [Column]) -> impl Parser + use<'a> {
        Survey { records: self.records(file), columns }
    }
}

impl Parser for CsvParser {
    fn parse(&mut self, text: &str, is_last: bool, found: Found) -> Result<usize, Placed> {
        let parsed = self.records.find(text, is_last)?;
        if self.records.layout.unchecked_end.is_some() {
            self.records.ends.extend(&text[..parsed]);
        }
        if is_last {
            self.records.check_totals()?;
        }
        let CsvParser { records, wanted, width, words, arena } = self;
        let width = *width;
        let (mut others, mut invalid, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        words.resize(block_rows(width) * width, 0);
        for firsts in records.firsts.chunks(block_rows(width)) {
            let place = |row: usize| records.index.start(&records.layout.dialect, firsts[row] as usize);
            arena.reset();
            for wanted in wanted.iter_mut() {
                match records.fields(text, firsts, wanted.index).filter(|_| wanted.is_used) {
                    Some(fields) => wanted.fill(&fields, (words, width), &mut others, arena),
                    None => others.extend(0..firsts.len()),
                }
                let len = usize::from(wanted.is_used)
                    * (usize::from(wanted.is_nullable) + wanted.column.value_type().width());
                for row in others.drain(..) {
                    let field = || records.text(text, firsts[row], wanted.index);
                    match wanted.convert(field(), arena).ok_or_else(|| wanted.misfit(field())) {
                        Ok(value) => words[row * width + wanted.offset..][..len].copy_from_slice(&value[..len]),
                        Err(error) if error.cause == Cause::Other && records.options.ignore_invalid_lines => {
                            invalid.push(row)
                        }
                        Err(error) => {
                            // The label of a total does not fit a column of numbers or times.
                            records.check_totals()?;
                            return Err((error, Some(place(row))));
                        }
                    }
                }
            }
            invalid.sort_unstable();
            invalid.dedup();
            rejects.extend(invalid.iter().map(|row| records.whole(text, firsts[*row] as usize).to_owned()));
            let (rows, mut start) = (Rows::new(words, width, firsts.len()), 0);
            for end in invalid.drain(..).chain([rows.len]) {
                found(rows.slice(start, end - start), &|row| place(start + row))?;
                start = end + 1;
            }
        }
        records.rejects.extend(rejects);
        Ok(parsed)
    }

    fn line_end(&self) -> u8 {
        self.records.line_end()
    }

    fn set_flaws(&mut self, flaws: &Flaws) {
        self.records.flaws.clone_from(flaws);
    }

    fn take_rejects(&mut self) -> Vec<String> {
        std::mem::take(&mut self.records.rejects)
    }

    fn take_repeated_headers(&mut self) -> u64 {
        std::mem::take(&mut self.records.repeated_headers)
    }
}

struct Survey<'a> {
    records: Records,
    columns: &'a mut [Column],
}

impl Parser for Survey<'_> {
    fn parse(&mut self, text: &str, is_last: bool, _: Found) -> Result<usize, Placed> {
        // Reporting bad records is left to the job.
        self.records.options.ignore_invalid_lines = true;
        let parsed = self.records.find(text, is_last)?;
        self.records.rejects.clear();
        for (index, column) in self.columns.iter_mut().enumerate() {
            self.records
                .firsts
                .iter()
                .for_each(|first| column.observe(self.records.text(text, *first, index).as_deref()));
        }
        Ok(parsed)
    }

    fn line_end(&self) -> u8 {
        self.records.line_end()
    }

    fn set_flaws(&mut self, flaws: &Flaws) {
        self.records.flaws.clone_from(flaws);
    }
}
