//! `agg`: each record becomes a tuple of its key and its aggregators' parts, and each group's tuples become one row.

use std::sync::Arc;

use super::{aggregates, windows};
use crate::error::{Error, Result};
use crate::fail;
use crate::function::builtin::{part_of_record, row};
use crate::function::compile::{Call, Role};
use crate::function::dialect::Row;
use crate::function::{Field, Function, MAX_PARAMETERS};
use crate::plan::{Assigner, Dependence, Operator, Parallelism, Reshape};
use crate::script::aggregators::Aggregation;
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Key, ShownBy, State};

pub fn method() -> Method {
    Method::new("agg(aggregates)", &[On::Groups, On::DataSet, On::KeyedStream, On::Windows], |flow, args| {
        agg(flow, args, &aggregations(args)?)
    })
    .help("Gives rows of the key's fields and the named aggregates; `:help aggregates` lists those. Most hold one record per key.")
    .example(
        r#"benv.read("data/orders.csv").group_by("sku").agg(#{ orders: count(), most: max("quantity") }).first(1).print()"#,
        "{sku: K1, orders: 3, most: 2}",
    )
}

fn aggregations(args: &Arguments) -> Result<Vec<(String, Aggregation)>> {
    let wrong = || Error::new("`agg` needs named aggregates, as in `agg(#{ n: count(), total: sum(\"cents\") })`");
    let Row { names, fields, .. } = args.values[0].clone().try_cast().ok_or_else(wrong)?;
    if names.len() > MAX_PARAMETERS / 2 {
        fail!("`agg` takes at most {} aggregates", MAX_PARAMETERS / 2);
    }
    names.iter().zip(fields).map(|(name, field)| Ok((name.clone(), field.try_cast().ok_or_else(wrong)?))).collect()
}

/// The expressions of all aggregates together.
#[derive(Default)]
struct Code {
    parts: Vec<String>,
    merged: Vec<String>,
    results: Vec<(String, String)>,
    needs_records: bool,
}

impl Code {
    /// `value` is what it aggregates, of `record`.
    fn add(&mut self, name: &str, Aggregation { aggregator, fraction, .. }: &Aggregation, value: &str) {
        let first = self.parts.len();
        let placed = |template: &str| {
            let template =
                template.replace("POSITION", &first.to_string()).replace("FRACTION", &format!("{fraction:.17}"));
            (0..aggregator.parts.len()).fold(template, |code, part| {
                code.replace(&format!("A{part}"), &format!("a[{}]", first + part))
                    .replace(&format!("B{part}"), &format!("b[{}]", first + part))
            })
        };
        self.parts.extend(aggregator.parts.iter().map(|part| format!("{{ let x = {value}; {part} }}")));
        match aggregator.merged {
            [] => {
                self.merged.push(placed("A0"));
                self.needs_records = true;
            }
            merged => self.merged.extend(merged.iter().map(|part| placed(part))),
        }
        self.results.push((name.into(), placed(aggregator.result)));
    }
}

pub fn agg(flow: &Flow, args: &Arguments, aggregations: &[(String, Aggregation)]) -> Result<Flow> {
    let (key, window) = match &flow.state {
        State::Grouped(key, _) => (Some(key), None),
        State::Windowed(windowed) if windowed.has_two_inputs() => fail!("a window over two streams ends in `apply`"),
        State::Windowed(windowed) => (windowed.key.as_ref(), Some(windowed)),
        _ => (None, None),
    };
    let (mut code, mut given) = (Code::default(), key.map_or(Vec::new(), |key| key.given.clone()));
    let mut keys: Vec<_> = given.iter().enumerate().map(|(index, part)| part_of_record(index, part)).collect();
    code.parts.push(if keys.len() == 1 { keys.remove(0) } else { format!("[{}]", keys.join(", ")) });
    code.merged.push("a[0]".into());
    for (name, aggregation) in aggregations {
        code.add(
            name,
            aggregation,
            &aggregation.of.as_ref().map_or("true".into(), |of| part_of_record(given.len(), of)),
        );
        given.extend(aggregation.of.clone());
    }
    if window.is_some_and(|window| window.window.late_tag.is_some()) {
        // A late tuple must still give its record.
        code.merged.push(format!("a[{}]", code.parts.len()));
        code.parts.push("record".into());
    }
    let (parts, merged) = (format!("[{}]", code.parts.join(", ")), format!("[{}]", code.merged.join(", ")));
    let mut lift = Function::around(&given, &[&args.runtime.scripts()], "record", &parts, args.span)?;
    lift.builtin = given.iter().all(|part| !part.is_fnptr()).then(|| "fields".into());
    let lift = Operator::Call(Role::Map, Call::new(lift, false));
    let mut lifted = args.add_named("", flow, lift, Parallelism::OfInput, flow.to_port(0));
    lifted.links[0].input.original_key = key.filter(|_| flow.is_stream).map(|key| key.function.outline());
    lifted.links[0].input.aggregates = aggregations.iter().map(|(name, _)| name.clone()).collect();

    let by_key = key.map(|_| Key::field(Field::Position(0), args.span)).transpose()?;
    let grouped = match (window, by_key) {
        (Some(window), key) => lifted.with(State::Windowed(Arc::new(window.over(&lifted, key)))),
        (None, Some(key)) => lifted.with(State::Grouped(key, Vec::new())),
        (None, None) => lifted,
    };
    let described = aggregations.iter().map(|(_, Aggregation { aggregator, of, .. })| {
        format!(
            "{}({})",
            aggregator.name(),
            of.iter().map(|of| if of.is_fnptr() { "a closure".into() } else { of.to_string() }).collect::<String>()
        )
    });
    let label = format!("agg({})", described.collect::<Vec<_>>().join(", "));
    let builtin = |params: &str, body: &str| Function::builtin(&label, &[], params, body, args.span);
    let has_bounds = window.is_some_and(|window| !matches!(window.window.assigner, Assigner::Count { .. }));
    let bounds = ["start", "end"].map(|bound| (format!("window_{bound}"), format!("window.{bound}")));
    let result = row(bounds.into_iter().filter(|_| has_bounds).chain(code.results));
    let fold = format!(
        "let a = records[0]; for at in 1..records.len() {{ let b = records[at]; a = {merged} }} [[a[0], {result}]]"
    );
    let pairs = match window {
        Some(window) if code.needs_records => {
            let params = if window.key.is_some() { "key, window, records" } else { "window, records" };
            windows::apply(&grouped, args, builtin(params, &fold)?)?
        }
        Some(_) => {
            let merge = Call::new(builtin("a, b", &merged)?, true);
            let windows = windows::reduce(&grouped, args, merge, Dependence::Nothing, true)?;
            let finish = Call::new(builtin("a, window", &format!("[a[0], {result}]"))?, true);
            args.add_named("", flow, Operator::Call(Role::Map, finish), Parallelism::OfInput, windows.links)
        }
        None if code.needs_records && flow.is_stream => {
            return Err(Error::new("on a stream, `median`, `quantile` and `count_distinct` need a window")
                .note("without one they would hold every record for ever"));
        }
        None if code.needs_records => aggregates::each_group(&grouped, args, builtin("records", &fold)?, true),
        None => {
            let folded = aggregates::reduce(&grouped, args, builtin("a, b", &merged)?, true)?;
            let finish = Call::new(builtin("a", &format!("[a[0], {result}]"))?, false);
            args.add_named("", flow, Operator::Call(Role::Map, finish), Parallelism::OfInput, folded.links)
        }
    };
    let shape = Reshape::Aggregated { key: key.map(|key| key.fields.clone()) };
    let rows = args.add_named("", flow, Operator::Reshape(shape, None), Parallelism::OfInput, pairs.links);
    let is_replaced = key.is_some() || window.is_none();
    rows.links[0].step.lock().shown_by =
        is_replaced.then(|| ShownBy::LeadingFields { but: aggregations.len() + 2 * usize::from(has_bounds) });
    if key.is_some() || flow.is_stream {
        return Ok(rows);
    }
    let empty = aggregations.iter().map(|(name, aggregation)| (name.clone(), aggregation.aggregator.empty.into()));
    let or_empty = builtin("rows", &format!("if rows.is_empty() {{ [{}] }} else {{ rows }}", row(empty)))?;
    Ok(aggregates::each_partition(&rows, args, or_empty))
}
