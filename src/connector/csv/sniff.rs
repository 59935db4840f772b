//! Finds the columns of a source's files, and guesses their types, from the start of each.

use std::collections::HashMap;
use std::sync::Arc;

use super::column::Column;
use super::layout::find_layout;
use super::totals::{self, TAIL_BYTES};
use super::{Csv, Dialect};
use crate::connector::SAMPLED_FILES;
use crate::connector::blocks::{BYTE_ORDER_MARK, Parser};
use crate::connector::files::{InputFile, Sampled};
use crate::connector::flaws::{Flaws, invalid_text};
use crate::error::{Error, Result, nearest};

/// The first records of a file.
struct Sample {
    text: String,
    flaws: Flaws,
    is_whole: bool,
}

/// Checks a file's last lines. Returns whether it could, which for a pipe or a compressed file only the reader can.
fn check_totals(file: &InputFile, dialect: &Dialect, sample: &Sample) -> Result<bool> {
    if sample.is_whole {
        totals::check(dialect, &sample.text, None)?;
        return Ok(true);
    }
    let Some(tail) = file.tail(TAIL_BYTES).map_err(|error| file.failed(error))? else { return Ok(false) };
    totals::check(dialect, &sample.text, Some(&String::from_utf8_lossy(&tail)))?;
    Ok(true)
}

impl Csv {
    pub(in crate::connector) fn sniff(&mut self, files: &[InputFile], sampled: &Sampled) -> Result<()> {
        let (mut layouts, mut samples, mut indices) = (Vec::new(), Vec::new(), HashMap::new());
        (self.columns, self.is_settled) = (Vec::new(), files.len() <= SAMPLED_FILES);
        let mut known: Option<(String, _)> = None;
        for file in files {
            let (mut bytes, is_whole) = file.sample(sampled, 10)?;
            let mark = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            bytes.drain(..mark);
            let (text, mut flaws) = Flaws::of(bytes);
            let in_file = |error: Error| error.note(format!("in {}", file.name()));
            // That is UTF-16 without its mark, whose bytes happen to be valid UTF-8.
            if self.options.field_delimiter.as_deref() != Some("\0") && text.bytes().take(2).any(|byte| byte == 0) {
                return Err(in_file(invalid_text("the first line")));
            }
            // Files with one header are laid out alike, which saves guessing for each of thousands.
            let (mut layout, fields) = match &known {
                Some((header, found)) if text.starts_with(header.as_str()) => Clone::clone(found),
                _ => find_layout(&self.options, &text, is_whole).map_err(in_file)?,
            };
            let header = &text[..layout.header_bytes];
            if !self.options.is_positional() && flaws.first_in(0..header.len()).is_some() {
                return Err(in_file(invalid_text("the header")));
            }
            flaws.advance(header.len());
            let sample = Sample { text: text[header.len()..].to_owned(), flaws, is_whole };
            let has_names = !self.options.is_positional()
                && layout.width > 1
                && header.ends_with(&layout.dialect.line)
                && fields.iter().any(|(name, _)| header.contains(name));
            known = has_names.then(|| (header.to_owned(), (layout.clone(), fields.clone())));
            if has_names && self.options.header.is_none() {
                let is_checked = check_totals(file, &layout.dialect, &sample).map_err(in_file)?;
                layout.unchecked_end = (!is_checked).then(|| file.name());
            }
            for (name, position) in fields {
                let index = *indices.entry(name.clone()).or_insert_with(|| self.add_column(name));
                layout.positions.resize(layout.positions.len().max(index + 1), None);
                layout.positions[index] = Some(position);
            }
            samples.extend((samples.len() < SAMPLED_FILES).then_some(sample));
            self.is_settled &= is_whole;
            layout.header_bytes += mark;
            layouts.push(layout);
        }
        layouts.iter_mut().for_each(|layout| layout.positions.resize(self.columns.len(), None));
        self.can_be_cut = layouts.iter().all(|layout| layout.dialect.can_be_cut());
        (self.layouts, self.known_starts) = (Arc::new(layouts), Arc::default());
        let mut columns = self.columns.clone();
        for (file, sample) in samples.iter().enumerate() {
            let mut survey = self.survey(file, &mut columns);
            survey.set_flaws(&sample.flaws);
            // The job reports a quote that is never closed, with its line.
            _ = survey.parse(&sample.text, sample.is_whole, &mut |_, _| Ok(()));
        }
        self.is_settled |= self.options.types.is_some();
        self.columns = columns;
        match self.options.column_types.iter().find(|(name, _)| !indices.contains_key(name)) {
            None => Ok(()),
            Some((name, _)) => {
                let error = Error::new(format!("`column_types` names `{name}`, but there is no such column"));
                let hint = nearest(name, indices.keys().map(String::as_str));
                Err(hint.into_iter().fold(error, |error, hint| error.note(format!("did you mean `{hint}`?"))))
            }
        }
    }

    fn add_column(&mut self, name: String) -> usize {
        self.columns.push(Column::new(name, self.columns.len(), &self.options));
        self.columns.len() - 1
    }
}
