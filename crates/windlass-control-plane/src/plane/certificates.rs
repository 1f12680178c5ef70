//! A replica's folders and certificates. It issues these itself, so it can start without the hub.

use std::fs::Permissions;
use std::net::Ipv4Addr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use windlass_api::protocol::{Component, Identity, Keyring, Secret, api_service_address};
use windlass_linux::files::{self, PRIVATE};
use windlass_pki::keys::{self, Bearer, Claims};

use super::definition::ControlPlane;
use crate::credential_plugin::write_kubeconfig;
use crate::error::Result;

/// The user as which API servers call kubelets.
pub const KUBELET_CLIENT: &str = "windlass:kubelet-client";

impl ControlPlane {
    /// Makes the folders and writes every key, certificate and kubeconfig that the processes read. Doing
    /// so again renews what is due.
    pub fn prepare(&self, keys: &Keyring) -> Result<()> {
        for folder in [self.secrets(), self.data(), self.scratch()] {
            files::create_dir(&folder, 0o700)?;
            self.give_back(&folder, 0o700)?;
        }
        let secrets = self.secrets();
        for secret in files::entries(&secrets) {
            self.give_back(&secret, PRIVATE)?;
        }
        let write = |name: &str, content: &str| files::write(&secrets.join(name), content, PRIVATE);
        let (signer, trusted) = (keys.signer(), keys.cluster().trusted);
        write("ca.crt", &trusted)?;
        write("signer-ca.crt", &signer.cluster.certificate)?;
        write("ca.key", &signer.cluster.key.0)?;
        write("etcd-ca.crt", &keys.etcd().trusted)?;
        write("front-proxy-ca.crt", &keys.front_proxy().trusted)?;
        write("service-account.key", &signer.service_account.0)?;
        let token_keys = keys.trusted(|keys| &keys.service_account);
        let public_keys = token_keys.into_iter().map(keys::public_key);
        write(
            "service-account.pub",
            &public_keys.collect::<Result<String, _>>()?,
        )?;
        write("encryption.json", &keys.encryption_config())?;

        let own = vec![Ipv4Addr::LOCALHOST.into(), self.address.into()];
        let mut api = Bearer {
            addresses: own.clone(),
            ..Bearer::user("kube-apiserver")
        };
        api.addresses.push(api_service_address(self.service_cidrs));
        api.hosts = [
            "",
            ".default",
            ".default.svc",
            &format!(".default.svc.{}", self.dns_domain()),
        ]
        .map(|end| format!("kubernetes{end}"))
        .into();
        for name in self.workloads.iter().flat_map(|workloads| &workloads.names) {
            match name.as_str().parse() {
                Ok(address) => api.addresses.push(address),
                Err(_) => api.hosts.push(name.to_string()),
            }
        }
        let server = keys.server();
        self.certify_with("apiserver", &server.cluster, &api, |own| server.chain(own))?;
        // OpenSSL takes a certificate that has its authority's name for a self-signed one.
        let member = Bearer {
            addresses: own,
            ..Bearer::user("etcd-member")
        };
        self.certify("etcd", &signer.etcd, &member)?;
        let kubelet_client = Bearer::user(KUBELET_CLIENT);
        self.certify("kubelet-client", &signer.cluster, &kubelet_client)?;
        let proxy_client = Bearer::user("front-proxy-client");
        self.certify("front-proxy-client", &signer.front_proxy, &proxy_client)?;
        for controller in [Component::ControllerManager, Component::Scheduler] {
            let bearer = Bearer::user(format!("system:{controller}"));
            let user = self.certify(controller.as_str(), &signer.cluster, &bearer)?;
            write_kubeconfig(controller, &secrets, self.local_api(), &trusted, &user)?;
        }
        Ok(())
    }

    /// The API server's own certificate and key, as they are now.
    pub fn api_identity(&self) -> Result<Identity> {
        let read = |name| files::read_plain(&self.secrets().join(name));
        Ok(Identity {
            certificate: read("apiserver.crt")?,
            key: Secret(read("apiserver.key")?),
        })
    }

    /// Gives a file or folder the owner and mode that the processes need, if it has lost them. No link is followed.
    fn give_back(&self, path: &Path, mode: u32) -> Result<()> {
        let Ok(file) = files::open_unless_link(path) else {
            return Ok(());
        };
        let found = file.metadata()?;
        if found.is_file() && found.nlink() > 1 {
            return Ok(());
        }
        if self.user.is_some_and(|user| found.uid() != user) {
            fchown(&file, self.user, self.user)?;
        }
        if found.mode() & 0o777 != mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(())
    }

    /// Writes a kubeconfig with every right, for use on this host. Doing so again renews it if that is due.
    pub fn write_master_kubeconfig(
        &self,
        keys: &Keyring,
        context: &str,
        user: &str,
        path: &Path,
    ) -> Result<()> {
        let bearer = Bearer::member(user, "system:masters");
        let user = self.certify("master", &keys.signer().cluster, &bearer)?;
        let kubeconfig =
            keys::kubeconfig(context, self.local_api(), &keys.cluster().trusted, &user);
        Ok(files::write(path, format!("{kubeconfig:#}\n"), PRIVATE)?)
    }

    fn certify(&self, name: &str, authority: &Identity, bearer: &Bearer) -> Result<Identity> {
        self.certify_with(name, authority, bearer, str::to_owned)
    }

    /// Issues a certificate that is missing or damaged, has other names or another authority, or is past half its life.
    /// A sound key stays, so that a process never reads half of a new pair. Only under a new authority is it replaced,
    /// and then no process runs. `chain` adds to a new certificate what is to follow it.
    fn certify_with(
        &self,
        name: &str,
        authority: &Identity,
        bearer: &Bearer,
        chain: impl Fn(&str) -> String,
    ) -> Result<Identity> {
        let key_path = self.secrets().join(format!("{name}.key"));
        let path = self.secrets().join(format!("{name}.crt"));
        let held = files::read_plain(&path).unwrap_or_default();
        let claims = Claims::of_pem(&held).ok();
        let is_of_another = claims.as_ref().is_some_and(|it| !it.is_from(authority));
        let key = match files::read_plain(&key_path).map(Secret) {
            Ok(key) if keys::public_key(&key).is_ok() && !is_of_another => key,
            _ => keys::new_key()?,
        };
        files::write(&key_path, &key.0, PRIVATE)?;
        let will_do = |held: Claims| {
            held.is_young()
                && held.is_for(&key)
                && held.hosts == bearer.hosts
                && held.addresses == bearer.addresses
        };
        let certificate = if claims.is_some_and(will_do) {
            held
        } else {
            let bearer = bearer.clone().lasting(self.certificate_life);
            chain(&keys::sign(authority, &bearer, &keys::public_key(&key)?)?)
        };
        files::write(&path, &certificate, PRIVATE)?;
        Ok(Identity { certificate, key })
    }
}
