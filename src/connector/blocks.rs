//! Reads one split in blocks of valid text, hands them to a format's parser, and knows each record's line.

use std::io::{self, BufRead, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::files::InputFile;
use super::flaws::Flaws;
use super::follow::{Followed, Trail};
use super::lines::line_start;
use super::live::{Live, Patient, connect};
use super::packing::Packing;
use super::{FileSource, Format, MAX_RECORD_BYTES, Origin, Position, Progress, Waker};
use crate::connector::Split;
use crate::error::{Error, Result};
use crate::fail;
use crate::value::Rows;

const BLOCK_BYTES: usize = 256 << 10;
pub const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// An error, with the offset in the text of the record that caused it.
pub type Placed = (Error, Option<usize>);

/// Takes rows, with a way to find where each starts in the text.
pub type Found<'a> = &'a mut dyn FnMut(Rows, &dyn Fn(usize) -> usize) -> Result<(), Placed>;
/// Takes rows, with a way to find their lines, which must be asked for in order.
pub type Numbered<'a> = &'a mut dyn FnMut(Rows, &mut dyn FnMut(usize) -> usize) -> Result<()>;

pub trait Parser {
    /// Hands on the whole records in `text`, and returns how many bytes they took.
    fn parse(&mut self, text: &str, is_last: bool, found: Found) -> Result<usize, Placed>;

    /// Tells a table's parser where the next text is not what its file holds.
    fn set_flaws(&mut self, _: &Flaws) {}

    /// The last byte of a line.
    fn line_end(&self) -> u8 {
        b'\n'
    }

    /// An ASCII byte that follows each record, so that text may be cut after any.
    fn record_end(&self) -> u8 {
        self.line_end()
    }

    /// The invalid records that were skipped since the last call.
    fn take_rejects(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// How many lines that repeat the header were skipped since the last call.
    fn take_repeated_headers(&mut self) -> u64 {
        0
    }
}

/// Adds up the bytes that are read, before they are unpacked.
struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| _ = self.1.fetch_add(*count as u64, Ordering::Relaxed))
    }
}

pub struct Blocks {
    pub file: InputFile,
    input: Box<dyn Read>,
    /// Where the split starts, and how many bytes of a header are still to be dropped.
    start: u64,
    header: usize,
    /// How many lines come before the split, which is only counted if asked, and how many have been parsed.
    earlier_lines: std::cell::OnceCell<usize>,
    lines: usize,
    is_at_start: bool,
    buffer: Vec<u8>,
    /// The buffer holds bytes up to `filled`, which are valid text up to `decoded`.
    decoded: usize,
    filled: usize,
    /// Invalid bytes are replaced in lines of text, and are flaws in a table.
    pub replaced: u64,
    flaws: Option<Flaws>,
    /// What is left of the split. Its start moves on only where a reader could start there.
    rest: Split,
    can_cut: bool,
    /// How many bytes have been read, and how much text is still to be passed over.
    bytes: u64,
    skip: usize,
    /// Whether the buffer's text is longer than the bytes that it came from.
    has_grown: bool,
    trail: Option<Trail>,
}

impl Blocks {
    pub fn open(
        source: &FileSource,
        split: &Split,
        waker: &Waker,
        count: &Arc<AtomicU64>,
        followed: Option<&Position>,
    ) -> Result<Blocks> {
        let mut trail = None;
        let file = source.files[split.file].clone();
        let live = |input: Box<dyn Read + Send>| Box::new(Live::start(input, waker.clone())) as Box<dyn Read>;
        let mut open = || -> io::Result<(Box<dyn Read>, u64)> {
            Ok(match (&source.origin, file.size) {
                (Origin::Follow(path), _) => {
                    let followed = Followed::open(path.clone(), followed)?;
                    if path.is_file() && Packing::of_file(path)? != Packing::Plain {
                        return Err(io::Error::other("only a file of plain UTF-8 can be followed"));
                    }
                    trail = Some(followed.trail.clone());
                    (live(Box::new(followed)), 0)
                }
                _ if let Some(content) = &file.content => (file.unpack(io::Cursor::new(content.to_vec())), 0),
                _ if file.is_pipe() => {
                    let (head, rest) = source.sampled.take(&file.path)?;
                    (live(file.unpack(head.chain(Patient(rest)))), 0)
                }
                (_, Some(size)) if file.is_plain() => {
                    let input = file.open()?;
                    let [start, end] = [split.range.start, split.range.end].map(|offset| match &source.format {
                        _ if offset == 0 || offset >= size => Ok(offset),
                        Format::Csv(csv) => csv.record_start(split.file, &input, offset),
                        _ => line_start(&input, offset),
                    });
                    let start = start?;
                    (Box::new(Counted(input.stream(start..end?), count.clone())), start)
                }
                // It cannot be shared out, so a large one is at least unpacked on another thread.
                (_, Some(size)) if size > BLOCK_BYTES as u64 => {
                    (live(file.unpack(Counted(file.bytes()?, count.clone()))), 0)
                }
                _ => (file.unpack(Counted(file.bytes()?, count.clone())), 0),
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
        let buffer_bytes = (split.range.end - split.range.start).saturating_add(1).clamp(4096, BLOCK_BYTES as u64);
        let (earlier_lines, lines, decoded, filled, replaced) = Default::default();
        Ok(Blocks {
            rest: Split { skip: 0, ..split.clone() },
            can_cut: source.can_be_cut() && file.is_plain(),
            bytes: 0,
            skip: split.skip as usize,
            has_grown: false,
            trail,
            file,
            input,
            start,
            header,
            earlier_lines,
            lines,
            is_at_start: start == 0,
            buffer: vec![0; buffer_bytes as usize],
            decoded,
            filled,
            replaced,
            flaws: (!matches!(source.format, Format::Lines)).then(Flaws::default),
        })
    }

    pub fn parse_next(&mut self, parser: &mut dyn Parser, emit: Numbered) -> Result<Progress> {
        let line_end = parser.line_end();
        if self.filled == self.buffer.len() {
            if self.filled >= MAX_RECORD_BYTES {
                let error = Error::new(format!("a record is longer than {} MB", MAX_RECORD_BYTES >> 20));
                return Err(self.place((error.note("is a closing quote or line end missing?"), Some(0)), line_end));
            }
            self.buffer.resize(2 * self.filled, 0);
        }
        let count = match self.input.read(&mut self.buffer[self.filled..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Progress::Waiting),
            outcome => outcome.map_err(|error| self.file.failed(error))?,
        };
        (self.filled, self.bytes) = (self.filled + count, self.bytes + count as u64);
        self.drop_header(line_end);
        let last_record = memchr::memrchr(parser.record_end(), &self.buffer[self.decoded..self.filled]);
        self.decode(if count == 0 { self.filled } else { self.decoded + last_record.map_or(0, |end| end + 1) });
        if let Some(flaws) = &self.flaws {
            parser.set_flaws(flaws);
        }
        if self.skip > 0 {
            return self.pass_over(parser, count == 0);
        }
        // SAFETY: `decode` made it valid.
        let (text, mut counted) = (unsafe { std::str::from_utf8_unchecked(&self.buffer[..self.decoded]) }, (0, 0));
        let parsed = parser.parse(text, count == 0, &mut |rows, offset_of| {
            let mut line_of = |row| {
                let offset = offset_of(row);
                counted = (offset, counted.1 + memchr::memchr_iter(line_end, &self.buffer[counted.0..offset]).count());
                self.first_line(line_end) + counted.1
            };
            emit(rows, &mut line_of)
                .map_err(|error| (error.row.map(offset_of), error))
                .map_err(|(offset, error)| (error, offset))
        });
        self.advance(parsed.map_err(|placed| self.place(placed, line_end))?, line_end);
        Ok(if count == 0 { Progress::Done } else { Progress::More })
    }

    /// Parses what an earlier job has handed on, since the parser must know where it is.
    fn pass_over(&mut self, parser: &mut dyn Parser, is_last: bool) -> Result<Progress> {
        let (text, line_end) =
            (String::from_utf8_lossy(&self.buffer[..self.decoded.min(self.skip)]), parser.line_end());
        let parsed = parser.parse(&text, false, &mut |_, _| Ok(())).map_err(|placed| self.place(placed, line_end))?;
        if is_last && parsed < self.skip {
            fail!("{} is shorter than it was at the checkpoint", self.file.name());
        }
        parser.take_rejects();
        self.skip -= parsed;
        self.advance(parsed, line_end);
        Ok(Progress::More)
    }

    fn advance(&mut self, parsed: usize, line_end: u8) {
        self.consume(parsed, line_end);
        self.has_grown &= self.decoded > 0;
        self.rest.skip += parsed as u64;
        if self.can_cut && !self.has_grown && parsed > 0 {
            (self.rest.range.start, self.rest.skip) = (self.start + self.bytes - self.filled as u64, 0);
        }
    }

    pub fn rest(&self) -> Split {
        Split { skip: self.rest.skip + self.skip as u64, ..self.rest.clone() }
    }

    /// For a growing file. Its lines are always taken whole, so the buffer holds only bytes as they were read.
    pub fn followed(&self) -> Option<Position> {
        Some(self.trail.as_ref()?.position(self.bytes - self.filled as u64))
    }

    fn drop_header(&mut self, line_end: u8) {
        if self.is_at_start && self.header == 0 && self.buffer[..self.filled].starts_with(BYTE_ORDER_MARK) {
            self.header = BYTE_ORDER_MARK.len();
        }
        let dropped = self.header.min(self.filled);
        self.header -= dropped;
        self.consume(dropped, line_end);
    }

    fn decode(&mut self, end: usize) {
        let new = std::mem::replace(&mut self.decoded, end)..end;
        if let Some(flaws) = &mut self.flaws {
            flaws.mask(&mut self.buffer[..end], new.start);
        } else if let (text, true) = encoding_rs::UTF_8.decode_without_bom_handling(&self.buffer[new.clone()]) {
            let (text, growth) = (text.to_string(), text.len() - new.len());
            self.replaced += text.matches('\u{FFFD}').count() as u64;
            self.has_grown = true;
            self.buffer.splice(new, text.into_bytes());
            (self.decoded, self.filled) = (self.decoded + growth, self.filled + growth);
        }
    }

    fn consume(&mut self, bytes: usize, line_end: u8) {
        if bytes > 0 {
            self.lines += memchr::memchr_iter(line_end, &self.buffer[..bytes]).count();
            self.buffer.copy_within(bytes..self.filled, 0);
            if let Some(flaws) = &mut self.flaws {
                flaws.advance(bytes);
            }
            (self.decoded, self.filled, self.is_at_start) =
                (self.decoded.saturating_sub(bytes), self.filled - bytes, false);
        }
    }

    /// The number of the line at which the buffer starts.
    fn first_line(&self, line_end: u8) -> usize {
        let count_earlier = || {
            let mut earlier = (self.start > 0)
                .then(|| self.file.open().ok())
                .flatten()
                .map(|file| io::BufReader::new(file.stream(0..self.start)));
            std::iter::from_fn(|| earlier.as_mut()?.skip_until(line_end).ok().filter(|bytes| *bytes > 0)).count()
        };
        1 + self.earlier_lines.get_or_init(count_earlier) + self.lines
    }

    fn place(&self, (mut error, offset): Placed, line_end: u8) -> Error {
        let Some(offset) = offset else { return error };
        let line = self.first_line(line_end) + memchr::memchr_iter(line_end, &self.buffer[..offset]).count();
        error.row = None;
        let position = error.notes.iter().position(|note| note.starts_with("on the record")).map_or(0, |at| at + 1);
        error.notes.insert(position, format!("in {}, line {line}", self.file.name()));
        error
    }
}
