//! Keeps `let tidy = r.name.trim()` from changing `r`. As a statement of its own, `r.name.trim();` still does.

use rhai::{ASTFlags, BinaryExpr, Dynamic, Expr, FnCallExpr, Module};

use super::tree;

pub const COPY_METHOD: &str = "copy_of_receiver";
/// The functions on strings whose result is also stored in what they were called on.
pub const UPDATING: [&str; 2] = ["trim", "replace"];

pub fn register(module: &mut Module) {
    module.set_native_fn(COPY_METHOD, |receiver: Dynamic| Ok(receiver));
}

pub fn call_on_copy(source: &mut Expr) {
    let position = source.position();
    let copying = || Expr::MethodCall(tree::method_call(COPY_METHOD, None), position);
    let chain = |lhs, rhs| Expr::Dot(BinaryExpr { lhs, rhs }.into(), ASTFlags::empty(), position);
    match source {
        Expr::Dot(pair, ..) if starts_with_update(&pair.rhs) => {
            pair.rhs = chain(copying(), std::mem::take(&mut pair.rhs))
        }
        Expr::FnCall(call, _) if is_update(call) && matches!(call.args.first(), Some(Expr::Variable(..))) => {
            call.args[0] = chain(std::mem::take(&mut call.args[0]), copying());
        }
        _ => {}
    }
}

fn is_update(call: &FnCallExpr) -> bool {
    UPDATING.contains(&call.name.as_str())
}

fn starts_with_update(links: &Expr) -> bool {
    match links {
        Expr::Dot(next, ..) | Expr::Index(next, ..) => starts_with_update(&next.lhs),
        other => matches!(other, Expr::MethodCall(call, _) if is_update(call)),
    }
}
