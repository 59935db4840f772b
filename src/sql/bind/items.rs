//! The list after `SELECT`.

use sqlparser::ast::{self, ExcludeSelectItem, Ident, RenameSelectItem, SelectItem, SelectItemQualifiedWildcardKind};

use super::Binder;
use super::scope::{Alias, Scope};
use crate::error::{Cause, Error, Result, Span};
use crate::plan::query::{column, id_of};
use crate::plan::{Expr, Field};
use crate::sql::{named, refuse, unknown, unsupported};
use crate::value::Type;

/// An expression, with what it would be called as a column, and where it is written.
#[derive(Clone)]
pub struct Item {
    pub name: String,
    pub value: Expr,
    pub span: Span,
}

pub fn parts(name: &ast::ObjectName) -> Result<Vec<&Ident>> {
    name.0.iter().map(|part| part.as_ident().ok_or_else(|| unsupported(format!("`{name}`")))).collect()
}

impl Binder<'_> {
    /// Returns the aliases too. Each item sees those before it.
    pub fn items(&mut self, select: &ast::Select, scope: Scope) -> Result<(Vec<Item>, Vec<Alias>)> {
        let mut items = Vec::new();
        let mut aliases = Vec::new();
        if select.projection.is_empty() {
            items = self.all_columns(scope, None, Span::NONE)?;
        }
        for written in &select.projection {
            let scope = Scope { aliases: &aliases, ..scope };
            match written {
                SelectItem::UnnamedExpr(expr) => {
                    let item = self.item(expr, scope)?;
                    items.push(Item { name: default_name(expr, &item.value, scope), ..item });
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let item = Item { name: alias.value.clone(), ..self.item(expr, scope)? };
                    aliases.push((item.name.clone(), item.value.clone()));
                    items.push(item);
                }
                SelectItem::Wildcard(options) => items.extend(self.wildcard(None, options, scope)?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                    items.extend(self.wildcard(Some(name), options, scope)?);
                }
                other => return Err(unsupported(format!("`{other}`"))),
            }
        }
        if items.is_empty() {
            return Err(Error::new("this SELECT has no columns"));
        }
        Ok((items, aliases))
    }

    pub fn item(&mut self, expr: &ast::Expr, scope: Scope) -> Result<Item> {
        Ok(Item { name: "key".into(), value: self.expr(expr, scope)?, span: self.span_of(expr) })
    }

    /// Of all tables, of one, or of a column that holds rows.
    fn all_columns(&mut self, scope: Scope, of: Option<&ast::ObjectName>, span: Span) -> Result<Vec<Item>> {
        let path = of.map(parts).transpose()?.unwrap_or_default();
        let columns: Vec<_> = match &path[..] {
            [] => scope.visible().cloned().collect(),
            [table] if !scope.of_table(&table.value).is_empty() => {
                scope.of_table(&table.value).into_iter().cloned().collect()
            }
            _ => return self.all_fields(&path, scope, span),
        };
        self.note_taken_whole(&columns);
        Ok(columns.into_iter().map(|own| Item { value: column(&own.id), name: own.name, span }).collect())
    }

    fn all_fields(&mut self, path: &[&Ident], scope: Scope, span: Span) -> Result<Vec<Item>> {
        let row = self.named_value(path, scope).ok();
        let Some((Type::Row(names, _), row)) = row.and_then(|row| Some((self.hint(&row)?, row))) else {
            return Err(unknown("table", &path[0].value, scope.tables()).because(Cause::NoField));
        };
        self.takes_guessed_whole = true;
        let field = |name: &String| Expr::FieldOrNull(row.clone().into(), Field::Name(name.clone()));
        Ok(names.iter().map(|name| Item { name: name.clone(), value: field(name), span }).collect())
    }

    fn wildcard(
        &mut self,
        of: Option<&ast::ObjectName>,
        options: &ast::WildcardAdditionalOptions,
        scope: Scope,
    ) -> Result<Vec<Item>> {
        let span = self.span(options.wildcard_token.0.span.start);
        refuse(&[("ILIKE after `*`", options.opt_ilike.is_some()), ("an alias of `*`", options.opt_alias.is_some())])?;
        let mut items = self.all_columns(scope, of, span).map_err(|error| error.at(span))?;
        for path in excluded(options)? {
            let positions = match &path[..] {
                [name] => self.positions(name, &items)?,
                _ => {
                    let value = self.named_value(&path, scope)?;
                    items.iter().position(|item| item.value == value).into_iter().collect()
                }
            };
            positions.into_iter().rev().for_each(|position| drop(items.remove(position)));
        }
        for replaced in options.opt_replace.iter().flat_map(|replace| &replace.items) {
            let value = self.expr(&replaced.expr, scope)?;
            self.positions(&replaced.column_name, &items)?.into_iter().for_each(|at| items[at].value = value.clone());
        }
        let renamed = match &options.opt_rename {
            Some(RenameSelectItem::Single(one)) => std::slice::from_ref(one),
            Some(RenameSelectItem::Multiple(all)) => all,
            None => &[],
        };
        let positions = renamed.iter().map(|own| self.positions(&own.ident, &items)).collect::<Result<Vec<_>>>()?;
        for (own, positions) in renamed.iter().zip(positions) {
            positions.into_iter().for_each(|at| items[at].name.clone_from(&own.alias.value));
        }
        Ok(items)
    }

    /// Of the items that have this name, in ascending order.
    fn positions(&self, name: &Ident, items: &[Item]) -> Result<Vec<usize>> {
        let found = named(&name.value, items.iter().enumerate(), |(_, item)| &item.name);
        if found.is_empty() {
            let error = unknown("column", &name.value, items.iter().map(|item| item.name.as_str()));
            return Err(error.because(Cause::NoField).at(self.span(name.span.start)));
        }
        Ok(found.into_iter().map(|(position, _)| position).collect())
    }
}

fn excluded(options: &ast::WildcardAdditionalOptions) -> Result<Vec<Vec<&Ident>>> {
    let names = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(one)) => std::slice::from_ref(one),
        Some(ExcludeSelectItem::Multiple(all)) => all,
        None => &[],
    };
    let excepted =
        options.opt_except.iter().flat_map(|own| [&own.first_element].into_iter().chain(&own.additional_elements));
    names.iter().map(parts).chain(excepted.map(|name| Ok(vec![name]))).collect()
}

/// A column or field keeps its name as its table spells it. Anything else is called by its text.
pub fn default_name(written: &ast::Expr, value: &Expr, scope: Scope) -> String {
    let own_column = id_of(value).and_then(|id| scope.columns.iter().find(|own| own.id == *id));
    match (written, value) {
        (ast::Expr::Nested(inner), _) => default_name(inner, value, scope),
        (ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_), _) if let Some(own) = own_column => {
            own.name.clone()
        }
        (_, Expr::FieldOrNull(_, Field::Name(name))) => name.clone(),
        (ast::Expr::Identifier(name), _) => name.value.clone(),
        (ast::Expr::CompoundIdentifier(path), _) => path[path.len() - 1].value.clone(),
        _ => written.to_string(),
    }
}
