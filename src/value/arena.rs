//! Bump allocation for the strings and lists that rows point to.

use std::alloc::Layout;
use std::cell::{Cell, RefCell, UnsafeCell};
use std::sync::{Arc, Mutex, Weak};

use bumpalo::Bump;

use crate::error::Error;

/// Shorter results of a concatenation get no spare room.
const GROWING_TEXT: usize = 48;

#[derive(Default)]
pub struct Arena {
    bump: UnsafeCell<Bump>,
    /// Earlier generations, which nothing is added to. See [`super::garbage`].
    older: RefCell<Vec<Bump>>,
    limit: Option<usize>,
    /// How many bytes it has handed out since it was reset.
    taken: Cell<usize>,
    /// The ends of recently built strings, each with the end of the spare room behind it.
    tails: [Cell<(usize, usize)>; 4],
    oldest_tail: Cell<usize>,
    /// Who gets its memory when it is dropped.
    heir: Cell<Weak<Mutex<Vec<Bump>>>>,
}

/// Keeps the memory of arenas from being freed.
#[derive(Clone, Default)]
pub struct Pin(Arc<Mutex<Vec<Bump>>>);

impl Drop for Arena {
    fn drop(&mut self) {
        if let Some(heir) = self.heir.take().upgrade() {
            heir.lock().expect("not poisoned").push(std::mem::take(self.bump.get_mut()));
        }
    }
}

impl Arena {
    /// Where generated code finds [`Self::taken`].
    pub const TAKEN: usize = std::mem::offset_of!(Arena, taken);

    pub fn with_limit(bytes: usize) -> Arena {
        let mut arena = Arena::default();
        arena.limit = Some(bytes);
        arena.apply_limit();
        arena
    }

    #[inline]
    fn bump(&self) -> &Bump {
        // SAFETY: only `new_generation` replaces it, and holds no reference meanwhile.
        unsafe { &*self.bump.get() }
    }

    fn older_bytes(&self) -> usize {
        self.older.borrow().iter().map(Bump::allocated_bytes).sum()
    }

    fn apply_limit(&self) {
        self.bump().set_allocation_limit(self.limit.map(|limit| limit.saturating_sub(self.older_bytes())));
    }

    /// Starts a generation, and returns how many came before it. What those hold stays where it is.
    ///
    /// # Safety
    /// No [`Self::vector`] may be growing.
    pub(super) unsafe fn new_generation(&self) -> usize {
        // SAFETY: a bump's chunks do not move with it.
        self.older.borrow_mut().push(unsafe { self.bump.get().replace(Bump::new()) });
        self.tails.iter().for_each(|tail| tail.set((0, 0)));
        self.apply_limit();
        self.older.borrow().len()
    }

    /// Gives up the earlier generations from the `first` on. They are freed when the caller drops them.
    pub(super) fn give_up(&self, first: usize) -> Vec<Bump> {
        let given_up = self.older.borrow_mut().split_off(first);
        self.apply_limit();
        given_up
    }

    /// Undoes [`Self::give_up`].
    pub(super) fn take_back(&self, generations: Vec<Bump>) {
        self.older.borrow_mut().extend(generations);
        self.apply_limit();
    }

    pub fn taken(&self) -> usize {
        self.taken.get()
    }

    /// Fails as an allocation does, if so many bytes could never be had.
    #[inline]
    pub fn check_fits(&self, bytes: usize) {
        if self.limit.is_some_and(|limit| bytes > limit) {
            self.exhausted();
        }
    }

    /// Uninitialised memory. Past the limit it unwinds with an [`Error`], which the edge of generated code catches.
    #[inline]
    fn allocate(&self, bytes: usize, align: usize) -> *mut u8 {
        self.taken.set(self.taken.get().wrapping_add(bytes));
        match Layout::from_size_align(bytes, align).ok().and_then(|layout| self.bump().try_alloc_layout(layout).ok()) {
            Some(memory) => memory.as_ptr(),
            None => self.exhausted(),
        }
    }

    #[cold]
    fn exhausted(&self) -> ! {
        let megabytes = self.limit.unwrap_or(self.reserved()) >> 20;
        std::panic::resume_unwind(Box::new(Error::new(format!("one call needs more than {megabytes} MB of memory"))))
    }

    #[inline]
    pub fn words(&self, count: usize) -> *mut u64 {
        self.allocate(count.saturating_mul(8), 8).cast()
    }

    #[inline]
    #[expect(clippy::mut_from_ref, reason = "each call returns fresh memory")]
    pub fn copy<T: Copy>(&self, items: &[T]) -> &mut [T] {
        let target = self.allocate(size_of_val(items), align_of::<T>()).cast::<T>();
        // SAFETY: `target` is fresh, aligned and large enough.
        unsafe {
            target.copy_from_nonoverlapping(items.as_ptr(), items.len());
            std::slice::from_raw_parts_mut(target, items.len())
        }
    }

    #[inline]
    #[expect(clippy::mut_from_ref, reason = "each call returns fresh memory")]
    pub fn text(&self, text: &str) -> &mut str {
        // SAFETY: a copy of valid UTF-8.
        unsafe { std::str::from_utf8_unchecked_mut(self.copy(text.as_bytes())) }
    }

    /// Words that grow here, for an arena without a limit.
    pub fn vector(&self) -> bumpalo::collections::Vec<'_, u64> {
        bumpalo::collections::Vec::with_capacity_in(4, self.bump())
    }

    /// Joins two strings. A string that grows in a loop is extended where it lies, so the loop stays linear.
    pub fn concat<'a>(&'a self, left: &'a str, right: &'a str) -> &'a str {
        if left.is_empty() || right.is_empty() {
            return if left.is_empty() { right } else { left };
        }
        let length = left.len() + right.len();
        let end = left.as_ptr() as usize + left.len();
        let room = self.tails.iter().find(|tail| tail.get().0 == end && tail.get().1 - end >= right.len());
        // SAFETY: the spare room behind a tail belongs to no string yet, and fresh memory to nobody.
        unsafe {
            let start = if let Some(tail) = room {
                tail.set((end + right.len(), tail.get().1));
                (end - left.len()) as *mut u8
            } else {
                let capacity = if length < GROWING_TEXT { length } else { length * 2 };
                let start = self.allocate(capacity, 1);
                start.copy_from_nonoverlapping(left.as_ptr(), left.len());
                if capacity > length {
                    let slot = self.oldest_tail.replace((self.oldest_tail.get() + 1) % self.tails.len());
                    self.tails[slot].set((start as usize + length, start as usize + capacity));
                }
                start
            };
            start.add(left.len()).copy_from_nonoverlapping(right.as_ptr(), right.len());
            std::str::from_utf8_unchecked(std::slice::from_raw_parts(start, length))
        }
    }

    /// What it holds now stays where it is for as long as `pin` lasts, unless it is reset or pinned anew.
    pub fn pin(&self, pin: &Pin) {
        self.heir.set(Arc::downgrade(&pin.0));
    }

    pub fn used(&self) -> usize {
        self.reserved() - self.bump().chunk_capacity()
    }

    pub fn reserved(&self) -> usize {
        self.bump().allocated_bytes() + self.older_bytes()
    }

    pub fn reset(&mut self) {
        self.bump.get_mut().reset();
        if !self.older.get_mut().is_empty() {
            self.give_up(0);
        }
        self.taken.set(0);
        self.tails = Default::default();
    }
}
