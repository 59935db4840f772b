//! One `SELECT`, clause by clause: `FROM`, `WHERE`, groups, `HAVING`, windows, `QUALIFY`, the results and `DISTINCT`.

use sqlparser::ast::{self, Distinct};

use super::items::Item;
use super::pending::{Pending, Stage};
use super::query::{Direction, Unsorted};
use super::scope::Scope;
use super::{Binder, Bound};
use crate::error::{Error, Result, Span};
use crate::plan::query::{Op, SortKeys, column, ids_in, unchanged};
use crate::plan::{Analytic, Expr};
use crate::sql::refuse;

/// The expressions that are computed after the groups.
pub struct Results {
    pub items: Vec<Item>,
    pub having: Option<Item>,
    qualify: Option<Item>,
    distinct_on: Vec<Item>,
    order: Vec<(Item, Direction)>,
}

impl Results {
    pub fn of(items: Vec<Item>) -> Results {
        Results { items, having: None, qualify: None, distinct_on: Vec::new(), order: Vec::new() }
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Item> {
        let keys = self.order.iter_mut().map(|(key, _)| key);
        self.items.iter_mut().chain(&mut self.having).chain(&mut self.qualify).chain(&mut self.distinct_on).chain(keys)
    }

    /// Puts what the stage has made of its markers in their places.
    pub fn take_over(&mut self, stage: &Stage) {
        for item in self.all_mut() {
            item.value = item.value.replaced(&|part| stage.result_of(part));
        }
    }
}

fn refuse_other_clauses(select: &ast::Select) -> Result<()> {
    refuse(&[
        ("a modifier of SELECT", select.select_modifiers.is_some() || select.value_table_mode.is_some()),
        ("TOP", select.top.is_some()),
        ("EXCLUDE without `*`", select.exclude.is_some()),
        ("SELECT INTO", select.into.is_some()),
        ("LATERAL VIEW", !select.lateral_views.is_empty()),
        ("PREWHERE", select.prewhere.is_some()),
        ("CONNECT BY", !select.connect_by.is_empty()),
        ("CLUSTER BY", !select.cluster_by.is_empty()),
        ("DISTRIBUTE BY", !select.distribute_by.is_empty()),
        ("SORT BY", !select.sort_by.is_empty()),
    ])
}

impl Binder<'_> {
    pub fn select(&mut self, select: &ast::Select, order_by: Option<&ast::OrderBy>, outer: Scope) -> Result<Unsorted> {
        refuse_other_clauses(select)?;
        let span = self.span(select.select_token.0.span.start);
        let from = self.from(&select.from, outer, span)?;
        let scope = Scope { windows: &select.named_window, ..outer.around(&from.columns) };
        let (items, aliases) = self.items(select, scope)?;
        let scope = Scope { aliases: &aliases, ..scope };
        let mut stage = Stage::new(from.query.clone());
        if let Some(condition) = &select.selection {
            let condition = self.expr(condition, scope)?;
            self.filter(&mut stage, condition, "WHERE")?;
        }
        let mut results = self.results(select, order_by, items, scope)?;
        let mut sets = self.grouping_sets(&select.group_by, &results.items, scope)?;
        if results.having.is_some()
            || results.all_mut().any(|item| self.has_marker(&item.value, &Pending::needs_groups))
        {
            sets.get_or_insert_with(|| vec![Vec::new()]);
        }
        if let Some(sets) = sets {
            stage = self.group(stage, sets, &mut results, scope, span)?;
        }
        if let Some(having) = results.having.take() {
            self.filter(&mut stage, having.value, "HAVING")?;
        }
        self.add_windows(&mut stage, &mut results)?;
        if let Some(qualify) = results.qualify.take() {
            self.filter(&mut stage, qualify.value, "QUALIFY")?;
        }
        self.add_unnests(&mut stage, &mut results, span)?;
        self.finish(stage, results, matches!(select.distinct, Some(Distinct::Distinct)), span)
    }

    fn results(
        &mut self,
        select: &ast::Select,
        order_by: Option<&ast::OrderBy>,
        items: Vec<Item>,
        scope: Scope,
    ) -> Result<Results> {
        let mut condition = |clause: &Option<ast::Expr>| clause.as_ref().map(|own| self.item(own, scope)).transpose();
        let having = condition(&select.having)?;
        let qualify = condition(&select.qualify)?;
        let on = if let Some(Distinct::On(keys)) = &select.distinct { &keys[..] } else { &[] };
        let distinct_on = on.iter().map(|key| self.result_or_expr(key, &items, scope)).collect::<Result<_>>()?;
        let order = self.order_by(order_by, &items, scope)?;
        Ok(Results { items, having, qualify, distinct_on, order })
    }

    /// Several lists are unnested side by side, and the shorter ones end in nulls.
    fn add_unnests(&mut self, stage: &mut Stage, results: &mut Results, span: Span) -> Result<()> {
        let mut markers = Vec::new();
        for item in results.all_mut() {
            self.find_innermost(&item.value, &|pending| matches!(pending, Pending::Unnest(_)), &mut markers);
        }
        let lists = markers.iter().map(|marker| self.settle(stage, &marker.operands()[0], "UNNEST"));
        let lists = lists.collect::<Result<Vec<_>>>()?;
        if lists.is_empty() {
            return Ok(());
        }
        let (query, items, _) = self.zipped(stage.query.clone(), lists, span)?;
        stage.query = query;
        stage.done.extend(markers.into_iter().zip(items));
        results.take_over(stage);
        self.add_unnests(stage, results, span)
    }

    pub fn finish(
        &mut self,
        mut stage: Stage,
        mut results: Results,
        is_distinct: bool,
        span: Span,
    ) -> Result<Unsorted> {
        for item in results.all_mut() {
            self.settle_in_place(&mut stage, &mut item.value, "SELECT")?;
        }
        let Results { items, distinct_on, order, .. } = results;
        let order: SortKeys = order.into_iter().flat_map(|(key, direction)| direction.keys(key.value)).collect();
        if !distinct_on.is_empty() {
            let keys = distinct_on.into_iter().map(|key| key.value).collect();
            let is_first = self.first_of_each(&mut stage, keys, order.clone(), span);
            stage.change(|query| query.filter(vec![is_first]));
        }
        let columns: Vec<_> = items.iter().map(|item| self.column_for(&item.name, &item.value)).collect();
        let mut values: Vec<_> = columns.iter().zip(items).map(|(own, item)| (own.id.clone(), item.value)).collect();
        let by_results = |key: &Expr| {
            key.replaced(&|part| Some(column(&values.iter().find(|(_, own)| own == part && !own.is_literal())?.0)))
        };
        let mut order: SortKeys = order.iter().map(|(key, descends)| (by_results(key), *descends)).collect();
        let is_hidden = |id: &&String| stage.query.has_column(id);
        let hidden: crate::plan::query::Ids =
            order.iter().flat_map(|(key, _)| ids_in(key)).filter(is_hidden).cloned().collect();
        if is_distinct && !hidden.is_empty() {
            return Err(Error::new("with DISTINCT, ORDER BY can use only the result's columns").at(span));
        }
        order.retain(|(key, _)| !key.is_literal());
        values.extend(unchanged(&hidden));
        let query = if is_distinct { stage.query.distinct(values) } else { stage.query.select(values) };
        Ok(Unsorted { rows: Bound { query, columns }, order })
    }

    /// Whether a row is the first, in this order, of those with its keys.
    pub fn first_of_each(&self, stage: &mut Stage, partition: Vec<Expr>, order: SortKeys, span: Span) -> Expr {
        let number = self.namer.fresh("row_number");
        let columns = vec![(number.clone(), Analytic::RowNumber)];
        stage.change(|query| query.then(Op::Window { partition, order, columns }, span));
        Expr::compare("=", column(&number), Expr::int(1), span)
    }
}
