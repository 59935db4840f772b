//! Finds the inner joins whose pairs must pass an inequality between their sides, and lets those search for partners.
//!
//! The conditions stay where they are. So a search need only find every pair that might pass.

use indexmap::IndexMap;

use crate::function::compile::{Call, Role};
use crate::plan::expr::open;
use crate::plan::{Exchange, Expr, Field, Graph, Join, JoinKind, Key, Node, Operator, Search, Settings};
use crate::value::{Reads, Type};

/// `low <= high`, where `low` is of the side at `low_port` and `high` of the other. Each is an expression over its own side's record.
#[derive(Clone)]
struct Inequality {
    low_port: usize,
    low: Expr,
    high: Expr,
}

pub fn search_ranges(graph: &mut Graph, settings: &Settings) {
    let joins: Vec<_> = (0..graph.nodes.len()).filter(|id| has_conditions(graph, *id)).collect();
    if joins.is_empty() {
        return;
    }
    // The job itself reports what is wrong with it.
    let Ok(trial) = graph.typed_on_trial(settings) else { return };
    let typed: IndexMap<_, _> = trial.nodes.iter().filter_map(|node| Some((node.origin?, node))).collect();
    for id in joins {
        let sides = [0, 1].map(|port| &typed[&id].takes[port].parts()[0]);
        let terms = conditions(graph, id, &typed);
        let found: Vec<_> = terms.iter().flat_map(|term| inequalities(term, sides)).collect();
        let by_port = [0, 1].map(|port| found.iter().find(|each| each.low_port == port).cloned());
        search(&mut graph.nodes[id], by_port);
    }
}

/// The projections that alone follow a node, and the filter after them.
fn way_to_filter(graph: &Graph, mut id: usize) -> Option<(Vec<usize>, usize)> {
    let mut projections = Vec::new();
    loop {
        let [(next, input)] = graph.consumers(id).collect::<Vec<_>>()[..] else { return None };
        let node = &graph.nodes[next];
        if input.exchange != Exchange::Any || node.inputs.len() > 1 {
            return None;
        }
        if node.operator.is_filter() {
            return Some((projections, next));
        }
        if !matches!(node.operator, Operator::Project(..) | Operator::Call(Role::Map | Role::Pair, _)) {
            return None;
        }
        projections.push(next);
        id = next;
    }
}

fn has_conditions(graph: &Graph, id: usize) -> bool {
    let node = &graph.nodes[id];
    let Operator::Join(Join { kind: JoinKind::Inner, residual, matches_null: false, .. }) = &node.operator else {
        return false;
    };
    !node.is_stream && node.in_loop.is_none() && (!residual.is_empty() || way_to_filter(graph, id).is_some())
}

/// What is true of each pair of a join that gets past the next filter.
fn conditions(graph: &Graph, id: usize, typed: &IndexMap<usize, &Node>) -> Vec<Expr> {
    let Operator::Join(join) = &graph.nodes[id].operator else { return Vec::new() };
    let of_filter = || {
        let (projections, filter) = way_to_filter(graph, id)?;
        let record = &typed[&filter].takes[0];
        let terms = graph.nodes[filter].operator.terms(record)?;
        let mut terms: Vec<_> = terms.into_iter().flat_map(|term| opened(term, record)).collect();
        for step in projections.iter().rev() {
            let projection = graph.nodes[*step].operator.projection(&typed[step].takes[0])?;
            terms = terms.iter().map(|term| term.through(&projection)).collect();
        }
        Some(terms)
    };
    [join.residual.clone(), of_filter().unwrap_or_default()].concat()
}

/// The `&&` terms of a term, which may be a closure of two records.
fn opened(term: Expr, record: &Type) -> Vec<Expr> {
    match term {
        Expr::Closure(function, arguments) if arguments.len() == 2 => {
            let halves = Expr::Tuple(arguments);
            let body = halves.type_if_total(record).and_then(|pair| open::result(&function, &pair, true));
            body.map_or(Vec::new(), |body| opened(body.through(&halves), record))
        }
        Expr::Call(name, terms) if name == "&&" => terms.into_iter().flat_map(|term| opened(term, record)).collect(),
        other => vec![other],
    }
}

fn inequalities(term: &Expr, sides: [&Type; 2]) -> Vec<Inequality> {
    let Expr::Call(symbol, operands) = term else { return Vec::new() };
    let [a, b] = &operands[..] else { return Vec::new() };
    let Some((a, b)) = Operand::of(a, sides).zip(Operand::of(b, sides)) else { return Vec::new() };
    let ordered = match symbol.as_str() {
        "<" | "<=" => vec![[&a, &b]],
        ">" | ">=" => vec![[&b, &a]],
        // Two nulls are equal.
        "==" if !a.may_be_null || !b.may_be_null => vec![[&a, &b], [&b, &a]],
        _ => Vec::new(),
    };
    ordered.into_iter().filter_map(|[low, high]| low.at_most(high)).collect()
}

/// A value of one side.
struct Operand {
    port: usize,
    expr: Expr,
    /// Without null.
    ty: Type,
    may_be_null: bool,
}

impl Operand {
    fn of(operand: &Expr, sides: [&Type; 2]) -> Option<Operand> {
        let read = operand.columns_read()?;
        let reads_only = |port: &usize| read.iter().all(|side| **side == Field::Position(*port as i64));
        let port = (0..2).find(reads_only).filter(|_| !read.is_empty())?;
        let expr = operand.over_its_half();
        if !expr.is_plain() || expr.has_effects() || !can_only_overflow(&expr, sides[port]) {
            return None;
        }
        let mut call = Call::new(expr.function("", crate::error::Span::NONE), false);
        match call.type_as(Role::Map, sides[port], &Reads::default()).ok()?.members() {
            [ty] => Some(Operand { port, expr, ty: ty.clone(), may_be_null: false }),
            [ty, Type::Null] => Some(Operand { port, expr, ty: ty.clone(), may_be_null: true }),
            _ => None,
        }
    }

    fn at_most(&self, high: &Operand) -> Option<Inequality> {
        let both = |test: fn(&Type) -> bool| test(&self.ty) && test(&high.ty);
        let is_ordered = both(Type::is_number) || both(Type::is_time) || both(|ty| *ty == Type::Str);
        // Rounding keeps the order of numbers, and only adds ties.
        let is_rounded = both(Type::is_number) && self.ty != high.ty;
        let key = |expr: &Expr| if is_rounded { expr.clone().cast(Type::Float) } else { expr.clone() };
        let inequality = Inequality { low_port: self.port, low: key(&self.expr), high: key(&high.expr) };
        (is_ordered && self.port != high.port).then_some(inequality)
    }
}

/// A bound is computed for every record, even where an earlier term would have kept a pair from it.
fn can_only_overflow(expr: &Expr, record: &Type) -> bool {
    match expr {
        _ if expr.columns_read().is_some_and(|read| read.is_empty()) => true,
        Expr::Call(symbol, operands) if ["+", "-", "*"].contains(&symbol.as_str()) => {
            operands.iter().all(|operand| can_only_overflow(operand, record))
        }
        Expr::Routine(routine, operands) if ["+", "-", "*"].contains(&routine.name.as_str()) => {
            operands.iter().all(|operand| can_only_overflow(operand, record))
        }
        _ => expr.type_if_total(record).is_some(),
    }
}

/// `by_port` has the inequality in which each port is the lower.
fn search(node: &mut Node, by_port: [Option<Inequality>; 2]) {
    let has_key = node.inputs[0].key().is_some();
    let bounded = by_port.each_ref().map(Option::is_some);
    // One bound leaves a key about half of its pairs, which does not pay for sorting.
    let pays = if has_key { bounded == [true; 2] } else { bounded.contains(&true) };
    let Operator::Join(join) = &mut node.operator else { return };
    if !pays {
        return;
    }
    join.search = Some(Search::Overlap(bounded));
    let key = |expr: Expr| Key { expr, span: node.span };
    for input in &mut node.inputs {
        let low = by_port[input.port].clone().map(|own| own.low);
        let high = by_port[1 - input.port].clone().map(|other| other.high);
        // A bound that does not count repeats the one that does.
        let bounds = [low.clone().or(high.clone()), high.or(low)];
        let equal = input.key().cloned().unwrap_or(key(Expr::Tuple(Vec::new())));
        input.keys = Some([equal].into_iter().chain(bounds.into_iter().flatten().map(key)).collect());
    }
}
