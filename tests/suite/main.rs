//! All tests, in one binary, since each binary takes a while to link.
//!
//! `UPDATE=1` rewrites the transcripts and the reference. `ROUNDS=100` runs the property tests 100 times as long.

mod aws;
mod brokers;
mod budget;
mod checkpoints;
mod closures;
mod cluster;
mod commits;
mod comparisons;
mod conformance;
mod csv_files;
mod docs;
mod event_time;
mod exploring;
mod failures;
mod formats;
mod hdfs;
mod identity;
mod jobs;
mod kafka;
mod kernels;
mod layouts;
mod live;
mod peak;
mod pipelines;
mod prompt;
mod proxy;
mod recovery;
mod remote;
mod s3;
mod storage;
mod support;
mod transcripts;
mod yarn;
