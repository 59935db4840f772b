//! Connections between the shell, the JobManager, TaskManagers and their workers.

mod connection;
mod link;
mod message;
mod secret;

pub use connection::{Address, Connection, GREETING, SILENCE};
pub use link::Link;
pub use message::{Message, Registration, Request, Start, needs_receipt};
pub use secret::{Secret, state_folder};

pub const VERSION: &str = env!("MILLRACE_VERSION");
