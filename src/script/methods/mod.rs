//! The methods, by topic.

mod aggregates;
mod csv;
mod files;
mod jobs;
mod loops;
mod pairs;
mod placement;
mod records;
mod settings;
mod sinks;
mod sources;
mod state;
mod windows;

use super::catalogue::{On, Topic};

const ENVIRONMENTS: &[On] = &[On::Benv, On::Senv];
const DATA_SET: &[On] = &[On::DataSet];
const STREAM: &[On] = &[On::Stream];
const RECORDS: &[On] = &[On::DataSet, On::Stream];
const OPERATORS: &[On] = &[On::DataSet, On::Stream, On::Sink];

pub fn topics() -> Vec<Topic> {
    let topics = [
        ("Sources", sources::methods()),
        ("File options", files::methods()),
        ("CSV options", csv::methods()),
        ("Per record", records::methods()),
        ("Groups and aggregates", aggregates::methods()),
        ("Two inputs", pairs::methods()),
        ("Order and placement", placement::methods()),
        ("Loops", loops::methods()),
        ("Time and state", state::methods()),
        ("Windows", windows::methods()),
        ("Results and sinks", sinks::methods()),
        ("Jobs", jobs::methods()),
        ("Operator settings", settings::methods()),
    ];
    topics.into_iter().map(|(name, methods)| Topic { name, methods }).collect()
}
