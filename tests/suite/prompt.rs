//! The prompt, in a real pseudo-terminal.

use rexpect::reader::Options;
use rexpect::session::{PtySession, spawn_with_options};
use tempfile::TempDir;

use crate::cluster::Cluster;
use crate::support::{BINARY, eventually, limited, pipe, succeeds, workspace};

pub struct Prompt {
    pub terminal: PtySession,
    folder: TempDir,
}

impl Prompt {
    pub fn start(flags: &[&str]) -> Prompt {
        Prompt::start_in(workspace(), flags, &[])
    }

    fn start_in(folder: TempDir, flags: &[&str], variables: &[(&str, &str)]) -> Prompt {
        let mut command = limited(BINARY);
        command
            .arg("local")
            .args(flags)
            .current_dir(folder.path())
            .env("TERM", "xterm")
            .env("HOME", folder.path())
            .env("XDG_STATE_HOME", folder.path())
            .env_remove("INPUTRC")
            .env_remove("PAGER")
            .env_remove("LESS")
            .envs(variables.iter().copied());
        let terminal =
            spawn_with_options(command, Options::new().timeout_ms(Some(30_000)).strip_ansi_escape_codes(true)).unwrap();
        let mut prompt = Prompt { terminal, folder };
        prompt.expect("millrace> ");
        prompt
    }

    pub fn send(&mut self, keys: &str) {
        self.terminal.send(keys).unwrap();
        self.terminal.flush().unwrap();
    }

    /// Returns what came before `text`.
    pub fn expect(&mut self, text: &str) -> String {
        // The terminal library takes each byte for a character.
        self.terminal.exp_string(&text.bytes().map(char::from).collect::<String>()).unwrap()
    }

    /// Types a line, and waits for a line of output and then the next prompt.
    pub fn ask(&mut self, line: &str, answer: &str) {
        self.send(&format!("{line}\r"));
        self.expect(&format!("{answer}\r\n"));
        self.expect("millrace> ");
    }

    fn resize(&self, columns: u16) {
        let size = rustix::termios::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        rustix::termios::tcsetwinsize(self.terminal.process().get_file_handle().unwrap(), size).unwrap();
    }

    /// Clock ticks of processor time so far.
    fn cpu_ticks(&self) -> u64 {
        let leader = rustix::termios::tcgetpgrp(self.terminal.process().get_file_handle().unwrap()).unwrap();
        let stat = std::fs::read_to_string(format!("/proc/{leader}/stat")).unwrap();
        stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum()
    }
}

#[test]
fn a_paste_with_tabs_runs_as_it_would_piped() {
    let text = format!("let n = [1,2]\n\t.len();\n{}`n is ${{n}}`\n", "n += 1;\n".repeat(500));
    assert_eq!(pipe(&std::env::temp_dir(), &[], &text).stdout, "n is 502\n");
    for keys in [format!("\x1b[200~{text}\x1b[201~\r"), text.replace('\n', "\r")] {
        let mut prompt = Prompt::start(&[]);
        // The terminal takes more only as its output is read.
        let mut writer = prompt.terminal.process().get_file_handle().unwrap();
        std::thread::spawn(move || std::io::Write::write_all(&mut writer, keys.as_bytes()));
        prompt.expect("n is 502");
    }
}

#[test]
fn an_entry_ends_where_the_syntax_says() {
    let mut prompt = Prompt::start(&[]);
    prompt.ask("let s = \"{;\"; // (\rs.len() * 21", "42");
    prompt.ask("fn f(x) {\rx +\r1\r}\rf(99)", "100");
    prompt.ask(
        "let counts = benv.from_elements(1, 2, 1)\r  .map(|n| [n, 1])\r  .group_by(0).sum(1)\rcounts.count() * 101",
        "202",
    );
    prompt.ask("counts", "DataSet<(long, long)>");
}

#[test]
fn ctrl_c_stops_a_busy_loop_and_keeps_the_variables() {
    for compiles in ["true", "false"] {
        let mut prompt = Prompt::start(&["-D", &format!("execution.compile={compiles}")]);
        prompt.ask("let keep = 5; keep + 10", "15");
        for busy in
            ["benv.from_elements(1).map(|x| { print(`at ${x}`); loop {} }).print()", "print(`at ${1}`); loop {}"]
        {
            prompt.send(&format!("{busy}\r"));
            prompt.expect("at 1\r\n");
            prompt.send("\x03");
            prompt.expect("cancelled");
            prompt.expect("millrace> ");
        }
        for _ in 0..2 {
            prompt.send("half typed");
            prompt.expect("typed");
            prompt.send("\x03");
            prompt.expect("millrace> ");
        }
        prompt.ask("keep * 11", "55");
        eventually("the shell is idle", || {
            let before = prompt.cpu_ticks();
            std::thread::sleep(std::time::Duration::from_millis(200));
            prompt.cpu_ticks() == before
        });
    }
}

#[test]
fn the_prompt_outlives_errors_and_reset_keeps_the_environments() {
    let mut prompt = Prompt::start(&["-D", "taskmanager.memory.managed.size=1m"]);
    let failures = [
        ("let = ;", "error"),
        ("fn f(n) { f(n + 1) } f(0)", "more than 1000 deep"),
        ("benv.generate_sequence(1, 1 << 40).collect()", "do not fit"),
        (
            "benv.generate_sequence(1, 1 << 40).group_by(|n| 7).reduce_group(|ns| ns).count()",
            "the group with the key 7",
        ),
        ("let x = 1;\r:reset\rx", "no variable `x`"),
    ];
    for (line, message) in failures {
        prompt.send(&format!("{line}\r"));
        prompt.expect(message);
        prompt.ask("benv.from_elements(1, 2).count() * 111", "222");
    }
    prompt.send(":quit\r");
    prompt.terminal.exp_eof().unwrap();
}

#[test]
fn help_completion_and_history_work() {
    let mut prompt = Prompt::start(&[]);
    prompt.ask("benv.generate_s\t(1, 321).cou\t()", "321");
    prompt.send(":help flatMap\r");
    prompt.expect("flat_map(function), on a data set");
    prompt.expect("millrace> ");
    prompt.ask("1000 + 234", "1234");
    prompt.send("\x04");
    prompt.terminal.exp_eof().unwrap();
    Prompt::start_in(prompt.folder, &[], &[]).ask("\x1b[A", "1234");
}

#[test]
fn control_characters_in_data_do_not_reach_the_terminal() {
    Prompt::start(&[]).ask(r#"benv.from_elements("\x1b[2J\x07").print()"#, "␛[2J␇");
}

#[test]
fn completion_knows_columns_and_runs_nothing() {
    let mut prompt = Prompt::start(&[]);
    prompt.ask("let orders = benv.read(\"data/ord\t\"); 11 * 11", "121");
    prompt.ask("ord\t.map(|r| r.quan\t * 100).sum(0).print()", "2500");
    prompt
        .ask("orders.group_by(\"cust\t\").agg(#{ n: sum(\"quan\t\") }).max(\"n\").map(|r| r.n * 101).print()", "1212");
    prompt.ask("orders.map(|r| r.status.to_up\t()).first(1).print()", "PAID");
    prompt.send("orders.write_as_text(\"ran\").name(`${benv.execute()}`).na\t\x03");
    prompt.expect("millrace> ");
    prompt.ask(":va\t", "status: string}>");
    assert!(!prompt.folder.path().join("ran").exists());
}

#[test]
fn a_table_fits_the_terminal_after_a_resize() {
    let mut prompt = Prompt::start(&[]);
    let expected = [
        (200, "│   id ┆ customer ┆ sku    ┆ quantity ┆ status │"),
        (40, "│   id ┆ customer ┆ … ┆ status │"),
        (40, "2 columns only in `page()`: sku, quanti…"),
        (25, "│   id ┆ … ┆ status │"),
        (10, "│   id │"),
    ];
    for (columns, line) in expected {
        prompt.resize(columns);
        prompt.send("benv.read(\"data/orders.csv\").show(1)\r");
        prompt.expect(line);
        prompt.expect("millrace> ");
    }
}

#[test]
fn a_long_job_shows_its_progress_and_a_keyed_stream_a_live_table() {
    let mut prompt = Prompt::start(&[]);
    prompt.send("benv.generate_sequence(1, 1 << 40).map(|n| sin(n)).sum(0).print()\r");
    prompt.expect(" rows, ");
    prompt.expect(" left");
    prompt.send("\x03");
    prompt.expect("cancelled");

    let log = prompt.folder.path().join("a.log");
    std::fs::write(&log, "tea\n").unwrap();
    prompt.send("senv.follow_text_file(\"a.log\").key_by(0).agg(#{ lines: count() }).show()\r");
    prompt.expect("tea    ┆     1 │");
    std::io::Write::write_all(&mut std::fs::File::options().append(true).open(&log).unwrap(), b"tea\nmug\n").unwrap();
    prompt.expect("tea    ┆     2 │");
    prompt.expect("2 keys");
    prompt.send("\x03");
    prompt.expect("cancelled");
}

#[test]
fn entries_can_be_searched_pasted_and_saved() {
    let mut prompt = Prompt::start(&[]);
    prompt.ask("let n = [\r20, 3]; n[0] * n[1]", "60");
    prompt.ask("n = 1; nope", "^^^^");
    prompt.ask("\x1220, 3", "60");
    prompt.send(":paste\r");
    prompt.expect("Ctrl-D");
    prompt.send("n.len()\r  .to_float() * 21\r\x04");
    prompt.expect("42.0");
    prompt.ask(":save a.rhai", "saved to a.rhai");
    assert_eq!(pipe(prompt.folder.path(), &["-f", "a.rhai"], "").stdout, "60\n60\n42.0\n");
    let mode = std::os::unix::fs::MetadataExt::mode(&prompt.folder.path().join("millrace/history").metadata().unwrap());
    assert_eq!(mode & 0o077, 0);
}

/// A workspace with these files, by their names and texts.
fn workspace_with(files: &[(&str, &str)]) -> TempDir {
    let folder = workspace();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// A hundred rows, each far wider than a terminal.
const WIDE: &str = r#"let wide = benv.generate_sequence(1, 100).map(|n| #{ n: n, a: 1 << 62, b: 1 << 62, c: 1 << 62, middle: `m${n}`, d: 1 << 62, e: 1 << 62, f: 1 << 62, z: `z${n}` }); 6 * 7"#;

#[test]
fn long_and_wide_results_go_to_the_users_pager() {
    let mut prompt = Prompt::start_in(workspace(), &["-p1"], &[("PAGER", "cat > paged; echo closed")]);
    let paged = prompt.folder.path().join("paged");
    prompt.ask(WIDE, "42");
    prompt.ask("wide.show(); wide.filter(|r| r.n < 3).show(50); wide.show_vertical(1); 7 * 11", "77");
    assert!(!paged.exists());
    for (view, last) in [("show(50)", "m50"), ("page(2)", "m2"), ("page()", "m100"), ("show_vertical(9)", "m9")] {
        prompt.ask(&format!("wide.{view}"), "closed");
        assert!(std::fs::read_to_string(&paged).unwrap().contains(last), "{view}");
    }
    prompt.ask(r#"benv.from_elements("\x1b[2J").page()"#, "closed");
    assert!(std::fs::read_to_string(&paged).unwrap().contains("␛[2J"));
}

#[test]
fn a_pager_may_be_missing_or_leave_early() {
    for pager in ["", "no-such-pager"] {
        let mut prompt = Prompt::start_in(workspace(), &[], &[("PAGER", pager)]);
        prompt.ask("benv.generate_sequence(1, 50).page()", "50 rows");
    }
    let mut prompt = Prompt::start_in(workspace(), &[], &[("PAGER", "true")]);
    prompt.ask("benv.generate_sequence(1, 20000).page(20000); 6 * 7", "42");
}

#[test]
fn a_script_at_a_terminal_opens_no_pager() {
    let mut command = limited(BINARY);
    command.args(["local", "-c", "benv.generate_sequence(1, 50).page()"]).env("TERM", "xterm").env("PAGER", "true");
    let mut terminal = spawn_with_options(command, Options::new().timeout_ms(Some(30_000))).unwrap();
    terminal.exp_string("50 rows").unwrap();
}

#[test]
fn tab_completes_names_with_spaces() {
    let files = [
        ("unit prices.csv", "unit price,unit cost,it's \"net\"\n3,2,5\n"),
        ("my job.rhai", "700 + 7"),
        ("lib.rhai", "fn triple(x) { 3 * x }"),
    ];
    let mut prompt = Prompt::start_in(workspace_with(&files), &[], &[]);
    prompt.ask("let t = benv.read(\"unit \t\"); 11 * 11", "121");
    prompt.ask("t.select(\"un\tp\t\").print()", "{unit price: 3}");
    prompt.ask("t.select(\"unit \t\tc\t\").print()", "{unit cost: 2}");
    prompt.ask("t.map(|r| r.un\tp\t\"] * 111).print()", "333");
    prompt.ask("t.map(|r| r.it\t * 111).print()", "555");
    prompt.ask("t.map(|r| r[\"it's \t\"] * 101).print()", "505");
    prompt.ask(":load my\t", "707");
    prompt.ask("import \"lib\" as tools; 12 * 12", "144");
    prompt.ask("too\t::tri\t(222)", "666");
}

#[test]
fn the_last_result_can_be_carried_on() {
    let mut prompt = Prompt::start(&[]);
    prompt.ask("benv.read(\"data/orders.csv\").filter(|r| r.id <= 2).show()", "2 rows");
    prompt.ask("_.map(|r| r.quan\t * 111)\r  .sum(0).print()", "555");
    prompt.ask("[1, 2]", "[1, 2]");
    prompt.ask("_ + [3]\r  .map(|n| n * 2)", "[1, 2, 6]");
    prompt.ask("benv.from_elements(1).cache()", "DataSet<long>");
    prompt.send(":vars\r");
    prompt.expect("_  DataSet<long>  cached");
}

#[test]
fn the_keys_follow_the_settings_of_readline() {
    let vi = "set editing-mode vi\n";
    let cases = [
        (vi, &[][..], true),
        ("# set editing-mode vi\n", &[], false),
        ("$if Bash\nset editing-mode vi\n$endif\n", &[], false),
        ("$if Bash\n$else\n$if term=xterm\n$include ~/keys\n$endif\n$endif\n", &[], true),
        ("$include ~/.inputrc\n$include ~/.inputrc\n", &[], false),
        ("", &[("INPUTRC", "keys")], true),
    ];
    for (settings, variables, is_vi) in cases {
        let folder = workspace_with(&[(".inputrc", settings), ("keys", vi)]);
        let mut prompt = Prompt::start_in(folder, &[], variables);
        // After Escape, `b` goes back a word with both. Then `i` inserts, or is inserted.
        prompt.send("\"<x\x1bbi>\x1b[F\".to_upper()\r");
        prompt.expect(if is_vi { "<>X" } else { "<I>X" });
    }
}

#[test]
fn help_on_a_topic_has_true_examples() {
    let folder = workspace();
    let run = |script: &str| succeeds(pipe(folder.path(), &["-p1"], script)).stdout;
    let overview = run(":help");
    let topics = overview.lines().find_map(|line| line.strip_prefix(" topics ")).unwrap();
    assert!(topics.contains("null") && topics.contains("date"));
    for topic in topics.trim().split(", ") {
        let page = run(&format!(":help {topic}"));
        let examples = page.split("\n\n").filter(|paragraph| paragraph.starts_with("  > ")).flat_map(str::lines);
        let (entries, printed): (Vec<_>, Vec<_>) = examples.map(str::trim).partition(|line| line.starts_with("> "));
        let script: String = entries.iter().map(|entry| format!("{}\n", &entry["> ".len()..])).collect();
        assert_eq!(Vec::from_iter(run(&script).lines()), printed, "{topic}");
    }
}

#[test]
fn a_module_travels_to_a_cluster_that_lacks_its_file() {
    let cluster = Cluster::start(&[2]);
    let module = "const START = date(2026, 3, 1);\nfn due(n) { global::START + days(twice(n)) }\nfn twice(n) { 2 * n }";
    for setting in ["execution.fallback false", "execution.compile false"] {
        std::fs::write(cluster.folder.path().join("lib.rhai"), module).unwrap();
        let job = "benv.from_elements(1).rebalance().map(|n| lib::due(n)).print()";
        let ran = cluster.run(&format!(":set {setting}\nimport \"lib\" as lib;\n:sh rm lib.rhai\n{job}"));
        assert_eq!(succeeds(ran).stdout, "2026-03-03\n");
    }
}

#[test]
fn sql_runs_at_its_semicolon_and_completes_tables_columns_and_functions() {
    let mut prompt = Prompt::start(&["--format", "csv"]);
    prompt.ask("let orders = benv.read(\"data/orders.csv\"); 11 * 11", "121");
    prompt.ask("SELECT 111 *\r3 AS n;", "333");
    prompt.ask("FROM ord\t o SELECT sum(o.quan\t) * 100;", "2500");
    prompt.ask("FROM orders SELECT initc\t(min(stat\t)) || '!';", "Paid!");
}
