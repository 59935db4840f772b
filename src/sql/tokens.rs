//! Says in other tokens what DuckDB takes and the parser does not.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

use super::{Origin, is_keyword, unsupported};
use crate::error::Result;

const WITH_LAMBDAS: [&str; 6] =
    ["list_transform", "array_transform", "transform", "list_filter", "array_filter", "filter"];

fn keyword(token: &TokenWithSpan) -> Keyword {
    if let Token::Word(word) = &token.token { word.keyword } else { Keyword::NoKeyword }
}

/// The parser knows only Snowflake's `ASOF JOIN`. So DuckDB's is handed to it as ClickHouse's `GLOBAL JOIN`.
pub fn mark_as_of_joins(tokens: &mut [TokenWithSpan], origin: Origin) -> Result<()> {
    const STARTS_OF_JOINS: [Keyword; 5] = [Keyword::JOIN, Keyword::LEFT, Keyword::INNER, Keyword::RIGHT, Keyword::FULL];
    for position in 1..tokens.len() {
        if !STARTS_OF_JOINS.contains(&keyword(&tokens[position])) {
            continue;
        }
        let before = &mut tokens[position - 1];
        match keyword(before) {
            Keyword::ASOF => before.token = Token::make_keyword("GLOBAL"),
            Keyword::GLOBAL => return Err(unsupported("GLOBAL JOIN").at(origin.span(before.span.start))),
            _ => {}
        }
    }
    Ok(())
}

/// A statement, or what lies within one pair of brackets.
#[derive(Default)]
struct Level {
    /// Whether a `FROM` here follows a `SELECT`, or belongs to a function such as `EXTRACT`.
    expects_from: bool,
    /// The position of a `FROM` that has come first, until a `SELECT` follows it.
    lone_from: Option<usize>,
}

/// The parser takes no clause after a `FROM` without a `SELECT`. So each such gets `SELECT *`.
pub fn with_selects(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let mut levels = vec![Level::default()];
    let mut lone_froms = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        let before = |distance: usize| position.checked_sub(distance).map_or(NoKeyword, |at| keyword(&tokens[at]));
        let is_nested = levels.len() > 1;
        let level = levels.last_mut().expect("the statement's own stays");
        match (&token.token, keyword(token)) {
            (Token::LParen, _) => {
                let expects_from = [EXTRACT, SUBSTRING, SUBSTR, TRIM, OVERLAY].contains(&before(1));
                levels.push(Level { expects_from, lone_from: None });
            }
            (Token::RParen, _) if is_nested => lone_froms.extend(levels.pop().and_then(|level| level.lone_from)),
            (_, SELECT) => *level = Level { expects_from: true, lone_from: None },
            (_, FROM) if before(1) == DISTINCT && [IS, NOT].contains(&before(2)) => {}
            (_, FROM) if !level.expects_from => *level = Level { expects_from: true, lone_from: Some(position) },
            (_, EXCEPT) if position > 0 && tokens[position - 1].token == Token::Mul => {}
            (_, UNION | INTERSECT | EXCEPT) => lone_froms.extend(std::mem::take(level).lone_from),
            _ => {}
        }
    }
    lone_froms.extend(levels.into_iter().filter_map(|level| level.lone_from));
    inserted(tokens, lone_froms, &[Token::make_keyword("SELECT"), Token::Mul])
}

/// In an expression, the parser takes `((SELECT …) UNION …)` for a value in brackets. So its first part gets a `FROM`.
pub fn with_froms(tokens: &[TokenWithSpan]) -> Vec<TokenWithSpan> {
    use Keyword::*;
    let is_function = |token: &TokenWithSpan| matches!(&token.token, Token::Word(word) if !is_keyword(&word.value));
    let mut open = Vec::new();
    let mut first_parts = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        match token.token {
            Token::LParen => open.push(position),
            Token::RParen if let Some(start @ 2..) = open.pop() => {
                let is_query = [SELECT, WITH, FROM].contains(&keyword(&tokens[start + 1]));
                let is_first = tokens[start - 1].token == Token::LParen && !is_function(&tokens[start - 2]);
                let goes_on = tokens
                    .get(position + 1)
                    .is_some_and(|next| [UNION, INTERSECT, EXCEPT, ORDER, LIMIT].contains(&keyword(next)));
                first_parts.extend((is_query && is_first && goes_on).then_some(start));
            }
            _ => {}
        }
    }
    inserted(tokens, first_parts, &[Token::make_keyword("FROM")])
}

/// With `added` before the token at each of `positions`.
fn inserted(tokens: &[TokenWithSpan], mut positions: Vec<usize>, added: &[Token]) -> Vec<TokenWithSpan> {
    positions.sort_unstable();
    let mut completed = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        if positions.binary_search(&position).is_ok() {
            completed.extend(added.iter().map(|added| TokenWithSpan::new(added.clone(), token.span)));
        }
        completed.push(token.clone());
    }
    completed
}

/// `0xFF` is a number and `X'FF'` bytes. They have the same token, so only their widths tell them apart.
fn hex_number(digits: &str, span: Span) -> Option<u128> {
    let is_number = span.end.column == span.start.column + ("0x".len() + digits.len()) as u64;
    u128::from_str_radix(digits, 16).ok().filter(|_| is_number)
}

/// Other spellings: `ISNULL`, `**`, `E'…'`, `0xFF`, `FILTER` without `WHERE`, and `x -> …`, which outside a lambda reads JSON.
pub fn respelt(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let word = Token::make_keyword;
    let is_word = |token: &Token, wanted: &str| matches!(token, Token::Word(own) if own.quote_style.is_none() && own.value.eq_ignore_ascii_case(wanted));
    let mut done: Vec<TokenWithSpan> = Vec::new();
    // For each open bracket, whether it is that of a function which takes a lambda.
    let mut brackets = Vec::new();
    for next in tokens {
        let last = |distance: usize| done.len().checked_sub(distance).map_or(&Token::EOF, |at| &done[at].token);
        let takes_lambda = brackets.last() == Some(&true);
        match &next.token {
            Token::LParen => brackets.push(WITH_LAMBDAS.iter().any(|name| is_word(last(1), name))),
            Token::RParen => _ = brackets.pop(),
            _ => {}
        }
        let is_in_filter = *last(1) == Token::LParen && is_word(last(2), "FILTER") && *last(3) == Token::RParen;
        let (dropped, added) = match (last(1), &next.token) {
            (_, own) if is_in_filter && !is_word(own, "WHERE") => (0, vec![word("WHERE"), own.clone()]),
            (before, own) if is_word(own, "ISNULL") && !is_word(before, "AS") => (0, vec![word("IS"), word("NULL")]),
            (_, Token::EscapedStringLiteral(text)) => (0, vec![Token::SingleQuotedString(text.clone())]),
            (_, Token::HexStringLiteral(digits)) if let Some(number) = hex_number(digits, next.span) => {
                (0, vec![Token::Number(number.to_string(), false)])
            }
            (Token::Mul, Token::Mul) => (1, vec![Token::Caret]),
            (name @ Token::Word(_), Token::Arrow) if takes_lambda && *last(2) == Token::Comma => {
                (1, vec![word("LAMBDA"), name.clone(), Token::Colon])
            }
            (_, own) => (0, vec![own.clone()]),
        };
        done.truncate(done.len() - dropped);
        done.extend(added.into_iter().map(|token| TokenWithSpan::new(token, next.span)));
    }
    done
}
