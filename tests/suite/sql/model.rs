//! Random queries, each made as a text and as a function that runs it in the plainest way, a row at a time.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use millrace::value::Value;

use crate::support::{Embedded, for_seeds, pick};

type Cell = Option<i64>;
type Row = Vec<Cell>;

/// The columns that can be seen, by name.
type Seen = BTreeMap<String, Cell>;

#[derive(Clone)]
struct Made<T> {
    text: String,
    run: Rc<dyn Fn(&Seen) -> T>,
}

fn made<T>(text: String, run: impl Fn(&Seen) -> T + 'static) -> Made<T> {
    Made { text, run: Rc::new(run) }
}

type Number = Made<Cell>;
type Truth = Made<Option<bool>>;
type Rows = Made<Vec<Row>>;

/// What stands after `FROM`, and the names of its columns.
struct Tables {
    rows: Rows,
    names: Vec<String>,
}

fn seeing(outer: &Seen, names: &[String], row: &[Cell]) -> Seen {
    outer.clone().into_iter().chain(names.iter().cloned().zip(row.iter().copied())).collect()
}

fn compare(symbol: &str, a: Cell, b: Cell) -> Option<bool> {
    let order = a?.cmp(&b?);
    Some(symbol.contains(['<', '=', '>'][(order as i8 + 1) as usize]))
}

fn any(outcomes: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    outcomes.into_iter().max_by_key(|outcome| outcome.map_or(1, |holds| 2 * i8::from(holds))).unwrap_or(Some(false))
}

fn not(outcome: Option<bool>) -> Option<bool> {
    outcome.map(|holds| !holds)
}

fn nulls_last(a: &Row, b: &Row) -> Ordering {
    let key = |row: &Row| row.iter().map(|cell| (cell.is_none(), *cell)).collect::<Vec<_>>();
    key(a).cmp(&key(b))
}

fn distinct(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort();
    rows.dedup();
    rows
}

fn list(texts: impl IntoIterator<Item = String>) -> String {
    texts.into_iter().collect::<Vec<_>>().join(", ")
}

fn aggregate(function: &str, cells: impl Iterator<Item = Cell>) -> Cell {
    let mut values: Vec<_> = cells.flatten().collect();
    values.sort_unstable();
    if function.contains("DISTINCT") {
        values.dedup();
    }
    match &function[..3] {
        "cou" => Some(values.len() as i64),
        "sum" => values.into_iter().reduce(|a, b| a + b),
        "min" => values.first().copied(),
        _ => values.last().copied(),
    }
}

const AGGREGATES: [&str; 6] = ["count(", "sum(", "min(", "max(", "count(DISTINCT ", "sum(DISTINCT "];
const COMPARISONS: [&str; 8] = ["=", "=", "=", "<>", "<", "<=", ">", ">="];

struct Maker<'a> {
    rng: &'a mut Rng,
    /// Each by its name, with two columns.
    tables: Vec<(String, Rows)>,
    names: usize,
}

impl Maker<'_> {
    fn names(&mut self, count: usize) -> Vec<String> {
        self.names += count;
        (self.names - count..self.names).map(|number| format!("c{number}")).collect()
    }

    fn column(&mut self, visible: &[String]) -> Number {
        if visible.is_empty() || self.rng.u8(..6) == 0 {
            let cell = Some(self.rng.i64(0..4)).filter(|_| self.rng.u8(..8) > 0);
            return made(cell.map_or("NULL".into(), |number| number.to_string()), move |_| cell);
        }
        // The nearest query's columns are last, and likeliest.
        let name = visible[self.rng.usize(..visible.len()).max(self.rng.usize(..visible.len()))].clone();
        made(name.clone(), move |seen| seen[&name])
    }

    fn number(&mut self, visible: &[String], depth: usize) -> Number {
        let [a, b] = [(); 2].map(|()| self.column(visible));
        match self.rng.u8(..if depth == 0 { 7 } else { 10 }) {
            0 => made(format!("({} + {})", a.text, b.text), move |seen| Some((a.run)(seen)? + (b.run)(seen)?)),
            1 => made(format!("coalesce({}, {})", a.text, b.text), move |seen| (a.run)(seen).or((b.run)(seen))),
            7 => {
                let test = self.truth(visible, depth - 1);
                let text = format!("CASE WHEN {0} THEN {1} WHEN NOT {0} THEN {2} END", test.text, a.text, b.text);
                made(text, move |seen| if (test.run)(seen)? { (a.run)(seen) } else { (b.run)(seen) })
            }
            8 => {
                let rows = self.grouped(visible, 0, 1, depth - 1);
                made(format!("({})", rows.text), move |seen| (rows.run)(seen)[0][0])
            }
            9 => {
                let rows = self.query(visible, 1, depth - 1);
                let text = format!("(({}) ORDER BY 1 LIMIT 1)", rows.text);
                made(text, move |seen| (rows.run)(seen).into_iter().min_by(nulls_last)?[0])
            }
            _ => a,
        }
    }

    fn truth(&mut self, visible: &[String], depth: usize) -> Truth {
        let [a, b] = [(); 2].map(|()| self.number(visible, depth / 2));
        let symbol = pick(self.rng, &COMPARISONS);
        match self.rng.u8(..if depth == 0 { 8 } else { 14 }) {
            0 => made(format!("({} IS NOT DISTINCT FROM {})", a.text, b.text), move |seen| {
                Some((a.run)(seen) == (b.run)(seen))
            }),
            1 => made(format!("({} IS NOT NULL)", a.text), move |seen| Some((a.run)(seen).is_some())),
            2 | 3 | 8 => {
                let [p, q] = [(); 2].map(|()| self.truth(visible, depth.saturating_sub(1)));
                match self.rng.u8(..4) {
                    0 => made(format!("(NOT {})", p.text), move |seen| not((p.run)(seen))),
                    1 => made(format!("({} OR {})", p.text, q.text), move |seen| any([(p.run)(seen), (q.run)(seen)])),
                    _ => made(format!("({} AND {})", p.text, q.text), move |seen| {
                        not(any([&p, &q].map(|own| not((own.run)(seen)))))
                    }),
                }
            }
            9..14 => {
                let test = self.on_subquery(visible, [a, b], symbol, depth - 1);
                if self.rng.bool() {
                    test
                } else {
                    made(format!("(NOT {})", test.text), move |seen| not((test.run)(seen)))
                }
            }
            _ => made(format!("({} {symbol} {})", a.text, b.text), move |seen| {
                compare(symbol, (a.run)(seen), (b.run)(seen))
            }),
        }
    }

    fn on_subquery(&mut self, visible: &[String], [a, b]: [Number; 2], symbol: &'static str, depth: usize) -> Truth {
        let form = self.rng.u8(..5);
        let rows = self.query(visible, if form == 0 { 2 } else { 1 }, depth);
        let text = match form {
            0 => format!("(({}, {}) IN ({}))", a.text, b.text, rows.text),
            1 => format!("({} {symbol} ANY (SELECT * FROM ({})))", a.text, rows.text),
            2 => format!("({} {symbol} ALL (SELECT * FROM ({})))", a.text, rows.text),
            _ => format!("EXISTS (SELECT * FROM ({}))", rows.text),
        };
        made(text, move |seen| {
            let [a, b] = [&a, &b].map(|own| (own.run)(seen));
            let rows = (rows.run)(seen).into_iter();
            match form {
                0 => any(rows.map(|row| not(any([compare("<>", a, row[0]), compare("<>", b, row[1])])))),
                1 => any(rows.map(|row| compare(symbol, a, row[0]))),
                2 => not(any(rows.map(|row| not(compare(symbol, a, row[0]))))),
                _ => Some(rows.len() > 0),
            }
        })
    }

    fn table(&mut self, outer: &[String], depth: usize) -> Tables {
        let mut rows = pick(self.rng, &self.tables).1;
        if depth > 0 && self.rng.u8(..3) == 0 {
            rows = self.query(outer, 2, depth - 1);
            rows.text = format!("({})", rows.text);
        }
        let names = self.names(2);
        rows.text += &format!(" AS of_{}({})", names[0], list(names.clone()));
        Tables { rows, names }
    }

    fn join(&mut self, left: Tables, outer: &[String], depth: usize) -> Tables {
        let kind = pick(self.rng, &["INNER", "INNER", "INNER", "LEFT", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"]);
        let keeps_right = ["RIGHT", "FULL"].contains(&kind);
        let lateral = if keeps_right { outer.to_vec() } else { [outer, &left.names].concat() };
        let right = self.table(&lateral, depth);
        let both = [left.names.clone(), right.names.clone()].concat();
        let rest = self.truth(&[outer, &both].concat(), if kind == "FULL" { 0 } else { depth / 2 });
        let keys = [&left.names, &right.names].map(|names| pick(self.rng, names));
        let [has_key, has_rest] = pick(self.rng, &[[true, false], [true, true], [false, true]]);
        let terms = [has_key.then(|| keys.join(" = ")), has_rest.then(|| rest.text.clone())];
        let text = format!(
            "{} {kind} JOIN {} ON {}",
            left.rows.text,
            right.rows.text,
            Vec::from_iter(terms.into_iter().flatten()).join(" AND ")
        );
        let names = if ["SEMI", "ANTI"].contains(&kind) { left.names.clone() } else { both.clone() };
        let run = move |seen: &Seen| {
            let is_pair = |pair: &Row| {
                let seen = seeing(seen, &both, pair);
                (!has_key || compare("=", seen[&keys[0]], seen[&keys[1]]) == Some(true))
                    && (!has_rest || (rest.run)(&seen) == Some(true))
            };
            let lefts = (left.rows.run)(seen);
            let mut joined = Vec::new();
            for own in &lefts {
                let rights = (right.rows.run)(&seeing(seen, &left.names, own));
                let pairs: Vec<_> = rights.iter().map(|other| [&own[..], other].concat()).filter(is_pair).collect();
                match (kind, pairs.is_empty()) {
                    ("SEMI", false) | ("ANTI", true) => joined.push(own.clone()),
                    ("LEFT" | "FULL", true) => joined.push([&own[..], &[None, None]].concat()),
                    _ => joined.extend(pairs.into_iter().filter(|_| kind != "ANTI")),
                }
            }
            let rights = if keeps_right { (right.rows.run)(seen) } else { Vec::new() };
            let lone = rights.iter().filter(|other| !lefts.iter().any(|own| is_pair(&[&own[..], other].concat())));
            joined.extend(lone.map(|other| [&vec![None; left.names.len()][..], other].concat()));
            joined
        };
        Tables { rows: made(text, run), names }
    }

    /// `FROM … WHERE …`, as what each row that passes sees. Returns the names of its own columns too.
    fn source(&mut self, outer: &[String], depth: usize) -> (Made<Vec<Seen>>, Vec<String>) {
        let mut from = self.table(outer, depth);
        for _ in 0..pick(self.rng, &[0, 0, 1, 1, 2]).min(depth + 1) {
            from = self.join(from, outer, depth);
        }
        let Tables { rows, names } = from;
        let test = if self.rng.u8(..4) == 0 {
            made("true".into(), |_| Some(true))
        } else {
            self.truth(&[outer, &names].concat(), depth)
        };
        let own = names.clone();
        let source = made(format!("FROM {} WHERE {}", rows.text, test.text), move |seen| {
            let all = (rows.run)(seen).into_iter().map(|row| seeing(seen, &own, &row));
            all.filter(|seen| (test.run)(seen) == Some(true)).collect()
        });
        (source, names)
    }

    /// With two keys, it is a `ROLLUP`.
    fn grouped(&mut self, outer: &[String], key_count: usize, width: usize, depth: usize) -> Rows {
        let (source, mut names) = self.source(outer, depth);
        self.rng.shuffle(&mut names);
        let keys = names[..key_count].to_vec();
        let shown = key_count.min(width - 1);
        let values: Vec<_> = (shown..width).map(|_| (pick(self.rng, &AGGREGATES), pick(self.rng, &names))).collect();
        let items =
            keys[..shown].iter().cloned().chain(values.iter().map(|(function, name)| format!("{function}{name})")));
        let (clause, lengths) = match key_count {
            0 => (String::new(), vec![0]),
            1 => (format!("GROUP BY {}", keys[0]), vec![1]),
            _ => (format!("GROUP BY ROLLUP ({})", list(keys.clone())), vec![0, 1, 2]),
        };
        made(format!("SELECT {} {} {clause}", list(items), source.text), move |seen| {
            let all = (source.run)(seen);
            let mut rows = Vec::new();
            for length in &lengths {
                let key_of = |seen: &Seen| keys[..*length].iter().map(|key| seen[key]).collect::<Row>();
                for key in distinct(all.iter().map(key_of).chain((*length == 0).then(Row::new)).collect()) {
                    let group = all.iter().filter(|seen| key_of(seen) == key);
                    let results =
                        values.iter().map(|(function, name)| aggregate(function, group.clone().map(|seen| seen[name])));
                    rows.push((0..shown).map(|at| key.get(at).copied().flatten()).chain(results).collect());
                }
            }
            rows
        })
    }

    fn selected(&mut self, outer: &[String], width: usize, depth: usize) -> Rows {
        let (source, names) = self.source(outer, depth);
        let items: Vec<_> = (1..width + usize::from(self.rng.u8(..5) > 0))
            .map(|_| self.number(&[outer, &names].concat(), depth))
            .collect();
        let [summed, partition, order] = [(); 3].map(|()| pick(self.rng, &names));
        let window =
            (items.len() < width).then(|| format!("sum({summed}) OVER (PARTITION BY {partition} ORDER BY {order})"));
        let is_distinct = self.rng.u8(..5) == 0;
        let texts = items.iter().map(|item| item.text.clone()).chain(window);
        made(
            format!("SELECT {} {} {}", if is_distinct { "DISTINCT" } else { "" }, list(texts), source.text),
            move |seen| {
                let all = (source.run)(seen);
                let row = |own: &Seen| {
                    let is_in_frame = |other: &&Seen| {
                        other[&partition] == own[&partition]
                            && nulls_last(&vec![other[&order]], &vec![own[&order]]).is_le()
                    };
                    let total = aggregate("sum", all.iter().filter(is_in_frame).map(|other| other[&summed]));
                    items.iter().map(|item| (item.run)(own)).chain([total]).take(width).collect()
                };
                let rows = all.iter().map(row).collect();
                if is_distinct { distinct(rows) } else { rows }
            },
        )
    }

    fn query(&mut self, outer: &[String], width: usize, depth: usize) -> Rows {
        match self.rng.u8(..10) {
            0 | 1 => {
                let key_count = self.rng.usize(..3);
                self.grouped(outer, key_count, width, depth)
            }
            2 => {
                let rows = self.selected(outer, width, depth);
                let [skipped, count] = [self.rng.usize(..2), self.rng.usize(..4)];
                made(
                    format!("SELECT * FROM ({} ORDER BY ALL LIMIT {count} OFFSET {skipped})", rows.text),
                    move |seen| {
                        let mut all = (rows.run)(seen);
                        all.sort_by(nulls_last);
                        all.into_iter().skip(skipped).take(count).collect()
                    },
                )
            }
            3 => self.set_operation(outer, width, depth.saturating_sub(1)),
            4 if depth > 0 => {
                let shared = self.query(outer, 2, depth - 1);
                let name = self.names(1).remove(0);
                let names = self.names(2);
                self.tables.push((name.clone(), Made { text: name.clone(), ..shared.clone() }));
                let body = self.selected(outer, width, depth - 1);
                self.tables.pop();
                Made { text: format!("WITH {name}({}) AS ({}) {}", list(names), shared.text, body.text), ..body }
            }
            _ => self.selected(outer, width, depth),
        }
    }

    fn set_operation(&mut self, outer: &[String], width: usize, depth: usize) -> Rows {
        let [left, right] = [(); 2].map(|()| self.selected(outer, width, depth));
        let operator = pick(self.rng, &["UNION", "INTERSECT", "EXCEPT"]);
        let quantifier = pick(self.rng, &["ALL", "DISTINCT"]);
        made(format!("{} {operator} {quantifier} {}", left.text, right.text), move |seen| {
            let sides = [&left, &right].map(|side| (side.run)(seen));
            let most = if quantifier == "ALL" { usize::MAX } else { 1 };
            let repeated = |row: Row| {
                let [a, b] = sides.each_ref().map(|side| side.iter().filter(|own| **own == row).count().min(most));
                let count = match operator {
                    "UNION" => a + b,
                    "INTERSECT" => a.min(b),
                    _ => a.saturating_sub(b),
                };
                vec![row; count.min(most)]
            };
            distinct(sides.concat()).into_iter().flat_map(repeated).collect()
        })
    }
}

/// Returns the script that makes it, too.
fn table(rng: &mut Rng, name: &str) -> (String, Rows) {
    let has_nulls = rng.u8(..4) > 0;
    let rows: Vec<Row> = (0..rng.usize(1..7))
        .map(|_| (0..2).map(|_| Some(rng.i64(0..4)).filter(|_| !has_nulls || rng.u8(..5) > 0)).collect())
        .collect();
    let cell = |cell: Cell| cell.map_or("()".into(), |number| number.to_string());
    let records = list(rows.iter().map(|row| format!("#{{ a: {}, b: {} }}", cell(row[0]), cell(row[1]))));
    let kept = pick(rng, &["", ".cache()", ".rebalance().cache()"]);
    (format!("let {name} = benv.from_elements({records}){kept};"), made(name.into(), move |_| rows.clone()))
}

#[test]
fn random_queries_equal_a_plain_evaluator() {
    for_seeds(250, |rng| {
        let (scripts, tables): (Vec<_>, Vec<_>) = ["r", "s", "t"].map(|name| table(rng, name)).into_iter().unzip();
        let tables = tables.into_iter().map(|rows| (rows.text.clone(), rows)).collect();
        let depth = rng.usize(..3);
        let parallelism = rng.usize(1..4).to_string();
        let query = Maker { rng, tables, names: 0 }.query(&[], 2, depth);
        let mut expected = (query.run)(&Seen::new());
        expected.sort();
        let script = format!("{} benv.sql({:?}).collect()", scripts.concat(), query.text);
        for optimizes in ["true", "false"] {
            let records = Embedded::new(&[("execution.optimize", optimizes), ("parallelism.default", &parallelism)])
                .records(&script);
            let as_row = |record: &Value| match record {
                Value::Row(_, cells) => {
                    cells.iter().map(|cell| if let Value::Int(number) = cell { Some(*number) } else { None }).collect()
                }
                other => panic!("{other} is no row"),
            };
            let mut rows: Vec<Row> = records.iter().map(as_row).collect();
            rows.sort();
            assert_eq!(rows, expected, "with the optimizer {optimizes}, at {parallelism}: {script}");
        }
    });
}
