//! The prompt and the pipe. This is the only part that prints.

mod command_line;
mod commands;
mod console;
mod daemons;
mod editor;
mod entries;
mod help;
mod prompt;
mod report;
mod runner;
mod syntax;

pub use command_line::main;
pub use help::reference;
