//! Says in other tokens what DuckDB takes and the parser does not.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{Origin, unsupported};
use crate::error::Result;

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
    lone_froms.sort_unstable();
    let mut completed = Vec::new();
    for (position, token) in tokens.iter().enumerate() {
        if lone_froms.binary_search(&position).is_ok() {
            completed
                .extend([Token::make_keyword("SELECT"), Token::Mul].map(|added| TokenWithSpan::new(added, token.span)));
        }
        completed.push(token.clone());
    }
    completed
}
