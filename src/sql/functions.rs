//! The definitions in `functions.sql`, by name. One is parsed only once a query calls it.

use std::sync::LazyLock;

use indexmap::IndexMap;
use sqlparser::ast;

use super::{Origin, dialect};

static DEFINITIONS: LazyLock<IndexMap<&str, Vec<Definition>>> = LazyLock::new(|| {
    let mut by_name = IndexMap::<_, Vec<_>>::new();
    for text in include_str!("functions.sql").split_terminator(";\n") {
        let (names, definition) = Definition::new(text);
        names.split(", ").for_each(|name| by_name.entry(name.trim_matches('"')).or_default().push(definition.clone()));
    }
    by_name
});

#[derive(Clone)]
pub struct Definition {
    pub params: Vec<Param>,
    body: &'static str,
}

#[derive(Clone)]
pub struct Param {
    pub name: &'static str,
    /// The one kind of value that this definition is for.
    pub kind: Option<&'static str>,
    pub takes_null: bool,
}

impl Definition {
    /// Returns its names too.
    fn new(mut text: &'static str) -> (&'static str, Definition) {
        while text.starts_with(['-', '\n']) {
            text = text.split_once('\n').expect("a definition follows").1;
        }
        let (head, body) = text.split_once(") =").expect("it has a body");
        let (names, params) = head.split_once('(').expect("it has parameters");
        let param = |text: &'static str| {
            let (name, kind) = text.split_once(' ').map_or((text, None), |(name, kind)| (name, Some(kind)));
            Param { name: name.trim_end_matches('?'), kind, takes_null: name.ends_with('?') }
        };
        (names, Definition { params: params.split_terminator(", ").map(param).collect(), body })
    }

    pub fn parse(&self) -> ast::Expr {
        let tokens = dialect::tokens(self.body, Origin::default()).expect("a test calls every definition");
        dialect::parser(tokens).parse_expr().expect("a test calls every definition")
    }
}

/// In the order in which they are tried.
pub fn definitions(name: &str) -> &'static [Definition] {
    DEFINITIONS.get(name).map_or(&[], Vec::as_slice)
}

/// Those that users call by name.
pub fn names() -> impl Iterator<Item = &'static str> {
    DEFINITIONS.keys().copied().filter(|name| name.chars().all(|letter| letter.is_alphanumeric() || letter == '_'))
}
