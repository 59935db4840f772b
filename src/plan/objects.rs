//! Gives JSON objects exactly their own keys, where a job would notice.
//!
//! A source reads objects as rows with every field that any of them has, which is quick, and right for reading fields
//! by name. To find the jobs that look at more, a copy of the plan is typed with a [mark](json::MARK) in each such row.
//! Marks travel with their rows, into closures, keys and sinks.

use std::collections::BTreeSet;

use super::{Graph, Node, Operator, Recovery, Reshape, Settings, typing};
use crate::connector::json::{self, Json};
use crate::connector::{Cached, Encoding, FileSource, Format, Sink, Source};
use crate::error::{Cause, Error, Result};
use crate::function::compile::Call;
use crate::value::{Names, Type};

/// The functions that tell a missing key from a null.
const KEY_FUNCTIONS: [&str; 8] = ["len", "is_empty", "keys", "values", "contains", "get", "to_json", "to_string"];

/// Places in the records, such as `.cart`. The record itself is the empty one.
type Paths = BTreeSet<String>;

pub fn keep_own_keys(graph: &mut Graph, settings: &Settings) -> Result<()> {
    let can_rerun = typing::can_rerun(graph);
    // Whether closures are compiled must not change an answer.
    let settings = Settings {
        compiles: true,
        falls_back: true,
        optimizes: false,
        recovery: Recovery::default(),
        ..settings.clone()
    };
    refuse_keys_of_caches(graph, &settings)?;
    while sources(graph).any(|(_, json)| json.may_add_keys()) {
        let mut marked = graph.clone();
        sources(&mut marked).for_each(|(_, json)| json.mark_objects());
        let typed = typing::assign_types(&mut marked, &settings);
        let uses = json::Uses {
            asked: asked_paths(&marked),
            whole: typed.is_ok().then(|| whole_paths(&marked)),
            // A closure may read a field only where it is there, which no row's type allows.
            misses_field: typed.as_ref().is_err_and(|error| error.cause == Cause::NoField),
        };
        let mut own = Paths::new();
        for (id, json) in sources(graph) {
            own.extend(json.choose_forms(&uses, can_rerun[id]));
        }
        if own.is_empty() {
            break;
        }
        if typed.is_ok() {
            restore_tables(graph, &marked, &own);
            break;
        }
    }
    Ok(())
}

/// A cache is a table, and no longer knows which keys its records had.
fn refuse_keys_of_caches(graph: &Graph, settings: &Settings) -> Result<()> {
    let may_ask = |call: &&Call| call.function.builtin.is_none() && call.function.calls_any(&KEY_FUNCTIONS);
    let is_padded = |source: &Source| matches!(source, Source::Cached(cached) if cached.is_padded);
    if !graph.sources().any(is_padded) || !calls(graph).any(|call| may_ask(&call)) {
        return Ok(());
    }
    let mut marked = graph.clone();
    for node in &mut marked.nodes {
        if let Operator::Source(Source::Cached(Cached { record: Type::Row(names, fields), is_padded: true, .. })) =
            &mut node.operator
        {
            *names = names.iter().cloned().chain([json::MARK.to_owned()]).collect();
            *fields = fields.iter().cloned().chain([Type::Null]).collect();
        }
    }
    // The job itself reports what is wrong with it.
    _ = typing::assign_types(&mut marked, settings);
    let asks = |call: &&Call| call.listed_rows.iter().flat_map(marks).next().is_some();
    let Some(call) = calls(&marked).filter(may_ask).find(asks) else { return Ok(()) };
    let error = Error::new("a cache has null for each key that a JSON record lacked, so its own keys are not known");
    Err(error.at(call.function.span).note("look at the keys before `cache()`, or test a field with `!= ()`"))
}

impl Graph {
    /// Whether its records of this type may be JSON objects, with nulls in place of the keys that they lack.
    pub fn may_pad(&self, record: &Type) -> bool {
        let Type::Row(names, _) = record else { return false };
        self.sources().any(|source| match source {
            Source::File(FileSource { format: Format::Json(json), .. }) => json.pads(names),
            Source::Cached(Cached { record: Type::Row(cached, _), is_padded: true, .. }) => names.starts_with(cached),
            _ => false,
        })
    }
}

fn calls(graph: &Graph) -> impl Iterator<Item = &Call> {
    graph.nodes.iter().flat_map(|node| node.operator.calls())
}

fn sources(graph: &mut Graph) -> impl Iterator<Item = (usize, &mut Json)> {
    graph.nodes.iter_mut().enumerate().filter_map(|(id, node)| match &mut node.operator {
        Operator::Source(Source::File(FileSource { format: Format::Json(json), .. })) => Some((id, &mut **json)),
        _ => None,
    })
}

fn marks(names: &Names) -> impl Iterator<Item = String> {
    names.iter().filter_map(|name| name.strip_prefix(json::MARK)).map(String::from)
}

fn marks_within(ty: &Type) -> Paths {
    ty.rows().into_iter().flat_map(marks).collect()
}

/// The marks of the objects in a table's fields.
fn marks_in_fields(table: &Type) -> Paths {
    match table {
        Type::Row(_, fields) => fields.iter().flat_map(marks_within).collect(),
        Type::Union(members) => members.iter().flat_map(marks_in_fields).collect(),
        other => marks_within(other),
    }
}

fn asked_paths(marked: &Graph) -> Paths {
    let mut asked: Paths = marked.nodes.iter().flat_map(shown_paths).collect();
    // A record is a table's row once it has been summed, joined or the like. Only a closure asks for more.
    if marked.nodes.iter().any(works_on_table) {
        asked.remove("");
    }
    let names_key_function = calls(marked).any(|call| call.function.calls_any(&KEY_FUNCTIONS));
    for call in calls(marked) {
        // The interpreter is handed whole records, whatever it does with them.
        let is_only_handed = |path: &String| path.is_empty() && call.interpreted.is_some() && !names_key_function;
        asked.extend(call.whole_rows.iter().flat_map(marks).filter(|path| !is_only_handed(path)));
    }
    asked
}

/// The objects of which more than the fields that closures name may reach a result.
fn whole_paths(marked: &Graph) -> Paths {
    let mut whole = Paths::new();
    for node in &marked.nodes {
        let passes_on = match &node.operator {
            Operator::Sink(sink) => !matches!(sink, Sink::Count | Sink::Discard),
            Operator::Cast(_) | Operator::Reshape(Reshape::Joined { .. }, _) => true,
            _ => false,
        };
        let taken: Paths = node.takes.iter().flat_map(marks_within).collect();
        let sent = node.inputs.iter().flat_map(|input| marks_within(&marked.nodes[input.from].gives[input.outlet]));
        // A row that meets records of any type loses its own type, and so its mark.
        whole.extend(sent.filter(|path| passes_on || !taken.contains(path)));
        whole.extend(node.operator.calls().iter().flat_map(|call| &call.whole_rows).flat_map(marks));
        whole.extend(shown_paths(node));
    }
    whole
}

/// The shell also collects records to draw them, or to learn their type.
fn is_for_script(collector: &Node) -> bool {
    collector.name.ends_with("collect")
}

/// The objects that are part of a node's keys or output.
fn shown_paths(node: &Node) -> Paths {
    let Some(taken) = node.takes.first() else { return Paths::new() };
    let all_nested = || marks_within(taken).into_iter().filter(|path| !path.is_empty()).collect();
    match &node.operator {
        Operator::Key(_) => node.gives.iter().flat_map(|keyed| marks_within(&keyed.parts()[1])).collect(),
        Operator::Sink(Sink::File { encoding, .. } | Sink::Parts { encoding, .. }) => match encoding {
            Encoding::Json => marks_within(taken),
            Encoding::Text => all_nested(),
            Encoding::Csv { .. } => marks_in_fields(taken),
            Encoding::Parquet => Paths::new(),
        },
        Operator::Sink(Sink::Collect) if is_for_script(node) => marks_within(taken),
        Operator::Sink(Sink::Collect) if node.name == "show" => marks_in_fields(taken),
        Operator::Sink(Sink::Kafka(_)) => marks_within(taken),
        Operator::Sink(Sink::Print { .. } | Sink::Socket { .. }) => all_nested(),
        Operator::Sink(Sink::Show { .. } | Sink::Cache(_)) => marks_in_fields(taken),
        _ => Paths::new(),
    }
}

/// Whether a built-in operator works on a source's records, other than to take a key from them by name.
fn works_on_table(node: &Node) -> bool {
    let is_key = matches!(node.operator, Operator::Key(_));
    let uses_columns =
        |call: &&Call| call.function.builtin.as_ref().is_some_and(|label| !is_key || label.parse::<i64>().is_ok());
    node.operator.calls().iter().any(uses_columns) && node.takes.iter().any(|ty| marks_within(ty).contains(""))
}

/// Makes rows again of the `own` objects, for the operators that need the same columns in every record.
fn restore_tables(graph: &mut Graph, marked: &Graph, own: &Paths) {
    for (id, position) in marked.all_inputs() {
        let kept = match &marked.nodes[id].operator {
            Operator::Sink(Sink::File { encoding, .. } | Sink::Parts { encoding, .. }) => match encoding {
                Encoding::Csv { .. } => own,
                Encoding::Parquet => &Paths::new(),
                Encoding::Json | Encoding::Text => continue,
            },
            Operator::Sink(Sink::Collect) if is_for_script(&marked.nodes[id]) => continue,
            Operator::Sink(Sink::Collect | Sink::Show { .. } | Sink::Summarize(_) | Sink::Cache(_))
            | Operator::Reshape(Reshape::Joined { .. } | Reshape::Rename(_), _) => own,
            _ => continue,
        };
        let input = &marked.nodes[id].inputs[position];
        let sent = &marked.nodes[input.from].gives[input.outlet];
        if !marks_within(sent).is_disjoint(own) {
            graph.insert(id, position, Operator::Cast(table_type(sent, kept)));
        }
    }
    graph.tidy();
}

/// A record's type without marks. Its fields that hold a `kept` object stay as they are.
fn table_type(record: &Type, kept: &Paths) -> Type {
    let field_type = |field: &Type| match marks_within(field).is_disjoint(kept) {
        true => table_type(field, kept),
        false => Type::Any,
    };
    match record {
        Type::Row(names, fields) => {
            let unmarked = names.iter().zip(fields.iter()).filter(|(name, _)| !name.starts_with(json::MARK));
            let (names, fields): (Vec<_>, Vec<_>) =
                unmarked.map(|(name, field)| (name.clone(), field_type(field))).unzip();
            Type::Row(names.into(), fields.into())
        }
        Type::Tuple(sides) => Type::tuple(sides.iter().map(|side| table_type(side, kept))),
        Type::Union(members) => {
            let members: Vec<_> = members.iter().map(|member| table_type(member, kept)).collect();
            Type::unify_all(&members, &Default::default())
        }
        Type::List(element) => Type::list(field_type(element)),
        Type::Map(value) => Type::Map(field_type(value).into()),
        scalar => scalar.clone(),
    }
}
