//! What the names in an expression can mean.

use sqlparser::ast::{Ident, NamedWindowDefinition};

use crate::error::{Cause, Error, Result};
use crate::plan::Expr;
use crate::plan::query::{Id, column};
use crate::sql::{named, unknown};

/// A name that `AS` has given, and what it stands for.
pub type Alias = (String, Expr);

#[derive(Clone)]
pub struct Column {
    pub table: Option<String>,
    pub name: String,
    pub id: Id,
    /// Whether `USING` has merged it with another, so that only its table's name reaches it.
    pub is_merged: bool,
}

impl Column {
    pub fn new(name: &str, id: Id) -> Column {
        Column { table: None, name: name.into(), id, is_merged: false }
    }

    fn full_name(&self) -> String {
        self.table.as_ref().map_or(self.name.clone(), |table| format!("{table}.{}", self.name))
    }
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub columns: &'a [Column],
    /// A column of this name hides one, even in a query around it.
    pub aliases: &'a [Alias],
    pub windows: &'a [NamedWindowDefinition],
    pub outer: Option<&'a Scope<'a>>,
    /// Whether a join can be added for an expression here.
    pub takes_subqueries: bool,
}

/// The one of `columns` that has this name.
pub fn find<'a>(name: &str, columns: impl IntoIterator<Item = &'a Column>) -> Result<Option<&'a Column>> {
    match named(name, columns, |column| &column.name)[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [a, b, ..] => {
            let error = Error::new(format!("`{name}` could be `{}` or `{}`", a.full_name(), b.full_name()));
            Err(error.note("name its table, or spell it exactly"))
        }
    }
}

pub fn no_column<'a>(name: &str, columns: impl IntoIterator<Item = &'a Column>) -> Error {
    unknown("column", name, columns.into_iter().map(|column| column.name.as_str())).because(Cause::NoField)
}

impl<'a> Scope<'a> {
    pub const EMPTY: Scope<'static> =
        Scope { columns: &[], aliases: &[], windows: &[], outer: None, takes_subqueries: true };

    /// That of a query within this one.
    pub fn around(&'a self, columns: &'a [Column]) -> Scope<'a> {
        Scope { columns, outer: Some(self), ..Scope::EMPTY }
    }

    pub fn visible(self) -> impl Iterator<Item = &'a Column> {
        self.columns.iter().filter(|column| !column.is_merged)
    }

    pub fn of_table(self, table: &str) -> Vec<&'a Column> {
        named(table, self.columns, |column| column.table.as_deref().unwrap_or_default())
    }

    pub fn tables(self) -> Vec<&'a str> {
        let mut tables: Vec<_> =
            self.levels().flat_map(|level| level.columns).filter_map(|own| own.table.as_deref()).collect();
        tables.dedup();
        tables
    }

    /// The innermost first.
    fn levels(self) -> impl Iterator<Item = Scope<'a>> {
        std::iter::successors(Some(self), |level| level.outer.copied())
    }

    /// The value that the first one or two of `path` name, and the rest, which name its fields.
    pub fn resolve<'p>(self, path: &'p [&'p Ident]) -> Result<(Expr, &'p [&'p Ident])> {
        let first = &path[0].value;
        for level in self.levels() {
            if let Some(second) = path.get(1)
                && let Some(found) = find(&second.value, level.of_table(first))?
            {
                return Ok((column(&found.id), &path[2..]));
            }
            if let Some(found) = find(first, level.visible())? {
                return Ok((column(&found.id), &path[1..]));
            }
        }
        match self.levels().find_map(|level| named(first, level.aliases, |(name, _)| name).pop()) {
            Some((_, value)) => Ok((value.clone(), &path[1..])),
            None => Err(self.missing(path)),
        }
    }

    fn missing(self, path: &[&Ident]) -> Error {
        let first = path[0];
        let Some(second) = path.get(1) else {
            let error = no_column(&first.value, self.levels().flat_map(Scope::visible));
            return if first.quote_style == Some('"') {
                error.note("a text is written in single quotes")
            } else {
                error
            };
        };
        match self.levels().map(|level| level.of_table(&first.value)).find(|columns| !columns.is_empty()) {
            Some(columns) => no_column(&second.value, columns),
            None => unknown("table", &first.value, self.tables()).because(Cause::NoField),
        }
    }
}
