//! Closures as plain, untyped data. `while`, `do` and `switch` are already rewritten to `loop` and `if`.

mod outline;

use serde::{Deserialize, Serialize};

use crate::error::Span;
use crate::value::{Names, Type, Value};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    /// A closure's captured variables come first.
    pub params: Vec<String>,
    pub body: Expr,
}

impl Definition {
    pub fn is_closure(&self) -> bool {
        self.name.starts_with("anon$")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expr {
    pub kind: Kind,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Kind {
    Constant(Value),
    /// Also `this`.
    Variable(String),
    Array(Vec<Expr>),
    Row(Names, Vec<Expr>),
    Interpolation(Vec<Expr>),
    Closure {
        name: String,
        captures: Vec<String>,
    },
    /// Operators are calls too.
    Call(String, Vec<Expr>),
    Chain(Box<Expr>, Vec<Link>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Coalesce(Vec<Expr>),
    Block(Vec<Expr>),
    Let {
        name: String,
        value: Box<Expr>,
        constant: bool,
    },
    Assign {
        root: String,
        path: Vec<Link>,
        operator: Option<String>,
        value: Box<Expr>,
    },
    /// The condition and both arms.
    If(Box<[Expr; 3]>),
    Loop(Box<Expr>),
    For {
        item: String,
        counter: Option<String>,
        iterable: Box<Expr>,
        body: Box<Expr>,
    },
    Break(Box<Expr>),
    Continue,
    Return(Box<Expr>),
    Throw(Box<Expr>),
    /// In a built-in function: a call of the user's closure that it embeds at this position.
    Embedded(usize, Vec<Expr>),
    /// In a built-in function: a value as a wider type.
    Widen(Box<Expr>, Type),
    /// `benv` or `senv`, which only the shell has.
    Environment(String),
    /// Something that only the interpreter runs, and the expressions in it.
    Unsupported(String, Vec<Expr>),
    /// The block of `try` and that of `catch`, and the latter's variable.
    Try(Box<[Expr; 2]>, Option<String>),
    /// In a built-in function: null if the first is, and else the second, in which this variable stands for the first.
    UnlessNull(Box<[Expr; 2]>, String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Link {
    pub access: Access,
    /// An index, or a method's arguments.
    pub arguments: Vec<Expr>,
    /// `?.` or `?[`.
    pub optional: bool,
    pub span: Span,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Access {
    Property(String),
    Index,
    Method(String),
}

impl Link {
    /// The field that this names in the source itself, as in `r.x` and `r["x"]`.
    pub fn literal_key(&self) -> Option<&str> {
        match (&self.access, self.arguments.first().map(|index| &index.kind)) {
            (Access::Property(name), _) | (Access::Index, Some(Kind::Constant(Value::Str(name)))) => Some(name),
            _ => None,
        }
    }
}

impl Expr {
    pub fn variable(name: &str) -> Expr {
        Kind::Variable(name.into()).into()
    }

    /// The operands of a condition that is one `&&`, or else the whole of it.
    pub fn terms(&self) -> &[Expr] {
        match &self.kind {
            Kind::Block(statements) if statements.len() == 1 => statements[0].terms(),
            Kind::And(operands) => operands,
            _ => std::slice::from_ref(self),
        }
    }

    pub fn links(&self) -> &[Link] {
        match &self.kind {
            Kind::Chain(_, links) | Kind::Assign { path: links, .. } => links,
            _ => &[],
        }
    }

    /// Visits this expression and all that it contains.
    pub fn walk<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        use Kind::*;
        visit(self);
        self.links().iter().flat_map(|link| &link.arguments).for_each(|argument| argument.walk(visit));
        match &self.kind {
            Constant(_) | Variable(_) | Closure { .. } | Continue | Environment(_) => {}
            Array(all)
            | Row(_, all)
            | Interpolation(all)
            | Call(_, all)
            | And(all)
            | Or(all)
            | Coalesce(all)
            | Block(all)
            | Embedded(_, all)
            | Unsupported(_, all) => all.iter().for_each(|child| child.walk(visit)),
            Chain(one, _)
            | Let { value: one, .. }
            | Assign { value: one, .. }
            | Loop(one)
            | Break(one)
            | Return(one)
            | Widen(one, _)
            | Throw(one) => one.walk(visit),
            If(parts) => parts.iter().for_each(|part| part.walk(visit)),
            Try(blocks, _) | UnlessNull(blocks, _) => blocks.iter().for_each(|block| block.walk(visit)),
            For { iterable, body, .. } => {
                iterable.walk(visit);
                body.walk(visit);
            }
        }
    }

    /// The expressions whose value this function body can return.
    pub fn results(&self) -> Vec<&Expr> {
        fn tails<'a>(expr: &'a Expr, found: &mut Vec<&'a Expr>) {
            match &expr.kind {
                Kind::Block(statements) => {
                    if let Some(last) = statements.last() {
                        tails(last, found);
                    }
                }
                Kind::If(parts) => {
                    let [_, then, otherwise] = &**parts;
                    tails(then, found);
                    tails(otherwise, found);
                }
                _ => found.push(expr),
            }
        }
        let mut found = Vec::new();
        tails(self, &mut found);
        self.walk(&mut |expr| {
            if let Kind::Return(value) = &expr.kind {
                tails(value, &mut found);
            }
        });
        found
    }
}
