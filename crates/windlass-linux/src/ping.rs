//! Trying whether packets get to an address and back. These calls block, for a second at most.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use rustix::net::sockopt::{self, Ipv4PathMtuDiscovery, Ipv6PathMtuDiscovery};
use rustix::net::{AddressFamily, SocketFlags, SocketType, ipproto};

/// A kernel answers these itself, so a busy host is no slower at it.
const PATIENCE: Duration = Duration::from_secs(1);

/// The size of a packet that any link carries.
pub const SMALL: u16 = 576;

/// Opens a TCP connection, and resets it. Kubernetes' servers do not log a reset, as they would a close.
pub fn connect(to: impl Into<SocketAddr>) -> io::Result<()> {
    let stream = TcpStream::connect_timeout(&to.into(), PATIENCE)?;
    Ok(sockopt::set_socket_linger(stream, Some(Duration::ZERO))?)
}

/// The same, where a refusal is as good an answer.
pub fn knock(to: SocketAddr) -> io::Result<()> {
    match connect(to) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(()),
        outcome => outcome,
    }
}

/// Sends an ICMP echo in one packet of `size` bytes that may not be split, and waits for the reply.
pub fn echo(to: IpAddr, size: u16) -> io::Result<()> {
    let raw = |family, protocol| {
        rustix::net::socket_with(
            family,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            Some(protocol),
        )
    };
    // Probing ignores what the kernel has learnt of the path, which may no longer hold.
    let (socket, header, request, reply) = if to.is_ipv4() {
        let socket = raw(AddressFamily::INET, ipproto::ICMP)?;
        sockopt::set_ip_mtu_discover(&socket, Ipv4PathMtuDiscovery::PROBE)?;
        (socket, 20, 8, 0)
    } else {
        let socket = raw(AddressFamily::INET6, ipproto::ICMPV6)?;
        sockopt::set_ipv6_mtu_discover(&socket, Ipv6PathMtuDiscovery::PROBE)?;
        (socket, 40, 128, 129)
    };
    let socket = UdpSocket::from(socket);
    socket.connect((to, 0))?;
    socket.set_read_timeout(Some(PATIENCE))?;

    // The size is its identifier too. All else is zero, so the checksum has two words to add. IPv6 writes its own.
    let sum = (u32::from(request) << 8) + u32::from(size);
    let checksum = !((sum & 0xffff) + (sum >> 16)) as u16;
    let mut packet = vec![0; usize::from(size) - header];
    packet[0] = request;
    packet[2..4].copy_from_slice(&checksum.to_be_bytes());
    packet[4..6].copy_from_slice(&size.to_be_bytes());
    socket.send(&packet)?;

    let began = Instant::now();
    let mut heard = [0; 48];
    while began.elapsed() < PATIENCE {
        match socket.recv(&mut heard) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => break,
            received => received?,
        };
        // Only IPv4 hands over its header.
        let message = &heard[if to.is_ipv4() { header } else { 0 }..];
        if message[0] == reply && message[4..6] == size.to_be_bytes() {
            return Ok(());
        }
    }
    Err(ErrorKind::TimedOut.into())
}
