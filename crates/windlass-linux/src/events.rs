//! Hearing from the kernel that something has changed, so that nothing need be polled.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::net::netlink::{self, SocketAddrNetlink};
use rustix::net::{AddressFamily, Protocol, SocketFlags, SocketType};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::kernel::watch_reads;

/// The type of netlink's message of a new address. Every renewal of a floating address is one.
const RTM_NEWADDR: u16 = 20;
/// That of a neighbour's new state, which changes all the time.
const RTM_NEWNEIGH: u16 = 28;

/// The kernel's news of one subject, from the moment at which this is made.
pub struct Events {
    source: AsyncFd<OwnedFd>,
    /// The types of netlink messages that are no news.
    dull: &'static [u16],
}

impl Events {
    fn of_netlink(
        protocol: Option<Protocol>,
        groups: &[u32],
        dull: &'static [u16],
    ) -> io::Result<Self> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket =
            rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)?;
        let groups = groups.iter().map(|group| 1 << (group - 1)).sum();
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self {
            source: watch_reads(socket)?,
            dull,
        })
    }

    /// Of links, routes, forwarding, and lost addresses and neighbours.
    pub fn of_network() -> io::Result<Self> {
        use rtnetlink::MulticastGroup::*;
        let groups = [
            Link,
            Neigh,
            Ipv4Ifaddr,
            Ipv4Route,
            Ipv4Netconf,
            Ipv6Ifaddr,
            Ipv6Route,
            Ipv6Netconf,
        ];
        Self::of_netlink(
            None,
            &groups.map(|group| group as u32),
            &[RTM_NEWADDR, RTM_NEWNEIGH],
        )
    }

    /// Of every change in nftables.
    pub(crate) fn of_rules() -> io::Result<Self> {
        const NFNLGRP_NFTABLES: u32 = 7;
        Self::of_netlink(Some(netlink::NETFILTER), &[NFNLGRP_NFTABLES], &[])
    }

    /// Of files that are written to a folder, or leave it.
    pub fn of_folder(folder: &Path) -> io::Result<Self> {
        let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        let what = WatchFlags::CLOSE_WRITE | WatchFlags::MOVE | WatchFlags::DELETE;
        inotify::add_watch(&watch, folder, what)?;
        Ok(Self {
            source: watch_reads(watch)?,
            dull: &[],
        })
    }

    /// The next batch of news as the kernel has written it; or nothing, if there was so much that some is lost.
    pub async fn next(&self) -> Option<Vec<u8>> {
        loop {
            let batch = self
                .source
                .async_io(Interest::READABLE | Interest::ERROR, read)
                .await
                .ok()?;
            if self.dull.is_empty() || messages(&batch).any(|(kind, _)| !self.dull.contains(&kind))
            {
                return Some(batch);
            }
        }
    }

    /// Forgets the news so far, for a caller that is about to look at everything.
    pub fn skip(&self) {
        let is_end = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        while !read(self.source.get_ref()).is_err_and(is_end) {}
    }
}

pub(crate) fn read(source: &OwnedFd) -> io::Result<Vec<u8>> {
    let mut batch = [0; 16384];
    let length = rustix::io::read(source, &mut batch)?;
    Ok(batch[..length].into())
}

/// The type and the body of each netlink message in a batch.
pub(crate) fn messages(mut batch: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    const HEADER: usize = 16;
    std::iter::from_fn(move || {
        let &[a, b, c, d, e, f] = batch.first_chunk()?;
        let length = u32::from_ne_bytes([a, b, c, d]) as usize;
        let body = batch.get(HEADER..length)?;
        batch = batch.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([e, f]), body))
    })
}
