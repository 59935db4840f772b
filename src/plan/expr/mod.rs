//! Expressions over one record, as data that the optimizer can read and rewrite.
//!
//! Every built-in operator is made of these. They mean what the same operators and library functions mean in a closure,
//! since [`Expr::function`] hands them to the same compiler, which also finds their types. A user's closure is one opaque
//! kind of expression, but [`open`] gives the tree that a plain one computes.

mod field;
pub mod logic;
pub(super) mod open;
mod routine;
mod text;
mod to_function;

use std::ops::{Add, Div, Mul, Sub};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use field::{Field, Key, Order};
pub use routine::Routine;

use crate::function::Function;
use crate::value::{Names, Type, Value};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Expr {
    /// The record at hand. For a join or a reducer, that is a tuple of two.
    Record,
    /// A column, or a part of any other row or tuple.
    Field(Box<Expr>, Field),
    /// As that, but null's fields are null.
    FieldOrNull(Box<Expr>, Field),
    Literal(Value),
    /// Null, where there could have been a value of this type.
    Null(Type),
    /// Converts to a long, a double or a string, and only widens to any other type.
    Cast(Box<Expr>, Type),
    /// The condition and both arms.
    If(Box<[Expr; 3]>),
    /// An operator or a library function. `&&`, `||` and `??` evaluate no more operands than they need, and nor
    /// do those of [`logic`].
    Call(String, Vec<Expr>),
    Tuple(Vec<Expr>),
    Row(Names, Vec<Expr>),
    /// The second, with the value of the first as its record.
    Then(Box<[Expr; 2]>),
    /// Reduces the first, a list that is not empty, by the second.
    Fold(Box<[Expr; 2]>),
    /// The first, a list, with the second applied to each item.
    EachItem(Box<[Expr; 2]>),
    /// The items of the first, a list, for which the second is true.
    Chosen(Box<[Expr; 2]>),
    /// The first, a list, with each `(position, item)` of the second put in its place.
    Scatter(Box<[Expr; 2]>),
    /// The first, a map, with the second applied to each value.
    EachValue(Box<[Expr; 2]>),
    /// For each item of the second, a list: `(first, item, position)`.
    Paired(Box<[Expr; 2]>),
    /// Its value, or null where it fails.
    OrNull(Box<Expr>),
    /// A routine, and its operands.
    Routine(Arc<Routine>, Vec<Expr>),
    /// Fails with this message.
    Fail(String),
    /// A user's closure, and its arguments.
    Closure(Function, Vec<Expr>),
    /// A part of an opened closure that no other kind can say. It has no effects, and is never run.
    Unknown,
}

impl Expr {
    pub const NULL: Expr = Expr::Literal(Value::Null);

    pub fn int(number: i64) -> Expr {
        Expr::Literal(Value::Int(number))
    }

    pub fn float(number: f64) -> Expr {
        Expr::Literal(Value::Float(number))
    }

    pub fn flag(flag: bool) -> Expr {
        Expr::Literal(Value::Bool(flag))
    }

    pub fn column(field: Field) -> Expr {
        Expr::Record.field(field)
    }

    /// A tuple of these columns.
    pub fn columns(fields: Vec<Field>) -> Expr {
        Expr::Tuple(fields.into_iter().map(Expr::column).collect())
    }

    /// A closure that is given the record.
    pub fn closure(function: Function) -> Expr {
        Expr::Closure(function, vec![Expr::Record])
    }

    pub fn call(name: &str, arguments: impl Into<Vec<Expr>>) -> Expr {
        Expr::Call(name.into(), arguments.into())
    }

    pub fn row(fields: impl IntoIterator<Item = (String, Expr)>) -> Expr {
        let (names, fields): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
        Expr::Row(names.into(), fields)
    }

    pub fn if_else(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        Expr::If(Box::new([condition, then, otherwise]))
    }

    /// True where each of `terms` is. There must be one at least.
    pub fn all(mut terms: Vec<Expr>) -> Expr {
        if terms.len() == 1 { terms.remove(0) } else { Expr::call("&&", terms) }
    }

    pub fn field(self, field: Field) -> Expr {
        Expr::Field(self.into(), field)
    }

    pub fn named(self, name: &str) -> Expr {
        self.field(Field::Name(name.into()))
    }

    pub fn at(self, position: usize) -> Expr {
        self.field(Field::Position(position as i64))
    }

    pub fn at_or_null(self, position: usize) -> Expr {
        Expr::FieldOrNull(self.into(), Field::Position(position as i64))
    }

    pub fn each(self, change: Expr) -> Expr {
        Expr::EachItem(Box::new([self, change]))
    }

    pub fn chosen(self, condition: Expr) -> Expr {
        Expr::Chosen(Box::new([self, condition]))
    }

    pub fn cast(self, ty: Type) -> Expr {
        Expr::Cast(self.into(), ty)
    }

    pub fn then(self, next: Expr) -> Expr {
        Expr::Then(Box::new([self, next]))
    }

    pub fn fold(self, reducer: Expr) -> Expr {
        Expr::Fold(Box::new([self, reducer]))
    }

    pub fn or_else(self, other: Expr) -> Expr {
        Expr::call("??", [self, other])
    }

    /// The same value, as the one type of number or time that holds all which it may be.
    pub fn common(self) -> Expr {
        Expr::call("common$", [self])
    }

    pub fn null_test(self) -> Expr {
        Expr::call("==", [self, Expr::NULL])
    }

    pub fn present_test(self) -> Expr {
        Expr::call("!=", [self, Expr::NULL])
    }

    /// Whether `type_of` gives any of these names.
    pub fn kind_test(&self, kinds: &[&str]) -> Expr {
        let test = |kind: &&str| {
            let kind = Expr::Literal((*kind).into());
            // The compiler answers this itself, so that a type that rules the kind out costs nothing.
            let may_be = Expr::call("may_be$", [self.clone(), kind.clone()]);
            Expr::all(vec![may_be, Expr::call("==", [Expr::call("type_of", [self.clone()]), kind])])
        };
        Expr::call("||", kinds.iter().map(test).collect::<Vec<_>>())
    }

    /// The expressions within it that have the same record as it has.
    pub fn operands(&self) -> &[Expr] {
        match self {
            Expr::Record | Expr::Literal(_) | Expr::Null(_) | Expr::Fail(_) | Expr::Unknown => &[],
            Expr::Field(one, _) | Expr::FieldOrNull(one, _) | Expr::Cast(one, _) | Expr::OrNull(one) => {
                std::slice::from_ref(one)
            }
            Expr::If(all) => &all[..],
            Expr::Scatter(pair) | Expr::Paired(pair) => &pair[..],
            Expr::Then(pair) | Expr::Fold(pair) | Expr::EachItem(pair) | Expr::EachValue(pair) | Expr::Chosen(pair) => {
                &pair[..1]
            }
            Expr::Call(_, all)
            | Expr::Tuple(all)
            | Expr::Row(_, all)
            | Expr::Closure(_, all)
            | Expr::Routine(_, all) => all,
        }
    }

    pub fn operands_mut(&mut self) -> &mut [Expr] {
        match self {
            Expr::Record | Expr::Literal(_) | Expr::Null(_) | Expr::Fail(_) | Expr::Unknown => &mut [],
            Expr::Field(one, _) | Expr::FieldOrNull(one, _) | Expr::Cast(one, _) | Expr::OrNull(one) => {
                std::slice::from_mut(one)
            }
            Expr::If(all) => &mut all[..],
            Expr::Scatter(pair) | Expr::Paired(pair) => &mut pair[..],
            Expr::Then(pair) | Expr::Fold(pair) | Expr::EachItem(pair) | Expr::EachValue(pair) | Expr::Chosen(pair) => {
                &mut pair[..1]
            }
            Expr::Call(_, all)
            | Expr::Tuple(all)
            | Expr::Row(_, all)
            | Expr::Closure(_, all)
            | Expr::Routine(_, all) => all,
        }
    }

    /// Whether `test` holds for it, or for anything within it.
    pub fn contains(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        let within = match self {
            Expr::Then(pair) | Expr::Fold(pair) | Expr::EachItem(pair) | Expr::EachValue(pair) | Expr::Chosen(pair) => {
                &pair[..]
            }
            Expr::Routine(routine, _) if routine.body.contains(test) => return true,
            other => other.operands(),
        };
        test(self) || within.iter().any(|part| part.contains(test))
    }

    pub fn size(&self) -> usize {
        1 + self.operands().iter().map(Expr::size).sum::<usize>()
    }

    /// Whether all of it can be seen.
    pub fn is_plain(&self) -> bool {
        !self.contains(&|part| matches!(part, Expr::Closure(..) | Expr::Unknown))
    }

    /// Whether it may do more than give a value, so that it matters how often it runs.
    pub fn has_effects(&self) -> bool {
        self.contains(&|part| match part {
            Expr::Closure(function, _) => function.has_effects(),
            Expr::Call(name, _) => Function::VARYING.contains(&name.as_str()),
            _ => false,
        })
    }

    /// The record's fields that it reads. None if it uses the whole record.
    pub fn columns_read(&self) -> Option<Vec<&Field>> {
        match self {
            Expr::Record | Expr::Unknown => None,
            Expr::Field(of, field) | Expr::FieldOrNull(of, field) if matches!(**of, Expr::Record) => Some(vec![field]),
            other => Some(other.operands().iter().map(Expr::columns_read).collect::<Option<Vec<_>>>()?.concat()),
        }
    }

    /// The same value, as an expression over what `projection` makes its record of. Fields that it does not read fall away.
    pub fn through(&self, projection: &Expr) -> Expr {
        let mut rewritten = self.clone();
        rewritten.replace_record(projection);
        rewritten
    }

    /// An expression over a pair that reads only one half of it, as one over that half.
    pub fn over_its_half(&self) -> Expr {
        self.through(&Expr::Tuple(vec![Expr::Record, Expr::Record]))
    }

    fn replace_record(&mut self, projection: &Expr) {
        if let Expr::Record = self {
            return self.clone_from(projection);
        }
        self.operands_mut().iter_mut().for_each(|operand| operand.replace_record(projection));
        if let Expr::Field(of, field) | Expr::FieldOrNull(of, field) = self
            && let Some(part) = of.spelt_out(field)
        {
            *self = part.clone();
        }
    }

    /// With what `replacement` gives in the place of each part for which it gives anything. The outermost is asked first.
    pub fn replaced(&self, replacement: &impl Fn(&Expr) -> Option<Expr>) -> Expr {
        fn replace(expr: &mut Expr, replacement: &impl Fn(&Expr) -> Option<Expr>) {
            match replacement(expr) {
                Some(new) => *expr = new,
                None => expr.operands_mut().iter_mut().for_each(|operand| replace(operand, replacement)),
            }
        }
        let mut rewritten = self.clone();
        replace(&mut rewritten, replacement);
        rewritten
    }

    /// The field of the record that it is.
    pub fn as_column(&self) -> Option<&Field> {
        match self {
            Expr::Field(of, field) if matches!(**of, Expr::Record) => Some(field),
            _ => None,
        }
    }

    /// A field of a row or tuple that is written out.
    fn spelt_out(&self, field: &Field) -> Option<&Expr> {
        match (self, field) {
            (Expr::Row(names, fields), Field::Name(name)) => fields.get(names.iter().position(|known| known == name)?),
            (Expr::Row(_, fields) | Expr::Tuple(fields), Field::Position(at)) => fields.get(usize::try_from(*at).ok()?),
            _ => None,
        }
    }

    /// The fields that lead to it from the record, if it is no more than that.
    pub fn path(&self) -> Option<Vec<&Field>> {
        match self {
            Expr::Record => Some(Vec::new()),
            Expr::Field(of, field) => Some([of.path()?, vec![field]].concat()),
            _ => None,
        }
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $symbol:literal),*) => {$(
        impl $operator for Expr {
            type Output = Expr;

            fn $method(self, other: Expr) -> Expr {
                Expr::call($symbol, [self, other])
            }
        }
    )*};
}

arithmetic!(Add add "+", Sub sub "-", Mul mul "*", Div div "/");
