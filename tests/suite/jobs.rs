//! Whole jobs in real processes: what they leave behind, and how they end.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;

use millrace::cluster::{Client, Config};
use millrace::value::Value;
use rustix::process::Signal;
use tempfile::TempDir;

use crate::support::{Embedded, Silent, eventually, finish, for_seeds, pipe, signal, spawn};

fn names(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_job_runs_from_its_serialized_form_and_takes_nothing_else() {
    for_seeds(1, |_| {
        for compiles in ["true", "false"] {
            let mut shell = Embedded::new(&[("execution.compile", compiles)]);
            shell
                .eval("fn a(x) { x + 1 } fn b(x) { a(x) * 2 } let unused = []; unused.pad(100000, 7); let one = 1;")
                .unwrap();
            let mut serialized = |source| {
                let flow = shell.session.run(source, 1).unwrap();
                postcard::to_stdvec(&shell.session.plan(&flow).unwrap()).unwrap()
            };
            let before = serialized("benv.from_elements(0).map(|x| b(x + one))");
            let after = serialized("fn a(x) { x + 2 } benv.from_elements(1).map(b)");
            drop(shell);
            for (bytes, expected) in [(before, 4), (after, 6)] {
                assert!(bytes.len() < 5000, "the plan takes {} bytes", bytes.len());
                let client = Client::local(Config::default(), std::sync::Arc::new(Silent));
                assert_eq!(
                    client.run_plan(postcard::from_bytes(&bytes).unwrap()).unwrap().records(Value::clone),
                    [Value::Int(expected)]
                );
            }
        }
    });
}

#[test]
fn an_entry_that_ends_in_a_semicolon_runs_before_the_next_line_comes() {
    let mut child = spawn(Path::new("/"), &[]);
    child.stdin.as_ref().unwrap().write_all(b"print(6 * 7);\n").unwrap();
    assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "42");
    assert_eq!(finish(child).status, 0);
}

#[test]
fn a_closed_stdout_ends_the_shell_quietly() {
    let endless = [
        "senv.from_sequence(1, 1 << 60).print(); senv.execute()",
        "benv.generate_sequence(1, 1 << 60).print()",
        "loop { print(1) }",
    ];
    for script in endless {
        let mut child = spawn(Path::new("/"), &["-p", "1", "-c", script]);
        assert_eq!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap(), "1");
        let ran = finish(child);
        assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    }
}

#[test]
fn a_failed_or_cancelled_job_leaves_the_old_output_and_nothing_else() {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("out.csv"), "old").unwrap();
    let write = |step, path| {
        format!(
            "benv.generate_sequence(1, 100000).map(|n| {{ if n == 100000 {{ {step} }} [n] }}).write_as_csv({path:?}, #{{ overwrite: true }}); benv.execute()"
        )
    };
    for path in ["out.csv", "new"] {
        assert_eq!(pipe(folder.path(), &["-p", "2"], &write("throw \"no\"", path)).status, 1);
        for stop in [Signal::INT, Signal::TERM] {
            let child = spawn(folder.path(), &["-c", &write("loop {}", path)]);
            eventually("the job writes", || names(folder.path()).len() > 1);
            signal(&child, stop);
            assert_eq!(finish(child).status, 128 + stop.as_raw());
        }
        assert_eq!(names(folder.path()), ["out.csv"]);
        assert_eq!(std::fs::read_to_string(folder.path().join("out.csv")).unwrap(), "old");
    }
    for (subtasks, parts) in [("4", &["1", "2", "3", "4"][..]), ("2", &["1", "2"])] {
        assert_eq!(pipe(folder.path(), &["-p", subtasks], &write("", "new")).status, 0);
        assert_eq!(names(&folder.path().join("new")), parts);
    }
}

#[test]
fn much_printed_text_keeps_its_order() {
    let ran = pipe(Path::new("/"), &["-p", "3"], "benv.generate_sequence(1, 1000000).print()");
    assert!(ran.stdout.lines().map(|line| line.parse::<i32>().unwrap()).eq(1..=1_000_000));
}

#[test]
fn work_beyond_memory_gives_the_same_results_and_leaves_no_file() {
    let folder = TempDir::new().unwrap();
    let script = r#"
        let data = benv.generate_sequence(1, 300000).map(|n| [`key ${n * 7919 % 100003}`, n]);
        let checksum = |set| print(set.map(|r| r[1] % 1009).sum().collect());
        checksum.call(data.sort_by([0, 1]).zip_with_index().map(|r| [0, r[0] * r[1][1]]));
        checksum.call(data.group_by(0).sum(1));
        checksum.call(data.group_by(0).sort_group(1).reduce_group(|rs| [[0, rs[0][1] * rs.len()]]));
        checksum.call(data.join(data).where(0).equal_to(0).apply(|a, b| [0, a[1] * b[1]]));
        checksum.call(data.co_group(data).where(0).equal_to(0).apply(|a, b| [[0, a.len() * b.len()]]));"#;
    let [roomy, tight] = ["1g", "2m"].map(|memory| {
        pipe(folder.path(), &["-p2", "-Dio.tmp.dirs=.", &format!("-Dtaskmanager.memory.managed.size={memory}")], script)
    });
    assert_eq!((roomy.stdout.lines().count(), &roomy.stdout), (5, &tight.stdout), "{}", tight.stderr);
    assert!(names(folder.path()).is_empty());
}

#[test]
fn a_chain_of_hundreds_of_calls_works() {
    let script = format!("benv.from_elements(0){}\n.print()", "\n.map(|x| x + 1).filter(|x| x > 0)".repeat(300));
    assert_eq!(pipe(Path::new("/"), &[], &script).stdout, "300\n");
}

#[test]
fn scripts_take_arguments_libraries_settings_and_stdin() {
    let folder = TempDir::new().unwrap();
    std::fs::create_dir(folder.path().join("lib")).unwrap();
    let write = |name, text| std::fs::write(folder.path().join(name), text).unwrap();
    write("lib/shout.rhai", "fn shout(text) { text.to_upper() }");
    write(
        "job.rhai",
        "#!/usr/bin/env millrace\nprint(benv.get_parallelism());\nbenv.read_text_file(\"-\").map(|line| shout(line) + args[0]).print()",
    );
    for (name, text) in [
        ("config.yaml", "parallelism:\n  default: 3\nother: x\n"),
        ("flink-conf.yaml", "# a\nparallelism.default: 3\n"),
    ] {
        write(name, text);
        let ran = pipe(folder.path(), &["-f", "job.rhai", "-a", "lib", "--configDir", ".", "--", "!"], "a\nb");
        assert_eq!(ran.stdout, "3\nA!\nB!\n", "{}", ran.stderr);
        std::fs::remove_file(folder.path().join(name)).unwrap();
    }
    for wrong in [&["-p", "0"][..], &["--nope"], &["-D", "execution.compile=maybe"], &["--configDir", "missing"]] {
        assert_eq!(pipe(folder.path(), wrong, "").status, 2);
    }
}
