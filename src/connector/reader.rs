//! Reads splits in blocks of whole lines, hands them to a format's parser, and gives errors their file and line.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, BufRead, ErrorKind, Read, Seek, SeekFrom};

use super::files::{InputFile, Split};
use super::lines::{Lines, line_start};
use super::live::{Followed, Live, Patient, connect};
use super::{Emit, Format, MAX_RECORD_BYTES, Origin, Progress, Reader, TextSource, Waker};
use crate::error::{Error, Result};
use crate::value::Type;

const BLOCK_BYTES: usize = 256 << 10;
pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// An error, with the offset in the text of the record that caused it.
pub type Placed = (Error, Option<usize>);

pub trait Parser {
    /// Emits the whole records in `text`, and returns how many bytes they took.
    fn parse(&mut self, text: &str, is_last: bool, emit: Emit) -> Result<usize, Placed>;

    /// The last byte of a line.
    fn line_end(&self) -> u8 {
        b'\n'
    }

    /// How many invalid records were skipped.
    fn skipped(&self) -> u64 {
        0
    }
}

pub struct TextReader {
    source: TextSource,
    record: Type,
    splits: VecDeque<Split>,
    current: Option<(Blocks, Box<dyn Parser>)>,
    warnings: BTreeMap<String, u64>,
    waker: Waker,
}

impl TextReader {
    pub fn new(source: &TextSource, record: &Type, splits: Vec<Split>, waker: Waker) -> TextReader {
        let (source, record) = (source.clone(), record.clone());
        TextReader { source, record, splits: splits.into(), current: None, warnings: BTreeMap::new(), waker }
    }

    fn parser(&self, file: usize) -> Box<dyn Parser> {
        match &self.source.format {
            Format::Lines => Box::new(Lines { width: self.record.width(), words: Vec::new() }),
            Format::Csv(csv) => Box::new(csv.parser(file, &self.record)),
        }
    }
}

impl Reader for TextReader {
    fn read(&mut self, emit: Emit) -> Result<Progress> {
        if self.current.is_none() {
            let Some(split) = self.splits.pop_front() else { return Ok(Progress::Done) };
            self.current = Some((Blocks::open(&self.source, &split, &self.waker)?, self.parser(split.file)));
        }
        let (blocks, parser) = self.current.as_mut().expect("just opened");
        let progress = blocks.parse_next(parser.as_mut(), emit)?;
        if progress != Progress::Done {
            return Ok(progress);
        }
        let name = blocks.file.name();
        let replaced = (format!("byte(s) in {name} that are not UTF-8 were replaced with \u{FFFD}"), blocks.replaced);
        for (warning, count) in [replaced, (format!("invalid line(s) in {name} were skipped"), parser.skipped())] {
            if count > 0 {
                *self.warnings.entry(warning).or_default() += count;
            }
        }
        self.current = None;
        Ok(Progress::More)
    }

    fn has_more_files(&self) -> bool {
        self.splits.len() + usize::from(self.current.is_some()) > 1
    }

    fn warnings(&mut self) -> Vec<(String, u64)> {
        std::mem::take(&mut self.warnings).into_iter().collect()
    }
}

/// One split, as it is being read.
pub struct Blocks {
    file: InputFile,
    input: Box<dyn Read>,
    /// Where the split starts, and how many bytes of a header are still to be dropped.
    start: u64,
    header: usize,
    /// How many lines have been parsed.
    lines: usize,
    buffer: Vec<u8>,
    /// The buffer holds bytes up to `filled`, which are valid text up to `decoded`.
    decoded: usize,
    filled: usize,
    replaced: u64,
}

impl Blocks {
    pub fn open(source: &TextSource, split: &Split, waker: &Waker) -> Result<Blocks> {
        let file = source.files[split.file].clone();
        let live = |input: Box<dyn Read + Send>| Box::new(Live::start(input, waker.clone())) as Box<dyn Read>;
        let open = || -> io::Result<(Box<dyn Read>, u64)> {
            Ok(match (&source.origin, file.size) {
                (Origin::Follow(path), _) => (live(Box::new(Followed::open(path.clone())?)), 0),
                _ if let Some(content) = &file.content => (Box::new(io::Cursor::new(content.to_vec())), 0),
                (_, None) if !file.is_pipe() => (Box::new(file.open()?), 0),
                (_, None) => {
                    let (head, rest) = source.sampled.take(&file)?;
                    (live(Box::new(head.chain(Patient(rest)))), 0)
                }
                (_, Some(size)) => {
                    let mut input = file.open()?;
                    let [start, end] = [split.range.start, split.range.end].map(|offset| match &source.format {
                        _ if offset == 0 || offset == size => Ok(offset),
                        Format::Lines => line_start(&input, offset),
                        Format::Csv(csv) => csv.record_start(split.file, &input, offset),
                    });
                    let start = input.seek(SeekFrom::Start(start?))?;
                    (Box::new(input.take(end?.saturating_sub(start))), start)
                }
            })
        };
        let (input, start) = match &source.origin {
            Origin::Socket { host, port } => (live(Box::new(Patient(connect(host, *port)?))), 0),
            _ => open().map_err(|error| file.failed(error))?,
        };
        let header = match &source.format {
            Format::Csv(csv) if start == 0 => csv.header_bytes(split.file),
            _ => 0,
        };
        let buffer = vec![0; (split.range.end - split.range.start).clamp(4096, BLOCK_BYTES as u64) as usize];
        Ok(Blocks { file, input, start, header, lines: 0, buffer, decoded: 0, filled: 0, replaced: 0 })
    }

    pub fn parse_next(&mut self, parser: &mut dyn Parser, emit: Emit) -> Result<Progress> {
        if self.filled == self.buffer.len() {
            if self.filled >= MAX_RECORD_BYTES {
                let error = Error::new(format!("a record is longer than {} MB", MAX_RECORD_BYTES >> 20));
                return Err(self.place((error.note("is a closing quote or line end missing?"), Some(0)), parser));
            }
            self.buffer.resize(2 * self.filled, 0);
        }
        let count = match self.input.read(&mut self.buffer[self.filled..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Progress::Waiting),
            outcome => outcome.map_err(|error| self.file.failed(error))?,
        };
        self.filled += count;
        if self.start == 0
            && self.lines == 0
            && self.header == 0
            && self.buffer[..self.filled].starts_with(BYTE_ORDER_MARK)
        {
            self.header = BYTE_ORDER_MARK.len();
        }
        let dropped = self.header.min(self.filled);
        self.header -= dropped;
        self.consume(dropped, parser);
        let last_line = memchr::memrchr(parser.line_end(), &self.buffer[self.decoded..self.filled]);
        self.decode(if count == 0 { self.filled } else { self.decoded + last_line.map_or(0, |end| end + 1) });
        // SAFETY: `decode` made it valid.
        let text = unsafe { std::str::from_utf8_unchecked(&self.buffer[..self.decoded]) };
        let parsed = parser.parse(text, count == 0, emit).map_err(|placed| self.place(placed, parser))?;
        self.consume(parsed, parser);
        Ok(if count == 0 { Progress::Done } else { Progress::More })
    }

    fn decode(&mut self, end: usize) {
        let new = std::mem::replace(&mut self.decoded, end)..end;
        if let (text, true) = encoding_rs::UTF_8.decode_without_bom_handling(&self.buffer[new.clone()]) {
            let (text, growth) = (text.to_string(), text.len() - new.len());
            self.replaced += text.matches('\u{FFFD}').count() as u64;
            self.buffer.splice(new, text.into_bytes());
            (self.decoded, self.filled) = (self.decoded + growth, self.filled + growth);
        }
    }

    fn consume(&mut self, bytes: usize, parser: &dyn Parser) {
        if bytes > 0 {
            self.lines += memchr::memchr_iter(parser.line_end(), &self.buffer[..bytes]).count();
            self.buffer.copy_within(bytes..self.filled, 0);
            (self.decoded, self.filled) = (self.decoded.saturating_sub(bytes), self.filled - bytes);
        }
    }

    fn place(&self, (mut error, offset): Placed, parser: &dyn Parser) -> Error {
        let Some(offset) = offset else { return error };
        let mut line = 1 + self.lines + memchr::memchr_iter(parser.line_end(), &self.buffer[..offset]).count();
        if let Some(file) = (self.start > 0).then(|| self.file.open().ok()).flatten() {
            line += io::BufReader::new(file.take(self.start)).split(parser.line_end()).map_while(Result::ok).count();
        }
        error.row = None;
        let position = error.notes.iter().position(|note| note.starts_with("on the record")).map_or(0, |at| at + 1);
        error.notes.insert(position, format!("in {}, line {line}", self.file.name()));
        error
    }
}
