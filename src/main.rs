//! The `agentcall` command. Each command parses, calls a library crate and prints.

mod commands;
mod output;
mod reply;
mod signals;

use std::process::ExitCode;
use std::time::Duration;

use crate::commands::Cli;

/// A proxied call makes many small allocations, on which this spends less than the system's does.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Each thread for blocking work holds a stack and a heap of its own until it ends.
const THREAD_IDLES: Duration = Duration::from_millis(250);
/// More than glibc keeps for reuse, so that a stack goes with its thread. It reserves addresses,
/// and so suits only a command with few threads.
const LISTENER_STACK_BYTES: usize = 41 << 20;

fn main() -> ExitCode {
    if let Some(exit) = agentcall_agents::helper_main() {
        return exit;
    }
    let cli = Cli::read();
    let json = cli.prints_json();
    run(cli).unwrap_or_else(|error| output::report(&error, json))
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    if cli.listens() {
        runtime.thread_stack_size(LISTENER_STACK_BYTES);
    }
    let runtime = runtime.enable_all().thread_keep_alive(THREAD_IDLES).build()?;
    let result = runtime.block_on(cli.run());
    // A thread that waits on stdin or on a lock must not keep the process alive.
    runtime.shutdown_background();
    result
}
