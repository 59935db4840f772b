//! The ends of chains that write, or report to the shell.

use std::sync::Arc;

use super::show::Show;
use crate::connector::summary::Summary;
use crate::connector::{CacheWriter, Encoder, Progress, Sink, Writer};
use crate::error::Result;
use crate::runtime::chain::{Operator, Output};
use crate::runtime::context::{Event, Site, Task};
use crate::value::{BatchBuilder, Layout, Rows, Type};

/// Text is handed on in pieces of about this size.
const TEXT_BYTES: usize = 128 << 10;

pub fn build(id: usize, sink: &Sink, record: &Type, site: &Site) -> Result<Box<dyn Operator>> {
    let (task, subtask) = (site.task.clone(), site.task.subtask);
    Ok(match sink {
        Sink::Print { label, .. } => {
            let number = (subtask.count > 1).then(|| (subtask.index + 1).to_string());
            let parts: Vec<_> = label
                .iter()
                .flat_map(|label| [label.clone()].into_iter().chain(number.clone()))
                .filter(|part| !part.is_empty())
                .collect();
            let prefix = if parts.is_empty() { String::new() } else { parts.join(":") + "> " };
            Box::new(Print { id, encoder: Encoder::lines(record, prefix), task })
        }
        Sink::Collect => Box::new(Collect { builder: BatchBuilder::new(&Layout::new(record)), task }),
        Sink::Show { rows, is_keyed } => Box::new(Show::new(record, *rows, *is_keyed, site)),
        Sink::Summarize(summary) => {
            Box::new(Summarize { summary: Some(summary.clone()), record: record.clone(), task })
        }
        Sink::Cache(id) => {
            Box::new(Cache { writer: CacheWriter::new(&task.job.shelf[&(*id, subtask.index)], record)?, task })
        }
        Sink::Count => Box::new(Count { count: 0, task: Some(task) }),
        Sink::Discard | Sink::Drain => Box::new(Count { count: 0, task: None }),
        Sink::File { target, encoding } => {
            Box::new(Write { writer: Writer::file(target, encoding, record, subtask)?, task })
        }
        Sink::Socket { host, port } => Box::new(Write { writer: Writer::socket(host, *port, record)?, task }),
    })
}

struct Print {
    id: usize,
    encoder: Encoder,
    task: Arc<Task>,
}

impl Print {
    fn send(&mut self, is_last: bool) -> Result<()> {
        let text = std::mem::take(&mut self.encoder.text);
        self.task.report(Event::Printed { sink: self.id, subtask: self.task.subtask.index, text, is_last })
    }
}

impl Operator for Print {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.encoder.encode(rows)?;
        if self.encoder.text.len() >= TEXT_BYTES { self.send(false) } else { Ok(()) }
    }

    fn produce(&mut self, _: &mut Output) -> Result<Progress> {
        self.send(true).map(|()| Progress::Done)
    }

    fn flush(&mut self) -> Result<()> {
        if self.encoder.text.is_empty() { Ok(()) } else { self.send(false) }
    }
}

struct Write {
    writer: Writer,
    task: Arc<Task>,
}

impl Operator for Write {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.writer.encoder.encode(rows)?;
        if self.writer.encoder.text.len() >= TEXT_BYTES { self.flush() } else { Ok(()) }
    }

    fn produce(&mut self, _: &mut Output) -> Result<Progress> {
        self.flush().and_then(|()| self.writer.finish()).map(|()| Progress::Done)
    }

    fn flush(&mut self) -> Result<()> {
        self.writer.flush(&|| self.task.carry_on())
    }
}

struct Collect {
    builder: BatchBuilder,
    task: Arc<Task>,
}

impl Operator for Collect {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.builder.extend(rows.iter());
        self.task.report(Event::Collected { subtask: self.task.subtask.index, batch: self.builder.finish() })
    }
}

struct Count {
    count: u64,
    /// Who is told, unless the records are only discarded.
    task: Option<Arc<Task>>,
}

impl Operator for Count {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.count += rows.len as u64;
        Ok(())
    }

    fn produce(&mut self, _: &mut Output) -> Result<Progress> {
        self.task.iter().try_for_each(|task| task.report(Event::Counted(self.count))).map(|()| Progress::Done)
    }
}

struct Summarize {
    summary: Option<Summary>,
    record: Type,
    task: Arc<Task>,
}

impl Operator for Summarize {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.summary.iter_mut().try_for_each(|summary| summary.add(&self.record, rows))
    }

    fn produce(&mut self, _: &mut Output) -> Result<Progress> {
        self.summary.take().into_iter().try_for_each(|summary| self.task.report(Event::Summarized(summary)))?;
        Ok(Progress::Done)
    }
}

/// It counts the bytes that it has written.
struct Cache {
    writer: CacheWriter,
    task: Arc<Task>,
}

impl Operator for Cache {
    fn push(&mut self, _: usize, rows: Rows, _: &mut Output) -> Result<()> {
        self.writer.write(rows)
    }

    fn produce(&mut self, _: &mut Output) -> Result<Progress> {
        self.writer.flush()?;
        self.task.report(Event::Counted(self.writer.bytes)).map(|()| Progress::Done)
    }
}
