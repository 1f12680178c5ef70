//! The few calls into the kernel that Rust cannot check. No other module may use `unsafe`.

#![expect(unsafe_code)]

use std::{
    io,
    net::Ipv4Addr,
    os::{fd::OwnedFd, unix::process::CommandExt},
    process::Command,
};

use rustix::{
    net::{
        AddressFamily, SendFlags, SocketType,
        addr::{SocketAddrArg, SocketAddrLen, SocketAddrOpaque},
    },
    thread::UnshareFlags,
};
use tokio::io::{Interest, unix::AsyncFd};

/// Returns once `descriptor` is readable.
pub(crate) async fn until_readable(descriptor: OwnedFd) -> io::Result<()> {
    // SAFETY: an `OwnedFd` stays open and the same for as long as the `AsyncFd` owns it.
    let descriptor = unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?;
    descriptor.readable().await.map(drop)
}

/// Makes `command` start a session of its own, so that it outlives its parent and that parent's terminal.
pub fn detach(command: &mut Command) -> &mut Command {
    // SAFETY: `setsid` is async-signal-safe, and the closure allocates nothing and takes no lock.
    unsafe { command.pre_exec(|| rustix::process::setsid().map(drop).map_err(Into::into)) }
}

/// Makes the children of this process start a new PID namespace.
pub fn unshare_pids() -> io::Result<()> {
    // SAFETY: only `UnshareFlags::FILES` can invalidate another thread's descriptors.
    Ok(unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWPID) }?)
}

/// Gives this process its own mounts, network, host name, IPC and view of the cgroup tree.
pub fn unshare_host() -> io::Result<()> {
    use UnshareFlags as Flags;
    let flags = Flags::NEWNS | Flags::NEWNET | Flags::NEWUTS | Flags::NEWIPC | Flags::NEWCGROUP;
    // SAFETY: as above.
    Ok(unsafe { rustix::thread::unshare_unsafe(flags) }?)
}

/// The kernel's `sockaddr_ll`.
#[repr(C)]
struct LinkAddress {
    family: u16,
    protocol: [u8; 2],
    interface: u32,
    hardware_type: u16,
    packet_type: u8,
    length: u8,
    address: [u8; 8],
}

// SAFETY: the pointer is to a whole `sockaddr_ll` of the given size, which outlives the call.
unsafe impl SocketAddrArg for LinkAddress {
    unsafe fn with_sockaddr<R>(&self, call: impl FnOnce(*const SocketAddrOpaque, SocketAddrLen) -> R) -> R {
        call(std::ptr::from_ref(self).cast(), size_of::<Self>() as SocketAddrLen)
    }
}

/// Tells the segment, by gratuitous ARP, that `address` is now at `hardware` on this interface.
pub fn announce(interface: u32, hardware: [u8; 6], address: Ipv4Addr) -> io::Result<()> {
    const ETHERNET_IPV4_REQUEST: [u8; 8] = [0, 1, 8, 0, 6, 4, 0, 1];
    let packet = [&ETHERNET_IPV4_REQUEST[..], &hardware, &address.octets(), &[0; 6], &address.octets()].concat();
    let everyone = LinkAddress {
        family: AddressFamily::PACKET.as_raw(),
        protocol: [0x08, 0x06],
        interface,
        hardware_type: 1,
        packet_type: 0,
        length: 6,
        address: [0xff; 8],
    };
    let socket = rustix::net::socket(AddressFamily::PACKET, SocketType::DGRAM, None)?;
    rustix::net::sendto(socket, &packet, SendFlags::empty(), &everyone)?;
    Ok(())
}
