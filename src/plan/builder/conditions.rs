//! Filters and joins by terms of three-valued logic.

use super::{Builder, Relation, Sides};
use crate::error::Result;
use crate::plan::{Expr, Field, Join, JoinKind, Operator, Parallelism, port};

/// A join's terms, as its keys and the rest.
pub struct JoinTerms {
    /// Each side's key, over its own records.
    pub keys: Option<[Expr; 2]>,
    pub matches_null: bool,
    pub rest: Vec<Expr>,
}

/// The one side of a pair that an expression reads.
fn side_of(expr: &Expr) -> Option<usize> {
    let read = expr.columns_read().filter(|read| !read.is_empty() && !expr.has_effects())?;
    (0..2).find(|port| read.iter().all(|side| **side == Field::Position(*port as i64)))
}

impl JoinTerms {
    /// The terms are over pairs.
    pub fn new(terms: Vec<Expr>) -> JoinTerms {
        let as_key = |term: &Expr| {
            let equality = term.as_equality()?;
            let [a, b] = equality.sides;
            let sides = match (side_of(a)?, side_of(b)?) {
                (port::LEFT, port::RIGHT) => [a, b],
                (port::RIGHT, port::LEFT) => [b, a],
                _ => return None,
            };
            Some((sides.map(Expr::over_its_half), equality.matches_null))
        };
        let found: Vec<_> = terms.iter().map(as_key).collect();
        let matches_null = found.iter().flatten().any(|(_, matches_null)| *matches_null);
        let mut keys = [Vec::new(), Vec::new()];
        let mut rest = Vec::new();
        for (term, key) in terms.into_iter().zip(found) {
            let Some(([left, right], own_matches_null)) = key else {
                rest.push(term);
                continue;
            };
            // Where one part of a key matches null, all do. A part that must not is then a pair of which one is never null.
            let tags = [left.clone().present_test(), Expr::flag(true)];
            keys[port::LEFT].push(left);
            keys[port::RIGHT].push(right);
            if matches_null && !own_matches_null {
                keys.iter_mut().zip(tags).for_each(|(key, tag)| key.push(tag));
            }
        }
        let whole = |mut parts: Vec<Expr>| if parts.len() == 1 { parts.remove(0) } else { Expr::Tuple(parts) };
        JoinTerms { keys: (!keys[0].is_empty()).then(|| keys.map(whole)), matches_null, rest }
    }

    pub fn join(&self, kind: JoinKind) -> Join {
        Join { matches_null: self.matches_null, ..Join::new(kind, None) }
    }
}

impl Builder<'_> {
    /// Keeps the records for which all terms are true.
    pub fn keep_where(self, input: &Relation, terms: &[Expr]) -> Relation {
        self.named("filter").then(input, Operator::keeping(terms, self.span))
    }

    /// The pairs for which all terms are true, as [`Self::join`] gives them.
    pub fn join_where(self, relations: [&Relation; 2], kind: JoinKind, terms: Vec<Expr>) -> Result<Relation> {
        let terms = JoinTerms::new(terms);
        let keys = terms.keys.clone().map(|keys| keys.map(|key| self.key(key)));
        let keys = keys.as_ref().map(<[_; 2]>::each_ref);
        let join = terms.join(kind);
        let Some(keys) = keys.filter(|_| terms.rest.is_empty()) else {
            let conditions = terms.rest.iter().map(Expr::holds).chain(terms.rest.is_empty().then(|| Expr::flag(true)));
            return self.join_on(relations, keys, join, conditions.collect());
        };
        let feeders = Sides::new(relations, keys).feeders();
        Ok(self.add(Operator::Join(join), Parallelism::Environment, feeders))
    }

    /// The tuples of one record of each relation for which all terms are true. The planner chooses the order of the joins.
    pub fn join_all(self, relations: &[Relation], terms: Vec<Expr>) -> Relation {
        let feeders = relations.iter().enumerate().flat_map(|(port, relation)| relation.to_port(port));
        self.add(Operator::JoinAll(terms), Parallelism::Environment, feeders.collect())
    }
}
