//! The methods, by topic.

mod aggregates;
mod cache;
mod csv;
mod extensions;
mod files;
mod formatted;
mod jobs;
mod kafka;
mod loops;
mod pairs;
mod placement;
mod plots;
mod records;
mod recovery;
mod reshaping;
mod settings;
mod sinks;
mod sources;
mod sql;
mod state;
mod views;
mod windows;

pub use sources::expand_path;
pub use sql::{SqlLine, SqlTexts};

use super::catalogue::{On, Topic};

const ENVIRONMENTS: &[On] = &[On::Benv, On::Senv];
const DATA_SET: &[On] = &[On::DataSet];
const STREAM: &[On] = &[On::Stream];
const RECORDS: &[On] = &[On::DataSet, On::Stream];
const OPERATORS: &[On] = &[On::DataSet, On::Stream, On::Sink];

pub fn topics() -> Vec<Topic> {
    let topics = [
        ("sources", "Sources", sources::methods()),
        ("files", "File options", files::methods()),
        ("csv", "CSV options", csv::methods()),
        ("records", "Per record", records::methods()),
        ("groups", "Groups and aggregates", aggregates::methods()),
        ("reshaping", "Windows over rows, and pivots", reshaping::methods()),
        ("joins", "Two inputs", pairs::methods()),
        ("order", "Order and placement", placement::methods()),
        ("queries", "SQL", vec![sql::method()]),
        ("loops", "Loops", loops::methods()),
        ("state", "Time and state", state::methods()),
        ("windows", "Windows", windows::methods()),
        ("checkpoints", "Checkpoints", recovery::methods()),
        ("kafka", "Kafka", kafka::methods()),
        ("plots", "Tables and plots", views::methods().into_iter().chain(plots::methods()).collect()),
        ("sinks", "Results and sinks", sinks::methods()),
        ("execution", "Jobs", jobs::methods()),
        ("operators", "Operator settings", settings::methods()),
    ];
    topics.into_iter().map(|(key, name, methods)| Topic { key, name, methods }).collect()
}
