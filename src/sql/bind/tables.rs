//! What can stand after `FROM` or `JOIN`: names, paths, subqueries and functions that give rows.

use sqlparser::ast::{self, BinaryOperator, FunctionArg, FunctionArgExpr, Ident, TableFactor};

use super::calls::unnamed;
use super::items::parts;
use super::pending::Stage;
use super::query::column_names;
use super::scope::{Column, Scope};
use super::{Binder, Bound};
use crate::connector::Source;
use crate::error::{Result, Span};
use crate::fail;
use crate::plan::builder::{Builder, Relation};
use crate::plan::query::{Op, Query};
use crate::plan::{Expr, Parallelism};
use crate::sql::places::start_of_name;
use crate::sql::{Entry, Options, View, named, only_named, refuse, unknown, unsupported};
use crate::value::{Type, Value};

/// Each with the format that it reads.
const READERS: [(&str, &str); 8] = [
    ("read_csv", "csv"),
    ("read_csv_auto", "csv"),
    ("read_json", "json"),
    ("read_json_auto", "json"),
    ("read_ndjson", "json"),
    ("read_parquet", "parquet"),
    ("parquet_scan", "parquet"),
    ("read_arrow", "arrow"),
];

/// How deep views may lie in each other, which ends one that has come to name itself.
const MAX_VIEW_DEPTH: usize = 100;

impl Bound {
    pub fn with_alias(self, alias: Option<&ast::TableAlias>) -> Result<Bound> {
        let Some(alias) = alias else { return Ok(self) };
        let columns = self.columns.into_iter().filter(|own| !own.is_merged).collect();
        Ok(Bound { columns, ..self }.renamed(&column_names(alias)?)?.with_distinct_names().called(&alias.name.value))
    }

    fn called(mut self, table: &str) -> Bound {
        self.columns.iter_mut().for_each(|own| own.table = Some(table.into()));
        self
    }
}

impl Binder<'_> {
    /// `outer` has the tables before it, too.
    pub fn table(&mut self, table: &TableFactor, outer: Scope) -> Result<Bound> {
        match table {
            TableFactor::Table {
                name, alias, args, with_hints, version, with_ordinality, partitions, sample, ..
            } => {
                let span = self.span(start_of_name(name));
                self.nested(span, |binder| {
                    let has_hints = !with_hints.is_empty() || !partitions.is_empty() || version.is_some();
                    refuse(&[("a hint on a table", has_hints), ("a sample", sample.is_some())])?;
                    refuse(&[("WITH ORDINALITY here", *with_ordinality && args.is_none())])?;
                    let rows = match args {
                        Some(arguments) => {
                            binder.table_function(name, &arguments.args, *with_ordinality, outer, span)?
                        }
                        None => binder.table_by_name(&parts(name)?, span)?,
                    };
                    rows.with_alias(alias.as_ref())
                })
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                let span = self.span(start_of_name(name));
                self.nested(span, |binder| {
                    binder.table_function(name, args, *with_ordinality, outer, span)?.with_alias(alias.as_ref())
                })
            }
            TableFactor::Derived { subquery, alias, sample: None, .. } => {
                self.query(subquery, outer)?.with_distinct_names().with_alias(alias.as_ref())
            }
            TableFactor::UNNEST { alias, array_exprs, with_offset: false, with_ordinality, .. }
                if !array_exprs.is_empty() =>
            {
                let span = self.span_of(&array_exprs[0]);
                let lists = self.exprs(array_exprs, outer)?;
                let width = alias.as_ref().map_or(0, |alias| alias.columns.len());
                self.items_as_rows("unnest", lists, width, *with_ordinality, span)?.with_alias(alias.as_ref())
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.joined(table_with_joins, outer)?.with_alias(alias.as_ref())
            }
            TableFactor::Pivot { .. } | TableFactor::Unpivot { .. } => self.reshaped_table(table, outer),
            other => Err(unsupported(format!("`{other}`"))),
        }
    }

    fn table_by_name(&mut self, path: &[&Ident], span: Span) -> Result<Bound> {
        let name = path.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
        let is_path = path[0].quote_style == Some('\'');
        if !is_path && let Some(rows) = self.known_table(&name, span)? {
            return Ok(self.reference(&rows).called(&name));
        }
        if !is_path && !name.contains(['.', '/']) {
            let own = self
                .defined
                .iter()
                .map(|defined| &defined.name)
                .chain(self.text.bindings.tables.iter().map(|(name, _)| name));
            let all: Vec<_> = own.cloned().chain(self.catalog.names()).collect();
            return Err(unknown("table", &name, all.iter().map(String::as_str)));
        }
        let file = self.once(format!("'{name}'"), |binder| {
            let relation = binder.catalog.read(&name, None, &Options::new(), span)?;
            binder.scan(relation, span)
        })?;
        let stem = name.rsplit('/').next().and_then(|file| file.split('.').next());
        Ok(self.reference(&file).called(stem.unwrap_or_default()))
    }

    /// A `WITH` query hides a binding, which hides what the session has.
    fn known_table(&mut self, name: &str, span: Span) -> Result<Option<Bound>> {
        if let Some(defined) = named(name, &mut self.defined, |defined| &defined.name).pop() {
            defined.is_used = true;
            return Ok(Some(defined.rows.clone()));
        }
        let bindings = self.text.bindings.clone();
        if let Some((_, relation)) = named(name, &bindings.tables, |(own, _)| own).pop() {
            return self.scan(relation.clone(), span).map(Some);
        }
        let Some(name) = only_named(name, &self.catalog.names())?.cloned() else { return Ok(None) };
        let open = |binder: &mut Self| match binder.catalog.entry(&name) {
            Entry::Table(relation) => binder.scan(relation, span),
            Entry::View(view) => binder.view(&view, &name),
        };
        self.once(name.clone(), open).map(Some)
    }

    fn once(&mut self, key: String, open: impl FnOnce(&mut Self) -> Result<Bound>) -> Result<Bound> {
        if let Some(known) = self.opened.get(&key) {
            return Ok(known.clone());
        }
        let rows = open(self)?;
        self.opened.insert(key, rows.clone());
        Ok(rows)
    }

    fn view(&mut self, view: &View, name: &str) -> Result<Bound> {
        if self.views.len() >= MAX_VIEW_DEPTH || self.views.iter().any(|open| open == name) {
            fail!("the view `{name}` is made of itself, or of more than {MAX_VIEW_DEPTH} views within each other");
        }
        self.views.push(name.into());
        let text = std::mem::replace(&mut self.text, view.text.clone());
        let defined = std::mem::take(&mut self.defined);
        let rows = self.body(&view.body);
        self.text = text;
        self.defined = defined;
        self.views.pop();
        let rows = rows?.renamed(&view.columns)?.with_distinct_names();
        Ok(Bound { query: rows.query.shared(), ..rows })
    }

    fn scan(&mut self, relation: Relation, span: Span) -> Result<Bound> {
        let schema = self.catalog.schema(&relation, self.is_exact)?;
        let mut columns = Vec::new();
        let mut fields = Vec::new();
        for (position, field) in schema.record.columns().into_iter().enumerate() {
            let own = Column::new(&field.name, self.namer.fresh(&field.name));
            let value = match schema.record {
                Type::Row(..) if field.name != "*" => Expr::Record.named(&field.name),
                Type::Row(..) | Type::Tuple(_) => Expr::Record.at(position),
                _ => Expr::Record,
            };
            self.guessed.extend(schema.is_guessed.then(|| own.id.clone()));
            self.hints.insert(own.id.clone(), field.ty);
            fields.push((own.id.clone(), value));
            columns.push(own);
        }
        Ok(Bound { query: Query::new(Op::Table(relation, fields), [], span), columns })
    }

    fn table_function(
        &mut self,
        name: &ast::ObjectName,
        written: &[FunctionArg],
        is_numbered: bool,
        outer: Scope,
        span: Span,
    ) -> Result<Bound> {
        let name = name.to_string().to_lowercase();
        if let Some((_, format)) = READERS.iter().find(|(known, _)| *known == name) {
            refuse(&[("WITH ORDINALITY here", is_numbered)])?;
            return Ok(self.read(format, written, span)?.called(&name));
        }
        let arguments =
            written.iter().map(|argument| self.expr(unnamed(argument)?, outer)).collect::<Result<Vec<_>>>()?;
        let rows = match (name.as_str(), arguments.len()) {
            ("range" | "generate_series", _)
                if !is_numbered && let Some(source) = sequence(&arguments, name == "range") =>
            {
                let relation = Builder { name: &name, span, is_stream: false }.scan(source, Parallelism::Environment);
                self.scan(relation, span)?.renamed(std::slice::from_ref(&name))?
            }
            ("range" | "generate_series", 1..=3) => {
                let list = self.defined_call(&name, arguments, span)?;
                self.items_as_rows(&name, vec![list], 0, is_numbered, span)?
            }
            ("unnest", 1..) => self.items_as_rows(&name, arguments, 0, is_numbered, span)?,
            ("range" | "generate_series" | "unnest", count) => fail!("`{name}` does not take {count} argument(s)"),
            _ => {
                let known = READERS.iter().map(|(known, _)| *known).chain(["range", "generate_series", "unnest"]);
                return Err(unknown("table function", &name, known));
            }
        };
        Ok(rows.called(&name))
    }

    fn read(&mut self, format: &str, written: &[FunctionArg], span: Span) -> Result<Bound> {
        let mut constant = |expr: &ast::Expr| match expr {
            ast::Expr::Array(items) => {
                self.exprs(&items.elem, Scope::EMPTY).and_then(|items| constant_of(Expr::Tuple(items)))
            }
            other => constant_of(self.expr(other, Scope::EMPTY)?),
        };
        let [path, rest @ ..] = written else { fail!("this function needs a path") };
        let Value::Str(path) = constant(unnamed(path)?)? else {
            fail!("the path must be one text, which may be a folder or have `*`")
        };
        let mut options = Options::new();
        for option in rest {
            let (name, value) = match option {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => (name, value),
                _ if let ast::Expr::BinaryOp { left, op: BinaryOperator::Eq, right } = unnamed(option)?
                    && let ast::Expr::Identifier(name) = &**left =>
                {
                    (name, &**right)
                }
                _ => fail!("an option is written as `name = value`"),
            };
            options.push((name.value.to_lowercase(), constant(value)?));
        }
        let relation = self.catalog.read(&path, Some(format), &options, span)?;
        self.scan(relation, span)
    }

    /// Where the alias names more columns, as `width` tells, the one list's items are rows that are taken apart.
    fn items_as_rows(
        &mut self,
        name: &str,
        lists: Vec<Expr>,
        width: usize,
        is_numbered: bool,
        span: Span,
    ) -> Result<Bound> {
        let mut stage = Stage::new(Query::new(Op::OneRow, [], span));
        let lists = lists.iter().map(|list| self.settle(&mut stage, list, "FROM")).collect::<Result<_>>()?;
        let (query, mut items, position) = self.zipped(stage.query, lists, span)?;
        let width = width.saturating_sub(is_numbered.into());
        if items.len() == 1 && width > 1 {
            items = (0..width).map(|field| items[0].clone().at_or_null(field)).collect();
        }
        let number = is_numbered.then(|| ("ordinality".to_owned(), position + Expr::int(1)));
        Ok(self.project(query, items.into_iter().map(|item| (name.to_owned(), item)).chain(number)))
    }

    /// A row for each position in the longest of `lists`. Returns the item of each, and the position.
    pub fn zipped(&mut self, query: Query, lists: Vec<Expr>, span: Span) -> Result<(Query, Vec<Expr>, Expr)> {
        let lists = lists
            .into_iter()
            .map(|list| self.defined_call("items of", vec![list], span))
            .collect::<Result<Vec<_>>>()?;
        if let [only] = &lists[..] {
            let (query, item, position) = self.unnested(query, only.clone(), span);
            return Ok((query, vec![item], position));
        }
        let lengths =
            lists.iter().map(|list| self.defined_call("length", vec![list.clone()], span)).collect::<Result<_>>()?;
        let longest = self.reduced("greater of", None, lengths, span)?;
        let places = self.defined_call("generate_series", vec![Expr::int(1), longest], span)?;
        let (query, place, position) = self.unnested(query, places, span);
        let items = lists.into_iter().map(|list| self.defined_call("[]", vec![list, place.clone()], span));
        Ok((query, items.collect::<Result<_>>()?, position))
    }
}

fn constant_of(expr: Expr) -> Result<Value> {
    let all = |parts: Vec<Expr>| parts.into_iter().map(constant_of).collect::<Result<_>>();
    match expr {
        Expr::Literal(value) => Ok(value),
        Expr::Tuple(items) => all(items).map(Value::Array),
        Expr::Row(names, fields) => Ok(Value::Row(names, all(fields)?)),
        _ => fail!("a path and its options must be constants"),
    }
}

/// The source of the integers between constants, which needs no list of them.
fn sequence(arguments: &[Expr], excludes_last: bool) -> Option<Source> {
    let long = |argument: &Expr| if let Expr::Literal(Value::Int(number)) = argument { Some(*number) } else { None };
    let (first, last) = match arguments.iter().map(long).collect::<Option<Vec<_>>>()?[..] {
        [last] => (0, last),
        [first, last] | [first, last, 1] => (first, last),
        _ => return None,
    };
    Some(Source::Sequence(first, last.checked_sub(excludes_last.into())?))
}
