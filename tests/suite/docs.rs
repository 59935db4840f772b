//! Every example in the help, the manual and `scripts/` is run.

use millrace::script::catalogue;

use crate::support::{check_file, files, pipe, project, workspace};

/// A script's output stands in the comments after `// prints:`.
fn check_script(name: &str, script: &str, flags: &[&str]) {
    let (_, printed) =
        script.split_once("// prints:\n").unwrap_or_else(|| panic!("{name} does not say what it prints"));
    let expected: Vec<_> = printed.lines().map(|line| line.strip_prefix("// ").unwrap_or("")).collect();
    let ran = pipe(workspace().path(), flags, script);
    assert_eq!((ran.status, ran.stdout.lines().collect::<Vec<_>>()), (0, expected), "{name}: {script}\n{}", ran.stderr);
}

#[test]
fn every_method_has_help_and_a_true_example() {
    for method in catalogue::all() {
        assert!(method.help.ends_with('.') && method.example.contains(method.name), "{}", method.name);
        let ran = pipe(workspace().path(), &["-p", "1", "-D", "execution.fallback=false"], method.example);
        assert_eq!(ran.stdout.trim_end(), method.output, "{}\n{}", method.example, ran.stderr);
        assert!(ran.status == 0 || ran.stderr.contains("never ran"), "{}\n{}", method.example, ran.stderr);
    }
}

#[test]
fn every_function_and_aggregate_has_a_true_example() {
    let folder = workspace();
    for callable in millrace::shell::functions().into_iter().chain(millrace::shell::aggregates()) {
        let (call, output) = callable.example.expect(callable.name);
        let ran = pipe(folder.path(), &["-D", "execution.fallback=false"], &call);
        assert!(
            call.contains(callable.name) && ran.stdout.trim_end() == output,
            "{call}: {}{}",
            ran.stdout,
            ran.stderr
        );
    }
}

#[test]
fn the_reference_is_current() {
    check_file(&project("docs/reference.md"), &millrace::shell::reference());
}

#[test]
fn example_scripts_print_what_they_say() {
    for path in files(&project("scripts"), "rhai") {
        let script = std::fs::read_to_string(&path).unwrap();
        for flags in [
            ["-p1", "-Dexecution.fallback=false"],
            ["-p3", "-Dexecution.fallback=false"],
            ["-p2", "-Dexecution.compile=false"],
        ] {
            check_script(&path.display().to_string(), &script, &flags);
        }
    }
}

#[test]
fn the_manual_is_true_and_its_links_lead_somewhere() {
    for page in files(&project("docs"), "md")
        .into_iter()
        .chain([project("README.md")])
        .filter(|page| !page.ends_with("reference.md"))
    {
        let text = std::fs::read_to_string(&page).unwrap();
        for block in text.split("```rust\n").skip(1) {
            check_script(&page.display().to_string(), block.split_once("```").unwrap().0, &["-p", "2"]);
        }
        let links = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for link in links.filter(|link| link.ends_with(".md") || link.ends_with('/')) {
            assert!(page.with_file_name(link).exists(), "{} links to {link}", page.display());
        }
    }
}
