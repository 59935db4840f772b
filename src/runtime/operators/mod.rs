//! The operators, each built from its node of the plan.

mod contenders;
mod fused;
mod group;
mod join;
mod kernels;
mod key_kinds;
mod loops;
mod merge;
mod over;
mod pairs;
mod partitions;
mod pieces;
mod piles;
mod positions;
mod ranges;
mod reduce;
mod scout;
mod shortcuts;
mod show;
mod sink;
mod sort;
mod sorted_join;
mod source;
mod spilling;
mod streams;

pub use fused::stage;
pub use shortcuts::Shortcut;
pub use streams::WindowCombine;

use self::spilling::{Spillable, Spilling};
use crate::error::Result;
use crate::function::compile::Call;
use crate::plan::{self, Build, Clock, Fold, Node};
use crate::runtime::chain::Operator;
use crate::runtime::context::Site;
use crate::runtime::keys::KeyFilters;

/// `nodes` are several only where they fuse into one kernel. `id` is the first one's.
pub fn build(id: usize, nodes: &[&Node], has_chunks: bool, site: &Site) -> Result<Box<dyn Operator>> {
    use plan::Operator::*;
    let node = nodes[0];
    Ok(match &node.operator {
        Call(..) | Project(..) | Filter(..) | Key(_) | Cast(_) => {
            Box::new(fused::Fused::new(id, nodes, has_chunks, site)?)
        }
        Scan(scan) => Box::new(source::Source::new(id, scan, node.span, site)?),
        Sink(sink) => sink::build(id, sink, &node.takes[0], site)?,
        Aggregate(_) | Over(_) | JoinAll(_) => unreachable!("the planner spells it out"),
        Arrange { descending } => Box::new(over::Arrange::new(&node.takes[0], descending, site)),
        Ranks { is_grouped, finds_peers } => Box::new(over::Ranks::new(&node.takes[0], *is_grouped, *finds_peers)),
        Slide(_) if !node.gives[0].has_values() => Box::new(positions::Limit::new(0)),
        Slide(slide) => Box::new(over::Slide::new(id, node, slide, site)?),
        Pass => Box::new(positions::Limit::new(usize::MAX)),
        Limit(count) => Box::new(positions::Limit::new(*count)),
        Tally => Box::new(positions::Tally::new(site)),
        Index => Box::new(positions::Index::new(&node.takes[0], site)),
        TryMap(call) => Box::new(fused::TryMap::new(id, node, call, site)?),
        Reduce { reducer, fold, .. } => build_reduce(id, node, reducer, *fold, site)?,
        Contenders { descending, limit } => {
            Box::new(contenders::Contenders::new(&node.takes[0], descending, *limit, site))
        }
        Group { orders, gives_empty, .. } => {
            let group = group::Group::new(&node.takes, orders, *gives_empty, site);
            let ports = (0..orders.len()).collect();
            Box::new(Spilling::new(group, node, ports, None, site))
        }
        Timestamps(timestamps) => {
            let renews = site.task.job.plan.graph.is_timed(&node.inputs[0]);
            Box::new(streams::Timestamps::new(timestamps, &node.takes[0], renews, site))
        }
        NoTimestamps => Box::new(streams::NoTimestamps { width: node.takes[0].width(), words: Vec::new() }),
        SortByTime => Box::new(streams::SortByTime::new(&node.takes[0], site)),
        Process(process) => Box::new(streams::Process::new(id, node, process, site)?),
        Window(window) => streams::window(id, node, window, site)?,
        IntervalJoin { bounds } => Box::new(streams::IntervalJoin::new(&node.takes, *bounds, site)),
        // A stream cannot wait for partitions on disk.
        Join(join) if node.is_stream => Box::new(join::Join::new(join, node, None, site)),
        Join(join) if let Some(search) = join.search => {
            Box::new(by_sides(sorted_join::SortedJoin::new(join, search, node, site), node, join, site))
        }
        Join(join) => Box::new(spilling_join(id, node, join, site)?),
        Sort { descending, limit, .. } => Box::new(sort::Sort::new(&node.takes[0], descending, *limit, site)),
        Ranges { descending, count } => Box::new(ranges::Ranges::new(&node.takes[0], descending, *count)),
        LoopVariable { rounds, gives_all, .. } => Box::new(loops::LoopVariable::new(node, *rounds, *gives_all, site)),
    })
}

fn build_reduce(id: usize, node: &Node, reducer: &Call, fold: Fold, site: &Site) -> Result<Box<dyn Operator>> {
    let keyed = &node.takes[0];
    let table = || reduce::Reduce::new(id, keyed, reducer, site);
    Ok(match fold {
        Fold::Whole => Box::new(Spilling::new(table()?, node, vec![0], None, site)),
        Fold::Lasting => Box::new(Spilling::new(table()?, node, vec![0], Some(0), site)),
        Fold::Partial => Box::new(reduce::Combine::new(table()?, site)),
        Fold::Rolling => Box::new(reduce::Rolling::new(id, keyed, reducer, node.clock != Clock::None, site)?),
    })
}

fn spilling_join(id: usize, node: &Node, plan: &plan::Join, site: &Site) -> Result<Spilling<join::Join>> {
    let key_filters = KeyFilters::of(id, 1 - plan.build_port, site)?;
    Ok(by_sides(join::Join::new(plan, node, key_filters, site), node, plan, site))
}

/// Lets a join spill, which takes its build side first.
fn by_sides<T: Spillable>(join: T, node: &Node, plan: &plan::Join, site: &Site) -> Spilling<T> {
    let ports = vec![plan.build_port, 1 - plan.build_port];
    let lasting_port = (plan.build != Build::EachRound).then_some(plan.build_port);
    Spilling::new(join, node, ports, lasting_port, site)
}
