//! Where records go, and as what text.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Subtask;
use super::csv::CsvEncoder;
use super::live::connect;
use crate::error::{Error, Result};
use crate::value::text::write_record;
use crate::value::{Rows, Type};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Sink {
    /// In the shell. With a label, each line says which subtask printed it.
    Print {
        to_stderr: bool,
        label: Option<String>,
    },
    Collect,
    Count,
    Discard,
    File {
        target: Target,
        encoding: Encoding,
    },
    Socket {
        host: String,
        port: u16,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Target {
    pub path: PathBuf,
    pub overwrite: bool,
    /// Whether the path names one file at any parallelism.
    pub is_one_file: bool,
    /// The folder in which subtasks write their parts, where the output appears only at the job's end.
    pub staged_in: Option<PathBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Encoding {
    Text,
    Csv { field_delimiter: String, line_delimiter: String },
}

pub struct Encoder {
    record: Type,
    /// What starts each line of text.
    prefix: String,
    csv: Option<CsvEncoder>,
    pub text: Vec<u8>,
}

impl Encoder {
    pub fn lines(record: &Type, prefix: String) -> Encoder {
        Encoder { record: record.clone(), prefix, csv: None, text: Vec::new() }
    }

    pub fn encode(&mut self, rows: Rows) -> Result<()> {
        if let Some(csv) = &mut self.csv {
            return csv.encode(&self.record, rows, &mut self.text);
        }
        for row in rows.iter() {
            if !self.prefix.is_empty() {
                self.text.extend(self.prefix.as_bytes());
            }
            write_record(&self.record, row, &mut self.text);
            self.text.push(b'\n');
        }
        Ok(())
    }
}

/// One subtask's file or socket.
pub struct Writer {
    pub encoder: Encoder,
    name: String,
    output: Box<dyn Write>,
}

impl Writer {
    pub fn file(target: &Target, encoding: &Encoding, record: &Type, subtask: Subtask) -> Result<Writer> {
        let path = match &target.staged_in {
            None if subtask.count == 1 => target.path.clone(),
            folder => folder.as_ref().unwrap_or(&target.path).join((subtask.index + 1).to_string()),
        };
        let file = File::create(path).map_err(|error| Error::io("write", &target.path, error))?;
        let mut encoder = Encoder::lines(record, String::new());
        if let Encoding::Csv { field_delimiter, line_delimiter } = encoding {
            let csv = CsvEncoder::new(field_delimiter, line_delimiter, subtask.index == 0 || !target.is_one_file);
            encoder.csv.insert(csv).header(record, &mut encoder.text)?;
        }
        Ok(Writer { encoder, name: target.path.display().to_string(), output: Box::new(file) })
    }

    pub fn socket(host: &str, port: u16, record: &Type) -> Result<Writer> {
        let socket = connect(host, port)?;
        // A peer that stops reading must not keep the job from being cancelled.
        socket.set_write_timeout(Some(std::time::Duration::from_millis(100))).map_err(|error| error.to_string())?;
        Ok(Writer {
            encoder: Encoder::lines(record, String::new()),
            name: format!("{host}:{port}"),
            output: Box::new(socket),
        })
    }

    /// Writes what has been encoded. `carry_on` is asked whenever the other end makes it wait.
    pub fn flush(&mut self, carry_on: &dyn Fn() -> Result<()>) -> Result<()> {
        let mut rest = &self.encoder.text[..];
        while !rest.is_empty() {
            match self.output.write(rest) {
                Ok(count) => rest = &rest[count..],
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => carry_on()?,
                Err(error) => return Err(Error::new(format!("cannot write to {}: {error}", self.name))),
            }
        }
        self.encoder.text.clear();
        Ok(())
    }
}
