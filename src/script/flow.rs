//! What a script holds: an environment, a data set or stream, or one of the half-built things between them.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use rhai::Dynamic;

use super::catalogue::On;
use crate::error::{Result, Span};
use crate::function::{Aggregate, Field, Function, dialect};
use crate::plan::{Exchange, Graph, Input, JoinKind, Node, Window};
use crate::value::Value;

/// A node, and the steps that feed it. Setters such as `name` change it in place, as in Flink.
pub struct Step(Mutex<StepData>);

#[derive(Clone)]
pub struct StepData {
    pub node: Node,
    pub feeders: Vec<Link>,
    /// Inputs that close a loop, each with its variable. They are kept by the loop's result, to avoid a cycle.
    pub closings: Vec<(Arc<Step>, Link)>,
    /// Sinks that run whenever this step does.
    pub companions: Vec<Arc<Step>>,
    /// Set where a later record of a stream takes the place of an earlier one.
    pub shown_by: Option<ShownBy>,
}

/// The key of a live table.
#[derive(Clone)]
pub enum ShownBy {
    Key(Function),
    /// A row's fields, but for this many at its end.
    LeadingFields {
        but: usize,
    },
}

#[derive(Clone)]
pub struct Link {
    pub step: Arc<Step>,
    /// Its `from` is set when the graph is built.
    pub input: Input,
}

impl Step {
    pub fn new(node: Node, feeders: Vec<Link>) -> Arc<Step> {
        Arc::new(Step(Mutex::new(StepData {
            node,
            feeders,
            closings: Vec::new(),
            companions: Vec::new(),
            shown_by: None,
        })))
    }

    pub fn copy(data: StepData) -> Arc<Step> {
        Arc::new(Step(Mutex::new(data)))
    }

    pub fn lock(&self) -> MutexGuard<'_, StepData> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn depends_on(self: &Arc<Self>, other: &Arc<Step>) -> bool {
        let (mut seen, mut next) = (std::collections::HashSet::new(), vec![self.clone()]);
        while let Some(step) = next.pop() {
            if seen.insert(Arc::as_ptr(&step)) {
                next.extend(step.lock().feeders.iter().map(|link| link.step.clone()));
            }
        }
        seen.contains(&Arc::as_ptr(other))
    }

    pub fn outlet(self: &Arc<Self>, outlet: usize) -> Link {
        Link { step: self.clone(), input: Input { outlet, ..Input::new(0) } }
    }
}

/// The graph of all that `ends` depend on.
pub fn graph(ends: &[Arc<Step>], is_stream: bool) -> Graph {
    fn add(step: &Arc<Step>, nodes: &mut Vec<Node>, ids: &mut HashMap<*const Step, usize>) -> usize {
        if let Some(id) = ids.get(&Arc::as_ptr(step)) {
            return *id;
        }
        let data = step.lock();
        let inputs =
            data.feeders.iter().map(|link| Input { from: add(&link.step, nodes, ids), ..link.input.clone() }).collect();
        let id = nodes.len();
        nodes.push(Node { inputs, ..data.node.clone() });
        ids.insert(Arc::as_ptr(step), id);
        for (variable, link) in &data.closings {
            let (variable, from) = (add(variable, nodes, ids), add(&link.step, nodes, ids));
            nodes[variable].inputs.push(Input { from, ..link.input.clone() });
        }
        data.companions.iter().for_each(|companion| _ = add(companion, nodes, ids));
        id
    }
    let (mut nodes, mut ids) = (Vec::new(), HashMap::new());
    ends.iter().for_each(|end| _ = add(end, &mut nodes, &mut ids));
    Graph { nodes, is_stream }
}

#[derive(Clone)]
pub struct Key {
    pub function: Function,
    /// Unless it is a closure.
    pub fields: Option<Vec<Field>>,
    /// The fields or the closure, as the script gave them.
    pub given: Vec<Dynamic>,
}

impl Key {
    pub fn field(field: Field, span: Span) -> Result<Key> {
        let given = vec![dialect::to_dynamic(&Value::from(&field))];
        Ok(Key { function: Function::field(&field, span)?, fields: Some(vec![field]), given })
    }
}

/// A function to sort by, and whether descending.
pub type Order = Vec<(Function, bool)>;

#[derive(Clone)]
pub struct Flow {
    pub is_stream: bool,
    /// Where its records come from. A stream's union has several.
    pub links: Vec<Link>,
    pub state: State,
}

#[derive(Clone)]
pub enum State {
    Environment,
    Plain,
    Sink,
    FileSource,
    CsvSource,
    Grouped(Key, Order),
    /// What `and` adds to.
    Aggregated(Arc<Flow>, Vec<(Aggregate, Field)>),
    /// What a further `sort_partition` refines.
    SortedPartitions(Arc<Flow>, Order),
    Pairing(Arc<Pairing>),
    /// The pairs that `apply` takes in place of the default.
    Joined(Link),
    Connected(Arc<[Flow; 2]>),
    Windowed(Arc<Windowed>),
    Interval(Arc<Interval>),
}

/// A window that waits for its function.
#[derive(Clone)]
pub struct Windowed {
    pub feeders: Vec<Link>,
    pub window: Window,
    /// The first input's.
    pub key: Option<Key>,
    pub name: &'static str,
}

/// An interval join that waits for its bounds or its function.
#[derive(Clone)]
pub struct Interval {
    pub feeders: Vec<Link>,
    pub bounds: Option<[i64; 2]>,
    pub excludes: [bool; 2],
}

/// Two inputs that wait for their keys or their function.
#[derive(Clone)]
pub struct Pairing {
    pub sides: [Flow; 2],
    /// None for `co_group`.
    pub kind: Option<JoinKind>,
    pub hint: Option<usize>,
    pub keys: Vec<Key>,
    pub name: &'static str,
}

impl Flow {
    pub fn environment(is_stream: bool) -> Flow {
        Flow { is_stream, links: Vec::new(), state: State::Environment }
    }

    pub fn with(&self, state: State) -> Flow {
        Flow { state, ..self.clone() }
    }

    /// The same records, on their way to `port` by `exchange`.
    pub fn sent(&self, port: usize, keys: Option<Vec<Function>>, exchange: Exchange) -> Vec<Link> {
        let input = |link: &Link| Input { port, keys: keys.clone(), exchange: exchange.clone(), ..link.input.clone() };
        self.links.iter().map(|link| Link { step: link.step.clone(), input: input(link) }).collect()
    }

    /// The same records, on their way to `port` as they were placed.
    pub fn to_port(&self, port: usize) -> Vec<Link> {
        self.links
            .iter()
            .map(|link| Link { step: link.step.clone(), input: Input { port, ..link.input.clone() } })
            .collect()
    }

    /// The kinds of receiver that it is, the most particular first.
    pub fn kinds(&self) -> Vec<On> {
        let data = if self.is_stream { On::Stream } else { On::DataSet };
        match &self.state {
            State::Environment => vec![if self.is_stream { On::Senv } else { On::Benv }],
            State::Plain | State::SortedPartitions(..) => vec![data],
            State::Sink => vec![On::Sink],
            State::FileSource => vec![On::FileSource, data],
            State::CsvSource => vec![On::CsvSource, On::FileSource, data],
            State::Grouped(..) if self.is_stream => vec![On::KeyedStream, data],
            State::Grouped(..) => vec![On::Groups],
            State::Aggregated(..) => vec![On::Aggregated, data],
            State::Pairing(_) => vec![On::Pairing],
            State::Joined(_) => vec![On::Joined, data],
            State::Connected(_) => vec![On::Connected],
            State::Windowed(_) => vec![On::Windows],
            State::Interval(_) => vec![On::Interval],
        }
    }
}
