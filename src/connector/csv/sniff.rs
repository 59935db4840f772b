//! Finds the columns of a source's files, and guesses their types, from the start of each.

use std::collections::HashMap;
use std::sync::Arc;

use super::Csv;
use super::column::Column;
use super::layout::{TAIL_BYTES, find_layout, refuse_total};
use crate::connector::SAMPLED_FILES;
use crate::connector::blocks::{BYTE_ORDER_MARK, Parser};
use crate::connector::files::{InputFile, Sampled};
use crate::error::{Error, Result, nearest};

/// Text of the same length as `bytes`, so that offsets in one hold in the other.
fn sample_text(bytes: &[u8]) -> String {
    bytes.utf8_chunks().flat_map(|chunk| [chunk.valid(), &"???"[..chunk.invalid().len()]]).collect()
}

impl Csv {
    pub(in crate::connector) fn sniff(&mut self, files: &[InputFile], sampled: &Sampled) -> Result<()> {
        let (mut layouts, mut samples, mut indices) = (Vec::new(), Vec::new(), HashMap::new());
        (self.columns, self.is_settled) = (Vec::new(), files.len() <= SAMPLED_FILES);
        let mut known: Option<(String, _)> = None;
        for file in files {
            let (bytes, is_whole) = file.sample(sampled, 10)?;
            let mark = if bytes.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
            let text = sample_text(&bytes[mark..]);
            let in_file = |error: Error| error.note(format!("in {}", file.name()));
            // Files with one header are laid out alike, which saves guessing for each of thousands.
            let (mut layout, fields) = match &known {
                Some((header, found)) if text.starts_with(header.as_str()) => Clone::clone(found),
                _ => find_layout(&self.options, &text, is_whole).map_err(in_file)?,
            };
            let header = &text[..layout.header_bytes];
            let has_names = !self.options.is_positional()
                && layout.width > 1
                && header.ends_with(&layout.dialect.line)
                && fields.iter().any(|(name, _)| header.contains(name));
            if has_names && self.options.header.is_none() && self.options.comment.is_none() {
                let tail =
                    (!is_whole).then(|| file.tail(TAIL_BYTES)).transpose().map_err(|error| file.failed(error))?;
                refuse_total(&layout.dialect, &text, tail.as_ref().unwrap_or(&bytes)).map_err(in_file)?;
            }
            known = has_names.then(|| (header.to_owned(), (layout.clone(), fields.clone())));
            for (name, position) in fields {
                let index = *indices.entry(name.clone()).or_insert_with(|| self.add_column(name));
                layout.positions.resize(layout.positions.len().max(index + 1), None);
                layout.positions[index] = Some(position);
            }
            samples.extend((samples.len() < SAMPLED_FILES).then(|| (text[layout.header_bytes..].to_owned(), is_whole)));
            self.is_settled &= is_whole;
            layout.header_bytes += mark;
            layouts.push(layout);
        }
        layouts.iter_mut().for_each(|layout| layout.positions.resize(self.columns.len(), None));
        self.can_be_cut = layouts.iter().all(|layout| layout.dialect.can_be_cut());
        (self.layouts, self.known_starts) = (Arc::new(layouts), Arc::default());
        let mut columns = self.columns.clone();
        for (file, (text, is_whole)) in samples.iter().enumerate() {
            // The job reports a quote that is never closed, with its line.
            _ = self.survey(file, &mut columns).parse(text, *is_whole, &mut |_, _| Ok(()));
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
