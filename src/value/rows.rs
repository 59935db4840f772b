//! Blocks of records, one after another as words.

use std::sync::Arc;

use super::list::List;
use super::{Arena, Type, positions_where, words};

/// Whoever copies rows looks at its budget after at most this many bytes.
const LIGHT_BYTES: usize = 1 << 20;

/// Borrowed records. A record may be followed by words that its reader ignores, such as its key.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub words: &'a [u64],
    pub stride: usize,
    pub len: usize,
}

impl<'a> Rows<'a> {
    pub fn new(words: &'a [u64], stride: usize, len: usize) -> Rows<'a> {
        Rows { words: &words[..stride * len], stride, len }
    }

    pub fn one(row: &'a [u64]) -> Rows<'a> {
        Rows::new(row, row.len(), 1)
    }

    #[inline]
    pub fn get(&self, index: usize) -> &'a [u64] {
        &self.words[index * self.stride..][..self.stride]
    }

    #[inline]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u64]> + Clone {
        let words = &self.words[..self.len * self.stride];
        // SAFETY: the rows lie within `words`, as was just checked.
        (0..self.len).map(move |index| unsafe { words.get_unchecked(index * self.stride..(index + 1) * self.stride) })
    }

    /// At most `len` rows from `start` on.
    pub fn slice(&self, start: usize, len: usize) -> Rows<'a> {
        Rows::new(&self.words[start * self.stride..], self.stride, len.min(self.len - start))
    }

    pub fn chunks(self, len: usize) -> impl Iterator<Item = Rows<'a>> {
        (0..self.len).step_by(len).map(move |start| self.slice(start, len))
    }
}

/// What the words at some offset of a record are.
#[derive(Clone)]
pub enum Leaf {
    Word,
    Bytes,
    List { element: Arc<Layout>, is_map: bool },
}

/// A type, flattened once so that loops over records need not walk it.
#[derive(Clone)]
pub struct Layout {
    pub width: usize,
    pub leaves: Vec<(usize, Leaf)>,
    /// The leaves that point elsewhere.
    pub pointers: Vec<(usize, Leaf)>,
}

impl Layout {
    pub fn new(ty: &Type) -> Layout {
        fn flatten(ty: &Type, at: usize, leaves: &mut Vec<(usize, Leaf)>) {
            match (ty, ty.element()) {
                (_, Some(element)) => {
                    let (element, is_map) = (Arc::new(Layout::new(&element)), matches!(ty, Type::Map(_)));
                    leaves.push((at, Leaf::List { element, is_map }));
                }
                (Type::Str | Type::Any, _) => leaves.push((at, Leaf::Bytes)),
                (Type::Tuple(_) | Type::Row(..), _) => {}
                _ if ty.width() > 0 => leaves.push((at, Leaf::Word)),
                _ => {}
            }
            ty.offsets().for_each(|(offset, part)| flatten(part, at + offset, leaves));
        }
        let mut leaves = Vec::new();
        flatten(ty, 0, &mut leaves);
        let pointers = leaves.iter().filter(|(_, leaf)| !matches!(leaf, Leaf::Word)).cloned().collect();
        Layout { width: ty.width(), leaves, pointers }
    }

    /// Copies all that `row` points to into `arena`, and points it there.
    #[inline]
    pub fn relocate(&self, row: &mut [u64], arena: &Arena) {
        self.relocate_with(row, arena, |text| arena.copy(text).as_ptr() as u64);
    }

    #[inline]
    fn relocate_with(&self, row: &mut [u64], arena: &Arena, mut store: impl FnMut(&[u8]) -> u64) {
        for (at, leaf) in &self.pointers {
            match leaf {
                Leaf::List { element, is_map } => element.relocate_list(&mut row[*at..], *is_map, arena),
                _ => row[*at] = store(words::bytes(&row[*at..])),
            }
        }
    }

    fn relocate_list(&self, words: &mut [u64], is_map: bool, arena: &Arena) {
        let list = List::from_words(words);
        let elements = arena.copy(list.elements(self.width));
        if !self.pointers.is_empty() {
            elements.chunks_exact_mut(self.width).for_each(|element| self.relocate(element, arena));
        }
        let list = if is_map { List::fixed_map(elements, list.len, arena) } else { List::fixed(elements, list.len) };
        words[..3].copy_from_slice(&list.to_words());
    }

    /// How many bytes a copy of what `row` points to would take.
    #[inline]
    pub fn weight(&self, row: &[u64]) -> usize {
        let weights = self.pointers.iter().map(|(at, leaf)| match leaf {
            Leaf::List { element, .. } => element.list_weight(List::from_words(&row[*at..])),
            _ => row[at + 1] as usize,
        });
        weights.sum()
    }

    fn list_weight(&self, list: List) -> usize {
        let own = 8 * self.width * list.len;
        if self.pointers.is_empty() {
            own
        } else {
            own + list.iter(self.width).map(|item| self.weight(item)).sum::<usize>()
        }
    }

    /// Whether these rows may be copied all at once.
    #[inline]
    pub fn are_light<'a>(&self, rows: impl ExactSizeIterator<Item = &'a [u64]> + Clone) -> bool {
        let weights = self.pointers.iter().map(|(at, leaf)| match leaf {
            Leaf::List { element, .. } => {
                rows.clone().map(|row| element.list_weight(List::from_words(&row[*at..]))).sum()
            }
            _ => rows.clone().map(|row| row[at + 1] as usize).sum::<usize>(),
        });
        8 * self.width * rows.len() + weights.sum::<usize>() <= LIGHT_BYTES
    }

    /// Hands `rows` on in blocks that are [light](Self::are_light), or of one row. Each comes with its position.
    pub fn in_light_blocks<E>(&self, rows: Rows, take: &mut dyn FnMut(usize, Rows) -> Result<(), E>) -> Result<(), E> {
        if rows.len < 2 || self.are_light(rows.iter()) {
            return take(0, rows);
        }
        let half = rows.len / 2;
        self.in_light_blocks(rows.slice(0, half), take)?;
        self.in_light_blocks(rows.slice(half, rows.len), &mut |start, block| take(half + start, block))
    }

    /// The lists directly in `row`.
    pub fn lists(&self, row: &[u64]) -> impl Iterator<Item = List> {
        let lists = self.pointers.iter().filter(|(_, leaf)| matches!(leaf, Leaf::List { .. }));
        lists.map(|(at, _)| List::from_words(&row[*at..]))
    }
}

/// Makes room for `more`. Room that is not used costs nothing, but each move touches fresh memory, so a large
/// vector grows sixteenfold.
#[inline]
pub fn reserve_generously<T>(items: &mut Vec<T>, more: usize) {
    let bytes = size_of_val(&items[..]);
    if items.capacity() - items.len() < more && (1 << 20..1 << 28).contains(&bytes) && !crate::limits::is_space_scarce()
    {
        _ = items.try_reserve(15 * items.len() + more);
    }
}

/// Short texts that were stored lately, so that a column of few values stores each about once.
#[derive(Default)]
struct RecentTexts {
    /// Each as its two words, and its address.
    slots: Vec<[u64; 3]>,
}

impl RecentTexts {
    const BITS: u32 = 10;

    #[inline]
    fn store(&mut self, text: &[u8], arena: &Arena) -> u64 {
        let Some([low, high]) = words::short_text(text) else { return arena.copy(text).as_ptr() as u64 };
        let slot = &mut self.slots[words::spread([low, high], Self::BITS)];
        if (slot[0] ^ low) | (slot[1] ^ high) != 0 {
            *slot = [low, high, arena.copy(text).as_ptr() as u64];
        }
        slot[2]
    }
}

/// Owned records.
pub struct RowStore {
    pub layout: Layout,
    pub words: Vec<u64>,
    pub len: usize,
    pub arena: Arena,
    /// How much the arena held when it held nothing stale.
    live_bytes: usize,
    recent: RecentTexts,
}

impl RowStore {
    pub fn new(ty: &Type) -> RowStore {
        RowStore {
            layout: Layout::new(ty),
            words: Vec::new(),
            len: 0,
            arena: Arena::default(),
            live_bytes: 0,
            recent: RecentTexts::default(),
        }
    }

    pub fn rows(&self) -> Rows<'_> {
        Rows::new(&self.words, self.layout.width, self.len)
    }

    #[inline]
    pub fn push(&mut self, row: &[u64]) {
        self.extend(Rows::one(row));
    }

    /// Adds rows that must be replaced before they are read.
    pub fn pad(&mut self, count: usize) {
        self.len += count;
        self.words.resize(self.len * self.layout.width, 0);
    }

    #[inline]
    pub fn extend(&mut self, rows: Rows) {
        let (first, width) = (self.len, self.layout.width);
        reserve_generously(&mut self.words, rows.len * width);
        rows.append_to(width, &mut self.words);
        self.len += rows.len;
        self.adopt(first..self.len);
    }

    /// Adds the rows that are chosen.
    pub fn extend_with(&mut self, rows: Rows, chosen: impl ExactSizeIterator<Item = bool>) {
        let (first, width, mut positions) = (self.len, self.layout.width, Vec::new());
        positions_where(chosen, &mut positions);
        if let count @ 1.. = positions.len() {
            self.len += count;
            reserve_generously(&mut self.words, count * width);
            self.words.resize(self.len * width, 0);
            rows.gather_or(&positions, &rows.get(0)[..width], &mut self.words[first * width..], width);
            self.adopt(first..self.len);
        }
    }

    pub fn replace(&mut self, index: usize, row: &[u64]) {
        let width = self.layout.width;
        self.words[index * width..][..width].copy_from_slice(&row[..width]);
        self.adopt([index]);
    }

    /// Takes ownership of what these rows point to.
    #[inline]
    pub fn adopt(&mut self, indices: impl IntoIterator<Item = usize>) {
        let RowStore { layout, words, arena, recent, len, .. } = self;
        if layout.pointers.is_empty() {
            return;
        }
        if recent.slots.is_empty() && *len > 4 << RecentTexts::BITS {
            recent.slots.resize(1 << RecentTexts::BITS, [0; 3]);
        }
        for index in indices {
            let row = &mut words[index * layout.width..];
            match recent.slots.is_empty() {
                true => layout.relocate(row, arena),
                false => layout.relocate_with(row, arena, |text| recent.store(text, arena)),
            }
        }
    }

    /// Frees what no row points to any more.
    pub fn compact(&mut self) {
        let _old = (std::mem::take(&mut self.arena), std::mem::take(&mut self.recent));
        self.adopt(0..self.len);
        self.live_bytes = self.arena.used();
    }

    /// Compacts once the arena has grown enough to pay for it.
    #[inline]
    pub fn compact_if_stale(&mut self) {
        if !self.layout.pointers.is_empty()
            && self.arena.used() > 2 * self.live_bytes + (1 << 20) + 8 * self.words.len()
        {
            self.compact();
        }
    }

    /// As [`Self::adopt`], for rows that have changed, which may be named more than once.
    pub fn adopt_changed(&mut self, indices: &mut Vec<u64>) {
        indices.sort_unstable();
        indices.dedup();
        self.adopt(indices.iter().map(|index| *index as usize));
        self.compact_if_stale();
    }

    /// Makes a row that is no longer used point to nothing.
    pub fn erase(&mut self, index: usize) {
        if !self.layout.pointers.is_empty() {
            self.words[index * self.layout.width..][..self.layout.width].fill(0);
        }
    }

    pub fn bytes(&self) -> usize {
        self.words.len() * 8 + self.arena.used()
    }

    pub fn clear(&mut self) {
        (self.words, self.len, self.arena, self.live_bytes, self.recent) = Default::default();
    }
}
