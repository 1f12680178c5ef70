//! One Host's VM. It is found by ID, never by name, and counts as ours only if it bears the Host's UID.

use windlass_api::objects::VmId;
use windlass_api::provisioning::HostState;

use super::devices::{Devices, OwnDisks};
use super::fault::{Fault, Result, expect};
use super::guestinfo;
use super::inventory::Places;
use super::session::{Properties, Session};
use super::spec::Spec;
use super::xml::{Element, Managed, branch, leaf};

/// Settings in a VM's `extraConfig`. A guest can change only those that start with `guestinfo`.
const OWNER: &str = "windlass.host";
const SET_UP_FOR: &str = "windlass.setUpFor";
const DISKS: &str = "windlass.disks";

const DEVICES: &str = "config.hardware.device";

pub(super) struct Vm<'a> {
    session: &'a Session,
    spec: &'a Spec<'a>,
    this: Managed,
    properties: Properties,
}

fn option(key: &str, value: impl std::fmt::Display) -> Element {
    let value = leaf("value", value).of_class("xsd:string");
    branch("extraConfig", [leaf("key", key), value])
}

fn disks_option(disks: &OwnDisks) -> Element {
    option(DISKS, serde_json::json!(disks))
}

pub(super) async fn devices_of(session: &Session, vm: &Managed) -> Result<Devices> {
    Ok(Devices::of(session.property(vm, DEVICES).await?.as_ref()))
}

/// Clones the template, powered off, and marks the clone as ours in the same step.
pub(super) async fn clone(session: &Session, spec: &Spec<'_>, places: &Places) -> Result<()> {
    let devices = devices_of(session, &places.template).await?;
    let note = format!(
        "Windlass made this VM for host/{}, and destroys it with that.",
        spec.name
    );
    let mut config = vec![leaf("instanceUuid", spec.host), leaf("annotation", note)];
    config.extend(devices.replace_cards(&places.backings));
    config.push(option(OWNER, spec.host));
    config.push(disks_option(&devices.disks_of_a_clone()));
    // With vApp settings, cloud-init would take its OVF source instead.
    config.push(leaf("vAppConfigRemoved", true));
    let datastore = places.datastore.named("datastore");
    let clone = [
        branch("location", [datastore, places.pool.named("pool")]),
        leaf("template", false),
        branch("config", config),
        leaf("powerOn", false),
    ];
    let arguments = [
        places.folder.named("folder"),
        leaf("name", &spec.name),
        branch("spec", clone),
    ];
    let template = &places.template;
    session.run("CloneVM_Task", template, &arguments).await?;
    Ok(())
}

impl<'a> Vm<'a> {
    /// Nothing, only if vCenter says both that the stored ID names no VM of ours, and that none has its instance UUID.
    /// A VM that the user may no longer see is not found by the second, and one that was registered again by the first.
    pub async fn find(session: &'a Session, spec: &'a Spec<'a>) -> Result<Option<Self>> {
        if let Some(VmId(id)) = spec.request.host.vm_id() {
            match Self::read(session, spec, Managed::new("VirtualMachine", id)).await {
                Ok(vm) if vm.is_ours() => return Ok(Some(vm)),
                Ok(_) => {}
                Err(Fault::NotFound(missing)) if missing == *id => {}
                Err(fault) => return Err(fault),
            }
        }
        let arguments = [
            leaf("uuid", spec.host),
            leaf("vmSearch", true),
            leaf("instanceUuid", true),
        ];
        let index = session.service("searchIndex").await?;
        let Some(found) = session.call("FindByUuid", &index, &arguments).await? else {
            return Ok(None);
        };
        let vm = Self::read(session, spec, expect(found.managed(), "VM")?).await?;
        if !vm.is_ours() {
            let why = format!(
                "{} has this host's instance UUID but not its setting {OWNER}, so it is left alone",
                vm.this.id
            );
            return Err(Fault::Refused(why));
        }
        Ok(Some(vm))
    }

    async fn read(session: &'a Session, spec: &'a Spec<'a>, this: Managed) -> Result<Self> {
        let paths = [
            "config.uuid",
            "config.extraConfig",
            DEVICES,
            "runtime.powerState",
            "runtime.connectionState",
            "snapshot",
        ];
        let vm = Self {
            session,
            spec,
            properties: session.properties(&this, &paths).await?,
            this,
        };
        match vm.text("runtime.connectionState") {
            Some("connected") if vm.text("config.uuid").is_some() => Ok(vm),
            state => {
                let why = format!(
                    "vCenter cannot tell whether {} still runs, since it is {}; mend its ESXi host, or once that is off for good, remove the VM from the inventory",
                    vm.this.id,
                    state.unwrap_or("not connected")
                );
                Err(Fault::Refused(why))
            }
        }
    }

    fn text(&self, path: &str) -> Option<&str> {
        self.properties.get(path).map(|value| value.text.as_str())
    }

    fn setting(&self, key: &str) -> Option<&str> {
        let all = &self.properties.get("config.extraConfig")?.children;
        all.iter()
            .rfind(|setting| setting.text_at("key") == Some(key))?
            .text_at("value")
    }

    fn bears(&self, key: &str) -> bool {
        self.setting(key).and_then(|uid| uid.parse().ok()) == Some(self.spec.host)
    }

    fn is_ours(&self) -> bool {
        self.bears(OWNER)
    }

    fn devices(&self) -> Devices {
        Devices::of(self.properties.get(DEVICES))
    }

    /// With no record that can be read, no disk is ours.
    fn own_disks(&self) -> OwnDisks {
        self.setting(DISKS)
            .and_then(|disks| serde_json::from_str(disks).ok())
            .unwrap_or_default()
    }

    fn is_in(&self, state: &str) -> bool {
        self.text("runtime.powerState") == Some(state)
    }

    pub fn state(&self) -> HostState {
        let id = VmId(self.this.id.clone());
        if !self.is_in("poweredOn") {
            return HostState::Off(id);
        }
        let said = self.setting(guestinfo::TROUBLE).unwrap_or_default();
        let lines = said.lines().filter(|line| !line.trim().is_empty());
        HostState::On(id, lines.map(Into::into).collect())
    }

    /// Runs a task on it, and reads it again.
    async fn run(&mut self, method: &str, arguments: &[Element]) -> Result<()> {
        self.session.run(method, &self.this, arguments).await?;
        *self = Self::read(self.session, self.spec, self.this.clone()).await?;
        Ok(())
    }

    pub async fn power_off(&mut self) -> Result<()> {
        if self.is_in("poweredOff") {
            return Ok(());
        }
        self.run("PowerOffVM_Task", &[]).await
    }

    /// One change gives it its size, its identity and its guestinfo, which needs the addresses of its cards.
    async fn set_up(&mut self) -> Result<()> {
        let source = self.spec.source;
        let devices = self.devices();
        let macs = devices.macs();
        let (has, needs) = (macs.len(), source.networks.len());
        if has != needs {
            let why = format!("{} has {has} network cards, not {needs}", self.this.id);
            return Err(Fault::Refused(why));
        }
        let guestinfo = guestinfo::settings(self.spec, &macs)
            .map_err(|error| Fault::Refused(format!("{error:#}")))?;
        let mut change = vec![
            leaf("uuid", self.spec.machine),
            // VMware's CSI driver finds its disks by their UUIDs.
            branch("flags", [leaf("diskUuidEnabled", true)]),
            leaf("numCPUs", source.cpus),
            leaf("numCoresPerSocket", source.cpus),
            leaf("memoryMB", source.memory.0 >> 20),
        ];
        change.extend(devices.grow_first_disk(source.disk)?);
        change.extend(guestinfo.iter().map(|(key, value)| option(key, value)));
        change.push(disks_option(&devices.identify(&self.own_disks())));
        change.push(option(SET_UP_FOR, self.spec.host));
        self.reconfigure(change).await
    }

    async fn reconfigure(&mut self, change: Vec<Element>) -> Result<()> {
        self.run("ReconfigVM_Task", &[branch("spec", change)]).await
    }

    pub async fn start(&mut self) -> Result<()> {
        if !self.bears(SET_UP_FOR) {
            // Someone may have powered the bare clone on.
            self.power_off().await?;
            self.set_up().await?;
        }
        let uuid = self.text("config.uuid").unwrap_or_default();
        if uuid.parse().ok() != Some(self.spec.machine) {
            let why = format!(
                "{} has the BIOS UUID {uuid}, but its provider ID names {}",
                self.this.id, self.spec.machine
            );
            return Err(Fault::Refused(why));
        }
        if self.is_in("poweredOn") {
            return Ok(());
        }
        self.run("PowerOnVM_Task", &[]).await
    }

    /// Destroying a VM deletes every disk that it or a snapshot of it has, so that comes only once those are all ours.
    pub async fn destroy(mut self) -> Result<()> {
        self.power_off().await?;
        let snapshots = self.properties.get("snapshot");
        if snapshots.is_some_and(|snapshots| snapshots.at("rootSnapshotList").is_some()) {
            let why = format!(
                "{} has a snapshot, which may hold users' disks; delete the snapshot",
                self.this.id
            );
            return Err(Fault::Refused(why));
        }
        let detachments = self.devices().detach_all_but(&self.own_disks());
        if !detachments.is_empty() {
            self.reconfigure(detachments).await?;
        }
        if !self.devices().detach_all_but(&self.own_disks()).is_empty() {
            let why = format!("{} still has a disk that is not its own", self.this.id);
            return Err(Fault::Refused(why));
        }
        self.session.run("Destroy_Task", &self.this, &[]).await?;
        Ok(())
    }
}
