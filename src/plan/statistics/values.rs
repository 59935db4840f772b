//! What is known of values once operators have computed, dropped or merged them.

use crate::connector::statistics::{Domain, Guess, Profile};
use crate::function::dialect;
use crate::plan::expr::open;
use crate::plan::{Expr, Field, Key};
use crate::value::{Type, Value};

/// What a string, list or map holds, where nothing is known of it.
const CONTENT_BYTES: f64 = 24.0;

/// A sample in which no key came twice suggests about as many keys as records.
pub const NEARLY_ALL: f64 = 0.9;

/// The record of an expression, or one of its fields.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub ty: &'a Type,
    pub profile: &'a Profile,
}

/// What a field's name or number stands for.
#[derive(PartialEq)]
enum Place {
    Whole,
    Field(usize),
}

impl Record<'_> {
    /// What is known of an expression's values.
    pub fn profile_of(self, expr: &Expr) -> Profile {
        match expr {
            Expr::Record | Expr::Field(..) | Expr::FieldOrNull(..) => {
                self.part(expr).map(|part| part.profile.clone()).unwrap_or_default()
            }
            Expr::Literal(Value::Str(text)) => Profile { content_bytes: Some(text.len() as f64), ..constant() },
            Expr::Literal(_) | Expr::Null(_) => constant(),
            Expr::Tuple(parts) if parts.is_empty() => constant(),
            Expr::Tuple(parts) | Expr::Row(_, parts) => {
                Profile::of_fields(parts.iter().map(|part| self.profile_of(part)))
            }
            Expr::Then(steps) => self.profile_of(&steps[1].through(&steps[0])),
            Expr::If(parts) => merged(&self.profile_of(&parts[1]), &self.profile_of(&parts[2])),
            Expr::Closure(function, arguments) if matches!(arguments[..], [Expr::Record]) => {
                open::result(function, self.ty, false).map(|opened| self.profile_of(&opened)).unwrap_or_default()
            }
            Expr::Call(..) | Expr::Routine(..) | Expr::Cast(..) if !expr.has_effects() => {
                Profile { distinct: self.distinct_results(expr), ..Profile::default() }
            }
            _ => Profile::default(),
        }
    }

    /// A function has no more results than its arguments have combinations.
    fn distinct_results(self, call: &Expr) -> Option<Guess> {
        let combinations = product(call.operands().iter().map(|operand| distinct(&self.profile_of(operand))));
        let Expr::Call(name, operands) = call else { return combinations };
        let limit = match (name.as_str(), &operands[..]) {
            ("==" | "!=" | "<" | "<=" | ">" | ">=" | "&&" | "||" | "!", _) => 2.0,
            ("%", [_, Expr::Literal(Value::Int(divisor))]) => divisor.unsigned_abs() as f64,
            _ => return combinations,
        };
        Some(combinations.unwrap_or(Guess::exactly(limit)).at_most(limit))
    }

    /// The field that an expression picks out, if it is no more than that.
    fn part(self, expr: &Expr) -> Option<Self> {
        match expr {
            Expr::Record => Some(self),
            Expr::Field(of, field) | Expr::FieldOrNull(of, field) => self.part(of)?.field(field),
            _ => None,
        }
    }

    fn field(self, field: &Field) -> Option<Self> {
        let Place::Field(position) = self.place(field)? else { return Some(self) };
        Some(Record { ty: non_null(self.ty).parts().get(position)?, profile: self.profile.fields.get(position)? })
    }

    fn place(self, field: &Field) -> Option<Place> {
        let ty = non_null(self.ty);
        let names = if let Type::Row(names, _) = ty { Some(&names[..]) } else { None };
        let len = matches!(ty, Type::Row(..) | Type::Tuple(_)).then(|| ty.parts().len());
        let position = dialect::field_position(&field.into(), ty.kind(), names, len).ok()?;
        Some(position.map_or(Place::Whole, Place::Field))
    }

    /// What a reducer makes of such records. It may give any value to a field, unless that is part of `kept_key`.
    pub fn reduced(self, kept_key: Option<&Key>) -> Profile {
        let Some(key_fields) = kept_key.and_then(Key::fields) else { return only_sizes(self.profile) };
        let places: Vec<_> = key_fields.iter().filter_map(|field| self.place(field)).collect();
        if key_fields.is_empty() || places.contains(&Place::Whole) {
            return once_each(self.profile);
        }
        let fields = self.profile.fields.iter().enumerate().map(|(position, field)| {
            if places.contains(&Place::Field(position)) { once_each(field) } else { only_sizes(field) }
        });
        Profile::of_fields(fields)
    }

    /// Of its distinct values.
    pub fn each_once(self) -> Profile {
        once_each(self.profile)
    }
}

fn non_null(ty: &Type) -> &Type {
    if let [only, Type::Null] = ty.members() { only } else { ty }
}

pub fn constant() -> Profile {
    Profile { distinct: Some(Guess::exactly(1.0)), ..Profile::default() }
}

fn product(mut counts: impl Iterator<Item = Option<Guess>>) -> Option<Guess> {
    counts.try_fold(Guess::exactly(1.0), |product, count| Some(product * count?))
}

/// That of a tuple or row is the number of combinations of its fields, which may exceed the number of records.
pub fn distinct(profile: &Profile) -> Option<Guess> {
    if profile.distinct.is_some() || profile.fields.is_empty() {
        return profile.distinct;
    }
    product(profile.fields.iter().map(distinct))
}

/// The mean size of a value, with what it points to.
pub fn bytes(ty: &Type, profile: &Profile) -> f64 {
    if let record @ (Type::Tuple(_) | Type::Row(..)) = non_null(ty) {
        return record.parts().iter().enumerate().map(|(position, part)| bytes(part, &profile.field(position))).sum();
    }
    let has_content =
        ty.contains(&|part| matches!(part, Type::Str | Type::Bytes | Type::Any | Type::List(_) | Type::Map(_)));
    let content = if has_content { profile.content_bytes.unwrap_or(CONTENT_BYTES) } else { 0.0 };
    (size_of::<u64>() * ty.width()) as f64 + content
}

/// Of the same values, once `rows` are left of so many records `before`. A value stays if any of its records does.
pub fn thinned(profile: &Profile, before: f64, rows: Guess) -> Profile {
    let dropped = 1.0 - (rows.likely / before.max(1.0)).min(1.0);
    let distinct = profile.distinct.map(|distinct| {
        let records_each = (before / distinct.likely.max(1.0)).max(1.0);
        Guess { likely: distinct.likely * (1.0 - dropped.powf(records_each)), ..distinct }.min(rows)
    });
    let fields = profile.fields.iter().map(|field| thinned(field, before, rows)).collect();
    Profile { distinct, fields, ..profile.clone() }
}

/// Of a source with so many `rows`.
pub fn with_domains(profile: &Profile, rows: f64) -> Profile {
    let domain = profile
        .distinct
        .map(|distinct| Domain { values: distinct.likely, is_unique: distinct.likely >= NEARLY_ALL * rows });
    Profile {
        domain,
        fields: profile.fields.iter().map(|field| with_domains(field, rows)).collect(),
        ..profile.clone()
    }
}

/// Of the values of both, which are taken to differ.
pub fn merged(a: &Profile, b: &Profile) -> Profile {
    Profile {
        fields: a.fields.iter().zip(b.fields.iter()).map(|(a, b)| merged(a, b)).collect(),
        content_bytes: a.content_bytes.into_iter().chain(b.content_bytes).reduce(f64::max),
        distinct: a.distinct.zip(b.distinct).map(|(a, b)| a + b),
        ..Profile::default()
    }
}

/// Of the same values, however often each now comes.
fn once_each(profile: &Profile) -> Profile {
    let fields = profile.fields.iter().map(once_each).collect();
    Profile {
        fields,
        content_bytes: profile.content_bytes,
        distinct: profile.distinct,
        domain: profile.domain,
        ..Profile::default()
    }
}

/// Of other values that are about as large.
fn only_sizes(profile: &Profile) -> Profile {
    let fields = profile.fields.iter().map(only_sizes).collect();
    Profile { fields, content_bytes: profile.content_bytes, ..Profile::default() }
}
