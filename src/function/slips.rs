//! Refuses a closure that ends in an assignment where its result counts. Rhai would take that for null.

use super::Function;
use super::ir::{Access, Definition, Expr, Kind};
use super::library::is_spelling;
use crate::error::{Error, Result};

/// The functions and methods that take a condition or a key as a closure.
const ASKING: [&str; 20] = [
    "filter",
    "some",
    "all",
    "find",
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

fn ends_in(assignment: &Expr) -> Error {
    Error::new("this closure ends in an assignment, which gives null").at(assignment.span)
}

fn check_condition(definition: &Definition) -> Result<()> {
    let could_be_comparison = |result: &&Expr| matches!(result.kind, Kind::Assign { operator: None, .. });
    match definition.body.results().into_iter().find(could_be_comparison) {
        Some(assignment) => Err(ends_in(assignment).note("to compare, write `==`")),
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
    let defined = |name: &str| definitions.iter().find(|definition| definition.name == name);
    calls.retain(|(name, _)| ASKING.iter().any(|asking| is_spelling(name, asking)) && defined(name).is_none());
    // A closure that captures variables is the result of a block, which first shares them.
    let arguments = calls.iter().flat_map(|(_, arguments)| *arguments).flat_map(Expr::results);
    let mut closures = arguments.filter_map(|argument| match &argument.kind {
        Kind::Closure { name, .. } => defined(name),
        _ => None,
    });
    closures.try_for_each(check_condition)
}

impl Function {
    pub fn check_returns_record(&self, arguments: usize) -> Result<()> {
        for result in self.definition(arguments).map(|definition| definition.body.results()).unwrap_or_default() {
            if let Kind::Assign { root, .. } = &result.kind {
                return Err(ends_in(result).note(format!("add `; {root}` to return the changed record")));
            }
        }
        Ok(())
    }

    pub fn check_returns_condition(&self, arguments: usize) -> Result<()> {
        self.definition(arguments).map_or(Ok(()), check_condition)
    }
}
