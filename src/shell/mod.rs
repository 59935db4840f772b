//! The prompt and the pipe. This is the only part that prints.

mod command_line;
mod commands;
mod completion;
mod console;
mod daemons;
mod editor;
mod entries;
mod guides;
mod habits;
mod help;
mod highlight;
mod inputrc;
mod libraries;
mod pager;
mod prompt;
mod report;
mod runner;
mod sql_completion;
mod sql_syntax;
mod syntax;
mod yarn;

pub use command_line::main;
pub use help::{aggregates, functions, reference};
