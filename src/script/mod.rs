//! `benv` and `senv` as Rhai objects, and the session that runs entries.

mod arguments;
pub mod catalogue;
mod environment;
mod flow;
mod globals;
mod jobs;
mod methods;
mod session;
mod type_names;

pub use environment::Runtime;
pub use session::{Echo, Session, Snapshot};
