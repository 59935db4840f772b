//! Copying rows about. Each loop is compiled once for each small width, where a call to `memcpy` would cost more
//! than the copy.

use super::Rows;

/// How many rows ahead a row that is far away is fetched.
const LOOKAHEAD: usize = 16;

/// Asks the processor to fetch memory that will soon be read. Any address will do.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    _ = address;
}

macro_rules! for_width {
    ($width:ident, $body:expr) => {
        for_width!($width, $body, 1 2 3 4 5 6 7 8)
    };
    ($width:ident, $body:expr, $($small:literal)*) => {
        match $width {
            0 => {}
            $($small => {
                let $width = $small;
                $body
            })*
            _ => $body,
        }
    };
}

impl Rows<'_> {
    /// Copies the first `width` words of each row to `out`, `stride` words apart.
    pub fn copy_to(&self, width: usize, out: &mut [u64], stride: usize) {
        for_width!(width, {
            out.chunks_mut(stride).zip(self.iter()).for_each(|(to, row)| to[..width].copy_from_slice(&row[..width]));
        });
    }

    /// Copies the first `width` words of each row to its place in `out`.
    pub fn scatter(&self, places: &[u32], width: usize, out: &mut [u64]) {
        for_width!(width, {
            for (index, (row, place)) in self.iter().zip(places).enumerate() {
                if let Some(later) = places.get(index + LOOKAHEAD) {
                    prefetch(out.as_ptr().wrapping_add(*later as usize * width));
                }
                out[*place as usize * width..][..width].copy_from_slice(&row[..width]);
            }
        });
    }

    /// Copies the start of the row at each position to `out`, `stride` words apart. `missing` stands in past the
    /// last row, and says how many words to copy.
    pub fn gather_or<P: Copy + Into<u64>>(&self, positions: &[P], missing: &[u64], out: &mut [u64], stride: usize) {
        let (width, start) = (missing.len(), |position: &P| (*position).into() as usize * self.stride);
        for_width!(width, {
            for (index, (to, position)) in out.chunks_mut(stride).zip(positions).enumerate() {
                if let Some(later) = positions.get(index + LOOKAHEAD) {
                    prefetch(self.words.as_ptr().wrapping_add(start(later)));
                    prefetch(self.words.as_ptr().wrapping_add(start(later) + width - 1));
                }
                to[..width].copy_from_slice(
                    self.words.get(start(position)..start(position) + width).unwrap_or(&missing[..width]),
                );
            }
        });
    }

    /// The rows at `positions`.
    pub fn gather<'a, P: Copy + Into<u64>>(&self, positions: &[P], out: &'a mut Vec<u64>) -> Rows<'a> {
        out.resize(positions.len() * self.stride, 0);
        if !positions.is_empty() {
            self.gather_or(positions, self.get(0), out, self.stride);
        }
        Rows::new(out, self.stride, positions.len())
    }
}
