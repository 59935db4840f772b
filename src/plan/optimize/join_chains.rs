//! Finds a script's chains of inner joins, and makes one join of several tables of each that another order would speed up.
//!
//! A join promises no order. But another order of joins meets other pairs on its way, so a chain ends at whatever can fail
//! or has effects, and at any join that has settings of its own.

use indexmap::IndexMap;

use super::join_all::Links;
use super::join_order::{MAX_TABLES, Tree};
use crate::plan::{Estimate, Exchange, Expr, Graph, Input, Join, JoinKind, Node, Operator, Parallelism, Settings};
use crate::value::Type;

/// Estimates are rough, so the script's own order stays unless it seems to cost so many times as much.
const LEAST_GAIN: f64 = 2.0;

/// Below this cost any order is quick, and people look at the results whole.
const LEAST_COST: f64 = 1e5;

#[derive(Default)]
struct Chain {
    tables: Vec<Input>,
    terms: Vec<Expr>,
    /// The nodes between the tables and the last join.
    steps: Vec<usize>,
}

pub fn gather_joins(graph: &mut Graph, settings: &Settings) {
    let has_objects = graph.sources().any(|source| source.guesses_fields() || source.stored_objects().is_some());
    let has_chain = |id: usize| {
        is_plain_join(graph, id) && graph.nodes[id].inputs.iter().any(|input| join_before(graph, input).is_some())
    };
    let ends: Vec<_> = (0..graph.nodes.len()).rev().filter(|id| has_chain(*id)).collect();
    if ends.is_empty() || has_objects {
        return;
    }
    // The job itself reports what is wrong with it.
    let Ok(trial) = graph.typed_on_trial(settings) else { return };
    let estimates = trial.estimates();
    let pairs = trial.nodes.iter().zip(&estimates);
    let typed: Typed =
        pairs.filter_map(|(node, estimate)| Some((node.origin?, Given { ty: &node.gives[0], estimate }))).collect();
    let mut seen = Vec::new();
    for end in ends {
        let mut chain = Chain::default();
        let found = (!seen.contains(&end)).then(|| Finder { graph, typed: &typed }.join(end, &mut chain)).flatten();
        let Some((pair, written)) = found else { continue };
        seen.extend(&chain.steps);
        if (3..=MAX_TABLES).contains(&chain.tables.len()) && gains(&chain, &written, &typed) {
            replace(graph, end, chain, pair);
        }
    }
    graph.tidy();
}

fn is_plain_join(graph: &Graph, id: usize) -> bool {
    let node = &graph.nodes[id];
    let is_plain = matches!(
        node.operator,
        Operator::Join(Join { kind: JoinKind::Inner, hint: None, search: None, matches_null: false, .. })
    );
    // A join of several tables, once it is spelt out, has a parallelism of its own.
    let is_scripts = node.parallelism == Parallelism::OfConsumer;
    let is_keyed = node.inputs.iter().all(|input| input.exchange == Exchange::Hash && input.outlet == 0);
    is_plain
        && is_scripts
        && is_keyed
        && !node.is_stream
        && node.in_loop.is_none()
        && graph.nodes[graph.owner_of(id)].parallelism == Parallelism::Environment
}

/// The join whose pairs one step makes into this input's records, if nothing else reads either.
fn join_before(graph: &Graph, input: &Input) -> Option<usize> {
    let [pairs] = &graph.sole_feeder(input)?.inputs[..] else { return None };
    graph.sole_feeder(pairs).and(Some(pairs.from)).filter(|id| is_plain_join(graph, *id))
}

/// What a node gives.
struct Given<'a> {
    ty: &'a Type,
    estimate: &'a Estimate,
}

type Typed<'a> = IndexMap<usize, Given<'a>>;

struct Finder<'a> {
    graph: &'a Graph,
    typed: &'a Typed<'a>,
}

impl Finder<'_> {
    fn record(&self, id: usize) -> &Type {
        self.typed[&id].ty
    }

    /// The parts of an input's key, unless it can fail or has parts that are no scalars.
    fn key_parts(&self, input: &Input) -> Option<Vec<Expr>> {
        let key = input.key()?;
        let record = self.record(input.from);
        let parts = match Operator::map(key.expr.clone(), "", key.span).projection(record)? {
            Expr::Tuple(parts) => parts,
            whole => vec![whole],
        };
        let is_scalar =
            |ty: Type| ty.members().iter().all(|member| member.children().is_empty() && *member != Type::Any);
        parts.iter().all(|part| part.type_if_total(record).is_some_and(is_scalar)).then_some(parts)
    }

    /// Adds a join to the chain. Returns its pair as an expression over the tuple of the tables' records, and its order.
    fn join(&self, id: usize, chain: &mut Chain) -> Option<(Expr, Tree)> {
        let Node { operator: Operator::Join(join), inputs, span, .. } = &self.graph.nodes[id] else { return None };
        let keys = [self.key_parts(&inputs[0])?, self.key_parts(&inputs[1])?];
        if keys[0].len() != keys[1].len() {
            return None;
        }
        let [(left, left_order), (right, right_order)] = [0, 1].map(|port| self.side(&inputs[port], chain));
        let equalities =
            keys[0].iter().zip(&keys[1]).map(|(a, b)| Expr::compare("=", a.through(&left), b.through(&right), *span));
        chain.terms.extend(equalities);
        let pair = Expr::Tuple(vec![left, right]);
        chain.terms.extend(join.residual.iter().map(|term| term.through(&pair)));
        Some((pair, Tree::Join([left_order, right_order].into())))
    }

    fn side(&self, input: &Input, chain: &mut Chain) -> (Expr, Tree) {
        let mut through_join = || {
            let join = join_before(self.graph, input)?;
            let step = self.graph.nodes[input.from].operator.projection(self.record(join))?;
            step.type_if_total(self.record(join))?;
            let (pair, order) = self.join(join, chain)?;
            chain.steps.extend([join, input.from]);
            Some((step.through(&pair), order))
        };
        through_join().unwrap_or_else(|| {
            let table = chain.tables.len();
            chain.tables.push(Input { port: table, ..Input::new(input.from) });
            (Expr::Record.at(table), Tree::Table(table))
        })
    }
}

fn gains(chain: &Chain, written: &Tree, typed: &Typed) -> bool {
    let tables: Vec<_> = chain.tables.iter().map(|input| typed[&input.from].estimate.clone()).collect();
    let tuple = Type::tuple(chain.tables.iter().map(|input| typed[&input.from].ty.clone()));
    let problem = Links::new(&chain.terms).problem(&tables, &tuple);
    problem.cost(written) > LEAST_COST.max(LEAST_GAIN * problem.cost(&problem.solve()))
}

/// The last join's place goes to a step that makes its pairs, so that its consumer need not change.
fn replace(graph: &mut Graph, end: usize, chain: Chain, pair: Expr) {
    let span = graph.nodes[end].span;
    let join = Node::new(Operator::JoinAll(chain.terms), "", Parallelism::Environment, span);
    graph.nodes.push(Node { inputs: chain.tables, ..join });
    graph.nodes[end].inputs = vec![Input::new(graph.nodes.len() - 1)];
    graph.nodes[end].operator = Operator::project(pair, "fields", span);
    chain.steps.into_iter().for_each(|step| graph.nodes[step].is_removed = true);
}
