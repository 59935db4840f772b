//! Help at the prompt, and the reference, both made from the catalogue.

use indexmap::IndexSet;
use regex::Regex;

use super::commands::{COMMANDS, Command};
use super::{guides, habits};
use crate::error::{Error, Result, nearest};
use crate::function::library::{self, GENERICS, Native, natives};
use crate::plan::{Aggregator, EXAMPLE_RECORDS};
use crate::script::OVER_FUNCTIONS;
use crate::script::catalogue::{self, Method, TOPICS};
use crate::view::listing;

/// Each line is a function's name, a call of it, and after `=>` what that gives.
const EXAMPLES: &str = include_str!("examples.txt");
const OTHER_TOPICS: [&str; 3] = ["aggregates", "functions", "commands"];

/// Something to call that is not a flow's method.
pub struct Callable {
    pub name: &'static str,
    signature: String,
    help: &'static str,
    /// A call, and what it prints.
    pub example: Option<(String, String)>,
}

/// A call of one of the library's functions, and what that gives.
fn example_of(name: &str) -> Option<(String, String)> {
    let line = EXAMPLES.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '))?;
    let (call, result) = line.split_once(" => ")?;
    Some((call.into(), result.into()))
}

/// Those of the library that have help.
pub fn functions() -> Vec<Callable> {
    let callable = |name, signature, help| Callable { name, signature, help, example: example_of(name) };
    let natives = natives().iter().map(|native| callable(native.name, signature(native), native.help));
    let generics = GENERICS.iter().map(|generic| {
        let signature = format!("{}({}): {}", generic.name, generic.params.join(", "), (generic.result)());
        callable(generic.name, signature, generic.help)
    });
    natives.chain(generics).filter(|callable| !callable.help.is_empty()).collect()
}

pub fn aggregates() -> Vec<Callable> {
    let each = Aggregator::all().map(|aggregator| {
        let name = aggregator.name();
        let (argument, result) = aggregator.example;
        let call = format!("{EXAMPLE_RECORDS}.agg(#{{ x: {name}({argument}) }}).print()");
        Callable {
            name,
            signature: format!("{}, in `agg`", aggregator.signature),
            help: aggregator.help,
            example: Some((call, format!("{{x: {result}}}"))),
        }
    });
    let for_over = OVER_FUNCTIONS.iter().map(|function| {
        let name = function.name();
        let (arguments, result) = function.example;
        let call =
            format!(r#"{EXAMPLE_RECORDS}.sort_by("n").over(#{{ x: {name}({arguments}) }}).map(|r| r.x).collect()"#);
        let signature = format!("{}, in `over`", function.signature);
        Callable { name, signature, help: function.help, example: Some((call, result.into())) }
    });
    each.chain(for_over).collect()
}

/// What there is help on.
pub fn subjects() -> Vec<String> {
    let mut names: Vec<_> = catalogue::all().map(|method| method.name).collect();
    names.extend(library::names());
    names.extend(aggregates().iter().map(|function| function.name));
    names.extend(OTHER_TOPICS);
    names.extend(TOPICS.iter().map(|topic| topic.key));
    names.into_iter().chain(guides::names()).map(String::from).collect()
}

fn receivers(method: &Method) -> String {
    method.on.iter().map(|on| on.name()).collect::<Vec<_>>().join(", ")
}

fn signature(native: &Native) -> String {
    let params: Vec<_> = native.params.iter().map(|(name, ty)| format!("{name}: {}", ty.kind())).collect();
    format!("{}({}): {}", native.name, params.join(", "), native.result_name())
}

/// Each name once.
fn listed(names: impl Iterator<Item = &'static str>) -> String {
    let distinct: IndexSet<_> = names.collect();
    Vec::from_iter(distinct).join(", ")
}

fn command_row(command: &Command) -> Vec<String> {
    vec![format!(":{} {}", command.name, command.argument), command.help.into()]
}

fn overview() -> String {
    let mut rows = Vec::new();
    for topic in TOPICS.iter() {
        rows.push(vec![topic.key.into(), listed(topic.methods.iter().map(|method| method.name))]);
    }
    for (key, callables) in [("aggregates", aggregates()), ("functions", functions())] {
        rows.push(vec![key.into(), listed(callables.iter().map(|callable| callable.name))]);
    }
    rows.push(vec!["topics".into(), listed(guides::names())]);
    rows.push(Vec::new());
    rows.extend(COMMANDS.iter().map(command_row));
    let rows = listing(rows);
    format!(
        "`benv` reads data that ends, and `senv` reads streams.\n`:help NAME` explains a method, a function or a topic.\n\n{rows}"
    )
}

fn topic(key: &str) -> Option<String> {
    let rows =
        |all: Vec<Callable>| listing(all.into_iter().map(|callable| vec![callable.signature, callable.help.into()]));
    Some(match key {
        "aggregates" => rows(aggregates()),
        "functions" => rows(functions()),
        "commands" => listing(COMMANDS.iter().map(command_row)),
        _ => {
            let methods = &TOPICS.iter().find(|topic| topic.key == key)?.methods;
            listing(methods.iter().map(|method| vec![method.signature.into(), method.help.into()]))
        }
    })
}

/// An example as it would look at the prompt, to follow a page.
fn shown(example: &str, output: &str) -> String {
    let output: String = output.lines().map(|line| format!("\n  {line}")).collect();
    format!("\n\n  > {example}{output}")
}

fn method_page(method: &Method) -> String {
    let example = shown(method.example, method.output);
    format!("{}, on {}\n  {}{example}", method.signature, receivers(method), method.help)
}

/// Those of `callables` that have this name, with one example for all.
fn overloads_page(name: &str, mut callables: Vec<Callable>) -> Option<String> {
    callables.retain(|callable| library::is_spelling(name, callable.name));
    let (call, output) = callables.first()?.example.as_ref()?;
    let texts: Vec<_> =
        callables.iter().map(|callable| format!("{}\n  {}", callable.signature, callable.help)).collect();
    Some(format!("{}{}", texts.join("\n"), shown(call, output)))
}

fn command_page(name: &str) -> Option<String> {
    let command = COMMANDS.iter().find(|command| command.name == name.trim_start_matches(':'))?;
    Some(command_row(command).join("\n  "))
}

/// The methods and functions whose name or help has a word that starts so.
fn mentions(word: &str) -> Option<String> {
    let start = Regex::new(&format!(r"(?i)(\b|_){}", regex::escape(word))).ok()?;
    let methods = catalogue::all().map(|method| (method.name, method.signature.to_owned(), method.help));
    let callables = aggregates().into_iter().chain(functions());
    let all = methods.chain(callables.map(|callable| (callable.name, callable.signature, callable.help)));
    let found = all.filter(|(name, _, help)| start.is_match(name) || start.is_match(help));
    let rows: Vec<_> = found.map(|(_, signature, help)| vec![signature, help.into()]).collect();
    (!rows.is_empty()).then(|| format!("These mention `{word}`:\n\n{}", listing(rows)))
}

fn sql_functions() -> String {
    let names: std::collections::BTreeSet<_> = crate::sql::function_names().collect();
    listing(vec![vec!["SQL's functions".into(), listed(names.into_iter())]])
}

/// All that goes by this name, or else mentions it.
pub fn about(name: &str) -> Result<String> {
    let name = name.trim_matches(['.', '(', ')']);
    if name.is_empty() {
        return Ok(overview());
    }
    let mut pages = Vec::from_iter(guides::about(name));
    pages.extend(catalogue::all().filter(|method| method.is_called(name)).map(method_page));
    pages.extend(name.eq_ignore_ascii_case("sql").then(sql_functions));
    pages.extend(topic(&name.to_lowercase()));
    pages.extend(overloads_page(name, aggregates()));
    pages.extend(overloads_page(name, functions()));
    pages.extend(command_page(name));
    if !pages.is_empty() {
        return Ok(pages.join("\n\n"));
    }
    let by_other_name = habits::our_name(name).map(|ours| format!("Here it is {ours}."));
    if let Some(page) = by_other_name.or_else(|| mentions(name)) {
        return Ok(page);
    }
    let hint = match nearest(name, subjects().iter().map(String::as_str)) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => "`:help` lists what there is".into(),
    };
    Err(Error::new(format!("there is no help on `{name}`")).note(hint))
}

/// The reference, as Markdown.
pub fn reference() -> String {
    let mut page = String::from(
        "# Reference\n\nMade from the method catalogue, as `:help` is. Every name also has Flink's camelCase spelling.\n\
         Examples run at parallelism 1, beside the `data` folder of `scripts/`.\n",
    );
    for topic in TOPICS.iter() {
        page += format!("\n## {}\n", topic.name).as_str();
        for method in &topic.methods {
            let output: String = method.output.lines().map(|line| format!("// {line}\n")).collect();
            let Method { signature, help, example, .. } = method;
            let on = receivers(method);
            page += format!("\n### `{signature}`\n\nOn {on}. {help}\n\n```rust\n{example}\n{output}```\n").as_str();
        }
    }
    let sections = [
        ("Aggregates", "For `agg`. Each takes a field or a closure, and skips nulls.", aggregates()),
        ("Functions", "Each can also be called as a method of its first argument.", functions()),
    ];
    for (heading, introduction, all) in sections {
        page += format!("\n## {heading}\n\n{introduction}\n\n| Call | Gives |\n|---|---|\n").as_str();
        for callable in all {
            let signature = callable.signature.trim_end_matches(", in `agg`").trim_end_matches(", in `over`");
            page += format!("| `{signature}` | {} |\n", callable.help).as_str();
        }
    }
    page
}
