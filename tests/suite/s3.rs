//! Against the real server that `scripts/test-s3` starts. Every process has its endpoint and credentials, since a
//! client without them asks a cloud's metadata address.

use std::io::{BufRead, BufReader};
use std::path::Path;

use crate::recovery::{fails, succeeds};
use crate::storage;
use crate::support::{feed, finish, local, restart_server, setting, spawn};

fn root() -> String {
    assert!(setting("AWS_ENDPOINT_URL").starts_with("http://127.0.0.1:") && !setting("AWS_ACCESS_KEY_ID").is_empty());
    format!("s3://{}/{}", setting("S3_BUCKET"), fastrand::u32(..))
}

#[test]
#[ignore = "needs S3"]
fn every_format_is_written_and_read() {
    storage::check_formats(&root());
}

#[test]
#[ignore = "needs S3"]
fn listings_are_paged_and_globs_match() {
    storage::check_listing(&root());
}

#[test]
#[ignore = "needs S3"]
fn output_is_whole_or_absent() {
    storage::check_output_is_whole_or_absent(&root());
}

#[test]
#[ignore = "needs S3"]
fn a_killed_stream_resumes() {
    storage::check_checkpoints(&root());
}

#[test]
#[ignore = "needs S3"]
fn refusals_are_named_and_a_profile_gives_the_credentials() {
    let script = format!("benv.read(\"{}/a.csv\").count()", root());
    let refused = fails(
        feed(local(&[]).env("AWS_SECRET_ACCESS_KEY", "wrong-word").spawn().unwrap(), &script),
        "SignatureDoesNotMatch",
    );
    assert!(!refused.stderr.contains("wrong-word"));
    fails(storage::run("s3://no-such-bucket", "benv.read(`${root}/a.csv`).count()"), "s3://no-such-bucket/a.csv");

    let profile = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&profile, format!("[work]\naws_secret_access_key = {}\n", setting("AWS_SECRET_ACCESS_KEY")))
        .unwrap();
    // The key's id stays in its variable, so that the client never looks elsewhere for credentials.
    let mut shell = local(&[]);
    shell
        .env_remove("AWS_SECRET_ACCESS_KEY")
        .env("AWS_PROFILE", "work")
        .env("AWS_SHARED_CREDENTIALS_FILE", profile.path());
    fails(feed(shell.spawn().unwrap(), &script), "there is no such file");
}

#[test]
#[ignore = "needs S3"]
fn the_server_may_restart_in_the_middle_of_a_read() {
    let root = root();
    succeeds(storage::run(
        &root,
        "benv.generate_sequence(1, 12000000).write_as_text(`${root}/big.txt`); benv.execute();",
    ));
    let slowly = ".filter(|n| { if n % 20000 == 0 { let end = now() + millis(2); while now() < end {} } true })";
    let script = format!(
        "let all = senv.read(\"{root}/big.txt\").map(|line| parse_int(line)){slowly}; all.filter(|n| n == 1).print();
        all.count_window_all(12000000).reduce(|a, b| a + b).print(); senv.execute();"
    );
    let mut job = spawn(Path::new("/"), &["-p", "1", "-c", &script]);
    let mut lines = BufReader::new(job.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "1");
    restart_server("S3_PID_FILE");
    let rest: Vec<_> = lines.collect();
    succeeds(finish(job));
    assert_eq!(rest, ["72000006000000"]);
}
