//! Finds a cheap order for inner joins, from the tables' sizes and what links them. It knows nothing of graphs.
//!
//! Of a few tables it tries every order. Of more, it first joins the pairs with the smallest results.

/// A set of tables, with a bit for each.
pub type Tables = u128;

pub const MAX_TABLES: usize = Tables::BITS as usize;

/// Trying every order takes three to the power of this many steps.
const MAX_SEARCHED: usize = 11;

/// What a join costs for each record of its table and each probe, where each result costs 1.
const BUILD_COST: f64 = 2.0;
const PROBE_COST: f64 = 0.25;

/// Estimates run low, which makes a cross join of tables that seem tiny a bad bet.
const CROSS_PENALTY: f64 = 1e3;

pub enum Tree {
    Table(usize),
    Join(Box<[Tree; 2]>),
}

impl Tree {
    fn tables(&self) -> Tables {
        match self {
            Tree::Table(table) => 1 << table,
            Tree::Join(halves) => halves[0].tables() | halves[1].tables(),
        }
    }

    /// Each table joined to those before it.
    pub fn as_written(count: usize) -> Tree {
        (1..count).fold(Tree::Table(0), |before, next| Tree::Join(Box::new([before, Tree::Table(next)])))
    }
}

/// Columns that are all equal.
pub struct Class {
    pub tables: Tables,
    /// Two of them are equal in one of so many pairs.
    pub values: f64,
}

pub struct Problem {
    rows: Vec<f64>,
    classes: Vec<Class>,
    /// For each other term: its tables, and the share of their pairs that it keeps.
    terms: Vec<(Tables, f64)>,
}

/// Tables that have been joined.
struct Part {
    tables: Tables,
    tree: Tree,
}

fn join_cost(result: f64, [a, b]: [f64; 2]) -> f64 {
    result + BUILD_COST * a.min(b) + PROBE_COST * a.max(b)
}

fn has(tables: Tables, table: usize) -> bool {
    tables >> table & 1 == 1
}

impl Problem {
    pub fn new(rows: Vec<f64>, classes: Vec<Class>, terms: Vec<(Tables, f64)>) -> Problem {
        let mut problem = Problem { rows, classes, terms };
        problem.correct_composite_keys();
        problem
    }

    pub fn solve(&self) -> Tree {
        let part = |table: usize| Part { tables: 1 << table, tree: Tree::Table(table) };
        let mut parts: Vec<_> = (0..self.rows.len()).map(part).collect();
        while parts.len() > MAX_SEARCHED {
            let [first, second] = self.best_pair(&parts);
            let [second, first] = [second, first].map(|position| parts.remove(position));
            parts.push(Part {
                tables: first.tables | second.tables,
                tree: Tree::Join([first.tree, second.tree].into()),
            });
        }
        self.search(parts)
    }

    /// How many rows the join of all has.
    pub fn whole_size(&self) -> f64 {
        self.size(Tables::MAX)
    }

    pub fn cost(&self, tree: &Tree) -> f64 {
        let Tree::Join(halves) = tree else { return 0.0 };
        let own = join_cost(self.size(tree.tables()), halves.each_ref().map(|half| self.size(half.tables())));
        own + halves.iter().map(|half| self.cost(half)).sum::<f64>()
    }

    /// The parts of one key are not independent: together they have no more values than the smaller table has rows.
    fn correct_composite_keys(&mut self) {
        for table in 0..self.rows.len() {
            let corrections = (0..table).filter_map(|other| {
                let both: Tables = 1 << table | 1 << other;
                let shared = self.classes.iter().filter(|class| both & !class.tables == 0).map(|class| class.values);
                let product: f64 = shared.clone().product();
                let together = shared.fold(self.rows[table].min(self.rows[other]), f64::max);
                (product > together).then_some((both, product / together))
            });
            let greatest = corrections.max_by(|(_, a), (_, b)| a.total_cmp(b));
            self.terms.extend(greatest);
        }
    }

    /// How many rows the join of these tables has. It is reckoned in logarithms, since the product of sizes may be huge.
    fn size(&self, tables: Tables) -> f64 {
        let own_rows = self.rows.iter().enumerate().filter(|(table, _)| has(tables, *table));
        let mut size: f64 = own_rows.map(|(_, rows)| rows.max(1.0).ln()).sum();
        for class in &self.classes {
            let equalities = (class.tables & tables).count_ones().saturating_sub(1);
            size -= f64::from(equalities) * class.values.ln();
        }
        let own_terms = self.terms.iter().filter(|(needed, _)| needed & !tables == 0);
        size += own_terms.map(|(_, share)| share.ln()).sum::<f64>();
        size.exp().clamp(1.0, 1e100)
    }

    /// The tables that a class or a term links with any of these.
    fn neighbours(&self, tables: Tables) -> Tables {
        let of_classes = self.classes.iter().map(|class| class.tables);
        let links = of_classes.chain(self.terms.iter().map(|(linked, _)| *linked));
        links.filter(|linked| linked & tables != 0).fold(0, |all, linked| all | linked)
    }

    /// The positions, in ascending order, of the linked parts whose join is smallest.
    fn best_pair(&self, parts: &[Part]) -> [usize; 2] {
        let linked = (0..parts.len()).flat_map(|second| {
            let neighbours = self.neighbours(parts[second].tables);
            (0..second).filter(move |first| parts[*first].tables & neighbours != 0).map(move |first| [first, second])
        });
        let sized = linked.map(|pair| (self.size(parts[pair[0]].tables | parts[pair[1]].tables), pair));
        sized.min_by(|(a, _), (b, _)| a.total_cmp(b)).map_or([0, 1], |(_, pair)| pair)
    }

    /// Dynamic programming over the subsets of `parts`, each of which is a number with a bit for each part.
    fn search(&self, parts: Vec<Part>) -> Tree {
        let tables_of = |subset: usize| {
            let members = parts.iter().enumerate().filter(|(position, _)| subset >> position & 1 == 1);
            members.fold(0, |all, (_, part)| all | part.tables)
        };
        let tables: Vec<_> = (0..1 << parts.len()).map(tables_of).collect();
        let sizes: Vec<_> = tables.iter().map(|tables| self.size(*tables)).collect();
        let neighbours: Vec<_> = tables.iter().map(|tables| self.neighbours(*tables)).collect();
        let mut costs = vec![0.0; tables.len()];
        let mut best_halves = vec![0; tables.len()];
        for subset in (1..tables.len()).filter(|subset| !subset.is_power_of_two()) {
            let halves = std::iter::successors(Some(subset), |half| Some((half - 1) & subset).filter(|next| *next > 0));
            let costed = halves.skip(1).filter(|half| *half < subset - half).map(|half| {
                let other = subset - half;
                let own = join_cost(sizes[subset], [sizes[half], sizes[other]]);
                let penalty = if neighbours[half] & tables[other] == 0 { CROSS_PENALTY } else { 1.0 };
                (costs[half] + costs[other] + penalty * own, half)
            });
            (costs[subset], best_halves[subset]) = costed.min_by(|(a, _), (b, _)| a.total_cmp(b)).expect("it has two");
        }
        let mut trees: Vec<_> = parts.into_iter().map(|part| Some(part.tree)).collect();
        assemble(tables.len() - 1, &best_halves, &mut trees)
    }
}

fn assemble(subset: usize, best_halves: &[usize], trees: &mut [Option<Tree>]) -> Tree {
    if subset.is_power_of_two() {
        return trees[subset.ilog2() as usize].take().expect("each part is joined once");
    }
    let half = best_halves[subset];
    Tree::Join([half, subset - half].map(|half| assemble(half, best_halves, trees)).into())
}
