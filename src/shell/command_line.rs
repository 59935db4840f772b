//! From the command line to an exit status.

use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use clap::{Args, CommandFactory, Parser, Subcommand};

use super::console::Terminal;
use super::runner::Runner;
use super::{prompt, report};
use crate::cluster::{Client, Config};
use crate::error::{Cause, Error, Result};
use crate::function::STACK_BYTES;
use crate::script::{Runtime, Session};

/// An interactive shell for dataflow jobs, compiled to native code
#[derive(Parser)]
#[command(name = "millrace", version)]
struct CommandLine {
    #[command(subcommand)]
    mode: Mode,
}

#[derive(Subcommand)]
enum Mode {
    /// Run jobs on a mini-cluster in this process
    Local(Options),
}

#[derive(Args)]
struct Options {
    /// Run this script and leave
    #[arg(short, long, conflicts_with = "code")]
    file: Option<PathBuf>,
    /// Run this code and leave
    #[arg(short, long, allow_hyphen_values = true)]
    code: Option<String>,
    /// The default parallelism [default: the cores]
    #[arg(short, long)]
    parallelism: Option<String>,
    /// A folder with config.yaml or flink-conf.yaml
    #[arg(long = "configDir", value_name = "DIR")]
    config_dir: Option<PathBuf>,
    /// Set a configuration key
    #[arg(short = 'D', value_name = "KEY=VALUE")]
    settings: Vec<String>,
    /// Rhai files or folders to load first, separated by `:`
    #[arg(short, long, value_name = "PATHS", value_delimiter = ':')]
    addclasspath: Vec<PathBuf>,
    /// The strings in `args`
    #[arg(last = true)]
    args: Vec<String>,
}

impl Options {
    fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::default();
        self.config_dir.iter().try_for_each(|folder| config.load(folder))?;
        for setting in &self.settings {
            let (key, value) = setting.split_once('=').with_context(|| format!("`-D {setting}` has no `=`"))?;
            if !config.set(key, value)? {
                eprintln!("warning: `{key}` is not a setting of Millrace, and is ignored");
            }
        }
        self.parallelism.iter().try_for_each(|count| config.set("parallelism.default", count).map(drop))?;
        Ok(config)
    }
}

pub fn main() -> ExitCode {
    let Mode::Local(options) = CommandLine::parse().mode;
    let config = options
        .config()
        .unwrap_or_else(|error| CommandLine::command().error(clap::error::ErrorKind::InvalidValue, error).exit());
    // A panic is reported as an error where it is caught, and the prompt lives on.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let shell = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || run(&options, config));
    let status = shell
        .map_err(|error| Error::new(format!("cannot start: {error}")))
        .and_then(|shell| shell.join().map_err(Error::internal)?);
    ExitCode::from(status.unwrap_or_else(|error| {
        eprintln!("{}", report::render(&error, None, false));
        1
    }))
}

fn run(options: &Options, config: Config) -> Result<u8> {
    let has_script = options.file.is_some() || options.code.is_some();
    let is_interactive = !has_script && std::io::stdin().is_terminal();
    let terminal = Arc::new(Terminal::new());
    let mut session = Session::new(Runtime::new(Client::local(config, terminal.clone()), has_script));
    session.set_variable("args", options.args.clone().into());
    let mut runner = Runner::new(session, terminal, is_interactive)?;
    let mut run = || {
        for path in options.addclasspath.iter().map(|path| scripts(path)).collect::<Result<Vec<_>>>()?.concat() {
            runner.run_file(&path)?;
        }
        match (&options.file, &options.code) {
            (Some(path), _) => runner.run_file(path),
            (_, Some(code)) => runner.run_lines("-c", &mut code.lines().map(|line| Ok(line.into()))),
            _ if is_interactive => prompt::run(&mut runner),
            _ => runner.run_lines("stdin", &mut std::io::stdin().lock().lines()),
        }
    };
    let outcome = run().and_then(|()| if is_interactive { Ok(()) } else { runner.session.runtime.check_sinks_ran() });
    let finished = runner.session.finish(outcome.is_ok() && !is_interactive);
    let Err(error) = finished.and(outcome) else { return Ok(0) };
    Ok(match error.cause {
        Cause::Exit(status) => status,
        Cause::OutputClosed => 0,
        Cause::Cancelled => runner.signal_status(),
        _ => {
            runner.report(&error);
            1
        }
    })
}

/// A file, or a folder's `.rhai` files in order.
fn scripts(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = std::fs::read_dir(path).map_err(|error| Error::io("list", path, error))?;
    let mut paths: Vec<_> =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.extension() == Some("rhai".as_ref())).collect();
    paths.sort();
    Ok(paths)
}
