//! The ASCII characters of a regular expression's class, tested sixteen at a time.

use regex_syntax::hir::{self, Hir, HirKind};
use wide::u8x16;

use crate::value::words;

pub struct Class {
    /// A bit for each character.
    pub members: u128,
    /// The first character of each range, and how many more it has.
    ranges: Vec<[u8x16; 2]>,
}

impl Class {
    pub fn of(hir: &Hir) -> Option<Class> {
        let ranges: Vec<_> = match hir.kind() {
            HirKind::Class(hir::Class::Unicode(class)) => {
                let ascii = class.ranges().iter().filter(|range| range.start().is_ascii());
                ascii.map(|range| range.start() as u8..=range.end().min('\x7F') as u8).collect()
            }
            HirKind::Literal(literal) if let [only] = *literal.0 => vec![only..=only],
            _ => return None,
        };
        Some(Class {
            members: ranges.iter().cloned().flatten().fold(0, |members, member| members | 1 << member),
            ranges: ranges
                .iter()
                .map(|range| [*range.start(), range.end() - range.start()].map(u8x16::splat))
                .collect(),
        })
    }

    /// A bit for each of the text's first sixteen bytes that is in the class.
    #[inline(always)]
    pub fn positions(&self, text: &[u8]) -> u32 {
        let lanes = words::lanes(text);
        let within = |[first, more]: &[u8x16; 2]| (lanes - *first).min(*more).simd_eq(lanes - *first);
        let found = self.ranges.iter().fold(u8x16::ZERO, |found, range| found | within(range)).to_bitmask();
        if text.len() < 16 { found & !(u32::MAX << text.len()) } else { found }
    }

    /// How many of its characters the text starts with.
    #[inline(always)]
    pub fn run(&self, text: &[u8]) -> usize {
        let mut len = 0;
        loop {
            match self.positions(&text[len..]).trailing_ones() {
                16 => len += 16,
                more => return len + more as usize,
            }
        }
    }
}
