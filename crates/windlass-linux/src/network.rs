//! Links and addresses of the network namespace that this process is in.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr};
use std::path::Path;

use futures::TryStreamExt;
use ipnet::IpNet;
use rtnetlink::packet_route::address::{
    AddressAttribute, AddressFlags, AddressHeaderFlags, AddressMessage, CacheInfo,
};
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use rtnetlink::{AddressAddRequest, Handle, LinkBridge, LinkUnspec, LinkVeth};

use crate::{Context, Result, Task, namespace};

/// A network interface.
#[derive(Clone, Debug, Default)]
pub struct Link {
    /// The kernel's number for it.
    pub index: u32,
    /// Its name.
    pub name: String,
    /// The size of its largest packet.
    pub mtu: u32,
    /// Its Ethernet address.
    pub hardware: [u8; 6],
    /// Whether it is up and has its cable in.
    pub has_carrier: bool,
    /// The index of the bridge that it is a port of.
    pub bridge: Option<u32>,
}

impl From<LinkMessage> for Link {
    fn from(message: LinkMessage) -> Self {
        let has_carrier = message.header.flags.contains(LinkFlags::LowerUp);
        let mut link = Self {
            index: message.header.index,
            has_carrier,
            ..Self::default()
        };
        for attribute in message.attributes {
            match attribute {
                LinkAttribute::IfName(name) => link.name = name,
                LinkAttribute::Mtu(mtu) => link.mtu = mtu,
                LinkAttribute::Controller(index) => link.bridge = Some(index),
                LinkAttribute::Address(bytes) => {
                    link.hardware = bytes.try_into().unwrap_or_default()
                }
                _ => {}
            }
        }
        link
    }
}

impl Link {
    /// Whether it carries Ethernet frames, as a loopback and most VPNs do not.
    pub fn is_ethernet(&self) -> bool {
        self.hardware != [0; 6]
    }
}

/// The address that a message is about. IPv4 calls it local, to tell it from that of a point-to-point link's far end.
fn address_in(message: &AddressMessage) -> Option<IpAddr> {
    message
        .attributes
        .iter()
        .find_map(|attribute| match *attribute {
            AddressAttribute::Local(address)
            | AddressAttribute::Address(address @ IpAddr::V6(_)) => Some(address),
            _ => None,
        })
}

/// A connection to the kernel.
pub struct Netlink {
    pub(crate) handle: Handle,
    _connection: Task,
}

/// An Ethernet address that follows from an IPv4 address, so that neighbours' caches stay right when it is reused.
pub fn hardware_for(address: Ipv4Addr) -> Vec<u8> {
    [0x02, 0x57].into_iter().chain(address.octets()).collect()
}

impl Netlink {
    /// Connects, in the present network namespace.
    pub fn open() -> Result<Self> {
        let (connection, handle, _) =
            rtnetlink::new_connection().context("cannot open a netlink socket")?;
        Ok(Self {
            handle,
            _connection: Task::spawn(connection),
        })
    }

    /// Connects, in the network namespace at `path`.
    pub async fn open_in(path: &Path) -> Result<Self> {
        let runtime = tokio::runtime::Handle::current();
        let open = move || {
            let _entered = runtime.enter();
            Self::open()
        };
        namespace::run_in(path, open).await?
    }

    /// Every link.
    pub async fn links(&self) -> Result<Vec<Link>> {
        let messages = self.handle.link().get().execute();
        Ok(messages.map_ok(Link::from).try_collect().await?)
    }

    /// The link called `name`, if there is one.
    pub async fn find(&self, name: &str) -> Result<Option<Link>> {
        let links = self.links().await?;
        Ok(links.into_iter().find(|link| link.name == name))
    }

    /// The link called `name`.
    pub async fn link(&self, name: &str) -> Result<Link> {
        let link = self.find(name).await?;
        Ok(link.with_context(|| format!("there is no network interface {name}"))?)
    }

    /// The present state of `link`.
    pub async fn refresh(&self, link: &Link) -> Result<Link> {
        let request = self.handle.link().get().match_index(link.index);
        let found = request.execute().try_next().await.unwrap_or_default();
        let found =
            found.with_context(|| format!("the network interface {} is gone", link.name))?;
        Ok(found.into())
    }

    async fn address_messages(&self) -> Result<Vec<AddressMessage>> {
        Ok(self.handle.address().get().execute().try_collect().await?)
    }

    /// A message for each link that has `address`.
    async fn holders_of(&self, address: IpAddr) -> Result<Vec<AddressMessage>> {
        let mut messages = self.address_messages().await?;
        messages.retain(|message| address_in(message) == Some(address));
        Ok(messages)
    }

    /// Every address of this host.
    pub async fn addresses(&self) -> Result<BTreeSet<IpAddr>> {
        let messages = self.address_messages().await?;
        Ok(messages.iter().filter_map(address_in).collect())
    }

    /// The link that has `address`.
    pub async fn link_with(&self, address: Ipv4Addr) -> Result<Link> {
        let holders = self.holders_of(address.into()).await?;
        let index = holders.first().map(|holder| holder.header.index);
        let links = self.links().await?;
        let link = links.into_iter().find(|link| Some(link.index) == index);
        Ok(link
            .with_context(|| format!("no network interface has this host's address, {address}"))?)
    }

    /// The bridge called `name`, which is made if it is not there.
    pub async fn bridge(&self, name: &str, mtu: u32, hardware: Vec<u8>) -> Result<Link> {
        if self.find(name).await?.is_none() {
            let bridge = LinkBridge::new(name).mtu(mtu).address(hardware).up();
            let added = self.handle.link().add(bridge.build()).execute().await;
            added.context("cannot make a bridge; the kernel needs CONFIG_BRIDGE")?;
        }
        self.link(name).await
    }

    /// Plugs a new cable called `near` into `bridge`, and hands its end called `far` to the namespace of `pid`.
    pub async fn plug(&self, bridge: &Link, near: &str, far: &str, pid: u32) -> Result<()> {
        self.delete(near).await?;
        let links = self.handle.link();
        let pair = LinkVeth::new(near, far).mtu(bridge.mtu);
        let pair = pair.controller(bridge.index).up().build();
        let added = links.add(pair).execute().await;
        added.context("cannot make a veth pair; the kernel needs CONFIG_VETH")?;
        let far = LinkUnspec::new_with_index(self.link(far).await?.index)
            .mtu(bridge.mtu)
            .setns_by_pid(pid);
        Ok(links.set(far.build()).execute().await?)
    }

    /// Makes `link` a port of `bridge`, and brings it up.
    pub async fn attach(&self, link: &Link, bridge: &Link) -> Result<()> {
        let port = LinkUnspec::new_with_index(link.index).controller(bridge.index);
        Ok(self.handle.link().set(port.up().build()).execute().await?)
    }

    /// Brings a link up, under a new name and Ethernet address if they are given.
    pub async fn raise(&self, link: &Link, identity: Option<(&str, Vec<u8>)>) -> Result<()> {
        let links = self.handle.link();
        let this = || LinkUnspec::new_with_index(link.index);
        if let Some((name, hardware)) = identity {
            let renamed = this().name(name.to_owned()).address(hardware);
            links.set(renamed.build()).execute().await?;
        }
        Ok(links.set(this().up().build()).execute().await?)
    }

    /// Deletes the link called `name`. One that is not there counts as deleted.
    pub async fn delete(&self, name: &str) -> Result<()> {
        let Some(link) = self.find(name).await? else {
            return Ok(());
        };
        let deleted = self.handle.link().del(link.index).execute().await;
        // The kernel may have been removing it too, along with a namespace.
        if deleted.is_err() && self.find(name).await?.is_none() {
            return Ok(());
        }
        Ok(deleted.with_context(|| format!("cannot delete the network interface {name}"))?)
    }

    /// Gives `link` this MTU, unless it has it.
    pub async fn set_mtu(&self, link: &Link, mtu: u32) -> Result<()> {
        if link.mtu != mtu {
            let changed = LinkUnspec::new_with_index(link.index).mtu(mtu).build();
            let set = self.handle.link().set(changed).execute().await;
            set.with_context(|| format!("cannot give {} an MTU of {mtu}", link.name))?;
        }
        Ok(())
    }

    /// An IPv6 address can be used at once, since Windlass has made sure that it is free.
    fn address_request(&self, link: &Link, address: IpNet) -> AddressAddRequest {
        let mut request =
            self.handle
                .address()
                .add(link.index, address.addr(), address.prefix_len());
        if let IpNet::V6(address) = address {
            let mut flags = AddressFlags::Nodad;
            flags.set(AddressFlags::Noprefixroute, address.prefix_len() == 128);
            request
                .message_mut()
                .attributes
                .push(AddressAttribute::Flags(flags));
        }
        request.replace()
    }

    /// Gives `link` an address, unless it has it.
    pub async fn add_address(&self, link: &Link, address: impl Into<IpNet>) -> Result<()> {
        let address = address.into();
        let holders = self.holders_of(address.addr()).await?;
        let is_lasting =
            |holder: &AddressMessage| holder.header.flags.contains(AddressHeaderFlags::Permanent);
        if holders
            .iter()
            .any(|holder| holder.header.index == link.index && is_lasting(holder))
        {
            return Ok(());
        }
        let added = self.address_request(link, address).execute().await;
        Ok(added.with_context(|| format!("cannot give {} the address {address}", link.name))?)
    }

    /// Gives `link` an address that the kernel takes away again after `seconds`, unless this is called again.
    pub async fn lend_address(&self, link: &Link, address: IpAddr, seconds: u32) -> Result<()> {
        let mut lifetime = CacheInfo::default();
        lifetime.ifa_valid = seconds;
        // IPv6 would make this host's own calls from an address that is preferred.
        lifetime.ifa_preferred = if address.is_ipv4() { seconds } else { 0 };
        let mut request = self.address_request(link, address.into());
        let attributes = &mut request.message_mut().attributes;
        attributes.push(AddressAttribute::CacheInfo(lifetime));
        let added = request.execute().await;
        Ok(added.with_context(|| format!("cannot give {} the address {address}", link.name))?)
    }

    /// Takes a lent address back. One that has run out counts as taken.
    pub async fn take_back_address(&self, link: &Link, address: IpAddr) -> Result<()> {
        let mut request = self.address_request(link, address.into());
        let deleted = self
            .delete_address(request.message_mut().clone(), address)
            .await;
        if deleted.is_err() && !self.addresses().await?.contains(&address) {
            return Ok(());
        }
        deleted
    }

    /// Takes an address from whichever link has it.
    pub async fn remove_address(&self, address: IpAddr) -> Result<()> {
        for holder in self.holders_of(address).await? {
            self.delete_address(holder, address).await?;
        }
        Ok(())
    }

    async fn delete_address(&self, holder: AddressMessage, address: IpAddr) -> Result<()> {
        let deleted = self.handle.address().del(holder).execute().await;
        Ok(deleted.with_context(|| format!("cannot give up the address {address}"))?)
    }
}
