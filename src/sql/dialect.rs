//! The SQL that the parser accepts: DuckDB's, with Flink's backticks.

use std::any::TypeId;

use sqlparser::dialect::{Dialect, DuckDbDialect, Precedence};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};

use super::Origin;
use super::tokens::{mark_as_of_joins, respelt};
use crate::error::{Error, Result};

/// How deep brackets and subqueries may nest. The parser counts some of them twice.
const MAX_NESTING: usize = 500;

const MAX_BYTES: usize = 16 << 20;

/// The words that are coloured and completed as keywords.
pub const KEYWORDS: &str = "ALL ANALYZE AND ANTI ANY AS ASC ASOF BETWEEN BY CASE CAST COPY CREATE CROSS CUBE CURRENT DESC \
    DESCRIBE DISTINCT DROP ELSE END EXCEPT EXCLUDE EXISTS EXPLAIN FALSE FILTER FOLLOWING FROM FULL GROUP GROUPING HAVING \
    ILIKE IN INNER INTERSECT INTERVAL IS JOIN LATERAL LEFT LIKE LIMIT NATURAL NOT NULL NULLS OFFSET ON OR ORDER OUTER OVER \
    PARTITION PIVOT PRECEDING QUALIFY RANGE RECURSIVE REPLACE RIGHT ROLLUP ROWS SELECT SEMI SETS SHOW SUMMARIZE TABLE TABLES \
    THEN TO TRUE UNBOUNDED UNION UNPIVOT USING VALUES VIEW WHEN WHERE WINDOW WITH";

pub fn is_keyword(word: &str) -> bool {
    KEYWORDS.split(' ').any(|keyword| keyword.eq_ignore_ascii_case(word))
}

#[derive(Debug)]
struct Millrace;

macro_rules! supports {
    ($($feature:ident)*) => {$(
        fn $feature(&self) -> bool {
            true
        }
    )*};
}

impl Dialect for Millrace {
    /// The parser asks for DuckDB by name before it takes `//`.
    fn dialect(&self) -> TypeId {
        TypeId::of::<DuckDbDialect>()
    }

    fn is_identifier_start(&self, letter: char) -> bool {
        letter.is_alphabetic() || letter == '_'
    }

    fn is_identifier_part(&self, letter: char) -> bool {
        letter.is_alphanumeric() || letter == '_' || letter == '$'
    }

    /// As in DuckDB and PostgreSQL, `^` binds more tightly than `*`, and the other signs all less so than `+`.
    fn get_next_precedence(&self, parser: &Parser) -> Option<std::result::Result<u8, ParserError>> {
        use Token::*;
        match parser.peek_token_ref().token {
            // A leading minus takes only what binds more tightly than this.
            Caret => Some(Ok(self.prec_value(Precedence::MulDivModOp))),
            Mul | Div | DuckIntDiv | Mod => Some(Ok(self.prec_value(Precedence::MulDivModOp) - 1)),
            StringConcat | Arrow | LongArrow | Ampersand | Pipe | ShiftLeft | ShiftRight => {
                Some(Ok(self.prec_value(Precedence::PlusMinus) - 1))
            }
            _ => None,
        }
    }

    supports! {
        allow_extract_custom allow_extract_single_quotes supports_array_typedef_with_brackets supports_bitwise_shift_operators
        supports_comma_separated_trim supports_cte_materialization supports_dictionary_syntax
        supports_filter_during_aggregation supports_from_first_select supports_group_by_expr supports_in_empty_list
        supports_lambda_keyword_syntax supports_named_fn_args_with_assignment_operator
        supports_nested_comments supports_notnull_operator supports_numeric_literal_underscores supports_order_by_all
        supports_select_wildcard_except supports_select_wildcard_exclude supports_select_wildcard_rename
        supports_select_wildcard_replace supports_string_escape_constant
        supports_tilde_like_match_operator supports_trailing_commas supports_window_clause_named_window_reference
        supports_window_function_null_treatment_arg
    }
}

pub fn tokens(text: &str, origin: Origin) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(Error::new(format!("a SQL text may have at most {} MB", MAX_BYTES >> 20)));
    }
    let tokens = Tokenizer::new(&Millrace, text).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| Error::new(error.message).at(origin.span(error.location)))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    mark_as_of_joins(&mut tokens, origin)?;
    Ok(respelt(tokens))
}

pub fn parser(tokens: Vec<TokenWithSpan>) -> Parser<'static> {
    Parser::new(&Millrace).with_recursion_limit(MAX_NESTING).with_tokens_with_locations(tokens)
}

/// The parser has its place only in its message, and none at the end of the text, where `last` stands in.
pub fn syntax_error(error: ParserError, origin: Origin, last: Location) -> Error {
    let text = match error {
        ParserError::TokenizerError(text) | ParserError::ParserError(text) => text,
        ParserError::RecursionLimitExceeded => "this statement nests too deeply".into(),
    };
    let placed = text.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some((message, Location::new(line.parse().ok()?, column.parse().ok()?)))
    });
    let (message, location) = placed.unwrap_or((&text, last));
    let message = if message.starts_with("No infix parser") { "this operator is not supported" } else { message };
    let message = message.replacen("Expected: ", "expected ", 1).replacen(", found: ", ", but found ", 1);
    Error::new(crate::error::excerpt(&message.replace("found EOF", "found the end"))).at(origin.span(location))
}
