//! Refuses a closure that ends in an assignment where its result counts. Rhai would take that for null.

use super::Function;
use super::ir::{Access, Definition, Expr, Kind};
use super::library::is_spelling;
use crate::error::{Error, Result};

/// The functions and methods that take a condition or a key as a closure.
const ASKING: [&str; 21] = [
    "filter",
    "some",
    "all",
    "find",
    "find_map",
    "index_of",
    "retain",
    "drain",
    "count_if",
    "count",
    "sum",
    "mean",
    "group_by",
    "key_by",
    "distinct",
    "where",
    "equal_to",
    "sort_by",
    "sort_group",
    "asc",
    "desc",
];

/// An assignment that a function can end in, with the variable that it is to.
fn last_assignment(definition: &Definition) -> Option<(&Expr, &str)> {
    definition.body.results().into_iter().find_map(|result| match &result.kind {
        Kind::Assign { root, .. } => Some((result, root.as_str())),
        _ => None,
    })
}

fn ends_in(assignment: &Expr) -> Error {
    Error::new("this closure ends in an assignment, which gives null").at(assignment.span)
}

fn check_condition(definition: &Definition) -> Result<()> {
    match last_assignment(definition) {
        Some((assignment, _)) => Err(ends_in(assignment).note("to compare, write `==`")),
        None => Ok(()),
    }
}

/// Checks the closures that `body` passes where a condition is due.
pub fn check_conditions(body: &Expr, definitions: &[Definition]) -> Result<()> {
    let mut calls = Vec::new();
    body.walk(&mut |expr| {
        if let Kind::Call(name, arguments) = &expr.kind {
            calls.push((name, arguments));
        }
        calls.extend(expr.links().iter().filter_map(|link| match &link.access {
            Access::Method(name) => Some((name, &link.arguments)),
            _ => None,
        }));
    });
    calls.retain(|(name, _)| ASKING.iter().any(|asking| is_spelling(name, asking)));
    let mut closures = calls.iter().flat_map(|(_, arguments)| *arguments).filter_map(|argument| match &argument.kind {
        Kind::Closure { name, .. } => definitions.iter().find(|definition| definition.name == *name),
        _ => None,
    });
    closures.try_for_each(check_condition)
}

impl Function {
    pub fn check_returns_record(&self, arguments: usize) -> Result<()> {
        match self.definition(arguments).and_then(last_assignment) {
            Some((assignment, root)) => {
                Err(ends_in(assignment).note(format!("add `; {root}` to return the changed record")))
            }
            None => Ok(()),
        }
    }

    pub fn check_returns_condition(&self, arguments: usize) -> Result<()> {
        self.definition(arguments).map_or(Ok(()), check_condition)
    }
}
