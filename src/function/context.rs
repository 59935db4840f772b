//! What a running closure can reach besides its arguments.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::interpreter::Interpreters;
use super::library::Patterns;
use super::stream::Requests;
use crate::error::{Error, Result, Span};
use crate::value::{Arena, Type};

/// The most that one of the library's functions may take when Rhai calls it.
const DETACHED_MEMORY: usize = 1 << 31;

/// The subtask that a closure runs in.
pub trait Host: Send + Sync {
    fn cancelled(&self) -> &AtomicBool;
    fn subtask(&self) -> usize;
    fn print(&self, line: &str, to_stderr: bool) -> Result<()>;
    fn count(&self, counter: &str, amount: i64) -> Result<()>;
    fn has_interpreted(&self, span: Span, time: std::time::Duration);
    /// The most that the strings and lists of one call may take.
    fn call_memory(&self) -> usize;
}

/// One operator's, in one subtask.
pub struct Context {
    pub arena: Arena,
    /// The lists of records that `broadcast_variable` gives. Whoever adds one keeps its records alive.
    pub broadcast_sets: Vec<(String, Type, [u64; 3])>,
    pub requests: RefCell<Requests>,
    pub(super) host: Option<Arc<dyn Host>>,
    pub(super) patterns: Patterns,
    pub(super) interpreters: Interpreters,
    pub(super) scratch: RefCell<Vec<u64>>,
    pub(super) spelling: RefCell<String>,
    pub(super) last_time: RefCell<super::library::LastTime>,
    pub(super) last_zone: super::library::LastZone,
    error: Cell<Option<Error>>,
}

impl Context {
    pub fn new(host: Arc<dyn Host>) -> Context {
        Context { arena: Arena::with_limit(host.call_memory()), host: Some(host), ..Context::detached() }
    }

    /// For library functions that are called outside a job.
    pub(super) fn detached() -> Context {
        Context {
            arena: Arena::with_limit(DETACHED_MEMORY),
            broadcast_sets: Vec::new(),
            requests: RefCell::default(),
            host: None,
            patterns: Patterns::default(),
            interpreters: Interpreters::default(),
            scratch: RefCell::default(),
            last_time: RefCell::default(),
            last_zone: Default::default(),
            spelling: RefCell::default(),
            error: Cell::new(None),
        }
    }

    /// The text that `write` makes, without an allocation of its own.
    #[inline]
    pub(super) fn spell<T>(&self, write: impl FnOnce(&mut String) -> T) -> (&str, T) {
        let mut text = self.spelling.borrow_mut();
        text.clear();
        let outcome = write(&mut text);
        (self.arena.text(&text), outcome)
    }

    #[inline]
    pub(super) fn join<'a>(&'a self, mut pieces: impl Iterator<Item = &'a str>, separator: &str) -> &'a str {
        let first = pieces.next().unwrap_or_default();
        let Some(second) = pieces.next() else { return first };
        self.spell(|text| {
            text.push_str(first);
            for piece in [second].into_iter().chain(pieces) {
                self.arena.check_fits(text.len());
                text.extend([separator, piece]);
            }
        })
        .0
    }

    pub fn forget_broadcast_sets(&mut self) {
        if !std::mem::take(&mut self.broadcast_sets).is_empty() {
            self.interpreters = Interpreters::default();
        }
    }

    pub(super) fn host(&self) -> &Arc<dyn Host> {
        self.host.as_ref().expect("kernels run in jobs")
    }

    /// Runs Rust on behalf of generated code, which cannot unwind. Returns 1 after a failure.
    #[inline(always)]
    pub(super) fn guard(&self, body: impl FnOnce() -> Result<()>) -> u64 {
        match catch_unwind(AssertUnwindSafe(body)) {
            Ok(Ok(())) => return 0,
            Ok(Err(error)) => self.error.set(Some(error)),
            Err(payload) => self.error.set(Some(Error::internal(payload))),
        }
        1
    }

    pub(super) fn take_error(&self) -> Error {
        self.error.take().unwrap_or_else(|| Error::new("internal error: a failure without a cause"))
    }
}
