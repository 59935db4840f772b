//! Just enough of SQL's syntax to tell it from Rhai, and its code from its strings and comments.

use super::syntax::{Class, is_word};

/// Those that we do not have are among them, to be refused in SQL's own terms.
const FIRST_WORDS: [&str; 19] = [
    "SELECT",
    "WITH",
    "FROM",
    "VALUES",
    "PIVOT",
    "UNPIVOT",
    "CREATE",
    "COPY",
    "DESCRIBE",
    "DESC",
    "SUMMARIZE",
    "EXPLAIN",
    "SHOW",
    "DROP",
    "INSERT",
    "UPDATE",
    "DELETE",
    "ALTER",
    "SET",
];

/// Whether an entry that starts so is SQL. A variable or function of a script may have the name of a first word, as in
/// `values[0]`, `from = 3` and `show(x)`, so what follows must be something that cannot follow a name in Rhai.
pub fn starts_statement(code: &str) -> bool {
    starts_statement_beside(code, &[])
}

/// The first words that a line of Rhai declares as names of its own.
pub fn declared_words(line: &str) -> impl Iterator<Item = String> {
    let words: Vec<_> = line.split(|letter| !is_word(letter)).filter(|word| !word.is_empty()).collect();
    let declared = words.windows(2).filter(|pair| ["let", "const", "fn"].contains(&pair[0]) && is_first_word(pair[1]));
    declared.map(|pair| pair[1].to_owned()).collect::<Vec<_>>().into_iter()
}

fn is_first_word(word: &str) -> bool {
    FIRST_WORDS.iter().any(|known| known.eq_ignore_ascii_case(word))
}

/// The same, in a script that has declared these words. They start only what could not be Rhai at all.
pub fn starts_statement_beside(code: &str, declared: &[String]) -> bool {
    let code = code.trim_start();
    if code.starts_with("--") {
        return true;
    }
    let unbracketed = code.trim_start_matches(['(', ' ']);
    let (word, after) = unbracketed.split_at(unbracketed.find(|letter| !is_word(letter)).unwrap_or(unbracketed.len()));
    let is = |known: &str| word.eq_ignore_ascii_case(known);
    if !is_first_word(word) {
        return false;
    }
    let next = after.trim_start();
    let is_apart = after.is_empty() || after.starts_with(char::is_whitespace);
    let is_rhai_operator = next.split(|letter| !is_word(letter)).next() == Some("in");
    let is_python = word == "from" && next.split(' ').nth(1) == Some("import");
    let is_assigned = next.trim_start_matches(['+', '-', '*', '/']).starts_with('=');
    match next.chars().next() {
        _ if is_rhai_operator || is_assigned || is_python => false,
        Some(letter) if is_word(letter) || "'\"`$".contains(letter) => true,
        _ if declared.iter().any(|own| own == word) => false,
        Some('(') => is_apart && !is("set") || word == "VALUES" || word == "SELECT",
        Some('.' | ';') => false,
        _ => is_apart && (is("select") || is("with") || !word.contains(char::is_lowercase)) || word == "SELECT",
    }
}

#[derive(Clone, Default)]
pub struct Scanner {
    /// What has opened the string or name that the text is in.
    quote: Option<u8>,
    /// Whether that has escapes, as `E'…'` does.
    has_escapes: bool,
    /// Comments nest.
    comments: usize,
    /// The last byte that is neither white space nor in a comment.
    pub last: Option<u8>,
}

impl Scanner {
    pub fn is_open(&self) -> bool {
        self.quote.is_some() || self.comments > 0
    }

    /// Returns the class of each byte.
    pub fn scan_line(&mut self, line: &str) -> Vec<Class> {
        let bytes = line.as_bytes();
        let mut classes = Vec::with_capacity(bytes.len());
        while classes.len() < bytes.len() {
            let (before, rest) = bytes.split_at(classes.len());
            let (class, len) = self.next_piece(before, rest);
            if class != Class::Comment && !rest[0].is_ascii_whitespace() {
                self.last = Some(rest[0]);
            }
            classes.resize(classes.len() + len, class);
        }
        classes
    }

    fn next_piece(&mut self, before: &[u8], rest: &[u8]) -> (Class, usize) {
        match (self.quote, rest) {
            (Some(_), [b'\\', _, ..]) if self.has_escapes => (Class::Text, 2),
            (Some(b'$'), [b'$', b'$', ..]) => {
                self.quote = None;
                (Class::Text, 2)
            }
            (Some(quote), _) => {
                self.quote = self.quote.filter(|_| rest[0] != quote || quote == b'$');
                (Class::Text, 1)
            }
            (None, [b'/', b'*', ..]) => {
                self.comments += 1;
                (Class::Comment, 2)
            }
            (None, [b'*', b'/', ..]) if self.comments > 0 => {
                self.comments -= 1;
                (Class::Comment, 2)
            }
            _ if self.comments > 0 => (Class::Comment, 1),
            // Between two statements, Rhai's comments do too.
            (None, [b'/', b'/', ..]) if self.last == Some(b';') => (Class::Comment, rest.len()),
            (None, [b'-', b'-', ..]) => (Class::Comment, rest.len()),
            (None, [quote @ (b'\'' | b'"' | b'`'), ..] | [quote @ b'$', b'$', ..]) => {
                let last_word = before.rsplit(|byte| !is_word(char::from(*byte))).next().unwrap_or_default();
                self.has_escapes = *quote == b'\'' && last_word.eq_ignore_ascii_case(b"e");
                self.quote = Some(*quote);
                (Class::Text, if *quote == b'$' { 2 } else { 1 })
            }
            _ => (Class::Code, 1),
        }
    }
}

/// The class of each byte of a text, and then that of a byte which would follow it.
pub fn classes(text: &str) -> Vec<Class> {
    let mut scanner = Scanner::default();
    text.split('\n').flat_map(|line| scanner.scan_line(&format!("{line} "))).collect()
}
