//! What a function computes, as text that leaves out its layout, its comments and the names of its variables.
//!
//! Checkpoints store the outlines of keys, so a change to this text needs a new version of their format.

use std::collections::HashMap;

use super::{Access, Definition, Expr, Kind, Link};
use crate::function::Function;
use crate::function::capture::{Captured, Closure, Program};
use crate::value::Value;

/// Of a longer outline, only this many characters are kept, and a checksum.
const MAX_CHARACTERS: usize = 200;

impl Function {
    /// Users' closures with the same outline give the same results.
    pub fn outline(&self) -> String {
        let program = &self.program;
        let named = program.definitions.iter().filter(|definition| !definition.is_closure());
        let mut helpers: Vec<_> = named
            .map(|helper| format!("; fn {} {}", helper.name, Scope::new(program, 0).function(helper, Vec::new())))
            .collect();
        helpers.sort();
        let whole = closure(&self.closure, program) + helpers.concat().as_str();
        match whole.char_indices().nth(MAX_CHARACTERS) {
            Some((end, _)) => format!("{}… {:08x}", &whole[..end], crc32fast::hash(whole.as_bytes())),
            None => whole,
        }
    }
}

fn closure(Closure { name, captured }: &Closure, program: &Program) -> String {
    let captured = captured.iter().map(|each| match each {
        Captured::Value(value) => constant(value),
        Captured::Closure(inner) => format!("({})", closure(inner, program)),
        Captured::Range { start, end, inclusive } => format!("({start}..{}{end})", if *inclusive { "=" } else { "" }),
    });
    Scope::new(program, 0).closure(name, captured.collect())
}

fn constant(value: &Value) -> String {
    let field = |(name, value): (&String, &Value)| format!("{name:?}: {}", constant(value));
    match value {
        Value::Str(text) => format!("{text:?}"),
        Value::Char(letter) => format!("{letter:?}"),
        Value::Float(number) => format!("{number:?}"),
        Value::Array(items) => format!("[{}]", list(items.iter().map(constant))),
        Value::Row(names, values) => format!("#{{{}}}", list(names.iter().zip(values).map(field))),
        Value::Map(entries) => format!("#{{{}}}", list(entries.iter().map(field))),
        Value::Time(time) if time.nanos == 0 => format!("time({})", time.micros),
        Value::Duration(duration) if duration.nanos == 0 => format!("duration({})", duration.micros),
        other => other.to_string(),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    items.collect::<Vec<_>>().join(", ")
}

/// The variables of one function. Its own are numbered as they are declared, and captured ones become their values.
struct Scope<'a> {
    program: &'a Program,
    variables: HashMap<&'a str, String>,
    declared: usize,
}

impl<'a> Scope<'a> {
    fn new(program: &'a Program, declared: usize) -> Scope<'a> {
        Scope { program, variables: HashMap::new(), declared }
    }

    fn declare(&mut self, name: &'a str) -> String {
        self.declared += 1;
        let shown = format!("x{}", self.declared);
        self.variables.insert(name, shown.clone());
        shown
    }

    fn variable(&self, name: &str) -> String {
        self.variables.get(name).map_or(name, String::as_str).to_owned()
    }

    /// A script function stands by its name, and is spelt out once at the end.
    fn closure(&self, name: &str, captured: Vec<String>) -> String {
        match self.program.definitions.iter().find(|definition| definition.name == name && definition.is_closure()) {
            Some(definition) => Scope::new(self.program, self.declared).function(definition, captured),
            None => format!("{name}({})", captured.join(", ")),
        }
    }

    fn function(mut self, definition: &'a Definition, captured: Vec<String>) -> String {
        let mut params = definition.params.iter().map(String::as_str);
        self.variables.extend(captured.into_iter().zip(&mut params).map(|(value, name)| (name, value)));
        let params = list(params.map(|name| self.declare(name)));
        format!("|{params}| {}", self.expression(&definition.body))
    }

    /// What is declared within is not seen after it.
    fn scoped(&mut self, within: impl FnOnce(&mut Self) -> String) -> String {
        let outer = self.variables.clone();
        let text = within(self);
        self.variables = outer;
        text
    }

    fn joined(&mut self, all: &'a [Expr], separator: &str) -> String {
        all.iter().map(|each| self.expression(each)).collect::<Vec<_>>().join(separator)
    }

    fn links(&mut self, links: &'a [Link]) -> String {
        let text = |link: &'a Link| {
            let mark = if link.optional { "?" } else { "" };
            match (link.literal_key(), &link.access) {
                (Some(field), _) => format!("{mark}[{field:?}]"),
                (None, Access::Method(name)) => format!("{mark}.{name}({})", self.joined(&link.arguments, ", ")),
                (None, _) => format!("{mark}[{}]", self.joined(&link.arguments, ", ")),
            }
        };
        links.iter().map(text).collect()
    }

    fn expression(&mut self, expr: &'a Expr) -> String {
        match &expr.kind {
            Kind::Constant(value) => constant(value),
            Kind::Variable(name) => self.variable(name),
            Kind::Array(items) => format!("[{}]", self.joined(items, ", ")),
            Kind::Row(names, values) => {
                let field = |(name, value)| format!("{name:?}: {}", self.expression(value));
                format!("#{{{}}}", list(names.iter().zip(values).map(field)))
            }
            Kind::Interpolation(parts) => format!("text({})", self.joined(parts, ", ")),
            Kind::Closure { name, captures } => {
                format!("({})", self.closure(name, captures.iter().map(|name| self.variable(name)).collect()))
            }
            Kind::Call(name, arguments) => format!("{name}({})", self.joined(arguments, ", ")),
            Kind::Chain(root, links) => self.expression(root) + self.links(links).as_str(),
            Kind::And(operands) => format!("({})", self.joined(operands, " && ")),
            Kind::Or(operands) => format!("({})", self.joined(operands, " || ")),
            Kind::Coalesce(operands) => format!("({})", self.joined(operands, " ?? ")),
            Kind::Block(statements) => match self.scoped(|scope| scope.joined(statements, "; ")) {
                only if statements.len() == 1 => only,
                several => format!("{{ {several} }}"),
            },
            Kind::Let { name, value, .. } => {
                let value = self.expression(value);
                format!("let {} = {value}", self.declare(name))
            }
            Kind::Assign { root, path, operator, value } => {
                let target = self.variable(root) + self.links(path).as_str();
                format!("{target} {}= {}", operator.as_deref().unwrap_or_default(), self.expression(value))
            }
            Kind::If(parts) => format!("if({})", self.joined(&parts[..], ", ")),
            Kind::Loop(body) => format!("loop({})", self.expression(body)),
            Kind::For { item, counter, iterable, body } => {
                let iterable = self.expression(iterable);
                self.scoped(|scope| {
                    let names = list([item].into_iter().chain(counter).map(|name| scope.declare(name)));
                    format!("for({names} in {iterable}, {})", scope.expression(body))
                })
            }
            Kind::Break(value) => format!("break({})", self.expression(value)),
            Kind::Continue => "continue".into(),
            Kind::Return(value) => format!("return({})", self.expression(value)),
            Kind::Throw(value) => format!("throw({})", self.expression(value)),
            Kind::Environment(name) => name.clone(),
            Kind::UnlessNull(parts, _) => format!("unless_null({})", self.joined(&parts[..], ", ")),
            Kind::Widen(value, _) => self.expression(value),
            Kind::Try(blocks, _) => format!("other({})", self.joined(&blocks[..], ", ")),
            Kind::Unsupported(_, inside) | Kind::Embedded(_, inside) => format!("other({})", self.joined(inside, ", ")),
        }
    }
}
