//! The order of joins, in SQL and in chains of closures.

use millrace::value::Value;

use crate::support::{Embedded, for_seeds};

#[test]
fn sixty_tables_in_any_order_are_joined_along_their_keys() {
    for_seeds(2, |rng| {
        let mut tables: Vec<_> = (0..60).map(|table| format!("t AS t{table}")).collect();
        let mut terms: Vec<_> = (1..60).map(|table| format!("t{}.next = t{table}.id", table - 1)).collect();
        rng.shuffle(&mut tables);
        rng.shuffle(&mut terms);
        let query = format!("SELECT t59.id FROM {} WHERE t0.id = 3 AND {}", tables.join(", "), terms.join(" AND "));
        let table = "let t = benv.generate_sequence(0, 99).map(|id| #{ id: id, next: (id + 1) % 100 }).cache();";
        assert_eq!(
            Embedded::new(&[]).records(&format!("{table} benv.sql({query:?}).map(|r| r.id).collect()")),
            [Value::Int(62)]
        );
    });
}

/// As written, the two large tables meet first, in a million pairs. The small one leaves ten of each.
fn chain(second_key: &str) -> String {
    format!(
        r#"let side = |name| benv.generate_sequence(0, 9999).map(|n| #{{ k: n % 100, n: n }}).rename(#{{ n: name }}).cache();
        let chosen = benv.generate_sequence(0, 9).map(|n| #{{ wanted: n }}).cache();
        let joined = side.call("a").join(side.call("b")).where("k").equal_to("k").join(chosen).where({second_key}).equal_to("wanted");"#
    )
}

fn most_pairs(shell: &mut Embedded) -> usize {
    let plan = shell.eval(r#"joined.explain("analyze")"#).unwrap().to_string().replace(',', "");
    let counts = regex::Regex::new(r"(?m)hash join.* (\d+) *$").unwrap();
    counts
        .captures_iter(&plan)
        .map(|found| found[1].parse().unwrap())
        .max()
        .unwrap_or_else(|| panic!("no rows in {plan}"))
}

#[test]
fn a_chain_of_joins_gets_a_cheaper_order_unless_a_key_can_fail() {
    for_seeds(1, |_| {
        let rows = |shell: &mut Embedded| shell.records(r#"joined.sort_by(["a", "b"]).collect()"#);
        let [mut ordered, mut written] =
            ["true", "false"].map(|optimizes| Embedded::new(&[("execution.optimize", optimizes)]));
        ordered.eval(&chain(r#""a""#)).unwrap();
        written.eval(&chain(r#""a""#)).unwrap();
        assert_eq!(rows(&mut ordered), rows(&mut written));
        assert_eq!(rows(&mut ordered).len(), 1000);
        assert!(most_pairs(&mut ordered) <= 10_000);
        ordered.eval(&chain("|r| r.a + 1")).unwrap();
        assert!(most_pairs(&mut ordered) >= 1_000_000);
    });
}

#[test]
fn sparse_integer_keys_find_all_of_their_partners() {
    for_seeds(12, |rng| {
        let least = *rng.choice(&[0, -70_000, 1 << 40, i64::MIN + 1]).unwrap();
        let step = rng.i64(1..40);
        let every = rng.i64(1..300);
        let count = 60_000;
        // Each of the probes' keys lies on a multiple of the step, and one in eleven is null.
        let key = |n: &str| format!("if {n} % 11 == 0 {{ () }} else {{ {least} + {n} * {step} }}");
        let table =
            |last: i64, n: &str| format!("benv.generate_sequence(0, {last}).map(|n| #{{ k: {} }}).cache()", key(n));
        let held = count / 2 / every;
        let partners = (0..=held).filter(|n| (n * every + 100) % 11 != 0).count();

        let mut shell = Embedded::new(&[("parallelism.default", &rng.usize(1..4).to_string())]);
        shell.eval(&format!("let probes = {};", table(count, "n"))).unwrap();
        shell.eval(&format!("let held = {};", table(held, &format!("(n * {every} + 100)")))).unwrap();
        let probes = count as usize + 1;
        for (join, expected) in [
            ("join_with_tiny(held)", partners),
            ("join_with_tiny(held.union(held))", 2 * partners),
            // Nothing is known of how many records a `flat_map` gives, so those are not broadcast.
            ("join(held.flat_map(|r| [r]))", partners),
            ("semi_join(held)", partners),
            ("anti_join(held)", probes - partners),
            ("left_outer_join(held.union(held))", probes + partners),
        ] {
            let found = shell.eval(&format!(r#"probes.{join}.where("k").equal_to("k").count()"#)).unwrap();
            assert_eq!(found.to_string(), expected.to_string(), "{join}");
        }
    });
}
