//! Records: their types, and the three forms that they take.
//!
//! - A [`Value`] owns its data. Plans, the interpreter and errors use it.
//! - Inside a chain, a record is a run of 64-bit words in a block of [`Rows`], which generated code reads directly.
//! - Between chains and on disk, records are the Arrow columns of a [`Batch`].

mod arena;
mod batch;
pub mod compare;
mod copy;
pub mod garbage;
pub mod json;
mod key;
pub mod list;
pub mod ops;
pub mod order;
pub mod plain_json;
mod rows;
pub mod text;
pub mod time;
mod to_json;
mod types;
pub mod words;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use arena::{Arena, Pin};
pub use batch::{Batch, BatchBuilder};
pub use compare::{Collation, from_ordered_float, ordered_float};
pub use copy::{CACHED_WORDS, fetching_ahead, positions_where, prefetch};
pub use key::{KeyCodec, KeyPart, spelt_number};
pub use rows::{Layout, RowStore, Rows, reserve_generously};
pub use to_json::write_json;
pub use types::{Column, Reads, Type};

/// The field names of a row, in order.
pub type Names = Arc<[String]>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Char(char),
    Str(String),
    Array(Vec<Value>),
    Row(Names, Vec<Value>),
    Map(BTreeMap<String, Value>),
    /// In microseconds, as is a duration.
    Time(i64),
    Duration(i64),
}

impl Value {
    /// The word for this kind of value in messages.
    pub fn kind(&self) -> &'static str {
        match self {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Int(_) => "long",
            Value::Float(_) => "double",
            Value::Char(_) => "char",
            Value::Str(_) => "string",
            Value::Array(_) => "array",
            Value::Row(..) => "row",
            Value::Map(_) => "map",
            Value::Time(_) => "time",
            Value::Duration(_) => "duration",
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Str(text.to_owned())
    }
}
