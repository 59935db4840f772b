//! Operators that rearrange a row's fields. Each is written out as a closure once the names are known.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use rhai::{Array, Dynamic};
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
    /// The same for JSON objects, which stay maps, so that a key that one lacks still reads as null.
    RenameKeys(Vec<(String, String)>),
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

/// The lists of names that `f0`, `f1`, … stand for in a function's body.
#[derive(Default)]
struct Code {
    lists: Vec<Dynamic>,
}

impl Code {
    fn list<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) -> String {
        self.lists.push(names.into_iter().map(|name| name.as_str().into()).collect::<Array>().into());
        format!("f{}", self.lists.len() - 1)
    }

    /// A row of the fields of `r` that have the `old` names, under the `new` ones.
    fn renamed(&mut self, old: &[String], new: &[String]) -> String {
        format!("name_fields(pick_fields(r, {}, false), {})", self.list(old), self.list(new))
    }

    fn call(self, label: &str, params: &str, body: &str, span: Span) -> Result<Call> {
        let mut function = Function::around(&self.lists, &[], params, body, span)?;
        function.builtin = Some(label.into());
        Ok(Call::new(function, params.contains(',')))
    }
}

impl Reshape {
    pub fn call(&self, input: &Type, span: Span) -> Result<Call> {
        let mut code = Code::default();
        let body = match (self, names(input)) {
            (Reshape::Joined { keys }, _) => {
                let body = joined(input.parts(), keys, &mut code);
                return code.call("pair", "l, r", &body, span);
            }
            (Reshape::Aggregated { key }, _) => aggregated(key, input)?,
            (Reshape::Select(kept), _) => {
                check_distinct(kept)?;
                code.renamed(kept, kept)
            }
            (Reshape::Drop(dropped), Some(names)) => {
                let gone: HashSet<_> = dropped.iter().collect();
                let kept: Vec<_> = names.iter().filter(|name| !gone.contains(name)).cloned().collect();
                format!("pick_fields(r, {}, false); {}", code.list(dropped), code.renamed(&kept, &kept))
            }
            (Reshape::Drop(dropped), None) => {
                let steps: String = dropped.iter().map(|name| format!("r.remove({}); ", literal(name))).collect();
                format!("pick_fields(r, {}, false); {steps} r", code.list(dropped))
            }
            (Reshape::Rename(pairs), Some(names)) => {
                let new_names: HashMap<_, _> = pairs.iter().map(|(old, new)| (old, new)).collect();
                let renamed: Vec<_> =
                    names.iter().map(|name| new_names.get(name).map_or(name, |new| new).clone()).collect();
                check_distinct(&renamed)?;
                let olds = code.list(pairs.iter().map(|(old, _)| old));
                format!("pick_fields(r, {olds}, false); {}", code.renamed(names, &renamed))
            }
            (Reshape::Rename(pairs), None) => {
                let checks = format!("pick_fields(r, {}, false);", code.list(pairs.iter().map(|(old, _)| old)));
                format!("{checks} let out = #{{ x: 0 }}; out.remove(\"x\"); {}", renamed_by_value(pairs))
            }
            (Reshape::RenameKeys(pairs), _) => format!("let out = #{{}}; {}", renamed_by_value(pairs)),
        };
        code.call("fields", "r", &body, span)
    }
}

/// Copies the fields of `r` to `out`, under their new names.
fn renamed_by_value(pairs: &[(String, String)]) -> String {
    let new_names = row(pairs.iter().map(|(old, new)| (old.clone(), literal(new))));
    format!("for name in r.keys() {{ out[{new_names}.get(name) ?? name] = r[name] }} out")
}

fn check_distinct(names: &[String]) -> Result<()> {
    let mut seen = HashSet::new();
    match names.iter().find(|name| !seen.insert(*name)) {
        Some(name) => Err(Error::new(format!("the row would have two fields `{name}`"))),
        None => Ok(()),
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
fn joined(sides: &[Type], keys: &[(Option<Field>, Field)], code: &mut Code) -> String {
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
    let others: Vec<_> = right.iter().filter(|name| keys.iter().all(|(_, other)| other != *name)).collect();
    let mut names: IndexSet<_> = left.iter().cloned().collect();
    for name in &others {
        let mut free = name.to_string();
        while !names.insert(free.clone()) {
            free += "_right";
        }
    }
    let fields = format!("pick_fields(l, {}, true) + pick_fields(r, {}, true)", code.list(left), code.list(others));
    // Where the left side is missing, its key comes from the right.
    let filled = keys.iter().filter(|_| sides[0].members().contains(&Type::Null)).map(|(own, other)| {
        format!("row[{own}] = row[{own}] ?? r?[{other}]; ", own = literal(own), other = literal(other))
    });
    format!("let row = name_fields({fields}, {}); {} row", code.list(&names), filled.collect::<String>())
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
