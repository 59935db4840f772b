//! Calls. A name is looked for among aggregates and window functions, the script's functions, those that the binder
//! writes itself, `functions.sql`, and last the library.

use std::sync::{LazyLock, Mutex};

use foldhash::HashMap;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments, NullTreatment};

use super::items::parts;
use super::pending::Pending;
use super::scope::{Column, Scope};
use super::windows::Window;
use super::{Binder, aggregates, windows};
use crate::error::{Error, Result, Span, nearest};
use crate::fail;
use crate::function::compile::type_name;
use crate::function::library;
use crate::plan::query::{SortKeys, ids_in, substituted};
use crate::plan::{Expr, Routine};
use crate::sql::functions::{self, Definition};
use crate::sql::{Text, only_named, refuse, unsupported};
use crate::value::Value;
use crate::value::time::{Form, Time, Unit};

/// Those that take any number of arguments, or something other than values.
const SPECIAL: &str = "array_filter array_transform coalesce concat concat_ws current_date current_timestamp filter greatest \
    grouping grouping_id if ifnull iif json_extract json_extract_string json_query json_value least list_filter list_transform \
    list_value localtimestamp now nvl rand random row struct_pack today transform try typeof unnest";

/// The names of all functions but the script's.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let own = aggregates::names().chain(windows::FUNCTIONS).chain(SPECIAL.split(' '));
    own.chain(functions::names()).chain(library::names())
}

/// A call of an aggregate or a window function.
#[derive(Clone)]
pub struct Call {
    /// In lower case.
    pub name: String,
    pub arguments: Vec<Expr>,
    pub is_distinct: bool,
    pub ignores_nulls: bool,
    pub filter: Option<Expr>,
    pub order: SortKeys,
    pub window: Option<Window>,
    pub span: Span,
}

impl Call {
    pub fn wrong_arity(&self) -> Error {
        wrong_arity(&self.name, self.arguments.len())
    }
}

fn wrong_arity(name: &str, count: usize) -> Error {
    Error::new(format!("`{name}` does not take {count} argument(s)"))
}

fn argument_list(function: &ast::Function) -> Result<Option<&ast::FunctionArgumentList>> {
    refuse(&[("a second list of arguments", !matches!(function.parameters, FunctionArguments::None))])?;
    match &function.args {
        FunctionArguments::List(list) => Ok(Some(list)),
        FunctionArguments::None => Ok(None),
        FunctionArguments::Subquery(_) => Err(unsupported("a subquery without brackets of its own")),
    }
}

pub fn unnamed(argument: &FunctionArg) -> Result<&ast::Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        other => Err(unsupported(format!("the argument `{other}`"))),
    }
}

impl Binder<'_> {
    pub fn function(&mut self, function: &ast::Function, scope: Scope, span: Span) -> Result<Expr> {
        let list = argument_list(function)?;
        let written = list.map_or(&[][..], |list| &list.args);
        let name = match &parts(&function.name)?[..] {
            [name] => &name.value,
            [_, name] if self.is_in_definition => {
                return Ok(library_call(&name.value, self.arguments(written, scope)?));
            }
            _ => return Err(unsupported(format!("the qualified name `{}`", function.name))),
        };
        let lower = name.to_lowercase();
        let is_of_rows = aggregates::names().chain(windows::FUNCTIONS).any(|known| known == lower);
        if is_of_rows {
            let call = self.call_on_rows(lower, function, list, scope, span)?;
            return if windows::FUNCTIONS.contains(&call.name.as_str()) {
                self.window_function(&call)
            } else {
                self.aggregate(call)
            };
        }
        let has_options = list.is_some_and(|list| list.duplicate_treatment.is_some() || !list.clauses.is_empty())
            || function.filter.is_some()
            || function.over.is_some()
            || function.null_treatment.is_some()
            || !function.within_group.is_empty();
        let scalar = self.scalar_call(name, written, scope, span)?;
        if has_options {
            fail!("`{name}` is no aggregate, so it takes only arguments");
        }
        Ok(scalar)
    }

    fn arguments(&mut self, written: &[FunctionArg], scope: Scope) -> Result<Vec<Expr>> {
        written.iter().map(|argument| self.expr(unnamed(argument)?, scope)).collect()
    }

    fn call_on_rows(
        &mut self,
        name: String,
        function: &ast::Function,
        list: Option<&ast::FunctionArgumentList>,
        scope: Scope,
        span: Span,
    ) -> Result<Call> {
        let arguments = match list.map_or(&[][..], |list| &list.args) {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name == "count" => Vec::new(),
            written => self.arguments(written, scope)?,
        };
        let mut call = Call {
            name,
            arguments,
            is_distinct: list.is_some_and(|list| list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct)),
            ignores_nulls: function.null_treatment == Some(NullTreatment::IgnoreNulls),
            filter: function.filter.as_ref().map(|condition| self.expr(condition, scope)).transpose()?,
            order: self.sort_keys(&function.within_group, scope)?,
            window: function.over.as_ref().map(|over| self.window(over, scope, span)).transpose()?,
            span,
        };
        for clause in list.iter().flat_map(|list| &list.clauses) {
            match clause {
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => {
                    call.ignores_nulls = *nulls == NullTreatment::IgnoreNulls
                }
                FunctionArgumentClause::OrderBy(keys) if call.order.is_empty() => {
                    call.order = self.sort_keys(keys, scope)?
                }
                other => return Err(unsupported(format!("`{other}`"))),
            }
        }
        Ok(call)
    }

    fn scalar_call(&mut self, name: &str, written: &[FunctionArg], scope: Scope, span: Span) -> Result<Expr> {
        if let Some(function) = self.script_function(name, span)?.filter(|function| function.takes(written.len())) {
            return Ok(Expr::Closure(function, self.arguments(written, scope)?).placed(span));
        }
        let name = name.to_lowercase();
        match (name.as_str(), written) {
            ("struct_pack", _) => return self.packed(written, scope),
            ("list_transform" | "array_transform" | "transform", [list, lambda]) => {
                return self.lambda(list, lambda, false, scope);
            }
            ("list_filter" | "array_filter" | "filter", [list, lambda]) => {
                return self.lambda(list, lambda, true, scope);
            }
            // Their unit is a bare word.
            ("timestampadd" | "timestampdiff" | "dateadd", [unit, rest @ ..])
                if let ast::Expr::Identifier(unit) = unnamed(unit)? =>
            {
                let arguments =
                    [vec![Expr::Literal(unit.value.as_str().into())], self.arguments(rest, scope)?].concat();
                return self.defined_call(&name, arguments, span);
            }
            _ => {}
        }
        let arguments = self.arguments(written, scope)?;
        if SPECIAL.split(' ').any(|known| known == name) {
            return self.special_call(&name, arguments, span);
        }
        if functions::definitions(&name).iter().any(|definition| definition.params.len() == arguments.len()) {
            return self.defined_call(&name, arguments, span);
        }
        if library::takes(&name, arguments.len()) {
            return Ok(Routine::wrapping(&name, &name, arguments.len(), span).on(arguments));
        }
        Err(self.no_function(&name, arguments.len()))
    }

    fn no_function(&self, name: &str, arity: usize) -> Error {
        let own = self.catalog.functions();
        let known: Vec<&str> =
            own.iter().map(String::as_str).chain(function_names().map(|name| -> &str { name })).collect();
        if known.iter().any(|known| known.eq_ignore_ascii_case(name)) {
            return wrong_arity(name, arity);
        }
        let hint = nearest(name, known)
            .map_or("`:help sql` lists the functions".into(), |meant| format!("did you mean `{meant}`?"));
        Error::new(format!("there is no function `{name}`")).note(hint)
    }

    /// Each is captured once, so that equal calls are equal.
    fn script_function(&mut self, name: &str, span: Span) -> Result<Option<crate::function::Function>> {
        if self.is_in_definition {
            return Ok(None);
        }
        let Some(name) = only_named(name, &self.catalog.functions())?.cloned() else { return Ok(None) };
        if !self.functions.contains_key(&name) {
            self.functions.insert(name.clone(), self.catalog.function(&name, span)?);
        }
        Ok(self.functions.get(&name).cloned())
    }

    fn special_call(&mut self, name: &str, arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        let now = |form| Ok(Expr::Literal(Value::Time(Time::utc(self.started.as_microsecond()).cut_to(form))));
        match (name, &arguments[..]) {
            ("coalesce", [_, ..]) | ("ifnull" | "nvl", [_, _]) => {
                Ok(coalesce(arguments.iter().map(|value| self.spelt_like(value.clone(), &arguments[0])).collect()))
            }
            ("try", [value]) => Ok(Expr::OrNull(value.clone().into())),
            ("if" | "iif", [condition, then, otherwise]) => {
                Ok(self.choice(vec![(condition.clone(), then.clone())], otherwise.clone()))
            }
            ("greatest", [_, ..]) => Ok(self.reduced("greater of", None, arguments, span)?.common()),
            ("least", [_, ..]) => Ok(self.reduced("lesser of", None, arguments, span)?.common()),
            ("concat", [_, ..]) => {
                let texts = arguments.into_iter().map(|part| self.defined_call("text or empty", vec![part], span));
                let texts = texts.collect::<Result<_>>()?;
                self.reduced("||", None, texts, span)
            }
            ("concat_ws", [separator, parts @ ..]) => {
                let texts = parts.iter().map(|part| self.defined_call("as text", vec![part.clone()], span));
                let texts = Expr::Tuple(texts.collect::<Result<_>>()?).chosen(Expr::Record.present_test());
                self.defined_call("joined by", vec![texts, separator.clone()], span)
            }
            ("list_value", _) => Ok(super::literals::list_of(arguments)),
            ("row", [_, ..]) => Ok(Expr::Tuple(arguments)),
            ("typeof", [value]) => Ok(Expr::call("type_name$", [value.clone()])),
            ("json_extract" | "json_query", [json, path]) => self.json_at(json.clone(), path, false, span),
            ("json_extract_string" | "json_value", [json, path]) => self.json_at(json.clone(), path, true, span),
            ("now" | "current_timestamp", []) => now(Form::PLAIN),
            ("localtimestamp", []) => now(Form::Local(Unit::Micros)),
            ("current_date" | "today", []) => now(Form::Date),
            ("random" | "rand", []) => {
                let varying = Pending::Varying(self.namer.fresh("random"), Expr::call("random", []));
                Ok(self.marker(name, varying, span))
            }
            ("unnest", [list]) => Ok(self.marker(name, Pending::Unnest(list.clone()), span)),
            ("grouping" | "grouping_id", [_, ..]) => Ok(self.marker("grouping", Pending::Grouping(arguments), span)),
            _ => Err(wrong_arity(name, arguments.len())),
        }
    }

    /// Calls a function on the first two `values`, and then on each result and the next value.
    pub fn reduced(&mut self, name: &str, leading: Option<&Expr>, values: Vec<Expr>, span: Span) -> Result<Expr> {
        let mut values = values.into_iter();
        let first = values.next().unwrap_or(Expr::NULL);
        values.try_fold(first, |so_far, next| {
            self.defined_call(name, leading.cloned().into_iter().chain([so_far, next]).collect(), span)
        })
    }

    fn packed(&mut self, written: &[FunctionArg], scope: Scope) -> Result<Expr> {
        let field = |argument| match argument {
            &FunctionArg::Named { ref name, arg: FunctionArgExpr::Expr(ref value), .. } => Ok((name, value)),
            _ => Err(Error::new("`struct_pack` takes its fields as `name := value`")),
        };
        self.row(written.iter().map(field).collect::<Result<_>>()?, scope)
    }

    /// Changes each item of a list by a function such as `x -> x + 1`, or else `filters` by it.
    fn lambda(&mut self, list: &FunctionArg, lambda: &FunctionArg, filters: bool, scope: Scope) -> Result<Expr> {
        let list = self.call("items of", [unnamed(list)?], scope, Span::NONE)?;
        let ast::Expr::Lambda(lambda) = unnamed(lambda)? else { fail!("expected a function, such as `x -> x + 1`") };
        let [ast::LambdaFunctionParameter { name, data_type: None }] = &lambda.params[..] else {
            fail!("this function must take one parameter, without a type");
        };
        let item = [Column::new(&name.value, self.namer.fresh("item"))];
        let body = self.expr(&lambda.body, Scope { takes_subqueries: false, ..scope.around(&item) })?;
        refuse(&[("an aggregate, a subquery or `random` within a lambda", self.has_marker(&body, &|_| true))])?;
        let captured: Vec<_> = ids_in(&body).filter(|id| **id != item[0].id).collect();
        let within = substituted(&body, &|id| match captured.iter().position(|known| *known == id) {
            Some(position) => Some(Expr::Record.at(0).at(position)),
            None => Some(Expr::Record.at(1)),
        });
        let shared = Expr::Tuple(captured.iter().map(|id| crate::plan::query::column(id)).collect());
        let triples = Expr::Paired(Box::new([Expr::Record.at(0), Expr::Record.at(1)]));
        let body = if filters { triples.chosen(within.holds()).each(Expr::Record.at(1)) } else { triples.each(within) };
        Ok(Routine { name: "lambda".into(), body, is_strict: true, span: Span::NONE }.on([shared, list]))
    }

    /// Calls a function of `functions.sql`.
    pub fn defined_call(&mut self, name: &str, arguments: Vec<Expr>, span: Span) -> Result<Expr> {
        static BOUND: LazyLock<Mutex<HashMap<(String, usize), Routine>>> = LazyLock::new(Mutex::default);
        let key = (name.to_owned(), arguments.len());
        let known = BOUND.lock().expect("not poisoned").get(&key).cloned();
        let routine = match known {
            Some(known) => known,
            None => {
                let routine = self.routine(name, arguments.len())?;
                BOUND.lock().expect("not poisoned").insert(key, routine.clone());
                routine
            }
        };
        Ok(Routine { span, ..routine }.on(arguments))
    }

    fn routine(&self, name: &str, arity: usize) -> Result<Routine> {
        let definitions: Vec<_> = functions::definitions(name).iter().filter(|own| own.params.len() == arity).collect();
        let mut binder =
            Binder { is_in_definition: true, ..Binder::new(self.catalog, &Text::default(), self.optimizes) };
        let mut body = Expr::Fail(format!("`{name}` does not take values of these types"));
        for definition in definitions.iter().rev() {
            let tests =
                definition.params.iter().enumerate().filter_map(|(position, param)| {
                    Some(Expr::Record.at(position).kind_test(&[type_name(param.kind?)]))
                });
            let tests: Vec<_> = tests.collect();
            let own = binder.body_of(definition)?;
            body = if tests.is_empty() { own } else { Expr::if_else(Expr::all(tests), own, body) };
        }
        let is_strict = definitions.iter().flat_map(|own| &own.params).all(|param| !param.takes_null);
        Ok(Routine { name: name.into(), body, is_strict, span: Span::NONE })
    }

    fn body_of(&mut self, definition: &Definition) -> Result<Expr> {
        let params: Vec<_> =
            definition.params.iter().map(|param| Column::new(param.name, self.namer.fresh(param.name))).collect();
        let body = self.expr(&definition.parse(), Scope { columns: &params, ..Scope::EMPTY })?;
        Ok(substituted(&body, &|id| {
            params.iter().position(|param| param.id == *id).map(|position| Expr::Record.at(position))
        }))
    }
}

/// In `functions.sql`.
fn library_call(name: &str, arguments: Vec<Expr>) -> Expr {
    match (name, &arguments[..]) {
        ("error", [Expr::Literal(Value::Str(message))]) => Expr::Fail(message.clone()),
        _ => Expr::call(name, arguments).folded(),
    }
}

pub fn coalesce(mut values: Vec<Expr>) -> Expr {
    let last = values.pop();
    let earlier = values.into_iter().map(|value| Expr::call("nullable$", [value]));
    Expr::call("??", earlier.chain(last).collect::<Vec<_>>()).common()
}
