//! The commands that run, start and stop a cluster's processes.

use std::fs::File;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::cluster::{Address, Config, JobManager, Remote, Server, state_folder, task_manager, yarn};
use crate::error::{Error, Result};
use crate::fail;

const START_TIMEOUT: Duration = Duration::from_secs(30);

fn start_logging() {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).init();
}

pub fn job_manager(config: Config, bind: IpAddr, port: u16) -> Result<()> {
    start_logging();
    let server = Server::start(Arc::new(JobManager::new(config)), bind, port)?;
    tracing::info!("the JobManager listens on {}", server.address);
    _ = server.stopped.recv();
    Ok(())
}

pub fn task_manager(config: &Config, address: Address, slots: usize) -> Result<()> {
    start_logging();
    task_manager::run(&Remote::new(address, config)?, config, slots)
}

pub fn yarn_master(brief: &yarn::Brief, config: Config) -> Result<()> {
    start_logging();
    yarn::run_master(brief, config)
}

fn local(port: u16) -> Address {
    Address { host: "127.0.0.1".into(), port }
}

/// Starts processes that outlive this one, each with the `settings` flags, and waits until all have registered.
pub fn start_cluster(
    config: &Config,
    settings: &[String],
    port: u16,
    task_managers: usize,
    slots: usize,
) -> Result<()> {
    let log_path = state_folder()?.join(format!("cluster-{port}.log"));
    if std::net::TcpStream::connect(("127.0.0.1", port)).is_ok() {
        return Err(Error::new(format!("port {port} is in use")).note("stop that cluster, or choose another `--port`"));
    }
    let log = File::create(&log_path)
        .and_then(|_| File::options().append(true).open(&log_path))
        .map_err(|error| Error::io("write", &log_path, error))?;
    let spawn = |arguments: &[&str]| -> std::io::Result<Child> {
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(arguments)
            .args(settings)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log.try_clone()?)
            .process_group(0)
            .spawn()
    };
    // Unless it is set, the machine's memory is shared among the TaskManagers.
    let memory = format!(
        "-Dtaskmanager.memory.managed.size={}",
        config.memory.unwrap_or(config.settings().memory / task_managers)
    );
    let (deadline, mut children) = (Instant::now() + START_TIMEOUT, Vec::new());
    let mut start = |arguments: &[&str], count: usize, wanted: usize| {
        (0..count)
            .try_for_each(|_| spawn(arguments).map(|child| children.push(child)))
            .map_err(|error| format!("cannot start the cluster: {error}"))?;
        while !Remote::new(local(port), config)
            .and_then(|cluster| cluster.overview())
            .is_ok_and(|cluster| cluster.task_managers.len() >= wanted)
        {
            if Instant::now() > deadline || children.iter_mut().any(|child| !matches!(child.try_wait(), Ok(None))) {
                fail!("the cluster did not start: {}", std::fs::read_to_string(&log_path).unwrap_or_default().trim());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    };
    let (port, slots) = (port.to_string(), slots.to_string());
    let started = start(&["jobmanager", "--port", &port], 1, 0);
    let started = started.and_then(|()| {
        start(&["taskmanager", "127.0.0.1", &port, "--slots", &slots, &memory], task_managers, task_managers)
    });
    started.inspect_err(|_: &Error| children.iter_mut().for_each(|child| _ = child.kill()))?;
    eprintln!("{task_managers} TaskManager(s) of {slots} slot(s) are running, and log to {}.", log_path.display());
    eprintln!("Attach with `bin/start-shell remote localhost {port}`.");
    Ok(())
}

pub fn stop_cluster(config: &Config, port: u16) -> Result<()> {
    Remote::new(local(port), config)?.stop_cluster()?;
    let deadline = Instant::now() + START_TIMEOUT;
    while std::net::TcpStream::connect(("127.0.0.1", port)).is_ok() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}
