//! Help at the prompt, and the reference, both made from the catalogue.

use indexmap::IndexSet;

use super::commands::{COMMANDS, table};
use crate::error::{Error, Result, nearest};
use crate::function::library::{Native, natives};
use crate::script::catalogue::{self, Method, TOPICS};

/// The library functions that users can call.
pub fn functions() -> impl Iterator<Item = &'static Native> + Clone {
    natives().iter().filter(|native| !native.help.is_empty())
}

fn receivers(method: &Method) -> String {
    method.on.iter().map(|on| on.name()).collect::<Vec<_>>().join(", ")
}

fn signature(native: &Native) -> String {
    let params: Vec<_> = native.params.iter().map(|(name, ty)| format!("{name}: {ty}")).collect();
    format!("{}({}): {}", native.name, params.join(", "), native.result)
}

fn listed(names: impl Iterator<Item = &'static str>) -> String {
    Vec::from_iter(IndexSet::<_>::from_iter(names)).join(", ")
}

pub fn about(name: &str) -> Result<String> {
    if name.is_empty() {
        let topics =
            TOPICS.iter().map(|topic| vec![topic.name.into(), listed(topic.methods.iter().map(|method| method.name))]);
        let library = vec!["Functions".into(), listed(functions().map(|native| native.name))];
        let commands =
            COMMANDS.iter().map(|command| vec![format!(":{} {}", command.name, command.argument), command.help.into()]);
        let rows = topics.chain([library, Vec::new()]).chain(commands);
        return Ok(format!(
            "`benv` reads data that ends, and `senv` reads streams. `:help NAME` explains a method.\n\n{}",
            table(rows)
        ));
    }
    let name = name.trim_matches(['.', '(', ')']);
    let methods = catalogue::all().filter(|method| method.is_called(name)).map(|method| {
        let output: String = method.output.lines().map(|line| format!("\n  {line}")).collect();
        format!("{}, on {}\n  {}\n\n  > {}{output}", method.signature, receivers(method), method.help, method.example)
    });
    let functions_called = functions()
        .filter(|native| native.name == name)
        .map(|native| format!("{}\n  {}", signature(native), native.help));
    let pages: Vec<_> = methods.chain(functions_called).collect();
    if !pages.is_empty() {
        return Ok(pages.join("\n\n"));
    }
    let names = catalogue::all().map(|method| method.name).chain(functions().map(|native| native.name));
    let hint =
        nearest(name, names).map_or("`:help` lists what there is".into(), |name| format!("did you mean `{name}`?"));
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
            let (signature, on, help, example) = (method.signature, receivers(method), method.help, method.example);
            page += format!("\n### `{signature}`\n\nOn {on}. {help}\n\n```rust\n{example}\n{output}```\n").as_str();
        }
    }
    page += "\n## Functions\n\nEach can also be called as a method of its first argument.\n\n| Function | Gives |\n|---|---|\n";
    page.extend(functions().map(|native| format!("| `{}` | {} |\n", signature(native), native.help)));
    page
}
