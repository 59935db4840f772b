//! Moves the `&&` terms of filters towards the sources: through projections, unions, sorts, joins and aggregates.
//!
//! A term that moves sees records that it would not have seen, so it must be one that cannot fail. The compiler knows
//! which those are, given types, so the pass first types a copy of the plan. A term goes as far as it can, but stays if
//! it gets neither to a scan nor past anything costly. Streams and loops are left alone: their state is part of the job.

use indexmap::IndexMap;

use super::filters::{counts_records, is_movable_filter};
use crate::plan::aggregate::keeps_key;
use crate::plan::projection::key_columns;
use crate::plan::{
    Aggregate, Expr, Field, Fold, Graph, Input, Join, JoinKind, Key, Node, Operator, Settings, Shape, outlet,
};
use crate::value::Type;

/// Each projection on a term's way may multiply its size.
const MAX_TERM_SIZE: usize = 500;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    /// On an input of a node, before its exchange.
    Input { node: usize, position: usize },
    /// In a join's residual condition.
    Residual { join: usize },
}

/// Where a term goes, and how it reads there. A union gives it several places.
type Route = Vec<(Place, Expr)>;

pub fn push_terms_down(graph: &mut Graph, settings: &Settings) {
    let filters: Vec<_> = (0..graph.nodes.len()).filter(|id| might_move(graph, *id)).collect();
    if filters.is_empty() {
        return;
    }
    // The job itself reports what is wrong with it.
    let Ok(typed) = graph.typed_on_trial(settings) else { return };
    let router = Router { graph, typed: typed.nodes.iter().filter_map(|node| Some((node.origin?, node))).collect() };
    let routes: Vec<_> = filters.into_iter().map(|filter| (filter, router.routes(filter))).collect();

    let mut arrivals = IndexMap::<Place, Vec<Expr>>::new();
    for (place, term) in routes.iter().flat_map(|(_, routes)| routes).flatten().flatten() {
        arrivals.entry(*place).or_default().push(term.clone());
    }
    for (place, terms) in arrivals {
        settle(graph, place, terms);
    }
    for (filter, routes) in routes {
        leave(graph, filter, routes.iter().map(Option::is_some).collect());
    }
    graph.tidy();
}

/// Tells without types, which most jobs are then spared.
fn might_move(graph: &Graph, id: usize) -> bool {
    let node = &graph.nodes[id];
    is_movable_filter(node) && node.in_loop.is_none() && !reads_scan(graph, &node.inputs[0])
}

/// Whether nothing but filters lies between a scan and this input.
fn reads_scan(graph: &Graph, input: &Input) -> bool {
    graph.sole_feeder(input).is_some_and(|feeder| match &feeder.operator {
        Operator::Scan(_) => true,
        // A cache has such a step.
        Operator::Pass => feeder.inputs.len() == 1 && reads_scan(graph, &feeder.inputs[0]),
        other => other.is_filter() && reads_scan(graph, &feeder.inputs[0]),
    })
}

fn settle(graph: &mut Graph, place: Place, terms: Vec<Expr>) {
    match place {
        Place::Input { node, position } => {
            let filter = graph.insert(node, position, Operator::filter(terms, graph.nodes[node].span));
            graph.nodes[filter].name = "filter".into();
        }
        Place::Residual { join } => {
            if let Operator::Join(join) = &mut graph.nodes[join].operator {
                join.residual.extend(terms);
            }
        }
    }
}

/// Takes the terms that have moved out of their filter.
fn leave(graph: &mut Graph, filter: usize, has_moved: Vec<bool>) {
    if !has_moved.contains(&true) {
        return;
    }
    if !has_moved.contains(&false) {
        return graph.bypass(filter);
    }
    let node = &mut graph.nodes[filter];
    match &mut node.operator {
        // A closure stays whole, since a term may guard those after it.
        Operator::Call(_, call) => call.passed_terms = (0..has_moved.len()).filter(|at| has_moved[*at]).collect(),
        Operator::Filter(terms, _) => {
            let staying = terms.iter().zip(has_moved).filter(|(_, has_moved)| !has_moved);
            node.operator = Operator::filter(staying.map(|(term, _)| term.clone()).collect(), node.span);
        }
        _ => unreachable!("it is a filter"),
    }
}

struct Router<'a> {
    graph: &'a Graph,
    /// Each node's typed counterpart.
    typed: IndexMap<usize, &'a Node>,
}

impl Router<'_> {
    fn input(&self, node: usize, position: usize) -> &Input {
        &self.graph.nodes[node].inputs[position]
    }

    fn sent(&self, input: &Input) -> &Type {
        &self.typed[&input.from].gives[input.outlet]
    }

    fn is_safe(&self, term: &Expr, input: &Input) -> bool {
        term.size() <= MAX_TERM_SIZE && term.type_if_total(self.sent(input)) == Some(Type::Bool)
    }

    /// For each of a filter's terms, where it goes, if anywhere.
    fn routes(&self, filter: usize) -> Vec<Option<Route>> {
        let input = self.input(filter, 0);
        let record = self.sent(input);
        let mut terms = self.graph.nodes[filter].operator.terms(record).unwrap_or_default();
        // A whole filter may give null, as an operand of `&&` may not.
        if let [only] = &mut terms[..]
            && only.type_if_total(record) == Some(Type::Bool.nullable())
        {
            *only = only.clone().or_else(Expr::flag(false));
        }
        terms.iter().map(|term| self.past_feeder(term, input).filter(|_| self.is_safe(term, input))).collect()
    }

    /// Takes a term about an input's records past the node that gives them.
    fn past_feeder(&self, term: &Expr, input: &Input) -> Option<Route> {
        let id = input.from;
        let node =
            self.graph.sole_feeder(input).filter(|node| node.in_loop.is_none() && input.outlet == outlet::MAIN)?;
        let has_effects = node.operator.calls().iter().any(|call| call.function.has_effects());
        if node.inputs.iter().any(counts_records) || has_effects || term.size() > MAX_TERM_SIZE {
            return None;
        }
        match &node.operator {
            Operator::Pass | Operator::Sort { .. } => {
                let routes = (0..node.inputs.len()).map(|position| self.at_least_to(term.clone(), id, position));
                Some(routes.collect::<Option<Vec<_>>>()?.concat())
            }
            Operator::Join(join) => self.past_join(term, id, join),
            Operator::Aggregate(aggregate) => self.past_aggregate(term, id, aggregate),
            Operator::Reduce { fold: Fold::Whole, keeps_key: true, .. } => self.past_reducer(term, id),
            _ if is_movable_filter(node) => self.past_feeder(term, &node.inputs[0]),
            _ if node.inputs.len() == 1 => {
                let term = term.through(&node.operator.projection(&self.typed[&id].takes[0])?);
                match reads_scan(self.graph, &node.inputs[0]) {
                    true => self.at_least_to(term, id, 0),
                    false => self.past_feeder(&term, &node.inputs[0]),
                }
            }
            _ => None,
        }
    }

    /// Takes a term to an input of a node, and further if it can.
    fn at_least_to(&self, term: Expr, node: usize, position: usize) -> Option<Route> {
        let input = self.input(node, position);
        if !self.is_safe(&term, input) {
            return None;
        }
        self.past_feeder(&term, input).or_else(|| Some(vec![(Place::Input { node, position }, term)]))
    }

    fn past_join(&self, term: &Expr, id: usize, join: &Join) -> Option<Route> {
        // A join refuses keys of any type if the two sides' never match, which fewer records could make so.
        let keys = &self.typed[&id].takes[0].parts()[1];
        if keys.contains(&|ty| *ty == Type::Any) {
            return None;
        }
        if join.kind.is_filter() {
            return self.at_least_to(term.clone(), id, 0);
        }
        let reads_only = |port: i64| {
            term.columns_read().is_some_and(|sides| sides.iter().all(|side| **side == Field::Position(port)))
        };
        let of_one_side = term.over_its_half();
        // Fewer records on a side that can be missing would give more nulls.
        match join.kind {
            JoinKind::Inner | JoinKind::Left if reads_only(0) => self.at_least_to(of_one_side, id, 0),
            JoinKind::Inner | JoinKind::Right if reads_only(1) => self.at_least_to(of_one_side, id, 1),
            JoinKind::Inner if term.type_if_total(&self.typed[&id].gives[0]) == Some(Type::Bool) => {
                Some(vec![(Place::Residual { join: id }, term.clone())])
            }
            _ => None,
        }
    }

    /// A term about the key drops whole groups, or none of a group's records.
    fn past_aggregate(&self, term: &Expr, id: usize, aggregate: &Aggregate) -> Option<Route> {
        let input = self.input(id, 0);
        let key = input.key()?;
        match &aggregate.shape {
            Shape::InPlace(fields) if keeps_key(fields, key) => self.past_reducer(term, id),
            Shape::Rows(_) if !aggregate.shape.has_effects() => {
                let (expr, ty) = self.exact_key(key, self.sent(input))?;
                let columns = key_columns(key.fields().as_deref(), &ty)?;
                let is_of_key = |read: &&Field| columns.iter().any(|(name, _)| **read == Field::Name(name.clone()));
                term.columns_read().filter(|read| read.iter().all(is_of_key))?;
                let of_key = term.through(&Expr::row(columns));
                let of_record = of_key.through(&expr);
                self.at_least_to(of_record, id, 0)
            }
            _ => None,
        }
    }

    /// The same, where a group's result is a record with its key.
    fn past_reducer(&self, term: &Expr, id: usize) -> Option<Route> {
        let input = self.input(id, 0);
        let key = input.key()?;
        let fields = key.fields()?;
        let record = self.sent(input);
        let is_of_key = |read: &&Field| {
            let is_exact = Expr::column((*read).clone()).type_if_total(record).is_some_and(|ty| is_exact(&ty));
            is_exact && (fields.is_empty() || fields.contains(read))
        };
        let reads_key = match term.columns_read() {
            Some(read) => read.iter().all(is_of_key),
            None => fields.is_empty() && is_exact(record),
        };
        self.at_least_to(term.clone(), id, 0).filter(|_| reads_key)
    }

    /// What a key computes, and its type, if it cannot fail and its equal values are the same.
    fn exact_key(&self, key: &Key, record: &Type) -> Option<(Expr, Type)> {
        let expr = Operator::map(key.expr.clone(), "", key.span).projection(record)?;
        let ty = expr.type_if_total(record).filter(is_exact)?;
        Some((expr, ty))
    }
}

/// Whether values of this type that are equal cannot be told apart, as 1 and 1.0, or 0.0 and -0.0, can.
pub fn is_exact(ty: &Type) -> bool {
    match ty {
        Type::Float | Type::Any => false,
        Type::Union(members) => matches!(&members[..], [only, Type::Null] if is_exact(only)),
        other => other.children().iter().all(is_exact),
    }
}
