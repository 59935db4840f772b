//! An entry in colours, with the partner of the bracket at the cursor marked.

use annotate_snippets::renderer::{AnsiColor, Style};

use super::syntax::{self, Class, is_word};

const KEYWORDS: [&str; 22] = [
    "let", "const", "fn", "if", "else", "switch", "for", "in", "while", "loop", "do", "until", "break", "continue",
    "return", "throw", "try", "catch", "true", "false", "benv", "senv",
];

pub const FAINT: Style = AnsiColor::BrightBlack.on_default();

fn word_style(word: &str, before: &str, after: &str) -> Style {
    match word {
        _ if word.starts_with(|first: char| first.is_ascii_digit()) => AnsiColor::Yellow.on_default(),
        _ if KEYWORDS.contains(&word) && !before.ends_with('.') || before == ":" => AnsiColor::Magenta.on_default(),
        _ if after.starts_with('(') => AnsiColor::Cyan.on_default(),
        _ => Style::new(),
    }
}

pub fn highlight(text: &str, cursor: Option<usize>) -> String {
    let classes = syntax::classes(text);
    let pairs = syntax::brackets(text, &classes).into_iter().filter_map(|(open, close)| Some([open, close?]));
    let at_cursor = |at: usize| pairs.clone().find(|pair| pair.contains(&at));
    let pair = cursor.and_then(|cursor| at_cursor(cursor).or_else(|| at_cursor(cursor.checked_sub(1)?)));
    let (mut coloured, mut start) = (String::new(), 0);
    while let Some(first) = text[start..].chars().next() {
        let goes_on = |(at, letter): &(usize, char)| {
            classes[start + at] == classes[start]
                && (classes[start] != Class::Code || *at == 0 || is_word(first) && is_word(*letter))
        };
        let end = text[start..].char_indices().find(|next| !goes_on(next)).map_or(text.len(), |(at, _)| start + at);
        let style = match classes[start] {
            Class::Text => AnsiColor::Green.on_default(),
            Class::Comment => FAINT,
            Class::Code if pair.is_some_and(|pair| pair.contains(&start)) => {
                AnsiColor::Blue.on_default().bold().underline()
            }
            Class::Code if is_word(first) => word_style(&text[start..end], &text[..start], &text[end..]),
            Class::Code => Style::new(),
        };
        coloured += format!("{style}{}{style:#}", &text[start..end]).as_str();
        start = end;
    }
    coloured
}
