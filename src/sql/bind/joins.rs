//! `FROM` and its joins. Any table may use the columns of those before it, with or without `LATERAL`.

use sqlparser::ast::{self, JoinConstraint, JoinOperator};

use super::calls::coalesce;
use super::items::parts;
use super::pending::{Pending, Stage};
use super::scope::{Column, Scope, find, no_column};
use super::{Binder, Bound};
use crate::error::{Error, Result, Span};
use crate::fail;
use crate::plan::logic::AND;
use crate::plan::query::{Op, Query, Uncorrelated, column, ids_in};
use crate::plan::{Expr, JoinKind};
use crate::sql::unsupported;

fn kind_of(join: &ast::Join) -> Result<(JoinKind, &JoinConstraint)> {
    use JoinOperator::*;
    Ok(match &join.join_operator {
        CrossJoin(on @ JoinConstraint::None) => (JoinKind::Inner, on),
        CrossApply => (JoinKind::Inner, &JoinConstraint::None),
        OuterApply => (JoinKind::Left, &JoinConstraint::None),
        Join(on) | Inner(on) => (JoinKind::Inner, on),
        Left(on) | LeftOuter(on) => (JoinKind::Left, on),
        Right(on) | RightOuter(on) => (JoinKind::Right, on),
        FullOuter(on) => (JoinKind::Full, on),
        Semi(on) | LeftSemi(on) => (JoinKind::Semi, on),
        Anti(on) | LeftAnti(on) => (JoinKind::Anti, on),
        _ => return Err(unsupported(format!("`{}`", join.to_string().trim()))),
    })
}

impl Binder<'_> {
    pub fn from(&mut self, tables: &[ast::TableWithJoins], outer: Scope, span: Span) -> Result<Bound> {
        let Some((first, others)) = tables.split_first() else {
            return Ok(Bound { query: Query::new(Op::OneRow, [], span), columns: Vec::new() });
        };
        let mut all = self.joined(first, outer)?;
        for table in others {
            let next = self.joined(table, outer.around(&all.columns))?;
            let query = self.join(JoinKind::Inner, [all.query, next.query], Expr::flag(true))?;
            all = Bound { query, columns: [all.columns, next.columns].concat() };
        }
        Ok(all)
    }

    pub fn joined(&mut self, table: &ast::TableWithJoins, outer: Scope) -> Result<Bound> {
        let first = self.table(&table.relation, outer)?;
        table.joins.iter().try_fold(first, |left, join| {
            let right = self.table(&join.relation, outer.around(&left.columns))?;
            self.nested(right.query.span(), |binder| binder.written_join(left, right, join, outer))
        })
    }

    fn written_join(&mut self, left: Bound, right: Bound, join: &ast::Join, outer: Scope) -> Result<Bound> {
        let (kind, constraint) = kind_of(join)?;
        let is_cross = matches!(
            join.join_operator,
            JoinOperator::CrossJoin(_) | JoinOperator::CrossApply | JoinOperator::OuterApply
        );
        if matches!(constraint, JoinConstraint::None) && !is_cross {
            return Err(Error::new("this join needs ON or USING").note("CROSS JOIN pairs every row with every other"));
        }
        let span = right.query.span();
        let mut columns = [&left.columns[..], &right.columns].concat();
        let pairs = shared_columns(constraint, [&left, &right])?;
        let mut terms: Vec<_> =
            pairs.iter().map(|[a, b]| Expr::compare("=", column(&a.id), column(&b.id), span)).collect();
        if let JoinConstraint::On(condition) = constraint {
            let takes_subqueries = kind != JoinKind::Full && !join.global;
            terms = self.expr(condition, Scope { takes_subqueries, ..outer.around(&columns) })?.split(AND);
        }
        let sides = [left.query.clone(), right.query.clone()];
        // The parser has been told that `ASOF` is `GLOBAL`.
        let mut query = if join.global {
            if let (Some([a, b]), Some(last)) = (pairs.last(), terms.last_mut()) {
                *last = Expr::compare(">=", column(&a.id), column(&b.id), span);
            }
            self.as_of(kind, sides, terms, span)?
        } else {
            self.join(kind, sides, Expr::connect(AND, terms))?
        };
        if kind.is_filter() {
            return Ok(Bound { query, columns: left.columns });
        }
        for [a, b] in pairs {
            let mut merged = Column::new(&a.name, if kind == JoinKind::Right { &b.id } else { &a.id }.clone());
            if kind == JoinKind::Full {
                merged.id = self.namer.fresh(&a.name);
                query = query.extend([(merged.id.clone(), coalesce(vec![column(&a.id), column(&b.id)]))]);
            }
            let position = columns.iter().position(|own| own.id == a.id && !own.is_merged).expect("it was found there");
            columns.iter_mut().filter(|own| own.id == a.id || own.id == b.id).for_each(|own| own.is_merged = true);
            columns.insert(position, merged);
        }
        Ok(Bound { query, columns })
    }

    fn join(&mut self, kind: JoinKind, [left, right]: [Query; 2], condition: Expr) -> Result<Query> {
        let is_lateral = right.outer.iter().any(|id| left.has_column(id));
        let has_subquery = self.has_marker(&condition, &|_| true);
        match kind {
            JoinKind::Right | JoinKind::Full if is_lateral => {
                fail!("a RIGHT or FULL join's right side cannot use its left's columns")
            }
            JoinKind::Right => self.join(JoinKind::Left, [right, left], condition),
            JoinKind::Full if has_subquery => {
                Err(unsupported("a subquery or an aggregate in the condition of a FULL join"))
            }
            JoinKind::Inner => {
                let crossed = match right.grafted_on(&left) {
                    Some(grafted) => grafted,
                    None => Uncorrelated::new(left, right, &self.namer)?.join(kind, Vec::new()),
                };
                let mut stage = Stage::new(crossed);
                self.filter(&mut stage, condition, "ON")?;
                Ok(stage.query)
            }
            _ if self.has_marker(&condition, &|pending| matches!(pending, Pending::Varying(..))) => {
                Err(unsupported("`random` in the condition of an outer join"))
            }
            // The right side then keeps the rows that suit each left one, as a lateral subquery would.
            _ if has_subquery => {
                let mut stage = Stage::new(right);
                self.filter(&mut stage, condition, "ON")?;
                Ok(Uncorrelated::new(left, stage.query, &self.namer)?.join(kind, Vec::new()))
            }
            _ => Ok(Uncorrelated::new(left, right, &self.namer)?.join(kind, condition.split(AND))),
        }
    }

    fn as_of(&mut self, kind: JoinKind, sides: [Query; 2], terms: Vec<Expr>, span: Span) -> Result<Query> {
        let is_plain = !terms.iter().any(|term| self.has_marker(term, &|_| true))
            && !sides[1].outer.iter().any(|id| sides[0].has_column(id));
        let (equalities, others): (Vec<_>, Vec<_>) = terms.into_iter().partition(|term| term.as_equality().is_some());
        let is_of = |side: usize, expr: &Expr| ids_in(expr).all(|id| sides[side].has_column(id));
        let inequality = match &others[..] {
            [only] if is_plain => only.as_comparison().filter(|(name, _)| *name != "<>"),
            _ => None,
        };
        let (looks_back, is_strict, mut times) = match inequality {
            _ if !matches!(kind, JoinKind::Inner | JoinKind::Left) => fail!("an ASOF join is an inner or a left one"),
            Some((name, [a, b])) if is_of(0, a) && is_of(1, b) => {
                (name.starts_with('>'), name.len() == 1, [a.clone(), b.clone()])
            }
            Some((name, [b, a])) if is_of(0, a) && is_of(1, b) => {
                (name.starts_with('<'), name.len() == 1, [a.clone(), b.clone()])
            }
            _ => fail!("an ASOF join takes only `=` between its sides, and one inequality"),
        };
        if !looks_back {
            let [left, right] = times;
            times = [
                self.defined_call("turned round", vec![left], span)?,
                self.defined_call("turned round", vec![right], span)?,
            ];
        }
        // On a tie, the right row is then the later.
        if is_strict {
            let [left, right] = times;
            times = [Expr::Tuple(vec![left, Expr::int(0)]), Expr::Tuple(vec![right, Expr::int(1)])];
        }
        let found = self.namer.fresh("found");
        let [left, right] = sides;
        let joined =
            Query::new(Op::AsOf { equalities, times }, [left, right.extend([(found.clone(), Expr::flag(true))])], span);
        Ok(if kind == JoinKind::Inner { joined.filter(vec![column(&found).present_test()]) } else { joined })
    }
}

/// The columns of both sides that `USING` or `NATURAL` compares.
fn shared_columns(constraint: &JoinConstraint, sides: [&Bound; 2]) -> Result<Vec<[Column; 2]>> {
    let [left, right] = sides.map(|side| Scope { columns: &side.columns, ..Scope::EMPTY });
    let names: Vec<_> = match constraint {
        JoinConstraint::Using(names) => names
            .iter()
            .map(|name| Ok(parts(name)?.iter().map(|part| &*part.value).collect()))
            .collect::<Result<_>>()?,
        JoinConstraint::Natural => {
            let is_shared = |own: &&Column| !matches!(find(&own.name, right.visible()), Ok(None));
            left.visible().filter(is_shared).map(|own| own.name.clone()).collect()
        }
        JoinConstraint::UsingAlias(..) => return Err(unsupported("an alias after USING")),
        JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
    };
    let of_side =
        |name: &str, side: Scope| find(name, side.visible())?.cloned().ok_or_else(|| no_column(name, side.visible()));
    let mut pairs = Vec::<[Column; 2]>::new();
    for name in names {
        let pair = [of_side(&name, left)?, of_side(&name, right)?];
        if pairs.iter().all(|known| known[0].id != pair[0].id) {
            pairs.push(pair);
        }
    }
    Ok(pairs)
}
