//! The functions that scripts have and closures do not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rhai::{Dynamic, Engine};

use super::arguments::Directed;
use super::flow::Flow;
use super::sql::Variables;
use super::{Runtime, Session};
use crate::error::{Cause, Error};
use crate::function::dialect::{Outcome, raise};

/// How soon `sleep` notices Ctrl-C.
const PATIENCE: Duration = Duration::from_millis(50);

pub fn register(engine: &mut Engine, runtime: &Arc<Runtime>) {
    super::aggregators::register(engine);
    super::analytics::register(engine);
    // As syntax, and not as variables, they are visible inside `fn` too.
    for (name, value) in Session::environments() {
        let runtime = runtime.clone();
        let environment = move |context: &mut rhai::EvalContext, _: &[rhai::Expression]| {
            // A method cannot see the variables around its call, which `sql` needs.
            runtime.tables().locals = Variables::of(context.scope());
            Ok(value.clone())
        };
        engine.register_custom_syntax([name], false, environment).expect("a valid keyword");
    }
    for name in ["get_execution_environment", "getExecutionEnvironment"] {
        engine.register_fn(name, || Flow::environment(false));
    }
    engine
        .register_fn("desc", |key: Dynamic| Directed(key, true))
        .register_fn("asc", |key: Dynamic| Directed(key, false));
    engine.register_fn("env", |name: &str| std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from));
    engine.register_fn("assert", assert);
    engine.register_fn("assert", |holds: bool| assert(holds, "the condition is false"));
    engine.register_fn("exit", exit);
    engine.register_fn("exit", || exit(0));
    let runtime = runtime.clone();
    let sleep = move |seconds: f64| sleep(&runtime, seconds);
    engine.register_fn("sleep", sleep.clone());
    engine.register_fn("sleep", move |seconds: i64| sleep(seconds as f64));
}

fn assert(holds: bool, message: &str) -> Outcome<()> {
    if holds { Ok(()) } else { Err(raise(Error::new(format!("assertion failed: {message}")))) }
}

/// It ends the script as an error does, so that jobs are cleaned up.
fn exit(status: i64) -> Outcome<()> {
    let error = match u8::try_from(status) {
        Ok(status) => Error::new("exit").because(Cause::Exit(status)),
        Err(_) => Error::new("an exit status must be from 0 to 255"),
    };
    Err(raise(error))
}

/// Rhai's own would not wake for Ctrl-C.
fn sleep(runtime: &Runtime, seconds: f64) {
    let started = Instant::now();
    let wanted = Duration::try_from_secs_f64(seconds).unwrap_or_default();
    while started.elapsed() < wanted && !runtime.is_interrupted() {
        let left = wanted.saturating_sub(started.elapsed());
        std::thread::sleep(left.min(PATIENCE));
    }
}
