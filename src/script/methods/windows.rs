//! Windows, and the joins of two streams.

use std::sync::Arc;

use super::STREAM;
use crate::error::{Error, Result};
use crate::fail;
use crate::function::compile::{Call, Role};
use crate::function::library::time_zone;
use crate::plan::builder::{Groups, Windowing};
use crate::plan::{Assigner, Dependence, Operator, Parallelism, Window};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Interval, State};
use crate::value::Value;

/// A record may lie in this many sliding windows.
const MAX_OVERLAP: i64 = 100_000;
const KEYED: &[On] = &[On::KeyedStream, On::Pairing];

fn windowing(signature: &'static str, on: &'static [On], assigner: fn(&Arguments) -> Result<Assigner>) -> Method {
    Method::new(signature, on, move |flow, args| {
        let groups = match &flow.state {
            State::Pairing(pairing)
                if flow.is_stream
                    && let Some(sides) = pairing.keyed() =>
            {
                Groups { feeders: sides.feeders(), ..Groups::new(flow, Some(pairing.keys[0].clone())) }
            }
            State::Pairing(_) => fail!("a window follows `.where(left).equal_to(right)` on two streams"),
            _ if on == STREAM => Groups::new(flow, None),
            _ => flow.groups(),
        };
        let window = Window {
            assigner: assigner(args)?,
            lateness: 0,
            late_tag: None,
            reducer: None,
            gives_bounds: false,
            depends_on: Dependence::WholeOrder,
            is_join: matches!(&flow.state, State::Pairing(pairing) if pairing.kind.is_some()),
        };
        let windowing = Some(Windowing { window, name: args.method.name });
        Ok(flow.with(State::Windowed(Arc::new(Groups { windowing, ..groups }))))
    })
}

fn adjusting(signature: &'static str, adjust: fn(&mut Window, &Arguments) -> Result<()>) -> Method {
    Method::new(signature, &[On::Windows], move |flow, args| {
        let mut groups = flow.groups();
        adjust(&mut groups.windowing.as_mut().expect("declared on windows").window, args)?;
        Ok(flow.with(State::Windowed(Arc::new(groups))))
    })
}

fn bounding(signature: &'static str, adjust: fn(&mut Interval, &Arguments) -> Result<()>) -> Method {
    Method::new(signature, &[On::Interval], move |flow, args| {
        let State::Interval(interval) = &flow.state else { unreachable!("declared on interval joins") };
        let mut interval = Interval::clone(interval);
        adjust(&mut interval, args)?;
        Ok(flow.with(State::Interval(Arc::new(interval))))
    })
}

pub fn methods() -> Vec<Method> {
    vec![
        windowing("time_window(size, [slide], [offset], [options])", KEYED, time)
            .help("Windows of event time after `assign_timestamps`, and else of the clock. Option: `zone`, for its calendar.")
            .example(r#"senv.from_elements(1, 2, 11).assign_timestamps(|t| t).key_by(|t| "k").time_window(millis(10)).sum(0).execute_and_collect()"#, "[3, 11]"),
        windowing("session_window(gap)", KEYED, session)
            .help("Windows of a key's records that lie at most `gap` apart.")
            .example(r#"senv.from_elements(1, 5, 20).assign_timestamps(|t| t).key_by(|t| "k").session_window(millis(5)).sum(0).execute_and_collect()"#, "[6, 20]"),
        windowing("count_window(size, [slide])", &[On::KeyedStream], count)
            .help("Every `slide` records of a key, a window of its last `size`. An unfinished one is dropped.")
            .example(r#"senv.from_elements(1, 2, 3).key_by(|n| "k").count_window(2, 1).sum(0).execute_and_collect()"#, "[1, 3, 5]"),
        windowing("time_window_all(size, [slide], [offset], [options])", STREAM, time)
            .help("As `time_window`, over all records, at parallelism 1.")
            .example("senv.from_elements(1, 11).assign_timestamps(|t| t).time_window_all(millis(20), millis(10)).sum(0).execute_and_collect()", "[1, 12, 11]"),
        windowing("session_window_all(gap)", STREAM, session)
            .help("As `session_window`, over all records, at parallelism 1.")
            .example("senv.from_elements(1, 5, 20).assign_timestamps(|t| t).session_window_all(millis(5)).max(0).execute_and_collect()", "[5, 20]"),
        windowing("count_window_all(size, [slide])", STREAM, count)
            .help("As `count_window`, over all records, at parallelism 1.")
            .example("senv.from_sequence(1, 5).count_window_all(2).sum(0).execute_and_collect()", "[3, 7]"),
        adjusting("allowed_lateness(duration)", |window, args| args.duration(0, 0).map(|lateness| window.lateness = lateness))
            .help("Keeps windows this long after they fire. A late record fires its key's window again.")
            .example("senv.from_elements(1, 12, 2).assign_timestamps(|t| t).time_window_all(millis(10)).allowed_lateness(millis(5)).sum(0).execute_and_collect()", "[1, 3, 12]"),
        adjusting("side_output_late_data(tag)", |window, args| args.text(0).map(|tag| window.late_tag = Some(tag)))
            .help("Keeps the records of closed windows for `get_side_output`. Otherwise they are dropped and counted.")
            .example(
                r#"senv.from_elements(1, 30, 2).assign_timestamps(|t| t).time_window_all(millis(10)).side_output_late_data("late").sum(0).get_side_output("late").execute_and_collect()"#,
                "[2]",
            ),
        Method::new("apply(function)", &[On::Windows], |flow, args| Ok(args.define(args.builder(flow).each_window(&flow.groups(), args.function(0)?)?)))
            .help("As `flat_map`, on `(key, window, records)`, or `(window, records)` if unkeyed. It holds every record.")
            .example("senv.from_elements(1, 2).assign_timestamps(|t| t).time_window_all(millis(10)).apply(|w, ts| [[w.start, w.end, ts]]).print(); senv.execute();", "(0,10,(1,2))"),
        Method::new("interval_join(other)", &[On::KeyedStream], interval_join)
            .help("Pairs records of two keyed streams whose event times are close. It holds each while a partner can come.")
            .example(
                r#"let s = senv.from_elements(1, 4).assign_timestamps(|t| t).key_by(|t| "k"); s.interval_join(s).between(millis(1), millis(3)).process(|a, b| [[a, b]]).execute_and_collect()"#,
                "[[1, 4]]",
            ),
        bounding("between(lower, upper)", |interval, args| {
            interval.bounds = Some([args.duration(0, i64::MIN)?, args.duration(1, args.duration(0, i64::MIN)?)?]);
            Ok(())
        })
            .help("How far the right record's time may lie after the left one's. Both bounds are included.")
            .example("let s = senv.from_elements(1).assign_timestamps(|t| t).key_by(0); s.interval_join(s).between(0, 0).process(|a, b| [a]).execute_and_collect()", "[1]"),
        bounding("lower_bound_exclusive()", |interval, _| {
            interval.excludes[0] = true;
            Ok(())
        })
            .help("Leaves the lower bound out.")
            .example("let s = senv.from_elements(1).assign_timestamps(|t| t).key_by(0); s.interval_join(s).between(0, 1).lower_bound_exclusive().process(|a, b| [a]).execute_and_collect()", "[]"),
        bounding("upper_bound_exclusive()", |interval, _| {
            interval.excludes[1] = true;
            Ok(())
        })
            .help("Leaves the upper bound out.")
            .example("let s = senv.from_elements(1).assign_timestamps(|t| t).key_by(0); s.interval_join(s).between(-1, 0).upper_bound_exclusive().process(|a, b| [a]).execute_and_collect()", "[]"),
        Method::new("process(function)", &[On::Interval], process_pairs)
            .help("As `flat_map`, on each pair.")
            .example("let s = senv.from_elements(2).assign_timestamps(|t| t).key_by(0); s.interval_join(s).between(0, 0).process(|a, b| [a * b]).execute_and_collect()", "[4]"),
    ]
}

fn time(args: &Arguments) -> Result<Assigner> {
    let durations =
        args.values.iter().take_while(|value| !["row", "map"].contains(&crate::function::dialect::kind(value))).count();
    let size = args.duration(0, 1)?;
    let slide = if durations > 1 { args.duration(1, 1)? } else { size };
    let offset = if durations > 2 { args.duration(2, i64::MIN)? } else { 0 };
    let mut zone = None;
    for (name, value) in args.entries(durations.min(3))? {
        match (name.as_str(), value) {
            ("zone", Value::Str(name)) if size == slide => {
                time_zone(&name)?;
                zone = Some(name);
            }
            ("zone", Value::Str(_)) => fail!("only windows that do not slide can follow a zone"),
            (_, value) => fail!("`{}` has no option `{name}: {value}`", args.method.name),
        }
    }
    if size / slide > MAX_OVERLAP {
        fail!("a record would lie in {} windows; the limit is {MAX_OVERLAP}", size / slide);
    }
    Ok(Assigner::Time { size, slide, offset, zone })
}

fn session(args: &Arguments) -> Result<Assigner> {
    Ok(Assigner::Session { gap: args.duration(0, 1)? })
}

fn count(args: &Arguments) -> Result<Assigner> {
    let positive = |index| {
        Some(args.count(index)?)
            .filter(|count| (1..=u32::MAX as usize).contains(count))
            .ok_or_else(|| args.wrong(index, "1 or more"))
    };
    Ok(Assigner::Count { size: positive(0)?, slide: positive(args.values.len() - 1)? })
}

fn interval_join(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let mut feeders = Vec::new();
    for (port, side) in [flow, &args.flow(0, flow)?].into_iter().enumerate() {
        let key = side.key().ok_or_else(|| args.wrong(0, "a keyed stream"))?;
        feeders.extend(side.hashed(port, key));
    }
    Ok(flow.with(State::Interval(Arc::new(Interval { feeders, bounds: None, excludes: [false; 2] }))))
}

fn process_pairs(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let State::Interval(interval) = &flow.state else { unreachable!("declared on interval joins") };
    let [lower, upper] = interval
        .bounds
        .ok_or_else(|| Error::new("the interval is missing").note("give it first, as `.between(lower, upper)`"))?;
    let bounds = [lower + i64::from(interval.excludes[0]), upper - i64::from(interval.excludes[1])];
    let builder = args.builder(flow).named("interval_join");
    let pairs = builder.prepare(Operator::IntervalJoin { bounds }, interval.feeders.clone());
    let call = Operator::Call(Role::FlatMap, Call::new(args.function(0)?, true));
    Ok(args.define(builder.add(call, Parallelism::Environment, pairs.feeders)))
}
