//! The functions that scripts have and closures do not.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rhai::{Dynamic, Engine};

use super::arguments::Directed;
use super::flow::Flow;
use super::{Runtime, Session};
use crate::error::{Cause, Error};
use crate::function::dialect::{Outcome, raise};

pub fn register(engine: &mut Engine, runtime: &Arc<Runtime>) {
    super::aggregators::register(engine);
    // As syntax, and not as variables, they are visible inside `fn` too.
    for (name, value) in Session::environments() {
        let environment = move |_: &mut rhai::EvalContext, _: &[rhai::Expression]| Ok(value.clone());
        engine.register_custom_syntax([name], false, environment).expect("a valid keyword");
    }
    for name in ["get_execution_environment", "getExecutionEnvironment"] {
        engine.register_fn(name, || Flow::environment(false));
    }
    engine
        .register_fn("desc", |key: Dynamic| Directed(key, true))
        .register_fn("asc", |key: Dynamic| Directed(key, false));
    engine.register_fn("env", |name: &str| std::env::var(name).map_or(Dynamic::UNIT, Dynamic::from));
    let assert = |holds: bool, message: &str| -> Outcome<()> {
        if holds { Ok(()) } else { Err(raise(Error::new(format!("assertion failed: {message}")))) }
    };
    engine
        .register_fn("assert", assert)
        .register_fn("assert", move |holds: bool| assert(holds, "the condition is false"));
    let exit = |status: i64| -> Outcome<()> {
        Err(raise(match u8::try_from(status) {
            Ok(status) => Error::new("exit").because(Cause::Exit(status)),
            Err(_) => Error::new("an exit status must be from 0 to 255"),
        }))
    };
    engine.register_fn("exit", exit).register_fn("exit", move || exit(0));
    // Rhai's own would not wake for Ctrl-C.
    let runtime = runtime.clone();
    let sleep = move |seconds: f64| {
        let (started, wanted) = (Instant::now(), Duration::try_from_secs_f64(seconds).unwrap_or_default());
        while started.elapsed() < wanted && !runtime.is_interrupted() {
            std::thread::sleep(wanted.saturating_sub(started.elapsed()).min(Duration::from_millis(50)));
        }
    };
    engine.register_fn("sleep", sleep.clone()).register_fn("sleep", move |seconds: i64| sleep(seconds as f64));
}
