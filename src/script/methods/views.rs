//! Methods that run a job and draw its result as a table.

use rhai::Array;

use super::{DATA_SET, RECORDS, sinks};
use crate::cluster::Console;
use crate::connector::Sink;
use crate::error::Result;
use crate::plan::{Exchange, Graph, Operator, Parallelism, port};
use crate::script::arguments::Arguments;
use crate::script::catalogue::Method;
use crate::script::flow::Flow;
use crate::summary::{ColumnSummary, Summary};
use crate::value::{Type, Value};
use crate::view::{self, Table, counted};

const USUAL_ROWS: usize = 20;
const USUAL_VERTICAL_ROWS: usize = 3;
const USUAL_PAGED_ROWS: usize = 1000;
const MAX_ROWS: usize = 100_000;

pub fn methods() -> Vec<Method> {
    vec![
        Method::new("show([rows])", RECORDS, show)
            .help("Draws the first 20 records as a table, with doubles rounded, and reads no more. On a keyed stream, it keeps each key's latest up to date. Under `--format`, it prints all rows.")
            .example(
                r#"benv.read("data/customers.csv").show(1)"#,
                "┌──────┬────────┬────────┐\n│   id ┆ name   ┆ region │\n│ long ┆ string ┆ string │\n╞══════╪════════╪════════╡\n\
                 │    1 ┆ Ash    ┆ north  │\n└──────┴────────┴────────┘\nthe first row; there are more",
            ),
        Method::new("show_vertical([rows])", DATA_SET, show_vertical)
            .help("As `show`, for the first 3 records, with a line for each field. No text is cut.")
            .example(
                r#"benv.read("data/customers.csv").show_vertical(1)"#,
                "── 1 ──\nid      1\nname    Ash\nregion  north\nthe first row; there are more",
            ),
        Method::new("page([rows])", DATA_SET, page)
            .help("As `show`, for the first 1,000 records and all columns. At the prompt, it opens them in `$PAGER` or `less`.")
            .example("benv.from_elements(2.0 / 3).page()", "┌──────────┐\n│    value │\n│   double │\n╞══════════╡\n│ 0.666667 │\n└──────────┘\n1 row"),
        Method::new("columns()", RECORDS, columns)
            .help("The names of the records' fields. It runs no job.")
            .example(r#"benv.read("data/customers.csv").columns()"#, r#"["id", "name", "region"]"#),
        Method::new("describe_rows()", DATA_SET, describe_rows)
            .help("What `describe` finds, unrounded, as a data set with a row for each column. It runs a job at once.")
            .example(
                r#"benv.read("data/orders.csv").describe_rows().filter(|c| c.distinct == 2).select("column").print()"#,
                "{column: status}",
            ),
        Method::new("describe()", DATA_SET, describe)
            .help("Draws each column's nulls, distinct values, range, mean, quartiles and commonest values, from one pass.")
            .example(
                "benv.from_elements(1, 1, 4).describe()",
                "┌────────┬──────┬───────┬──────────┬─────┬─────┬──────┬─────┬────────┬─────┬───────────┐\n\
                 │ column ┆ type ┆ nulls ┆ distinct ┆ min ┆ max ┆ mean ┆ 25% ┆ median ┆ 75% ┆ commonest │\n\
                 ╞════════╪══════╪═══════╪══════════╪═════╪═════╪══════╪═════╪════════╪═════╪═══════════╡\n\
                 │ value  ┆ long ┆     0 ┆        2 ┆   1 ┆   4 ┆    2 ┆   1 ┆      1 ┆ 2.5 ┆ 1 (2)     │\n\
                 └────────┴──────┴───────┴──────────┴─────┴─────┴──────┴─────┴────────┴─────┴───────────┘\n3 rows",
            ),
    ]
}

fn width(args: &Arguments) -> Option<usize> {
    args.runtime.client.console.size(false).map(|(columns, _)| columns)
}

fn columns(flow: &Flow, args: &Arguments) -> Result<Array> {
    let columns = args.runtime.schema(flow)?.columns();
    Ok(columns.into_iter().map(|column| column.name.into()).collect())
}

/// Calls `draw` with the number of rows to draw, unless `--format` asks for them in another form.
fn view_rows(flow: &Flow, args: &Arguments, usual: usize, draw: impl Fn(usize) -> Result<()>) -> Result<()> {
    let limit = args.has(0).then(|| args.count(0)).transpose()?;
    args.runtime.note_shown(flow);
    if let Some(encoding) = &args.runtime.show_format {
        return args.runtime.show_as(encoding, flow, limit, args.span);
    }
    let rows = limit.unwrap_or(usual);
    if rows > MAX_ROWS {
        return Err(args.wrong(0, &format!("at most {MAX_ROWS}")).note("`print` takes any number"));
    }
    draw(rows)
}

fn first_rows(flow: &Flow, args: &Arguments, rows: usize) -> Result<Table> {
    let mut outcome = sinks::run(&args.builder(flow).first(flow, rows + 1).into(), args, Sink::Collect)?;
    let mut records = outcome.records(Value::clone);
    let footer = match records.split_off(rows.min(records.len())).len() {
        0 => counted(records.len() as u64, "row"),
        _ if rows == 1 => "the first row; there are more".into(),
        _ => format!("the first {}; there are more", counted(rows as u64, "row")),
    };
    Ok(Table::new(&outcome.record.unwrap_or(Type::Never), &records, footer))
}

fn needs_pager(console: &dyn Console, text: &str) -> bool {
    console.has_pager() && console.size(false).is_some_and(|(_, lines)| text.lines().count() >= lines)
}

fn show(flow: &Flow, args: &Arguments) -> Result<()> {
    view_rows(flow, args, USUAL_ROWS, |rows| {
        if flow.is_stream {
            return show_stream(flow, args, rows);
        }
        let console = &*args.runtime.client.console;
        let table = first_rows(flow, args, rows)?;
        let fitted = table.draw(width(args));
        // A quick look never waits for a key, however small the terminal.
        if rows > USUAL_ROWS && needs_pager(console, &fitted) {
            console.page(&table.draw(None))
        } else {
            console.write_line(&fitted, false)
        }
    })
}

fn show_vertical(flow: &Flow, args: &Arguments) -> Result<()> {
    view_rows(flow, args, USUAL_VERTICAL_ROWS, |rows| {
        let console = &*args.runtime.client.console;
        let text = first_rows(flow, args, rows)?.draw_vertically();
        if needs_pager(console, &text) { console.page(&text) } else { console.write_line(&text, false) }
    })
}

fn page(flow: &Flow, args: &Arguments) -> Result<()> {
    view_rows(flow, args, USUAL_PAGED_ROWS, |rows| {
        let table = first_rows(flow, args, rows)?;
        args.runtime.client.console.page(&table.draw(None))
    })
}

fn show_stream(flow: &Flow, args: &Arguments, rows: usize) -> Result<()> {
    let key = match (flow.key(), &flow.feeders[..]) {
        (Some(key), _) => Some(key.clone()),
        (None, [only]) => only.step.lock().replaces_by.clone(),
        (None, _) => None,
    };
    let sink = Operator::Sink(Sink::Show { rows, is_keyed: key.is_some() });
    let feeders = flow.sent(port::MAIN, key.map(|key| vec![key]), Exchange::Global);
    let sink = args.builder(flow).add(sink, Parallelism::Single, feeders).step().clone();
    args.runtime.environment(true).pending.retain(|step| !sink.depends_on(step));
    args.runtime.run(Graph::ending_in(&[sink], true), None).map(drop)
}

pub(super) fn summarize(flow: &Flow, args: &Arguments, empty: Summary) -> Result<(Type, Summary)> {
    let outcome = sinks::run(flow, args, Sink::Summarize(empty.clone()))?;
    Ok((outcome.record.unwrap_or(Type::Never), outcome.summary.unwrap_or(empty)))
}

fn summarize_columns(flow: &Flow, args: &Arguments) -> Result<(Type, Vec<ColumnSummary>)> {
    let (record, Summary::Columns(columns)) = summarize(flow, args, Summary::Columns(Vec::new()))? else {
        unreachable!("as it was given")
    };
    Ok((record, columns))
}

fn summaries_as_rows(flow: &Flow, args: &Arguments, record: &Type, columns: Vec<ColumnSummary>) -> Flow {
    args.builder(flow).values(view::described(record, columns)).into()
}

fn describe_rows(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let (record, columns) = summarize_columns(flow, args)?;
    Ok(summaries_as_rows(flow, args, &record, columns))
}

fn describe(flow: &Flow, args: &Arguments) -> Result<()> {
    let (record, columns) = summarize_columns(flow, args)?;
    let rows = summaries_as_rows(flow, args, &record, columns.clone());
    args.runtime.note_shown(&rows);
    match &args.runtime.show_format {
        Some(encoding) => args.runtime.show_as(encoding, &rows, None, args.span),
        None => args.runtime.client.console.write_line(&view::describe(&record, columns, width(args)), false),
    }
}
