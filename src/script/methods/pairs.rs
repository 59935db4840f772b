//! Methods on two inputs.

use std::sync::Arc;

use super::{DATA_SET, RECORDS};
use crate::error::{Error, Result};
use crate::fail;
use crate::plan::builder::{Relation, Sides};
use crate::plan::{Expr, Join, JoinKind, JoinedKey, Key};
use crate::script::arguments::Arguments;
use crate::script::catalogue::{Method, On};
use crate::script::flow::{Flow, Pairing, State};

fn pairing(signature: &'static str, kind: Option<JoinKind>, hint: Option<usize>) -> Method {
    let is_for_streams = hint.is_none() && !matches!(kind, Some(JoinKind::Right | JoinKind::Full));
    Method::new(signature, if is_for_streams { RECORDS } else { DATA_SET }, move |flow, args| {
        // A stream is joined with a data set, or in windows with another stream.
        let other = match args.as_flow(&args.values[0], false) {
            Some(data_set) if kind.is_some() => data_set,
            _ => args.flow(0, flow)?,
        };
        if other.is_stream && kind.is_some_and(|kind| kind != JoinKind::Inner) {
            return Err(args.wrong(0, "a data set").note("for two streams, use `co_group`"));
        }
        let pairing = Pairing { hint, ..Pairing::new(flow, other, kind, args) };
        Ok(flow.with(State::Pairing(Arc::new(pairing))))
    })
}

fn comparing(signature: &'static str, keeps_shared: bool) -> Method {
    Method::new(signature, DATA_SET, move |flow, args| {
        Ok(args.define(args.builder(flow).compare_sets(flow, &args.flow(0, flow)?.relation, keeps_shared)))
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
        Method::new("asof_join(other)", DATA_SET, asof_join)
            .help("Pairs each record with the last of `other` that is not later, or with null. Keys may follow, and then `at`. It holds `other`.")
            .example("benv.from_elements(1, 5, 9).asof_join(benv.from_elements(2, 5)).at(0, 0).print()", "(1,null)\n(5,5)\n(9,5)"),
        pairing("co_group(other)", None, None)
            .help("Gives each key's records from both sides, as two arrays, to `apply`. It holds both inputs.")
            .example("benv.from_elements(1, 1).co_group(benv.from_elements(1)).where(0).equal_to(0).apply(|a, b| [[a, b]]).print()", "((1,1),(1))"),
        Method::new("where(key...)", &[On::Pairing], |flow, args| with_key(flow, args, 0))
            .help("The left side's key. In a join, a null key matches nothing.")
            .example("benv.from_elements(1).join(benv.from_elements(2)).where(|x| x + 1).equal_to(0).print()", "(1,2)"),
        Method::new("equal_to(key...)", &[On::Pairing], |flow, args| with_key(flow, args, 1))
            .help("The right side's key.")
            .example("benv.from_elements(1).join(benv.from_elements(2)).where(0).equal_to(|x| x - 1).print()", "(1,2)"),
        Method::new("on(condition)", &[On::Joined, On::Pairing], on)
            .help("What must be true of a left and a right record for them to match, besides any keys. A range between them is searched.")
            .example("benv.from_elements(3, 8).left_outer_join(benv.from_elements([1, 5])).on(|x, r| r[0] <= x && x < r[1]).print()", "(3,(1,5))\n(8,null)"),
        Method::new("at(left_time, [right_time])", &[On::Pairing], at)
            .help("The times of an `asof_join`, as fields or closures. Numbers do too.")
            .example(r#"benv.from_elements(#{ t: 7 }).asof_join(benv.from_elements(#{ t: 6, price: 9 })).at("t").print()"#, "{t: 7, t_right: 6, price: 9}"),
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
        comparing("intersect(other)", true)
            .help("The records that `other` has too, each once. Nulls are equal.")
            .example("benv.from_elements(1, 2, 2).intersect(benv.from_elements(2, 3)).print()", "2"),
        comparing("except(other)", false)
            .help("The records that `other` lacks, each once. Nulls are equal.")
            .example("benv.from_elements(1, 1, 2).except(benv.from_elements(2, 3)).print()", "1"),
    ]
}

impl Pairing {
    fn new(left: &Flow, right: Flow, kind: Option<JoinKind>, args: &Arguments) -> Pairing {
        let sides = [left.clone(), right];
        let name = args.method.name;
        Pairing { sides, kind, is_as_of: false, hint: None, keys: Vec::new(), conditions: Vec::new(), name }
    }

    fn relations(&self) -> [&Relation; 2] {
        self.sides.each_ref().map(|side| &side.relation)
    }

    /// None until it has both keys.
    pub fn keyed(&self) -> Option<Sides<'_>> {
        let [left, right] = &self.keys[..] else { return None };
        Some(Sides::new(self.relations(), [left, right]))
    }

    /// For a join that can do without keys.
    fn both_keys_or_none(&self) -> Result<Option<[&Key; 2]>> {
        match &self.keys[..] {
            [] => Ok(None),
            [left, right] => Ok(Some([left, right])),
            _ => fail!("the keys are given as `.where(left).equal_to(right)`"),
        }
    }

    /// A join's result, unless `apply` or `on` follows.
    fn result(self, joined: Relation, args: &Arguments) -> Flow {
        let records = match self.kind.is_some_and(JoinKind::is_filter) {
            true => joined.clone(),
            false => args.builder(&self.sides[0]).named(self.name).merge_pairs(&joined, JoinedKey::all(&self.keys)),
        };
        args.define(records).with(State::Joined(joined, Arc::new(self)))
    }
}

fn with_key(flow: &Flow, args: &Arguments, side: usize) -> Result<Flow> {
    let State::Pairing(pairing) = &flow.state else { unreachable!("declared on pairings") };
    if pairing.keys.len() != side {
        fail!("the keys are given as `.where(left).equal_to(right)`");
    }
    let mut pairing = Pairing::clone(pairing);
    pairing.keys.push(args.key()?);
    if let [Some(left), Some(right)] = &pairing.keys.iter().map(Key::fields).collect::<Vec<_>>()[..]
        && left.len() != right.len()
    {
        fail!("`where` names {} field(s), but `equal_to` names {}", left.len(), right.len());
    }
    // Two streams still need their window, `asof_join` its times, and `co_group` its function.
    let (sides, kind) = match (pairing.keyed(), pairing.kind) {
        (Some(sides), Some(kind)) if !pairing.sides[1].is_stream => (sides, kind),
        _ => return Ok(flow.with(State::Pairing(Arc::new(pairing)))),
    };
    let joined = args.builder(flow).named(pairing.name).join(&sides, Join::new(kind, pairing.hint));
    Ok(pairing.result(joined, args))
}

fn on(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let (State::Pairing(pairing) | State::Joined(_, pairing)) = &flow.state else { unreachable!("declared on joins") };
    let Some(kind) = pairing.kind.filter(|_| !pairing.sides[1].is_stream) else {
        fail!("`on` is for a join with a data set, and not for this `{}`", pairing.name);
    };
    let condition = args.function(0)?;
    if !condition.takes(2) {
        return Err(args.wrong(0, "a closure of a left and a right record"));
    }
    condition.check_returns_condition(2)?;
    if let State::Joined(..) = flow.state {
        args.runtime.undefine(flow);
    }
    let mut pairing = Pairing::clone(pairing);
    pairing.conditions.push(Expr::Closure(condition, vec![Expr::Record.at(0), Expr::Record.at(1)]));
    let builder = args.builder(flow).named(pairing.name);
    let join = Join::new(kind, pairing.hint);
    let joined =
        builder.join_on(pairing.relations(), pairing.both_keys_or_none()?, join, pairing.conditions.clone())?;
    Ok(pairing.result(joined, args))
}

fn asof_join(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let pairing = Pairing { is_as_of: true, ..Pairing::new(flow, args.flow(0, flow)?, None, args) };
    Ok(flow.with(State::Pairing(Arc::new(pairing))))
}

fn at(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let State::Pairing(pairing) = &flow.state else { unreachable!("declared on pairings") };
    if !pairing.is_as_of {
        fail!("`at` is for `asof_join`, and not for `{}`", pairing.name);
    }
    let times = [args.key_at(0)?, args.key_at(args.values.len() - 1)?];
    let pairs = args.builder(flow).join_as_of(pairing.relations(), pairing.both_keys_or_none()?, times);
    Ok(Pairing::clone(pairing).result(pairs, args))
}

fn cross(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let pairing = Pairing::new(flow, args.flow(0, flow)?, Some(JoinKind::Inner), args);
    let [left, right] = pairing.relations();
    let pairs = args.builder(flow).cross(left, right);
    Ok(pairing.result(pairs, args))
}

fn apply(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let builder = args.builder(flow);
    let result = match &flow.state {
        State::Joined(_, pairing) if pairing.kind.is_some_and(JoinKind::is_filter) => {
            return Err(Error::new(format!("`{}` gives records, and not pairs", pairing.name)).note("use `map`"));
        }
        State::Joined(pairs, _) => {
            let name = flow.step().lock().node.name.clone();
            args.runtime.undefine(flow);
            builder.named(&name).map_pairs(pairs, args.function(0)?)
        }
        State::Pairing(pairing) if pairing.is_as_of => {
            return Err(Error::new("the times are missing").note("give them first, as `.at(left, right)`"));
        }
        State::Pairing(pairing) if let Some(sides) = pairing.keyed() => {
            if flow.is_stream {
                let error = Error::new("two streams are paired within windows");
                return Err(error.note("add `time_window` or `session_window` first"));
            }
            builder.named(pairing.name).co_group(&sides, args.function(0)?)
        }
        _ => return Err(Error::new("the keys are missing").note("give them first, as `.where(left).equal_to(right)`")),
    };
    Ok(args.define(result))
}

fn union(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let others = (0..args.values.len()).map(|index| args.flow(index, flow)).collect::<Result<Vec<_>>>()?;
    let inputs: Vec<_> = [flow].into_iter().chain(&others).map(|input| &input.relation).collect();
    // Streams need no operator for it, and a data set's runs only when a sink needs it.
    Ok(args.builder(flow).union(&inputs).into())
}
