//! All tests, in one binary, since each binary takes a while to link.
//!
//! `UPDATE=1` rewrites the transcripts and the reference. `ROUNDS=100` runs the property tests 100 times as long.

#![cfg_attr(
    not(all(feature = "kafka", feature = "hadoop", feature = "s3")),
    allow(dead_code, reason = "some helpers serve only the tests of a feature")
)]

mod analytics;
mod arrow_files;
#[cfg(feature = "s3")]
mod aws;
#[cfg(feature = "kafka")]
mod brokers;
mod budget;
mod charts;
mod checkpoints;
mod chunks;
mod closures;
mod cluster;
mod commits;
mod comparisons;
mod conformance;
mod csv_files;
mod dates;
mod decimals;
mod docs;
mod event_time;
mod exploring;
mod failures;
#[cfg(not(any(feature = "kafka", feature = "hadoop", feature = "s3")))]
mod features;
mod formats;
#[cfg(feature = "hadoop")]
mod hdfs;
mod identity;
mod jobs;
#[cfg(feature = "kafka")]
mod kafka;
mod kernels;
mod layouts;
mod live;
mod optimizer;
mod parquet_types;
mod parquet_writing;
mod partitioned_output;
mod partitions;
mod peak;
mod pipelines;
mod prompt;
#[cfg(feature = "s3")]
mod proxy;
mod recovery;
mod remote;
#[cfg(feature = "s3")]
mod s3;
mod sql;
mod statistics;
mod stdout;
mod storage;
mod support;
mod transcripts;
#[cfg(feature = "hadoop")]
mod yarn;
