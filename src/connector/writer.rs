//! Encodes one subtask's records, and writes them to its file or socket.

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use super::csv::CsvEncoder;
use super::live::connect;
use super::parquet::ParquetWriter;
use super::{Encoding, Subtask, Target};
use crate::error::{Error, Result};
use crate::value::text::write_record;
use crate::value::{Rows, Type, write_json};

enum Form {
    /// Printed lines, each after this prefix.
    Lines(String),
    Csv(Box<CsvEncoder>),
    Json,
    /// It writes to its file itself, a row group at a time.
    Parquet(Box<ParquetWriter>),
}

pub struct Encoder {
    record: Type,
    form: Form,
    pub text: Vec<u8>,
}

impl Encoder {
    pub fn lines(record: &Type, prefix: String) -> Encoder {
        Encoder { record: record.clone(), form: Form::Lines(prefix), text: Vec::new() }
    }

    pub fn encode(&mut self, rows: Rows) -> Result<()> {
        match &mut self.form {
            Form::Csv(csv) => csv.encode(&self.record, rows, &mut self.text)?,
            Form::Json => rows.iter().for_each(|row| {
                write_json(&self.record, row, &mut self.text);
                self.text.push(b'\n');
            }),
            Form::Parquet(parquet) => parquet.write(rows)?,
            Form::Lines(prefix) => {
                for row in rows.iter() {
                    if !prefix.is_empty() {
                        self.text.extend(prefix.as_bytes());
                    }
                    write_record(&self.record, row, &mut self.text);
                    self.text.push(b'\n');
                }
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub enum Compression {
    Gzip,
    Zstd,
}

impl Compression {
    /// What a path's last extension asks for.
    pub fn of(path: &Path) -> Option<Compression> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "gz" => Some(Compression::Gzip),
            "zst" | "zstd" => Some(Compression::Zstd),
            _ => None,
        }
    }

    /// Both formats allow one whole member after another. So parts can be joined, and a running stream's file is readable.
    fn member(self, text: &[u8]) -> io::Result<Vec<u8>> {
        match self {
            Compression::Zstd => zstd::bulk::compress(text, zstd::DEFAULT_COMPRESSION_LEVEL),
            Compression::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
                encoder.write_all(text).and_then(|()| encoder.finish())
            }
        }
    }
}

pub struct Writer {
    pub encoder: Encoder,
    name: String,
    compression: Option<Compression>,
    is_empty: bool,
    output: Box<dyn Write>,
}

impl Writer {
    pub fn file(target: &Target, encoding: &Encoding, record: &Type, subtask: Subtask) -> Result<Writer> {
        let path = match &target.staged_in {
            None if subtask.count == 1 => target.path.clone(),
            folder => folder.as_ref().unwrap_or(&target.path).join((subtask.index + 1).to_string()),
        };
        let failed = |error| Error::io("write", &target.path, error);
        let (file, mut text) = (File::create(path).map_err(failed)?, Vec::new());
        let form = match encoding {
            Encoding::Text => Form::Lines(String::new()),
            Encoding::Json => Form::Json,
            Encoding::Parquet => Form::Parquet(ParquetWriter::new(file.try_clone().map_err(failed)?, record)?.into()),
            Encoding::Csv { field_delimiter, line_delimiter, is_for_spreadsheets } => {
                let starts_file = subtask.index == 0 || !target.is_one_file;
                let mut csv = CsvEncoder::new(field_delimiter, line_delimiter, starts_file, *is_for_spreadsheets);
                // Without the mark, Excel does not take the file for UTF-8.
                if starts_file && *is_for_spreadsheets {
                    text.extend(super::blocks::BYTE_ORDER_MARK);
                }
                csv.header(record, &mut text)?;
                Form::Csv(csv.into())
            }
        };
        let (encoder, compression) = (Encoder { record: record.clone(), form, text }, Compression::of(&target.path));
        Ok(Writer {
            encoder,
            name: target.path.display().to_string(),
            compression,
            is_empty: true,
            output: Box::new(file),
        })
    }

    pub fn socket(host: &str, port: u16, record: &Type) -> Result<Writer> {
        let socket = connect(host, port)?;
        // A peer that stops reading must not keep the job from being cancelled.
        socket.set_write_timeout(Some(std::time::Duration::from_millis(100))).map_err(|error| error.to_string())?;
        let encoder = Encoder::lines(record, String::new());
        Ok(Writer {
            encoder,
            name: format!("{host}:{port}"),
            compression: None,
            is_empty: true,
            output: Box::new(socket),
        })
    }

    /// Writes what has been encoded. `carry_on` is asked whenever the other end makes it wait.
    pub fn flush(&mut self, carry_on: &dyn Fn() -> Result<()>) -> Result<()> {
        let failed = |error| Error::new(format!("cannot write to {}: {error}", self.name));
        // Even a file without records needs one member.
        let compression = self.compression.filter(|_| self.is_empty || !self.encoder.text.is_empty());
        let member =
            compression.map(|compression| compression.member(&self.encoder.text)).transpose().map_err(failed)?;
        let mut rest = &member.as_ref().unwrap_or(&self.encoder.text)[..];
        while !rest.is_empty() {
            match self.output.write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => carry_on()?,
                Err(error) => return Err(failed(error)),
            }
        }
        self.is_empty = false;
        self.encoder.text.clear();
        Ok(())
    }

    /// Ends the file, after the last flush.
    pub fn finish(&mut self) -> Result<()> {
        let Form::Parquet(parquet) = &mut self.encoder.form else { return Ok(()) };
        parquet.finish().map_err(|error| error.note(format!("in writing {}", self.name)))
    }
}
