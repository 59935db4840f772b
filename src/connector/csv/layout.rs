//! Guesses one file's delimiter, title and header.

use super::column::{is_gap, is_value};
use super::preamble;
use super::scan::{Dialect, Index};
use super::{FileLayout, Options};
use crate::error::{Error, Result, excerpt};
use crate::fail;

/// Of those that fit equally, the first is meant.
const DELIMITERS: [&str; 4] = [",", ";", "\t", "|"];
/// How many records decide the delimiter and header.
pub const RECORDS: usize = 100;

/// A record of the sample that is not blank.
pub struct Line {
    pub start: usize,
    pub end: usize,
    pub fields: Vec<String>,
}

impl Line {
    pub fn filled(&self) -> usize {
        self.fields.iter().filter(|field| !field.is_empty()).count()
    }
}

pub fn first_lines(dialect: &Dialect, text: &str, is_whole: bool, count: usize) -> Vec<Line> {
    let mut index = Index::default();
    index.build(dialect, text, is_whole);
    let records = index.records().filter(|record| !index.is_blank(dialect, text, record.clone())).take(count);
    let lines = records.map(|record| {
        let (start, end) = (index.start(dialect, record.start), index.start(dialect, record.end).min(text.len()));
        let fields = index.fields(dialect, text, record).map(|field| dialect.unquote(field).unwrap_or_default());
        Line { start, end, fields: fields.map(|field| field.trim().to_owned()).collect() }
    });
    lines.collect()
}

/// The commonest number of fields, and how many lines have it.
fn usual_width(lines: &[Line]) -> (usize, usize) {
    let count = |width| lines.iter().filter(|line| line.fields.len() == width).count();
    let widths = lines.iter().map(|line| (line.fields.len(), count(line.fields.len())));
    widths.max_by_key(|(width, count)| (*count, *width)).unwrap_or_default()
}

/// Whether a space follows every delimiter of the first line that has any, and one of the next.
fn is_padded(text: &str, field: &str, line: &str) -> bool {
    let lines = text.split(line).take(RECORDS).filter(|line| line.contains(field));
    let mut spaces = lines.map(|line| line.split(field).skip(1).map(|rest| rest.starts_with(' ')));
    spaces.next().is_some_and(|mut first| first.all(|is| is)) && spaces.next().is_some_and(|mut next| next.any(|is| is))
}

/// Those that the options allow, the likeliest first.
fn dialects(options: &Options, text: &str) -> Vec<Dialect> {
    let ends_in_cr = text.contains('\r') && !text.contains('\n');
    let line = options.line_delimiter.clone().filter(|line| line != "\r\n");
    let line = line.unwrap_or_else(|| if ends_in_cr { "\r" } else { "\n" }.into());
    let delimiters = options.field_delimiter.as_deref().map_or(DELIMITERS.to_vec(), |given| vec![given]);
    let dialects = delimiters.into_iter().map(|field| Dialect {
        field: field.into(),
        line: line.clone(),
        quote: options.quote.unwrap_or(b'"'),
        comment: options.comment.clone(),
        // As in Flink, a space after the delimiter belongs to a field that is taken by position.
        is_padded: !options.is_positional() && is_padded(text, field, &line),
    });
    dialects.collect()
}

/// The dialect under which most lines have the same number of fields, more than one if possible.
fn find_dialect(options: &Options, text: &str, is_whole: bool) -> (Dialect, Vec<Line>) {
    let candidates = dialects(options, text).into_iter().rev().map(|dialect| {
        let lines = first_lines(&dialect, text, is_whole, RECORDS);
        (dialect, lines)
    });
    let score = |(dialect, lines): &(Dialect, Vec<Line>)| match usual_width(lines) {
        (width @ 2.., count) if 2 * count >= lines.len() => {
            (count, dialect.field != "," && options.is_positional(), width)
        }
        _ => (0, false, 0),
    };
    candidates.max_by_key(score).expect("there are candidates")
}

/// Where the header starts below a preamble, if `lines` in the `usual` dialect do not start with it.
fn find_preamble(options: &Options, text: &str, is_whole: bool, usual: &Dialect, lines: &[Line]) -> Option<usize> {
    let is_told = options.is_positional() || options.header.map_or(options.ignore_first_line, |is_present| !is_present);
    if is_told || preamble::starts_with_sure_header(lines) {
        return None;
    }
    let header_start =
        |dialect: &Dialect| preamble::header_start(dialect, dialect.field == usual.field, text, is_whole);
    header_start(usual).or_else(|| {
        let (width, count) = usual_width(lines);
        let is_table = width > 1 && count == lines.len();
        dialects(options, text)
            .iter()
            .filter(|dialect| !is_table && dialect.field != usual.field)
            .find_map(header_start)
    })
}

/// The first line is a header unless, in every column of numbers, booleans or times, it holds one too.
pub fn is_header(lines: &[Line]) -> bool {
    let Some((first, rest)) = lines.split_first().filter(|(first, _)| first.filled() > 0) else { return false };
    let is_typed = |position: &usize| {
        let below: Vec<_> =
            rest.iter().filter_map(|line| line.fields.get(*position)).filter(|text| !is_gap(text)).collect();
        rest.is_empty() || !below.is_empty() && below.iter().all(|text| is_value(text))
    };
    let above: Vec<_> = (0..first.fields.len()).filter(is_typed).map(|position| &first.fields[position]).collect();
    let years: Vec<_> =
        above.iter().map_while(|text| text.parse().ok().filter(|year| (1800..2200).contains(year))).collect();
    let are_years = years.len() == above.len() && years.len() > 1 && years.is_sorted_by(|a: &i32, b| a < b);
    let has_names = above.iter().any(|text| !is_gap(text) && !is_value(text));
    let has_values = above.iter().any(|text| is_value(text));
    !has_values || (has_names && !rest.is_empty()) || are_years
}

/// Whether the second line has words, and no value, above the columns of values, and it or the first has blank cells.
fn has_second_header(lines: &[Line]) -> bool {
    let [first, second, records @ ..] = lines else { return false };
    let holds_values =
        |position: usize| records.iter().all(|line| line.fields.get(position).is_some_and(|text| is_value(text)));
    let is_label = |(position, text): (usize, &String)| !is_gap(text) && holds_values(position);
    records.len() > 1
        && first.filled().min(second.filled()) < first.fields.len()
        && !second.fields.iter().any(|text| is_value(text))
        && second.fields.iter().enumerate().any(is_label)
}

/// A repeated or empty name gets its position.
fn distinct_names(header: &[String]) -> Vec<String> {
    let mut names = indexmap::IndexSet::new();
    for (position, name) in header.iter().enumerate() {
        let mut name = if name.is_empty() { format!("f{position}") } else { name.clone() };
        while names.contains(&name) {
            name = format!("{name}_{position}");
        }
        names.insert(name);
    }
    names.into_iter().collect()
}

/// A file's layout without its positions, and the name and position of each field that is included.
pub fn find_layout(options: &Options, text: &str, is_whole: bool) -> Result<(FileLayout, Vec<(String, usize)>)> {
    let first_line = text.find(options.line_delimiter.as_deref().unwrap_or("\n"));
    let line_bytes = options.line_delimiter.as_ref().map_or(1, String::len);
    let skipped = if options.ignore_first_line { first_line.map_or(text.len(), |end| end + line_bytes) } else { 0 };
    // The skipped line of a file with names in it is its header.
    let mut skipped = if options.is_positional() || options.header.is_some() { skipped } else { 0 };
    let (mut dialect, mut lines) = find_dialect(options, &text[skipped..], is_whole);
    if let Some(preamble) = find_preamble(options, &text[skipped..], is_whole, &dialect, &lines) {
        skipped += preamble;
        (dialect, lines) = find_dialect(options, &text[skipped..], is_whole);
    }
    let is_included =
        |position: &usize| options.include_fields.as_ref().is_none_or(|mask| mask.get(*position) == Some(&true));
    if options.is_positional() {
        let count = options.types.as_ref().map_or(0, Vec::len);
        let names =
            options.names.clone().unwrap_or_else(|| (0..count).map(|position| format!("f{position}")).collect());
        let candidates = 0..options.include_fields.as_ref().map_or(names.len(), Vec::len);
        let positions: Vec<_> = candidates.filter(is_included).collect();
        if positions.len() != names.len() || options.types.as_ref().is_some_and(|types| types.len() != names.len()) {
            fail!("`include_fields`, `types` and `pojo_type` must name the same number of fields");
        }
        let header = lines.first().filter(|_| options.header == Some(true)).map_or(0, |line| line.end);
        let width = positions.last().map_or(0, |last| last + 1);
        let layout = FileLayout { dialect, header_bytes: skipped + header, width, positions: Vec::new(), totals: None };
        return Ok((layout, names.into_iter().zip(positions).collect()));
    }
    let (width, _) = usual_width(&lines);
    let is_title = |line: &Line| {
        line.fields.len() < width || (line.filled() == 1 && (width > 2 || width == 2 && line.fields[1].is_empty()))
    };
    let titles = lines.iter().take_while(|line| is_title(line)).count();
    // Only a header tells a title from a record with missing fields.
    if titles < lines.len()
        && options.header != Some(false)
        && is_header(&lines[titles..])
        && lines[titles].filled() > 1
    {
        lines.drain(..titles);
    }
    let has_header = options.header.unwrap_or_else(|| options.ignore_first_line || is_header(&lines));
    if has_header && options.header.is_none() && has_second_header(&lines) {
        let error = Error::new(format!(
            "the line below the header holds names or units: {}",
            excerpt(&lines[1].fields.join(&dialect.field))
        ));
        let error =
            error.note("`ignore_first_line().header(true)` takes it for the header, and `header(true)` for a record");
        return Err(error.note("`ignore_comments`, with how it starts, skips it"));
    }
    let (names, header_bytes) = match lines.first() {
        Some(first) if has_header => {
            // A delimiter at the end of every line starts no column.
            let is_unused =
                |position: &usize| lines.iter().all(|line| line.fields.get(*position).is_none_or(String::is_empty));
            let unused = (1..first.fields.len()).rev().take_while(is_unused).count();
            (distinct_names(&first.fields[..first.fields.len() - unused]), first.end)
        }
        first => (distinct_names(&vec![String::new(); width]), first.map_or(0, |first| first.start)),
    };
    let layout = FileLayout {
        dialect,
        header_bytes: skipped + header_bytes,
        width: names.len(),
        positions: Vec::new(),
        totals: None,
    };
    Ok((layout, names.into_iter().zip(0..).filter(|(_, position)| is_included(position)).collect()))
}
