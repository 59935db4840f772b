//! SQL: random queries against a plain evaluator, damaged texts, large joins, and TPC-H.

mod damaged;
mod joins;
mod model;
mod tpch;
