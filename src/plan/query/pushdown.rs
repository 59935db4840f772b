//! Moves a query's terms as close to its tables as they can go, and makes those between tables their joins' own.
//!
//! Unlike a closure's, a term may move even if it can fail, as in any SQL. But it stays behind the terms before it
//! that are about the same table, which may be its guards.

use foldhash::{HashMap, HashSet};

use super::terms::{carried, factored, implied, is_safe, is_simple};
use super::{Id, Op, Query, Step, id_of, ids_in, substituted};
use crate::plan::{Expr, JoinKind};

/// Each step on a term's way may multiply its size.
const MAX_TERM_SIZE: usize = 50;

impl Query {
    pub(super) fn with_terms_pushed_down(&self) -> Query {
        let mut mover = Mover::default();
        mover.count_readers(self);
        mover.sink(self, Vec::new())
    }
}

#[derive(Default)]
struct Mover {
    /// How many steps read each shared one.
    readers: HashMap<*const Step, usize>,
    rewritten: HashMap<*const Step, Query>,
}

/// The terms that `can_move` picks out, and the others.
fn split(terms: Vec<Expr>, can_move: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    terms.into_iter().partition(|term| !term.has_effects() && can_move(term))
}

/// As [`split`], for terms on the same rows. Once one stays, only those pass it that need no guard.
fn split_in_order(terms: Vec<Expr>, can_move: impl Fn(&Expr) -> bool) -> (Vec<Expr>, Vec<Expr>) {
    let mut has_stayed = false;
    terms.into_iter().partition(|term| {
        let moves = !term.has_effects() && (!has_stayed || is_safe(term)) && can_move(term);
        has_stayed |= !moves;
        moves
    })
}

/// Tells whether a column is one of a query's.
fn columns_of(query: &Query) -> impl Fn(&Id) -> bool {
    let columns: HashSet<_> = query.columns.iter().collect();
    move |id| columns.contains(id)
}

/// The terms that can be said in the columns that `definitions` are made of, as they read there, and the others.
fn through(terms: Vec<Expr>, definitions: &[(Id, Expr)]) -> (Vec<Expr>, Vec<Expr>) {
    let definitions: HashMap<_, _> = definitions.iter().map(|(id, expr)| (id, expr)).collect();
    let rewrite = |term: &Expr| substituted(term, &|id| definitions.get(id).copied().cloned());
    let (moving, staying) = split_in_order(terms, |term| {
        let rewritten = rewrite(term);
        let is_small = rewritten.size() <= MAX_TERM_SIZE.max(term.size());
        ids_in(term).all(|id| definitions.contains_key(id)) && is_small && !rewritten.has_effects()
    });
    (moving.iter().map(rewrite).flat_map(factored).collect(), staying)
}

impl Mover {
    fn count_readers(&mut self, query: &Query) {
        if let Op::Shared = query.op {
            let readers = self.readers.entry(query.identity()).or_default();
            *readers += 1;
            if *readers > 1 {
                return;
            }
        }
        query.inputs.iter().for_each(|input| self.count_readers(input));
    }

    /// The query's rows for which `terms` are true.
    fn sink(&mut self, query: &Query, terms: Vec<Expr>) -> Query {
        let (moving, staying) = match &query.op {
            Op::Shared if self.readers[&query.identity()] == 1 => return self.sink(&query.inputs[0], terms),
            Op::Shared => return self.shared(query).filter(terms),
            Op::Filter(own) if own.iter().all(|term| !term.has_effects()) => {
                let all = own.iter().cloned().flat_map(factored).chain(terms).collect();
                return self.sink(&query.inputs[0], all);
            }
            Op::Filter(own) => {
                let (moving, staying) = split_in_order(own.clone(), |_| true);
                let input = self.sink(&query.inputs[0], moving.into_iter().flat_map(factored).collect());
                return input.filter([staying, terms].concat());
            }
            Op::Join(kind, own) => return self.sink_join(query, *kind, own, terms),
            Op::AsOf { .. } => return self.sink_as_of(query, terms),
            Op::Select(columns) => through(terms, columns),
            Op::Aggregate { keys, .. } if !keys.is_empty() => through(terms, keys),
            Op::Window { partition, .. } => {
                let keys: Vec<_> = partition.iter().filter_map(id_of).collect();
                split_in_order(terms, |term| ids_in(term).all(|id| keys.contains(&id)))
            }
            // The inputs' types may differ from the union's.
            Op::Union => split(terms, is_simple),
            Op::Sort(_) | Op::Unnest { .. } => {
                split(terms, |term| ids_in(term).all(|id| query.inputs[0].has_column(id)))
            }
            _ => (Vec::new(), terms),
        };
        let inputs: Vec<_> = query.inputs.iter().map(|input| self.sink(input, moving.clone())).collect();
        query.with_inputs(inputs).filter(staying)
    }

    fn shared(&mut self, query: &Query) -> Query {
        if let Some(known) = self.rewritten.get(&query.identity()) {
            return known.clone();
        }
        let rewritten = self.sink(&query.inputs[0], Vec::new()).shared();
        self.rewritten.insert(query.identity(), rewritten.clone());
        rewritten
    }

    fn sink_as_of(&mut self, query: &Query, terms: Vec<Expr>) -> Query {
        let is_left = columns_of(&query.inputs[0]);
        let (moving, staying) = split(terms, |term| ids_in(term).all(&is_left));
        let inputs = [self.sink(&query.inputs[0], moving), self.sink(&query.inputs[1], Vec::new())];
        query.with_inputs(inputs).filter(staying)
    }

    /// `own` are the join's terms, and `after` those on its result.
    fn sink_join(&mut self, query: &Query, kind: JoinKind, own: &[Expr], after: Vec<Expr>) -> Query {
        let [left, right] = &query.inputs[..] else { unreachable!("a join has two inputs") };
        let [is_left, is_right] = [left, right].map(columns_of);
        let [needs_left, needs_right] = [&is_left, &is_right].map(|is_own| {
            let is_missing = |part: &Expr| id_of(part).is_some_and(is_own);
            after.iter().any(|term| term.rejects_null(&is_missing))
        });
        let own: Vec<_> = own.iter().cloned().flat_map(factored).collect();
        let kind = match kind {
            JoinKind::Left if needs_right => JoinKind::Inner,
            JoinKind::Full if needs_left => return self.sink_join(query, JoinKind::Left, &own, after),
            JoinKind::Full if needs_right => {
                let swapped = query.with_inputs([right.clone(), left.clone()]);
                return self.sink_join(&swapped, JoinKind::Left, &own, after);
            }
            other => other,
        };
        let of_left = |term: &Expr| ids_in(term).all(&is_left);
        let of_right = |term: &Expr| ids_in(term).all(&is_right);
        let (to_left, to_right, own, after) = match kind {
            JoinKind::Inner => {
                let mut all = [own, after].concat();
                all.extend(carried(&all, &all));
                let (mut to_left, rest) = split(all, of_left);
                let (mut to_right, between) = split(rest, of_right);
                to_left.extend(between.iter().filter_map(|term| implied(term, &is_left)));
                to_right.extend(between.iter().filter_map(|term| implied(term, &is_right)));
                (to_left, to_right, between, Vec::new())
            }
            JoinKind::Full => (Vec::new(), Vec::new(), own, after),
            _ => {
                let (to_left, after) = split(after, of_left);
                let (mut to_right, own) = split(own, of_right);
                to_right.extend(carried(&to_left, &own).into_iter().filter(of_right));
                (to_left, to_right, own, after)
            }
        };
        let [left, right] = [self.sink(left, to_left), self.sink(right, to_right)];
        match kind {
            JoinKind::Semi => semi_join(left, right, own, query),
            _ => left.join(kind, right, own, query.span),
        }
        .filter(after)
    }
}

/// A semi join is a filter, so it goes to the one side of an inner join that it is about.
fn semi_join(left: Query, right: Query, terms: Vec<Expr>, original: &Query) -> Query {
    let is_about = |side: &Query| terms.iter().flat_map(ids_in).all(|id| side.has_column(id) || right.has_column(id));
    if let Op::Join(JoinKind::Inner, _) = left.op
        && let Some(position) = left.inputs.iter().position(is_about)
    {
        let mut inputs = left.inputs.clone();
        inputs[position] = semi_join(inputs[position].clone(), right, terms, original);
        return left.with_inputs(inputs);
    }
    left.join(JoinKind::Semi, right, terms, original.span)
}
