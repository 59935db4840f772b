//! A closure, cut loose from the shell: its captured values, the script functions it reaches, and nothing else.

use std::sync::Arc;

use rhai::{AST, Dynamic, FnPtr, Module, ScriptFuncDef};
use serde::{Deserialize, Serialize};

use super::ir::{Access, Definition, Expr, Kind};
use super::{dialect, lower};
use crate::error::{Error, Result, Span};
use crate::fail;
use crate::value::Value;
use crate::value::json::MAX_NESTING;

/// Methods that exist to change their receiver.
const MUTATORS: [&str; 14] = [
    "push", "append", "insert", "pop", "shift", "remove", "clear", "set", "mixin", "truncate", "pad", "retain",
    "drain", "splice",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    pub(super) closure: Closure,
    pub(super) program: Arc<Program>,
    /// Where its operator was called.
    pub span: Span,
    /// How a built-in function reads in plans and checkpoints. None where it holds any code of a user's.
    pub builtin: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Closure {
    pub name: String,
    pub captured: Vec<Captured>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Captured {
    Value(Arc<Value>),
    Closure(Closure),
    Range { start: i64, end: i64, inclusive: bool },
}

/// The same functions twice: as IR for the compiler, and as Rhai's bytecode for the interpreter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Program {
    pub definitions: Vec<Definition>,
    /// None for a built-in function.
    pub bytecode: Option<Vec<u8>>,
    /// The users' closures that a built-in function calls.
    pub embedded: Vec<Function>,
    /// Whether a field that a row of type `any` lacks reads as null, as it must where the row is made of a JSON object.
    pub forgives_missing: bool,
}

impl Program {
    pub fn is_users(&self) -> bool {
        self.bytecode.is_some()
    }

    pub fn find(&self, name: &str, arity: usize) -> Option<&Definition> {
        self.definitions.iter().find(|definition| definition.name == name && definition.params.len() == arity)
    }
}

/// A function equals only its own copies.
impl PartialEq for Function {
    fn eq(&self, other: &Function) -> bool {
        Arc::ptr_eq(&self.program, &other.program)
    }
}

impl Function {
    /// The library functions that give another result each time.
    pub const VARYING: [&str; 2] = ["random", "now"];
    pub const VISIBLE_EFFECTS: [&str; 4] = ["print", "debug", "eprint", "counter"];

    /// Captures `pointer` as it is now. Functions are looked up in `scripts`, where later ones win.
    pub fn capture(pointer: &FnPtr, scripts: &[&Module], span: Span) -> Result<Function> {
        let mut capture = Capture { scripts, reached: Module::new(), definitions: Vec::new() };
        let closure = capture.closure(pointer, 0)?;
        let bytecode = rhai::grain::Compiler::new().compile(&AST::new_from_module(capture.reached)).write();
        let bytecode = bytecode.map_err(|error| format!("this closure cannot run in a job: {error}"))?;
        let definitions = capture.definitions;
        let program = Program { definitions, bytecode: Some(bytecode), embedded: Vec::new(), forgives_missing: false };
        Ok(Function { closure, program: Arc::new(program), span, builtin: None })
    }

    /// Whether it can be called with this many arguments.
    pub fn takes(&self, arguments: usize) -> bool {
        self.definition(arguments).is_some()
    }

    pub(super) fn definition(&self, arguments: usize) -> Option<&Definition> {
        self.program.find(&self.closure.name, self.closure.captured.len() + arguments)
    }

    /// Whether it may do more than return a value, so that it matters how often it runs. A `throw` is meant to see all.
    pub fn has_effects(&self) -> bool {
        self.throws() || self.calls_any(&Function::VISIBLE_EFFECTS) || self.calls_any(&Function::VARYING)
    }

    /// Whether a user's code in it does. A built-in function's own failures are like any other.
    fn throws(&self) -> bool {
        match self.program.is_users() {
            true => self.contains(&|expr| matches!(expr.kind, Kind::Throw(_))),
            false => self.program.embedded.iter().any(Function::throws),
        }
    }

    pub fn calls_any(&self, names: &[&str]) -> bool {
        self.contains(&|expr| called_names(expr).any(|name| names.contains(&name)))
    }

    pub(super) fn contains(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        let mut found = false;
        for definition in &self.program.definitions {
            definition.body.walk(&mut |expr| found |= test(expr));
        }
        found || self.program.embedded.iter().any(|closure| closure.contains(test))
    }

    pub fn forgive_missing_fields(&mut self) {
        let program = Arc::make_mut(&mut self.program);
        program.forgives_missing = true;
        program.embedded.iter_mut().for_each(Function::forgive_missing_fields);
    }
}

fn fit_for_bytecode(source: &ScriptFuncDef) -> Result<ScriptFuncDef> {
    let source = dialect::constants::store_all(source)?;
    Ok(dialect::Rewrite::everywhere(dialect::literal_as_call).function(&source))
}

fn called_names(expr: &Expr) -> impl Iterator<Item = &str> {
    let own = if let Kind::Call(name, _) = &expr.kind { Some(name.as_str()) } else { None };
    let methods = expr.links().iter().filter_map(|link| match &link.access {
        Access::Method(name) => Some(name.as_str()),
        _ => None,
    });
    own.into_iter().chain(methods)
}

struct Capture<'a> {
    scripts: &'a [&'a Module],
    reached: Module,
    definitions: Vec<Definition>,
}

impl Capture<'_> {
    fn closure(&mut self, pointer: &FnPtr, depth: usize) -> Result<Closure> {
        let name = pointer.fn_name().to_owned();
        self.reach(&name)?;
        let Some(definition) = self.definitions.iter().find(|definition| definition.name == name) else {
            fail!("there is no script function `{name}`; to use a library function, call it in a closure");
        };
        let variables: Vec<_> = definition.params.iter().take(pointer.curry().len()).cloned().collect();
        if definition.is_closure() {
            variables.iter().try_for_each(|variable| self.check_unwritten(definition, variable))?;
        }
        if depth > MAX_NESTING {
            fail!("a closure cannot capture itself; write a recursive `fn` instead");
        }
        let captured = pointer.curry().iter().zip(&variables).map(|(value, variable)| {
            self.value(value, depth).map_err(|error| match depth {
                0 => error.note(format!("the closure captures `{variable}`")),
                _ => error,
            })
        });
        Ok(Closure { captured: captured.collect::<Result<_>>()?, name })
    }

    fn value(&mut self, value: &Dynamic, depth: usize) -> Result<Captured> {
        Ok(if let Some(pointer) = value.read_lock::<FnPtr>().map(|pointer| pointer.clone()) {
            Captured::Closure(self.closure(&pointer, depth + 1)?)
        } else if let Some(range) = value.read_lock::<std::ops::Range<i64>>() {
            Captured::Range { start: range.start, end: range.end, inclusive: false }
        } else if let Some(range) = value.read_lock::<std::ops::RangeInclusive<i64>>() {
            Captured::Range { start: *range.start(), end: *range.end(), inclusive: true }
        } else {
            Captured::Value(Arc::new(dialect::to_value(value)?))
        })
    }

    /// Adds the script functions of this name, and all that they name in turn.
    fn reach(&mut self, name: &str) -> Result<()> {
        if self.definitions.iter().any(|definition| definition.name == name) {
            return Ok(());
        }
        let mut sources: Vec<&Arc<ScriptFuncDef>> = Vec::new();
        for module in self.scripts.iter().rev() {
            let named = module.iter_script_fn_info().filter(|(_, _, known, ..)| *known == name);
            let mut named: Vec<_> = named.map(|(.., source)| source).collect();
            named.sort_by_key(|source| source.params.len());
            for source in named {
                if sources.iter().all(|known| known.params.len() != source.params.len()) {
                    sources.push(source);
                }
            }
        }
        let first = self.definitions.len();
        for source in sources {
            self.reached.set_script_fn(fit_for_bytecode(source)?);
            self.definitions.push(lower::definition(source));
        }
        let mut names = Vec::new();
        let mut environment = None;
        for definition in &self.definitions[first..] {
            definition.body.walk(&mut |expr| {
                names.extend(called_names(expr).map(str::to_owned));
                match &expr.kind {
                    Kind::Closure { name, .. } | Kind::Variable(name) => names.push(name.clone()),
                    Kind::Call(function, arguments) if function == "Fn" => {
                        if let Some(Kind::Constant(Value::Str(name))) = arguments.first().map(|name| &name.kind) {
                            names.push(name.clone());
                        }
                    }
                    Kind::Environment(name) => environment = Some((name.clone(), expr.span)),
                    _ => {}
                }
            });
        }
        if let Some((name, span)) = environment {
            let error = Error::new(format!("`{name}` cannot be used inside an operator's closure")).at(span);
            return Err(error.note("join the other data set, or pass it with `with_broadcast_set`"));
        }
        names.sort();
        names.dedup();
        names.iter().try_for_each(|name| self.reach(name))
    }

    fn check_unwritten(&self, definition: &Definition, variable: &str) -> Result<()> {
        let mut written = None;
        let mut shadowed = false;
        let mut nested = Vec::new();
        definition.body.walk(&mut |expr| match &expr.kind {
            Kind::Let { name, .. } | Kind::For { item: name, .. } => shadowed |= name == variable,
            Kind::Assign { root, .. } if root == variable => written = Some(expr.span),
            Kind::Chain(root, links) if matches!(&root.kind, Kind::Variable(name) if name == variable) => {
                let method = links.iter().find_map(|link| match &link.access {
                    Access::Method(name) => Some((name.as_str(), link.span)),
                    _ => None,
                });
                if let Some((name, span)) = method
                    && MUTATORS.contains(&name)
                {
                    written.get_or_insert(span);
                }
            }
            Kind::Closure { name, captures } if captures.iter().any(|name| name == variable) => nested.push(name),
            _ => {}
        });
        if shadowed {
            return Ok(());
        }
        if let Some(span) = written {
            let error = Error::new(format!("a closure cannot change the captured variable `{variable}`")).at(span);
            return Err(error.note("each worker has its own copy; use an aggregate, `collect()` or `ctx.counter`"));
        }
        let mut nested = self.definitions.iter().filter(|inner| nested.contains(&&inner.name));
        nested.try_for_each(|inner| self.check_unwritten(inner, variable))
    }
}
