//! `CAST` and `TRY_CAST`, and SQL's names of types.

use sqlparser::ast::CastKind;

use super::Binder;
use super::literals::spelt_interval;
use crate::error::{Result, Span};
use crate::fail;
use crate::plan::{Expr, Routine};
use crate::sql::unknown;
use crate::value::time::{Form, Unit};
use crate::value::{DecimalType, Type, Value};

/// What `DECIMAL` means without its digits.
const USUAL_DECIMAL: [i64; 2] = [18, 3];

/// The names of each type, and the function of `functions.sql` that converts to it.
const TYPES: &[(&str, &str, Type)] = &[
    (
        "bigint,int8,long,int64,integer,int,int4,int32,signed,smallint,int2,tinyint,ubigint,uinteger",
        "as long",
        Type::Int,
    ),
    ("double,double precision,float,real,float8,float4", "as double", Type::Float),
    ("varchar,text,string,char,character,character varying,char varying,nvarchar,uuid", "as text", Type::Str),
    ("boolean,bool", "as boolean", Type::Bool),
    ("date", "as date", Type::DATE),
    ("timestamp,datetime,timestamp without time zone", "as timestamp", Type::Time(Form::Local(Unit::Micros))),
    ("timestamptz,timestamp with time zone,timestamp_ltz", "as instant", Type::TIME),
    ("blob,bytes,bytea,binary,varbinary", "as bytes", Type::Bytes),
    ("json", "as json", Type::Any),
];

/// Of the integer types that hold less than a long.
fn bounds(name: &str) -> Option<[i64; 2]> {
    Some(match name {
        "integer" | "int" | "int4" | "int32" | "signed" => [i32::MIN.into(), i32::MAX.into()],
        "smallint" | "int2" => [i16::MIN.into(), i16::MAX.into()],
        "tinyint" => [i8::MIN.into(), i8::MAX.into()],
        "uinteger" => [0, u32::MAX.into()],
        "ubigint" => [0, i64::MAX],
        _ => return None,
    })
}

/// A type's name in lower case, and the numbers in its brackets.
fn taken_apart(written: &str) -> (String, Vec<i64>) {
    let written = written.to_lowercase();
    let Some((before, rest)) = written.split_once('(') else { return (written, Vec::new()) };
    let (numbers, after) = rest.split_once(')').unwrap_or_default();
    (format!("{before}{after}"), numbers.split(',').filter_map(|number| number.trim().parse().ok()).collect())
}

impl Binder<'_> {
    pub fn written_cast(&mut self, kind: &CastKind, value: Expr, target: &str, span: Span) -> Result<Expr> {
        if matches!(kind, CastKind::Cast | CastKind::DoubleColon) || value == Expr::NULL {
            return self.cast(value, target, span);
        }
        // Only the conversion's own failure gives null.
        let body = Expr::OrNull(self.cast(Expr::Record.at(0), target, span)?.into());
        Ok(Routine { name: "try_cast".into(), body, is_strict: true, span }.on([value]))
    }

    pub fn cast(&mut self, value: Expr, target: &str, span: Span) -> Result<Expr> {
        if let Some(item) = target.strip_suffix("[]") {
            let body = self.defined_call("as list", vec![Expr::Record.at(0)], span)?.each(self.cast(
                Expr::Record,
                item,
                span,
            )?);
            return Ok(Routine { name: "cast".into(), body, is_strict: true, span }.on([value]));
        }
        let (name, numbers) = taken_apart(target);
        if name == "interval" {
            let Expr::Literal(Value::Str(written)) = &value else {
                fail!("only a constant text can be cast to an interval")
            };
            return spelt_interval(written).map(Expr::Literal);
        }
        let (function, ty) = conversion(&name, &numbers)?;
        let digits = match ty {
            Type::Decimal(decimal) => [decimal.precision, decimal.scale].map(|count| Expr::int(count.into())).into(),
            _ => Vec::new(),
        };
        if value == Expr::NULL {
            return Ok(Expr::Null(ty));
        }
        let converted = self.defined_call(function, [vec![value], digits].concat(), span)?;
        if let (Type::Time(_), [digits @ ..6]) = (&ty, &numbers[..]) {
            return self.defined_call("with digits", vec![converted, Expr::int(10_i64.pow(6 - *digits as u32))], span);
        }
        match bounds(&name) {
            Some([least, greatest]) => {
                self.defined_call("within bounds", vec![converted, Expr::int(least), Expr::int(greatest)], span)
            }
            None => Ok(converted),
        }
    }
}

/// As [`conversion`], for the types that are no decimals.
fn plain_conversion(name: &str) -> Result<(&'static str, Type)> {
    for (names, function, ty) in TYPES {
        if names.split(',').any(|known| known == name) {
            return Ok((function, ty.clone()));
        }
    }
    let all_names = TYPES.iter().flat_map(|(names, ..)| names.split(','));
    Err(unknown("type", name, all_names.chain(["decimal"])))
}

/// The function that converts to a type, and that type.
fn conversion(name: &str, numbers: &[i64]) -> Result<(&'static str, Type)> {
    let [precision, scale] = match (name, numbers) {
        ("hugeint", _) => [38, 0],
        ("decimal" | "numeric" | "dec", []) => USUAL_DECIMAL,
        ("decimal" | "numeric" | "dec", [precision, rest @ ..]) => [*precision, rest.first().copied().unwrap_or(0)],
        _ => return plain_conversion(name),
    };
    let ty =
        DecimalType::new(precision, scale).ok_or("a decimal has from 1 to 38 digits, and no fewer than its scale")?;
    Ok(("as decimal", Type::Decimal(ty)))
}

/// What one of SQL's names of types means.
pub fn type_named(written: &str) -> Result<Type> {
    let (name, numbers) = taken_apart(written);
    conversion(&name, &numbers).map(|(_, ty)| ty)
}
