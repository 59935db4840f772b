//! Gives every port and outlet its type, and drops the fields that nothing reads.
//!
//! Sources and keys hide the fields that are not known to be read. A pass over the plan marks those that it had to
//! look at, and passes are repeated until one finds no more, and no loop's type has widened.

use std::collections::HashSet;

use super::comparable::{can_equal, check_comparable, unequal_keys};
use super::lower::delivered;
use super::{Clock, Exchange, Fold, Graph, Join, Node, Operator, Process, Projection, Scan, Settings, Window, port};
use super::{Need, Search, Sliding, objects, old_types};
use crate::connector::Sink;
use crate::error::{Cause, Error, Result};
use crate::function::compile::{Call, Role};
use crate::function::stream::Scope;
use crate::value::{Reads, Type};

/// A type that nests deeper is growing with each round or record, and becomes `any`.
const MAX_GROWING_DEPTH: usize = 8;

/// A field that a node gives, by its position among the record's leaves.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Leaf {
    node: usize,
    position: usize,
}

/// One pass over the plan.
struct Pass<'a> {
    reads: Reads,
    known_read: &'a HashSet<Leaf>,
    /// Each with the type that stands for it.
    hidden: Vec<(Leaf, Type)>,
    settings: &'a Settings,
    /// For each node, whether its records may be unified with others later on.
    will_merge: &'a [bool],
}

pub fn assign_types(graph: &mut Graph, settings: &Settings) -> Result<()> {
    if !settings.compiles {
        let calls = graph.nodes.iter_mut().flat_map(|node| node.operator.calls_mut());
        let users = calls.filter(|call| call.function.builtin.is_none());
        users.for_each(|call| call.interpreted = Some("`execution.compile` is false".into()));
    }
    let can_rerun = can_rerun(graph);
    let will_merge = will_merge(graph);
    let mut known_read = HashSet::new();
    // For each loop variable, the type of what later rounds bring.
    let mut fed_back = vec![Type::Never; graph.nodes.len()];
    loop {
        let mut pass = Pass {
            reads: Reads::default(),
            known_read: &known_read,
            hidden: Vec::new(),
            settings,
            will_merge: &will_merge,
        };
        for id in 0..graph.nodes.len() {
            let span = graph.nodes[id].span;
            pass.type_node(graph, id, &fed_back[id], can_rerun[id]).map_err(|error| error.at(span))?;
        }
        let has_widened = pass.close_loops(graph, &mut fed_back);
        let newly_read = pass.newly_read();
        if newly_read.is_empty() && !has_widened {
            return if settings.falls_back { Ok(()) } else { check_compiled(graph) };
        }
        known_read.extend(newly_read);
    }
}

fn will_merge(graph: &Graph) -> Vec<bool> {
    let mut will_merge = vec![graph.is_stream; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let is_union = node.inputs.iter().filter(|input| input.port == port::MAIN).count() > 1;
        // A user's closure may choose between two records.
        let may_choose = node.operator.calls().iter().any(|call| call.spread);
        let merges = is_union || may_choose || will_merge[id];
        node.inputs.iter().for_each(|input| will_merge[input.from] |= merges);
    }
    will_merge
}

fn check_compiled(graph: &Graph) -> Result<()> {
    let mut calls = graph.nodes.iter().flat_map(|node| node.operator.calls());
    match calls.find_map(|call| Some((call.interpreted.as_ref()?, call.function.span))) {
        Some((reason, span)) => Err(Error::new(format!("this closure cannot be compiled: {reason}")).at(span)),
        None => Ok(()),
    }
}

fn bounded(ty: Type) -> Type {
    if ty.depth() > MAX_GROWING_DEPTH { Type::Any } else { ty }
}

/// For each node, whether the job could start over at any of its records without the user seeing it twice.
pub fn can_rerun(graph: &Graph) -> Vec<bool> {
    let is_repeatable = !graph.is_stream && graph.sources().all(|source| source.is_repeatable());
    let mut can_rerun = vec![is_repeatable; graph.nodes.len()];
    for (id, node) in graph.nodes.iter().enumerate().rev() {
        let waits_for_all = matches!(
            node.operator,
            Operator::Reduce { fold: Fold::Whole, .. }
                | Operator::Group { .. }
                | Operator::Sort { .. }
                | Operator::Arrange { .. }
        ) && node.inputs.iter().all(|input| input.exchange != Exchange::Any);
        let prints = matches!(
            node.operator,
            Operator::Sink(Sink::Print { .. } | Sink::Stdout(_)) | Operator::Call(Role::Consume, _)
        );
        if prints || !can_rerun[id] && !waits_for_all {
            node.inputs.iter().for_each(|input| can_rerun[input.from] = false);
        }
    }
    can_rerun
}

/// The record and the keys of a keyed row.
fn halves(keyed: &Type) -> (Type, Type) {
    (keyed.parts()[0].clone(), keyed.parts()[1].clone())
}

impl Pass<'_> {
    fn type_node(&mut self, graph: &mut Graph, id: usize, fed_back: &Type, can_rerun: bool) -> Result<()> {
        let node = &graph.nodes[id];
        let ports = node.inputs.iter().map(|input| input.port + 1).max().unwrap_or(0);
        let mut takes = vec![Type::Never; ports];
        for input in node.inputs.iter().filter(|input| !node.closes_loop(input)) {
            if input.is_compared {
                check_comparable(&takes[input.port], delivered(graph, input))?;
            }
            takes[input.port] = takes[input.port].unify(delivered(graph, input), &self.reads);
        }
        let has_times = match node.operator {
            Operator::Timestamps(_) => halves(&takes[0]).1.contains(&|ty| ty.is_time()),
            _ => node.inputs.iter().any(|input| graph.nodes[input.from].clock == Clock::Times),
        };
        let node = &mut graph.nodes[id];
        if node.clock != Clock::None {
            node.clock = if has_times { Clock::Times } else { Clock::Millis };
        }
        node.takes = takes;
        objects::unmark_table(node);
        node.gives = self.outlets(id, node, fed_back, can_rerun)?;
        if self.settings.recovery.checkpoints.is_some() {
            self.keep_state_whole(node);
        }
        node.gives.iter().try_for_each(Type::check_size)
    }

    /// A later script may read fields of the state that this one does not.
    fn keep_state_whole(&self, node: &Node) {
        let stored = match &node.operator {
            Operator::Reduce { .. } | Operator::Window(_) | Operator::IntervalJoin { .. } => node.takes.clone(),
            Operator::Process(process) => {
                let mut scope = process.calls[0].scope.clone().expect("typing has set it");
                scope.types_mut().map(|ty| ty.clone()).collect()
            }
            _ => Vec::new(),
        };
        for ty in &stored {
            self.reads.read_all(ty);
        }
    }

    /// Types the inputs that close a loop. Returns whether any variable needs a wider type than it had.
    fn close_loops(&self, graph: &mut Graph, fed_back: &mut [Type]) -> bool {
        let mut has_widened = false;
        for (id, position) in graph.all_inputs() {
            let node = &graph.nodes[id];
            let input = &node.inputs[position];
            if !node.closes_loop(input) {
                continue;
            }
            let ty = delivered(graph, input).clone();
            let port = input.port;
            if port == port::NEXT_ROUND {
                fed_back[id] = bounded(node.takes[0].unify(&self.reads.read_all(&ty), &self.reads));
                has_widened |= fed_back[id] != node.takes[0];
            } else {
                graph.nodes[id].takes[port] = ty;
            }
        }
        has_widened
    }

    fn newly_read(&self) -> Vec<Leaf> {
        self.hidden.iter().filter(|(_, hidden)| self.reads.was_read(hidden)).map(|(leaf, _)| *leaf).collect()
    }

    fn hide_unread(&mut self, node: usize, record: &Type) -> Type {
        let mut leaf = Leaf { node, position: 0 };
        record.map_leaves(&mut |ty| {
            leaf.position += 1;
            // Hiding it again lets one pass find all the keys that it must get through. But two fields that stand for one
            // would both be read where they meet.
            let is_hidden_again = matches!(ty, Type::Unread(_)) && !self.will_merge[node];
            if !self.settings.optimizes || self.known_read.contains(&leaf) || ty.width() == 0 && !is_hidden_again {
                return ty.clone();
            }
            let hidden = self.reads.hide(ty);
            self.hidden.push((leaf, hidden.clone()));
            hidden
        })
    }

    /// May widen what the node takes.
    fn outlets(&mut self, id: usize, node: &mut Node, fed_back: &Type, can_rerun: bool) -> Result<Vec<Type>> {
        let Node { operator, takes, inputs, span, clock, .. } = node;
        let input = takes.first().cloned().unwrap_or(Type::Never);
        Ok(vec![match operator {
            Operator::Scan(Scan { source, .. }) => {
                return Ok(vec![self.hide_unread(id, &source.record_type(can_rerun)?), Type::Str]);
            }
            Operator::Sink(Sink::Count | Sink::Discard) => input,
            Operator::Sink(_) => self.reads.read_all(&input),
            Operator::Pass if inputs[0].keys.is_some() => halves(&input).0,
            Operator::Pass
            | Operator::Limit(_)
            | Operator::Contenders { .. }
            | Operator::Arrange { .. }
            | Operator::Sort { is_partial: true, .. } => input,
            Operator::Sort { .. } => halves(&input).0,
            Operator::Call(role, call) => {
                for ((_, record), taken) in call.broadcast_sets.iter_mut().zip(&takes[1..]) {
                    record.clone_from(taken);
                }
                if call.spread && input == Type::Any {
                    takes[0] = Type::tuple([Type::Any, Type::Any]);
                }
                call.type_as(*role, &takes[0], &self.reads)?
            }
            Operator::TryMap(call) => return Ok(vec![call.type_as(Role::Map, &input, &self.reads)?, input]),
            Operator::Filter(_, call) => call.type_as(Role::Filter, &input, &self.reads)?,
            // It stands for its source, so it hides fields as that does.
            Operator::Project(_, Some(call)) if old_types::is_conversion(call) => {
                let old = call.type_as(Role::Map, &input, &self.reads)?;
                self.hide_unread(id, &old)
            }
            Operator::Project(Projection::Computed(_), Some(call)) => call.type_as(Role::Map, &input, &self.reads)?,
            Operator::Project(projection, call) => {
                let input = self.reads.read(&input);
                let function = projection.expr(&self.with_rows_revealed(&input))?.function("fields", *span);
                call.insert(Call::new(function, false)).type_as(Role::Map, &input, &self.reads)?
            }
            Operator::Aggregate(_) | Operator::Over(_) => unreachable!("expanded before typing"),
            Operator::Ranks { .. } => Type::tuple([Type::tuple(vec![Type::Int; 3]), halves(&input).0]),
            Operator::Slide(slide) => self.slid(&mut slide.method, &mut takes[0])?,
            Operator::Key(keys) => {
                let keys =
                    keys.iter_mut().map(|key| Ok(self.reads.read_all(&key.type_as(Role::Map, &input, &self.reads)?)));
                let keys = Type::tuple(keys.collect::<Result<Vec<_>>>()?);
                Type::tuple([self.hide_unread(id, &input), keys])
            }
            Operator::Cast(declared) => {
                self.reads.read_all(&input);
                declared.clone()
            }
            Operator::Reduce { reducer, gives_keys, .. } => {
                let (record, keys) = halves(&input);
                let state = self.state_of(reducer, record)?;
                takes[0] = Type::tuple([state.clone(), keys]);
                if *gives_keys { takes[0].clone() } else { state }
            }
            Operator::Group { .. } if takes.len() == 1 => Type::list(halves(&input).0),
            Operator::Group { .. } => Type::tuple(self.match_keys(takes)?.map(Type::list)),
            Operator::Join(join) => self.joined(join, takes)?,
            Operator::JoinAll(_) => Type::tuple(takes.clone()),
            Operator::Ranges { .. } => Type::tuple([input, Type::tuple([Type::Int])]),
            Operator::Timestamps(_) => halves(&input).0,
            Operator::NoTimestamps | Operator::SortByTime => input,
            Operator::Process(process) => return self.processed(process, takes),
            Operator::Window(window) => return self.windowed(window, *clock, takes),
            Operator::IntervalJoin { .. } if *clock == Clock::None => {
                return Err(
                    Error::new("an interval join needs event time").note("call `assign_timestamps` on both streams")
                );
            }
            Operator::IntervalJoin { .. } => Type::tuple(self.match_keys(takes)?),
            Operator::Tally => Type::tuple([Type::Int, Type::Int]),
            Operator::Index => Type::tuple([Type::Int, input]),
            Operator::LoopVariable { .. } => {
                let ty = self.reads.read_all(&input).unify(fed_back, &self.reads);
                takes[..2].fill(ty.clone());
                return Ok(vec![if inputs[0].keys.is_some() { halves(&ty).0 } else { ty }; 2]);
            }
        }])
    }

    /// A projection must know which halves of a pair are rows.
    fn with_rows_revealed(&self, pair: &Type) -> Type {
        let Type::Tuple(halves) = pair else { return pair.clone() };
        let may_be_row = |half: &Type| self.reads.peek(half).contains(&|ty| matches!(ty, Type::Row(..) | Type::Any));
        Type::tuple(halves.iter().map(|half| if may_be_row(half) { self.reads.read(half) } else { half.clone() }))
    }

    /// The narrowest type that holds the records, and all that the reducer makes of them.
    fn state_of(&self, reducer: &mut Call, mut state: Type) -> Result<Type> {
        loop {
            let result = reducer.type_as(Role::Map, &Type::tuple([state.clone(), state.clone()]), &self.reads)?;
            let wider = state.unify(&result, &self.reads);
            if wider == state {
                return Ok(state);
            }
            state = bounded(wider);
        }
    }

    fn slid(&self, method: &mut Sliding, input: &mut Type) -> Result<Type> {
        let [carried, state, keys] = input.parts() else { return Ok(Type::Never) };
        let state = match method {
            Sliding::Merge(reducer) => self.state_of(reducer, state.clone())?,
            Sliding::Count { .. } => self.reads.read_all(state),
        };
        let result = match method {
            Sliding::Merge(_) => state.clone(),
            Sliding::Count { need: Need::Quantile, .. } => Type::Float.nullable(),
            Sliding::Count { need: Need::DistinctCount, .. } => Type::Int,
            Sliding::Count { .. } => state.nullable(),
        };
        let key = Type::unify_all(self.reads.read_all(keys).parts(), &self.reads).with_one_form();
        let output = Type::tuple([carried.clone(), Type::Bool, result]);
        *input = Type::tuple([carried.clone(), state, Type::tuple(vec![key; keys.parts().len()])]);
        Ok(output)
    }

    /// Types the closures of a `process` together, until their state has a type that holds all they store.
    fn processed(&self, process: &mut Process, takes: &mut [Type]) -> Result<Vec<Type>> {
        if takes.len() == 2 {
            self.match_keys(takes)?;
        }
        let mut scope = Scope::new(process.calls.iter().map(|call| &call.function), &process.tags);
        loop {
            let mut reason = process.calls.iter().find_map(|call| call.interpreted.clone());
            let is_plain =
                matches!(scope.state, Type::Row(..)) && scope.types_mut().all(|ty| ty.depth() <= MAX_GROWING_DEPTH);
            if !is_plain {
                reason.get_or_insert_with(|| "state that is not only used as `ctx.state.NAME`".into());
            }
            if let Some(reason) = reason {
                process.calls.iter_mut().for_each(|call| call.interpreted = Some(reason.clone()));
                scope = scope.untyped();
            }
            let before = scope.clone();
            let mut output = Type::Never;
            for index in 0..process.calls.len() {
                let input = process.input(index, takes);
                let is_for_timers = index == process.ports;
                let role = if is_for_timers { Role::FlatMap } else { process.role };
                let call = &mut process.calls[index];
                call.scope = Some(scope);
                output = output.unify(&call.type_as(role, &input, &self.reads)?, &self.reads);
                scope = call.scope.clone().expect("set above");
            }
            if scope == before {
                return Ok([output].into_iter().chain(scope.side_outputs.into_iter().map(|(_, ty)| ty)).collect());
            }
        }
    }

    fn windowed(&self, window: &mut Window, clock: Clock, takes: &mut [Type]) -> Result<Vec<Type>> {
        let (record, keys) = halves(&takes[0]);
        let bound = if window.has_time_bounds(clock) { Type::TIME } else { Type::Int };
        let bounds = Type::Row(["start".into(), "end".into()].into(), vec![bound; 2].into());
        if let Some(reducer) = &mut window.reducer {
            let state = self.state_of(reducer, record)?;
            takes[0] = Type::tuple([state.clone(), keys]);
            let result = if window.gives_bounds { Type::tuple([state.clone(), bounds]) } else { state.clone() };
            return Ok(vec![result, state]);
        }
        if takes.len() == 2 {
            return Ok(vec![Type::tuple(self.match_keys(takes)?.map(Type::list))]);
        }
        Ok(vec![Type::tuple(keys.parts().iter().cloned().chain([bounds, Type::list(record.clone())])), record])
    }

    /// Gives two keyed ports the same type of key. Returns their records' types.
    fn match_keys(&self, takes: &mut [Type]) -> Result<[Type; 2]> {
        let (left, left_keys) = halves(&takes[0]);
        let (right, right_keys) = halves(&takes[1]);
        if let (Some(a), Some(b)) = (left_keys.parts().first(), right_keys.parts().first()) {
            if !can_equal(a, b) {
                return Err(unequal_keys(a, b));
            }
            let key = a.unify(b, &self.reads).with_one_form();
            for (port, record, keys) in [(0, &left, &left_keys), (1, &right, &right_keys)] {
                let keys = std::iter::once(key.clone()).chain(keys.parts()[1..].iter().cloned());
                takes[port] = Type::tuple([record.clone(), Type::tuple(keys)]);
            }
        }
        Ok([left, right])
    }

    /// Gives each port's `low` the same type as the other's `high`.
    fn match_bounds(&self, takes: &mut [Type]) -> Result<()> {
        let mut keys = [0, 1].map(|port| halves(&takes[port]).1.parts().to_vec());
        for port in 0..2 {
            let low = &keys[port][Search::LOW];
            let high = &keys[1 - port][Search::HIGH];
            if !can_equal(low, high) {
                return Err(Error::new(format!("a {low} cannot be compared with a {high}")).because(Cause::Closure));
            }
            let both = low.unify(high, &self.reads).with_one_form();
            keys[port][Search::LOW] = both.clone();
            keys[1 - port][Search::HIGH] = both;
        }
        for (keyed, keys) in takes.iter_mut().zip(keys) {
            *keyed = Type::tuple([halves(keyed).0, Type::tuple(keys)]);
        }
        Ok(())
    }

    fn joined(&self, join: &Join, takes: &mut [Type]) -> Result<Type> {
        let mut sides = self.match_keys(takes)?;
        if join.search.is_some() {
            self.match_bounds(takes)?;
        }
        for port in (0..2).filter(|port| join.kind.preserves(1 - port)) {
            sides[port] = sides[port].unify(&Type::Null, &self.reads);
            takes[port] = Type::tuple([sides[port].clone(), halves(&takes[port]).1]);
        }
        Ok(if join.kind.is_filter() { sides[0].clone() } else { Type::tuple(sides) })
    }
}
