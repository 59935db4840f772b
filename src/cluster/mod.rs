//! Takes a graph to its results: the client plans it, the JobManager gives it slots, and TaskManagers run it.
//!
//! The mini-cluster is a JobManager in the shell's process, whose one TaskManager is threads. In a cluster of
//! processes, each TaskManager runs its part of a job in a worker process: timely panics when a peer dies, and
//! generated code must not be able to take the cluster down.

mod attempt;
mod checkpoints;
mod client;
mod config;
mod console;
mod deployment;
mod job_manager;
mod net;
mod outcome;
mod output;
mod processes;
mod remote;
mod rest;
mod server;
mod shell_relay;
mod sinks;
mod status;
mod target;
pub mod task_manager;
pub mod worker;
pub mod yarn;

pub use client::Client;
pub use config::{Config, size};
pub use console::Console;
pub use job_manager::JobManager;
pub use net::{Address, Secret, VERSION, state_folder};
pub use outcome::{Outcome, Progress};
pub use remote::Remote;
pub use server::Server;
pub use status::{JobState, JobStatus, Overview, Ticket};
pub use target::{Cluster, Lease};
