//! Rust values as the words that native functions take and give.

use crate::function::Context;
use crate::value::list::List;
use crate::value::time::{Duration, Time};
use crate::value::{Type, words};

pub trait Typed {
    fn ty() -> Type;
}

pub trait FromWords {
    /// # Safety
    /// `next` points to a value of this type, which outlives the result.
    unsafe fn take(next: &mut *const u64) -> Self;
}

pub trait ToWords {
    const WIDTH: usize;

    /// # Safety
    /// `out` has room for [`Self::WIDTH`] words.
    unsafe fn put(self, out: *mut u64);
}

macro_rules! scalar {
    ($rust:ty, $ty:expr, $from:expr, $to:expr) => {
        impl Typed for $rust {
            fn ty() -> Type {
                $ty
            }
        }
        impl FromWords for $rust {
            unsafe fn take(next: &mut *const u64) -> Self {
                $from(unsafe { std::mem::replace(next, next.add(1)).read() })
            }
        }
        impl ToWords for $rust {
            const WIDTH: usize = 1;

            unsafe fn put(self, out: *mut u64) {
                unsafe { out.write($to(self)) }
            }
        }
    };
}

scalar!(bool, Type::Bool, |word| word != 0, u64::from);
scalar!(i64, Type::Int, u64::cast_signed, i64::cast_unsigned);
scalar!(f64, Type::Float, f64::from_bits, f64::to_bits);
scalar!(char, Type::Char, |word| char::from_u32(word as u32).unwrap_or_default(), u64::from);

scalar!(Time, Type::Time, |word| Time(word as i64), |time: Time| time.0 as u64);
scalar!(Duration, Type::Duration, |word| Duration(word as i64), |duration: Duration| duration.0 as u64);

impl Typed for &str {
    fn ty() -> Type {
        Type::Str
    }
}

impl FromWords for &str {
    unsafe fn take(next: &mut *const u64) -> Self {
        words::text(unsafe { std::slice::from_raw_parts(std::mem::replace(next, next.add(2)), 2) })
    }
}

impl ToWords for &str {
    const WIDTH: usize = 2;

    unsafe fn put(self, out: *mut u64) {
        unsafe { out.cast::<[u64; 2]>().write(words::of_bytes(self.as_bytes())) }
    }
}

impl<T: Typed> Typed for Option<T> {
    fn ty() -> Type {
        T::ty().nullable()
    }
}

impl<T: ToWords> ToWords for Option<T> {
    const WIDTH: usize = 1 + T::WIDTH;

    unsafe fn put(self, out: *mut u64) {
        unsafe {
            out.write(u64::from(self.is_none()));
            match self {
                Some(value) => value.put(out.add(1)),
                None => out.add(1).write_bytes(0, T::WIDTH),
            }
        }
    }
}

/// A list in the context's arena.
pub struct ListOf<T>(List, std::marker::PhantomData<T>);

impl<T: ToWords> ListOf<T> {
    #[inline]
    pub fn new(cx: &Context, items: impl IntoIterator<Item = T>) -> ListOf<T> {
        let mut scratch = cx.scratch.borrow_mut();
        scratch.clear();
        items.into_iter().for_each(|item| {
            scratch.reserve(T::WIDTH);
            let end = scratch.len();
            // SAFETY: the room was just reserved, and `put` fills it.
            unsafe {
                item.put(scratch.as_mut_ptr().add(end));
                scratch.set_len(end + T::WIDTH);
            }
        });
        ListOf(List::fixed(cx.arena.copy(&scratch), scratch.len() / T::WIDTH), std::marker::PhantomData)
    }
}

impl ListOf<&str> {
    pub fn without_trailing_empties(mut self) -> Self {
        self.0.len = self.0.elements(2).chunks_exact(2).rposition(|text| text[1] > 0).map_or(0, |last| last + 1);
        self
    }
}

impl<T: Typed> Typed for ListOf<T> {
    fn ty() -> Type {
        Type::list(T::ty())
    }
}

impl<T> ToWords for ListOf<T> {
    const WIDTH: usize = 3;

    unsafe fn put(self, out: *mut u64) {
        unsafe { out.cast::<[u64; 3]>().write(self.0.to_words()) }
    }
}
