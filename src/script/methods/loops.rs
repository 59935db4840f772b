//! Iterations. The step is called once, to build the plan that every round runs, all within one job.

use rhai::{Dynamic, FnPtr};

use super::DATA_SET;
use crate::error::{Error, Result};
use crate::function::dialect;
use crate::plan::builder::{Loop, Relation};
use crate::plan::{Fold, port};
use crate::script::arguments::Arguments;
use crate::script::catalogue::Method;
use crate::script::flow::Flow;

pub fn methods() -> Vec<Method> {
    vec![
        Method::new("iterate(rounds, step)", DATA_SET, iterate)
            .help("Feeds the data set through `step` this many times. What the step does not change is computed once.")
            .example("benv.from_elements(1).iterate(10, |xs| xs.map(|x| x * 2)).print()", "1024"),
        Method::new("iterate_with_termination(rounds, step)", DATA_SET, iterate_with_termination)
            .help("As `iterate`, where `step` gives `[next, criterion]`, and an empty criterion ends the loop.")
            .example("benv.from_elements(1).iterate_with_termination(99, |xs| [xs.map(|x| x * 2), xs.filter(|x| x < 8)]).print()", "16"),
        Method::new("iterate_delta(workset, rounds, key, step)", DATA_SET, iterate_delta)
            .help("`step(solution, workset)` gives `[changes, next_workset]`, until the workset is empty. Changes replace by key.")
            .example(
                "benv.from_elements([1, 0]).iterate_delta(benv.from_elements([1, 1]), 9, 0, |all, work| [work, work.filter(|w| false)]).print()",
                "(1,1)",
            ),
    ]
}

/// Calls the step, which is the last argument, and must give `N` data sets.
fn step<const N: usize>(args: &Arguments, variables: &[&Relation]) -> Result<[Flow; N]> {
    let step: FnPtr = args.get(args.values.len() - 1, "a closure")?;
    let variables = variables.iter().map(|records| Dynamic::from(Flow::from(Relation::clone(records)))).collect();
    let result = (args.call)(&step, variables).map_err(|error| dialect::to_error(*error))?;
    let results = if N == 1 { vec![result] } else { result.into_array().unwrap_or_default() };
    let flows = results.iter().map(|result| args.as_flow(result, false)).collect::<Option<Vec<_>>>();
    let wanted = if N == 1 { "a data set" } else { "an array of two data sets" };
    flows.and_then(|flows| flows.try_into().ok()).ok_or_else(|| Error::new(format!("the step must return {wanted}")))
}

fn iterate(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let mut rounds = Loop::new(args.builder(flow), args.count(0)?);
    let variable = rounds.variable(flow.to_port(port::FIRST_ROUND), false);
    let [next] = step(args, &[&variable])?;
    rounds.feed(&variable, next.to_port(port::NEXT_ROUND));
    Ok(rounds.result(&variable).into())
}

fn iterate_with_termination(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let mut rounds = Loop::new(args.builder(flow), args.count(0)?);
    let variable = rounds.variable(flow.to_port(port::FIRST_ROUND), false);
    let [next, criterion] = step(args, &[&variable])?;
    rounds.feed(&variable, next.to_port(port::NEXT_ROUND));
    rounds.go_on_while(&criterion, &[&variable]);
    Ok(rounds.result(&variable).into())
}

/// The solution set is the latest record of each key, among the first ones and all changes since.
fn iterate_delta(flow: &Flow, args: &Arguments) -> Result<Flow> {
    let builder = args.builder(flow);
    let mut rounds = Loop::new(builder, args.count(1)?);
    let key = args.key_at(2)?;
    let changes = rounds.variable(flow.hashed(port::FIRST_ROUND, &key), true);
    let workset = rounds.variable(args.flow(0, flow)?.to_port(port::FIRST_ROUND), false);
    let [next_changes, next_workset] = step(args, &[&builder.solution_set(&changes, &key, Fold::Lasting), &workset])?;
    rounds.feed(&changes, next_changes.hashed(port::NEXT_ROUND, &key));
    rounds.feed(&workset, next_workset.to_port(port::NEXT_ROUND));
    rounds.go_on_while(&next_workset, &[&changes, &workset]);
    Ok(builder.solution_set(&rounds.result(&changes), &key, Fold::Whole).into())
}
