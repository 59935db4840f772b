//! What a table has besides its records: titles, notes, further headers and totals. And columns that share a name.

use std::io::{BufRead, BufReader, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;

use crate::support::{Ran, finish, pipe, spawn, workspace};

/// Applies `steps` to `table`, as a file and through a pipe.
fn read(table: &str, steps: &str) -> [Ran; 2] {
    let folder = workspace();
    std::fs::write(folder.path().join("in.csv"), table).unwrap();
    [("in.csv", ""), ("-", table)].map(|(path, piped)| {
        pipe(folder.path(), &["-p", "2", "-c", &format!("benv.read_csv_file({path:?}).{steps}")], piped)
    })
}

/// An empty `warning` stands for none.
fn assert_gives(table: &str, steps: &str, expected: &str, warning: &str) {
    for ran in read(table, steps) {
        assert_eq!(ran.stdout.trim_end(), expected, "{table:.200}: {}", ran.stderr);
        let is_warned_so = ran.stderr.contains(warning) && ran.stderr.is_empty() == warning.is_empty();
        assert!(is_warned_so, "{table:.200}: {}", ran.stderr);
    }
}

fn assert_refused(table: &str, steps: &str, words: &str) {
    for ran in read(table, steps) {
        assert!(ran.status == 1 && ran.stderr.contains(words), "{table:.200}: {}{}", ran.stdout, ran.stderr);
    }
}

#[test]
fn a_table_is_not_the_preamble_of_a_wider_one() {
    for count in [1, 20] {
        let table = format!("day,n\n{}day,n,note\n{}", "mon,1\n".repeat(count), "tue,2,x\n".repeat(56));
        assert_refused(&table, "count()", &format!("`skip_lines({})`", count + 1));
        assert_gives(&table, &format!("skip_lines({}).count()", count + 1), "56", "");
    }
    let texts = format!("name,town\n{}\nday,item,n\n{}", "Ann,Ulm\n".repeat(9), "mon,nut,2\n".repeat(30));
    assert_gives(&texts, "count()", "30", "10 line(s) above the header");
}

#[test]
fn a_repeated_header_is_no_record() {
    let export = format!("\u{FEFF}item,n\r\n{}", "nut,1\r\n".repeat(30_000));
    assert_gives(&export.repeat(3), r#"agg(#{ n: sum("n") }).print()"#, "{n: 90000}", "2 repeated header(s)");
    assert_gives("a,b\nx,y\na,b\n", "header(true).count()", "2", "");
}

#[test]
fn notes_may_be_as_wide_as_their_table() {
    assert_gives("Account,12345\nCurrency,EUR\n\nitem,n\na,9\nb,10\n", "count()", "2", "2 line(s) above the header");
    let unclear = "name,score\nAnn,1\n\nBob,absent\nCy,3\n";
    assert_refused(unclear, "count()", "`skip_lines(3)`");
    assert_gives(unclear, "skip_lines(0).count()", "3", "");
}

#[test]
fn a_lone_column_is_not_split_at_what_its_texts_hold() {
    let names = "name\nSmith, John\nDoe, Jane\n";
    assert_gives(names, "header(true).print()", "{name: Smith, John}\n{name: Doe, Jane}", "");
    assert_refused(names, "count()", r#"`field_delimiter(";")`"#);
    assert_gives("Staff\nname,town\nAnn,Ulm\n", "print()", "{name: Ann, town: Ulm}", "1 line(s) above the header");
    assert_gives("Stock\nitem,n\nnut,1\n", "header(true).print()", "{item: nut, n: 1}", "");
}

#[test]
fn a_lone_column_that_is_written_reads_back() {
    for delimiter in ["|", ";", ",", "\t"] {
        let texts = ["x", "p", "s"].map(|start| format!("{start}{delimiter}y"));
        let write = format!(r#"benv.from_collection({texts:?}).map(|text| #{{ Tags: text }}).write_as_csv("x.csv");"#);
        let script = format!(r#"{write} benv.execute(); benv.read("x.csv").map(|r| r.Tags).print()"#);
        let ran = pipe(workspace().path(), &["-p", "1", "-c", &script], "");
        assert_eq!(ran.stdout.trim_end(), texts.join("\n"), "{}", ran.stderr);
    }
}

#[test]
fn totals_are_told_from_names_by_their_numbers() {
    for count in [2, 100_000] {
        let records = format!("item,n\n{}", "a,1\nb,2\n".repeat(count));
        let sum = 3 * count;
        for label in ["Total amount", "Total (EUR)", "TOTAL SALES", "Total 2026", "Sum of n", "Net total"] {
            assert_refused(&format!("{records}{label},{sum}\n"), "count()", "may sum up");
        }
        for footer in ["Average,1.5", "Exported 2026-03-01,"] {
            assert_refused(&format!("{records}Total,{sum}\n{footer}\n"), "count()", "may sum up");
        }
        assert_gives(&format!("{records}Total Energies,5\n"), "count()", &(2 * count + 1).to_string(), "");
    }
    assert_gives("firm,year,n\nBP,2026,5\nTotal Energies,2026,7\n", "count()", "2", "");
    assert_refused("item;n\na;1.000,5\nb;2,25\nTotal EUR;1.002,75\n", "count()", "may sum up");
    assert_refused("item,n\n# note\na,1\nTotal,1\n", r##"ignore_comments("#").count()"##, "may sum up");
}

#[test]
fn a_live_pipe_holds_no_record_back() {
    let folder = workspace();
    let script = r#"senv.read_csv_file("-").print(); senv.execute();"#;
    let mut job = spawn(folder.path(), &["-p", "1", "-c", script]);
    job.stdin.as_mut().unwrap().write_all(b"kind,n\nmax,1\nsum,2\n").unwrap();
    let printed = BufReader::new(job.stdout.as_mut().unwrap()).lines().nth(1);
    assert_eq!(printed.unwrap().unwrap(), "{kind: sum, n: 2}");
    finish(job);
}

#[test]
fn parquet_columns_of_one_name_are_all_read() {
    let folder = workspace();
    let column = |number: i64| Arc::new(Int64Array::from(vec![number])) as ArrayRef;
    let batch = RecordBatch::try_from_iter([("a", column(1)), ("a", column(2)), ("a_1", column(3))]).unwrap();
    let file = std::fs::File::create(folder.path().join("in.parquet")).unwrap();
    let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    let script = r#"let t = benv.read("in.parquet"); t.print(); t.filter(|r| r.a_1_1 == 2).map(|r| r.a_1).print()"#;
    let ran = pipe(folder.path(), &["-c", script], "");
    assert_eq!(ran.stdout, "{a: 1, a_1_1: 2, a_1: 3}\n3\n", "{}", ran.stderr);
}
