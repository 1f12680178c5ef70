//! One Host's VM. It is found by ID, never by name, and counts as ours only if it bears the Host's UID.

use windlass_api::objects::VmId;

use super::devices::{Devices, OwnDisks};
use super::inventory::Places;
use super::session::Session;
use super::trouble::{Fault, Trouble, expect};
use super::xml::{Element, Managed, branch, leaf};
use super::{Order, Seen, guestinfo};

/// Settings in a VM's `extraConfig`. A guest can change only those that start with `guestinfo`.
const OWNER: &str = "windlass.host";
const SET_UP_FOR: &str = "windlass.setUpFor";
const DISKS: &str = "windlass.disks";

const DEVICES: &str = "config.hardware.device";

pub(super) struct Vm<'a> {
    session: &'a Session,
    order: &'a Order,
    this: Managed,
    properties: super::session::Properties,
}

fn option((key, value): (impl std::fmt::Display, String)) -> Element {
    branch(
        "extraConfig",
        [
            leaf("key", key),
            leaf("value", value).of_class("xsd:string"),
        ],
    )
}

fn disks_option(disks: &OwnDisks) -> Element {
    option((DISKS, serde_json::json!(disks).to_string()))
}

pub(super) async fn devices_of(session: &Session, vm: &Managed) -> Result<Devices, Fault> {
    Ok(Devices::of(
        session.properties(vm, &[DEVICES]).await?.get(DEVICES),
    ))
}

/// Clones the template, powered off, and marks the clone as ours in the same step.
pub(super) async fn clone(session: &Session, order: &Order, places: &Places) -> Result<(), Fault> {
    let devices = devices_of(session, &places.template).await?;
    let note = format!(
        "Windlass made this VM for host/{}, and destroys it with that.",
        order.name
    );
    let config = [leaf("instanceUuid", order.host), leaf("annotation", note)]
        .into_iter()
        .chain(devices.replace_cards(&places.backings))
        .chain([
            option((OWNER, order.host.to_string())),
            disks_option(&devices.disks_of_a_clone()),
        ])
        // With vApp settings, cloud-init would take its OVF source instead.
        .chain([leaf("vAppConfigRemoved", true)]);
    let location = branch(
        "location",
        [
            places.datastore.named("datastore"),
            places.pool.named("pool"),
        ],
    );
    let spec = branch(
        "spec",
        [
            location,
            leaf("template", false),
            branch("config", config),
            leaf("powerOn", false),
        ],
    );
    let arguments = [
        places.folder.named("folder"),
        leaf("name", &order.name),
        spec,
    ];
    session
        .run("CloneVM_Task", &places.template, &arguments)
        .await
        .map(drop)
}

impl<'a> Vm<'a> {
    /// Nothing, only if vCenter says both that the stored ID names no VM of ours, and that none has its instance UUID.
    /// A VM that the user may no longer see is not found by the second, and one that was registered again by the first.
    pub async fn find(session: &'a Session, order: &'a Order) -> Result<Option<Self>, Fault> {
        if let Some(VmId(id)) = &order.id {
            match Self::read(session, order, Managed::new("VirtualMachine", id)).await {
                Ok(vm) if vm.is_ours() => return Ok(Some(vm)),
                Ok(_) => {}
                Err(Fault::NotFound(missing)) if missing == *id => {}
                Err(fault) => return Err(fault),
            }
        }
        let arguments = [
            leaf("uuid", order.host),
            leaf("vmSearch", true),
            leaf("instanceUuid", true),
        ];
        let found = session
            .call(
                "FindByUuid",
                &session.service("searchIndex").await?,
                &arguments,
            )
            .await?;
        let Some(found) = found else { return Ok(None) };
        let vm = Self::read(session, order, expect(found.managed(), "VM")?).await?;
        if !vm.is_ours() {
            let why = format!(
                "{} has this host's instance UUID but not its setting {OWNER}, so it is left alone",
                vm.this.id
            );
            return Err(Trouble::Refused(why).into());
        }
        Ok(Some(vm))
    }

    async fn read(session: &'a Session, order: &'a Order, this: Managed) -> Result<Self, Fault> {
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
            order,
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
                Err(Trouble::Refused(why).into())
            }
        }
    }

    async fn refresh(&mut self) -> Result<(), Fault> {
        *self = Self::read(self.session, self.order, self.this.clone()).await?;
        Ok(())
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
        self.setting(key).and_then(|uid| uid.parse().ok()) == Some(self.order.host)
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

    pub fn seen(&self) -> Seen {
        let said = self
            .setting(guestinfo::TROUBLE)
            .unwrap_or_default()
            .lines()
            .filter(|line| !line.trim().is_empty());
        Seen {
            id: VmId(self.this.id.clone()),
            is_on: self.is_in("poweredOn"),
            said: said.map(Into::into).collect(),
        }
    }

    async fn run(&mut self, method: &str, arguments: &[Element]) -> Result<(), Fault> {
        self.session.run(method, &self.this, arguments).await?;
        self.refresh().await
    }

    async fn power_off(&mut self) -> Result<(), Fault> {
        if self.is_in("poweredOff") {
            Ok(())
        } else {
            self.run("PowerOffVM_Task", &[]).await
        }
    }

    /// One change gives it its size, its identity and its guestinfo, which needs the addresses of its cards.
    async fn set_up(&mut self) -> Result<(), Fault> {
        let (order, source, devices) = (self.order, &self.order.vm.source, self.devices());
        let macs = devices.macs();
        if macs.len() != source.networks.len() {
            let why = format!(
                "{} has {} network cards, not {}",
                self.this.id,
                macs.len(),
                source.networks.len()
            );
            return Err(Trouble::Refused(why).into());
        }
        let guestinfo = guestinfo::settings(order, &macs)
            .map_err(|error| Trouble::Refused(format!("{error:#}")))?;
        let hardware = [
            leaf("uuid", order.machine),
            // VMware's CSI driver finds its disks by their UUIDs.
            branch("flags", [leaf("diskUuidEnabled", true)]),
            leaf("numCPUs", source.cpus),
            leaf("numCoresPerSocket", source.cpus),
            leaf("memoryMB", source.memory.0 >> 20),
        ];
        let marks = [
            disks_option(&devices.identify(&self.own_disks())),
            option((SET_UP_FOR, order.host.to_string())),
        ];
        let spec = (hardware
            .into_iter()
            .chain(devices.grow_first_disk(source.disk)?))
        .chain(guestinfo.into_iter().map(option))
        .chain(marks);
        self.run("ReconfigVM_Task", &[branch("spec", spec)]).await
    }

    pub async fn start(&mut self) -> Result<(), Fault> {
        if !self.bears(SET_UP_FOR) {
            // Someone may have powered the bare clone on.
            self.power_off().await?;
            self.set_up().await?;
        }
        let uuid = self.text("config.uuid").unwrap_or_default();
        if uuid.parse().ok() != Some(self.order.machine) {
            let why = format!(
                "{} has the BIOS UUID {uuid}, but its provider ID names {}",
                self.this.id, self.order.machine
            );
            return Err(Trouble::Refused(why).into());
        }
        if self.is_in("poweredOn") {
            Ok(())
        } else {
            self.run("PowerOnVM_Task", &[]).await
        }
    }

    /// Destroying a VM deletes every disk that it or a snapshot of it has, so that comes only once those are all ours.
    pub async fn destroy(mut self) -> Result<(), Fault> {
        self.power_off().await?;
        if self
            .properties
            .get("snapshot")
            .is_some_and(|snapshots| snapshots.at("rootSnapshotList").is_some())
        {
            let why = format!(
                "{} has a snapshot, which may hold users' disks; delete the snapshot",
                self.this.id
            );
            return Err(Trouble::Refused(why).into());
        }
        let detachments = self.devices().detach_all_but(&self.own_disks());
        if !detachments.is_empty() {
            self.run("ReconfigVM_Task", &[branch("spec", detachments)])
                .await?;
        }
        if !self.devices().detach_all_but(&self.own_disks()).is_empty() {
            return Err(Trouble::Refused(format!(
                "{} still has a disk that is not its own",
                self.this.id
            ))
            .into());
        }
        self.session
            .run("Destroy_Task", &self.this, &[])
            .await
            .map(drop)
    }
}
