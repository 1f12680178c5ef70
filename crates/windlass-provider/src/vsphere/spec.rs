//! What a request from the hub means in vCenter's terms.

use anyhow::{anyhow, ensure};
use windlass_api::objects::{Vm, VmSource, VsphereSource};
use windlass_api::protocol::Secret;
use windlass_api::{HostId, MachineId, Meta, Name};

use super::fault::{Fault, Result};
use crate::request::Request;

/// All that is known of one Host's VM.
pub(super) struct Spec<'a> {
    pub request: &'a Request,
    /// The VM's instance UUID.
    pub host: HostId,
    /// The VM's BIOS UUID.
    pub machine: MachineId,
    /// The VM's name, and its host name.
    pub name: Name,
    pub vm: &'a Vm,
    pub source: &'a VsphereSource,
    pub credentials: Credentials,
}

#[derive(Clone)]
pub(super) struct Credentials {
    pub username: String,
    pub password: Secret,
    /// Tells these from any others, without giving the password away.
    pub version: String,
}

impl<'a> Spec<'a> {
    pub fn of(request: &'a Request) -> Result<Self> {
        let host = &request.host;
        let vm = host.spec.vm.as_deref();
        let (Some(vm), Some(VmSource::Vsphere(source)), Some(machine)) =
            (vm, vm.map(|vm| &vm.source), host.owner())
        else {
            return Err(Fault::CredentialsMissing("the Host describes no VM".into()));
        };
        let credentials = credentials(request, source).map_err(|error| {
            let name = &source.credentials;
            Fault::CredentialsMissing(format!("the Secret {name} cannot be used: {error}"))
        })?;
        Ok(Self {
            request,
            host: host.id(),
            machine: machine.uid,
            name: host.name(),
            vm,
            source,
            credentials,
        })
    }
}

/// A Secret names its server, or whoever may write a pool could have any password sent to a server of their own.
fn credentials(request: &Request, source: &VsphereSource) -> anyhow::Result<Credentials> {
    let secret = request.secret.as_ref().map_err(|why| anyhow!("{why}"))?;
    let mut servers = secret.line("server")?.split_whitespace();
    let is_for_it = servers.any(|named| named.parse() == Ok(source.server.clone()));
    ensure!(is_for_it, "its `server` does not name {}", source.server);
    let username = secret.line("username")?;
    let password = secret.line("password")?;
    Ok(Credentials {
        username: username.into(),
        password: Secret(password.into()),
        version: secret.version(&[username, password]),
    })
}
