//! Stops the script on this thread before it takes all memory or stack. Whatever may run long calls [`check`].

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use super::allocator::taken;
use super::{address_space, stack_bytes};
use crate::error::{Error, Result};

struct Bounds {
    what: &'static str,
    bytes: usize,
    /// What the thread may have [`taken`].
    ceiling: isize,
    stack_floor: usize,
    interrupted: Option<Arc<AtomicBool>>,
}

static SPACE: LazyLock<Option<usize>> = LazyLock::new(address_space);

thread_local! {
    static BOUNDS: RefCell<Option<Bounds>> = const { RefCell::new(None) };
}

/// Its bounds hold on this thread until it is dropped.
pub struct Guard {
    outer: Option<Bounds>,
}

impl Guard {
    /// However small the budget, one entry or call may take this much.
    pub const LEAST_BYTES: usize = 512 << 20;

    /// `what` may take `bytes` more than the thread holds now.
    pub fn new(what: &'static str, bytes: usize, interrupted: Option<Arc<AtomicBool>>) -> Guard {
        // A value that grows may need several times its size for a moment.
        let bytes = SPACE.map_or(bytes, |space| bytes.min(space / 12));
        let ceiling = taken().saturating_add_unsigned(bytes);
        let stack_floor = stack_position().saturating_sub(stack_bytes() / 4 * 3);
        Guard { outer: BOUNDS.replace(Some(Bounds { what, bytes, ceiling, stack_floor, interrupted })) }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        BOUNDS.set(self.outer.take());
    }
}

#[inline(always)]
fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

#[inline]
pub fn check() -> Result<()> {
    check_room(0)
}

/// As [`check`], before `more` bytes are taken at once.
#[inline]
pub fn check_room(more: usize) -> Result<()> {
    BOUNDS.with_borrow_mut(|bounds| match bounds {
        Some(Bounds { interrupted: Some(flag), .. }) if flag.load(Ordering::Relaxed) => Err(Error::cancelled()),
        Some(bounds) if stack_position() < bounds.stack_floor => Err(out_of_stack()),
        Some(bounds) if taken().saturating_add_unsigned(more) > bounds.ceiling => bounds.confirm(more),
        _ => Ok(()),
    })
}

impl Bounds {
    /// What one thread allocates another may free, so the count alone proves nothing.
    #[cold]
    fn confirm(&mut self, more: usize) -> Result<()> {
        if resident_bytes().saturating_add(more) <= self.bytes {
            self.ceiling = taken().saturating_add_unsigned(more + self.bytes / 8);
            return Ok(());
        }
        let error = Error::new(format!("{} needs more than {} MB of memory", self.what, self.bytes >> 20));
        let limits = if SPACE.is_some() { ", and `ulimit -v` or `ulimit -d`" } else { "" };
        Err(error.note(format!("if that is meant, raise `taskmanager.memory.managed.size`{limits}")))
    }
}

fn resident_bytes() -> usize {
    let own = Pid::from_u32(std::process::id());
    let Ok(mut system) = System::new() else { return usize::MAX };
    let memory = ProcessRefreshKind::nothing().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
    system.process(own).map_or(usize::MAX, |process| process.memory() as usize)
}

#[cold]
fn out_of_stack() -> Error {
    let error = Error::new(format!("calls nest too deeply for a stack of {} MB", stack_bytes() >> 20));
    error.note("the stack is smaller under `ulimit -v` or `ulimit -d`, and in a YARN container")
}
