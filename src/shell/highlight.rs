//! An entry in colours, with the partner of the bracket at the cursor marked.

use annotate_snippets::renderer::{AnsiColor, Style};

use super::sql_syntax;
use super::syntax::{self, Class, is_word};

const KEYWORDS: [&str; 22] = [
    "let", "const", "fn", "if", "else", "switch", "for", "in", "while", "loop", "do", "until", "break", "continue",
    "return", "throw", "try", "catch", "true", "false", "benv", "senv",
];

pub const FAINT: Style = AnsiColor::BrightBlack.on_default();

fn word_style(word: &str, before: &str, after: &str, is_sql: bool) -> Style {
    let is_number = word.starts_with(|first: char| first.is_ascii_digit());
    let is_reserved = if is_sql { crate::sql::is_keyword(word) } else { KEYWORDS.contains(&word) };
    let is_keyword = is_reserved && !before.ends_with('.');
    let is_command = before == ":";
    if is_number {
        AnsiColor::Yellow.on_default()
    } else if is_keyword || is_command {
        AnsiColor::Magenta.on_default()
    } else if after.starts_with('(') {
        AnsiColor::Cyan.on_default()
    } else {
        Style::new()
    }
}

/// The places of the bracket under the cursor, or else just before it, and of its partner.
fn marked_pair(text: &str, classes: &[Class], cursor: usize) -> Option<[usize; 2]> {
    let brackets = syntax::brackets(text, classes);
    let pairs: Vec<_> = brackets.iter().filter_map(|bracket| Some([bracket.open, bracket.close?])).collect();
    let pair_at = |at: usize| pairs.iter().copied().find(|pair| pair.contains(&at));
    pair_at(cursor).or_else(|| pair_at(cursor.checked_sub(1)?))
}

/// The length of what has one style at the start of `text`: a string, a comment, a word, or one other letter of code.
fn piece_len(text: &str, classes: &[Class], first: char) -> usize {
    let class = classes[0];
    if class == Class::Code && !is_word(first) {
        return first.len_utf8();
    }
    let goes_on = |at: usize, letter: char| classes[at] == class && (class != Class::Code || is_word(letter));
    text.char_indices().find(|(at, letter)| !goes_on(*at, *letter)).map_or(text.len(), |(at, _)| at)
}

pub fn highlight(text: &str, cursor: Option<usize>) -> String {
    let is_sql = sql_syntax::starts_statement(text);
    let classes = if is_sql { sql_syntax::classes(text) } else { syntax::classes(text) };
    let pair = cursor.and_then(|cursor| marked_pair(text, &classes, cursor));
    let mut coloured = String::new();
    let mut start = 0;
    while let Some(first) = text[start..].chars().next() {
        let end = start + piece_len(&text[start..], &classes[start..], first);
        let piece = &text[start..end];
        let is_marked = pair.is_some_and(|pair| pair.contains(&start));
        let style = match classes[start] {
            Class::Text => AnsiColor::Green.on_default(),
            Class::Comment => FAINT,
            Class::Code if is_marked => AnsiColor::Blue.on_default().bold().underline(),
            Class::Code if is_word(first) => word_style(piece, &text[..start], &text[end..], is_sql),
            Class::Code => Style::new(),
        };
        coloured += format!("{style}{piece}{style:#}").as_str();
        start = end;
    }
    coloured
}
