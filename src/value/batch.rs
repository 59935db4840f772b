//! Records as Arrow columns, one for each leaf of their [`Layout`]. This is what crosses threads and goes to disk.
//!
//! A column of zeros, such as the null flags of a field without nulls, is a `NullArray` and takes no room. One of
//! small numbers takes half. Rows that point to nothing may instead be one column, of whole rows.

use std::io::{Read, Write};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt32Type, UInt64Type};
use arrow_array::{
    Array, ArrayRef, FixedSizeBinaryArray, LargeBinaryArray, NullArray, RecordBatch, RecordBatchOptions, UInt32Array,
    UInt64Array,
};
use arrow_buffer::OffsetBuffer;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Field, Schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::list::List;
use super::rows::Leaf;
use super::{Arena, Layout, Rows, Type, Value, words};
use crate::error::Result;

#[derive(Clone, Default)]
pub struct Batch {
    pub len: usize,
    columns: Vec<ArrayRef>,
}

impl Batch {
    pub fn bytes(&self) -> usize {
        64 + self.columns.iter().map(|column| column.get_buffer_memory_size()).sum::<usize>()
    }

    /// Rows that point to nothing, as they are. That is the quickest way to another thread, but not the smallest.
    pub fn of_words(words: Vec<u64>, width: usize) -> Batch {
        let len = words.len() / width;
        Batch { len, columns: vec![Arc::new(FixedSizeBinaryArray::new(8 * width as i32, words.into(), None))] }
    }

    fn whole_rows(&self) -> Option<&[u64]> {
        Some(self.columns.first()?.as_fixed_size_binary_opt()?.values().typed_data())
    }

    /// The same records in as little room as they can take.
    pub fn compact(&self) -> Batch {
        let Some(words) = self.whole_rows().filter(|_| self.len > 0) else { return self.clone() };
        let rows = Rows::new(words, words.len() / self.len, self.len);
        let columns = (0..rows.stride).map(|at| word_column(rows.iter().map(move |row| row[at])));
        Batch { len: self.len, columns: columns.collect() }
    }

    /// Each column as a batch of its own.
    pub fn split(&self) -> impl Iterator<Item = Batch> {
        self.columns.iter().map(|column| Batch { len: self.len, columns: vec![column.clone()] })
    }

    pub fn beside(len: usize, batches: Vec<Batch>) -> Batch {
        Batch { len, columns: batches.into_iter().flat_map(|batch| batch.columns).collect() }
    }

    /// At most `len` records from `start` on.
    pub fn slice(&self, start: usize, len: usize) -> Batch {
        let len = len.min(self.len - start);
        Batch { len, columns: self.columns.iter().map(|column| column.slice(start, len)).collect() }
    }

    pub fn values(&self, ty: &Type) -> Vec<Value> {
        self.to_rows(&Layout::new(ty), &mut Vec::new(), &Arena::default())
            .iter()
            .map(|row| words::read(ty, row))
            .collect()
    }

    /// Lays the records out as rows in `buffer`. Strings point into this batch, and lists into `arena`.
    pub fn to_rows<'a>(&'a self, layout: &Layout, buffer: &'a mut Vec<u64>, arena: &'a Arena) -> Rows<'a> {
        let width = layout.width;
        buffer.resize(buffer.len().max(self.len * width), 0);
        if let Some(words) = self.whole_rows() {
            buffer[..words.len()].copy_from_slice(words);
            return Rows::new(buffer, width, self.len);
        }
        for ((at, leaf), column) in layout.leaves.iter().zip(&self.columns) {
            let rows = buffer[..self.len * width].chunks_exact_mut(width).map(|row| &mut row[*at..]);
            if let Some(values) = column.as_primitive_opt::<UInt64Type>() {
                rows.zip(values.values()).for_each(|(row, value)| row[0] = *value);
            } else if let Some(values) = column.as_primitive_opt::<UInt32Type>() {
                rows.zip(values.values()).for_each(|(row, value)| row[0] = u64::from(*value));
            } else if let Some(values) = column.as_binary_opt::<i64>() {
                let data = values.value_data();
                let values = values.value_offsets().windows(2).map(|ends| &data[ends[0] as usize..ends[1] as usize]);
                rows.zip(values).for_each(|(row, mut bytes)| match leaf {
                    Leaf::Bytes => row[..2].copy_from_slice(&words::of_bytes(bytes)),
                    _ => unpack(leaf, &mut bytes, row, arena),
                });
            } else {
                rows.for_each(|row| row[0] = 0);
            }
        }
        Rows::new(buffer, width, self.len)
    }

    /// Writes one Arrow IPC stream.
    pub fn write(&self, out: impl Write) -> Result<(), ArrowError> {
        let Batch { len, columns } = self.compact();
        let fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(len));
        let mut writer = StreamWriter::try_new(out, &schema)?;
        writer.write(&RecordBatch::try_new_with_options(schema, columns, &options)?)?;
        writer.finish()
    }

    pub fn read(input: impl Read) -> Result<Batch, ArrowError> {
        let batches = StreamReader::try_new(input, None)?.collect::<Result<Vec<_>, _>>()?;
        let batch = batches.first().ok_or_else(|| ArrowError::IpcError("no batch".into()))?;
        Ok(Batch { len: batch.num_rows(), columns: batch.columns().to_vec() })
    }
}

fn word_column(words: impl ExactSizeIterator<Item = u64> + Clone) -> ArrayRef {
    match words.clone().fold(0, |bits, word| bits | word) {
        0 => Arc::new(NullArray::new(words.len())),
        1..=0xFFFF_FFFF => Arc::new(UInt32Array::from(words.map(|word| word as u32).collect::<Vec<_>>())),
        _ => Arc::new(UInt64Array::from(words.collect::<Vec<_>>())),
    }
}

/// A builder keeps this much room for each column, so that one large record does not stay with it.
const WARM_BYTES: usize = 256 << 10;

#[derive(Default)]
struct Column {
    /// The values, or where each one's bytes end.
    words: Vec<u64>,
    data: Vec<u8>,
}

pub struct BatchBuilder {
    pub layout: Layout,
    columns: Vec<Column>,
    pub len: usize,
}

impl BatchBuilder {
    pub fn new(layout: &Layout) -> BatchBuilder {
        let columns = layout.leaves.iter().map(|_| Column::default()).collect();
        BatchBuilder { layout: layout.clone(), columns, len: 0 }
    }

    pub fn extend<'a>(&mut self, rows: impl ExactSizeIterator<Item = &'a [u64]> + Clone) {
        self.len += rows.len();
        for ((at, leaf), Column { words, data }) in self.layout.leaves.iter().zip(&mut self.columns) {
            let (at, rows) = (*at, rows.clone());
            if let Leaf::Word = leaf {
                words.extend(rows.map(move |row| row[at]));
                continue;
            }
            words.resize(words.len().max(1), 0);
            words.extend(rows.map(|row| &row[at..]).map(|value| {
                match leaf {
                    Leaf::Bytes => data.extend_from_slice(words::bytes(value)),
                    _ => pack(leaf, value, data),
                }
                data.len() as u64
            }));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// About how much memory the batch will take as rows.
    pub fn bytes(&self) -> usize {
        self.len * 8 * self.layout.width.max(1) + self.columns.iter().map(|column| column.data.len()).sum::<usize>()
    }

    pub fn finish(&mut self) -> Batch {
        let len = std::mem::take(&mut self.len);
        let columns = self.layout.leaves.iter().zip(&mut self.columns).map(|((_, leaf), column)| -> ArrayRef {
            // Exact copies: the builder keeps its warm buffers, and a batch that waits holds no spare room.
            let array: ArrayRef = match leaf {
                Leaf::Word => word_column(column.words.iter().copied()),
                _ if len == 0 => Arc::new(NullArray::new(0)),
                _ => {
                    let ends = OffsetBuffer::new(column.words.iter().map(|end| *end as i64).collect());
                    Arc::new(LargeBinaryArray::new(ends, column.data.clone().into(), None))
                }
            };
            column.words.clear();
            column.data.clear();
            column.data.shrink_to(WARM_BYTES);
            array
        });
        Batch { len, columns: columns.collect() }
    }
}

/// Appends a string or list without its addresses: the length, the elements' words, then what those point to.
fn pack(leaf: &Leaf, value: &[u64], out: &mut Vec<u8>) {
    out.extend(value[1].to_le_bytes());
    let Leaf::List { element, .. } = leaf else { return out.extend_from_slice(words::bytes(value)) };
    for item in List::from_words(value).iter(element.width) {
        for (at, leaf) in &element.leaves {
            match leaf {
                Leaf::Word => out.extend(item[*at].to_le_bytes()),
                _ => pack(leaf, &item[*at..], out),
            }
        }
    }
}

fn unpack(leaf: &Leaf, input: &mut &[u8], value: &mut [u64], arena: &Arena) {
    let (first, rest) = input.split_first_chunk().expect("written by `pack`");
    let first = u64::from_le_bytes(*first);
    let len = first as usize;
    *input = rest;
    match leaf {
        Leaf::Word => value[0] = first,
        Leaf::Bytes => {
            value[..2].copy_from_slice(&words::of_bytes(&rest[..len]));
            *input = &rest[len..];
        }
        Leaf::List { element, is_map } => {
            let items = arena.copy(&vec![0; len * element.width]);
            for item in items.chunks_exact_mut(element.width.max(1)) {
                element.leaves.iter().for_each(|(at, leaf)| unpack(leaf, input, &mut item[*at..], arena));
            }
            let list = if *is_map { List::fixed_map(items, len, arena) } else { List::fixed(items, len) };
            value[..3].copy_from_slice(&list.to_words());
        }
    }
}

impl Serialize for Batch {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map_err(serde::ser::Error::custom)?;
        serializer.serialize_bytes(&bytes)
    }
}

impl<'de> Deserialize<'de> for Batch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Batch, D::Error> {
        Batch::read(<&[u8]>::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
