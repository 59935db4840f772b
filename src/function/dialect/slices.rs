//! Keeps `s[4..2].len()` from changing `s`.
//!
//! After a method on a part of a string, Rhai writes the part back into the whole, which garbles that if the range
//! runs backwards. So the syntax tree is changed to take the part with a method, which writes nothing back.

use std::ops::{Range, RangeInclusive};

use rhai::{
    AST, ASTFlags, BinaryExpr, Dynamic, Expr, FlowControl, Module, NativeCallContext, ScriptFuncDef, ScriptFuncPayload,
    Stmt,
};

use super::{Outcome, kind, raise, shared_engine};
use crate::function::failure;

pub const PART_METHOD: &str = "part_in_range";
/// The methods that exist to change a string. On a part of one, they are meant to change the whole.
pub const CHANGING: [&str; 9] =
    ["make_upper", "make_lower", "clear", "truncate", "crop", "remove", "append", "pad", "set"];

pub fn register(module: &mut Module) {
    module.set_native_fn(PART_METHOD, |context: NativeCallContext, whole: Dynamic, range: Range<i64>| {
        part(&context, whole, [range.start, range.end], false)
    });
    module.set_native_fn(PART_METHOD, |context: NativeCallContext, whole: Dynamic, range: RangeInclusive<i64>| {
        part(&context, whole, [*range.start(), *range.end()], true)
    });
}

fn part(context: &NativeCallContext, whole: Dynamic, [start, end]: [i64; 2], is_inclusive: bool) -> Outcome {
    match kind(&whole) {
        "string" => context.call_native_fn("slice$", (whole, start, end, is_inclusive)),
        "long" if is_inclusive => context.call_native_fn("get_bits", (whole, start..=end)),
        "long" => context.call_native_fn("get_bits", (whole, start..end)),
        "array" => Err(raise(failure::expected("long", "range"))),
        other => Err(raise(failure::not_indexable(other))),
    }
}

pub fn read_by_method(script: &AST) -> AST {
    let module: &Module = script.as_ref();
    let mut functions = Module::new();
    for source in
        script.iter_functions().filter_map(|function| module.get_script_fn(function.name, function.params.len()))
    {
        let mut function = ScriptFuncDef::clone(source);
        if let ScriptFuncPayload::Statements(body) = &mut function.body {
            block(body.as_mut());
        }
        functions.set_script_fn(function);
    }
    let mut statements = script.statements().to_vec();
    block(&mut statements);
    AST::new(statements, functions)
}

fn block(statements: &mut [Stmt]) {
    statements.iter_mut().for_each(statement);
}

fn flow(FlowControl { expr, body, branch }: &mut FlowControl) {
    expression(expr);
    block(body.as_mut());
    block(branch.as_mut());
}

fn both(BinaryExpr { lhs, rhs }: &mut BinaryExpr) {
    expression(lhs);
    expression(rhs);
}

fn statement(source: &mut Stmt) {
    match source {
        Stmt::If(parts, _) | Stmt::While(parts, _) | Stmt::Do(parts, ..) | Stmt::TryCatch(parts, _) => flow(parts),
        Stmt::For(parts, _) => flow(&mut parts.2),
        Stmt::Switch(parts, _) => {
            expression(&mut parts.0);
            parts.1.expressions.iter_mut().for_each(both);
        }
        Stmt::Var(parts, ..) => expression(&mut parts.1),
        Stmt::Assignment(parts) => expression(&mut parts.1.rhs),
        Stmt::FnCall(call, _) => call.args.iter_mut().for_each(expression),
        Stmt::Block(body) => block(body.statements_mut()),
        Stmt::Expr(value) | Stmt::BreakLoop(Some(value), ..) | Stmt::Return(Some(value), ..) => expression(value),
        _ => {}
    }
}

fn expression(source: &mut Expr) {
    match source {
        Expr::InterpolatedString(items, _) | Expr::Array(items, _) => items.iter_mut().for_each(expression),
        Expr::And(items, _) | Expr::Or(items, _) | Expr::Coalesce(items, _) => items.iter_mut().for_each(expression),
        Expr::MethodCall(call, _) | Expr::FnCall(call, _) => call.args.iter_mut().for_each(expression),
        Expr::Custom(custom, _) => custom.inputs.iter_mut().for_each(expression),
        Expr::Stmt(body) => block(body.statements_mut()),
        Expr::Dot(pair, ..) => both(pair),
        Expr::Index(pair, flags, position) => {
            both(pair);
            // Rhai nests a chain to the right: an index that more follows is the left side of the next node.
            if !flags.contains(ASTFlags::BREAK)
                && let Expr::Dot(next, ..) | Expr::Index(next, ..) = &mut pair.rhs
                && matches!(&next.lhs, Expr::FnCall(call, _) if ["..", "..="].contains(&call.name.as_str()))
                && !is_changing(&next.rhs)
            {
                next.lhs = part_call(std::mem::take(&mut next.lhs));
                *source = Expr::Dot(pair.clone(), *flags, *position);
            }
        }
        _ => {}
    }
}

fn is_changing(link: &Expr) -> bool {
    matches!(link, Expr::MethodCall(call, _) if CHANGING.contains(&call.name.as_str()))
}

/// The parser makes it, since a call holds hashes of its name.
fn part_call(range: Expr) -> Expr {
    let template = shared_engine().compile(format!("whole.{PART_METHOD}(range)")).expect("it parses");
    let [Stmt::Expr(chain)] = template.statements() else { unreachable!("it is one expression") };
    let Expr::Dot(pair, ..) = &**chain else { unreachable!("it is a chain") };
    let Expr::MethodCall(mut call, _) = pair.rhs.clone() else { unreachable!("it calls a method") };
    let position = range.start_position();
    call.args[0] = range;
    Expr::MethodCall(call, position)
}
