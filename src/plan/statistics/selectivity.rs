//! What share of its records a filter keeps.

use indexmap::IndexMap;

use super::values::{self, Record};
use crate::connector::statistics::{Bucket, Guess, Profile};
use crate::plan::{Expr, logic};
use crate::value::Value;

/// For a condition of which nothing is known.
pub const UNKNOWN: Guess = Guess { likely: 1.0 / 3.0, most: 1.0 };
/// For equality with a value of which nothing is known.
const EQUAL: f64 = 0.1;

/// Numbers from one to another, both included.
#[derive(Clone, Copy)]
struct Interval {
    least: f64,
    greatest: f64,
}

impl Interval {
    const ALL: Interval = Interval { least: f64::NEG_INFINITY, greatest: f64::INFINITY };

    fn overlap(self, other: Interval) -> Interval {
        Interval { least: self.least.max(other.least), greatest: self.greatest.min(other.greatest) }
    }

    /// Likely, each bucket's values are spread evenly. At most, all that it may hold lie here.
    fn share(self, buckets: &[Bucket]) -> Guess {
        let mut share = Guess::exactly(0.0);
        for bucket in buckets {
            let common = self.overlap(Interval { least: bucket.least, greatest: bucket.greatest });
            if common.least <= common.greatest {
                let width = bucket.greatest - bucket.least;
                let part = if width > 0.0 { (common.greatest - common.least) / width } else { 1.0 };
                share = share + Guess { likely: part.min(1.0) * bucket.share, most: bucket.share };
            }
        }
        share.at_most(1.0)
    }
}

/// `subject symbol constant`, whichever way round it was written.
struct Comparison<'a> {
    subject: &'a Expr,
    symbol: &'a str,
    constant: &'a Value,
}

impl Comparison<'_> {
    fn of(term: &Expr) -> Option<Comparison<'_>> {
        let Expr::Call(symbol, operands) = term else { return None };
        let mirrored = logic::mirrored(symbol)?;
        match &operands[..] {
            [subject, Expr::Literal(constant)] => Some(Comparison { subject, symbol, constant }),
            [Expr::Literal(constant), subject] => Some(Comparison { subject, symbol: mirrored, constant }),
            _ => None,
        }
    }

    fn interval(&self) -> Option<Interval> {
        let bound = Bucket::place_of(self.constant)?;
        Some(match self.symbol {
            "<" => Interval { greatest: bound.next_down(), ..Interval::ALL },
            "<=" => Interval { greatest: bound, ..Interval::ALL },
            ">" => Interval { least: bound.next_up(), ..Interval::ALL },
            ">=" => Interval { least: bound, ..Interval::ALL },
            _ => return None,
        })
    }
}

/// Likely, the terms are independent. At most, the strictest implies the others.
pub fn of_all(terms: &[Expr], record: Record) -> Guess {
    let mut shares = Vec::new();
    // Two bounds on one column are one condition.
    let mut ranges = IndexMap::<String, (Profile, Interval)>::new();
    for term in terms {
        if let Some(comparison) = Comparison::of(term)
            && let Some(interval) = comparison.interval()
            && let profile = record.profile_of(comparison.subject)
            && !profile.buckets.is_empty()
        {
            let (_, range) = ranges.entry(comparison.subject.to_string()).or_insert((profile, Interval::ALL));
            *range = range.overlap(interval);
        } else {
            shares.push(of_term(term, record));
        }
    }
    shares.extend(ranges.values().map(|(profile, range)| range.share(&profile.buckets)));
    let likely = shares.iter().map(|share| share.likely).product();
    Guess { likely, most: shares.iter().map(|share| share.most).fold(1.0, f64::min) }
}

fn of_term(term: &Expr, record: Record) -> Guess {
    if let Expr::Literal(Value::Bool(true)) = term {
        return Guess::exactly(1.0);
    }
    let of_one = |term: &Expr| of_all(std::slice::from_ref(term), record);
    let opposite = |share: Guess| Guess { likely: 1.0 - share.likely, most: 1.0 };
    if let Some(Comparison { subject, symbol: symbol @ ("==" | "!="), constant }) = Comparison::of(term) {
        let mut share = of_equality(&record.profile_of(subject), constant);
        // A function may have far fewer results than arguments. A remainder has just as many as it seems to.
        if matches!(subject, Expr::Call(name, _) if name != "%") {
            share.likely = share.likely.max(EQUAL);
        }
        return if symbol == "==" { share } else { opposite(share) };
    }
    let (name, operands) = match term {
        Expr::Call(name, operands) => (name, operands),
        Expr::Routine(routine, operands) => (&routine.name, operands),
        _ => return UNKNOWN,
    };
    match (name.as_str(), &operands[..]) {
        ("??", [term, Expr::Literal(Value::Bool(false))]) => of_one(term),
        ("like" | "contains" | "starts_with" | "ends_with" | "matches" | "in", _) => Guess { likely: EQUAL, most: 1.0 },
        ("&&", _) => of_all(operands, record),
        ("||", _) => operands.iter().fold(Guess::exactly(0.0), |any, term| any + of_one(term)).at_most(1.0),
        ("!" | "not", [negated]) => opposite(of_one(negated)),
        _ => UNKNOWN,
    }
}

/// Likely, all values are equally common. At most, this is the commonest.
fn of_equality(profile: &Profile, constant: &Value) -> Guess {
    let mut most = profile.commonest.unwrap_or(1.0);
    if let Some(number) = Bucket::place_of(constant)
        && !profile.buckets.is_empty()
    {
        most = most.min(Interval { least: number, greatest: number }.share(&profile.buckets).most);
    }
    let likely = values::distinct(profile).map_or(EQUAL, |distinct| 1.0 / distinct.likely.max(1.0));
    Guess { likely: likely.min(most), most }
}
