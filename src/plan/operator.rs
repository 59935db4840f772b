//! What a node does.

use serde::{Deserialize, Serialize};

use super::expr::open;
use super::{Aggregate, Expr, Over, Process, Projection, Slide, Sliding, Timestamps, Window};
use crate::connector::{Sink, Source};
use crate::error::Span;
use crate::function::Function;
use crate::function::compile::{Call, Role};
use crate::value::Type;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Operator {
    Scan(Scan),
    Sink(Sink),
    /// Hands on what its inputs bring, without their keys.
    Pass,
    /// Mostly a user's closure. Its broadcast sets arrive at the side ports.
    Call(Role, Call),
    /// A map whose failing records leave as rejects.
    TryMap(Call),
    /// Typing writes its call, unless it is [`Projection::Computed`].
    Project(Projection, Option<Call>),
    /// Keeps the records for which all of these are true.
    Filter(Vec<Expr>, Call),
    /// It is spelt out in other operators before the plan is typed.
    Aggregate(Aggregate),
    /// Likewise.
    Over(Over),
    Key(Vec<Call>),
    Cast(Type),
    Reduce {
        reducer: Call,
        fold: Fold,
        /// Whether a result is sure to have its group's key.
        keeps_key: bool,
        /// Whether its results are keyed rows, as its input is.
        gives_keys: bool,
    },
    /// Gives each group as a list, or with two ports as a pair of lists.
    Group {
        /// For each port, which of its sort keys descend.
        orders: Vec<Vec<bool>>,
        /// Whether no records at all make one empty group.
        gives_empty: bool,
        /// Set where only so many of each group's first records are used.
        limit: Option<usize>,
    },
    /// Drops records that cannot be among their group's first, as far as that is cheap.
    Contenders {
        descending: Vec<bool>,
        limit: usize,
    },
    /// Gives its keyed rows group after group. Each is sorted by the further keys, of which these descend.
    Arrange {
        descending: Vec<bool>,
    },
    /// Gives `((row number, rank, dense rank), record)` for keyed rows that come so arranged.
    Ranks {
        /// Whether the first key groups.
        is_grouped: bool,
        /// Otherwise only the row number counts.
        finds_peers: bool,
    },
    Slide(Slide),
    Join(Join),
    /// Gives each tuple of one record of each port for which these terms of three-valued logic are true. It is spelt
    /// out as joins of two before the job is planned.
    JoinAll(Vec<Expr>),
    Sort {
        descending: Vec<bool>,
        limit: Option<usize>,
        /// Whether what follows needs the keys.
        is_partial: bool,
    },
    Limit(usize),
    /// Says which subtask each record goes to, by the samples at its side port.
    Ranges {
        descending: Vec<bool>,
        count: usize,
    },
    /// Gives `(subtask, records)`.
    Tally,
    /// Gives `(index, record)`, by the tallies at its side port.
    Index,
    Timestamps(Timestamps),
    NoTimestamps,
    SortByTime,
    Process(Process),
    Window(Window),
    /// Gives `(left, right)` where the right time less the left lies within the bounds.
    IntervalJoin {
        bounds: [i64; 2],
    },
    /// Feeds a loop's step, round by round. Its result is the last round's records, or all rounds'.
    LoopVariable {
        id: usize,
        rounds: usize,
        gives_all: bool,
    },
}

/// Reads a source. Its columns are those that the node's type leaves read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Scan {
    pub source: Source,
    /// What the filters that follow require of its records. It may skip those that cannot pass, and need not.
    pub predicate: Vec<Expr>,
    /// How many records are wanted of each subtask, if not all.
    pub limit: Option<usize>,
    /// Set if its records go to a top-n, and only steps without effects lie between.
    pub ranking: Option<Ranking>,
    /// Whether any subtask may read any part of it, since that changes no more than the order of groups.
    pub is_handed_out: bool,
}

/// The first key of a top-n.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ranking {
    pub column: String,
    pub descends: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fold {
    Whole,
    /// Shrinks what goes into an exchange, as far as that is cheap.
    Partial,
    /// The solution set of a delta iteration, which lasts from round to round.
    Lasting,
    /// Gives the result so far after each record.
    Rolling,
}

impl Fold {
    /// That of a whole data set, or of a stream.
    pub fn of(is_stream: bool) -> Fold {
        if is_stream { Fold::Rolling } else { Fold::Whole }
    }
}

/// Gives `(left, right)` where the inputs' keys are equal, or for a semi or anti join the left record.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Join {
    pub kind: JoinKind,
    /// For an inner join: what else must be true of a pair.
    pub residual: Vec<Expr>,
    /// The port that is held in a table while the other streams past it.
    pub build_port: usize,
    pub build: Build,
    /// The port that the user called tiny.
    pub hint: Option<usize>,
    /// Set where further keys choose among the records of one key.
    pub search: Option<Search>,
    /// Whether a key with a null in it finds its equals.
    pub matches_null: bool,
}

/// The inputs' keys are `(key, low, high)`. A null bound has no partner.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Search {
    /// Each left record takes the last right one whose `low` is not past its own `high`.
    Latest,
    /// For each port: whether its `low` must not be past the other's `high`.
    Overlap([bool; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Build {
    EachRound,
    /// It does not change in its loop.
    Once,
    /// Each round brings the records that replace those of the same key.
    Updated,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

impl Join {
    pub fn new(kind: JoinKind, hint: Option<usize>) -> Join {
        Join {
            kind,
            residual: Vec::new(),
            build_port: 1,
            build: Build::EachRound,
            hint,
            search: None,
            matches_null: false,
        }
    }

    /// Whether the records of `port` are probes, and give nothing unless they have a partner. Only a plain join says so.
    pub fn drops_unmatched(&self, port: usize) -> bool {
        port != self.build_port && !self.kind.preserves(port) && self.kind != JoinKind::Anti && self.search.is_none()
    }
}

impl Search {
    /// The positions of the bounds among the keys.
    pub const LOW: usize = 1;
    pub const HIGH: usize = 2;
}

impl JoinKind {
    /// Whether the records of `port` that match nothing are paired with null.
    pub fn preserves(self, port: usize) -> bool {
        matches!((self, port), (JoinKind::Full, _) | (JoinKind::Left, 0) | (JoinKind::Right, 1))
    }

    pub fn is_filter(self) -> bool {
        matches!(self, JoinKind::Semi | JoinKind::Anti)
    }
}

impl Operator {
    pub fn scan(source: Source) -> Operator {
        Operator::Scan(Scan { source, predicate: Vec::new(), limit: None, ranking: None, is_handed_out: false })
    }

    /// As [`Self::project`], but a user's closure stays a call, which can be given broadcast sets.
    pub fn map(expr: Expr, label: &str, span: Span) -> Operator {
        match expr.as_closure() {
            Some(closure) => Operator::Call(Role::Map, Call::new(closure.clone(), false)),
            None => Operator::project(expr, label, span),
        }
    }

    pub fn project(expr: Expr, label: &str, span: Span) -> Operator {
        let call = Call::new(expr.function(label, span), false);
        Operator::Project(Projection::Computed(expr), Some(call))
    }

    pub fn filter(terms: Vec<Expr>, span: Span) -> Operator {
        let condition = Expr::all(terms.clone());
        Operator::Filter(terms, Call::new(condition.function(&condition.to_string(), span), false))
    }

    /// A filter by terms of three-valued logic. Each keeps its own place for its failures.
    pub fn keeping(terms: &[Expr], span: Span) -> Operator {
        let mut plain = Vec::new();
        let mut placed = Vec::new();
        for term in terms {
            plain.extend(term.holds().split("&&"));
            placed.push(term.holds().placed(term.span()));
        }
        let label = Expr::all(plain.clone()).to_string();
        Operator::Filter(plain, Call::new(Expr::all(placed).function(&label, span), false))
    }

    pub fn reduce(reducer: Call, fold: Fold, keeps_key: bool) -> Operator {
        Operator::Reduce { reducer, fold, keeps_key, gives_keys: fold == Fold::Partial }
    }

    /// Gives each group as a list, sorted by the further keys, of which these descend.
    pub fn group(descending: Vec<bool>) -> Operator {
        Operator::Group { orders: vec![descending], gives_empty: false, limit: None }
    }

    /// Gives all of a subtask's records as one list.
    pub fn whole_partition() -> Operator {
        Operator::Group { orders: vec![Vec::new()], gives_empty: true, limit: None }
    }

    pub fn is_filter(&self) -> bool {
        matches!(self, Operator::Filter(..) | Operator::Call(Role::Filter, _))
    }

    /// What a filter requires of records of this type, unless it has effects or cannot be seen into.
    pub fn terms(&self, input: &Type) -> Option<Vec<Expr>> {
        match self {
            Operator::Filter(terms, call) if !call.function.has_effects() => Some(terms.clone()),
            Operator::Call(Role::Filter, call) => {
                let mut terms = open::terms(&call.function, input)?;
                call.passed_terms.iter().for_each(|position| terms[*position] = Expr::flag(true));
                Some(terms)
            }
            _ => None,
        }
    }

    /// What a map makes of a record of this type, unless it has effects or cannot be seen into.
    pub fn projection(&self, input: &Type) -> Option<Expr> {
        match self {
            Operator::Project(projection, _) => projection.expr(input).ok().filter(|expr| !expr.has_effects()),
            Operator::Call(Role::Map | Role::Pair, call) => open::result(&call.function, input, call.spread),
            _ => None,
        }
    }

    /// The one function that it calls for each record, and how.
    pub fn record_call(&self) -> Option<(Role, &Call)> {
        match self {
            Operator::Call(role, call) => Some((*role, call)),
            Operator::Project(_, call) => Some((Role::Map, call.as_ref()?)),
            Operator::Filter(_, call) => Some((Role::Filter, call)),
            _ => None,
        }
    }

    pub fn source(&self) -> Option<&Source> {
        if let Operator::Scan(scan) = self { Some(&scan.source) } else { None }
    }

    pub fn source_mut(&mut self) -> Option<&mut Source> {
        if let Operator::Scan(scan) = self { Some(&mut scan.source) } else { None }
    }

    /// The port whose records stream through, if the others must be read first.
    pub fn main_port(&self) -> Option<usize> {
        match self {
            Operator::Join(join) => Some(1 - join.build_port),
            Operator::Call(..) | Operator::Ranges { .. } | Operator::Index => Some(0),
            _ => None,
        }
    }

    pub fn is_side_port(&self, port: usize) -> bool {
        self.main_port().is_some_and(|main| main != port)
    }

    pub fn calls(&self) -> Vec<&Call> {
        match self {
            Operator::Call(_, call) | Operator::TryMap(call) | Operator::Filter(_, call) => vec![call],
            Operator::Reduce { reducer, .. } | Operator::Slide(Slide { method: Sliding::Merge(reducer), .. }) => {
                vec![reducer]
            }
            Operator::Project(_, call) => call.iter().collect(),
            Operator::Key(calls) | Operator::Process(Process { calls, .. }) => calls.iter().collect(),
            Operator::Window(window) => window.reducer.iter().collect(),
            _ => Vec::new(),
        }
    }

    pub(super) fn calls_mut(&mut self) -> Vec<&mut Call> {
        match self {
            Operator::Call(_, call) | Operator::TryMap(call) | Operator::Filter(_, call) => vec![call],
            Operator::Reduce { reducer, .. } | Operator::Slide(Slide { method: Sliding::Merge(reducer), .. }) => {
                vec![reducer]
            }
            Operator::Project(_, call) => call.iter_mut().collect(),
            Operator::Key(calls) | Operator::Process(Process { calls, .. }) => calls.iter_mut().collect(),
            Operator::Window(window) => window.reducer.iter_mut().collect(),
            _ => Vec::new(),
        }
    }

    /// Whether it matters that it sees every record, whatever becomes of its output.
    pub fn has_effects(&self) -> bool {
        matches!(self, Operator::Sink(_) | Operator::Call(Role::Consume, _))
            || self.calls().iter().any(|call| call.function.calls_any(&Function::VISIBLE_EFFECTS))
    }
}
