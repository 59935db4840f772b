//! One call of a method: its arguments in the forms that plans need, and the steps that it adds.

use std::sync::Arc;

use rhai::{Array, Dynamic, FnPtr};

use super::Runtime;
use super::catalogue::Method;
use super::flow::Flow;
use crate::error::{Error, Result, Span};
use crate::fail;
use crate::function::compile::{Call, Role};
use crate::function::dialect::Row;
use crate::function::{Function, dialect};
use crate::plan::builder::{Builder, Feeder, Relation};
use crate::plan::{Expr, Field, Key, MAX_PARALLELISM, Operator, Order, Parallelism, port};
use crate::value::Value;

/// What `desc(key)` and `asc(key)` give.
#[derive(Clone)]
pub struct Directed(pub Dynamic, pub bool);

pub struct Arguments<'a> {
    pub method: &'static Method,
    pub values: Vec<Dynamic>,
    pub span: Span,
    pub runtime: &'a Arc<Runtime>,
    pub call: &'a dyn Fn(&FnPtr, Vec<Dynamic>) -> dialect::Outcome,
}

impl Arguments<'_> {
    pub fn has(&self, index: usize) -> bool {
        index < self.values.len()
    }

    pub fn wrong(&self, index: usize, wanted: &str) -> Error {
        let param = self.method.params().take(index + 1).last().unwrap_or_default().trim_matches(['[', ']', '.']);
        let value = &self.values[index];
        let given = match dialect::to_value(value) {
            Ok(Value::Str(text)) => format!("{:?}", crate::error::excerpt(&text)),
            Ok(other) => crate::error::excerpt(&other.to_string()),
            Err(_) => value.read_lock::<Flow>().map_or(dialect::kind(value), |flow| flow.kinds()[0].name()).into(),
        };
        Error::new(format!("`{}` needs {wanted} as `{param}`, but got {given}", self.method.name))
    }

    pub fn get<T: Clone + 'static>(&self, index: usize, wanted: &str) -> Result<T> {
        self.values[index].clone().try_cast().ok_or_else(|| self.wrong(index, wanted))
    }

    pub fn int(&self, index: usize) -> Result<i64> {
        self.get(index, "an integer")
    }

    pub fn count(&self, index: usize) -> Result<usize> {
        self.int(index)?.try_into().map_err(|_| self.wrong(index, "0 or more"))
    }

    pub fn parallelism(&self, index: usize) -> Result<usize> {
        let count = self.int(index)?.try_into().ok().filter(|count| (1..=MAX_PARALLELISM).contains(count));
        count.ok_or_else(|| self.wrong(index, &format!("a number from 1 to {MAX_PARALLELISM}")))
    }

    /// In milliseconds, from a duration or an integer of them.
    pub fn duration(&self, index: usize, least: i64) -> Result<i64> {
        /// About three centuries.
        const MAX_MILLIS: i64 = 10_000_000_000_000;
        let millis = match dialect::to_value(&self.values[index]) {
            Ok(Value::Duration(duration)) => duration.millis(),
            Ok(Value::Int(millis)) => millis,
            Ok(Value::Months(_)) => return Err(self.wrong(index, "a fixed length").note("months vary; use `days(n)`")),
            _ => return Err(self.wrong(index, "a duration, such as `seconds(10)`,")),
        };
        let least = least.max(-MAX_MILLIS);
        Some(millis)
            .filter(|millis| (least..=MAX_MILLIS).contains(millis))
            .ok_or_else(|| self.wrong(index, &format!("from {least} ms to 300 years")))
    }

    pub fn text(&self, index: usize) -> Result<String> {
        self.values[index].as_char().map(String::from).or_else(|_| self.get(index, "a string"))
    }

    /// A string that is not empty.
    pub fn word(&self, index: usize) -> Result<String> {
        Some(self.text(index)?).filter(|text| !text.is_empty()).ok_or_else(|| self.wrong(index, "some text"))
    }

    pub fn optional_text(&self, index: usize) -> Result<Option<String>> {
        self.has(index).then(|| self.text(index)).transpose()
    }

    /// The arguments from `first` on, or the elements of the one array that stands for them.
    fn spread(&self, first: usize) -> Array {
        match &self.values[first.min(self.values.len())..] {
            [only] if only.is_array() => only.clone_cast(),
            several => several.to_vec(),
        }
    }

    pub fn texts(&self, first: usize) -> Result<Vec<String>> {
        self.spread(first)
            .into_iter()
            .map(|text| text.into_string().map_err(|_| self.wrong(first, "strings")))
            .collect()
    }

    /// The entries of a `#{...}`, which may be left out.
    pub fn entries(&self, index: usize) -> Result<Vec<(String, Value)>> {
        match self.values.get(index).map(dialect::to_value).transpose()? {
            None => Ok(Vec::new()),
            Some(Value::Row(names, fields)) => Ok(names.iter().cloned().zip(fields).collect()),
            Some(Value::Map(entries)) => Ok(entries.into_iter().collect()),
            Some(_) => Err(self.wrong(index, "a `#{...}`")),
        }
    }

    pub fn function(&self, index: usize) -> Result<Function> {
        self.runtime.capture(&self.get(index, "a closure")?, self.span)
    }

    /// Another data set or stream.
    pub fn flow(&self, index: usize, like: &Flow) -> Result<Flow> {
        let wanted = if like.is_stream { "a stream" } else { "a data set" };
        self.as_flow(&self.values[index], like.is_stream).ok_or_else(|| self.wrong(index, wanted))
    }

    pub fn as_flow(&self, value: &Dynamic, is_stream: bool) -> Option<Flow> {
        let wanted = if is_stream { super::catalogue::On::Stream } else { super::catalogue::On::DataSet };
        value.flatten_clone().try_cast().filter(|flow: &Flow| flow.kinds().contains(&wanted))
    }

    fn as_field(&self, value: &Dynamic, index: usize) -> Result<Field> {
        match dialect::to_value(value) {
            Ok(Value::Int(position)) => Ok(Field::Position(position)),
            Ok(Value::Str(name)) => Ok(Field::Name(name)),
            _ => Err(self.wrong(index, "a position or a field name")),
        }
    }

    pub fn field(&self, index: usize) -> Result<Field> {
        self.as_field(&self.values[index], index)
    }

    pub fn fields(&self, first: usize) -> Result<Vec<Field>> {
        let fields = self.spread(first).iter().map(|field| self.as_field(field, first)).collect::<Result<Vec<_>>>()?;
        if fields.is_empty() { Err(self.wrong(first, "at least one field")) } else { Ok(fields) }
    }

    /// A key from all of the arguments. Without any, it is the whole record.
    pub fn key(&self) -> Result<Key> {
        self.key_of(&self.spread(0), 0)
    }

    pub fn key_at(&self, index: usize) -> Result<Key> {
        let value = &self.values[index];
        self.key_of(&value.clone().into_array().unwrap_or_else(|_| vec![value.clone()]), index)
    }

    fn key_of(&self, values: &[Dynamic], index: usize) -> Result<Key> {
        if let [only] = values {
            return Ok(Key { expr: self.expr_of(only, index)?, span: self.span });
        }
        if values.is_empty() && self.has(index) {
            return Err(self.wrong(index, "at least one field"));
        }
        let fields = values.iter().map(|field| self.as_field(field, index)).collect::<Result<_>>()?;
        Ok(Key::of_fields(fields, self.span))
    }

    /// A field or a closure, which is the argument at `index` or a part of it.
    pub fn expr_of(&self, value: &Dynamic, index: usize) -> Result<Expr> {
        match value.read_lock::<FnPtr>() {
            Some(pointer) => Ok(Expr::closure(self.runtime.capture(&pointer, self.span)?)),
            None => Ok(Expr::column(self.as_field(value, index)?)),
        }
    }

    /// What to sort by, from `(key, [direction])`. Either may be an array.
    pub fn order(&self) -> Result<Order> {
        let each = |value: &Dynamic| value.clone().into_array().unwrap_or_else(|_| vec![value.clone()]);
        let keys = each(&self.values[0]);
        if keys.is_empty() {
            fail!("`{}` needs at least one key", self.method.name);
        }
        let directions = match self.values.get(1) {
            None => vec![false; keys.len()],
            Some(several) if several.is_array() => {
                each(several).iter().map(|one| self.descends(one)).collect::<Result<_>>()?
            }
            Some(one) => vec![self.descends(one)?; keys.len()],
        };
        if directions.len() != keys.len() {
            fail!("`{}` has {} key(s), but {} direction(s)", self.method.name, keys.len(), directions.len());
        }
        let directed = keys
            .into_iter()
            .zip(directions)
            .map(|(key, descends)| key.clone().try_cast().unwrap_or(Directed(key, descends)));
        directed.map(|Directed(key, descends)| Ok((self.key_of(&[key], 0)?, descends))).collect()
    }

    fn descends(&self, direction: &Dynamic) -> Result<bool> {
        match direction.to_string().to_lowercase().as_str() {
            "asc" | "ascending" => Ok(false),
            "desc" | "descending" => Ok(true),
            _ => Err(self.wrong(1, "\"asc\" or \"desc\"").note("for several keys, pass an array")),
        }
    }

    /// The entries of a `#{...}` of aggregates or the like, in their order.
    pub fn columns(&self, wrong: impl Fn() -> Error) -> Result<Vec<(String, Dynamic)>> {
        const MAX_COLUMNS: usize = 100;
        let Row { names, fields, .. } = self.values[0].clone().try_cast().ok_or_else(wrong)?;
        if names.len() > MAX_COLUMNS {
            fail!("`{}` takes at most {MAX_COLUMNS} aggregates", self.method.name);
        }
        Ok(names.iter().cloned().zip(fields).collect())
    }

    /// Builds an operator that bears the method's name, on a flow like this one.
    pub fn builder(&self, like: &Flow) -> Builder<'static> {
        Builder { name: self.method.name, span: self.span, is_stream: like.is_stream }
    }

    /// Makes a new operator known to its environment, which may have to run it.
    pub fn define(&self, relation: Relation) -> Flow {
        self.runtime.define(relation.step(), relation.is_stream);
        relation.into()
    }

    pub fn add(&self, like: &Flow, operator: Operator, parallelism: Parallelism, feeders: Vec<Feeder>) -> Flow {
        self.define(self.builder(like).add(operator, parallelism, feeders))
    }

    /// Adds a step that runs where its records are, and that plans do not show as an operator.
    pub fn add_step(&self, input: &Flow, operator: Operator) -> Flow {
        self.define(self.builder(input).unnamed().add(operator, Parallelism::OfInput, input.to_port(port::MAIN)))
    }

    /// A flow's records, and if it is keyed, on the subtasks of their keys.
    pub fn placed(&self, flow: &Flow) -> Relation {
        match flow.key() {
            Some(key) => self.builder(flow).prepare(Operator::Pass, flow.hashed(port::MAIN, key)),
            None => flow.relation.clone(),
        }
    }

    /// Adds an operator that takes records one at a time.
    pub fn then(&self, flow: &Flow, operator: Operator) -> Flow {
        self.define(self.builder(flow).then(&self.placed(flow), operator))
    }

    pub fn then_call(&self, flow: &Flow, role: Role, function: Function) -> Flow {
        self.then(flow, Operator::Call(role, Call::new(function, false)))
    }
}
