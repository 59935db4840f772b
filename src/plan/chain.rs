//! Cuts a graph into chains, and places their subtasks in slots.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::recovery::Restored;
use super::{Chaining, Exchange, Graph, Input, Node, Operator, Parallelism, Reading, Settings, Turn};
use crate::connector::{Part, Sink};
use crate::value::Type;

const DEFAULT_GROUP: &str = "default";

/// All that a cluster needs to run a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobGraph {
    pub graph: Graph,
    pub vertices: Vec<Vertex>,
    pub slots: usize,
    pub settings: Settings,
    /// Files that the shell has left where the job writes, to tell whether a cluster sees the same folders.
    pub marks: Vec<std::path::PathBuf>,
    /// For a job with checkpoints, so that it can be planned again for fewer slots.
    pub unplanned: Option<Graph>,
    /// Where it collects or caches JSON objects with their own keys: the records' type, with the marks of those.
    pub marked_result: Option<Type>,
    pub restored: Restored,
}

/// Operators that hand records to each other directly.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vertex {
    /// The head first.
    pub nodes: Vec<usize>,
    pub subtasks: usize,
    pub slot_group: String,
    /// Subtask `i` runs in slot `first_slot + i`.
    pub first_slot: usize,
}

impl JobGraph {
    /// The type of the records of a job that collects them.
    pub fn collected_type(&self) -> &Type {
        let sink = self.graph.nodes.iter().find(|node| matches!(node.operator, Operator::Sink(Sink::Collect)));
        &sink.expect("it ends in `collect`").takes[0]
    }

    pub(super) fn new(mut graph: Graph, settings: &Settings) -> JobGraph {
        let forks = follows_fork(&graph);
        let mut vertices = cut_into_chains(&mut graph, settings);
        for (id, position) in graph.all_inputs() {
            let input = &graph.nodes[id].inputs[position];
            if !input.reading.is_chained {
                graph.nodes[id].inputs[position].reading =
                    reading(&graph, &graph.nodes[id], position, forks[input.from], settings.in_batch_mode);
            }
        }
        let slots = place(&mut vertices);
        JobGraph {
            graph,
            vertices,
            slots,
            settings: settings.clone(),
            marks: Vec::new(),
            unplanned: None,
            marked_result: None,
            restored: Restored::default(),
        }
    }

    /// The parts of caches that it writes.
    pub fn new_parts(&self) -> Vec<Part> {
        let parts = self.graph.nodes.iter().filter_map(|node| match node.operator {
            Operator::Sink(Sink::Cache(id)) => Some((0..node.subtasks).map(move |subtask| (id, subtask))),
            _ => None,
        });
        parts.flatten().collect()
    }

    pub fn vertex_of(&self, node: usize) -> usize {
        self.vertices.iter().position(|vertex| vertex.nodes.contains(&node)).expect("every node is in a chain")
    }
}

/// Whether a node's records take several ways.
fn is_fork(graph: &Graph, id: usize) -> bool {
    graph.consumers(id).count() > 1 || matches!(graph.nodes[id].operator, Operator::LoopVariable { .. })
}

/// For each node, whether it or any before it is a fork.
fn follows_fork(graph: &Graph) -> Vec<bool> {
    let mut follows = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        follows.push(is_fork(graph, id) || node.inputs.iter().any(|input| follows[input.from]));
    }
    follows
}

/// Marks the inputs that are chained, and returns the chains.
fn cut_into_chains(graph: &mut Graph, settings: &Settings) -> Vec<Vertex> {
    let groups = slot_groups(graph);
    let mut vertices = Vec::<Vertex>::new();
    let mut vertex_of = Vec::new();
    let mut forks_in_chain = Vec::<bool>::new();
    for id in 0..graph.nodes.len() {
        let node = &graph.nodes[id];
        let has_sides = node.inputs.iter().any(|input| node.operator.is_side_port(input.port));
        // A chain waits for its side inputs, so it must not be what feeds them.
        let may_join = |feeder: usize| groups[feeder] == groups[id] && !(has_sides && forks_in_chain[feeder]);
        let chained = chainable_input(graph, node, settings).filter(|position| may_join(node.inputs[*position].from));
        let Some(position) = chained else {
            forks_in_chain.push(is_fork(graph, id));
            vertex_of.push(vertices.len());
            vertices.push(Vertex {
                nodes: vec![id],
                subtasks: node.subtasks,
                slot_group: groups[id].clone(),
                first_slot: 0,
            });
            continue;
        };
        let feeder = node.inputs[position].from;
        forks_in_chain.push(is_fork(graph, id) || forks_in_chain[feeder]);
        vertex_of.push(vertex_of[feeder]);
        vertices[vertex_of[feeder]].nodes.push(id);
        graph.nodes[id].inputs[position].reading.is_chained = true;
    }
    vertices
}

/// An operator takes its inputs' group if they agree. A step that is part of the next takes that one's.
fn slot_groups(graph: &Graph) -> Vec<String> {
    let mut groups: Vec<String> = Vec::new();
    for (id, node) in graph.nodes.iter().enumerate() {
        let named = graph.nodes[graph.owner_of(id)].slot_group.as_deref();
        let mut inherited = node.inputs.iter().filter_map(|input| groups.get(input.from));
        let agreed = inherited.next().filter(|first| inherited.all(|other| other == *first));
        groups.push(named.or(agreed.map(String::as_str)).unwrap_or(DEFAULT_GROUP).to_owned());
    }
    groups
}

/// The position of the node's one streaming input, if Flink's rules let the two share a chain.
fn chainable_input(graph: &Graph, node: &Node, settings: &Settings) -> Option<usize> {
    let [position] = node.main_inputs()[..] else { return None };
    let input = &node.inputs[position];
    let feeder = &graph.nodes[input.from];
    let is_one_operator = node.name.is_empty() && node.parallelism == Parallelism::OfInput
        || feeder.parallelism == Parallelism::OfConsumer;
    let is_allowed = settings.chains && node.chaining == Chaining::Allowed && feeder.chaining != Chaining::Disabled;
    let stays_in_loop = node.in_loop == feeder.in_loop && graph.loop_of(input) == feeder.in_loop;
    (input.exchange == Exchange::Forward && stays_in_loop && (is_one_operator || is_allowed)).then_some(position)
}

fn reading(graph: &Graph, node: &Node, position: usize, follows_fork: bool, in_batch_mode: bool) -> Reading {
    let input: &Input = &node.inputs[position];
    let turn = if node.operator.is_side_port(input.port) {
        Turn::Side
    } else if !node.is_stream {
        Turn::Alone(position)
    } else if in_batch_mode && input.exchange == Exchange::Broadcast {
        Turn::BroadcastState
    } else {
        Turn::Together
    };
    // Records that come together keep the order of their subtasks.
    let gathers = node.subtasks == 1 && input.exchange != Exchange::Hash
        || input.exchange == Exchange::Broadcast && !matches!(node.operator, Operator::Join(_))
        || matches!(input.exchange, Exchange::Partitions { keeps_order: true, .. })
        || input.keeps_order;
    let in_order = gathers && !graph.nodes[input.from].is_stream && graph.nodes[input.from].subtasks > 1;
    Reading { is_chained: false, turn, in_order, spools: in_order || follows_fork || node.in_loop.is_some() }
}

/// Each group gets as many slots as its highest parallelism. Returns how many that makes.
fn place(vertices: &mut [Vertex]) -> usize {
    let mut sizes = IndexMap::<String, usize>::new();
    for vertex in vertices.iter() {
        let size = sizes.entry(vertex.slot_group.clone()).or_default();
        *size = vertex.subtasks.max(*size);
    }
    for vertex in vertices {
        vertex.first_slot =
            sizes.iter().take_while(|(group, _)| **group != vertex.slot_group).map(|(_, size)| size).sum();
    }
    sizes.values().sum()
}
