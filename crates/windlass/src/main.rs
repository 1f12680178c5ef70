//! The `windlass` command.
//!
//! Each module uses only those after it: `commands`, `local`, `manifest`, `releases`, `backups`, `session`, `home`,
//! `arguments` and `ui`.

mod arguments;
mod backups;
mod commands;
mod home;
mod local;
mod manifest;
#[cfg(test)]
mod reference;
mod releases;
mod session;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use commands::Cli;
use tokio::runtime::Builder;
use ui::{BadInput, note};

fn main() -> ExitCode {
    // Windlass starts its own parts as /proc/self/exe, which would otherwise be their name in `top`.
    let _ = rustix::thread::set_name(c"windlass");
    // A task that panicked would leave its work undone in silence. Every part is built to be restarted instead.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    windlass_pki::tls::init();
    // An error would repeat the argument, and end up in a log.
    let mut own_arguments = std::env::args_os().take_while(|argument| argument != "--");
    if own_arguments.any(|argument| argument.to_string_lossy().contains("AGE-SECRET-KEY-1")) {
        note(
            "error: an argument is the secret half of a key; --key takes its file, and --recipient its line `age1…`",
        );
        return ExitCode::from(2);
    }
    run(Cli::parse()).unwrap_or_else(|error| {
        note(format_args!("error: {error:#}"));
        let is_bad_input = error.is::<BadInput>() || error.is::<windlass_api::manifest::Refusal>();
        ExitCode::from(if is_bad_input { 2 } else { 1 })
    })
}

fn run(cli: Cli) -> Result<ExitCode> {
    // Namespaces belong to a thread, so all but the hub keep to one.
    let mut builder = if cli.runs_hub() {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(cli.run());
    runtime.shutdown_background();
    outcome
}
