//! Which user of this machine is at the other end of a TCP connection.

use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

const ESTABLISHED: &str = "01";

/// A Unix user ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnixUser(pub u32);

/// Whose open connection goes from `near` to `far`, if it starts on this machine.
pub fn owner(near: SocketAddr, far: SocketAddr) -> Option<UnixUser> {
    let file = if near.is_ipv4() {
        "/proc/net/tcp"
    } else {
        "/proc/net/tcp6"
    };
    let wanted = [&spelled(near), &spelled(far), ESTABLISHED];
    let look = || {
        let table = std::fs::read_to_string(file).ok()?;
        let mut rows = table
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()));
        rows.find(|row| row.get(1..4) == Some(&wanted))?
            .get(7)?
            .parse()
            .ok()
    };
    // The kernel may pass over a row while other connections come and go.
    look().or_else(look).map(UnixUser)
}

/// As the kernel's tables have it: in words of 32 bits, each in this machine's byte order.
fn spelled(address: SocketAddr) -> String {
    let octets = match address.ip() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    };
    let words = octets
        .as_chunks()
        .0
        .iter()
        .map(|word| format!("{:08X}", u32::from_ne_bytes(*word)));
    format!("{}:{:04X}", String::from_iter(words), address.port())
}
