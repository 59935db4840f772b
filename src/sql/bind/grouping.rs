//! `GROUP BY`, with its sets, and the rewriting of what follows in terms of keys and aggregates.

use sqlparser::ast::{self, GroupByExpr};

use super::Binder;
use super::items::Item;
use super::pending::{AggregateCall, Pending, Stage};
use super::scope::Scope;
use super::select::Results;
use crate::error::{Error, Result, Span};
use crate::plan::logic::AND;
use crate::plan::query::{Id, Op, Query, SortKeys, column, id_of, ids_in};
use crate::plan::{Expr, JoinKind};
use crate::sql::{named, refuse};

const MAX_SETS: usize = 4096;

/// The keys of each grouping set.
pub type Sets = Vec<Vec<Expr>>;

/// What the groups' rows hold.
struct Groups<'a> {
    /// A key that is a column keeps its id, by which subqueries know it.
    keys: Vec<(Id, Expr)>,
    /// The markers of aggregates and of `GROUPING`.
    values: Vec<(Id, Expr)>,
    /// What is grouped.
    rows: Query,
    scope: Scope<'a>,
}

impl Binder<'_> {
    pub fn grouping_sets(&mut self, clause: &GroupByExpr, items: &[Item], scope: Scope) -> Result<Option<Sets>> {
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = clause;
        refuse(&[("WITH after GROUP BY", !modifiers.is_empty())])?;
        let GroupByExpr::Expressions(elements, _) = clause else {
            let is_late = |pending: &Pending| pending.needs_groups() || matches!(pending, Pending::Window(_));
            let keys = items
                .iter()
                .map(|item| &item.value)
                .filter(|value| !value.is_literal() && !self.has_marker(value, &is_late));
            return Ok(Some(vec![keys.cloned().collect()]));
        };
        let mut sets = vec![Vec::new()];
        for element in elements {
            let own = self.sets_of(element, items, scope)?;
            check_set_count(sets.len() * own.len())?;
            sets = sets.iter().flat_map(|before| own.iter().map(move |more| [&before[..], more].concat())).collect();
        }
        Ok((!elements.is_empty()).then_some(sets))
    }

    fn sets_of(&mut self, element: &ast::Expr, items: &[Item], scope: Scope) -> Result<Sets> {
        let mut keys = |written: &[ast::Expr]| -> Result<Vec<_>> {
            written.iter().map(|key| Ok(self.position_or_expr(key, items, scope)?.value)).collect()
        };
        let mut each = |parts: &[Vec<ast::Expr>]| parts.iter().map(|part| keys(part)).collect::<Result<Sets>>();
        Ok(match element {
            ast::Expr::GroupingSets(sets) => each(sets)?,
            ast::Expr::Rollup(parts) => {
                let parts = each(parts)?;
                (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect()
            }
            ast::Expr::Cube(parts) => {
                check_set_count(2_usize.saturating_pow(parts.len() as u32))?;
                let with_and_without = |sets: Sets, part: &Vec<Expr>| {
                    sets.iter().map(|set| [part, &set[..]].concat()).chain(sets.clone()).collect()
                };
                each(parts)?.iter().rfold(vec![Vec::new()], with_and_without)
            }
            ast::Expr::Tuple(parts) => vec![keys(parts)?],
            other => vec![keys(std::slice::from_ref(other))?],
        })
    }

    /// Gives the groups' rows, and says `results` in their columns.
    pub fn group(
        &mut self,
        mut stage: Stage,
        sets: Sets,
        results: &mut Results,
        scope: Scope,
        span: Span,
    ) -> Result<Stage> {
        let mut groups = Groups { keys: Vec::new(), values: Vec::new(), rows: stage.query.clone(), scope };
        for key in sets.iter().flatten() {
            if groups.keys.iter().all(|(_, known)| known != key) {
                let own_id = id_of(key).filter(|id| stage.query.has_column(id));
                groups.keys.push((own_id.cloned().unwrap_or_else(|| self.namer.fresh("key")), key.clone()));
            }
        }
        for item in results.all_mut() {
            // A constant within an expression is no key, but a whole column that is one must be null in a total.
            if let Some((id, _)) = groups.keys.iter().find(|(_, key)| *key == item.value) {
                item.value = column(id);
                continue;
            }
            self.in_terms_of(&mut groups, &mut item.value).map_err(|error| error.at(item.span))?;
        }
        let mut keys = groups.keys.clone();
        for (_, key) in &mut keys {
            self.settle_in_place(&mut stage, key, "GROUP BY")?;
        }
        let calls = self.aggregate_calls(&mut stage, &groups)?;
        let rows = if sets.len() > 1 { stage.query.shared() } else { stage.query };
        let mut parts = Vec::new();
        for set in &sets {
            let own_keys = keys.iter().zip(&groups.keys).filter(|(_, (_, written))| set.contains(written));
            let grouped = self.aggregated(rows.clone(), own_keys.map(|(key, _)| key.clone()).collect(), &calls, span);
            parts.push(grouped.select(self.columns_of_set(set, &groups)));
        }
        Ok(Stage::new(if parts.len() == 1 { parts.remove(0) } else { Query::new(Op::Union, parts, span) }))
    }

    fn aggregate_calls(&mut self, stage: &mut Stage, groups: &Groups) -> Result<Vec<(Id, AggregateCall)>> {
        let mut calls = Vec::new();
        for (id, marker) in &groups.values {
            let Some(mut pending @ Pending::Aggregate(_)) = self.opened(marker) else { continue };
            for operand in pending.exprs_mut() {
                self.settle_in_place(stage, operand, "an aggregate")?;
            }
            let Pending::Aggregate(call) = pending else { continue };
            let mut read = call.aggregation.of.iter().flat_map(ids_in).peekable();
            if read.peek().is_some() && !read.any(|id| stage.query.has_column(id)) {
                let error = Error::new("this aggregate uses only the columns of a query around it");
                return Err(error.at(marker.span()).note("give it a name there, in a subquery or with WITH"));
            }
            drop(read);
            calls.push((id.clone(), call));
        }
        Ok(calls)
    }

    /// A key that is not in the set is null, and `GROUPING` has a 1 for it.
    fn columns_of_set(&self, set: &[Expr], groups: &Groups) -> Vec<(Id, Expr)> {
        let keys =
            groups.keys.iter().map(|(id, key)| (id.clone(), if set.contains(key) { column(id) } else { Expr::NULL }));
        let values = groups.values.iter().map(|(id, marker)| match self.opened(marker) {
            Some(Pending::Grouping(keys)) => {
                (id.clone(), Expr::int(keys.iter().fold(0, |bits, key| bits << 1 | i64::from(!set.contains(key)))))
            }
            _ => (id.clone(), column(id)),
        });
        keys.chain(values).collect()
    }

    fn in_terms_of(&self, groups: &mut Groups, expr: &mut Expr) -> Result<()> {
        let known = groups.keys.iter().chain(&groups.values).find(|(_, known)| known == expr && !known.is_literal());
        if let Some((id, _)) = known {
            *expr = column(id);
            return Ok(());
        }
        let is_key = |operand: &Expr| groups.keys.iter().any(|(_, key)| key == operand);
        match self.marked(expr) {
            Some(Pending::Grouping(_)) if !expr.operands().iter().all(is_key) => {
                return Err(Error::new("GROUPING takes the keys of GROUP BY").at(expr.span()));
            }
            Some(pending) if pending.needs_groups() => {
                let Expr::Routine(routine, _) = &*expr else { unreachable!("a marker is a routine") };
                let id = self.namer.fresh(&routine.name);
                groups.values.push((id.clone(), std::mem::replace(expr, column(&id))));
                return Ok(());
            }
            Some(Pending::Varying(id, _)) if groups.rows.has_column(id) => return Err(not_grouped("random()")),
            Some(Pending::Subquery(subquery, _)) => {
                let mut used = groups.scope.columns.iter().filter(|own| subquery.query.outer.contains(&own.id));
                if let Some(loose) = used.find(|own| !is_key(&column(&own.id))) {
                    return Err(not_grouped(&loose.name).at(expr.span()));
                }
            }
            _ => {}
        }
        let Some(loose) = id_of(expr).and_then(|id| groups.scope.columns.iter().find(|own| own.id == *id)) else {
            return expr.operands_mut().iter_mut().try_for_each(|operand| self.in_terms_of(groups, operand));
        };
        // As in `sum(gold) AS gold … HAVING gold > 9`, where the column itself could not be meant.
        let Some((_, alias)) = named(&loose.name, groups.scope.aliases, |(name, _)| name).pop() else {
            return Err(not_grouped(&loose.name));
        };
        expr.clone_from(alias);
        let aliases = std::mem::take(&mut groups.scope.aliases);
        let outcome = self.in_terms_of(groups, expr);
        groups.scope.aliases = aliases;
        outcome
    }

    /// Aggregates that want their rows in different orders are computed apart, and joined.
    fn aggregated(&self, rows: Query, keys: Vec<(Id, Expr)>, calls: &[(Id, AggregateCall)], span: Span) -> Query {
        let mut orders = Vec::<&SortKeys>::new();
        for (_, call) in calls.iter().filter(|(_, call)| !call.order.is_empty()) {
            if !orders.contains(&&call.order) {
                orders.push(&call.order);
            }
        }
        let [_, others @ ..] = &orders[..] else { return self.in_one_order(rows, keys, calls.to_vec(), span) };
        let rows = if others.is_empty() { rows } else { rows.shared() };
        let calls_where =
            |test: &dyn Fn(&SortKeys) -> bool| calls.iter().filter(|(_, call)| test(&call.order)).cloned().collect();
        let mut all = self.in_one_order(rows.clone(), keys.clone(), calls_where(&|own| !others.contains(&own)), span);
        for order in others {
            let own_keys: Vec<_> = keys.iter().map(|(_, key)| (self.namer.fresh("key"), key.clone())).collect();
            let terms = keys.iter().zip(&own_keys).map(|((a, _), (b, _))| column(a).same_as(column(b))).collect();
            let more = self.in_one_order(rows.clone(), own_keys, calls_where(&|own| own == *order), span);
            all = all.join(JoinKind::Inner, more, terms, span);
        }
        all
    }

    fn in_one_order(
        &self,
        rows: Query,
        keys: Vec<(Id, Expr)>,
        mut calls: Vec<(Id, AggregateCall)>,
        span: Span,
    ) -> Query {
        let mut stage = Stage::new(rows);
        for (_, call) in calls.iter_mut().filter(|(_, call)| call.is_distinct) {
            let aggregation = &mut call.aggregation;
            let guarded = |value: &Expr| match &aggregation.condition {
                Some(condition) => Expr::if_else(condition.holds(), value.clone(), Expr::NULL),
                None => value.clone(),
            };
            let own = aggregation.of.iter().map(guarded).chain(aggregation.condition.clone());
            let partition = keys.iter().map(|(_, key)| key.clone()).chain(own).collect();
            let is_first = self.first_of_each(&mut stage, partition, call.order.clone(), span);
            aggregation.condition =
                Some(Expr::connect(AND, aggregation.condition.take().into_iter().chain([is_first])));
        }
        if let Some((_, ordered)) = calls.iter().find(|(_, call)| !call.order.is_empty()) {
            stage.change(|query| query.then(Op::Sort(ordered.order.clone()), span));
        }
        let values = calls.into_iter().map(|(id, call)| (id, call.aggregation)).collect();
        stage.query.then(Op::Aggregate { keys, values }, span)
    }
}

fn not_grouped(name: &str) -> Error {
    let error = Error::new(format!("`{name}` is neither a key of the groups nor within an aggregate"));
    error.note("add it to GROUP BY, or use GROUP BY ALL or `any_value`")
}

fn check_set_count(count: usize) -> Result<()> {
    if count > MAX_SETS { Err(Error::new(format!("there may be at most {MAX_SETS} grouping sets"))) } else { Ok(()) }
}
