//! Plans, as plain data: a [`Graph`] of what the script asked for becomes a [`JobGraph`] that workers can run.
//!
//! `benv` and `senv` build the same kind of graph. This module knows neither the prompt nor timely.

mod aggregate;
pub mod builder;
mod chain;
mod comparable;
mod ends;
mod explain;
mod expr;
mod graph;
mod leeway;
mod lineage;
mod lower;
mod objects;
mod old_types;
mod operator;
mod optimize;
mod over;
mod projection;
pub mod query;
mod recovery;
mod statistics;
mod stream;
mod typing;
mod widening;

use serde::{Deserialize, Serialize};

pub use aggregate::{Aggregate, Aggregation, Aggregator, EXAMPLE_RECORDS, Lift, Need, Shape};
pub use chain::{JobGraph, Vertex};
pub use comparable::unequal_keys;
pub use ends::{outlet, port};
pub use expr::{Expr, Field, Key, Order, Routine, logic};
pub use graph::{Chaining, Exchange, Graph, Input, Node, Parallelism, Reading, Turn};
pub use operator::{Build, Fold, Join, JoinKind, Operator, Ranking, Scan, Search};
pub use over::{Analytic, Bounds, Extent, Frame, Over, Slide, Sliding};
pub use projection::{JoinedKey, Projection};
pub use recovery::{Recovery, Restored, Saved, SavedTable};
pub use statistics::Estimate;
pub use stream::{Assigner, Clock, Dependence, Process, Timestamps, Window};

use crate::error::Result;
use crate::value::Type;

/// The most subtasks that an operator may have.
pub const MAX_PARALLELISM: usize = 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settings {
    pub parallelism: usize,
    /// Whether nobody has set the parallelism, so that on a cluster it is the number of slots.
    pub follows_slots: bool,
    pub compiles: bool,
    /// Whether a closure that cannot be compiled is interpreted, and not refused.
    pub falls_back: bool,
    pub optimizes: bool,
    pub chains: bool,
    /// Whether streams, which must then end, run as Flink's batch runtime mode does.
    pub in_batch_mode: bool,
    /// For all of a job's tables and buffers together.
    pub memory: usize,
    /// About how much one batch holds.
    pub batch_bytes: usize,
    pub recovery: Recovery,
}

impl Graph {
    /// Turns the graph into a job. Its sources must be prepared.
    pub fn plan(mut self, settings: &Settings) -> Result<JobGraph> {
        let unplanned = settings.recovery.checkpoints.is_some().then(|| self.clone());
        if settings.recovery.has_old_types {
            self = self.with_old_types(settings);
        }
        self.check_uids()?;
        self.find_loops()?;
        if settings.optimizes {
            optimize::read_again_for_joins(&mut self);
        }
        optimize::order_joins(&mut self, settings);
        self.find_loops()?;
        if settings.optimizes {
            optimize::filter_before_exchanges(&mut self);
            optimize::push_terms_down(&mut self, settings);
            optimize::gather_joins(&mut self, settings);
            optimize::order_joins(&mut self, settings);
            optimize::tell_scans(&mut self);
            optimize::search_ranges(&mut self, settings);
        }
        aggregate::mark_large_groups(&mut self, settings);
        let marked_result = self.spell_out_and_type(settings)?;
        if settings.optimizes {
            optimize::choose_join_sides(&mut self, settings.memory);
        }
        lower::add_casts(&mut self);
        if settings.optimizes {
            optimize::reuse_partitioning(&mut self);
        }
        lower::settle_sinks(&mut self, settings)?;
        lower::gather_partitions(&mut self)?;
        lower::settle_exchanges(&mut self)?;
        self.find_loops()?;
        if settings.optimizes && !self.counts_records {
            optimize::rank_scans(&mut self);
            optimize::hand_out_scans(&mut self);
        }
        Ok(JobGraph { unplanned, marked_result, ..JobGraph::new(self, settings) })
    }

    /// Adds the steps that the script's operators imply, and gives all their types. Returns [`JobGraph::marked_result`].
    fn spell_out_and_type(&mut self, settings: &Settings) -> Result<Option<Type>> {
        leeway::allow_late_fields(self);
        aggregate::expand(self, settings.optimizes);
        over::expand(self);
        self.find_loops()?;
        self.resolve_parallelism(settings.parallelism);
        lower::save_rejects(self);
        recovery::write_in_parts(self, &settings.recovery);
        recovery::name_states(self);
        if settings.optimizes {
            optimize::update_solutions_in_place(self);
        }
        lower::check_residuals(self);
        stream::hold_watermarks(self, settings.in_batch_mode);
        lower::add_keys(self);
        if settings.in_batch_mode {
            stream::run_as_batch(self)?;
        }
        stream::mark_event_time(self);
        if settings.optimizes {
            optimize::keep_only_the_top(self);
            optimize::combine_before_exchanges(self);
        }
        lower::sample_ranges(self);
        self.find_loops()?;
        let marked_result = objects::keep_own_keys(self, settings);
        self.find_loops()?;
        typing::assign_types(self, settings)?;
        Ok(marked_result)
    }

    /// A copy with all of its types, and no field dropped. Its nodes say which of these they stand for.
    fn typed_on_trial(&self, settings: &Settings) -> Result<Graph> {
        let mut copy = self.clone();
        for (id, node) in copy.nodes.iter_mut().enumerate() {
            node.origin = Some(id);
        }
        copy.spell_out_and_type(&Settings { optimizes: false, ..settings.clone() })?;
        Ok(copy)
    }
}
