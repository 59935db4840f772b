//! `UNION`, `INTERSECT`, `EXCEPT` and `VALUES`.

use indexmap::IndexMap;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier};

use super::pending::Stage;
use super::query::sorted;
use super::scope::{Column, Scope, find};
use super::{Binder, Bound};
use crate::error::{Error, Result, Span};
use crate::plan::builder::Builder;
use crate::plan::query::{Op, Query, column, unchanged};
use crate::plan::{Aggregation, Expr};
use crate::sql::places::start_of_query;
use crate::sql::unsupported;
use crate::value::{Names, Value};

impl Bound {
    /// Its rows, with the ids that `model` has at the same positions.
    pub fn aligned_with(&self, model: &Bound) -> Result<Query> {
        if self.columns.len() != model.columns.len() {
            let counts = format!("{} and {}", model.columns.len(), self.columns.len());
            return Err(Error::new(format!("the two sides must have as many columns, but have {counts}")));
        }
        let values = self.columns.iter().map(|own| column(&own.id));
        Ok(self.query.clone().select(model.ids().into_iter().zip(values).collect()))
    }
}

impl Binder<'_> {
    pub fn set(&mut self, body: &SetExpr, outer: Scope) -> Result<Bound> {
        let span = self.span(start_of_query(body));
        self.nested(span, |binder| match body {
            SetExpr::Select(select) => Ok(sorted(binder.select(select, None, outer)?, 0, None, span)),
            SetExpr::Query(query) => binder.query(query, outer),
            SetExpr::Values(values) => binder.values(values, outer, span),
            SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, .. } => {
                let parts = parts_of_union(body, *set_quantifier).into_iter().map(|part| binder.set(part, outer));
                let mut parts = parts.collect::<Result<Vec<_>>>()?;
                if matches!(
                    set_quantifier,
                    SetQuantifier::ByName | SetQuantifier::AllByName | SetQuantifier::DistinctByName
                ) {
                    parts = binder.matched_by_name(parts)?;
                }
                binder.union(parts, !matches!(set_quantifier, SetQuantifier::All | SetQuantifier::AllByName), span)
            }
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let keeps_repeats = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    other => return Err(unsupported(format!("{op} {other}"))),
                };
                let sides = [binder.set(left, outer)?, binder.set(right, outer)?];
                binder.compare_sets(sides, *op == SetOperator::Intersect, keeps_repeats, span)
            }
            other => Err(unsupported(format!("`{other}`"))),
        })
    }

    pub fn union(&mut self, parts: Vec<Bound>, is_distinct: bool, span: Span) -> Result<Bound> {
        let inputs = parts.iter().map(|part| part.aligned_with(&parts[0])).collect::<Result<Vec<_>>>()?;
        let mut query = Query::new(Op::Union, inputs, span);
        if is_distinct {
            query = query.distinct(unchanged(&parts[0].ids()));
        }
        Ok(Bound { query, columns: parts[0].columns.clone() })
    }

    /// Each with all columns that any has, which are null where it lacks them.
    fn matched_by_name(&mut self, parts: Vec<Bound>) -> Result<Vec<Bound>> {
        let parts: Vec<_> = parts.into_iter().map(Bound::with_distinct_names).collect();
        let mut names = IndexMap::new();
        for own in parts.iter().flat_map(|part| &part.columns) {
            names.entry(own.name.to_lowercase()).or_insert(&own.name);
        }
        let matched = parts.iter().map(|part| {
            let value = |name: &&String| {
                Ok((name.to_string(), find(name, &part.columns)?.map_or(Expr::NULL, |own| column(&own.id))))
            };
            let values = names.values().map(value).collect::<Result<Vec<_>>>()?;
            Ok(self.project(part.query.clone(), values))
        });
        matched.collect()
    }

    /// Counts each row on both sides, and gives it as often as it is due.
    fn compare_sets(&mut self, sides: [Bound; 2], intersects: bool, keeps_repeats: bool, span: Span) -> Result<Bound> {
        let [is_left, in_left, in_right, item, position] =
            ["left", "left", "right", "item", "position"].map(|hint| self.namer.fresh(hint));
        let tagged = |port: usize| {
            Ok::<_, Error>(sides[port].aligned_with(&sides[0])?.extend([(is_left.clone(), Expr::flag(port == 0))]))
        };
        let both = Query::new(Op::Union, [tagged(0)?, tagged(1)?], span);
        let tests = [column(&is_left), Expr::call("!", [column(&is_left)])];
        let counts =
            [in_left.clone(), in_right.clone()].into_iter().zip(tests.map(|test| Aggregation::new("count_if", [test])));
        let counted = both.then(Op::Aggregate { keys: unchanged(&sides[0].ids()), values: counts.collect() }, span);
        let mut counts = [in_left, in_right].map(|id| column(&id));
        if !keeps_repeats {
            counts = counts.map(|count| Expr::call("min", [count, Expr::int(1)]));
        }
        let [left, right] = counts;
        let due = if intersects { Expr::call("min", [left, right]) } else { left - right };
        let query = match keeps_repeats {
            true => counted.then(
                Op::Unnest { list: Expr::call("sequence", [Expr::int(1), due, Expr::int(1)]), item, position },
                span,
            ),
            false => counted.filter(vec![Expr::compare(">", due, Expr::int(0), span)]),
        };
        let [Bound { columns, .. }, _] = sides;
        Ok(Bound { query, columns })
    }

    fn values(&mut self, values: &ast::Values, outer: Scope, span: Span) -> Result<Bound> {
        let rows = values.rows.iter().map(|row| self.exprs(&row.content, outer)).collect::<Result<Vec<_>>>()?;
        if let Some(uneven) = rows.iter().position(|row| row.len() != rows[0].len()) {
            let error = Error::new(format!(
                "this row has {} value(s), and the first has {}",
                rows[uneven].len(),
                rows[0].len()
            ));
            return Err(error.at(self.span(values.rows[uneven].opening_token.0.span.start)));
        }
        self.table_of(rows, span)
    }

    /// The rows must be as long as each other.
    pub fn table_of(&mut self, rows: Vec<Vec<Expr>>, span: Span) -> Result<Bound> {
        let names: Names = (0..rows[0].len()).map(|position| format!("col{position}")).collect();
        let constant = |value: &Expr| if let Expr::Literal(value) = value { Some(value.clone()) } else { None };
        let as_record =
            |row: &Vec<Expr>| Some(Value::Row(names.clone(), row.iter().map(constant).collect::<Option<_>>()?));
        if let Some(records) = rows.iter().map(as_record).collect() {
            let relation = Builder { name: "values", span, is_stream: false }.values(records);
            let columns: Vec<_> = names.iter().map(|name| Column::new(name, self.namer.fresh(name))).collect();
            let fields = columns.iter().map(|own| (own.id.clone(), Expr::Record.named(&own.name).common()));
            return Ok(Bound { query: Query::new(Op::Table(relation, fields.collect()), [], span), columns });
        }
        let mut stage = Stage::new(Query::new(Op::OneRow, [], span));
        let all = self.settle(&mut stage, &Expr::Tuple(rows.into_iter().map(Expr::Tuple).collect()), "VALUES")?;
        let (query, row, _) = self.unnested(stage.query, all, span);
        let values = names.iter().cloned().zip((0..).map(|position| row.clone().at(position).common()));
        Ok(self.project(query, values))
    }

    /// A row for each item of `list`. Returns the item and its position too.
    pub fn unnested(&self, query: Query, list: Expr, span: Span) -> (Query, Expr, Expr) {
        let [item, position] = ["item", "position"].map(|hint| self.namer.fresh(hint));
        let [of_item, of_position] = [&item, &position].map(|id| column(id));
        (query.then(Op::Unnest { list, item, position }, span), of_item, of_position)
    }
}

/// A long chain of unions of one kind is one step.
fn parts_of_union(mut body: &SetExpr, kind: SetQuantifier) -> Vec<&SetExpr> {
    let mut parts = Vec::new();
    while let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = body
        && *set_quantifier == kind
    {
        parts.push(&**right);
        body = left;
    }
    parts.push(body);
    parts.reverse();
    parts
}
