//! Hints for entries that fail because they are written in Scala or Python, or forget about null.

use regex::Regex;

use super::syntax::{self, Class};
use crate::error::{Cause, Error};
use crate::script::catalogue;

const MAX_HINTS: usize = 3;

/// As in Scala's `map(_ + 1)`. Here `_` is the last result, so the entry may fail in any way.
const PLACEHOLDER: (&str, &str) = (
    r"\.(map|flat_?[mM]ap|filter|reduce|\w+(_by|By))\(\s*_\s*[^\w\s|,)]",
    "a closure names its parameter, as in `|x| x + 1`",
);

/// Patterns in an entry's code, each with how Rhai says it.
const SYNTAX: [(&str, &str); 15] = [
    (r"\b(val|var)\s+\w", "variables are declared with `let`"),
    (r"\bdef\s+\w", "a function is written `fn name(x) { x + 1 }`"),
    (r"\blambda\b", "a closure is written `|x| x + 1`"),
    (r"\w\._\d", "a tuple's fields are `t[0]`, `t[1]` and so on, as in `|t| t[0]`"),
    PLACEHOLDER,
    (r"[({,]\s*(\w+|\([\w\s,]*\))\s*(=>|->)", "a closure is written `|x| x + 1`, or `|a, b| a + b`"),
    (r"(^|[|=>(,\[])\s*\([^(),]*(\([^()]*\)[^(),]*)*,", "a tuple is an array, as in `[word, 1]`"),
    (r"\b(None|null|nil|NULL)\b", "null is written `()`"),
    (r"\b(True|False)\b", "booleans are `true` and `false`"),
    (r"[^.\w](and|or|not|AND|OR|NOT)\s", "the logical operators are `&&`, `||` and `!`"),
    (r"[(=|]\s*\{\s*\w*\s*:", "a row is written `#{ name: value }`"),
    (r"^\s*(import|from) \w", r#"`benv` and `senv` need no import; a file of your own is `import "lib" as lib`"#),
    (r"\b(Array|List|Seq)\(", "an array is written `[1, 2]`"),
    (r"\bnew\s+[A-Z]", "there are no classes; a row is written `#{ name: value }`"),
    (r"^\s*\w+\s*=[^=]", "a new variable needs `let`"),
];

/// Other tools' names, and ours.
const NAMES: [(&str, &str); 21] = [
    ("head limit take", "`show(n)` or `first(n)`"),
    ("groupby", "`group_by`"),
    ("where query", "`filter`"),
    ("order_by orderBy sort_values sort sorted", "`sort_by`"),
    ("value_counts", "`group_by(key).agg(#{ n: count() })`"),
    ("with_column withColumn with_columns assign", "`map(|r| { r.name = value; r })`"),
    ("drop_duplicates unique", "`distinct`"),
    ("merge", "`join`"),
    ("read_csv read_parquet read_json", "`benv.read(path)`"),
    ("avg", "`mean`"),
    ("lower toLowerCase lowercase", "`to_lower`"),
    ("upper toUpperCase uppercase", "`to_upper`"),
    ("strip", "`trim`"),
    ("length size", "`len`"),
    ("str int float toInt toDouble", "`to_string`, `parse_int` or `parse_float`"),
    ("println printf", "`print`"),
    ("schema dtypes info printSchema", "`columns()` or `describe()`"),
    ("shape nrows", "`count()`"),
    ("fillna coalesce ifnull nvl fill_null", "`x ?? default`"),
    ("isna isnull is_null notna notnull dropna", "`x == ()` or `x != ()`"),
    ("melt", "`unpivot`"),
];

/// A pattern in an error's message, and its hint, in which `$1` is the pattern's group.
const MESSAGES: [(&str, &str); 9] = [
    (
        r#"^Invalid character: '([^"\\]{0,60})'$"#,
        r#"text stands in double quotes, as in `"$1"`; single quotes hold one character"#,
    ),
    (r"^there is no `(\w+)` for \(null\)", "`x?.$1()` gives null for null, and `x ?? default` replaces it"),
    (r"^there is no `(\w+)` for \(null, ", "`x?.$1(…)` gives null for null, and `x ?? default` replaces it"),
    (r"^null has no property `(\w+)`", "`x?.$1` gives null for null, and `x ?? default` replaces it"),
    (r"^null cannot be indexed", "`x?[key]` gives null for null, and `x ?? default` replaces it"),
    (r"^expected \w+, but got null|^there is no `\w+` for \(.*, null[,)]", "`x ?? default` replaces a null"),
    (
        r"^there is no (?:function )?`(param|env)`",
        "an operator's closure cannot call `$1`; put its value in a variable first",
    ),
    (r"^there is no variable `_`", "`_` is the last result, of which there is none yet"),
    (r"^Module not found", "`import` takes a path in quotes, outside all blocks and functions"),
];

/// What Rhai's messages call a data set or stream.
const A_FLOW: &str = "flow ";
const COLUMN_HINT: &str = r#"a column is named in an operator, as in `select("name")` or `map(|r| r.name)`"#;

pub fn with_hint(mut error: Error, entry: &str) -> Error {
    let code = code_of(entry);
    if let Some(ours) = missing_name(&error.message).and_then(our_name) {
        // It is a better answer than these.
        error.notes.retain(|note| !note.starts_with("did you mean") && !note.starts_with("`:help`"));
        return error.note(format!("here it is {ours}"));
    }
    if let Some(complaint) = error.message.strip_prefix(A_FLOW) {
        let hint = flow_hint(complaint);
        error.message = format!("a data set or stream {complaint}");
        return error.note(hint);
    }
    let has_placeholder = hint_if_found(PLACEHOLDER, &code).is_some();
    if !has_placeholder && let Some(hint) = message_hint(&error.message) {
        return error.note(hint);
    }
    let may_be_habit = has_placeholder
        || error.cause == Cause::Syntax
        || error.message.starts_with("there is no variable")
        || error.message.contains("property `_");
    if may_be_habit {
        error.notes.extend(syntax_hints(&code).into_iter().map(String::from));
    }
    error
}

/// What an error says there is no such thing as.
fn missing_name(message: &str) -> Option<&str> {
    message.strip_prefix("there is no ")?.split('`').nth(1)
}

/// For a name that another tool has.
pub fn our_name(name: &str) -> Option<&'static str> {
    let (_, ours) = NAMES.iter().find(|(theirs, _)| theirs.split(' ').any(|theirs| theirs == name))?;
    Some(ours)
}

/// For a data set that is taken for a data frame, as in `f.columns`, `f.origin` and `f["origin"]`.
fn flow_hint(complaint: &str) -> String {
    match complaint.split('`').nth(1) {
        Some(name) if catalogue::all().any(|method| method.is_called(name)) => format!("it is a method: `{name}()`"),
        Some(name) if let Some(ours) = our_name(name) => format!("here it is {ours}"),
        _ => COLUMN_HINT.into(),
    }
}

fn message_hint(message: &str) -> Option<String> {
    MESSAGES.into_iter().find_map(|(pattern, template)| {
        let found = Regex::new(pattern).expect("a valid pattern").captures(message)?;
        let mut hint = String::new();
        found.expand(template, &mut hint);
        Some(hint)
    })
}

/// Without strings and comments.
fn code_of(entry: &str) -> String {
    let classes = syntax::classes(entry);
    entry.char_indices().filter(|(at, _)| classes[*at] == Class::Code).map(|(_, letter)| letter).collect()
}

fn hint_if_found((pattern, hint): (&str, &'static str), code: &str) -> Option<&'static str> {
    Regex::new(pattern).expect("a valid pattern").is_match(code).then_some(hint)
}

fn syntax_hints(code: &str) -> Vec<&'static str> {
    SYNTAX.into_iter().filter_map(|habit| hint_if_found(habit, code)).take(MAX_HINTS).collect()
}
