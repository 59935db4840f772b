//! Statements. The library parses their queries and expressions; the few words around those are read here, so that a clause
//! which we do not have is a syntax error, and never ignored.

use sqlparser::ast::{self, Ident};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{IsOptional, Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::tokens::{with_froms, with_selects};
use super::{Origin, dialect};
use crate::error::{Result, Span};
use crate::value::Value;

type Parsed<T> = std::result::Result<T, ParserError>;

/// Each by its name in lower case.
pub type Options = Vec<(String, Value)>;

pub struct Statement {
    pub action: Action,
    pub span: Span,
}

pub enum Action {
    Query(Body),
    Create(Create),
    Copy { body: Body, path: String, options: Options },
    Describe(Body),
    Summarize(Body),
    Explain { body: Body, runs: bool },
    ShowTables,
    Drop { names: Vec<String>, may_be_missing: bool },
}

pub struct Create {
    pub name: String,
    pub columns: Vec<String>,
    pub body: Body,
    pub is_view: bool,
    pub replaces: bool,
    pub may_exist: bool,
}

/// What gives rows.
pub enum Body {
    Query(Box<ast::Query>),
    Table(Box<ast::TableFactor>),
    Reshaped(Box<Reshaped>),
}

/// DuckDB's statements `PIVOT` and `UNPIVOT`.
pub struct Reshaped {
    pub table: ast::TableFactor,
    pub shape: Shape,
    pub order_by: Option<ast::OrderBy>,
    pub limit: Option<ast::Expr>,
}

pub enum Shape {
    Pivot { on: Vec<ast::Expr>, using: Vec<ast::ExprWithAlias>, groups: Option<Vec<ast::Expr>> },
    Unpivot { on: Vec<ast::ExprWithAlias>, name: Ident, value: Ident },
}

pub fn parse(text: &str, origin: Origin) -> Result<Vec<Statement>> {
    let tokens = dialect::tokens(text, origin)?;
    let statements = tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    statements.map(|tokens| statement(tokens, origin)).collect()
}

fn statement(tokens: &[TokenWithSpan], origin: Origin) -> Result<Statement> {
    let mut parser = dialect::parser(with_selects(&with_froms(tokens)));
    let parsed = action(&mut parser).and_then(|action| match parser.peek_token_ref().token {
        Token::EOF => Ok(action),
        _ => parser.expected_ref("the end of the statement", parser.peek_token_ref()),
    });
    let action = parsed.map_err(|error| dialect::syntax_error(error, origin, tokens[tokens.len() - 1].span.start))?;
    Ok(Statement { action, span: origin.span(tokens[0].span.start) })
}

/// Takes a word that is no keyword to the library.
fn accept(parser: &mut Parser, wanted: &str) -> bool {
    let is_next =
        matches!(&parser.peek_token_ref().token, Token::Word(word) if word.value.eq_ignore_ascii_case(wanted));
    if is_next {
        parser.advance_token();
    }
    is_next
}

fn action(parser: &mut Parser) -> Parsed<Action> {
    Ok(if parser.parse_keyword(Keyword::CREATE) {
        Action::Create(create(parser)?)
    } else if parser.parse_keyword(Keyword::COPY) {
        copy(parser)?
    } else if parser.parse_one_of_keywords(&[Keyword::DESCRIBE, Keyword::DESC]).is_some() {
        Action::Describe(body_or_table(parser)?)
    } else if accept(parser, "SUMMARIZE") {
        Action::Summarize(body_or_table(parser)?)
    } else if parser.parse_keyword(Keyword::EXPLAIN) {
        let runs = parser.parse_keyword(Keyword::ANALYZE);
        Action::Explain { runs, body: body(parser)? }
    } else if parser.parse_keyword(Keyword::SHOW) {
        parser.expect_keyword_is(Keyword::TABLES)?;
        Action::ShowTables
    } else if parser.parse_keyword(Keyword::DROP) {
        parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])?;
        let may_be_missing = parser.parse_keywords(&[Keyword::IF, Keyword::EXISTS]);
        Action::Drop { may_be_missing, names: parser.parse_comma_separated(name)? }
    } else if starts_body(parser) {
        Action::Query(body(parser)?)
    } else {
        let known = "a query, CREATE, COPY, DESCRIBE, SUMMARIZE, EXPLAIN, SHOW TABLES or DROP";
        return parser.expected_ref(known, parser.peek_token_ref());
    })
}

fn name(parser: &mut Parser) -> Parsed<String> {
    Ok(parser.parse_identifier()?.value)
}

fn create(parser: &mut Parser) -> Parsed<Create> {
    let replaces = parser.parse_keywords(&[Keyword::OR, Keyword::REPLACE]);
    // All of them last as long as the session.
    _ = parser.parse_one_of_keywords(&[Keyword::TEMP, Keyword::TEMPORARY]);
    let is_view = parser.expect_one_of_keywords(&[Keyword::TABLE, Keyword::VIEW])? == Keyword::VIEW;
    let may_exist = parser.parse_keywords(&[Keyword::IF, Keyword::NOT, Keyword::EXISTS]);
    let name = name(parser)?;
    let columns = parser.parse_parenthesized_column_list(IsOptional::Optional, false)?;
    parser.expect_keyword_is(Keyword::AS)?;
    let columns = columns.into_iter().map(|column| column.value).collect();
    Ok(Create { name, columns, body: body(parser)?, is_view, replaces, may_exist })
}

fn copy(parser: &mut Parser) -> Parsed<Action> {
    let body = if parser.consume_token(&Token::LParen) {
        let body = body(parser)?;
        parser.expect_token(&Token::RParen)?;
        body
    } else {
        Body::Table(table_by_name(parser)?.into())
    };
    parser.expect_keyword_is(Keyword::TO)?;
    let path = if parser.parse_keyword(Keyword::STDOUT) { "-".into() } else { parser.parse_literal_string()? };
    _ = parser.parse_keyword(Keyword::WITH);
    let has_options = parser.peek_token_ref().token == Token::LParen;
    let options = if has_options {
        parser.parse_parenthesized(|parser| parser.parse_comma_separated(option))?
    } else {
        Vec::new()
    };
    Ok(Action::Copy { body, path, options })
}

/// As a table, it would take the `TO` after it for its alias.
fn table_by_name(parser: &mut Parser) -> Parsed<ast::TableFactor> {
    dialect::parser(vec![parser.next_token()]).parse_table_factor()
}

/// As in `HEADER`, `FORMAT csv` and `PARTITION_BY (a, b)`.
fn option(parser: &mut Parser) -> Parsed<(String, Value)> {
    let key = name(parser)?.to_lowercase();
    let text = |parser: &mut Parser| name(parser).map(Value::Str);
    let value = match &parser.peek_token_ref().token {
        Token::Comma | Token::RParen => Value::Bool(true),
        Token::LParen => Value::Array(parser.parse_parenthesized(|parser| parser.parse_comma_separated(text))?),
        Token::Number(..) => Value::Bool(parser.parse_literal_uint()? != 0),
        _ => match parser.parse_one_of_keywords(&[Keyword::TRUE, Keyword::FALSE]) {
            Some(flag) => Value::Bool(flag == Keyword::TRUE),
            None => text(parser)?,
        },
    };
    Ok((key, value))
}

fn starts_body(parser: &Parser) -> bool {
    let first_words =
        [Keyword::SELECT, Keyword::WITH, Keyword::FROM, Keyword::VALUES, Keyword::PIVOT, Keyword::UNPIVOT];
    parser.peek_one_of_keywords(&first_words).is_some() || parser.peek_token_ref().token == Token::LParen
}

fn body_or_table(parser: &mut Parser) -> Parsed<Body> {
    if starts_body(parser) {
        return body(parser);
    }
    _ = parser.parse_keyword(Keyword::TABLE);
    Ok(Body::Table(parser.parse_table_factor()?.into()))
}

fn body(parser: &mut Parser) -> Parsed<Body> {
    let Some(keyword) = parser.parse_one_of_keywords(&[Keyword::PIVOT, Keyword::UNPIVOT]) else {
        return parser.parse_query().map(Body::Query);
    };
    let table = parser.parse_table_factor()?;
    parser.expect_keyword_is(Keyword::ON)?;
    let shape = if keyword == Keyword::PIVOT { pivot(parser)? } else { unpivot(parser)? };
    let order_by = parser.parse_optional_order_by()?;
    let limit = parser.parse_keyword(Keyword::LIMIT).then(|| parser.parse_expr()).transpose()?;
    Ok(Body::Reshaped(Reshaped { table, shape, order_by, limit }.into()))
}

fn pivot(parser: &mut Parser) -> Parsed<Shape> {
    let on = parser.parse_comma_separated(Parser::parse_expr)?;
    let has_aggregates = parser.parse_keyword(Keyword::USING);
    let using = if has_aggregates { parser.parse_comma_separated(Parser::parse_expr_with_alias)? } else { Vec::new() };
    let has_groups = parser.parse_keywords(&[Keyword::GROUP, Keyword::BY]);
    let groups = has_groups.then(|| parser.parse_comma_separated(Parser::parse_expr)).transpose()?;
    Ok(Shape::Pivot { on, using, groups })
}

fn unpivot(parser: &mut Parser) -> Parsed<Shape> {
    let on = parser.parse_comma_separated(Parser::parse_expr_with_alias)?;
    if !parser.parse_keywords(&[Keyword::INTO, Keyword::NAME]) {
        return Ok(Shape::Unpivot { on, name: Ident::new("name"), value: Ident::new("value") });
    }
    let name = parser.parse_identifier()?;
    parser.expect_keyword_is(Keyword::VALUE)?;
    Ok(Shape::Unpivot { on, name, value: parser.parse_identifier()? })
}
