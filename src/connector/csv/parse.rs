//! From indexed text to rows, one column at a time. Columns that nothing reads are not looked at.

use std::borrow::Cow;

use super::column::{Column, is_gap};
use super::quick::{quick_float, quick_int};
use super::reading::Reading;
use super::scan::{Index, Record};
use super::{Csv, FileLayout, Options};
use crate::connector::block_rows;
use crate::connector::blocks::{Found, Parser, Placed};
use crate::error::{Cause, Error, Result, excerpt};
use crate::value::{Arena, Rows, Type, words};

/// The records of one file's text that have the right number of fields.
struct Records {
    options: Options,
    layout: FileLayout,
    index: Index,
    /// The position in the index of each record's first field.
    firsts: Vec<u32>,
    rejects: Vec<String>,
}

impl Records {
    fn find(&mut self, text: &str, is_last: bool) -> Result<usize, Placed> {
        let FileLayout { dialect, width, .. } = &self.layout;
        self.index.build(dialect, text, is_last);
        self.firsts.clear();
        let (ends, looks_closer) = (&self.index.ends, dialect.comment.is_some() || dialect.field.len() > 1);
        for record in self.index.records() {
            // A record with no more bytes than its delimiters and a CRLF may be blank.
            let has_content = ends[record.end - 1].wrapping_sub(ends[record.start - 1]) as usize > width + 1;
            if record.len() != *width || !has_content || looks_closer {
                if self.index.is_blank(dialect, text, record.clone()) {
                    continue;
                } else if !self.fits(text, record.clone()) && self.options.ignore_invalid_lines {
                    self.rejects.push(self.whole(text, record.start).into());
                    continue;
                } else if !self.fits(text, record.clone()) {
                    let error = Error::new(format!("expected {width} field(s), but found {}", record.len()));
                    let error = error.note("`ignore_invalid_lines()` skips such lines");
                    return Err((error, Some(self.index.start(dialect, record.start))));
                }
            }
            self.firsts.push(record.start as u32);
        }
        let parsed = self.index.parsed_bytes(dialect).min(text.len());
        if is_last && self.index.is_open {
            return Err((Error::new("a quoted field is never closed"), Some(parsed)));
        }
        Ok(parsed)
    }

    fn fits(&self, text: &str, record: Record) -> bool {
        let mut further = self.index.fields(&self.layout.dialect, text, record.clone()).skip(self.layout.width);
        record.len() >= self.layout.width && (self.options.is_positional() || further.all(str::is_empty))
    }

    /// A column's text in the record that starts with field `first`, or `None` for null.
    fn text<'a>(&self, text: &'a str, first: u32, column: usize) -> Option<Cow<'a, str>> {
        let FileLayout { dialect, positions, .. } = &self.layout;
        let field = dialect.unquote(self.index.field(dialect, text, first as usize, positions[column]?))?;
        self.options.null_values.iter().all(|null| *null != field).then_some(field)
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

/// A column that is read, and its place in the row.
struct Wanted {
    index: usize,
    column: Column,
    is_nullable: bool,
    is_used: bool,
    offset: usize,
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
        Records { options, layout, index: Index::default(), firsts: Vec::new(), rejects: Vec::new() }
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
            }
        });
        // Which lines are invalid must not depend on which fields are read.
        let is_checked = |column: &Column| column.is_declared && column.reading().is_some();
        let wanted: Vec<_> = wanted.filter(|wanted| wanted.is_used || is_checked(&wanted.column)).collect();
        let has_decimal_commas = self.columns.iter().any(Column::has_decimal_commas);
        if let Some(error) = wanted.iter().find_map(|wanted| wanted.column.ambiguity(has_decimal_commas)) {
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

#[inline]
fn text_words(text: Cow<str>, arena: &Arena) -> [u64; 2] {
    match text {
        Cow::Borrowed(text) => words::of_bytes(text.as_bytes()),
        Cow::Owned(text) => words::of_bytes(arena.copy(text.as_bytes())),
    }
}

impl Wanted {
    /// Stores the fields that are plain, and lists the rows whose fields are not.
    #[inline(always)]
    fn fill<const WORDS: usize>(
        &self,
        records: &Records,
        firsts: &[u32],
        text: &[u8],
        (words, width): (&mut [u64], usize),
        others: &mut Vec<usize>,
        quick: impl Fn(usize, usize) -> Option<[u64; WORDS]>,
    ) {
        let FileLayout { dialect, positions, width: fields, .. } = &records.layout;
        let is_quick = self.is_used && records.options.null_values.is_empty() && !dialect.is_padded;
        let Some(position) = positions[self.index].filter(|_| is_quick) else {
            return others.extend(0..firsts.len());
        };
        let gap = if position == 0 { dialect.line.len() } else { dialect.field.len() } as u32;
        let (ends, at) = (&records.index.ends[position..], self.offset + usize::from(self.is_nullable));
        for (index, (first, row)) in firsts.iter().zip(words.chunks_exact_mut(width)).enumerate() {
            let (start, mut end) =
                (ends[*first as usize - 1].wrapping_add(gap) as usize, ends[*first as usize] as usize);
            if position + 1 == *fields && end > start && text[end - 1] == b'\r' {
                end -= 1;
            }
            row[self.offset] = 0;
            match quick(start, end) {
                Some(value) => row[at..at + WORDS].copy_from_slice(&value),
                None => others.push(index),
            }
        }
    }

    /// The words of any field, or `None` if it does not fit.
    fn convert(&self, text: Option<Cow<str>>, arena: &Arena) -> Option<[u64; 3]> {
        let value = match (text, self.column.reading()) {
            (None, None) if self.column.keeps_empty_text => words::of_bytes(b""),
            (Some(text), None) if !self.column.holds_text(&text) => return None,
            (Some(text), None) => text_words(text, arena),
            (Some(text), Some(_)) if !is_gap(&text) => [self.column.word(&text)?, 0],
            _ => return self.is_nullable.then_some([1, 0, 0]),
        };
        Some(if self.is_nullable { [0, value[0], value[1]] } else { [value[0], value[1], 0] })
    }

    fn misfit(&self, text: Option<Cow<str>>) -> Error {
        let (name, ty) = (&self.column.name, self.column.value_type());
        let is_null = text.as_deref().is_none_or(is_gap);
        let text = text.map_or("an empty field".into(), |text| format!("{:?}", excerpt(&text)));
        if self.column.is_declared {
            let error = Error::new(format!("column `{name}` is of type {ty}, but holds {text}"));
            let cause = if is_null && !self.column.is_required { Cause::Misfit } else { Cause::Other };
            return error.because(cause).note("`ignore_invalid_lines()` skips such lines");
        }
        let error = Error::new(format!("column `{name}` was taken to be of type {ty}, but holds {text}"));
        error.because(Cause::Misfit).note(format!("say its type, as in `column_types(#{{ {name:?}: \"string\" }})`"))
    }
}

impl Parser for CsvParser {
    fn parse(&mut self, text: &str, is_last: bool, found: Found) -> Result<usize, Placed> {
        let parsed = self.records.find(text, is_last)?;
        let CsvParser { records, wanted, width, words, arena } = self;
        let (bytes, quote, width) = (text.as_bytes(), records.layout.dialect.quote, *width);
        let (mut others, mut invalid, mut rejects) = (Vec::new(), Vec::new(), Vec::new());
        let within_quotes = |start: usize, end: usize| match &bytes[start..end] {
            [first, .., last] if *first == quote && *last == quote => (start + 1, end - 1),
            _ => (start, end),
        };
        words.resize(block_rows(width) * width, 0);
        for firsts in records.firsts.chunks(block_rows(width)) {
            let place = |row: usize| records.index.start(&records.layout.dialect, firsts[row] as usize);
            arena.reset();
            for wanted in wanted.iter() {
                let rows = (&mut words[..], width);
                match wanted.column.reading() {
                    Some(Reading::Int) => wanted.fill(records, firsts, bytes, rows, &mut others, |start, end| {
                        let (start, end) = within_quotes(start, end);
                        Some([quick_int(bytes, start, end)?])
                    }),
                    Some(Reading::Float) => wanted.fill(records, firsts, bytes, rows, &mut others, |start, end| {
                        let (start, end) = within_quotes(start, end);
                        Some([quick_float(&bytes[start..end])?])
                    }),
                    None if wanted.column.is_surely_text() => {
                        wanted.fill(records, firsts, bytes, rows, &mut others, |start, end| match &bytes[start..end] {
                            [first, ..] if *first == quote => {
                                Some(text_words(records.layout.dialect.unquote(&text[start..end])?, arena))
                            }
                            [] => None,
                            plain => Some(words::of_bytes(plain)),
                        })
                    }
                    _ => others.extend(0..firsts.len()),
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
                        Err(error) => return Err((error, Some(place(row)))),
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

    fn take_rejects(&mut self) -> Vec<String> {
        std::mem::take(&mut self.records.rejects)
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
}
