//! TPC-H's 22 queries at scale 1, against the standard's answers.

use std::fmt::Display;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::Value;
use tpchgen::csv::*;
use tpchgen::generators::*;
use tpchgen::q_and_a::QueryAndAnswer;

use crate::cluster::Cluster;
use crate::support::{Ran, pipe, project, succeeds};

const DECIMALS: [&str; 8] =
    ["acctbal", "retailprice", "supplycost", "totalprice", "quantity", "extendedprice", "discount", "tax"];

/// Writes a table as Parquet. Returns the entry that names it.
fn table(folder: &Path, name: &str, header: &str, rows: impl Iterator<Item = impl Display>) -> String {
    let mut text = BufWriter::new(std::fs::File::create(folder.join("table.csv")).unwrap());
    writeln!(text, "{header}").unwrap();
    rows.for_each(|row| writeln!(text, "{row}").unwrap());
    text.flush().unwrap();
    let decimals = header.split(',').filter(|column| DECIMALS.iter().any(|end| column.ends_with(end)));
    let types: String = decimals.map(|column| format!("{column}: \"decimal(15, 2)\", ")).collect();
    let copy = format!("let t = benv.read(\"table.csv\").column_types(#{{ {types} }});\nCOPY t TO '{name}.parquet';");
    succeeds(pipe(folder, &[], &copy));
    format!("let {name} = benv.read({:?});\n", folder.join(format!("{name}.parquet")))
}

fn tables(folder: &Path) -> String {
    macro_rules! each {
        ($($name:literal $generator:ident $csv:ident),*) => {
            [$(table(folder, $name, $csv::header(), $generator::new(1.0, 1, 1).iter().map($csv::new))),*].concat()
        };
    }
    each!(
        "region" RegionGenerator RegionCsv, "nation" NationGenerator NationCsv, "part" PartGenerator PartCsv,
        "supplier" SupplierGenerator SupplierCsv, "partsupp" PartSuppGenerator PartSuppCsv, "customer" CustomerGenerator CustomerCsv,
        "orders" OrderGenerator OrderCsv, "lineitem" LineItemGenerator LineItemCsv
    )
}

/// The standard's answers have two digits after the point.
fn is_right(cell: &Value, answer: &str) -> bool {
    match cell {
        Value::String(text) => text.trim() == answer.trim(),
        number => (number.as_f64().unwrap() - answer.trim().parse::<f64>().unwrap()).abs() <= 0.0101,
    }
}

fn check(number: usize, given: &Value, run: &dyn Fn(&str) -> Ran) {
    let standard = QueryAndAnswer::new(number as i32, 1.0).unwrap();
    let parameters = given["parameters"].as_array().unwrap().iter().enumerate().rev();
    let fill = |text: String, (index, value): (usize, &Value)| {
        text.replace(&format!(":{}", index + 1), value.as_str().unwrap())
    };
    let ran = succeeds(run(&parameters.fold(standard.query().replace(":s", "0"), fill)));
    let rows = ran.stdout.lines().take(given["rows"].as_u64().unwrap_or(u64::MAX) as usize);
    // The standard's answer to query 17 is three cents off the exact quotient, which DuckDB and Hyper give too.
    let exact = standard.answer().replace("348406.02", "348406.05");
    let answers: Vec<_> = exact.lines().filter(|line| !line.trim().is_empty()).skip(1).collect();
    assert_eq!(rows.clone().count(), answers.len(), "query {number}");
    for (row, answer) in rows.zip(answers) {
        let mut cells: serde_json::Map<_, _> = serde_json::from_str(row).unwrap();
        if number == 11 {
            // The crate's copy of this answer lacks the keys' last two digits.
            cells["ps_partkey"] = (cells["ps_partkey"].as_i64().unwrap() / 100).into();
        }
        let are_right = cells.values().zip(answer.split('|')).all(|(cell, answer)| is_right(cell, answer));
        assert!(are_right && cells.len() == answer.split('|').count(), "query {number} gives {row}, and not {answer}");
    }
}

#[test]
#[ignore = "it writes a gigabyte"]
fn all_queries_are_right_locally_and_on_a_cluster() {
    let folder = tempfile::tempdir().unwrap();
    let tables = tables(folder.path());
    let cluster = Cluster::start(&[1, 2]);
    let runs: Vec<Value> =
        serde_json::from_str(&std::fs::read_to_string(project("benches/tpch.json")).unwrap()).unwrap();
    let flags = ["--format", "json"];
    for (number, given) in (1..).zip(&runs) {
        check(number, given, &|query| pipe(folder.path(), &flags, &format!("{tables}{query}")));
        check(number, given, &|query| {
            crate::support::feed(cluster.shell(&flags).spawn().unwrap(), &format!("{tables}{query}"))
        });
    }
}
