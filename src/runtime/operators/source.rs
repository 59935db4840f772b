//! The head of a chain that reads.

use std::sync::Arc;

use crate::connector::{self, Progress, Reader};
use crate::error::Result;
use crate::runtime::chain::{Operator, Output};
use crate::runtime::context::{Event, Site, Task};
use crate::value::{Rows, Type, words};

pub struct Source {
    reader: Box<dyn Reader>,
    task: Arc<Task>,
}

impl Source {
    pub fn new(source: &connector::Source, record: &Type, site: &Site) -> Source {
        Source { reader: source.open(record, site.task.subtask, site.task.waker.clone()), task: site.task.clone() }
    }
}

impl Operator for Source {
    fn push(&mut self, _: usize, _: Rows, _: &mut Output) -> Result<()> {
        unreachable!("a source has no input")
    }

    fn produce(&mut self, out: &mut Output) -> Result<Progress> {
        if self.task.job.plan.graph.is_stream && !self.reader.has_more_files() {
            out.watermark(i64::MAX)?;
        }
        let progress = self.reader.read(&mut |rows| out.push(rows))?;
        self.reader
            .take_rejects()
            .iter()
            .try_for_each(|line| out.push_to(1, Rows::one(&words::of_bytes(line.as_bytes()))))?;
        self.reader
            .warnings()
            .into_iter()
            .try_for_each(|(warning, count)| self.task.report(Event::Warned(warning, count)))?;
        Ok(progress)
    }
}
