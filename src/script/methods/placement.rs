//! Methods that order records, or choose their subtask.

use std::sync::Arc;

use super::{DATA_SET, RECORDS, STREAM};
use crate::error::Result;
use crate::function::Function;
use crate::plan::{Exchange, Operator, Parallelism};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Order, State};

/// On a stream this only marks the way to the next operator, as in Flink.
fn place(flow: &Flow, args: &Arguments, keys: Option<Vec<Function>>, exchange: Exchange) -> Result<Flow> {
    let links = flow.sent(0, keys, exchange);
    Ok(if flow.is_stream {
        Flow { links, ..flow.with(State::Plain) }
    } else {
        args.add(flow, Operator::Pass, Parallelism::Environment, links)
    })
}

fn placing(signature: &'static str, on: &'static [On], exchange: Exchange) -> Method {
    Method::new(signature, on, move |flow, args| place(flow, args, None, exchange.clone()))
}

pub fn methods() -> Vec<Method> {
    vec![
        Method::new("sort_by(key, [direction])", DATA_SET, |flow, args| Ok(sort(flow, args, args.order()?)))
            .help("Sorts all records, with null last. Several keys go in an array, each perhaps as `desc(key)`.")
            .example(r#"benv.from_elements(["a", 1], ["b", 2], ["a", 2]).sort_by([desc(1), 0]).print()"#, "(a,2)\n(b,2)\n(a,1)"),
        Method::new("first(count)", DATA_SET, |flow, args| Ok(first(flow, args, args.count(0)?)))
            .help("Keeps the first `count` records, and stops reading. After `sort_by`, only that many are held.")
            .example(r#"benv.generate_sequence(1, 100).sort_by(0, "desc").first(2).print()"#, "100\n99"),
        Method::new("sort_partition(key, [direction])", DATA_SET, sort_partition)
            .help("Sorts each subtask's records. A further call breaks ties.")
            .example(r#"benv.from_elements(2, 3, 1).sort_partition(0, "desc").print()"#, "3\n2\n1"),
        placing("rebalance()", RECORDS, Exchange::Rebalance)
            .help("Deals records out to all subtasks in turn.")
            .example("benv.generate_sequence(1, 6).rebalance().set_parallelism(2).map_partition(|xs| [xs.len()]).print()", "3\n3"),
        Method::new("partition_by_hash(key...)", DATA_SET, |flow, args| place(flow, args, Some(vec![args.key()?.function]), Exchange::Hash))
            .help("Sends equal keys to one subtask. A later group or join on the same fields moves nothing.")
            .example("benv.from_elements(1, 1).partition_by_hash(0).set_parallelism(2).map_partition(|xs| [xs.len()]).max(0).print()", "2"),
        Method::new("partition_by_range(key...)", DATA_SET, |flow, args| place(flow, args, Some(vec![args.key()?.function]), Exchange::Range(vec![false])))
            .help("Gives each subtask a range of the keys, the lowest to the first.")
            .example("benv.from_elements(4, 3, 2, 1).partition_by_range(0).set_parallelism(2).print()", "2\n1\n4\n3"),
        Method::new("partition_custom(partitioner, key)", RECORDS, partition_custom)
            .help("Sends each record to the subtask, from 0, that `partitioner(key, subtasks)` returns.")
            .example("benv.from_elements(1, 2, 3).partition_custom(|key, n| key % n, 0).set_parallelism(2).print()", "2\n1\n3"),
        placing("rescale()", STREAM, Exchange::Rescale)
            .help("As `rebalance`, with each subtask dealing to its own share of the next operator's.")
            .example("senv.from_elements(1).rescale().execute_and_collect()", "[1]"),
        placing("shuffle()", STREAM, Exchange::Shuffle)
            .help("Sends each record to a subtask at random.")
            .example("senv.from_elements(1).shuffle().execute_and_collect()", "[1]"),
        placing("broadcast()", STREAM, Exchange::Broadcast)
            .help("Sends each record to every subtask.")
            .example("senv.from_elements(1).broadcast().map(|x| x).set_parallelism(2).execute_and_collect()", "[1, 1]"),
        placing("global()", STREAM, Exchange::Global)
            .help("Sends all records to the first subtask.")
            .example("senv.from_elements(7).global().print().set_parallelism(2); senv.execute();", "1> 7"),
        placing("forward()", STREAM, Exchange::Forward)
            .help("Keeps each record in its subtask. The two operators must have the same parallelism.")
            .example("senv.from_elements(1).forward().execute_and_collect()", "[1]"),
    ]
}

fn sorted(flow: &Flow, args: &Arguments, order: Order, is_total: bool) -> Flow {
    let (keys, descending): (Vec<_>, Vec<_>) = order.into_iter().unzip();
    let (exchange, parallelism) = match is_total {
        true => (Exchange::Range(descending.clone()), Parallelism::Environment),
        false => (Exchange::Any, Parallelism::OfInput),
    };
    args.add(
        flow,
        Operator::Sort { descending, limit: None, is_partial: false },
        parallelism,
        flow.sent(0, Some(keys), exchange),
    )
}

pub fn sort(flow: &Flow, args: &Arguments, order: Order) -> Flow {
    sorted(flow, args, order, true)
}

pub fn first(flow: &Flow, args: &Arguments, count: usize) -> Flow {
    args.add(flow, Operator::Limit(count), Parallelism::Single, flow.sent(0, None, Exchange::Global))
}

fn sort_partition(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let (unsorted, order) = match &flow.state {
        State::SortedPartitions(unsorted, earlier) => (unsorted.clone(), [earlier.clone(), args.order()?].concat()),
        _ => (Arc::new(flow.clone()), args.order()?),
    };
    Ok(sorted(&unsorted, args, order.clone(), false).with(State::SortedPartitions(unsorted, order)))
}

fn partition_custom(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let partitioner =
        Function::partitioner(&args.get(0, "a closure")?, &args.values[1], &[&args.runtime.scripts()], args.span)?;
    place(flow, args, Some(vec![partitioner]), Exchange::Custom)
}
