//! Estimates of what each node of a typed plan gives, from its sources' statistics.
//!
//! They rest on the textbook's assumptions: values are spread evenly, columns are independent, and the side of a join
//! with fewer keys finds all of them in the other. Real data breaks these, so each number is a [`Guess`], which also
//! says how high it is without them. A choice that costs dearly if the number is too low looks at that one.
//!
//! An estimate is for a node's first outlet, over all of its subtasks, and in a loop for one round.

mod selectivity;
mod values;

use self::values::Record;
use super::optimize::Links;
use super::{Exchange, Expr, Fold, Graph, Input, JoinKind, Key, Node, Operator, Scan};
use crate::connector::statistics::{Domain, Guess, Profile};
use crate::function::compile::Role;
use crate::value::Type;

/// What a pipe or a topic counts as.
const UNKNOWN_ROWS: f64 = 16e6;
/// What `flat_map` makes of one record. That may be a whole table.
const FLATTENED: Guess = Guess { likely: 2.0, most: 1e9 };
/// What becomes of one record in a loop's later rounds.
const LOOPED: Guess = Guess { likely: 1.0, most: 16.0 };
/// Groups per record, where nothing is known of the key.
const GROUPED: Guess = Guess { likely: 0.1, most: 1.0 };

#[derive(Clone)]
pub struct Estimate {
    pub rows: Guess,
    record: Profile,
    /// If its records are groups: how many records a closure makes of them all.
    ungrouped: Option<Guess>,
}

impl Estimate {
    fn new(rows: Guess, record: Profile) -> Estimate {
        Estimate { rows, record, ungrouped: None }
    }

    /// The mean size of a record, without the fields that `ty` leaves unread.
    pub fn record_bytes(&self, ty: &Type) -> f64 {
        values::bytes(ty, &self.record)
    }

    /// Of the tuples of one record of each.
    pub fn of_combinations(tables: &[Estimate]) -> Estimate {
        let rows = tables.iter().fold(Guess::exactly(1.0), |all, table| all * table.rows);
        Estimate::new(rows, Profile::of_fields(tables.iter().map(|table| table.record.clone())))
    }

    /// The values that an expression is likely to draw on, for its records of type `ty`.
    pub fn domain(&self, expr: &Expr, ty: &Type) -> Option<Domain> {
        let profile = Record { ty, profile: &self.record }.profile_of(expr);
        profile.domain.or_else(|| Some(Domain { values: values::distinct(&profile)?.likely, is_unique: false }))
    }

    /// The share of its records for which a term is likely to be true.
    pub fn share(&self, term: &Expr, ty: &Type) -> f64 {
        selectivity::of_all(std::slice::from_ref(term), Record { ty, profile: &self.record }).likely
    }

    /// Some of its records, or some more than once.
    fn resized(&self, rows: Guess) -> Estimate {
        Estimate::new(rows, values::thinned(&self.record, self.rows.likely, rows))
    }

    fn with_record(&self, record: Profile) -> Estimate {
        Estimate::new(self.rows, record)
    }

    fn union(self, other: Estimate) -> Estimate {
        Estimate::new(self.rows + other.rows, values::merged(&self.record, &other.record))
    }

    /// Of keyed rows: their records.
    fn unkeyed(&self) -> Estimate {
        self.with_record(self.record.field(0))
    }

    /// Of keyed rows: how many different keys they have, if that is known.
    fn keys(&self) -> Option<Guess> {
        Some(values::distinct(&self.record.field(1).field(0))?.min(self.rows))
    }

    /// Of keyed rows: the greatest share that may have one key.
    fn commonest_key(&self) -> f64 {
        let Some(sampled) = self.record.field(1).field(0).commonest else { return 1.0 };
        match self.keys() {
            Some(keys) if keys.likely >= values::NEARLY_ALL * self.rows.likely => 1.0 / keys.likely.max(1.0),
            _ => sampled,
        }
    }

    fn groups(&self) -> Guess {
        self.keys().unwrap_or((self.rows * GROUPED).max(self.rows.at_most(1.0)))
    }
}

impl Graph {
    /// One for each node. This looks at the sources, so it is not free.
    pub fn estimates(&self) -> Vec<Estimate> {
        let mut estimates = Vec::new();
        for (id, node) in self.nodes.iter().enumerate() {
            let ports: Vec<_> = (0..node.takes.len()).map(|port| arriving(node, port, &estimates)).collect();
            estimates.push(self.estimate(id, &ports));
        }
        estimates
    }

    fn estimate(&self, id: usize, ports: &[Estimate]) -> Estimate {
        let node = &self.nodes[id];
        let per_subtask = |count: usize| count as f64 * node.subtasks as f64;
        if let Operator::Scan(scan) = &node.operator {
            return scanned(scan, node);
        }
        let input = &ports[0];
        let record = Record { ty: &node.takes[0], profile: &input.record };
        match &node.operator {
            operator if operator.is_filter() => {
                let terms = operator.terms(record.ty);
                input.resized(
                    input.rows * terms.map_or(selectivity::UNKNOWN, |terms| selectivity::of_all(&terms, record)),
                )
            }
            Operator::Call(Role::FlatMap, _) => {
                Estimate::new(input.ungrouped.unwrap_or(input.rows * FLATTENED), Profile::default())
            }
            Operator::Call(..) | Operator::Project(..) => {
                let made = node.operator.projection(record.ty).map(|expr| record.profile_of(&expr));
                input.with_record(made.unwrap_or_default())
            }
            Operator::Key(_) => {
                let key = self.key_from(id).map_or_else(values::constant, |key| record.profile_of(&key.expr));
                input.with_record(Profile::of_fields([input.record.clone(), Profile::of_fields([key])]))
            }
            Operator::Pass if node.inputs[0].keys.is_some() => input.unkeyed(),
            Operator::Limit(count) => input.resized(input.rows.at_most(per_subtask(*count))),
            Operator::Sort { limit, is_partial, .. } => {
                let sorted = if *is_partial { input.clone() } else { input.unkeyed() };
                sorted.resized(input.rows.at_most(limit.map_or(f64::INFINITY, per_subtask)))
            }
            Operator::Reduce { fold: Fold::Partial, .. } => {
                let rows = input.groups() * Guess::exactly(node.subtasks as f64);
                // The keys must come out as many as they go in, known or not.
                let key = Profile { distinct: Some(input.groups()), ..input.record.field(1).field(0) };
                let keyed = Profile::of_fields([input.record.field(0), Profile::of_fields([key])]);
                Estimate::new(rows.min(input.rows), keyed)
            }
            Operator::Reduce { gives_keys: true, .. } => {
                let state = Record { ty: &record.ty.parts()[0], profile: &input.record.field(0) }.reduced(None);
                let key = Record { ty: &record.ty.parts()[1], profile: &input.record.field(1) }.each_once();
                Estimate::new(input.groups(), Profile::of_fields([state, key]))
            }
            Operator::Reduce { fold, keeps_key, .. } => {
                let rows = if *fold == Fold::Rolling { input.rows } else { input.groups() };
                let state = Record { ty: &record.ty.parts()[0], profile: &input.record.field(0) };
                Estimate::new(rows, state.reduced(node.inputs[0].key().filter(|_| *keeps_key)))
            }
            Operator::Group { gives_empty, limit, .. } => grouped(node, ports, *gives_empty, *limit),
            Operator::Ranks { .. } => {
                input.with_record(Profile::of_fields([Profile::default(), input.record.field(0)]))
            }
            Operator::Slide(_) => input.with_record(Profile::of_fields([input.record.field(0)])),
            Operator::Join(join) if join.search == Some(super::Search::Latest) => {
                input.with_record(Profile::of_fields([input.record.field(0), ports[1].record.field(0)]))
            }
            Operator::Join(join) => joined(join.kind, input, &ports[1]),
            Operator::JoinAll(terms) => joined_all(terms, ports, &node.gives[0]),
            Operator::Ranges { .. } => input.with_record(Profile::of_fields([input.record.clone()])),
            Operator::Tally => Estimate::new(Guess::exactly(node.subtasks as f64), Profile::default()),
            Operator::Index => {
                let index = Profile { distinct: Some(input.rows), ..Profile::default() };
                input.with_record(Profile::of_fields([index, input.record.clone()]))
            }
            Operator::Timestamps(_) => input.unkeyed(),
            Operator::LoopVariable { .. } => Estimate::new(input.rows * LOOPED, Profile::default()),
            Operator::TryMap(_) | Operator::Process(_) | Operator::IntervalJoin { .. } => {
                input.with_record(Profile::default())
            }
            Operator::Window(_) => Estimate::new((input.rows * GROUPED).max(input.groups()), Profile::default()),
            _ => input.clone(),
        }
    }

    /// The key that a key node groups by. Only the input that it was made for has it, a few steps on.
    fn key_from(&self, node: usize) -> Option<&Key> {
        let (consumer, input) = self.consumers(node).find(|(consumer, _)| *consumer > node)?;
        if input.keys.is_some() { input.key() } else { self.key_from(consumer) }
    }
}

/// What all of a port's inputs bring, in a loop's first round.
fn arriving(node: &Node, port: usize, estimates: &[Estimate]) -> Estimate {
    let delivered = |input: &Input| {
        let sent = &estimates[input.from];
        if input.exchange == Exchange::Custom { sent.unkeyed() } else { sent.clone() }
    };
    let inputs = node.inputs.iter().filter(|input| input.port == port && !node.closes_loop(input));
    let all = inputs.map(delivered).reduce(Estimate::union);
    all.unwrap_or_else(|| Estimate::new(Guess::exactly(0.0), Profile::default()))
}

fn scanned(scan: &Scan, node: &Node) -> Estimate {
    let whole = match scan.source.statistics(&node.gives[0]) {
        Some(statistics) => {
            Estimate::new(Guess::exactly(statistics.rows), values::with_domains(&statistics.record, statistics.rows))
        }
        None => Estimate::new(Guess::exactly(UNKNOWN_ROWS), Profile::default()),
    };
    match scan.limit {
        Some(limit) => whole.resized(whole.rows.at_most(limit as f64 * node.subtasks as f64)),
        None => whole,
    }
}

/// If it `gives_empty`, each subtask's records are one group.
fn grouped(node: &Node, ports: &[Estimate], gives_empty: bool, limit: Option<usize>) -> Estimate {
    let none = Guess::exactly(0.0);
    let records = ports.iter().fold(none, |all, port| all + port.rows);
    let keys = ports.iter().fold(none, |most, port| most.max(port.groups()));
    let groups = if gives_empty { Guess::exactly(node.subtasks as f64) } else { keys };
    let ungrouped = match limit {
        Some(limit) => records.min(groups * Guess::exactly(limit as f64)),
        None if gives_empty => records,
        // Most closures sum a group up, and some give all of it.
        None => Guess { likely: groups.likely, most: records.most },
    };
    let list = |(port, keyed): (&Estimate, &Type)| {
        let all_bytes = port.rows.likely * port.unkeyed().record_bytes(&keyed.parts()[0]);
        Profile { content_bytes: Some(all_bytes / groups.likely.max(1.0)), ..Profile::default() }
    };
    let mut lists: Vec<_> = ports.iter().zip(&node.takes).map(list).collect();
    let record = if lists.len() == 1 { lists.remove(0) } else { Profile::of_fields(lists) };
    Estimate { rows: groups, record, ungrouped: Some(ungrouped) }
}

fn joined_all(terms: &[Expr], tables: &[Estimate], ty: &Type) -> Estimate {
    let combinations = Estimate::of_combinations(tables);
    let likely = Links::new(terms).problem(tables, ty).whole_size();
    let rows = Guess { likely, most: combinations.rows.most.max(likely) };
    Estimate::new(rows, Profile::of_fields(tables.iter().map(|table| table.resized(rows).record)))
}

fn joined(kind: JoinKind, left: &Estimate, right: &Estimate) -> Estimate {
    /// An anti join is seldom written to find nothing.
    const LEAST_UNMATCHED: f64 = 0.1;
    // A key of which nothing is known is taken to be the smaller side's own, to which the other refers.
    let unique = left.rows.likely.min(right.rows.likely);
    let [left_keys, right_keys] = [left, right].map(|side| side.keys().map_or(unique, |keys| keys.likely).max(1.0));
    // Likely, all keys are equally common. At most, each record meets those of the other side's commonest.
    let likely = 1.0 / left_keys.max(right_keys);
    let most = left.commonest_key().min(right.commonest_key()).max(likely);
    let pairs = left.rows * right.rows * Guess { likely, most };
    let matched = (right_keys / left_keys).min(1.0);
    let rows = match kind {
        JoinKind::Inner => pairs,
        JoinKind::Left => pairs.max(left.rows),
        JoinKind::Right => pairs.max(right.rows),
        JoinKind::Full => Guess { most: (pairs + left.rows + right.rows).most, ..pairs.max(left.rows).max(right.rows) },
        JoinKind::Semi => left.rows * Guess { likely: matched, most: 1.0 },
        JoinKind::Anti => left.rows * Guess { likely: (1.0 - matched).max(LEAST_UNMATCHED), most: 1.0 },
    };
    let [left, right] = [left, right].map(|side| side.unkeyed().resized(rows).record);
    Estimate::new(rows, if kind.is_filter() { left } else { Profile::of_fields([left, right]) })
}
