//! Maths. An integer is accepted for a double, and null gives null.

use super::declare_natives;
use super::word::ListOf;
use crate::fail;
use crate::value::compare::EXACT_DOUBLES;
use crate::value::ops::Arithmetic;

declare_natives! {
    /// The number without its sign.
    fn abs(_cx, x: i64) -> i64 { if x < 0 { Arithmetic::Subtract.on_ints(0, x)? } else { x } }
    /// The number without its sign.
    fn abs(_cx, x: f64) -> f64 { x.abs() }
    /// The number without its fraction.
    fn int(_cx, x: f64) -> f64 { x.trunc() }
    /// The number without its whole part.
    fn fraction(_cx, x: f64) -> f64 { x.fract() }
    /// -1, 0 or 1.
    fn sign(_cx, x: f64) -> i64 { x.partial_cmp(&0.0).ok_or("NaN has no sign")? as i64 }
    /// The smaller number.
    fn min(_cx, a: i64, b: i64) -> i64 { a.min(b) }
    /// The smaller number.
    fn min(_cx, a: f64, b: f64) -> f64 { if a <= b || b.is_nan() { a } else { b } }
    /// The greater number.
    fn max(_cx, a: i64, b: i64) -> i64 { a.max(b) }
    /// The greater number.
    fn max(_cx, a: f64, b: f64) -> f64 { if a >= b || a.is_nan() { a } else { b } }
    /// The number itself.
    fn to_int(_cx, x: i64) -> i64 { x }
    /// The whole part, as an integer.
    fn to_int(_cx, x: f64) -> i64 {
        if !(i64::MIN as f64..i64::MAX as f64).contains(&x) {
            fail!("{x} does not fit an integer");
        }
        x as i64
    }
    /// The character's code point.
    fn to_int(_cx, letter: char) -> i64 { letter as i64 }
    /// 1 or 0.
    fn to_int(_cx, flag: bool) -> i64 { i64::from(flag) }
    /// 1.0 or 0.0, so that the `mean` of a condition is the share for which it holds.
    fn to_float(_cx, flag: bool) -> f64 { f64::from(flag) }
    /// The number as a double.
    fn to_float(_cx, x: f64) -> f64 { x }
    /// Rounds down.
    fn floor(_cx, x: f64) -> f64 { x.floor() }
    /// Rounds up.
    fn ceiling(_cx, x: f64) -> f64 { x.ceil() }
    /// Rounds to the nearest whole number, halves away from zero.
    fn round(_cx, x: f64) -> f64 { x.round() }
    /// Rounds to `decimals` digits after the point, halves away from zero.
    fn round(_cx, x: f64, decimals: i64) -> f64 { rounded(x, decimals) }
    /// Rounds to the nearest whole number, halves to the even one.
    fn round_even(_cx, x: f64) -> f64 { x.round_ties_even() }
    /// The integers from `first` to `last`, both included, `step` apart.
    fn sequence(cx, first: i64, last: i64, step: i64) -> ListOf<'a, i64> {
        if step == 0 {
            fail!("a sequence's step cannot be 0");
        }
        let steps = (i128::from(last) - i128::from(first)) * i128::from(step.signum());
        let count = usize::try_from((steps.div_euclid(step.unsigned_abs().into()) + 1).max(0)).unwrap_or(usize::MAX);
        cx.arena.check_fits(count.saturating_mul(size_of::<i64>()));
        ListOf::new(cx, std::iter::successors(Some(first), |number| number.checked_add(step)).take(count))
    }
    /// The cube root.
    fn cbrt(_cx, x: f64) -> f64 { x.cbrt() }
    /// The square root.
    fn sqrt(_cx, x: f64) -> f64 { x.sqrt() }
    /// e to the power of `x`.
    fn exp(_cx, x: f64) -> f64 { x.exp() }
    /// The natural logarithm.
    fn ln(_cx, x: f64) -> f64 { x.ln() }
    /// The logarithm to base 10.
    fn log(_cx, x: f64) -> f64 { x.log10() }
    /// The logarithm to `base`.
    fn log(_cx, x: f64, base: f64) -> f64 { x.log(base) }
    /// The sine, of radians.
    fn sin(_cx, x: f64) -> f64 { x.sin() }
    /// The cosine, of radians.
    fn cos(_cx, x: f64) -> f64 { x.cos() }
    /// The tangent, of radians.
    fn tan(_cx, x: f64) -> f64 { x.tan() }
    /// The inverse sine.
    fn asin(_cx, x: f64) -> f64 { x.asin() }
    /// The inverse cosine.
    fn acos(_cx, x: f64) -> f64 { x.acos() }
    /// The inverse tangent.
    fn atan(_cx, x: f64) -> f64 { x.atan() }
    /// The angle of the point `(x, y)`.
    fn atan(_cx, y: f64, x: f64) -> f64 { y.atan2(x) }
    /// The length of the vector `(x, y)`.
    fn hypot(_cx, x: f64, y: f64) -> f64 { x.hypot(y) }
    /// Degrees as radians.
    fn to_radians(_cx, x: f64) -> f64 { x.to_radians() }
    /// Radians as degrees.
    fn to_degrees(_cx, x: f64) -> f64 { x.to_degrees() }
    /// Whether it is NaN.
    fn is_nan(_cx, x: f64) -> bool { x.is_nan() }
    /// Whether it is neither infinite nor NaN.
    fn is_finite(_cx, x: f64) -> bool { x.is_finite() }
    /// 3.14159…
    fn PI(_cx) -> f64 { std::f64::consts::PI }
    /// A random double from 0 to below 1.
    fn random(_cx) -> f64 { fastrand::f64() }
    /// A random integer from `low` to below `high`.
    fn random(_cx, low: i64, high: i64) -> i64 {
        if low >= high {
            fail!("there is no integer from {low} to below {high}");
        }
        fastrand::i64(low..high)
    }

    fn "<<"(_cx, x: i64, bits: i64) -> i64 { x << shift(bits)? }
    fn ">>"(_cx, x: i64, bits: i64) -> i64 { x >> shift(bits)? }
    fn "nearest_single$"(_cx, x: f64) -> f64 { f64::from(x as f32) }
    fn "power$"(_cx, a: i64, b: i64) -> i64 { Arithmetic::Power.on_ints(a, b)? }
    fn "power$"(_cx, a: f64, b: f64) -> f64 { Arithmetic::Power.on_floats(a, b) }
    fn "remainder$"(_cx, a: f64, b: f64) -> f64 { Arithmetic::Remainder.on_floats(a, b) }
}

fn shift(bits: i64) -> Result<i64, &'static str> {
    if (0..64).contains(&bits) { Ok(bits) } else { Err("a shift must be from 0 to 63 bits") }
}

pub fn rounded(number: f64, decimals: i64) -> f64 {
    let scale = 10f64.powi(decimals.unsigned_abs().min(f64::MAX_10_EXP as u64) as i32);
    if decimals < 0 {
        (number / scale).round() * scale
    } else if (number * scale).abs() < EXACT_DOUBLES {
        (number * scale).round() / scale
    } else {
        number
    }
}
