//! Closures to native code.
//!
//! One pass over the IR both infers types and emits Cranelift instructions, so the two cannot disagree: to type a
//! closure is to emit it and throw the code away. Script functions and closures are inlined, tuples and rows are
//! bundles of registers, and a union is handled by emitting each of its cases. The pass starts from hopeful
//! [assumptions](emitter::Assumptions), such as that a loop leaves its variables' types alone. Where one turns out
//! wrong, the pass revises it and starts again.
//!
//! What the pass does not know is [`Stop::Unsupported`], and goes to the interpreter.

mod access;
mod any;
mod calls;
mod catch;
mod coerce;
mod collections;
mod columns;
mod common;
mod comparison;
mod control;
mod decimal;
mod dynamic;
mod emitter;
mod expression;
mod formula;
mod garbage;
mod host;
mod intrinsics;
mod invocation;
mod kernel;
mod linking;
mod loops;
mod nullable;
mod operators;
mod prelude;
mod probe;
mod process;
mod reshaping;
mod stage;
mod strict;
mod val;

pub use columns::Input;
pub use dynamic::type_name;
pub use formula::{Formula, Outcome};
pub use kernel::{Emits, InPlace, Kernel, NEW_GROUP, without_unread_key};
pub use operators::SensitiveStep;
pub use stage::{Call, Role, Stage};

use crate::error::{Error, Result};

/// Why emitting an expression gave no value.
enum Stop {
    /// Control never gets past it. The current block is closed.
    Diverged,
    Unsupported(String),
    /// A mistake that is known before the job runs.
    Invalid(Error),
}

type Emit<T = val::Val> = Result<T, Stop>;

fn unsupported<T>(what: impl Into<String>) -> Emit<T> {
    Err(Stop::Unsupported(what.into()))
}

/// Turns divergence into `None`.
fn reached<T>(outcome: Emit<T>) -> Emit<Option<T>> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Stop::Diverged) => Ok(None),
        Err(other) => Err(other),
    }
}
