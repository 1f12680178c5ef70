//! Making the kernel forget connections. This blocks while it reads them all.

use std::io;
use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::net::{AddressFamily, SocketFlags, SocketType, netlink};

use crate::events::{messages, read};

const GET: u16 = 1 << 8 | 1;
const DELETE: u16 = 1 << 8 | 2;
const ERROR: u16 = 2;
const DONE: u16 = 3;
const REQUEST: u16 = 1;
const DUMP: u16 = 0x300;
/// The attributes with the two ends of each direction, and within those, the one with their addresses.
const TUPLES: [u16; 2] = [1, 2];
const ADDRESSES: u16 = 1;

/// Forgets every connection that has an address for which `is_gone` holds, before or after translation.
pub fn forget(is_gone: impl Fn(IpAddr) -> bool) -> io::Result<()> {
    let open = || {
        rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            Some(netlink::NETFILTER),
        )
    };
    let (listing, deleting) = (open()?, open()?);
    // Netfilter's header, for every family.
    send(&listing, GET, REQUEST | DUMP, &[0; 4])?;
    loop {
        for (kind, connection) in messages(&read(&listing)?) {
            match kind {
                DONE => return Ok(()),
                ERROR => return Err(io::Error::other("the kernel does not list its connections")),
                // The kernel takes its own description as the name of what to delete.
                _ if addresses_of(connection).any(&is_gone) => {
                    send(&deleting, DELETE, REQUEST, connection)?
                }
                _ => {}
            }
        }
    }
}

fn send(socket: &OwnedFd, kind: u16, flags: u16, body: &[u8]) -> io::Result<()> {
    let length = 16 + body.len() as u32;
    let message = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        body,
    ];
    rustix::io::write(socket, &message.concat())?;
    Ok(())
}

fn addresses_of(connection: &[u8]) -> impl Iterator<Item = IpAddr> {
    let tuples = attributes(connection.get(4..).unwrap_or_default())
        .filter(|(kind, _)| TUPLES.contains(kind));
    let lists = tuples
        .flat_map(|(_, tuple)| attributes(tuple))
        .filter(|(kind, _)| *kind == ADDRESSES);
    lists
        .flat_map(|(_, list)| attributes(list))
        .filter_map(|(_, bytes)| {
            let short = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            short.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
        })
}

/// The type and the value of each netlink attribute. The two highest bits of a type are flags.
fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let &[a, b, c, d] = bytes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = bytes.get(4..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([c, d]) & 0x3fff, value))
    })
}
