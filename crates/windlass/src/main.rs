//! The `windlass` command.

mod arguments;
mod commands;
mod home;
mod local;
mod output;
mod progress;
mod session;

use std::process::ExitCode;

use anyhow::Result;
use arguments::{Arguments, Command, Host, Hub, HubCommand, Image, Internal, Release, Sandbox};
use clap::{CommandFactory, Parser};
use commands::{
    access, apply, backup, bundle, credentials, delete, doctor, get, host, hub, image, join, logs,
    plan, recovery, release, status, succession, support, timeline, token, up, upgrade, why,
};
use home::Home;
use output::BadInput;
use windlass_agent::Folder;
use windlass_provider::sandbox;

fn main() -> ExitCode {
    // Windlass starts its own parts as /proc/self/exe, which would otherwise be their name in `top`.
    let _ = rustix::thread::set_name(c"windlass");
    // A task that panicked would leave its work undone in silence. Every part is built to be restarted instead.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::exit(101);
    }));
    windlass_system::tls::init();
    // An error would repeat the argument, and end up in a log.
    let mut own_arguments = std::env::args_os().take_while(|argument| argument != "--");
    if own_arguments.any(|argument| argument.to_string_lossy().contains("AGE-SECRET-KEY-1")) {
        output::note(
            "error: an argument is the secret half of a key; --key takes its file, and --recipient its line `age1…`",
        );
        return ExitCode::from(2);
    }
    let arguments = Arguments::parse();
    // Namespaces belong to a thread, so all but the hub keep to one.
    let mut runtime = match arguments.command {
        Command::Hub(Hub { command: None, .. }) => tokio::runtime::Builder::new_multi_thread(),
        _ => tokio::runtime::Builder::new_current_thread(),
    };
    let outcome = runtime
        .enable_all()
        .build()
        .map_err(Into::into)
        .and_then(|runtime| {
            let outcome = runtime.block_on(run(arguments));
            runtime.shutdown_background();
            outcome
        });
    outcome.unwrap_or_else(|error| {
        output::note(format_args!("error: {error:#}"));
        let is_bad_input = error.is::<BadInput>() || error.is::<windlass_api::manifest::Refusal>();
        ExitCode::from(if is_bad_input { 2 } else { 1 })
    })
}

async fn run(Arguments { command, namespace }: Arguments) -> Result<ExitCode> {
    let place = || session::Place::find(namespace.clone());
    match command {
        Command::Up(arguments) => return up::run(place()?, arguments).await,
        Command::Down { purge, yes } => local::stop::request(&Home::find()?, purge, yes).await?,
        Command::Apply(arguments) => return apply::run(place()?, arguments).await,
        Command::Plan { file, output } => return plan::run(place()?, &file, output).await,
        Command::Delete(arguments) => return delete::run(place()?, arguments).await,
        Command::Upgrade(arguments) => return upgrade::run(place()?, arguments).await,
        Command::Get(arguments) => get::run(place()?, arguments).await?,
        Command::Status {
            cluster: Some(cluster),
            timeline: true,
        } => timeline::run(place()?, &cluster).await?,
        Command::Status { cluster, .. } => status::run(place()?, cluster).await?,
        Command::SupportBundle { cluster, file } => support::run(place()?, cluster, file).await?,
        Command::Why(arguments) => return why::run(place()?, arguments).await,
        Command::Doctor(arguments) => return doctor::run(arguments).await,
        Command::Kubeconfig(arguments) => credentials::run(place()?, arguments).await?,
        Command::Keygen { file } => backup::keygen(&file)?,
        Command::Backup(arguments) => return backup::take(place()?, arguments).await,
        Command::Restore(arguments) => return commands::restore::run(place()?, arguments).await,
        Command::Kubectl { target, arguments } => {
            access::kubectl(place()?, target, arguments).await?
        }
        Command::Logs(arguments) => logs::run(place()?, arguments).await?,
        Command::Image(Image::Load { cluster, file }) => {
            return image::load(place()?, cluster, &file).await;
        }
        Command::Image(Image::List { cluster }) => image::list(place()?, cluster).await?,
        Command::Image(Image::Unload { cluster, image }) => {
            image::unload(place()?, cluster, image).await?
        }
        Command::Release(Release::List { output }) => release::list(place()?, output).await?,
        Command::Release(Release::Pull { version }) => release::pull(place()?, version).await?,
        Command::Release(Release::Add(arguments)) => release::add(place()?, *arguments).await?,
        Command::Release(Release::Export { release, file }) => {
            bundle::export(&Home::find()?, &release, file).await?
        }
        Command::Release(Release::Import { file }) => bundle::import(&Home::find()?, &file).await?,
        Command::Sandbox(Sandbox::Exec { host, command }) => {
            return access::exec(&Home::find()?, &host, &command).await;
        }
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "windlass", &mut script);
            output::print(String::from_utf8(script)?);
        }
        Command::Sandbox(Sandbox::Create { name, labels }) => {
            return host::create_sandbox(place()?, name, labels).await;
        }
        Command::Sandbox(Sandbox::Stop { host }) => {
            return host::power_sandbox(place()?, host, false).await;
        }
        Command::Sandbox(Sandbox::Start { host }) => {
            return host::power_sandbox(place()?, host, true).await;
        }
        Command::Token(command) => token::run(place()?, command).await?,
        Command::Join(arguments) => join::join(arguments).await?,
        Command::Leave { state, yes } => join::leave(Folder(state), yes).await?,
        Command::Host(Host::Approve { hosts, labels }) => {
            host::approve(place()?, hosts, labels).await?
        }
        Command::Host(Host::Drain(change)) => return host::drain(place()?, change).await,
        Command::Host(Host::Resume(change)) => return host::resume(place()?, change).await,
        Command::Host(Host::Retire(change)) => return host::retire(place()?, change).await,
        Command::Hub(Hub {
            command: Some(command),
            ..
        }) => match command {
            HubCommand::Rbac => output::print(windlass_hub::RBAC),
            HubCommand::Install {
                advertise,
                bundle,
                yes,
            } => hub::install(advertise, bundle.as_deref(), yes).await?,
            HubCommand::Upgrade { yes, timeout } => {
                return succession::run(&Home::find()?, yes, timeout).await;
            }
            HubCommand::Backup(arguments) => recovery::backup(&Home::find()?, arguments).await?,
            HubCommand::Restore(arguments) => recovery::restore(arguments).await?,
            HubCommand::Diff { output } => return recovery::diff(&Home::find()?, output).await,
            HubCommand::Resume { yes } => recovery::resume(&Home::find()?, yes).await?,
        },
        Command::Hub(arguments) => hub::run(&Home::find()?, arguments).await?,
        Command::Agent { state } => {
            let folder = Folder(state);
            output::start_log(folder.settings().exists().then(|| folder.log()));
            windlass_agent::start(folder).await?;
        }
        Command::Internal(Internal::Elevated { arguments }) => local::root::resume(arguments)?,
        Command::Internal(Internal::Start { subnet, bundle }) => {
            local::start::run(&Home::find()?, subnet, bundle.as_deref()).await?
        }
        Command::Internal(Internal::Stop { purge }) => {
            local::stop::without_keeper(&Home::find()?, purge).await?
        }
        Command::Internal(Internal::Keeper) => local::keeper::run(&Home::find()?).await?,
        Command::Internal(Internal::Preflight { scratch }) => {
            sandbox::preflight::missing_features(&scratch)
                .await?
                .into_iter()
                .for_each(output::print);
        }
        Command::Internal(Internal::SandboxLaunch { folder }) => {
            sandbox::launch::run(folder).await?
        }
        Command::Internal(Internal::SandboxInit { folder }) => sandbox::init::run(folder).await?,
    }
    Ok(ExitCode::SUCCESS)
}
