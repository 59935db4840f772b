//! Records as Parquet. A tuple's fields are named `f0`, `f1` and so on.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, NullArray, RecordBatch, *};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use super::chunks::Chunks;
use super::columns::time_type;
use crate::connector::storage::Store;
use crate::error::{Error, Result};
use crate::value::list::List;
use crate::value::{Rows, Type, words};

/// Row groups are what readers share out and skip, and what a writer holds in memory.
const GROUP_ROWS: usize = 128 << 10;
const GROUP_BYTES: usize = 64 << 20;
/// A column with more distinct values than fit in this is written plain.
const DICTIONARY_BYTES: usize = 64 << 10;
/// A dictionary takes over 100 KB however few values it holds, so a record of more words than this gets none.
const MAX_DICTIONARY_WIDTH: usize = 512;

fn field(name: &str, column: &ArrayRef) -> Arc<Field> {
    Arc::new(Field::new(name, column.data_type().clone(), true))
}

/// The column of the value at offset `at` of each of `rows`.
fn column(ty: &Type, rows: &[&[u64]], mut at: usize) -> Result<ArrayRef> {
    let (ty, nulls) = match ty.members() {
        [only, Type::Null] => (only, Some(rows.iter().map(|row| row[at] == 0).collect::<NullBuffer>())),
        _ => (ty, None),
    };
    at += usize::from(nulls.is_some());
    let numbers = || rows.iter().map(|row| row[at] as i64).collect();
    Ok(match ty {
        Type::Null | Type::Never => Arc::new(NullArray::new(rows.len())),
        Type::Bool => Arc::new(BooleanArray::new(rows.iter().map(|row| row[at] != 0).collect(), nulls)),
        Type::Int => Arc::new(Int64Array::new(numbers(), nulls)),
        Type::Time => Arc::new(TimestampMicrosecondArray::new(numbers(), nulls).with_data_type(time_type())),
        Type::Float => Arc::new(Float64Array::new(rows.iter().map(|row| f64::from_bits(row[at])).collect(), nulls)),
        Type::Str | Type::Char | Type::Duration => {
            let texts = match ty {
                Type::Str => {
                    let mut texts =
                        StringBuilder::with_capacity(rows.len(), rows.iter().map(|row| row[at + 1] as usize).sum());
                    rows.iter().for_each(|row| texts.append_value(words::text(&row[at..])));
                    texts.finish()
                }
                _ => StringArray::from_iter_values(rows.iter().map(|row| words::read(ty, &row[at..]).to_string())),
            };
            if nulls.is_some() {
                Arc::new(StringArray::new(texts.offsets().clone(), texts.values().clone(), nulls))
            } else {
                Arc::new(texts)
            }
        }
        Type::Tuple(fields) | Type::Row(_, fields) if !fields.is_empty() => {
            let columns =
                ty.offsets().map(|(offset, field)| column(field, rows, at + offset)).collect::<Result<Vec<_>>>()?;
            let name = |position: usize| {
                if let Type::Row(names, _) = ty { names[position].clone() } else { format!("f{position}") }
            };
            Arc::new(StructArray::new(
                columns.iter().enumerate().map(|(position, column)| field(&name(position), column)).collect(),
                columns,
                nulls,
            ))
        }
        Type::Tuple(_) => Arc::new(ListArray::new(
            field("element", &column(&Type::Null, &[], 0)?),
            OffsetBuffer::new_zeroed(rows.len()),
            column(&Type::Null, &[], 0)?,
            nulls,
        )),
        _ if let Some(element) = ty.element() => {
            let lists = || rows.iter().map(|row| List::from_words(&row[at..]));
            let (offsets, items) = (
                OffsetBuffer::from_lengths(lists().map(|list| list.len)),
                lists().flat_map(|list| list.iter(element.width())),
            );
            let items = column(&element, &items.collect::<Vec<_>>(), 0)?;
            if let Type::List(_) = ty {
                return Ok(Arc::new(ListArray::new(field("element", &items), offsets, items, nulls)));
            }
            let [keys, values] = [0, 1].map(|position| items.as_struct().column(position).clone());
            let entries = StructArray::from(vec![
                (Arc::new(Field::new("key", keys.data_type().clone(), false)), keys),
                (field("value", &values), values),
            ]);
            Arc::new(MapArray::new(
                Arc::new(Field::new("key_value", entries.data_type().clone(), false)),
                offsets,
                entries,
                nulls,
                false,
            ))
        }
        _ => {
            return Err(Error::new(format!("a Parquet column has one type, so it cannot hold {ty}"))
                .note("convert it, or state it with `returns`"));
        }
    })
}

pub struct ParquetWriter {
    record: Type,
    writer: ArrowWriter<Vec<u8>>,
}

fn batch(record: &Type, rows: &[&[u64]]) -> Result<RecordBatch> {
    Ok(column(record, rows, 0)?.as_struct().into())
}

impl ParquetWriter {
    pub fn new(record: &Type) -> Result<ParquetWriter> {
        let has_fields = matches!(record, Type::Tuple(fields) | Type::Row(_, fields) if !fields.is_empty());
        let record =
            if has_fields { record.clone() } else { Type::Row(["value".into()].into(), [record.clone()].into()) };
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_dictionary_enabled(record.width() <= MAX_DICTIONARY_WIDTH)
            .set_dictionary_page_size_limit(DICTIONARY_BYTES);
        let writer = ArrowWriter::try_new(Vec::new(), batch(&record, &[])?.schema(), Some(properties.build()));
        Ok(ParquetWriter { writer: writer.map_err(|error| error.to_string())?, record })
    }

    pub fn write(&mut self, rows: Rows, out: &mut Vec<u8>) -> Result<()> {
        let written = self.writer.write(&batch(&self.record, &rows.iter().collect::<Vec<_>>())?);
        let is_full = self.writer.in_progress_rows() >= GROUP_ROWS || self.writer.in_progress_size() >= GROUP_BYTES;
        written.and_then(|()| if is_full { self.writer.flush() } else { Ok(()) }).map_err(|error| error.to_string())?;
        out.append(self.writer.inner_mut());
        Ok(())
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        self.writer.finish().map_err(|error| error.to_string())?;
        out.append(self.writer.inner_mut());
        Ok(())
    }
}

/// Makes one file of several with one schema, without decoding them.
pub fn concatenate(store: &dyn Store, parts: &[PathBuf]) -> Result<PathBuf, ParquetError> {
    let (whole, mut writer) = (parts[0].with_file_name("whole"), None);
    for part in parts {
        let part = Chunks::new(store.open(part)?, store.stat(part)?.map_or(0, |entry| entry.size));
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&part)?;
        let writer = match &mut writer {
            Some(writer) => writer,
            none => none.insert(SerializedFileWriter::new(
                store.create(&whole)?,
                metadata.file_metadata().schema_descr().root_schema_ptr(),
                Arc::default(),
            )?),
        };
        for group in metadata.row_groups() {
            let mut copy = writer.next_row_group()?;
            for column in group.columns() {
                let (bytes_written, rows_written) = (column.compressed_size() as u64, group.num_rows() as u64);
                copy.append_column(
                    &part,
                    ColumnCloseResult {
                        bytes_written,
                        rows_written,
                        metadata: column.clone(),
                        bloom_filter: None,
                        column_index: None,
                        offset_index: None,
                    },
                )?;
            }
            copy.close()?;
        }
    }
    writer.expect("there are parts").into_inner()?.finish()?;
    Ok(whole)
}
