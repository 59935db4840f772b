//! `sql`, and the texts that it has been given, into which errors point.

use std::collections::VecDeque;
use std::sync::Arc;

use rhai::Dynamic;

use crate::error::{Result, Span};
use crate::function::dialect::{self, Row};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::Flow;
use crate::script::sql::{Answer, Runner};
use crate::sql::{self, Bindings, Origin, Text};

/// The texts have line numbers of their own, above those of the session's entries. Past the last, they start over.
const LINES: std::ops::Range<u16> = 50_000..u16::MAX;

pub fn method() -> Method {
    Method::new("sql(text, [bindings])", &[On::Benv], sql)
        .help("The rows of a SQL query. Its tables are the bindings, the shell's variables, views, and paths in quotes; `$name` is a bound value.")
        .example(r#"benv.sql("SELECT name FROM 'data/customers.csv' WHERE id = $id", #{ id: 1 }).print()"#, "{name: Ash}")
}

/// The latest last.
#[derive(Default)]
pub struct SqlTexts(VecDeque<Numbered>);

struct Numbered {
    lines: std::ops::Range<u16>,
    text: String,
    /// Of the call of `sql`.
    call: Span,
}

/// A line of a SQL text.
pub struct SqlLine {
    /// Within its text, from 1.
    pub number: usize,
    pub text: String,
    pub call: Span,
}

impl SqlTexts {
    fn add(&mut self, text: &str, call: Span) -> Origin {
        let count = text.split('\n').count().min(LINES.len()) as u16;
        let next = self.0.back().map(|last| last.lines.end).filter(|next| LINES.end - next >= count);
        let first = next.unwrap_or(LINES.start);
        let lines = first..first + count;
        // The oldest texts have the numbers that come next.
        let is_overwritten =
            |old: &mut Numbered| old.lines.start < lines.end && lines.start < old.lines.end || next.is_none();
        while self.0.pop_front_if(is_overwritten).is_some() {}
        self.0.push_back(Numbered { lines, text: text.into(), call });
        Origin(first)
    }

    pub fn find(&self, span: Span) -> Option<SqlLine> {
        let own = self.0.iter().rfind(|own| own.lines.contains(&span.line))?;
        let index = usize::from(span.line - own.lines.start);
        Some(SqlLine { number: index + 1, text: own.text.split('\n').nth(index)?.into(), call: own.call })
    }
}

/// Of several statements, the last one's result is given.
fn sql(_: &Flow, args: &Arguments) -> Result<Dynamic> {
    let source = args.text(0)?;
    let origin = args.runtime.sql_texts().add(&source, args.span);
    let text = Text { origin, bindings: Arc::new(bindings(args)?) };
    let mut answer = Answer::Nothing;
    for statement in sql::parse(&source, origin)? {
        answer = Runner::run(args.runtime, statement, &text)?;
    }
    Ok(match answer {
        Answer::Nothing => Dynamic::UNIT,
        Answer::Rows(rows) => Dynamic::from(Flow::from(rows)),
        Answer::Text(text) => text.into(),
    })
}

fn bindings(args: &Arguments) -> Result<Bindings> {
    let mut bindings = Bindings::default();
    let entries: Vec<(String, Dynamic)> = match args.values.get(1) {
        None => Vec::new(),
        Some(map) if map.is_map() => {
            map.clone_cast::<rhai::Map>().into_iter().map(|(name, value)| (name.into(), value)).collect()
        }
        Some(_) => {
            let Row { names, fields, .. } = args.get(1, "a `#{...}`")?;
            names.iter().cloned().zip(fields).collect()
        }
    };
    for (name, value) in entries {
        match args.as_flow(&value, false) {
            Some(flow) => bindings.tables.push((name, flow.relation)),
            None => {
                let data = dialect::to_value(&value)
                    .map_err(|_| format!("`{name}` is bound to neither a data set nor a value"))?;
                bindings.values.push((name, data));
            }
        }
    }
    Ok(bindings)
}
