//! Runs a job graph as a timely dataflow: one worker per slot, one timely operator per chain.
//!
//! Within a chain, operators push blocks of rows to each other. Between chains, batches travel as packets, in order,
//! and a sender may have only so many bytes unread. The end of an input, or of a loop's round, is a packet too.

mod build;
mod chain;
mod context;
mod dataflow;
mod hash_index;
mod inbox;
mod keys;
mod long_texts;
mod measures;
mod memory;
mod operators;
mod outbox;
mod packet;
mod parcels;
mod restore;
mod snapshot;
mod streams;
mod vertex;

pub use context::{Event, Job};
pub use dataflow::run_worker;
pub use measures::{Amount, Measures};
pub use snapshot::Trigger;
