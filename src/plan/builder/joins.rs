//! The operators that pair the records of two inputs.

use super::{Builder, Feeder, Relation};
use crate::error::Result;
use crate::fail;
use crate::function::Function;
use crate::function::compile::{Call, Role};
use crate::plan::{Exchange, Expr, Join, JoinKind, JoinedKey, Key, Operator, Parallelism, Projection, Search, port};

/// Two inputs, each with its key.
pub struct Sides<'a> {
    relations: [&'a Relation; 2],
    keys: [&'a Key; 2],
}

impl<'a> Sides<'a> {
    pub fn new(relations: [&'a Relation; 2], keys: [&'a Key; 2]) -> Sides<'a> {
        Sides { relations, keys }
    }

    /// Both by their keys. A data set that is joined with a stream goes to every subtask instead.
    pub fn feeders(&self) -> Vec<Feeder> {
        let [left, right] = self.relations;
        if left.is_stream == right.is_stream {
            return [left.hashed(port::LEFT, self.keys[0]), right.hashed(port::RIGHT, self.keys[1])].concat();
        }
        let [left_keys, right_keys] = self.keys.map(|key| Some(vec![key.clone()]));
        [left.sent(port::LEFT, left_keys, Exchange::Any), right.sent(port::RIGHT, right_keys, Exchange::Broadcast)]
            .concat()
    }
}

impl Builder<'_> {
    /// Gives pairs, which are to go through [`Self::merge_pairs`] or [`Self::map_pairs`]. A semi or anti join is complete.
    pub fn join(self, sides: &Sides, join: Join) -> Relation {
        match join.kind.is_filter() {
            true => self.add(Operator::Join(join), Parallelism::Environment, sides.feeders()),
            false => self.prepare(Operator::Join(join), sides.feeders()),
        }
    }

    /// As [`Self::join`], of every record with every other.
    pub fn cross(self, left: &Relation, right: &Relation) -> Relation {
        let left = left.sent(port::LEFT, Some(Vec::new()), Exchange::Any);
        let right = right.sent(port::RIGHT, Some(Vec::new()), Exchange::Broadcast);
        self.prepare(Operator::Join(Join::new(JoinKind::Inner, None)), [left, right].concat())
    }

    /// As [`Self::join`], of the pairs for which all `conditions` are true. Without keys, any two records may be a pair.
    pub fn join_on(
        self,
        relations: [&Relation; 2],
        keys: Option<[&Key; 2]>,
        join: Join,
        conditions: Vec<Expr>,
    ) -> Result<Relation> {
        if join.kind == JoinKind::Inner {
            let pairs = match keys {
                Some(keys) => self.join(&Sides::new(relations, keys), join),
                None => self.cross(relations[0], relations[1]),
            };
            let filter = Operator::filter(conditions, self.span);
            return Ok(self.unnamed().add(filter, Parallelism::Environment, pairs.to_port(port::MAIN)));
        }
        if self.is_stream {
            fail!("on a stream, only an inner join takes a condition");
        }
        self.join_by_ids(relations, keys, join, conditions)
    }

    /// Numbers the records, joins them as an inner join would, and then finds those whose numbers are in no pair.
    fn join_by_ids(
        self,
        relations: [&Relation; 2],
        keys: Option<[&Key; 2]>,
        join: Join,
        conditions: Vec<Expr>,
    ) -> Result<Relation> {
        let kind = join.kind;
        let is_kept = |port| kind.preserves(port) || kind.is_filter() && port == port::LEFT;
        let sides = [port::LEFT, port::RIGHT].map(|port| match is_kept(port) {
            true => self.unnamed().index(relations[port]),
            false => self.computed(relations[port], Expr::Tuple(vec![Expr::Tuple(Vec::new()), Expr::Record])),
        });
        let id = self.key(Expr::Record.at(0));
        let record = Expr::Record.at(1);
        let keys = keys.map(|keys| keys.map(|key| Key { expr: key.expr.through(&record), span: key.span }));
        let records = Expr::Tuple([port::LEFT, port::RIGHT].map(|port| Expr::Record.at(port).at(1)).into());
        let inner = Join { kind: JoinKind::Inner, ..join };
        let pairs = self.join_on(
            sides.each_ref(),
            keys.as_ref().map(<[Key; 2]>::each_ref),
            inner,
            conditions.iter().map(|condition| condition.through(&records)).collect(),
        )?;

        let by_partners = |port: usize, kind| {
            let paired = self.computed(&pairs, Expr::Tuple(vec![Expr::Record.at(port).at(0)]));
            let sides = Sides::new([&sides[port], &paired], [&id, &id]);
            self.join(&sides, Join::new(kind, None))
        };
        if kind.is_filter() {
            return Ok(self.computed(&by_partners(port::LEFT, kind), record));
        }
        let mut parts = vec![self.computed(&pairs, records)];
        for port in [port::LEFT, port::RIGHT].into_iter().filter(|port| is_kept(*port)) {
            let mut pair = vec![Expr::NULL; 2];
            pair[port] = record.clone();
            parts.push(self.computed(&by_partners(port, JoinKind::Anti), Expr::Tuple(pair)));
        }
        Ok(self.unnamed().union(&parts.iter().collect::<Vec<_>>()))
    }

    /// As [`Self::join`], of each left record with the last right one whose time is not after its own, or else with null.
    pub fn join_as_of(self, relations: [&Relation; 2], keys: Option<[&Key; 2]>, times: [Key; 2]) -> Relation {
        let no_key = self.key(Expr::Tuple(Vec::new()));
        let sides = Sides::new(relations, keys.unwrap_or([&no_key; 2]));
        let mut feeders = sides.feeders();
        for Feeder { input, .. } in &mut feeders {
            let is_right = input.port == port::RIGHT;
            input.keys.get_or_insert_default().extend([times[input.port].clone(), times[input.port].clone()]);
            // Of records with the same time, the last one counts.
            input.keeps_order = is_right;
            if keys.is_none() {
                input.exchange = if is_right { Exchange::Broadcast } else { Exchange::Any };
            }
        }
        let join = Join { search: Some(Search::Latest), ..Join::new(JoinKind::Left, None) };
        self.prepare(Operator::Join(join), feeders)
    }

    /// Makes one row of each pair of rows.
    pub fn merge_pairs(self, pairs: &Relation, keys: Vec<JoinedKey>) -> Relation {
        self.add(Operator::Project(Projection::Joined(keys), None), Parallelism::Environment, pairs.to_port(port::MAIN))
    }

    pub fn map_pairs(self, pairs: &Relation, closure: Function) -> Relation {
        self.add(
            Operator::Call(Role::Pair, Call::new(closure, true)),
            Parallelism::Environment,
            pairs.to_port(port::MAIN),
        )
    }

    /// Hands each key's records to a function, as two lists.
    pub fn co_group(self, sides: &Sides, closure: Function) -> Relation {
        let group = Operator::Group { orders: vec![Vec::new(); 2], gives_empty: false, limit: None };
        let lists = self.prepare(group, sides.feeders());
        self.add(Operator::Call(Role::FlatMap, Call::new(closure, true)), Parallelism::Environment, lists.feeders)
    }
}
