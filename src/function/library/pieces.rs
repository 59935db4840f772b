//! Cuts text at separators, looking at many bytes at a time.

use std::sync::LazyLock;

use memchr::memmem;
use wide::u8x16;

use super::class::{Class, Window};
use crate::value::words;

const MAX_SHORT_BYTES: usize = 512;

/// As `str::split_whitespace`, for ASCII text.
#[inline(always)]
pub fn between_spaces(text: &str) -> impl Iterator<Item = &str> {
    static SPACES: LazyLock<Class> =
        LazyLock::new(|| Class::new((0..128).filter(|byte| char::from(*byte).is_whitespace())));
    Pieces::new(text, &SPACES).filter(|piece| !piece.is_empty())
}

/// As `str::split`, at a separator that is not empty.
#[inline(always)]
pub fn between<'a>(text: &'a str, separator: &str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find(text.as_bytes(), separator.as_bytes());
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

/// As `memmem::find`, which takes longer to prepare than a short text takes to search.
#[inline]
pub fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    let (..=MAX_SHORT_BYTES, [first, ..], [.., last]) = (text.len(), part, part) else {
        return memmem::find(text, part);
    };
    let places = |from: usize, byte: &u8| words::lanes(&text[from..]).simd_eq(u8x16::splat(*byte));
    for block in (0..=text.len().checked_sub(part.len())?).step_by(16) {
        let mut likely = (places(block, first) & places(block + part.len() - 1, last)).to_bitmask();
        while likely != 0 {
            let at = block + likely.trailing_zeros() as usize;
            if text.get(at..at + part.len()) == Some(part) {
                return Some(at);
            }
            likely &= likely - 1;
        }
    }
    None
}

/// As `str::split` at an ASCII character. It looks at sixteen bytes at a time, without a call, since most texts are short.
#[inline(always)]
pub fn pieces(text: &str, separator: u8) -> impl Iterator<Item = &str> {
    let (mut start, mut scanned, mut found) = (0, 0, 0u32);
    std::iter::from_fn(move || {
        while found == 0 && scanned < text.len() {
            let rest = &text.as_bytes()[scanned..];
            found =
                words::lanes(rest).simd_eq(u8x16::splat(separator)).to_bitmask() & !(u32::MAX << rest.len().min(16));
            scanned += 16;
        }
        let end = if found == 0 { text.len() } else { scanned - 16 + found.trailing_zeros() as usize };
        found &= found.wrapping_sub(1);
        text.get(std::mem::replace(&mut start, end + 1)..end)
    })
}

/// The pieces of ASCII text between runs of separators, found a window at a time, without a branch per byte.
pub struct Pieces<'a, 's> {
    text: &'a str,
    separators: &'s Class,
    /// Where the next window starts.
    scanned: usize,
    /// The places in the last window where a run of separators starts or ends.
    edges: u64,
    /// Where the next piece starts.
    start: Option<usize>,
}

impl<'a, 's> Pieces<'a, 's> {
    pub fn new(text: &'a str, separators: &'s Class) -> Self {
        Pieces { text, separators, scanned: 0, edges: 0, start: Some(0) }
    }

    #[inline(always)]
    fn next_edge(&mut self) -> Option<usize> {
        while self.edges == 0 {
            if self.scanned >= self.text.len() {
                return None;
            }
            self.edges = edges(self.separators, self.text.as_bytes(), self.scanned);
            self.scanned += Window::LEN;
        }
        let edge = self.scanned - Window::LEN + self.edges.trailing_zeros() as usize;
        self.edges &= self.edges - 1;
        Some(edge)
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn edges(separators: &Class, text: &[u8], start: usize) -> u64 {
    const AVX2: bool = multiversion::target::target_cfg_f!(target_feature = "avx2");
    let mut spare = [0; Window::LEN];
    let window = Window::at(Window::padded(text, &mut spare), start);
    let flags = !separators.outsiders::<AVX2>(&window) >> (start - window.start);
    let before = text[..start].last().map_or(0, |byte| (separators.members >> byte) as u64 & 1);
    (flags ^ (flags << 1 | before)) & (u64::MAX >> Window::LEN.saturating_sub(text.len() - start))
}

impl<'a> Iterator for Pieces<'a, '_> {
    type Item = &'a str;

    #[inline(always)]
    fn next(&mut self) -> Option<&'a str> {
        let start = self.start?;
        let end = self.next_edge().unwrap_or(self.text.len());
        // Separators at the very end are followed by an empty piece.
        self.start = self.next_edge().or((end < self.text.len()).then_some(self.text.len()));
        // SAFETY: edges ascend within the text, which is ASCII.
        Some(unsafe { self.text.get_unchecked(start..end) })
    }
}
