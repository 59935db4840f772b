//! SQL's options for reading and writing files, as the methods and options that scripts have.

use rhai::Dynamic;

use super::flow::Flow;
use super::sql::Runner;
use crate::connector::extension;
use crate::connector::extensions::{ARROW, CSV, JSON, PARQUET};
use crate::error::{Error, Result};
use crate::fail;
use crate::function::dialect::to_dynamic;
use crate::plan::Graph;
use crate::plan::builder::Relation;
use crate::sql::{self, Options};
use crate::value::Value;

/// Each option of a reader, with the method that it stands for.
const READ_OPTIONS: [(&str, &str); 11] = [
    ("names", "pojo_type"),
    ("delim", "field_delimiter"),
    ("sep", "field_delimiter"),
    ("delimiter", "field_delimiter"),
    ("quote", "parse_quoted_strings"),
    ("skip", "skip_lines"),
    ("comment", "ignore_comments"),
    ("nullstr", "null_values"),
    ("dateformat", "date_format"),
    ("decimal_separator", "decimal_separator"),
    ("encoding", "encoding"),
];

const FORMATS: [(&str, &[&str]); 4] = [("csv", CSV), ("json", JSON), ("parquet", PARQUET), ("arrow", ARROW)];

pub fn read(runner: &Runner, path: &str, format: Option<&str>, options: &Options) -> Result<Relation> {
    let method = format.map_or("read".into(), |format| format!("read_{format}_file"));
    let mut source = runner.step(&Flow::environment(false), &method, [path.into()])?;
    for (name, value) in options {
        source = match (name.as_str(), value) {
            _ if let Some((_, method)) = READ_OPTIONS.iter().find(|(known, _)| known == name) => {
                runner.step(&source, method, [to_dynamic(value)])?
            }
            ("types" | "dtypes", Value::Row(names, types)) => {
                let own_name = |ty: &Value| Ok(Value::Str(sql::type_named(&ty.to_string())?.to_string()));
                let types = Value::Row(names.clone(), types.iter().map(own_name).collect::<Result<_>>()?);
                runner.step(&source, "column_types", [to_dynamic(&types)])?
            }
            ("header", Value::Bool(_)) => runner.step(&source, "header", [to_dynamic(value)])?,
            ("ignore_errors", Value::Bool(true)) => runner.step(&source, "ignore_invalid_lines", [])?,
            ("null_padding", Value::Bool(true)) => runner.step(&source, "pad_short_rows", [])?,
            ("hive_partitioning", Value::Bool(false)) => runner.step(&source, "ignore_partitions", [])?,
            // These are what happens anyway.
            ("ignore_errors" | "null_padding", Value::Bool(false))
            | ("hive_partitioning" | "auto_detect", Value::Bool(true))
            | ("sample_size", _) => source,
            _ => {
                let error = Error::new(format!("this function has no option `{name} = {value}`"));
                return Err(error
                    .note(format!("`benv.{method}` has more options, and SQL can name the variable that holds it")));
            }
        };
    }
    Ok(source.relation)
}

/// Writes the rows now. Other sinks go on waiting for `execute`.
pub fn copy(runner: &Runner, rows: &Flow, path: &str, options: &Options) -> Result<()> {
    let own_extension = extension(path.as_ref());
    let by_extension = FORMATS.iter().find(|(_, extensions)| extensions.contains(&own_extension.as_str()));
    let mut format = by_extension.map_or("csv", |(format, _)| format);
    let mut settings = rhai::Map::new();
    for (name, value) in options {
        let setting = match (name.as_str(), value) {
            ("format", Value::Str(given)) => {
                let known = FORMATS.iter().find(|(known, _)| known.eq_ignore_ascii_case(given));
                (format, _) = *known.ok_or("the formats are csv, json, parquet and arrow")?;
                continue;
            }
            ("header", Value::Bool(true)) => continue,
            ("delimiter" | "delim" | "sep", _) => "field_delimiter",
            ("overwrite" | "partition_by" | "spreadsheet", _) => name,
            _ => fail!(
                "COPY has no option `{name} {value}`: it has FORMAT, DELIMITER, PARTITION_BY, OVERWRITE and SPREADSHEET"
            ),
        };
        settings.insert(setting.into(), to_dynamic(value));
    }
    let sink = runner.step(rows, &format!("write_as_{format}"), [path.into(), Dynamic::from_map(settings)])?;
    runner.runtime.undefine(&sink);
    runner.runtime.run(Graph::ending_in(&[sink.step().clone()], false), None).map(drop).map_err(|mut error| {
        error.notes.iter_mut().for_each(|note| *note = note.replace("#{ overwrite: true }", "(OVERWRITE)"));
        error
    })
}
