//! Scripts beside what they print. In a transcript, `### title [flags]` starts a case, and `---` ends its script.
//! Lines `file NAME: TEXT` before the script make files. Stderr is shown after `!`.

use crate::support::{check_file, files, pipe, project, workspace};

fn run_case(case: &str) -> String {
    let (given, _) = case.split_once("\n---\n").unwrap_or((case.trim_end(), ""));
    let (title, mut script) = given.split_once('\n').unwrap();
    let folder = workspace();
    while let Some((file, rest)) = script.strip_prefix("file ").and_then(|rest| rest.split_once('\n')) {
        let (name, text) = file.split_once(':').unwrap();
        let escapes = [("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t"), ("\\B", "\u{FEFF}")];
        let text = escapes
            .iter()
            .fold(text.trim_start_matches(' ').to_owned(), |text, (escape, meaning)| text.replace(escape, meaning));
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text.split("\\X").map(str::as_bytes).collect::<Vec<_>>().join(&0xFF)).unwrap();
        script = rest;
    }
    let flags = title.split_once('[').map_or("-p 1", |(_, flags)| flags.trim_end_matches(']'));
    let ran = pipe(folder.path(), &flags.split(' ').collect::<Vec<_>>(), script);
    let stderr: String = ran.stderr.lines().map(|line| format!("! {line}").trim_end().to_owned() + "\n").collect();
    let status = if ran.status == 0 { String::new() } else { format!("status {}\n", ran.status) };
    format!("### {given}\n---\n{}{stderr}{status}", ran.stdout)
}

#[test]
fn transcripts_hold() {
    for path in files(&project("tests/transcripts"), "txt") {
        let text = format!("\n{}", std::fs::read_to_string(&path).unwrap());
        check_file(&path, &text.split("\n### ").skip(1).map(run_case).collect::<Vec<_>>().join("\n"));
    }
}
