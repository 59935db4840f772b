//! A job that the script waits for: its progress bar or live table while it runs, and advice when it has ended.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crossbeam::channel::{RecvTimeoutError, bounded};

use super::Runtime;
use super::jobs::JobResult;
use crate::cluster::{Outcome, Progress};
use crate::connector::Sink;
use crate::error::{Error, Result};
use crate::plan::{Graph, Operator};
use crate::value::{Collation, Value};
use crate::view::{Table, counted, progress};

const REFRESH: Duration = Duration::from_millis(100);
/// A job shorter than this shows no progress, and gets no advice.
const NOTICEABLE: Duration = Duration::from_millis(500);
/// The lines of a table besides its rows, and one for the cursor.
const FRAME_LINES: usize = 8;

/// A stream's table as it stands, with at most `rows` rows.
fn live_table(progress: &Progress, rows: usize, width: Option<usize>) -> Option<String> {
    let (batch, has_more) = progress.shown.as_ref()?;
    let (ty, is_keyed) = progress.plan.as_ref()?.graph.nodes.iter().find_map(|node| match node.operator {
        Operator::Sink(Sink::Show { is_keyed, .. }) => Some((&node.takes[0], is_keyed)),
        _ => None,
    })?;
    let mut records = batch.values(ty);
    if is_keyed {
        let halves =
            records.into_iter().filter_map(|keyed| if let Value::Array(halves) = keyed { Some(halves) } else { None });
        let collation = Collation { descending: false, by_name: false };
        let by_key = halves.map(|mut halves| (collation.rank(&halves[1]), halves.swap_remove(0)));
        records = BTreeMap::from_iter(by_key).into_values().collect();
    }
    let has_more = *has_more || records.len() > rows;
    records.truncate(rows);
    let count = counted(records.len() as u64, if is_keyed { "key" } else { "row" });
    let footer = if has_more { format!("the first {count}") } else { count };
    Some(Table::new(if is_keyed { &ty.parts()[0] } else { ty }, &records, footer).draw(width))
}

/// Names the closure that took most of a job's time, if it was interpreted.
fn advice(progress: &Progress) -> Option<Error> {
    let (span, time) = progress.interpreted.iter().max_by_key(|(_, time)| **time)?;
    let busy: Duration = progress.measures.iter().map(|chain| chain.busy).sum();
    let mut calls = progress.plan.as_ref()?.graph.nodes.iter().flat_map(|node| node.operator.calls());
    let reason = calls.find_map(|call| call.interpreted.as_ref().filter(|_| call.function.span == *span))?;
    let advice = Error::new("much of the job's time went to this closure, which is interpreted").at(*span);
    (*time > NOTICEABLE && *time > busy / 4).then(|| advice.note(format!("it is not compiled because of {reason}")))
}

impl Runtime {
    pub(super) fn run(&self, graph: Graph, name: Option<String>) -> Result<(Outcome, JobResult)> {
        let (is_stream, job, console) = (graph.is_stream, self.new_job(name)?, &self.client.console);
        let ((running, ended), started) = (bounded::<()>(0), Instant::now());
        let watch = || {
            while ended.recv_timeout(REFRESH) == Err(RecvTimeoutError::Timeout) {
                let (progress, (width, height)) = (job.progress(), console.size(true).unwrap_or_default());
                let plan = progress.plan.as_ref().filter(|_| started.elapsed() > NOTICEABLE);
                let table = live_table(&progress, height.saturating_sub(FRAME_LINES), Some(width));
                let text = table.or_else(|| Some(progress::bar(plan?, &progress.measures, started.elapsed(), width)));
                text.iter().for_each(|text| console.show_passing(text));
            }
            console.show_passing("");
        };
        let outcome = std::thread::scope(|scope| {
            let _running = running;
            console.size(true).into_iter().for_each(|_| _ = scope.spawn(watch));
            job.run(self, graph, &self.settings(is_stream), &|| self.is_interrupted())
        });
        let last_table = live_table(&job.progress(), usize::MAX, console.size(false).map(|(width, _)| width));
        last_table.iter().try_for_each(|table| console.write_line(table, false))?;
        let (outcome, result) = outcome?;
        if self.settings(is_stream).compiles {
            self.advice.lock().expect("not poisoned").extend(advice(&result.progress));
        }
        self.environment(is_stream).last_result = Some(result.clone());
        Ok((outcome, result))
    }
}
