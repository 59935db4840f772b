//! JSON, Parquet and compressed files.

use std::fmt::Write;

use crate::support::{Embedded, finish, for_seeds, pick, pipe, spawn, workspace};

const RECORDS: &str = r#"benv.generate_sequence(1, COUNT).map(|n| #{
    n: n * 4611686018427 - 9,
    x: n / 7.0,
    text: `"é, \ ${n}` + "\n",
    gap: if n % 3 == 0 { () } else { n % 2 == 0 },
    NESTED
})"#;
const NESTED: &str = r#"inner: #{ words: `a b${n % 5}`.split(" "), gap: if n % 2 == 0 { () } else { `${n}` } }"#;

#[test]
fn every_format_reads_back_equal() {
    for_seeds(40, |rng| {
        let (format, path) = pick(
            rng,
            &[
                ("json", "out.jsonl"),
                ("json", "out.json.gz"),
                ("json", "parts"),
                ("csv", "out.csv.zst"),
                ("csv", "out.tsv.gz"),
                ("parquet", "out.parquet"),
                ("parquet", "parts"),
            ],
        );
        let (folder, count) = (workspace(), pick(rng, &[1, 2, 100, 20_000]).to_string());
        let path = folder.path().join(path);
        let records = RECORDS.replace("COUNT", &count).replace("NESTED", if format == "csv" { "" } else { NESTED });
        let mut shell = Embedded::new(&[("parallelism.default", &rng.usize(1..5).to_string())]);
        shell.eval(&format!("{records}.write_as_{format}({path:?}); benv.execute(); ()")).unwrap();
        let read = shell.records(&format!("benv.read_{format}_file({path:?}).collect()"));
        assert!(read == shell.records(&format!("{records}.collect()")), "{path:?}: {:?}", read.first());
    });
}

#[test]
fn a_file_cut_short_is_an_error_that_names_it() {
    for (format, name) in [("csv", "a.csv.gz"), ("json", "a.jsonl.zst"), ("parquet", "a.parquet"), ("json", "a.json")] {
        let folder = workspace();
        let write = format!("benv.generate_sequence(1, 300000).map(|n| #{{ n: n }}).write_as_{format}({name:?})");
        assert_eq!(pipe(folder.path(), &[], &format!("{write}; benv.execute();")).status, 0);
        let file = std::fs::File::options().write(true).open(folder.path().join(name)).unwrap();
        file.set_len(file.metadata().unwrap().len() - 3).unwrap();
        let ran = pipe(folder.path(), &[], &format!("benv.read({name:?}).map(|r| r.n).sum(0).print()"));
        assert_eq!((ran.status, ran.stdout.as_str()), (1, ""), "{name}");
        assert!(
            ran.stderr.contains(&format!("read {name}")) || ran.stderr.contains(&format!("in {name}")),
            "{}",
            ran.stderr
        );
    }
}

#[test]
fn skipping_row_groups_loses_no_record() {
    let folder = workspace();
    let path = folder.path().join("a.parquet");
    let records = "benv.generate_sequence(1, 400000).map(|n| #{ n: n, x: if n % 9 == 0 { () } else { n / 2.0 } })";
    Embedded::new(&[]).eval(&format!("{records}.write_as_parquet({path:?}); benv.execute(); ()")).unwrap();
    for_seeds(30, |rng| {
        let edge = pick(rng, &[1, 65_536, 131_072, 200_000, 400_000]) + rng.i64(-1..=1);
        let (field, comparison) = (pick(rng, &["n", "x"]), pick(rng, &["<", "<=", "==", "!=", ">=", ">"]));
        let (count, mut shell) = (format!(".filter(|r| r.{field} {comparison} {edge}).count()"), Embedded::new(&[]));
        let read = shell.eval(&format!("benv.read({path:?}){count}")).unwrap();
        assert_eq!(read, shell.eval(&format!("{records}{count}")).unwrap(), "{count}");
    });
}

#[test]
fn what_stands_beyond_the_sample_counts() {
    let cases = [
        ("a.jsonl", "", r#"{"x": 1}"#, r#"{"x": 2.5}"#, ".sum(\"x\").map(|r| r.x)", "50002.5"),
        ("a.jsonl", "", r#"{"x": 1}"#, r#"{"x": 1, "late": 7}"#, ".map(|r| r.late).filter(|late| late != ())", "7"),
        ("a.jsonl", "", r#"{"x": 1}"#, r#"{"y": 2}"#, ".filter(|r| r.x != 1)", "{x: null, y: 2}"),
        ("a.csv", "day,n\n", "01/02/2026,1", "01/25/2026,1", ".map(|r| r.day.month()).distinct()", "1"),
        ("a.csv", "day,n\n", "01/01/2026,1", "01/25/2026,1", ".map(|r| r.day.month()).distinct()", "1"),
        ("a.csv", "x;n\n", "1,250;1", "0,5;1", ".sum(\"x\").map(|r| r.x)", "62500.5"),
        ("a.csv", "day,n\n", "2026-01-02,1", "unknown,1", ".map(|r| r.day).min(0)", "2026-01-02"),
    ];
    for (name, header, usual, odd, steps, expected) in cases {
        let (folder, mut text) = (workspace(), header.to_owned());
        std::iter::repeat_n(usual, 50_000).chain([odd]).for_each(|line| writeln!(text, "{line}").unwrap());
        std::fs::write(folder.path().join(name), text).unwrap();
        let ran = pipe(folder.path(), &["-p", "2"], &format!("benv.read({name:?}){steps}.print()"));
        assert_eq!(ran.stdout.trim_end(), expected, "{odd}: {}", ran.stderr);
    }
}

#[test]
fn a_late_ambiguity_is_not_guessed() {
    for (usual, odd, option) in [("01/01/2026", "02/03/2026", "date_format"), ("7", "1,234", "decimal_separator")] {
        let folder = workspace();
        std::fs::write(folder.path().join("a.csv"), format!("x;n\n{}{odd};1\n", format!("{usual};1\n").repeat(50_000)))
            .unwrap();
        let ran = pipe(folder.path(), &[], r#"benv.read("a.csv").map(|r| r.x).max(0).print()"#);
        assert!(ran.status == 1 && ran.stderr.contains(option), "{}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn json_past_its_limits_is_refused() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
    for (text, cause) in [(deep, "more than 64 deep"), (format!("[\"{}\"]", "x".repeat(17 << 20)), "longer than 16 MB")]
    {
        let folder = workspace();
        std::fs::write(folder.path().join("a.json"), text).unwrap();
        let ran = pipe(folder.path(), &[], r#"benv.read("a.json").print()"#);
        assert!(ran.stderr.contains(cause) && ran.stderr.contains("a.json, line 1"), "{}", ran.stderr);
    }
}

#[test]
fn a_pipe_may_be_compressed() {
    for (name, count) in [("a.csv.gz", 3), ("a.csv.gz", 300_000), ("a.csv.zst", 300_000)] {
        let folder = workspace();
        let write = format!("benv.generate_sequence(1, {count}).map(|n| #{{ n: n }}).write_as_csv({name:?})");
        pipe(folder.path(), &[], &format!("{write}; benv.execute();"));
        let mut shell = spawn(folder.path(), &["-c", r#"benv.read_csv_file("-").map(|r| r.n).max(0).print()"#]);
        let mut file = std::fs::File::open(folder.path().join(name)).unwrap();
        std::io::copy(&mut file, &mut shell.stdin.take().unwrap()).unwrap();
        assert_eq!(finish(shell).stdout, format!("{count}\n"));
    }
}

#[test]
fn a_stream_writes_parquet() {
    let write = r#"senv.from_sequence(1, 100).map(|n| #{ n: n }).write_as_parquet("a.parquet"); senv.execute();"#;
    let ran = pipe(workspace().path(), &[], &format!("{write}\nbenv.read(\"a.parquet\").sum(\"n\").print()"));
    assert_eq!(ran.stdout, "{n: 5050}\n", "{}", ran.stderr);
}
