//! What must hold on every store. `root` is an empty folder there.

use std::path::Path;
use std::time::Duration;

use millrace::connector::storage;
use tempfile::TempDir;

use crate::recovery::{fails, kill, succeeds};
use crate::support::{Ran, eventually, finish, pipe, spawn};

pub fn run(root: &str, script: &str) -> Ran {
    pipe(TempDir::new().unwrap().path(), &["-p", "3"], &format!("let root = {root:?};\n{script}"))
}

pub fn names(folder: &str) -> Vec<String> {
    let entries = storage::of(Path::new(folder)).unwrap().list(Path::new(folder)).unwrap();
    let mut names: Vec<_> = entries.iter().map(|entry| entry.name().to_owned()).collect();
    names.sort();
    names
}

pub fn check_formats(root: &str) {
    let script = r#"
        let rows = benv.generate_sequence(1, 1000000).map(|n| #{ n: n, text: `a "quoted",${"\n"}text of ${n}` });
        rows.write_as_csv(`${root}/one.csv`); rows.write_as_csv(`${root}/one.csv.gz`);
        rows.write_as_json(`${root}/a b&c.jsonl`); rows.write_as_parquet(`${root}/one.parquet`); benv.execute();
        for name in ["one.csv", "a b&c.jsonl", "one.parquet", "one.csv.gz"] {
            print(benv.read(`${root}/${name}`).filter(|r| r.text.ends_with(` ${r.n}`)).map(|r| r.n).reduce(|a, b| a + b).collect());
        }
        rows.write_as_parquet(`${root}/parts`); rows.filter(|r| r.n < 0).write_as_text(`${root}/empty`); benv.execute();
        print([benv.read_parquet_file(`${root}/parts`).count(), benv.read_text_file(`${root}/empty`).count()]);"#;
    assert_eq!(succeeds(run(root, script)).stdout, "[500000500000]\n".repeat(4) + "[1000000, 0]\n");
    fails(run(root, "benv.read(`${root}/missing.csv`).count()"), &format!("cannot read {root}/missing.csv"));
}

pub fn check_listing(root: &str) {
    let store = storage::of(Path::new(root)).unwrap();
    for (folder, count) in [("many", 1100), ("deep/er", 3), ("deep/.hidden", 1)] {
        store.make_folder(&Path::new(root).join(folder)).unwrap();
        let write =
            |n| storage::write(Path::new(&format!("{root}/{folder}/{n}.txt")), format!("{n}\n").as_bytes()).unwrap();
        // HDFS takes half a second to close a file.
        std::thread::scope(|scope| {
            (1..=50).for_each(|first| _ = scope.spawn(move || (first..=count).step_by(50).for_each(write)))
        });
    }
    storage::write(Path::new(&format!("{root}/many/_SUCCESS")), b"9\n").unwrap();
    let sum = |path| format!("benv.read(`${{root}}/{path}`).map(|line| parse_int(line)).reduce(|a, b| a + b).print();");
    assert_eq!(
        succeeds(run(root, &["many", "many/?.txt", "d*/*/[12].txt", "**/3.txt"].map(sum).concat())).stdout,
        "605550\n45\n3\n6\n"
    );
    fails(run(root, &sum("many/*.log")), "there are no files to read");
}

pub fn check_output_is_whole_or_absent(root: &str) {
    let write = |records: &str, options: &str| {
        run(root, &format!("{records}.write_as_text(`${{root}}/out`, #{{ {options} }}); benv.execute();"))
    };
    let (count, failing) = (
        || run(root, "benv.read_text_file(`${root}/out`).count()").stdout,
        "benv.generate_sequence(-3000000, 5).map(|n| 1 / n)",
    );
    let has_files = |name: &String| {
        name == "out" || !run(root, &format!("benv.read_text_file(`${{root}}/{name}/**/*`).count()")).stdout.is_empty()
    };
    fails(write(failing, ""), "zero");
    assert!(!names(root).iter().any(has_files));
    succeeds(write("benv.generate_sequence(1, 9)", ""));
    fails(write("benv.from_elements(1)", ""), "already exists");
    fails(write(failing, "overwrite: true"), "zero");
    assert_eq!(count(), "9\n");
    succeeds(write("benv.generate_sequence(1, 4)", "overwrite: true"));
    assert_eq!((count(), names(root).into_iter().filter(has_files).count()), ("4\n".into(), 1));
}

pub fn check_checkpoints(root: &str) {
    let script = format!(
        r#"senv.enable_checkpointing(millis(50), "{root}/state");
        senv.from_sequence(1, 400000).filter(|n| {{ if n % 100 == 0 {{ let end = now() + millis(2); while now() < end {{}} }} n % 100 == 0 }})
            .map(|n| [n % 7, 1]).key_by(0).sum(1).write_as_text("{root}/out"); senv.execute();"#
    );
    let folder = TempDir::new().unwrap();
    let job = spawn(folder.path(), &["-p", "1", "-c", &script]);
    eventually("a part is committed", || names(&format!("{root}/out")).iter().any(|name| name.starts_with("part-")));
    fails(finish(spawn(folder.path(), &["-c", &script])), "another job is using the checkpoints");
    std::thread::sleep(Duration::from_millis(130));
    kill(job);
    assert!(succeeds(finish(spawn(folder.path(), &["-p", "2", "-c", &script]))).stderr.contains("resuming from"));
    assert_eq!(
        succeeds(run(root, "let all = benv.read(`${root}/out`); [all.count(), all.distinct().count()]")).stdout,
        "[4000, 4000]\n"
    );
}

#[test]
fn local_files_behave_as_every_store_must() {
    for check in [check_formats, check_listing, check_output_is_whole_or_absent] {
        check(TempDir::new().unwrap().path().to_str().unwrap());
    }
    fails(run("gs://bucket", "benv.read(`${root}/a.csv`).count()"), "start with `hdfs://` or `s3://`");
}
