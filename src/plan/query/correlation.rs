//! Makes a subquery that uses the columns of the query around it into one that does not, and can be joined with it.
//!
//! The *domain* is the different combinations of the outer columns that it uses. The subquery is run once for all of those:
//! the domain is joined in as far down as is needed, and every step above keeps each combination's rows apart by *copies* of
//! the domain's columns. This is the method of Neumann and Kemper, "Unnesting Arbitrary Queries".

use foldhash::HashMap;

use super::{Id, Namer, Op, Query, SortKeys, Step, column, unchanged};
use crate::error::{Error, Result};
use crate::plan::{Analytic, Expr, JoinKind};

pub struct Uncorrelated {
    pub outer: Query,
    pub inner: Query,
    /// The columns of `inner` that tell which outer rows its rows belong to.
    pub copies: Vec<Id>,
    /// True for the rows of both that belong together.
    pub terms: Vec<Expr>,
}

impl Uncorrelated {
    pub fn new(outer: Query, inner: Query, namer: &Namer) -> Result<Uncorrelated> {
        let used: Vec<_> = inner.outer.iter().filter(|id| outer.has_column(id)).cloned().collect();
        if used.is_empty() {
            return Ok(Uncorrelated { outer, inner, copies: Vec::new(), terms: Vec::new() });
        }
        let outer = outer.shared();
        let domain = outer.clone().distinct(unchanged(&used)).shared();
        let pushed = Pusher { domain, used: &used, namer, shared: HashMap::default() }.push(&inner)?;
        Ok(Uncorrelated { outer, terms: alike(&used, &pushed.copies), inner: pushed.query, copies: pushed.copies })
    }

    /// Joins the two, where `terms` are true too.
    pub fn join(self, kind: JoinKind, terms: Vec<Expr>) -> Query {
        let span = self.inner.span;
        self.outer.join(kind, self.inner, [self.terms, terms].concat(), span)
    }
}

impl Query {
    /// Its rows beside each of `outer`'s, if it only computes them from that row.
    pub fn grafted_on(&self, outer: &Query) -> Option<Query> {
        match &self.op {
            Op::OneRow => Some(outer.clone()),
            Op::Select(own) => {
                let columns = unchanged(&outer.columns).into_iter().chain(own.iter().cloned());
                Some(self.inputs[0].grafted_on(outer)?.select(columns.collect()))
            }
            Op::Filter(_) | Op::Unnest { .. } => Some(self.with_inputs([self.inputs[0].grafted_on(outer)?])),
            _ => None,
        }
    }
}

fn alike(left: &[Id], right: &[Id]) -> Vec<Expr> {
    left.iter().zip(right).map(|(left, right)| column(left).same_as(column(right))).collect()
}

/// A query for all of the domain at once. It has its former columns, and the copies.
#[derive(Clone)]
struct Pushed {
    query: Query,
    copies: Vec<Id>,
}

struct Pusher<'a> {
    domain: Query,
    /// The domain's columns.
    used: &'a [Id],
    namer: &'a Namer,
    shared: HashMap<*const Step, Pushed>,
}

impl Pusher<'_> {
    fn is_correlated(&self, query: &Query) -> bool {
        self.used.iter().any(|id| query.outer.contains(id))
    }

    /// New copies, each as one of these columns.
    fn copies_of(&self, ids: &[Id]) -> (Vec<Id>, Vec<(Id, Expr)>) {
        let copies: Vec<_> = ids.iter().map(|_| self.namer.fresh("outer")).collect();
        let definitions = copies.iter().cloned().zip(ids.iter().map(|id| column(id))).collect();
        (copies, definitions)
    }

    fn own_domain(&self) -> Pushed {
        let (copies, definitions) = self.copies_of(self.used);
        Pushed { query: self.domain.clone().select(definitions), copies }
    }

    /// A step that reads the copies where it has read the outer columns.
    fn reading(&self, op: &Op, copies: &[Id]) -> Op {
        op.clone().with_columns(&|id| Some(column(&copies[self.used.iter().position(|used| used == id)?])))
    }

    fn push(&mut self, query: &Query) -> Result<Pushed> {
        if !self.is_correlated(query) {
            let domain = self.own_domain();
            let crossed = query.clone().join(JoinKind::Inner, domain.query, Vec::new(), query.span);
            return Ok(Pushed { query: crossed, copies: domain.copies });
        }
        match &query.op {
            Op::Shared => self.push_shared(query),
            Op::Join(..) | Op::AsOf { .. } => self.push_join(query),
            Op::Union => self.push_union(query),
            Op::Limit { skipped, count } => self.push_limit(&query.inputs[0], *skipped, *count),
            Op::Recursion { .. } => {
                Err(Error::new("a recursive query cannot use the columns of a query around it").at(query.span))
            }
            _ => self.push_single(query),
        }
    }

    /// For a step with one input.
    fn push_single(&mut self, query: &Query) -> Result<Pushed> {
        let Pushed { query: input, mut copies } = self.push(&query.inputs[0])?;
        let mut op = self.reading(&query.op, &copies);
        match &mut op {
            // New names keep apart those who read one shared step.
            Op::Select(columns) => {
                let (renamed, definitions) = self.copies_of(&copies);
                columns.extend(definitions);
                copies = renamed;
            }
            Op::Aggregate { keys, .. } => keys.extend(unchanged(&copies)),
            Op::Window { partition, .. } => partition.extend(copies.iter().map(|id| column(id))),
            _ => {}
        }
        let pushed = Pushed { query: input.then(op, query.span), copies };
        Ok(match &query.op {
            Op::Aggregate { keys, .. } if keys.is_empty() => self.with_empty_groups(pushed),
            _ => pushed,
        })
    }

    /// An aggregate without keys has a row for each combination, even one that has no rows.
    fn with_empty_groups(&self, groups: Pushed) -> Pushed {
        let Op::Aggregate { values, .. } = &groups.query.op else { unreachable!("it is an aggregate") };
        let or_empty = values.iter().map(|(id, aggregation)| match Expr::Literal(aggregation.function.empty.clone()) {
            Expr::NULL => (id.clone(), column(id)),
            empty => (id.clone(), column(id).or_else(empty)),
        });
        let domain = self.own_domain();
        let columns = or_empty.chain(unchanged(&domain.copies)).collect();
        let terms = alike(&domain.copies, &groups.copies);
        let span = groups.query.span;
        Pushed {
            query: domain.query.join(JoinKind::Left, groups.query, terms, span).select(columns),
            copies: domain.copies,
        }
    }

    fn push_shared(&mut self, query: &Query) -> Result<Pushed> {
        if let Some(known) = self.shared.get(&query.identity()) {
            return Ok(known.clone());
        }
        let Pushed { query: input, copies } = self.push(&query.inputs[0])?;
        let pushed = Pushed { query: input.shared(), copies };
        self.shared.insert(query.identity(), pushed.clone());
        Ok(pushed)
    }

    fn push_join(&mut self, query: &Query) -> Result<Pushed> {
        let [left, right] = &query.inputs[..] else { unreachable!("a join has two inputs") };
        let is_full = matches!(query.op, Op::Join(JoinKind::Full, _));
        let is_inner = matches!(query.op, Op::Join(JoinKind::Inner, _));
        if is_inner && !self.is_correlated(left) && self.is_correlated(right) {
            return self.push_join(&query.with_inputs([right.clone(), left.clone()]));
        }
        let left = self.push(left)?;
        let mut op = self.reading(&query.op, &left.copies);
        if !is_full && !self.is_correlated(right) {
            return Ok(Pushed { query: Query::new(op, [left.query, right.clone()], query.span), copies: left.copies });
        }
        let Op::Join(_, terms) = &mut op else {
            let error = Error::new("the right side of an ASOF join cannot use the columns of a query around it");
            return Err(error.at(query.span));
        };
        let right = self.push(right)?;
        terms.extend(alike(&left.copies, &right.copies));
        let joined = Query::new(op, [left.query, right.query], query.span);
        if !is_full {
            return Ok(Pushed { query: joined, copies: left.copies });
        }
        let (copies, of_left) = self.copies_of(&left.copies);
        let of_either =
            of_left.into_iter().zip(&right.copies).map(|((id, left), right)| (id, left.or_else(column(right))));
        Ok(Pushed { query: joined.extend(of_either), copies })
    }

    fn push_union(&mut self, query: &Query) -> Result<Pushed> {
        let (copies, _) = self.copies_of(self.used);
        let mut inputs = Vec::new();
        for input in &query.inputs {
            let pushed = self.push(input)?;
            let renamed = copies.iter().cloned().zip(pushed.copies.iter().map(|id| column(id)));
            inputs.push(pushed.query.select(unchanged(&query.columns).into_iter().chain(renamed).collect()));
        }
        Ok(Pushed { query: query.with_inputs(inputs), copies })
    }

    /// Each combination has a limit of its own.
    fn push_limit(&mut self, input: &Query, skipped: usize, count: Option<usize>) -> Result<Pushed> {
        let Pushed { query: mut rows, copies } = self.push(input)?;
        let mut order = SortKeys::new();
        if let Op::Sort(keys) = &rows.op {
            order.clone_from(keys);
            rows = rows.inputs[0].clone();
        }
        let number = self.namer.fresh("row_number");
        let partition = copies.iter().map(|id| column(id)).collect();
        let window = Op::Window { partition, order, columns: vec![(number.clone(), Analytic::RowNumber)] };
        let bound = |symbol, rows: usize| {
            Expr::compare(symbol, column(&number), Expr::int(rows.try_into().unwrap_or(i64::MAX)), input.span)
        };
        let last = count.map(|count| bound("<=", skipped.saturating_add(count)));
        let terms = [bound(">", skipped)].into_iter().chain(last).collect();
        Ok(Pushed { query: rows.then(window, input.span).filter(terms), copies })
    }
}
