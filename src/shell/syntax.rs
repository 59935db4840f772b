//! Just enough of Rhai's syntax to tell code from strings and comments, a line at a time.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Code,
    Text,
    Comment,
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Bracket,
    /// A string, by its quote.
    Quote(u8),
    /// A raw string, by its number of `#`.
    Raw(usize),
    Comment,
}

#[derive(Clone, Default)]
pub struct Scanner {
    open: Vec<Open>,
    /// The last byte that is neither white space nor in a comment.
    pub last: Option<u8>,
}

impl Scanner {
    /// Whether a bracket, string or comment has not been closed.
    pub fn is_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn is_in_comment(&self) -> bool {
        self.open.last() == Some(&Open::Comment)
    }

    /// Where a line's code starts, if it has any and no bracket or string is open.
    pub fn start_of_code(&self, line: &str) -> Option<usize> {
        let mut scanner = self.open.iter().all(|open| *open == Open::Comment).then(|| self.clone())?;
        let is_code = |(class, byte): (Class, u8)| class != Class::Comment && !byte.is_ascii_whitespace();
        scanner.scan_line(line).into_iter().zip(line.bytes()).position(is_code)
    }

    /// Returns the class of each byte.
    pub fn scan_line(&mut self, line: &str) -> Vec<Class> {
        let (bytes, mut classes) = (line.as_bytes(), Vec::with_capacity(line.len()));
        while classes.len() < bytes.len() {
            let rest = &bytes[classes.len()..];
            let (class, len) = self.step(rest);
            let taken = &rest[..len.min(rest.len())];
            if class != Class::Comment {
                self.last = taken.trim_ascii_end().last().copied().or(self.last);
            }
            classes.resize(classes.len() + taken.len(), class);
        }
        // Only a backslash carries such a string on to the next line. The parser reports the others.
        if matches!(self.open.last(), Some(Open::Quote(b'"' | b'\''))) && !line.ends_with('\\') {
            self.open.clear();
        }
        classes
    }

    fn step(&mut self, rest: &[u8]) -> (Class, usize) {
        let hashes = |from: usize| rest[from..].iter().take_while(|byte| **byte == b'#').count();
        let (class, len, opens, closes) = match (self.open.last().copied(), rest) {
            (Some(Open::Comment), [b'*', b'/', ..]) => (Class::Comment, 2, None, true),
            (None | Some(Open::Bracket | Open::Comment), [b'/', b'*', ..]) => {
                (Class::Comment, 2, Some(Open::Comment), false)
            }
            (Some(Open::Comment), _) => (Class::Comment, 1, None, false),
            (Some(Open::Raw(count)), [b'"', ..]) if hashes(1) >= count => (Class::Text, 1 + count, None, true),
            (Some(Open::Quote(b'`')), [b'$', b'{', ..]) => (Class::Code, 2, Some(Open::Bracket), false),
            (Some(Open::Quote(b'"' | b'\'')), [b'\\', ..]) | (Some(Open::Quote(_)), [b'\\', b'$', ..]) => {
                (Class::Text, 2, None, false)
            }
            (Some(Open::Quote(quote)), [first, ..]) => (Class::Text, 1, None, *first == quote),
            (Some(Open::Raw(_)), _) => (Class::Text, 1, None, false),
            (_, [b'/', b'/', ..]) => (Class::Comment, rest.len(), None, false),
            (_, [b'#', ..]) if rest.get(hashes(0)) == Some(&b'"') => {
                (Class::Text, hashes(0) + 1, Some(Open::Raw(hashes(0))), false)
            }
            (_, [quote @ (b'"' | b'\'' | b'`'), ..]) => (Class::Text, 1, Some(Open::Quote(*quote)), false),
            (_, [b'(' | b'[' | b'{', ..]) => (Class::Code, 1, Some(Open::Bracket), false),
            (_, [first, ..]) => (Class::Code, 1, None, b")]}".contains(first)),
            (_, []) => unreachable!("only called before a line's end"),
        };
        if closes {
            self.open.pop();
        }
        self.open.extend(opens);
        (class, len)
    }
}

/// The class of each byte of a text, and then that of a byte which would follow it.
pub fn classes(text: &str) -> Vec<Class> {
    let mut scanner = Scanner::default();
    text.split('\n').flat_map(|line| scanner.scan_line(&format!("{line} "))).collect()
}

/// Where each bracket in code opens, and where it closes if it does.
pub fn brackets(text: &str, classes: &[Class]) -> Vec<(usize, Option<usize>)> {
    let (mut pairs, mut open) = (Vec::new(), Vec::new());
    for (at, byte) in text.bytes().enumerate().filter(|(at, _)| classes[*at] == Class::Code) {
        if b"([{".contains(&byte) {
            open.push(pairs.len());
            pairs.push((at, None));
        } else if b")]}".contains(&byte)
            && let Some(pair) = open.pop()
        {
            pairs[pair].1 = Some(at);
        }
    }
    pairs
}

pub fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}
