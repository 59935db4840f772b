//! Subqueries in expressions. Each becomes a join, and none is run for each row.

use sqlparser::ast;

use super::Binder;
use super::pending::{Pending, Stage, Subquery, Test};
use super::predicates::compare_rows;
use super::scope::{Alias, Scope};
use crate::error::{Error, Result, Span};
use crate::plan::logic::{AND, OR};
use crate::plan::query::{Op, Query, Uncorrelated, column, unchanged};
use crate::plan::{Aggregation, Expr, JoinKind};
use crate::sql::places::start_of_query;

impl Binder<'_> {
    pub fn subquery(&mut self, query: &ast::Query, test: Test, subjects: Vec<Expr>, scope: Scope) -> Result<Expr> {
        // An alias with a marker could be settled only in its own query.
        let is_plain = |(_, value): &&Alias| !self.has_marker(value, &|_| true);
        let aliases: Vec<_> = scope.aliases.iter().filter(is_plain).cloned().collect();
        let bound = self.query(query, Scope { aliases: &aliases, ..scope })?;
        let span = self.span(start_of_query(&query.body));
        let wanted = subjects.len().max(1);
        if test != Test::Exists && bound.columns.len() != wanted {
            let error = format!("this subquery has {} columns, but {wanted} should be given", bound.columns.len());
            return Err(Error::new(error).at(span));
        }
        let subquery = Subquery { test, columns: bound.ids(), query: bound.query };
        Ok(self.marker("subquery", Pending::Subquery(subquery, subjects), span))
    }

    /// Keeps the stage's rows for which `condition` is true.
    pub fn filter(&mut self, stage: &mut Stage, condition: Expr, clause: &str) -> Result<()> {
        let is_subquery = |pending: &Pending| matches!(pending, Pending::Subquery(..));
        let is_correlated =
            |pending: &Pending| matches!(pending, Pending::Subquery(own, _) if !own.query.outer.is_empty());
        // The cheaper terms come first, so that fewer rows ask a correlated subquery.
        let mut terms = condition.split(AND);
        terms.sort_by_key(|term| (self.has_marker(term, &is_subquery), self.has_marker(term, &is_correlated)));
        let plain_count = terms.iter().take_while(|term| !self.has_marker(term, &is_subquery)).count();
        let with_subqueries = terms.split_off(plain_count);
        let plain = terms.iter().map(|term| self.settle(stage, term, clause)).collect::<Result<_>>()?;
        stage.change(|query| query.filter(plain));
        with_subqueries.iter().try_for_each(|term| self.filter_by_subquery(stage, term, clause))
    }

    fn filter_by_subquery(&mut self, stage: &mut Stage, term: &Expr, clause: &str) -> Result<()> {
        let (tested, kind) = term.as_negation().map_or((term, JoinKind::Semi), |negated| (negated, JoinKind::Anti));
        match self.opened(tested) {
            Some(Pending::Subquery(subquery, subjects))
                if subquery.test == Test::Any("=") && kind == JoinKind::Semi
                    || subquery.test == Test::Exists && !subquery.query.outer.is_empty() =>
            {
                let subjects =
                    subjects.iter().map(|own| self.settle(stage, own, clause)).collect::<Result<Vec<_>>>()?;
                let terms = equalities(&subjects, &subquery.columns, term.span());
                stage.query = Uncorrelated::new(stage.query.clone(), subquery.query, &self.namer)?.join(kind, terms);
            }
            _ => {
                let settled = self.settle(stage, term, clause)?;
                stage.change(|query| query.filter(vec![settled]));
            }
        }
        Ok(())
    }

    /// Joins a subquery to the stage, and returns its result for each row.
    pub fn join_subquery(
        &mut self,
        stage: &mut Stage,
        subquery: &Subquery,
        subjects: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        let Subquery { test, query, columns } = subquery.clone();
        match test {
            Test::Value if query.has_one_row() => {
                self.join_one_row(stage, query)?;
                Ok(column(&columns[0]))
            }
            Test::Value => {
                let wanted = [Aggregation::new("first", [column(&columns[0])]), Aggregation::new("count", [])];
                let value_and_count = self.join_aggregates(stage, query, wanted, span)?;
                self.defined_call("only row", value_and_count.into(), span)
            }
            Test::Exists => self.has_match(stage, subquery, &[], span),
            Test::Any(comparison) => {
                let shared = Subquery { query: query.shared(), ..subquery.clone() };
                match &subjects[..] {
                    [subject] => self.any_value(stage, &shared, comparison, subject, span),
                    _ => self.any_row(stage, &shared, comparison, &subjects, span),
                }
            }
        }
    }

    fn join_one_row(&self, stage: &mut Stage, query: Query) -> Result<()> {
        stage.query = Uncorrelated::new(stage.query.clone(), query, &self.namer)?.join(JoinKind::Inner, Vec::new());
        Ok(())
    }

    fn join_aggregates<const N: usize>(
        &self,
        stage: &mut Stage,
        query: Query,
        wanted: [Aggregation; N],
        span: Span,
    ) -> Result<[Expr; N]> {
        let values = wanted.map(|aggregation| (self.namer.fresh(aggregation.function.name()), aggregation));
        let results = values.each_ref().map(|(id, _)| column(id));
        self.join_one_row(stage, query.then(Op::Aggregate { keys: Vec::new(), values: values.into() }, span))?;
        Ok(results)
    }

    /// Whether the subquery has a row whose columns equal `subjects`. It is never null.
    fn has_match(&mut self, stage: &mut Stage, subquery: &Subquery, subjects: &[Expr], span: Span) -> Result<Expr> {
        if subjects.is_empty() && subquery.query.outer.is_empty() {
            let first = subquery.query.clone().then(Op::Limit { skipped: 0, count: Some(1) }, span);
            let [count] = self.join_aggregates(stage, first, [Aggregation::new("count", [])], span)?;
            return Ok(Expr::call("!=", [count, Expr::int(0)]));
        }
        let [found, copies @ ..] = &(0..=subjects.len()).map(|_| self.namer.fresh("found")).collect::<Vec<_>>()[..]
        else {
            unreachable!("there is one at least")
        };
        let compared = copies.iter().cloned().zip(subquery.columns.iter().map(|id| column(id)));
        let rows = subquery.query.clone().select(compared.chain([(found.clone(), Expr::flag(true))]).collect());
        let mut sides = Uncorrelated::new(stage.query.clone(), rows, &self.namer)?;
        sides.inner = sides.inner.clone().distinct(unchanged(&sides.inner.columns));
        stage.query = sides.join(JoinKind::Left, equalities(subjects, copies, span));
        Ok(column(found).present_test())
    }

    fn any_value(
        &mut self,
        stage: &mut Stage,
        subquery: &Subquery,
        comparison: &str,
        subject: &Expr,
        span: Span,
    ) -> Result<Expr> {
        let of_values = |function| Aggregation::new(function, [column(&subquery.columns[0])]);
        let wanted = [Aggregation::new("count", []), of_values("count"), of_values("min"), of_values("max")];
        let [total, present, least, greatest] = self.join_aggregates(stage, subquery.query.clone(), wanted, span)?;
        // If any value passes, so does the least or the greatest.
        let extremes = [least, greatest].map(|extreme| Expr::compare(comparison, subject.clone(), extreme, span));
        let found = match comparison {
            "=" => self.has_match(stage, subquery, std::slice::from_ref(subject), span)?,
            _ => Expr::connect(OR, extremes),
        };
        self.defined_call("any of", vec![found, subject.clone(), total, present], span)
    }

    /// Only rows with a null can make it null, so only those are compared with all others.
    fn any_row(
        &mut self,
        stage: &mut Stage,
        subquery: &Subquery,
        comparison: &str,
        subjects: &[Expr],
        span: Span,
    ) -> Result<Expr> {
        let values: Vec<_> = subquery.columns.iter().map(|id| column(id)).collect();
        let outcome = compare_rows(comparison, subjects, &values, span)?;
        let has_null = |row: &[Expr]| Expr::connect(OR, row.iter().cloned().map(Expr::null_test));
        let rows_where = |terms| Subquery { query: subquery.query.clone().filter(terms), ..subquery.clone() };
        let found = match comparison {
            "=" => self.has_match(stage, subquery, subjects, span)?,
            _ => self.has_match(stage, &rows_where(vec![outcome.clone()]), &[], span)?,
        };
        let mut unknown = Vec::new();
        for row in [&values, subjects] {
            unknown.push(self.has_match(
                stage,
                &rows_where(vec![has_null(row), outcome.clone().null_test()]),
                &[],
                span,
            )?);
        }
        let unless_found = Expr::if_else(Expr::call("||", unknown), Expr::NULL, Expr::flag(false));
        Ok(Expr::if_else(found, Expr::flag(true), unless_found))
    }
}

fn equalities(subjects: &[Expr], columns: &[String], span: Span) -> Vec<Expr> {
    subjects.iter().zip(columns).map(|(subject, id)| Expr::compare("=", subject.clone(), column(id), span)).collect()
}
