//! Statements whose words have been dropped, doubled or swapped for others' are run or refused, and never panic.

use crate::support::{Embedded, for_seeds, pick, project};

#[test]
fn damaged_statements_are_run_or_refused() {
    let transcript = std::fs::read_to_string(project("tests/transcripts/sql.txt")).unwrap();
    // Those could write files, or recurse without end.
    let is_harmless = |line: &&str| !["COPY", "RECURSIVE"].iter().any(|word| line.contains(word));
    let is_statement = |line: &&str| line.ends_with(';') && line.starts_with(|first: char| first.is_ascii_uppercase());
    let word = regex::Regex::new(r"'[^']*'|[\w.]+|[<>=|:-]+|\S").unwrap();
    let statements = transcript.lines().filter(is_statement).filter(is_harmless);
    let statements: Vec<Vec<_>> =
        statements.map(|line| word.find_iter(line).map(|found| found.as_str()).collect()).collect();
    for_seeds(30, |rng| {
        let mut shell = Embedded::new(&[("parallelism.default", "1")]);
        shell
            .eval(r#"let t = benv.from_elements(#{ a: 1, b: 10, s: "x" }, #{ a: 2, b: (), s: () }); let u = t;"#)
            .unwrap();
        for _ in 0..100 {
            let mut words = pick(rng, &statements);
            let other = pick(rng, &statements);
            let at = rng.usize(..words.len());
            let end = (at + rng.usize(..3)).min(words.len());
            let from = rng.usize(..other.len());
            words.splice(at..end, other[from..].iter().copied().take(rng.usize(..3)));
            let text = words.join(" ");
            if let Err(error) = shell.session.run_sql(&text, 1, 10) {
                assert!(!error.message.contains("internal error"), "{text}\n{error}");
            }
        }
    });
}

#[test]
fn every_function_is_bound_or_refused_at_any_arity() {
    for_seeds(1, |_| {
        let mut shell = Embedded::new(&[]);
        for name in millrace::sql::function_names() {
            let outcomes = (0..=6).map(|arity| format!("SELECT \"{name}\"({})", vec!["NULL"; arity].join(", ")));
            for (text, error) in
                outcomes.filter_map(|text| Some((text.clone(), shell.eval(&format!("benv.sql({text:?}); 0")).err()?)))
            {
                assert!(
                    !error.message.contains("internal error") && !error.message.contains("there is no"),
                    "{text}\n{error}"
                );
            }
        }
    });
}
