//! Plain numbers, quickly. Whatever these refuse, a [`Reading`](super::reading::Reading) decides.

/// The value of one to eight digits that end `word`, without a branch for each.
#[inline(always)]
fn digits(word: [u8; 8], len: usize) -> Option<u64> {
    const ONES: u64 = u64::MAX / 255;
    let digits = (u64::from_le_bytes(word) ^ (ONES * 0x30)) & (u64::MAX << (64 - 8 * len));
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    let are_digits = (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xF0) == 0;
    are_digits.then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// `text[start..end]` if it is up to sixteen plain digits.
#[inline(always)]
pub fn quick_int(text: &[u8], start: usize, end: usize) -> Option<u64> {
    let (len, window) = (end.wrapping_sub(start), text.get(..end)?.last_chunk::<16>()?);
    let (high, low) = (*window.first_chunk()?, *window.last_chunk()?);
    let value = match len {
        1..=8 => digits(low, len)?,
        9..=16 => digits(high, len - 8)? * 100_000_000 + digits(low, 8)?,
        _ => return None,
    };
    ((window[16 - len] != b'0') | (len == 1)).then_some(value)
}

/// As [`quick_int`], for a double that has no padding or leading zero and is too short to lose digits.
#[inline(always)]
pub fn quick_float(field: &[u8]) -> Option<u64> {
    match field.strip_prefix(b"-").unwrap_or(field) {
        [b'1'..=b'9', ..] | [b'0', b'.', ..] if field.len() < 16 || field.contains(&b'.') => {
            fast_float2::parse(field).ok().filter(|number: &f64| number.is_finite()).map(f64::to_bits)
        }
        _ => None,
    }
}
