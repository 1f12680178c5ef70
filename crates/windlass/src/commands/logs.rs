//! `logs`: the end of a component's log, without SSH.

use anyhow::Result;
use windlass_actions::calls::call;
use windlass_api::operator::LogQuery;
use windlass_api::protocol::Component;
use windlass_api::{Kind, Name};
use windlass_control_plane::supervisor::logs;

use crate::arguments::name;
use crate::session::Scope;
use crate::ui::print;

#[derive(clap::Args)]
#[command(
    override_usage = "windlass logs [OPTIONS] <MACHINE> <COMPONENT>\n       windlass logs [OPTIONS] --hub"
)]
pub struct Arguments {
    #[arg(required_unless_present = "hub", value_parser = name)]
    machine: Option<Name>,
    /// etcd, kube-apiserver, kube-controller-manager, kube-scheduler, containerd, kubelet, kube-proxy, agent or audit
    #[arg(required_unless_present = "hub")]
    component: Option<Component>,
    /// The hub's own log
    #[arg(long, conflicts_with = "machine")]
    hub: bool,
    /// How many lines
    #[arg(long, default_value_t = 200)]
    tail: usize,
}

pub async fn run(scope: Scope, arguments: Arguments) -> Result<()> {
    let lines = arguments.tail;
    let log = match arguments.machine.zip(arguments.component) {
        None => logs::tail(&logs::path(&scope.home.store(), Component::Hub), lines)?,
        Some((machine, component)) => {
            let (session, machine) = scope.open_at(Kind::Machine, &machine).await?;
            call(session.log_request(&machine, LogQuery { component, lines })?).await?
        }
    };
    for line in log {
        print(line);
    }
    Ok(())
}
