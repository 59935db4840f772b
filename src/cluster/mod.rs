//! Takes a graph to its results: the client plans it, the JobManager gives it slots, and TaskManagers run it.

mod client;
mod config;
mod job_manager;
mod output;
mod task_manager;

pub use client::{Client, Console, Outcome, Progress};
pub use config::Config;
