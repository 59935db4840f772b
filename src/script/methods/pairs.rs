//! Methods on two inputs.

use std::sync::Arc;

use super::{DATA_SET, RECORDS};
use crate::error::{Error, Result};
use crate::fail;
use crate::function::compile::{Call, Role};
use crate::plan::{Build, Exchange, Join, JoinKind, Operator, Parallelism, Reshape};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Key, Link, Pairing, State};

fn pairing(signature: &'static str, kind: Option<JoinKind>, hint: Option<usize>) -> Method {
    let is_for_streams = hint.is_none() && !matches!(kind, Some(JoinKind::Right | JoinKind::Full));
    Method::new(signature, if is_for_streams { RECORDS } else { DATA_SET }, move |flow, args| {
        // A stream is joined with a data set, or in windows with another stream.
        let other =
            args.as_flow(&args.values[0], false).filter(|_| kind.is_some()).map_or_else(|| args.flow(0, flow), Ok)?;
        if other.is_stream && kind.is_some_and(|kind| kind != JoinKind::Inner) {
            return Err(args.wrong(0, "a data set").note("for two streams, use `co_group`"));
        }
        let pairing = Pairing { sides: [flow.clone(), other], kind, hint, keys: Vec::new(), name: args.method.name };
        Ok(flow.with(State::Pairing(Arc::new(pairing))))
    })
}

pub fn methods() -> Vec<Method> {
    vec![
        pairing("join(other)", Some(JoinKind::Inner), None)
            .help("Pairs records with equal keys as `[left, right]`, or two rows as one. It holds the smaller side.")
            .example(r#"benv.from_elements(#{ k: 1, a: 2 }).join(benv.from_elements(#{ k: 1, a: 3 })).where("k").equal_to("k").print()"#, "{k: 1, a: 2, a_right: 3}"),
        pairing("join_with_tiny(other)", Some(JoinKind::Inner), Some(1))
            .help("As `join`, sending all of `other` to every subtask.")
            .example("benv.from_elements(1, 2).join_with_tiny(benv.from_elements(2)).where(0).equal_to(0).print()", "(2,2)"),
        pairing("join_with_huge(other)", Some(JoinKind::Inner), Some(0))
            .help("As `join`, sending all of this data set to every subtask.")
            .example("benv.from_elements(2).join_with_huge(benv.from_elements(1, 2)).where(0).equal_to(0).print()", "(2,2)"),
        pairing("left_outer_join(other)", Some(JoinKind::Left), None)
            .help("As `join`, and pairs each left record that has no match with null.")
            .example("benv.from_elements(1).left_outer_join(benv.from_elements(2)).where(0).equal_to(0).print()", "(1,null)"),
        pairing("right_outer_join(other)", Some(JoinKind::Right), None)
            .help("As `join`, and pairs each right record that has no match with null.")
            .example("benv.from_elements(1).right_outer_join(benv.from_elements(2)).where(0).equal_to(0).print()", "(null,2)"),
        pairing("full_outer_join(other)", Some(JoinKind::Full), None)
            .help("As `join`, and pairs each record that has no match with null.")
            .example("benv.from_elements(1).full_outer_join(benv.from_elements(2)).where(0).equal_to(0).print()", "(1,null)\n(null,2)"),
        pairing("semi_join(other)", Some(JoinKind::Semi), None)
            .help("Keeps the records that have a match in `other`, each once.")
            .example("benv.from_elements(1, 2).semi_join(benv.from_elements(2, 2)).where(0).equal_to(0).print()", "2"),
        pairing("anti_join(other)", Some(JoinKind::Anti), None)
            .help("Keeps the records that have no match in `other`.")
            .example("benv.from_elements(1, 2).anti_join(benv.from_elements(2)).where(0).equal_to(0).print()", "1"),
        pairing("co_group(other)", None, None)
            .help("Gives each key's records from both sides, as two arrays, to `apply`. It holds both inputs.")
            .example("benv.from_elements(1, 1).co_group(benv.from_elements(1)).where(0).equal_to(0).apply(|a, b| [[a, b]]).print()", "((1,1),(1))"),
        Method::new("where(key...)", &[On::Pairing], |flow, args| with_key(flow, args, 0))
            .help("The left side's key. In a join, a null key matches nothing.")
            .example("benv.from_elements(1).join(benv.from_elements(2)).where(|x| x + 1).equal_to(0).print()", "(1,2)"),
        Method::new("equal_to(key...)", &[On::Pairing], |flow, args| with_key(flow, args, 1))
            .help("The right side's key.")
            .example("benv.from_elements(1).join(benv.from_elements(2)).where(0).equal_to(|x| x - 1).print()", "(1,2)"),
        Method::new("apply(function)", &[On::Joined, On::Pairing], apply)
            .help("Makes a record of each pair; with a third parameter, it collects. On `co_group` it is as `flat_map`.")
            .example("benv.from_elements(1, 2).cross(benv.from_elements(10)).apply(|a, b| a + b).print()", "11\n12"),
        Method::new("with(function)", &[On::Joined, On::Pairing], apply)
            .help("The same as `apply`.")
            .example("benv.from_elements(2).cross(benv.from_elements(10)).with(|a, b| a * b).print()", "20"),
        Method::new("cross(other)", DATA_SET, cross)
            .help("Pairs every record with every one of `other`. Each subtask holds all of the smaller side.")
            .example(r#"benv.from_elements(1, 2).cross(benv.from_elements("x")).print()"#, "(1,x)\n(2,x)"),
        Method::new("union(others...)", RECORDS, union)
            .help("The records of all, duplicates included.")
            .example("benv.from_elements(1).union(benv.from_elements(2, 1)).print()", "1\n2\n1"),
    ]
}

fn with_key(flow: &Flow, args: &Arguments, side: usize) -> Result<Flow> {
    let State::Pairing(pairing) = &flow.state else { unreachable!("declared on pairings") };
    if pairing.keys.len() != side {
        fail!("the keys are given as `.where(left).equal_to(right)`");
    }
    let pairing = Pairing { keys: [&pairing.keys[..], &[args.key()?]].concat(), ..Pairing::clone(pairing) };
    let [left, right] = &pairing.keys[..] else { return Ok(flow.with(State::Pairing(Arc::new(pairing)))) };
    if let (Some(left), Some(right)) = (&left.fields, &right.fields)
        && left.len() != right.len()
    {
        fail!("`where` names {} field(s), but `equal_to` names {}", left.len(), right.len());
    }
    let Some(kind) = pairing.kind.filter(|_| !pairing.sides[1].is_stream) else {
        return Ok(flow.with(State::Pairing(Arc::new(pairing))));
    };
    let join = Operator::Join(Join { kind, build_port: 1, build: Build::EachRound, hint: pairing.hint });
    if kind.is_filter() {
        return Ok(args.add_named(pairing.name, flow, join, Parallelism::Environment, hashed(&pairing)));
    }
    Ok(paired(flow, args, pairing.name, args.prepare(flow, join, hashed(&pairing)), key_fields(left, right)))
}

fn key_fields(left: &Key, right: &Key) -> Reshape {
    let right = right.fields.iter().flatten().cloned().enumerate();
    Reshape::Joined {
        keys: right.map(|(position, field)| (left.fields.as_ref().map(|left| left[position].clone()), field)).collect(),
    }
}

/// Both sides by their keys. A data set that is joined with a stream goes to every subtask instead.
pub fn hashed(pairing: &Pairing) -> Vec<Link> {
    let is_lookup = pairing.sides[0].is_stream != pairing.sides[1].is_stream;
    let exchanges = if is_lookup { [Exchange::Any, Exchange::Broadcast] } else { [Exchange::Hash, Exchange::Hash] };
    let side = |port: usize| {
        pairing.sides[port].sent(port, Some(vec![pairing.keys[port].function.clone()]), exchanges[port].clone())
    };
    [side(0), side(1)].concat()
}

fn paired(flow: &Flow, args: &Arguments, name: &str, pairs: Link, shape: Reshape) -> Flow {
    args.add_named(name, flow, Operator::Reshape(shape, None), Parallelism::Environment, vec![pairs.clone()])
        .with(State::Joined(pairs))
}

fn cross(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let join = Operator::Join(Join { kind: JoinKind::Inner, build_port: 1, build: Build::EachRound, hint: None });
    let feeders = [
        flow.sent(0, Some(Vec::new()), Exchange::Any),
        args.flow(0, flow)?.sent(1, Some(Vec::new()), Exchange::Broadcast),
    ];
    Ok(paired(flow, args, "cross", args.prepare(flow, join, feeders.concat()), Reshape::Joined { keys: Vec::new() }))
}

fn apply(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let (name, role, pairs) = match &flow.state {
        State::Joined(pairs) => (flow.links[0].step.lock().node.name.clone(), Role::Pair, pairs.clone()),
        State::Pairing(pairing) if pairing.keys.len() == 2 && flow.is_stream => {
            return Err(
                Error::new("two streams are paired within windows").note("add `time_window` or `session_window` first")
            );
        }
        State::Pairing(pairing) if pairing.keys.len() == 2 => {
            let group = Operator::Group { orders: vec![Vec::new(); 2], gives_empty: false, limit: None };
            (pairing.name.into(), Role::FlatMap, args.prepare(flow, group, hashed(pairing)))
        }
        _ => return Err(Error::new("the keys are missing").note("give them first, as `.where(left).equal_to(right)`")),
    };
    if let State::Joined(_) = flow.state {
        args.runtime.undefine(flow);
    }
    Ok(args.add_named(
        &name,
        flow,
        Operator::Call(role, Call::new(args.function(0)?, true)),
        Parallelism::Environment,
        vec![pairs],
    ))
}

fn union(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let others = (0..args.values.len()).map(|index| Ok(args.flow(index, flow)?.links)).collect::<Result<Vec<_>>>()?;
    let links = [flow.links.clone(), others.concat()].concat();
    // As in Flink, a union of streams is no operator: the next one reads them all.
    Ok(if flow.is_stream {
        Flow { links, ..flow.with(State::Plain) }
    } else {
        args.add(flow, Operator::Pass, Parallelism::OfInput, links)
    })
}
