//! What a closure on a stream can reach through its context: its key and state, event time, timers and side outputs.

use serde::{Deserialize, Serialize};

use super::Function;
use super::ir::{Access, Kind};
use crate::error::{Error, Result};
use crate::value::ops::as_millis;
use crate::value::{Arena, Type, Value, words};

/// The words that follow each record of a stream with event time: its timestamp, and the watermark before it.
pub const TRAILER: usize = 2;
/// Stands for a missing timestamp, and for the watermark before any.
pub const NO_TIME: i64 = i64::MIN;

/// The variables that the context holds, in the order in which compiled code keeps them.
pub(super) const VARIABLES: [&str; 3] = ["state", "broadcast_state", "key"];

/// The types that all closures of one `process` agree on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// A row of the names in use, each of which may be null, or `any` for the interpreter.
    pub state: Type,
    pub broadcast_state: Type,
    /// The side outputs that something reads.
    pub side_outputs: Vec<(String, Type)>,
}

impl Scope {
    pub fn new<'a>(functions: impl Iterator<Item = &'a Function>, tags: &[String]) -> Scope {
        let names = functions.map(Function::state_names).collect::<Option<Vec<_>>>();
        let names = names.map(|names| Vec::from_iter(indexmap::IndexSet::<_>::from_iter(names.concat())));
        let state =
            names.map_or(Type::Any, |names| Type::Row(names.clone().into(), vec![Type::Null; names.len()].into()));
        let side_outputs = tags.iter().map(|tag| (tag.clone(), Type::Never)).collect();
        Scope { state, broadcast_state: Type::Map(Type::Never.into()), side_outputs }
    }

    pub fn untyped(&self) -> Scope {
        let side_outputs = self.side_outputs.iter().map(|(tag, _)| (tag.clone(), Type::Any)).collect();
        Scope { state: Type::Any, broadcast_state: Type::Any, side_outputs }
    }

    pub fn types_mut(&mut self) -> impl Iterator<Item = &mut Type> {
        [&mut self.state, &mut self.broadcast_state].into_iter().chain(self.side_outputs.iter_mut().map(|(_, ty)| ty))
    }

    /// The words of a state, keyed or broadcast, that has nothing in it.
    pub fn empty(ty: &Type, arena: &Arena) -> Vec<u64> {
        let value = match ty {
            Type::Row(names, _) => Value::Row(names.clone(), vec![Value::Null; names.len()]),
            _ => Value::Map(Default::default()),
        };
        let mut empty = Vec::new();
        words::write(&value, ty, arena, &mut empty).expect("every state may be empty");
        empty
    }
}

impl Function {
    /// The names in `ctx.state.NAME`, or `None` if the state is also used in other ways.
    fn state_names(&self) -> Option<Vec<String>> {
        let (mut names, mut is_plain) = (Vec::new(), true);
        let own = self.program.definitions.iter().find(|definition| definition.name == self.closure.name);
        let context = own.and_then(|definition| definition.params.get(self.closure.captured.len() + 1..)?.last());
        for definition in &self.program.definitions {
            definition.body.walk(&mut |expr| {
                let root = match &expr.kind {
                    Kind::Assign { root, .. } => root,
                    Kind::Chain(root, _) if let Kind::Variable(root) = &root.kind => root,
                    _ => return,
                };
                // A record may have a field `state` too. The context is never a closure's first parameter.
                let is_record = definition.name == self.closure.name
                    && definition.params.get(self.closure.captured.len()) == Some(root);
                if let [first, rest @ ..] = expr.links()
                    && matches!(&first.access, Access::Property(name) if name == "state" && !is_record)
                {
                    match rest.first().map(|next| (next.literal_key(), &next.access)) {
                        Some((Some(name), _)) => names.push(name.to_owned()),
                        Some((_, Access::Method(name))) if name == "clear" => {}
                        _ => is_plain &= Some(root) != context,
                    }
                }
            });
        }
        is_plain.then_some(names)
    }

    pub fn uses_timers(&self) -> bool {
        let names: Vec<_> = TimerCall::ALL.iter().flat_map(|(names, _)| *names).collect();
        self.calls_any(&names)
    }
}

#[derive(Clone, Copy)]
pub struct TimerCall {
    pub is_event_time: bool,
    pub registers: bool,
}

impl TimerCall {
    pub(super) const ALL: [([&str; 2], TimerCall); 4] = [
        (["register_event_timer", "registerEventTimer"], TimerCall { is_event_time: true, registers: true }),
        (["delete_event_timer", "deleteEventTimer"], TimerCall { is_event_time: true, registers: false }),
        (["register_processing_timer", "registerProcessingTimer"], TimerCall { is_event_time: false, registers: true }),
        (["delete_processing_timer", "deleteProcessingTimer"], TimerCall { is_event_time: false, registers: false }),
    ];

    pub(super) fn at(self, time: &Value) -> Result<(TimerCall, i64)> {
        Ok((self, as_millis(time).ok_or_else(|| super::failure::expected("a time or milliseconds", time.kind()))?))
    }
}

/// What closures have asked of their operator, which takes it after each call of the kernel.
#[derive(Default)]
pub struct Requests {
    /// Each with the position of the row that asked.
    pub timers: Vec<(usize, TimerCall, i64)>,
    /// For each side output, its rows' words and their number.
    pub side_outputs: Vec<(Vec<u64>, usize)>,
}

impl Requests {
    pub(super) fn output(&mut self, index: usize, row: &[u64]) {
        self.side_outputs.resize(self.side_outputs.len().max(index + 1), Default::default());
        self.side_outputs[index].0.extend(row);
        self.side_outputs[index].1 += 1;
    }
}

pub(super) fn needs_key(what: &str) -> Error {
    Error::new(format!("`{what}` needs a keyed stream")).note("call `key_by` right before this operator")
}

pub(super) fn needs_process(what: &str) -> Error {
    Error::new(format!("`{what}` is only there in a stream's `process`"))
}
