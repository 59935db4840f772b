//! The passes that let scans read less.

use crate::connector::{Bound, FileSource, Format, Source, storage};
use crate::plan::{Expr, Field, Graph, Node, Operator};
use crate::value::Type;
use crate::value::ops::Comparison;

/// In a job with a join, gives each consumer of a local columnar source its own scan.
///
/// Each then reads only its own columns and records. With one scan for all, a join's probes would be stored whole until
/// its table is built.
pub fn read_again_for_joins(graph: &mut Graph) {
    let has_join = graph.nodes.iter().any(|node| matches!(node.operator, Operator::Join(_) | Operator::JoinAll(_)));
    if !has_join || graph.is_stream {
        return;
    }
    for (id, position) in graph.all_inputs() {
        let from = graph.nodes[id].inputs[position].from;
        // A cache's scan is followed by a step of its own.
        let steps = match &graph.nodes[from] {
            Node { operator: Operator::Pass, inputs, .. } if inputs.len() == 1 && inputs[0].keys.is_none() => {
                vec![inputs[0].from, from]
            }
            _ => vec![from],
        };
        let is_local = |source: &Source| source.paths().into_iter().all(storage::is_local);
        let is_cheap =
            graph.nodes[steps[0]].operator.source().is_some_and(|source| source.is_columnar() && is_local(source));
        if !is_cheap || graph.consumers(from).count() < 2 {
            continue;
        }
        for step in steps {
            let mut copy = Node { uid: None, ..graph.nodes[step].clone() };
            copy.inputs.iter_mut().for_each(|input| input.from = graph.nodes.len() - 1);
            graph.nodes.push(copy);
        }
        graph.nodes[id].inputs[position].from = graph.nodes.len() - 1;
    }
    graph.tidy();
}

/// Tells each scan of files or of a cache what the filters after it require, so that it can skip what cannot pass.
pub fn tell_scans(graph: &mut Graph) {
    for id in 0..graph.nodes.len() {
        let Some(source @ (Source::File(_) | Source::Cached(_))) = graph.nodes[id].operator.source() else { continue };
        let Ok(record) = source.record_type(false) else { continue };
        let predicate = required_of(graph, id, &record);
        let Operator::Scan(scan) = &mut graph.nodes[id].operator else { continue };
        let bounds = predicate.iter().filter_map(bound);
        match &mut scan.source {
            Source::File(FileSource { format: Format::Parquet(parquet), partitions, .. }) => {
                parquet.bounds = bounds.filter(|bound| !partitions.has_column(&bound.field)).collect();
            }
            Source::Cached(cached) if cached.objects.is_none() => cached.bounds = bounds.collect(),
            _ => {}
        }
        scan.predicate = predicate;
    }
}

/// The plain terms of the filters that all of a node's records go through next.
fn required_of(graph: &Graph, mut id: usize, record: &Type) -> Vec<Expr> {
    let mut required = Vec::new();
    while let [(next, input)] = graph.consumers(id).collect::<Vec<_>>()[..]
        && graph.nodes[next].inputs.len() == 1
    {
        let terms = match &graph.nodes[next].operator {
            Operator::Pass if input.keys.is_none() => Some(Vec::new()),
            other => other.terms(record),
        };
        let Some(terms) = terms else { break };
        required.extend(terms.into_iter().filter(|term| term.is_plain() && !matches!(term, Expr::Literal(_))));
        id = next;
    }
    required
}

/// A comparison of a column with a constant.
fn bound(term: &Expr) -> Option<Bound> {
    let Expr::Call(symbol, operands) = term else { return None };
    let [column, Expr::Literal(value)] = &operands[..] else { return None };
    let [Field::Name(field)] = column.path()?[..] else { return None };
    let (_, comparison) = Comparison::ALL.iter().find(|(known, _)| known == symbol)?;
    Some(Bound { field: field.clone(), comparison: *comparison, value: value.clone() })
}
