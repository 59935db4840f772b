//! The library's native functions. Each is declared once, on words, and called from generated code and from Rhai.

mod bytes;
mod calendar;
mod class;
mod cleaning;
mod clock;
mod decimal;
mod editing;
mod generic;
mod maths;
mod pattern;
mod pieces;
mod registration;
mod results;
mod runs;
mod sketches;
mod text;
mod time;
mod word;

use std::sync::LazyLock;

use heck::ToLowerCamelCase;

pub use generic::{GENERICS, Generic, interpolate, quantile_number};
pub use pattern::Patterns;
pub(super) use registration::register;
pub use results::Operand;
pub use time::{LastTime, LastZone, time_zone};
pub use word::tag;

use super::context::SUCCESS;
use super::{Context, dialect};
use crate::error::Result;
use crate::value::ops::{as_decimal, as_float};
use crate::value::{DecimalType, Type, Value, words};

/// How generated code calls Rust: arguments go in `io` and results come back in it. Returns a status.
///
/// `io` must hold the declared arguments, [live](crate::value#what-is-trusted), and have room for the result.
pub type Entry = unsafe extern "C" fn(cx: &Context, io: *mut u64, data: *const ()) -> u64;

pub struct Native {
    pub name: &'static str,
    pub params: Vec<(&'static str, Type)>,
    pub result: Type,
    pub help: &'static str,
    pub(super) entry: Entry,
    /// Whether a null argument gives null.
    pub(super) passes_null: bool,
}

static NATIVES: LazyLock<Vec<Native>> = LazyLock::new(|| {
    // Of those that accept some arguments the first is called, and a decimal is to stay exact.
    let passing_null = [
        decimal::natives(),
        maths::natives(),
        time::natives(),
        calendar::natives(),
        bytes::natives(),
        cleaning::natives(),
        editing::natives(),
        clock::natives(),
        sketches::natives(),
    ];
    let of_text = [text::natives(), pattern::natives()];
    let mut all: Vec<_> = passing_null.into_iter().flatten().collect();
    for native in &mut all {
        // A function that text has too treats null as it does for text.
        let has_twin = of_text.iter().flatten().any(|twin| twin.name == native.name);
        native.passes_null = !has_twin && native.name != "to_string";
    }
    all.splice(..0, of_text.into_iter().flatten());
    all
});

pub fn natives() -> &'static [Native] {
    &NATIVES
}

/// Whether `name` is `declared`, or that in Flink's camelCase.
pub fn is_spelling(name: &str, declared: &str) -> bool {
    name == declared || (name.contains(char::is_uppercase) && declared.to_lower_camel_case() == name)
}

/// The names of the functions that users can call.
pub fn names() -> impl Iterator<Item = &'static str> + Clone {
    let all = natives().iter().map(|native| (native.name, native.help));
    all.chain(GENERICS.iter().map(|generic| (generic.name, generic.help)))
        .filter(|(_, help)| !help.is_empty())
        .map(|(name, _)| name)
}

/// Whether users can call a function of this name with so many arguments.
pub fn takes(name: &str, arity: usize) -> bool {
    let is_native = natives().iter().any(|native| native.name == name && native.params.len() == arity);
    names().any(|known| known == name) && (is_native || Generic::find(name, arity).is_some())
}

/// Whether `value.name` calls a library function, for a value of this type.
pub fn is_property(name: &str, ty: &Type) -> bool {
    is_time(ty) && Native::find(name, &[ty]).is_some_and(Native::is_property)
}

/// Declares `natives()`. A function takes the context first, and may use `?`.
macro_rules! declare_natives {
    ($($(#[doc = $help:literal])* fn $name:tt($cx:ident $(, $param:ident: $ty:ty)*) -> $result:ty $body:block)*) => {
        #[allow(clippy::extra_unused_lifetimes, reason = "not every function borrows")]
        pub fn natives<'a>() -> Vec<super::Native> {
            use super::word::{FromWords, ToWords, Typed};
            vec![$({
                #[inline(always)]
                #[allow(clippy::needless_lifetimes, clippy::needless_question_mark, reason = "generated")]
                fn body<'a>($cx: &'a crate::function::Context $(, $param: $ty)*) -> crate::error::Result<$result> {
                    Ok($body)
                }
                #[allow(unused_mut, unused_variables, reason = "not every function has parameters")]
                unsafe extern "C" fn entry(cx: &crate::function::Context, io: *mut u64, _: *const ()) -> u64 {
                    // SAFETY: callers pass the declared arguments, in room enough for the result.
                    cx.guard(|| unsafe {
                        let mut next = io.cast_const();
                        $(let $param = FromWords::take(&mut next);)*
                        body(cx $(, $param)*)?.put(io);
                        Ok(())
                    })
                }
                super::Native {
                    name: stringify!($name).trim_matches('"'),
                    params: vec![$((stringify!($param), <$ty>::ty())),*],
                    result: <$result>::ty(),
                    help: concat!($($help),*).trim(),
                    entry,
                    passes_null: false,
                }
            }),*]
        }
    };
}
use declare_natives;

impl Native {
    /// The function that these arguments call.
    pub(super) fn find(name: &str, arguments: &[&Type]) -> Option<&'static Native> {
        Native::choose(natives().iter().filter(|native| is_spelling(name, native.name)), arguments)
    }

    /// Among functions of one name. One that needs no conversion is preferred.
    fn choose<'a>(namesakes: impl Iterator<Item = &'a Native> + Clone, arguments: &[&Type]) -> Option<&'a Native> {
        let mut accepting = namesakes.filter(|native| native.accepts(arguments));
        let kinds = || arguments.iter().map(|argument| argument.kind());
        let exact = accepting.clone().find(|native| native.param_types().map(Type::kind).eq(kinds()));
        exact.or_else(|| accepting.next())
    }

    fn accepts(&self, arguments: &[&Type]) -> bool {
        let is_accepted =
            |(position, ty): (usize, &&Type)| self.accepted(position).any(|known| known.kind() == ty.kind());
        let is_decimal = |ty: &Type| matches!(ty, Type::Decimal(_));
        self.params.len() == arguments.len()
            && arguments.iter().enumerate().all(is_accepted)
            // Longs count as decimals only beside one.
            && (arguments.iter().copied().any(is_decimal) || !self.param_types().any(is_decimal))
    }

    fn param_types(&self) -> impl Iterator<Item = &Type> {
        self.params.iter().map(|(_, ty)| ty)
    }

    /// Whether the result is also stored in the variable that it was called on.
    pub(super) fn updates_receiver(&self) -> bool {
        dialect::receivers::UPDATING.contains(&self.name)
    }

    /// Whether it has a result for all arguments of its types, so that it may be tried on any record.
    pub(super) fn never_fails(&self) -> bool {
        const TOTAL: &str = "compare$ text$ len like contains starts_with ends_with to_lower to_upper try_int try_float \
            year quarter month iso_week iso_year day day_of_year weekday hour minute second epoch_seconds epoch_millis \
            months floor ceiling is_nan is_finite double$";
        let takes_zone = self.params.iter().any(|(name, _)| *name == "zone");
        !takes_zone && TOTAL.split(' ').any(|name| name == self.name)
    }

    fn is_of_times(&self) -> bool {
        self.param_types().any(is_time)
    }

    /// The parts of times and durations may be read without brackets.
    pub(super) fn is_property(&self) -> bool {
        self.params.len() == 1 && self.is_of_times() && self.result == Type::Int
    }

    /// The type of a parameter, and those that are converted to it.
    fn accepted(&self, position: usize) -> impl Iterator<Item = &Type> {
        static FOR_DOUBLES: [Type; 2] = [Type::Int, Type::Decimal(DecimalType::WIDEST)];
        let (_, declared) = &self.params[position];
        let converted: &[Type] = match declared {
            Type::Float => &FOR_DOUBLES,
            Type::Decimal(_) => &[Type::Int],
            Type::Time(_) => &[Type::DATE],
            Type::Str if position > 0 => &[Type::Char],
            _ => &[],
        };
        std::iter::once(declared).chain(converted).chain(self.passes_null.then_some(&Type::Null))
    }

    pub(super) fn call(&self, cx: &Context, arguments: &[Value]) -> Result<Value> {
        if arguments.contains(&Value::Null) {
            return Ok(Value::Null);
        }
        let mut io = Vec::new();
        for (argument, ty) in arguments.iter().zip(self.param_types()) {
            write_argument(argument, ty, cx, &mut io)?;
        }
        io.resize(io.len().max(self.result.width()), 0);
        // SAFETY: `io` holds the declared arguments, and has room for the result.
        let status = unsafe { (self.entry)(cx, io.as_mut_ptr(), std::ptr::null()) };
        if status != SUCCESS {
            return Err(cx.take_error());
        }
        let result = self.result_of(arguments);
        // SAFETY: it now starts with a result of that type, which points into the arena.
        Ok(unsafe { words::read(&result, &io) })
    }

    /// The result's type, for arguments that it has accepted.
    fn result_of(&self, arguments: &[Value]) -> Type {
        let types: Vec<_> = arguments.iter().map(Type::of).collect();
        let operands = arguments.iter().zip(&types).map(|(argument, ty)| Operand { ty, known: Some(argument) });
        self.result_for(&operands.collect::<Vec<_>>()).expect("the call has checked its scale")
    }
}

/// Appends an argument as a parameter of the type `declared` takes it.
fn write_argument(argument: &Value, declared: &Type, cx: &Context, io: &mut Vec<u64>) -> Result<()> {
    match (declared, argument) {
        (Type::Float, _) if let Some(number) = as_float(argument) => io.push(number.to_bits()),
        (Type::Decimal(_), _) if let Some(number) = as_decimal(argument) => {
            io.extend(number.words());
            io.push(number.scale.into());
        }
        (Type::Str, Value::Char(letter)) => words::write(&Value::Str(letter.to_string()), declared, &cx.arena, io)?,
        _ => words::write(argument, declared, &cx.arena, io)?,
    }
    if is_time(declared) {
        *io.last_mut().expect("just written") |= tag(&Type::of(argument));
    }
    Ok(())
}

/// A time, date or duration.
fn is_time(ty: &Type) -> bool {
    ty.unit().is_some()
}
