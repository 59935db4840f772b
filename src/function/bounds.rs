//! What a filter says of single fields, so that a reader can skip what cannot pass.

use serde::{Deserialize, Serialize};

use super::Function;
use super::capture::Captured;
use super::ir::{Expr, Kind};
use crate::value::Value;
use crate::value::compare;
use crate::value::ops::Comparison;

/// `field comparison value`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bound {
    pub field: String,
    comparison: Comparison,
    value: Value,
}

impl Bound {
    /// False only if no value from `least` to `greatest` satisfies it.
    pub fn may_hold(&self, least: &Value, greatest: &Value) -> bool {
        // Texts are not in the order of the times that they spell.
        if matches!((least, &self.value), (Value::Str(_), Value::Time(_))) {
            return true;
        }
        let [Ok(Some(least)), Ok(Some(greatest))] =
            [least, greatest].map(|extreme| compare::order(extreme, &self.value))
        else {
            return true;
        };
        match self.comparison {
            Comparison::Equal => least.is_le() && greatest.is_ge(),
            Comparison::NotEqual => true,
            Comparison::Less => least.is_lt(),
            Comparison::LessOrEqual => least.is_le(),
            Comparison::Greater => greatest.is_gt(),
            Comparison::GreaterOrEqual => greatest.is_ge(),
        }
    }
}

impl Function {
    /// The comparisons of a field with a constant that a filter such as `|r| r.year >= first && …` requires.
    pub fn bounds(&self) -> Vec<Bound> {
        let Some(definition) = self.definition(1).filter(|_| !self.has_effects()) else { return Vec::new() };
        let is_variable = |expr: &Expr, position: usize| matches!(&expr.kind, Kind::Variable(name) if *name == definition.params[position]);
        let constant = |expr: &Expr| match &expr.kind {
            Kind::Constant(value) => Some(value.clone()),
            _ => self.closure.captured.iter().enumerate().find_map(|(position, captured)| match captured {
                Captured::Value(value) if is_variable(expr, position) => Some(Value::clone(value)),
                _ => None,
            }),
        };
        let bound = |condition: &Expr| {
            let Kind::Call(symbol, operands) = &condition.kind else { return None };
            let ([Expr { kind: Kind::Chain(root, links), .. }, value], (_, comparison)) =
                (&operands[..], Comparison::ALL.iter().find(|(known, _)| known == symbol)?)
            else {
                return None;
            };
            let field = links[0]
                .literal_key()
                .filter(|_| links.len() == 1 && is_variable(root, self.closure.captured.len()))?;
            Some(Bound { field: field.into(), comparison: *comparison, value: constant(value)? })
        };
        let mut body = &definition.body;
        while let Kind::Block(statements) = &body.kind
            && let [only] = &statements[..]
        {
            body = only;
        }
        // A condition of another form might change the record, so those after it say nothing.
        if let Kind::And(conditions) = &body.kind {
            conditions.iter().map_while(bound).collect()
        } else {
            bound(body).into_iter().collect()
        }
    }
}
