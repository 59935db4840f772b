//! Lists and maps as generated code holds them: a pointer, a length and, if they can grow, a [`Buffer`].
//!
//! Copies share their elements. Appending is safe because only the copy whose length matches the buffer's may
//! append in place. Overwriting is safe because generated code marks a buffer as shared when it copies a list.
//! A map is a list of entries in insertion order, each starting with its key.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{Arena, words};

/// Smaller maps are searched from the start.
const INDEXED_MAP: usize = 8;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Buffer {
    pub used: usize,
    pub capacity: usize,
    pub shared: usize,
    /// For a map, `2 * capacity` slots of an entry's position plus one; otherwise null.
    index: *mut u64,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct List {
    pub start: *mut u64,
    pub len: usize,
    pub buffer: *mut Buffer,
}

// SAFETY, for every block below: a `List` is built only here or by generated code, over live arena memory, and
// `width` is that of its element type.
impl List {
    /// A list that can neither grow nor change in place.
    pub fn fixed(elements: &[u64], len: usize) -> List {
        List { start: elements.as_ptr().cast_mut(), len, buffer: std::ptr::null_mut() }
    }

    /// A map that cannot change in place, so that threads may share it.
    pub fn fixed_map(entries: &[u64], len: usize, arena: &Arena) -> List {
        let plain = List::fixed(entries, len);
        if len <= INDEXED_MAP {
            return plain;
        }
        let map = plain.copied(entries.len() / len, len, true, arena);
        unsafe { (*map.buffer).shared = 1 };
        map
    }

    pub fn from_words(words: &[u64]) -> List {
        List { start: words[0] as *mut u64, len: words[1] as usize, buffer: words[2] as *mut Buffer }
    }

    pub fn to_words(self) -> [u64; 3] {
        [self.start as u64, self.len as u64, self.buffer as u64]
    }

    pub fn elements<'a>(self, width: usize) -> &'a [u64] {
        if self.len * width == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.len * width) } }
    }

    pub fn iter<'a>(self, width: usize) -> impl ExactSizeIterator<Item = &'a [u64]> {
        let elements = self.elements(width);
        (0..self.len).map(move |i| &elements[i * width..][..width])
    }

    /// A map's entries in the order in which users see them.
    pub fn entries_by_key<'a>(self, width: usize) -> Vec<&'a [u64]> {
        let mut entries: Vec<_> = self.iter(width).collect();
        entries.sort_unstable_by_key(|entry| words::bytes(entry));
        entries
    }

    /// An unshared copy with room for `capacity` elements.
    pub fn copied(self, width: usize, capacity: usize, is_map: bool, arena: &Arena) -> List {
        let start = arena.words(capacity * width);
        let indexed = is_map && capacity > INDEXED_MAP;
        let index = if indexed { arena.words(2 * capacity) } else { std::ptr::null_mut() };
        let buffer = arena.copy(&[Buffer { used: self.len, capacity, shared: 0, index }]).as_mut_ptr();
        let copy = List { start, len: self.len, buffer };
        unsafe {
            start.copy_from_nonoverlapping(self.elements(width).as_ptr(), self.len * width);
            if indexed {
                index.write_bytes(0, 2 * capacity);
                (0..self.len).for_each(|position| copy.index_entry(position, width));
            }
        }
        copy
    }

    /// The same list in new memory, with as much room, and as shared.
    pub fn moved(self, width: usize, is_map: bool, arena: &Arena) -> List {
        let Some(buffer) = (unsafe { self.buffer.as_ref() }) else {
            return List::fixed(arena.copy(self.elements(width)), self.len);
        };
        let moved = self.copied(width, buffer.capacity, is_map, arena);
        unsafe { (*moved.buffer).shared = buffer.shared };
        moved
    }

    /// Marks the buffer as held by more than one list.
    pub fn share(self) {
        if let Some(buffer) = unsafe { self.buffer.as_mut() }.filter(|buffer| buffer.shared == 0) {
            buffer.shared = 1;
        }
    }

    pub fn is_exclusive(self) -> bool {
        unsafe { self.buffer.as_ref() }.is_some_and(|buffer| buffer.shared == 0)
    }

    pub fn can_append(self) -> bool {
        unsafe { self.buffer.as_ref() }.is_some_and(|buffer| buffer.used == self.len && self.len < buffer.capacity)
    }

    /// Appends an element. The list must have room: see [`Self::can_append`].
    pub fn append(mut self, element: &[u64]) -> List {
        assert!(self.can_append());
        unsafe {
            self.start.add(self.len * element.len()).copy_from_nonoverlapping(element.as_ptr(), element.len());
            self.len += 1;
            (*self.buffer).used = self.len;
        }
        self.index_entry(self.len - 1, element.len());
        self
    }

    /// Replaces an element. The list must be [exclusive](Self::is_exclusive).
    pub fn overwrite(self, position: usize, element: &[u64]) -> List {
        assert!(self.is_exclusive() && position < self.len);
        unsafe { self.start.add(position * element.len()).copy_from_nonoverlapping(element.as_ptr(), element.len()) };
        self
    }

    fn index<'a>(self) -> Option<&'a mut [u64]> {
        let buffer = unsafe { self.buffer.as_ref() }.filter(|buffer| !buffer.index.is_null())?;
        Some(unsafe { std::slice::from_raw_parts_mut(buffer.index, 2 * buffer.capacity) })
    }

    fn key<'a>(self, position: usize, width: usize) -> &'a [u8] {
        words::bytes(&self.elements(width)[position * width..])
    }

    fn index_entry(self, position: usize, width: usize) {
        if let Some(index) = self.index() {
            let free = probes(self.key(position, width), index.len()).find(|&slot| index[slot] == 0);
            index[free.expect("the index is half empty")] = position as u64 + 1;
        }
    }

    /// The position of a map's entry.
    pub fn find(self, key: &[u8], width: usize) -> Option<usize> {
        let Some(index) = self.index() else {
            return (0..self.len).find(|&position| words::are_equal(self.key(position, width), key));
        };
        let positions = probes(key, index.len()).map_while(|slot| (index[slot] as usize).checked_sub(1));
        // A longer copy of this map may have added entries that are not ours.
        positions
            .filter(|&position| position < self.len)
            .find(|&position| words::are_equal(self.key(position, width), key))
    }
}

fn probes(key: &[u8], slots: usize) -> impl Iterator<Item = usize> {
    let first = ((u128::from(FixedState::default().hash_one(key)) * slots as u128) >> 64) as usize;
    (first..first + slots).map(move |slot| if slot < slots { slot } else { slot - slots })
}
