//! Millrace, an interactive shell for dataflow jobs. Each module uses only those listed after it.

#![warn(clippy::undocumented_unsafe_blocks)]

pub mod shell;

pub mod script;

pub mod sql;

pub mod view;

pub mod cluster;

pub mod runtime;

pub mod plan;

pub mod connector;

pub mod summary;

pub mod function;

pub mod value;

pub mod limits;

pub mod error;
