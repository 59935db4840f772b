//! From a query's joins to those of a plan. Neighbouring inner joins become one, whose order the planner chooses.

use super::lower::{Columns, Lowered, Lowerer, builder, needed_below, sources};
use super::{Ids, Op, Query, ids_in};
use crate::error::{Error, Result};
use crate::plan::builder::{JoinTerms, Relation};
use crate::plan::optimize::MAX_TABLES;
use crate::plan::{Expr, Field, JoinKind, Parallelism, port};

impl Query {
    /// Whether it is an inner join, or only filters one.
    pub(super) fn is_inner_join(&self) -> bool {
        match &self.op {
            Op::Join(kind, _) => *kind == JoinKind::Inner,
            Op::Filter(terms) => terms.iter().all(|term| !term.has_effects()) && self.inputs[0].is_inner_join(),
            _ => false,
        }
    }

    /// Whether it only renames the columns of an inner join, or adds constants.
    fn renames_inner_join(&self) -> bool {
        let Op::Select(columns) = &self.op else { return false };
        let is_plain = columns.iter().all(|(_, expr)| expr.as_column().is_some() || expr.is_literal());
        is_plain && (self.inputs[0].is_inner_join() || self.inputs[0].renames_inner_join())
    }
}

/// The tables of an inner join, and its terms over the tuple of their records.
#[derive(Default)]
struct Gathered {
    tables: Vec<Relation>,
    terms: Vec<Expr>,
}

/// A side's records, and its columns over the join's pairs.
fn side(rows: Lowered, port: usize, may_be_missing: bool, needed: &Ids, join: &Query) -> Lowered {
    let half = Expr::Record.at(port);
    if !may_be_missing {
        return Lowered { columns: rows.columns.within(&half), ..rows };
    }
    // Only a field is sure to be null where its row is missing.
    let Lowered { relation, columns } = rows.computed(needed, join.span);
    let or_null = |id: String| (id.clone(), Expr::FieldOrNull(half.clone().into(), Field::Name(id)));
    Lowered { relation, columns: Columns(columns.0.into_keys().map(or_null).collect()) }
}

fn both(left: Columns, right: Columns) -> Columns {
    Columns(left.0.into_iter().chain(right.0).collect())
}

impl Lowerer {
    pub fn inner_join(&mut self, query: &Query, needed: &Ids) -> Result<Lowered> {
        let mut join = Gathered::default();
        let columns = self.gather(query, needed, &mut join)?;
        if join.tables.len() > MAX_TABLES {
            return Err(Error::new(format!("at most {MAX_TABLES} tables can be joined at once")).at(query.span));
        }
        Ok(Lowered { relation: builder("join", query.span).join_all(&join.tables, join.terms), columns })
    }

    fn gather(&mut self, query: &Query, needed: &Ids, join: &mut Gathered) -> Result<Columns> {
        match &query.op {
            Op::Join(_, terms) | Op::Filter(terms) if query.is_inner_join() => {
                let needed = needed_below(query, needed);
                let mut columns = Columns::default();
                for input in &query.inputs {
                    columns = both(columns, self.gather(input, &needed, join)?);
                }
                join.terms.extend(columns.resolve_all(terms));
                Ok(columns)
            }
            Op::Select(definitions) if query.renames_inner_join() => {
                Ok(self.gather(&query.inputs[0], &sources(definitions, needed), join)?.define(definitions, needed))
            }
            _ => {
                let rows = self.lower(query, needed)?;
                join.tables.push(rows.relation);
                Ok(rows.columns.within(&Expr::Record.at(join.tables.len() - 1)))
            }
        }
    }

    /// Any join but an inner one.
    pub fn join(&mut self, query: &Query, kind: JoinKind, terms: &[Expr], needed: &Ids) -> Result<Lowered> {
        let needed = needed_below(query, needed);
        let own_left = self.lower(&query.inputs[0], &needed)?;
        let left = side(own_left.clone(), port::LEFT, kind.preserves(port::RIGHT), &needed, query);
        let right = self.lower(&query.inputs[1], &needed)?;
        let right = side(right, port::RIGHT, kind.preserves(port::LEFT), &needed, query);
        let columns = both(left.columns, right.columns);
        let terms = on_pairs(&columns, terms);
        let name = format!("{kind:?} join").to_lowercase();
        let relation = builder(&name, query.span).join_where([&left.relation, &right.relation], kind, terms)?;
        Ok(Lowered { relation, columns: if kind.is_filter() { own_left.columns } else { columns } })
    }

    pub fn as_of(&mut self, query: &Query, equalities: &[Expr], times: &[Expr; 2], needed: &Ids) -> Result<Lowered> {
        let needed = needed_below(query, needed);
        let left = side(self.lower(&query.inputs[0], &needed)?, port::LEFT, false, &needed, query);
        let right = side(self.lower(&query.inputs[1], &needed)?, port::RIGHT, true, &needed, query);
        let columns = both(left.columns, right.columns);
        let builder = builder("asof join", query.span);
        let terms = JoinTerms::new(on_pairs(&columns, equalities));
        if !terms.rest.is_empty() || terms.matches_null || times.iter().any(|time| ids_in(time).next().is_none()) {
            return Err(Error::new("an ASOF join takes only `=` between its sides, and one inequality").at(query.span));
        }
        let keys = terms.keys.map(|keys| keys.map(|key| builder.key(key)));
        let times = times.each_ref().map(|time| builder.key(columns.resolve(time).over_its_half()));
        let relation =
            builder.join_as_of([&left.relation, &right.relation], keys.as_ref().map(<[_; 2]>::each_ref), times);
        relation.step().lock().node.parallelism = Parallelism::Environment;
        Ok(Lowered { relation, columns })
    }
}

/// The terms over a pair whose halves are both there.
fn on_pairs(columns: &Columns, terms: &[Expr]) -> Vec<Expr> {
    let of_present_half = |part: &Expr| match part {
        Expr::FieldOrNull(half, field) if half.as_column().is_some() => Some(Expr::Field(half.clone(), field.clone())),
        _ => None,
    };
    terms.iter().map(|term| columns.resolve(term).replaced(&of_present_half)).collect()
}
