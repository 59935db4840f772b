//! From a query to a relation.
//!
//! A step that only picks or computes columns adds no operator. Its columns stay expressions over the records at hand until
//! a later step needs them, so that filters, joins and aggregates meet the scans' own columns, and what nothing uses is
//! never computed.

use foldhash::HashMap;

use super::{Id, Ids, Op, Query, SortKeys, Step, ids_in, substituted};
use crate::error::{Result, Span};
use crate::plan::builder::{Builder, Groups, Loop, Relation};
use crate::plan::{Aggregation, Expr, Fold, JoinKind, Order, Over, Projection, Shape, port};
use crate::value::Value;

/// A larger column is computed at once, since each use would copy it.
const MAX_LAZY_SIZE: usize = 100;

/// Some of a query's columns, as expressions over a record.
#[derive(Clone, Default)]
pub(super) struct Columns(pub HashMap<Id, Expr>);

impl Columns {
    pub fn resolve(&self, expr: &Expr) -> Expr {
        substituted(expr, &|id| self.0.get(id).cloned())
    }

    pub fn resolve_all(&self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.resolve(expr)).collect()
    }

    /// The same columns, where their record is this part of a larger one.
    pub fn within(&self, part: &Expr) -> Columns {
        Columns(self.0.iter().map(|(id, expr)| (id.clone(), expr.through(part))).collect())
    }

    /// Those of `definitions` that are `needed`.
    pub fn define(&self, definitions: &[(Id, Expr)], needed: &Ids) -> Columns {
        let wanted = definitions.iter().filter(|(id, _)| needed.contains(id));
        Columns(wanted.map(|(id, expr)| (id.clone(), self.resolve(expr))).collect())
    }

    pub fn can_wait(&self) -> bool {
        self.0.values().all(|expr| expr.size() <= MAX_LAZY_SIZE && !expr.has_effects())
    }
}

#[derive(Clone)]
pub(super) struct Lowered {
    pub relation: Relation,
    pub columns: Columns,
}

impl Lowered {
    /// For rows that have these fields.
    fn of_rows<'a>(relation: Relation, ids: impl IntoIterator<Item = &'a Id>) -> Lowered {
        Lowered { relation, columns: Columns(super::unchanged(ids).into_iter().collect()) }
    }

    /// As rows of those columns that are `needed`.
    pub fn computed(&self, needed: &Ids, span: Span) -> Lowered {
        let kept: Vec<_> = needed.iter().filter(|id| self.columns.0.contains_key(*id)).collect();
        let row = Expr::row(kept.iter().map(|id| (Id::clone(id), self.columns.0[*id].clone())));
        Lowered::of_rows(builder("select", span).computed(&self.relation, row), kept)
    }
}

pub(super) fn builder(name: &str, span: Span) -> Builder<'_> {
    Builder { name, span, is_stream: false }
}

/// The columns that the `needed` ones among `definitions` are made of.
pub(super) fn sources(definitions: &[(Id, Expr)], needed: &Ids) -> Ids {
    let wanted = definitions.iter().filter(|(id, _)| needed.contains(id));
    wanted.flat_map(|(_, expr)| ids_in(expr).cloned()).collect()
}

/// What a step's inputs must give, if it hands their columns on.
pub(super) fn needed_below(query: &Query, needed: &Ids) -> Ids {
    query.op.clone().reads().into_iter().chain(needed.iter().cloned()).collect()
}

impl Query {
    /// Its rows, with each of these columns under its name. It must use no outer columns.
    pub fn lower(&self, named: &[(String, Id)], optimizes: bool) -> Result<Relation> {
        let query = if optimizes { self.with_terms_pushed_down() } else { self.clone() };
        let needed = named.iter().map(|(_, id)| id.clone()).collect();
        let rows = Lowerer::default().lower(&query, &needed)?;
        let row = Expr::row(named.iter().map(|(name, id)| (name.clone(), rows.columns.0[id].clone())));
        Ok(builder("select", self.span).project(&rows.relation, Projection::Computed(row)))
    }
}

#[derive(Default)]
pub(super) struct Lowerer {
    shared: HashMap<*const Step, Lowered>,
    /// The variable of each recursion.
    rounds: HashMap<Id, Relation>,
}

fn order(keys: &SortKeys, columns: &Columns, builder: Builder) -> Order {
    keys.iter().map(|(key, descends)| (builder.key(columns.resolve(key)), *descends)).collect()
}

impl Lowerer {
    /// The result has at least those of the query's columns that are `needed`.
    pub fn lower(&mut self, query: &Query, needed: &Ids) -> Result<Lowered> {
        crate::limits::check()?;
        let span = query.span;
        Ok(match &query.op {
            Op::Table(relation, columns) => {
                let wanted = columns.iter().filter(|(id, _)| needed.contains(id));
                Lowered { relation: relation.clone(), columns: Columns(wanted.cloned().collect()) }
            }
            Op::OneRow => Lowered::of_rows(builder("one row", span).values(vec![Value::Bool(true)]), []),
            Op::Round { name, columns } => Lowered::of_rows(self.rounds[name].clone(), columns),
            Op::Shared => self.shared(query)?,
            Op::Select(definitions) => {
                let input = self.lower(&query.inputs[0], &sources(definitions, needed))?;
                let rows = Lowered { columns: input.columns.define(definitions, needed), ..input };
                if rows.columns.can_wait() { rows } else { rows.computed(needed, span) }
            }
            _ if query.is_inner_join() => self.inner_join(query, needed)?,
            Op::Join(kind, terms) => self.join(query, *kind, terms, needed)?,
            Op::AsOf { equalities, times } => self.as_of(query, equalities, times, needed)?,
            Op::Aggregate { keys, values } => self.aggregate(query, keys, values, needed)?,
            Op::Union => self.union(query, needed)?,
            Op::Recursion { name, is_distinct } => self.recursion(query, name, *is_distinct)?,
            _ => self.on_rows(query, needed)?,
        })
    }

    /// For a step that hands on its one input's columns.
    fn on_rows(&mut self, query: &Query, needed: &Ids) -> Result<Lowered> {
        let span = query.span;
        let needed = needed_below(query, needed);
        let input = self.lower(&query.inputs[0], &needed)?;
        let Lowered { relation, columns } = &input;
        Ok(match &query.op {
            Op::Filter(terms) => {
                Lowered { relation: builder("filter", span).keep_where(relation, &columns.resolve_all(terms)), ..input }
            }
            Op::Sort(keys) => {
                let builder = builder("order by", span);
                Lowered { relation: builder.sort(relation, order(keys, columns, builder)), ..input }
            }
            Op::Limit { skipped, count } => limited(input, *skipped, *count, span),
            Op::Unnest { list, item, position } => {
                let mut own = columns.within(&Expr::Record.at(0));
                own.0.extend([(item.clone(), Expr::Record.at(1)), (position.clone(), Expr::Record.at(2))]);
                Lowered { relation: builder("unnest", span).unnest(relation, columns.resolve(list)), columns: own }
            }
            Op::Window { partition, order: keys, columns: added } => {
                let wanted = added.iter().filter(|(id, _)| needed.contains(id));
                let (names, analytics): (Vec<_>, Vec<_>) = wanted.cloned().unzip();
                if names.is_empty() {
                    return Ok(input);
                }
                let builder = builder("over", span);
                let rows = input.computed(&needed, span);
                let key = (!partition.is_empty()).then(|| builder.key(Expr::Tuple(partition.clone())));
                let over = Over { key, order: order(keys, &rows.columns, builder), columns: analytics };
                let relation = builder.over(&rows.relation, over, names.clone()).map_err(|error| error.at(span))?;
                Lowered::of_rows(relation, rows.columns.0.keys().chain(&names))
            }
            _ => unreachable!("the other steps are lowered elsewhere"),
        })
    }

    fn shared(&mut self, query: &Query) -> Result<Lowered> {
        if let Some(known) = self.shared.get(&query.identity()) {
            return Ok(known.clone());
        }
        // Typing drops the columns that no reader looks at.
        let all = query.columns.iter().cloned().collect();
        let mut rows = self.lower(&query.inputs[0], &all)?;
        // Pairs within pairs would double with each step that joins a shared one to itself.
        if rows.columns.0.values().any(|expr| expr.as_column().is_none()) {
            rows = rows.computed(&all, query.span);
        }
        self.shared.insert(query.identity(), rows.clone());
        Ok(rows)
    }

    fn aggregate(
        &mut self,
        query: &Query,
        keys: &[(Id, Expr)],
        values: &[(Id, Aggregation)],
        needed: &Ids,
    ) -> Result<Lowered> {
        let mut values: Vec<_> = values.iter().filter(|(id, _)| needed.contains(id)).cloned().collect();
        if keys.is_empty() && values.is_empty() {
            values.push(("count".into(), Aggregation::new("count", [])));
        }
        let mut op = Op::Aggregate { keys: keys.to_vec(), values };
        let input = self.lower(&query.inputs[0], &op.reads())?;
        let Op::Aggregate { keys, values } = op.with_columns(&|id| input.columns.0.get(id).cloned()) else {
            unreachable!("it stays an aggregate")
        };
        let ids: Vec<_> = keys.iter().map(|(id, _)| id).chain(values.iter().map(|(id, _)| id)).cloned().collect();
        let builder = builder("group by", query.span);
        let key = (!keys.is_empty()).then(|| builder.key(Expr::row(keys)));
        Ok(Lowered::of_rows(builder.aggregate(&Groups::new(&input.relation, key), Shape::Rows(values))?, &ids))
    }

    fn union(&mut self, query: &Query, needed: &Ids) -> Result<Lowered> {
        let needed: Ids = query.columns.iter().filter(|id| needed.contains(*id)).cloned().collect();
        let mut parts = Vec::new();
        for input in &query.inputs {
            parts.push(self.lower(input, &needed)?.computed(&needed, query.span).relation);
        }
        let relation = builder("union", query.span).union(&parts.iter().collect::<Vec<_>>());
        Ok(with_common_types(relation, &needed))
    }

    /// Where it is distinct, a round's rows are those that no earlier round had.
    fn recursion(&mut self, query: &Query, name: &Id, is_distinct: bool) -> Result<Lowered> {
        let builder = builder("recursion", query.span);
        let all: Ids = query.columns.iter().cloned().collect();
        let whole_row = builder.key(Expr::Record);
        let rows_of = |lowerer: &mut Lowerer, input: &Query| {
            let rows = lowerer.lower(input, &all)?.computed(&all, query.span).relation;
            if is_distinct { builder.distinct(&rows, whole_row.clone()) } else { Ok(rows) }
        };
        let mut rounds = Loop::new(builder, usize::MAX);
        let variable = rounds.variable(rows_of(self, &query.inputs[0])?.to_port(port::FIRST_ROUND), true);
        self.rounds.insert(name.clone(), with_common_types(variable.clone(), &all).computed(&all, query.span).relation);
        let mut next = rows_of(self, &query.inputs[1])?;
        if is_distinct {
            let known = builder.solution_set(&variable, &whole_row, Fold::Lasting);
            let is_known = Expr::Record.at(port::LEFT).same_as(Expr::Record.at(port::RIGHT));
            next = builder.join_where([&next, &known], JoinKind::Anti, vec![is_known])?;
        }
        rounds.feed(&variable, next.to_port(port::NEXT_ROUND));
        rounds.go_on_while(&next, &[&variable]);
        Ok(with_common_types(rounds.result(&variable), &all))
    }
}

/// For rows that come from several inputs, whose columns may have different types.
fn with_common_types(relation: Relation, ids: &Ids) -> Lowered {
    Lowered { relation, columns: Columns(ids.iter().map(|id| (id.clone(), super::column(id).common())).collect()) }
}

fn limited(mut rows: Lowered, skipped: usize, count: Option<usize>, span: Span) -> Lowered {
    let builder = builder("limit", span);
    if let Some(count) = count {
        rows.relation = builder.first(&rows.relation, skipped.saturating_add(count));
    }
    if skipped == 0 {
        return rows;
    }
    let is_wanted = Expr::call(">=", [Expr::Record.at(0), Expr::int(skipped as i64)]);
    let numbered = builder.named("offset").index(&rows.relation);
    Lowered {
        relation: builder.named("filter").filter(&numbered, vec![is_wanted]),
        columns: rows.columns.within(&Expr::Record.at(1)),
    }
}
