//! Operators that rearrange a row's fields. Each is written out as a closure once the names are known.

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, Span};
use crate::function::builtin::{literal, row};
use crate::function::compile::Call;
use crate::function::{Field, Function, dialect};
use crate::value::{Type, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reshape {
    Select(Vec<String>),
    Drop(Vec<String>),
    Rename(Vec<(String, String)>),
    /// From `(key, row of aggregates)` to one row. The key is there if grouped, and has fields unless it is a closure.
    Aggregated {
        key: Option<Option<Vec<Field>>>,
    },
    /// A join's result without `apply`. It names each side's key fields, where they are fields.
    Joined {
        keys: Vec<(Option<Field>, Field)>,
    },
}

fn names(ty: &Type) -> Option<&[String]> {
    match ty.members() {
        [Type::Row(names, _)] | [Type::Row(names, _), Type::Null] => Some(names),
        _ => None,
    }
}

impl Reshape {
    pub fn call(&self, input: &Type, span: Span) -> Result<Call> {
        let field = |name: &str| format!("field_at(r, {})", literal(name));
        let body = match (self, names(input)) {
            (Reshape::Joined { keys }, _) => {
                return Ok(Call::new(
                    Function::builtin("pair", &[], "l, r", &joined(input.parts(), keys), span)?,
                    true,
                ));
            }
            (Reshape::Aggregated { key }, _) => aggregated(key, input)?,
            (Reshape::Select(kept), _) => row(kept.iter().map(|name| (name.clone(), field(name)))),
            (Reshape::Drop(dropped), _) => {
                let steps = dropped.iter().map(|name| format!("{}; r.remove({}); ", field(name), literal(name)));
                steps.chain(["r".into()]).collect()
            }
            (Reshape::Rename(pairs), Some(names)) => {
                for (old, _) in pairs {
                    dialect::field_position(&old.as_str().into(), "row", Some(names), Some(names.len()))?;
                }
                let renamed =
                    |name: &String| pairs.iter().find(|(old, _)| old == name).map_or(name, |pair| &pair.1).clone();
                let renamed: Vec<_> = names.iter().map(renamed).collect();
                if let Some((_, name)) =
                    pairs.iter().find(|(_, new)| renamed.iter().filter(|name| *name == new).count() > 1)
                {
                    return Err(Error::new(format!("the row would have two fields `{name}`")));
                }
                row(renamed.into_iter().zip(names.iter().map(|name| field(name))))
            }
            (Reshape::Rename(pairs), None) => {
                let checks: String = pairs.iter().map(|(old, _)| format!("{}; ", field(old))).collect();
                let new_names = row(pairs.iter().map(|(old, new)| (old.clone(), literal(new))));
                format!(
                    "{checks} let out = #{{ x: 0 }}; out.remove(\"x\"); for name in r.keys() {{ out[{new_names}.get(name) ?? name] = r[name] }} out"
                )
            }
        };
        Ok(Call::new(Function::builtin("fields", &[], "r", &body, span)?, false))
    }
}

fn aggregated(key: &Option<Option<Vec<Field>>>, pair: &Type) -> Result<String> {
    let name = |field: &Field| match field {
        Field::Name(name) if name != "*" => name.clone(),
        Field::Name(_) => "key".into(),
        Field::Position(position) => format!("f{position}"),
    };
    let keys = match key {
        None => return Ok("r[1]".into()),
        Some(Some(fields)) if fields.len() == 1 => vec![(name(&fields[0]), "r[0]".into())],
        Some(Some(fields)) => {
            fields.iter().enumerate().map(|(at, field)| (name(field), format!("r[0][{at}]"))).collect()
        }
        Some(None) => match pair.parts().first() {
            Some(Type::Row(names, _)) => {
                names.iter().map(|name| (name.clone(), format!("r[0][{}]", literal(name)))).collect()
            }
            Some(Type::Any) | None => {
                return Ok(r#"(if type_of(r[0]) == "row" { r[0] } else { #{ key: r[0] } }) + r[1]"#.into());
            }
            _ => vec![("key".into(), "r[0]".into())],
        },
    };
    match keys.iter().find(|(name, _)| pair.parts().get(1).and_then(names).is_some_and(|taken| taken.contains(name))) {
        Some((name, _)) => Err(Error::new(format!("`{name}` names both a key and an aggregate"))),
        None => Ok(format!("{} + r[1]", row(keys))),
    }
}

/// Two rows become one: the left fields, then the right ones other than the keys. Anything else becomes a pair.
fn joined(sides: &[Type], keys: &[(Option<Field>, Field)]) -> String {
    let (Some(left), Some(right)) = (names(&sides[0]), names(&sides[1])) else {
        let may_be_row = |side: &Type| side.members().iter().any(|member| matches!(member, Type::Any | Type::Row(..)));
        return if sides.iter().all(may_be_row) { joined_by_value(keys) } else { "[l, r]".into() };
    };
    let name_of = |field: &Field, names: &[String]| {
        let position = dialect::field_position(&Value::from(field), "row", Some(names), Some(names.len()));
        position.ok().flatten().map(|position| names[position].clone())
    };
    let keys = keys.iter().filter_map(|(own, other)| Some((name_of(own.as_ref()?, left)?, name_of(other, right)?)));
    let keys: Vec<_> = keys.collect();
    let field = |side: &str, name: &str| format!("{side}?[{}]", literal(name));
    let mut fields = indexmap::IndexMap::new();
    for name in left {
        // Where the left side is missing, its key comes from the right.
        let key = keys.iter().find(|(own, _)| own == name).filter(|_| sides[0].members().contains(&Type::Null));
        let own = field("l", name);
        fields.insert(name.clone(), key.map_or(own.clone(), |(_, other)| format!("{own} ?? {}", field("r", other))));
    }
    for name in right.iter().filter(|name| keys.iter().all(|(_, other)| other != *name)) {
        let mut free = name.clone();
        while fields.contains_key(&free) {
            free += "_right";
        }
        fields.insert(free, field("r", name));
    }
    row(fields)
}

/// As [`joined`], where only the records tell what they are.
fn joined_by_value(keys: &[(Option<Field>, Field)]) -> String {
    let keys = keys.iter().filter(|(own, _)| own.is_some()).map(|(_, other)| match other {
        Field::Name(name) => literal(name),
        Field::Position(position) => format!("r.keys()[{position}]"),
    });
    let keys = keys.collect::<Vec<_>>().join(", ");
    format!(
        r#"let rows = [l, r].filter(|side| type_of(side) == "row").len();
        if rows == 1 && (l == () || r == ()) {{
            throw "the fields of this outer join's missing side are not known; use `apply`, or `returns` on its inputs"
        }}
        if rows < 2 {{ return [l, r] }}
        for name in r.keys() {{
            if name in [{keys}] {{ continue }}
            let free = name;
            while free in l {{ free += "_right" }}
            l[free] = r[name];
        }}
        l"#
    )
}
