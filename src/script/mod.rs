//! `benv` and `senv` as Rhai objects, and the session that runs entries.

pub mod aggregators;
mod analytics;
mod arguments;
pub mod catalogue;
mod environment;
mod flow;
mod foreground;
mod globals;
mod inspector;
mod jobs;
mod methods;
mod parameters;
mod session;
mod sql;
mod sql_files;
mod type_names;

pub use analytics::OVER_FUNCTIONS;
pub use environment::Runtime;
pub use inspector::{Inspector, Receiver};
pub use methods::{SqlLine, expand_path};
pub use parameters::Parameters;
pub use session::{Echo, Script, Session, Snapshot};
