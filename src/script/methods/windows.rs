//! Windows, and the joins of two streams.

use std::sync::Arc;

use super::{STREAM, pairs};
use crate::error::{Error, Result};
use crate::fail;
use crate::function::Function;
use crate::function::compile::{Call, Role};
use crate::function::library::time_zone;
use crate::plan::{Assigner, Dependence, Exchange, Operator, Parallelism, Window};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Interval, Key, ShownBy, State, Windowed};
use crate::value::Value;

/// A record may lie in this many sliding windows.
const MAX_OVERLAP: i64 = 100_000;
const KEYED: &[On] = &[On::KeyedStream, On::Pairing];

fn windowing(signature: &'static str, on: &'static [On], assigner: fn(&Arguments) -> Result<Assigner>) -> Method {
    Method::new(signature, on, move |flow, args| {
        let (feeders, key) = match &flow.state {
            State::Pairing(pairing) if pairing.keys.len() == 2 && flow.is_stream => {
                (pairs::hashed(pairing), Some(pairing.keys[0].clone()))
            }
            State::Pairing(_) => fail!("a window follows `.where(left).equal_to(right)` on two streams"),
            State::Grouped(key, _) if on != STREAM => {
                (flow.sent(0, Some(vec![key.function.clone()]), Exchange::Hash), Some(key.clone()))
            }
            _ => (flow.sent(0, Some(Vec::new()), Exchange::Global), None),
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
        Ok(flow.with(State::Windowed(Arc::new(Windowed { feeders, window, key, name: args.method.name }))))
    })
}

fn adjusting(signature: &'static str, adjust: fn(&mut Window, &Arguments) -> Result<()>) -> Method {
    Method::new(signature, &[On::Windows], move |flow, args| {
        let mut windowed = windowed(flow).clone();
        adjust(&mut windowed.window, args).map(|()| flow.with(State::Windowed(Arc::new(windowed))))
    })
}

fn bounding(signature: &'static str, adjust: fn(&mut Interval, &Arguments) -> Result<()>) -> Method {
    Method::new(signature, &[On::Interval], move |flow, args| {
        let State::Interval(interval) = &flow.state else { unreachable!("declared on interval joins") };
        let mut interval = Interval::clone(interval);
        adjust(&mut interval, args).map(|()| flow.with(State::Interval(Arc::new(interval))))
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
        Method::new("apply(function)", &[On::Windows], |flow, args| apply(flow, args, args.function(0)?))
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
    let (offset, mut zone) = (if durations > 2 { args.duration(2, i64::MIN)? } else { 0 }, None);
    for (name, value) in args.entries(durations.min(3))? {
        match (name.as_str(), value) {
            ("zone", Value::Str(name)) if size == slide => zone = Some(time_zone(&name).map(|_| name)?),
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

fn windowed(flow: &Flow) -> &Windowed {
    if let State::Windowed(windowed) = &flow.state { windowed } else { unreachable!("declared on windows") }
}

impl Windowed {
    fn parallelism(&self) -> Parallelism {
        if self.key.is_some() { Parallelism::Environment } else { Parallelism::Single }
    }

    /// The same window over other records.
    pub fn over(&self, flow: &Flow, key: Option<Key>) -> Windowed {
        let feeders = flow.sent(
            0,
            Some(key.iter().map(|key| key.function.clone()).collect()),
            self.feeders[0].input.exchange.clone(),
        );
        Windowed { feeders, key, ..self.clone() }
    }

    pub fn has_two_inputs(&self) -> bool {
        self.feeders.iter().any(|link| link.input.port == 1)
    }
}

pub fn reduce(
    flow: &Flow,
    args: &Arguments,
    reducer: Call,
    depends_on: Dependence,
    gives_bounds: bool,
) -> Result<Flow> {
    let windowed = windowed(flow);
    if windowed.has_two_inputs() {
        fail!("a window over two streams ends in `apply`");
    }
    let name = format!("{}: {}", windowed.name, reducer.function.builtin.as_deref().unwrap_or(args.method.name));
    let window =
        Operator::Window(Window { reducer: Some(reducer), gives_bounds, depends_on, ..windowed.window.clone() });
    let result = args.add_named(&name, flow, window, windowed.parallelism(), windowed.feeders.clone());
    result.links[0].step.lock().shown_by = windowed.key.as_ref().map(|key| ShownBy::Key(key.function.clone()));
    Ok(result)
}

pub fn apply(flow: &Flow, args: &Arguments, function: Function) -> Result<Flow> {
    let windowed = windowed(flow);
    if windowed.has_two_inputs() && windowed.window.late_tag.is_some() {
        fail!("a window over two streams has no side output");
    }
    let mut contents = args.prepare(flow, Operator::Window(windowed.window.clone()), windowed.feeders.clone());
    if windowed.window.is_join {
        let every_pair = Function::builtin(
            "pairs",
            &[],
            "left, right, out",
            "for a in left { for b in right { out.collect([a, b]) } }",
            args.span,
        )?;
        contents = args.prepare(flow, Operator::Call(Role::FlatMap, Call::new(every_pair, true)), vec![contents]);
    }
    let call =
        Operator::Call(if windowed.window.is_join { Role::Pair } else { Role::FlatMap }, Call::new(function, true));
    Ok(args.add_named(windowed.name, flow, call, windowed.parallelism(), vec![contents]))
}

fn interval_join(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let side = |(port, side): (usize, &Flow)| match &side.state {
        State::Grouped(key, _) => Ok(side.sent(port, Some(vec![key.function.clone()]), Exchange::Hash)),
        _ => Err(args.wrong(0, "a keyed stream")),
    };
    let feeders = [flow, &args.flow(0, flow)?].into_iter().enumerate().map(side).collect::<Result<Vec<_>>>()?.concat();
    Ok(flow.with(State::Interval(Arc::new(Interval { feeders, bounds: None, excludes: [false; 2] }))))
}

fn process_pairs(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let State::Interval(interval) = &flow.state else { unreachable!("declared on interval joins") };
    let [lower, upper] = interval
        .bounds
        .ok_or_else(|| Error::new("the interval is missing").note("give it first, as `.between(lower, upper)`"))?;
    let bounds = [lower + i64::from(interval.excludes[0]), upper - i64::from(interval.excludes[1])];
    let pairs = args.prepare(flow, Operator::IntervalJoin { bounds }, interval.feeders.clone());
    let call = Operator::Call(Role::FlatMap, Call::new(args.function(0)?, true));
    Ok(args.add_named("interval_join", flow, call, Parallelism::Environment, vec![pairs]))
}
