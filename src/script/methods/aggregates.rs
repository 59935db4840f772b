//! Methods on groups, and on a whole data set as one group.

use std::sync::Arc;

use super::{DATA_SET, windows};
use crate::error::{Error, Result};
use crate::function::compile::{Call, Role};
use crate::function::{Aggregate, Field, Function};
use crate::plan::{Dependence, Exchange, Fold, Operator, Parallelism};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Key, ShownBy, State};

const REDUCIBLE: &[On] = &[On::Groups, On::DataSet, On::KeyedStream, On::Windows];
const GROUPS: &[On] = &[On::Groups, On::DataSet];

fn aggregating(signature: &'static str, which: Aggregate) -> Method {
    Method::new(signature, REDUCIBLE, move |flow, args| {
        aggregate(flow, args, vec![(which, if args.has(0) { args.field(0)? } else { Field::Position(0) })])
    })
}

fn choosing(signature: &'static str, which: Aggregate) -> Method {
    Method::new(signature, REDUCIBLE, move |flow, args| {
        let first_wins = args.values.get(1).and_then(|flag| flag.as_bool().ok());
        let fields = if first_wins.is_some() { vec![args.field(0)?] } else { args.fields(0)? };
        reduce(flow, args, Function::extreme(which, &fields, first_wins.unwrap_or(true), args.span)?, true)
    })
}

pub fn methods() -> Vec<Method> {
    vec![
        Method::new("group_by(key...)", DATA_SET, |flow, args| Ok(flow.with(State::Grouped(args.key()?, Vec::new()))))
            .help("Groups by positions, field names or a closure. What follows sends each key to one subtask.")
            .example(r#"benv.from_elements(["a", 1], ["b", 2], ["a", 3]).group_by(0).sum(1).print()"#, "(a,4)\n(b,2)"),
        Method::new("key_by(key...)", super::STREAM, |flow, args| Ok(flow.with(State::Grouped(args.key()?, Vec::new()))))
            .help("Sends each key's records to one subtask, in order. Aggregates then give a result for every record.")
            .example(r#"senv.from_elements(["a", 1], ["a", 3]).key_by(0).sum(1).print(); senv.execute();"#, "(a,1)\n(a,4)"),
        aggregating("sum([field])", Aggregate::Sum)
            .help("Adds up a field, skipping nulls. The other fields are the first record's. It holds one record per key.")
            .example("benv.generate_sequence(1, 100).sum(0).print()", "5050"),
        aggregating("min([field])", Aggregate::Min)
            .help("A field's least value. In a data set of rows, its whole row; otherwise the other fields are the first record's.")
            .example(r#"benv.from_elements(["a", 2], ["b", 1]).min(1).print()"#, "(a,1)"),
        aggregating("max([field])", Aggregate::Max)
            .help("As `min`, for a field's greatest value.")
            .example(r#"benv.from_elements(["a", 1], ["b", 2]).max(1).print()"#, "(a,2)"),
        Method::new("aggregate(name, field)", REDUCIBLE, |flow, args| aggregate(flow, args, vec![named(args)?]))
            .help("`sum`, `min` or `max`, by name.")
            .example(r#"benv.from_elements(1, 2).aggregate("max", 0).print()"#, "2"),
        Method::new("and(name, field)", &[On::Aggregated], and)
            .help("Aggregates another field in the same pass.")
            .example(r#"benv.from_elements([1, 5], [2, 4]).sum(0).and("min", 1).print()"#, "(3,4)"),
        choosing("min_by(fields...)", Aggregate::Min)
            .help("Keeps the whole record with the least of these fields. The first wins a tie, or after `false` the last.")
            .example(r#"benv.from_elements(["a", 2], ["b", 1]).min_by(1).print()"#, "(b,1)"),
        choosing("max_by(fields...)", Aggregate::Max)
            .help("As `min_by`, for the greatest.")
            .example(r#"benv.from_elements(["a", 1], ["b", 2]).max_by(1).print()"#, "(b,2)"),
        Method::new("reduce(function)", REDUCIBLE, |flow, args| reduce(flow, args, args.function(0)?, false))
            .help("Folds each group with a function of two records. In parallel, partial results are folded too.")
            .example("benv.from_elements(2, 3, 4).reduce(|a, b| a * b).print()", "24"),
        super::agg::method(),
Method::new("distinct([key...])", DATA_SET, distinct)
            .help("Keeps one record of each key, or of each value. It holds one record per key.")
            .example("benv.from_elements(3, 1, 3).distinct().print()", "3\n1"),
        Method::new("sort_group(key, [direction])", &[On::Groups], sort_group)
            .help("Orders each group for `reduce_group`, `combine_group` and `first`. A further call breaks ties.")
            .example(r#"benv.from_elements(["a", 1], ["a", 3]).group_by(0).sort_group(1, "desc").first(1).print()"#, "(a,3)"),
        Method::new("first(count)", &[On::Groups], first)
            .help("Keeps at most `count` records of each group.")
            .example("benv.from_elements(1, 2, 3).group_by(|x| x % 2).first(1).print()", "1\n2"),
        Method::new("reduce_group(function)", GROUPS, |flow, args| Ok(each_group(flow, args, args.function(0)?, true)))
            .help("As `flat_map`, on each group as an array. It waits for all input, and a group must fit in memory.")
            .example("benv.from_elements(1, 2, 3).group_by(|x| x % 2).reduce_group(|xs| [xs.len()]).print()", "2\n1"),
        Method::new("combine_group(function)", GROUPS, |flow, args| Ok(each_group(flow, args, args.function(0)?, false)))
            .help("As `reduce_group`, on the part of each group that a subtask already has.")
            .example("benv.from_elements(1, 2, 3).combine_group(|xs| [xs.len()]).sum(0).print()", "3"),
        Method::new("map_partition(function)", DATA_SET, |flow, args| Ok(each_partition(flow, args, args.function(0)?)))
            .help("As `flat_map`, on all of a subtask's records as one array, even an empty one. It must fit in memory.")
            .example("benv.from_elements(1, 2, 3).map_partition(|xs| [xs.len()]).print()", "3"),
    ]
}

fn named(args: &Arguments) -> Result<(Aggregate, Field)> {
    let name = args.text(0)?.to_lowercase();
    let which = Aggregate::ALL.into_iter().find(|which| which.name() == name);
    Ok((which.ok_or_else(|| args.wrong(0, "\"sum\", \"min\" or \"max\""))?, args.field(1)?))
}

fn and(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let State::Aggregated(groups, earlier) = &flow.state else { unreachable!("declared on aggregates") };
    let new = named(args)?;
    if earlier.iter().any(|(_, field)| *field == new.1) {
        return Err(Error::new(format!("field {} is already aggregated", new.1)).note("copy it first, with `map`"));
    }
    args.runtime.undefine(flow);
    aggregate(groups, args, [&earlier[..], &[new]].concat())
}

fn aggregate(flow: &Flow, args: &Arguments, aggregates: Vec<(Aggregate, Field)>) -> Result<Flow> {
    // A name and a position may be the same field.
    let differ = |a: &Field, b: &Field| match (a, b) {
        (Field::Position(a), Field::Position(b)) => a != b,
        (Field::Name(a), Field::Name(b)) => a != b && a != "*" && b != "*",
        _ => false,
    };
    let keeps_key = matches!(&flow.state, State::Grouped(Key { fields: Some(keys), .. }, _)
        if keys.iter().all(|key| aggregates.iter().all(|(_, field)| differ(key, field))));
    let reducer = Function::aggregate(&aggregates, !flow.is_stream, args.span)?;
    let result = match flow.state {
        State::Windowed(_) => windows::reduce(flow, args, Call::new(reducer, true), Dependence::FirstRecord, false)?,
        _ => reduce(flow, args, reducer, keeps_key)?,
    };
    Ok(result.with(State::Aggregated(Arc::new(flow.clone()), aggregates)))
}

pub fn reduce(flow: &Flow, args: &Arguments, reducer: Function, keeps_key: bool) -> Result<Flow> {
    let (feeders, parallelism) = match &flow.state {
        State::Windowed(_) => {
            return windows::reduce(flow, args, Call::new(reducer, true), Dependence::WholeOrder, false);
        }
        State::Grouped(_, order) if !order.is_empty() => {
            let error = Error::new(format!("`{}` does not follow the order of `sort_group`", args.method.name));
            return Err(error.note("use `reduce_group` or `first`"));
        }
        State::Grouped(key, _) => {
            (flow.sent(0, Some(vec![key.function.clone()]), Exchange::Hash), Parallelism::Environment)
        }
        _ => (flow.sent(0, Some(Vec::new()), Exchange::Global), Parallelism::Single),
    };
    let name = reducer.builtin.clone().unwrap_or(args.method.name.into());
    let fold = if flow.is_stream { Fold::Rolling } else { Fold::Whole };
    let reduce = Operator::Reduce { reducer: Call::new(reducer, true), fold, keeps_key };
    let result = args.add_named(&name, flow, reduce, parallelism, feeders);
    if let State::Grouped(key, _) = &flow.state {
        result.links[0].step.lock().shown_by = Some(ShownBy::Key(key.function.clone()));
    }
    Ok(result)
}

fn distinct(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let keep_first = Function::builtin("distinct", &[], "a, b", "a", args.span)?;
    reduce(&flow.with(State::Grouped(args.key()?, Vec::new())), args, keep_first, true)
}

fn sort_group(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let State::Grouped(key, earlier) = &flow.state else { unreachable!("declared on groups") };
    Ok(flow.with(State::Grouped(key.clone(), [earlier.clone(), args.order()?].concat())))
}

fn first(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let count = args.count(0)?;
    let function = Function::builtin("first", &[], "records", &format!("records.extract(0, {count})"), args.span)?;
    Ok(on_groups(flow, args, function, true, Some(count)))
}

pub fn each_group(flow: &Flow, args: &Arguments, function: Function, is_whole: bool) -> Flow {
    on_groups(flow, args, function, is_whole, None)
}

fn on_groups(flow: &Flow, args: &Arguments, function: Function, is_whole: bool, limit: Option<usize>) -> Flow {
    let (keys, order) = match &flow.state {
        State::Grouped(key, order) => {
            ([key.function.clone()].into_iter().chain(order.iter().map(|(key, _)| key.clone())).collect(), &order[..])
        }
        _ => (Vec::new(), &[][..]),
    };
    let (exchange, parallelism) = match (is_whole, keys.is_empty()) {
        (false, _) => (Exchange::Any, Parallelism::OfInput),
        (true, false) => (Exchange::Hash, Parallelism::Environment),
        (true, true) => (Exchange::Global, Parallelism::Single),
    };
    let group = Operator::Group {
        orders: vec![order.iter().map(|(_, descends)| *descends).collect()],
        gives_empty: false,
        limit,
    };
    let groups = args.prepare(flow, group, flow.sent(0, Some(keys), exchange));
    args.add(flow, Operator::Call(Role::FlatMap, Call::new(function, false)), parallelism, vec![groups])
}

pub fn each_partition(flow: &Flow, args: &Arguments, function: Function) -> Flow {
    let group = Operator::Group { orders: vec![Vec::new()], gives_empty: true, limit: None };
    let whole = args.prepare(flow, group, flow.sent(0, Some(Vec::new()), Exchange::Any));
    args.add(flow, Operator::Call(Role::FlatMap, Call::new(function, false)), Parallelism::OfInput, vec![whole])
}
