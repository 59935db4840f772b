//! Spells each inner join of several tables out as joins of two, in the order that [`join_order`](super::join_order) finds.

use indexmap::IndexMap;

use super::join_order::{Class, Problem, Tables, Tree};
use crate::connector::statistics::Domain;
use crate::plan::builder::JoinTerms;
use crate::plan::{
    Estimate, Exchange, Expr, Field, Graph, Input, JoinKind, Key, Node, Operator, Parallelism, Settings,
};
use crate::value::Type;

/// A join's terms, over the tuple of its tables' records.
pub struct Links {
    /// In each, all are equal, and each reads one table.
    classes: Vec<Vec<Member>>,
    others: Vec<(Tables, Expr)>,
}

#[derive(PartialEq)]
struct Member {
    table: usize,
    expr: Expr,
}

fn tables_of(expr: &Expr) -> Tables {
    let bit = |field: &Field| if let Field::Position(table) = field { 1 << table } else { 0 };
    expr.columns_read().unwrap_or_default().into_iter().fold(0, |all, field| all | bit(field))
}

/// Among how many values equal columns find each other.
///
/// A column that refers to a key may use few of its values, as sales do a calendar's. Columns that all seem unique may be keys
/// that cover each other, or one may refer to the other with values of which only the range is known.
fn shared_values(domains: &[Domain]) -> Option<f64> {
    let referring = domains.iter().filter(|domain| !domain.is_unique).map(|domain| domain.values).reduce(f64::max);
    let all = domains.iter().map(|domain| domain.values);
    referring.or_else(|| Some((all.clone().reduce(f64::min)? * all.reduce(f64::max)?).sqrt()))
}

impl Member {
    fn of(expr: &Expr) -> Option<Member> {
        let tables = tables_of(expr);
        (tables.is_power_of_two() && !expr.has_effects())
            .then(|| Member { table: tables.ilog2() as usize, expr: expr.clone() })
    }
}

impl Links {
    pub fn new(terms: &[Expr]) -> Links {
        let mut links = Links { classes: Vec::new(), others: Vec::new() };
        for term in terms {
            let sides = term.as_equality().filter(|equality| !equality.matches_null).map(|equality| equality.sides);
            match sides.map(|sides| sides.map(Member::of)) {
                Some([Some(a), Some(b)]) if a.table != b.table => links.equate([a, b]),
                _ => links.others.push((tables_of(term), term.clone())),
            }
        }
        links
    }

    fn equate(&mut self, pair: [Member; 2]) {
        let touched = self.classes.extract_if(.., |class| pair.iter().any(|member| class.contains(member)));
        let mut merged: Vec<_> = touched.flatten().collect();
        for member in pair {
            if !merged.contains(&member) {
                merged.push(member);
            }
        }
        self.classes.push(merged);
    }

    /// `ty` is that of the tuple of the `tables`' records.
    pub fn problem(&self, tables: &[Estimate], ty: &Type) -> Problem {
        let tuple = Estimate::of_combinations(tables);
        let rows: Vec<_> = tables.iter().map(|table| table.rows.likely).collect();
        let class = |members: &Vec<Member>| {
            let tables = members.iter().fold(0, |all, member| all | 1 << member.table);
            // A key of which nothing is known is taken to be the smallest table's own, to which the others refer.
            let fewest_rows = members.iter().map(|member| rows[member.table]).fold(f64::INFINITY, f64::min);
            let domains: Vec<_> = members.iter().filter_map(|member| tuple.domain(&member.expr, ty)).collect();
            Class { tables, values: shared_values(&domains).unwrap_or(fewest_rows).max(1.0) }
        };
        let share =
            |(linked, term): &(Tables, Expr)| match term.as_equality().map(|equality| equality.sides.map(Member::of)) {
                Some([Some(a), Some(b)]) => {
                    (*linked, 1.0 / rows[a.table].min(rows[b.table]).max(1.0).powf(self.weight(*linked)))
                }
                _ => (*linked, tuple.share(&term.holds(), ty).max(f64::MIN_POSITIVE)),
            };
        let classes = self.classes.iter().map(class).collect();
        let terms = self.others.iter().map(share).collect();
        Problem::new(rows, classes, terms)
    }

    /// Equalities that match null make one key together, so each has only its part of the effect.
    fn weight(&self, tables: Tables) -> f64 {
        let alike = self.others.iter().filter(|(own, term)| *own == tables && term.as_equality().is_some());
        1.0 / alike.count() as f64
    }

    /// The terms that are due when these two sides are joined.
    fn between(&self, sides: [Tables; 2]) -> Vec<Expr> {
        let is_open = |side: Tables| side.is_power_of_two();
        let mut terms = Vec::new();
        for class in &self.classes {
            let [left, right] =
                sides.map(|side| class.iter().filter(|member| side >> member.table & 1 == 1).collect::<Vec<_>>());
            let Some(first_left) = left.first() else { continue };
            let Some(first_right) = right.first() else { continue };
            let equal = |a: &Member, b: &Member| Expr::compare("=", a.expr.clone(), b.expr.clone(), a.expr.span());
            terms.push(equal(first_left, first_right));
            // Members of one table have not been compared with each other, unless they have met another table's.
            for (own, other) in [(&left, first_right), (&right, first_left)] {
                if own.iter().all(|member| member.table == own[0].table) {
                    terms.extend(own[1..].iter().map(|member| equal(member, other)));
                }
            }
        }
        let both = sides[0] | sides[1];
        let is_done = |needed: Tables| sides.iter().any(|side| !is_open(*side) && needed & !side == 0);
        let due = self.others.iter().filter(|(needed, _)| needed & !both == 0 && !is_done(*needed));
        terms.extend(due.map(|(_, term)| term.clone()));
        terms
    }
}

pub fn order_joins(graph: &mut Graph, settings: &Settings) {
    let is_join = |id: &usize| matches!(graph.nodes[*id].operator, Operator::JoinAll(_));
    let joins: Vec<_> = (0..graph.nodes.len()).filter(is_join).collect();
    if joins.is_empty() {
        return;
    }
    let has_choice = settings.optimizes && joins.iter().any(|id| graph.nodes[*id].inputs.len() > 2);
    let mut trees = if has_choice { best_trees(graph, settings) } else { IndexMap::new() };
    for id in joins {
        let node = graph.nodes[id].clone();
        let Operator::JoinAll(terms) = &node.operator else { continue };
        let tree = trees.swap_remove(&id).unwrap_or_else(|| Tree::as_written(node.inputs.len()));
        let whole = Expansion { graph, node: &node, links: Links::new(terms) }.joined(&tree);
        let records = (0..node.inputs.len()).map(|table| whole.places[&table].clone());
        let tuple = Operator::project(Expr::Tuple(records.collect()), "fields", node.span);
        graph.nodes[id] = Node { inputs: vec![whole.input], ..Node::new(tuple, "", Parallelism::OfInput, node.span) };
    }
    graph.tidy();
}

fn best_trees(graph: &Graph, settings: &Settings) -> IndexMap<usize, Tree> {
    // The job itself reports what is wrong with it.
    let Ok(typed) = graph.typed_on_trial(settings) else { return IndexMap::new() };
    let estimates = typed.estimates();
    let tree = |node: &Node| {
        let Operator::JoinAll(terms) = &node.operator else { return None };
        let tables: Vec<_> = node.inputs.iter().map(|input| estimates[input.from].clone()).collect();
        let problem = Links::new(terms).problem(&tables, &node.gives[0]);
        Some((node.origin?, problem.solve()))
    };
    typed.nodes.iter().filter_map(tree).collect()
}

struct Expansion<'a> {
    graph: &'a mut Graph,
    node: &'a Node,
    links: Links,
}

/// The records of some tables, joined.
struct Joined {
    input: Input,
    /// Where each table's record lies in them.
    places: IndexMap<usize, Expr>,
}

impl Joined {
    fn tables(&self) -> Tables {
        self.places.keys().fold(0, |all, table| all | 1 << table)
    }
}

impl Expansion<'_> {
    fn joined(&mut self, tree: &Tree) -> Joined {
        let sides = match tree {
            Tree::Table(table) => {
                return Joined { input: self.node.inputs[*table].clone(), places: [(*table, Expr::Record)].into() };
            }
            Tree::Join(halves) => halves.each_ref().map(|half| self.joined(half)),
        };
        let mut places = IndexMap::new();
        for (port, side) in sides.iter().enumerate() {
            let half = Expr::Record.at(port);
            places.extend(side.places.iter().map(|(table, place)| (*table, place.through(&half))));
        }
        let place_of = |part: &Expr| match part.as_column()? {
            Field::Position(table) => places.get(&(*table as usize)).cloned(),
            Field::Name(_) => None,
        };
        let terms = self.links.between(sides.each_ref().map(Joined::tables));
        let terms = JoinTerms::new(terms.iter().map(|term| term.replaced(&place_of)).collect());
        let inputs = sides.into_iter().enumerate().map(|(port, side)| self.keyed(side.input, port, &terms)).collect();
        let join = Operator::Join(terms.join(JoinKind::Inner));
        let mut input = self.add(Node { operator: join, inputs, name: String::new(), ..self.node.clone() });
        if !terms.rest.is_empty() {
            let filter = Operator::keeping(&terms.rest, self.node.span);
            input = self
                .add(Node { inputs: vec![input], ..Node::new(filter, "filter", Parallelism::OfInput, self.node.span) });
        }
        Joined { input, places }
    }

    fn keyed(&self, input: Input, port: usize, terms: &JoinTerms) -> Input {
        let key = terms.keys.as_ref().map(|keys| Key { expr: keys[port].clone(), span: self.node.span });
        let exchange = match key {
            Some(_) => Exchange::Hash,
            None => [Exchange::Any, Exchange::Broadcast][port].clone(),
        };
        Input { port, keys: Some(key.into_iter().collect()), exchange, ..input }
    }

    fn add(&mut self, node: Node) -> Input {
        self.graph.nodes.push(node);
        Input::new(self.graph.nodes.len() - 1)
    }
}
