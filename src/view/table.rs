//! Records as a table that fits its terminal.

use comfy_table::{CellAlignment, ContentArrangement, presets};
use unicode_width::UnicodeWidthStr;

use super::{counted, fitted};
use crate::value::{Type, Value};

/// Text is cut to this width before a column is left out, and to the greater one in any case.
const NARROWEST: usize = 20;
const WIDEST: usize = 200;

pub struct Table {
    pub(super) columns: Vec<Cells>,
    pub(super) footer: String,
}

pub(super) struct Cells {
    /// A name, and perhaps a type below it.
    pub heading: Vec<String>,
    pub cells: Vec<String>,
    pub is_numeric: bool,
}

impl Cells {
    fn width(&self, most: usize) -> usize {
        let widest = self.heading.iter().chain(&self.cells).map(|text| fitted(text, WIDEST).width()).max().unwrap_or(0);
        if self.is_numeric { widest } else { widest.min(most) }
    }
}

/// Text that could be taken for null, or not be seen, is in quotes.
pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Str(text) if text.is_empty() || text == "null" || text.trim() != text => format!("\"{text}\""),
        Value::Float(number) if (1e-4..1e15).contains(&number.abs()) => format!("{number:?}"),
        other => other.to_string(),
    }
}

/// Pads numbers so that their points stand in one line.
fn align_points(cells: &mut [String]) {
    let fraction = |text: &str| text.find('.').map_or(0, |point| text.len() - point);
    let longest = cells.iter().map(|text| fraction(text)).max().unwrap_or(0);
    cells.iter_mut().for_each(|text| *text += " ".repeat(longest - fraction(text)).as_str());
}

impl Table {
    pub fn new(record: &Type, records: &[Value], footer: String) -> Table {
        // Where only the records tell what they are, those that are shown do.
        let record = if let Type::Any | Type::Union(_) = record { &Type::of_all(records) } else { record };
        let has_fields = matches!(record, Type::Tuple(_) | Type::Row(..));
        let columns = record.columns().into_iter().enumerate().map(|(position, column)| {
            let text = |record: &Value| match record {
                Value::Array(fields) | Value::Row(_, fields) if has_fields => cell(&fields[position]),
                whole => cell(whole),
            };
            let mut cells: Vec<_> = records.iter().map(text).collect();
            let is_numeric = column.ty.members().iter().all(|member| member.is_number() || *member == Type::Null);
            if is_numeric {
                align_points(&mut cells);
            }
            Cells { heading: vec![column.name, column.ty.to_string()], cells, is_numeric }
        });
        Table { columns: columns.collect(), footer }
    }

    /// The most that text may take so that `columns` fit, if they can.
    fn text_width(columns: &[&Cells], width: usize) -> Option<usize> {
        let widths: Vec<_> = columns.iter().map(|column| (column.width(WIDEST), column.is_numeric)).collect();
        let total = |most: usize| {
            widths.iter().map(|(own, is_numeric)| 3 + if *is_numeric { *own } else { most.min(*own) }).sum::<usize>()
        };
        (NARROWEST..=WIDEST).rev().find(|most| total(*most) < width)
    }

    /// Draws `first` and as many of `rest` as fit, and takes those.
    fn draw_some<'a>(first: Option<&'a Cells>, rest: &mut &'a [Cells], width: usize) -> String {
        let with = |count: usize| first.into_iter().chain(&rest[..count]).collect::<Vec<_>>();
        let count = (2..=rest.len()).take_while(|count| Table::text_width(&with(*count), width).is_some()).last();
        let count = count.unwrap_or(rest.len().min(1));
        let (columns, mut table) = (with(count), comfy_table::Table::new());
        *rest = &rest[count..];
        let most = Table::text_width(&columns, width).unwrap_or(NARROWEST);
        let fit = |column: &Cells, text: &String| fitted(text, column.width(most));
        let headings = columns
            .iter()
            .map(|column| column.heading.iter().map(|line| fit(column, line)).collect::<Vec<_>>().join("\n"));
        table.load_style(presets::UTF8_FULL_CONDENSED).set_header(headings);
        let widths: Vec<_> = columns.iter().map(|column| column.width(most)).collect();
        for row in 0..columns.first().map_or(0, |column| column.cells.len()) {
            table.add_row(columns.iter().zip(&widths).map(|(column, width)| fitted(&column.cells[row], *width)));
        }
        let numeric = table.column_iter_mut().zip(&columns).filter(|(_, column)| column.is_numeric);
        numeric.for_each(|(column, _)| column.set_cell_alignment(CellAlignment::Right));
        table.to_string()
    }

    /// Columns that do not fit are named below it. Without a terminal there is no `width`.
    pub fn draw(&self, width: Option<usize>) -> String {
        let (mut rest, width) = (&self.columns[..], width.unwrap_or(usize::MAX));
        let table = Table::draw_some(None, &mut rest, width);
        let names: Vec<_> = rest.iter().map(|column| column.heading[0].as_str()).collect();
        let left_out = format!("\n{} not shown: {}", counted(rest.len() as u64, "column"), names.join(", "));
        let left_out = if rest.is_empty() { String::new() } else { format!("\n{}", fitted(&left_out[1..], width)) };
        format!("{table}\n{}{left_out}", self.footer)
    }

    /// Columns that do not fit go on in a further table, which repeats the first.
    pub(super) fn draw_whole(&self, width: Option<usize>) -> String {
        let (mut rest, mut text) = (&self.columns[1..], String::new());
        while !rest.is_empty() {
            text.extend([Table::draw_some(self.columns.first(), &mut rest, width.unwrap_or(usize::MAX)), "\n".into()]);
        }
        text + self.footer.as_str()
    }
}

/// Rows of the shell's own, in columns without borders.
pub fn listing(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_rows(rows);
    if table.width().is_none_or(|width| width < 40) {
        table.set_width(100);
    }
    table.trim_fmt()
}
