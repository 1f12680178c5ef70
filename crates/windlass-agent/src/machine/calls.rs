//! Trying a call over the network, from the host or from a pod's place, and finding the rule that stops it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use windlass_api::protocol::Trouble;
use windlass_api::{Addresses, Code, HasFamily, MachineId};
use windlass_linux::nftables::{self, Layer};
use windlass_linux::{namespace, ping};

/// A Service may lead to a pod that has just gone, and any packet may be lost.
const TRIES: usize = 3;
const TRACE_AGAIN: Duration = Duration::from_secs(15);
/// The name that every cluster has.
pub(crate) const KNOWN_NAME: &str = "kubernetes.default.svc.cluster.local";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Call {
    /// Something must accept a TCP connection.
    Connect(SocketAddr),
    /// Something must accept or refuse one.
    Knock(SocketAddr),
    /// A packet of this size must get there and back.
    Echo(IpAddr, u16),
    /// The name server at the first address must give the second for [`KNOWN_NAME`].
    Resolve(IpAddr, IpAddr),
}

/// A network namespace that is wired like a pod's.
#[derive(Clone)]
pub(crate) struct PodPlace {
    pub namespace: PathBuf,
    pub addresses: Addresses,
}

impl Call {
    fn make(self) -> io::Result<()> {
        match self {
            Self::Connect(to) => ping::connect(to),
            Self::Knock(to) => ping::knock(to),
            Self::Echo(to, size) => ping::echo(to, size),
            Self::Resolve(server, expected) => resolve(server, expected),
        }
    }

    /// Makes it from `place`, or else from the host, until it works or has been tried so often.
    pub async fn make_from(self, place: Option<&PodPlace>, tries: usize) -> io::Result<()> {
        let work =
            move || (1..tries).fold(self.make(), |so_far, _| so_far.or_else(|_| self.make()));
        match place {
            Some(place) => namespace::run_in(&place.namespace, work)
                .await
                .map_err(io::Error::other)?,
            None => tokio::task::spawn_blocking(work).await?,
        }
    }

    /// What selects its packets in nftables.
    fn selectors(self, place: Option<&PodPlace>) -> Vec<String> {
        let (protocol, to) = match self {
            Self::Connect(to) | Self::Knock(to) if place.is_none() => {
                let (address, port) = (to.ip(), to.port());
                let ip = Layer::from(address.family());
                let there = format!("{ip} daddr {address} tcp dport {port}");
                return vec![there, format!("{ip} saddr {address} tcp sport {port}")];
            }
            Self::Connect(to) | Self::Knock(to) => ("tcp", to.ip()),
            Self::Echo(to @ IpAddr::V4(_), _) => ("icmp", to),
            Self::Echo(to, _) => ("icmpv6", to),
            Self::Resolve(server, _) => ("udp", server),
        };
        let end = place
            .and_then(|place| place.addresses.get(to.family()))
            .unwrap_or(to);
        let ip = Layer::from(to.family());
        ["saddr", "daddr"]
            .map(|side| format!("{ip} {side} {end} meta l4proto {protocol}"))
            .into()
    }
}

fn resolve(server: IpAddr, expected: IpAddr) -> io::Result<()> {
    let (kind, wanted) = match expected {
        IpAddr::V4(address) => (1, address.octets().to_vec()),
        IpAddr::V6(address) => (28, address.octets().to_vec()),
    };
    // A header with one question, the name, and then "an address of this kind, on the Internet".
    let mut query = vec![0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0];
    for label in KNOWN_NAME.split('.') {
        query.push(label.len() as u8);
        query.extend(label.bytes());
    }
    query.extend([0, 0, kind, 0, 1]);
    let socket = UdpSocket::bind((server.family().address(0), 0))?;
    socket.connect((server, 53))?;
    socket.set_read_timeout(Some(Duration::from_secs(2)))?;
    socket.send(&query)?;
    let mut answer = [0; 512];
    let length = match socket.recv(&mut answer) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => {
            return Err(ErrorKind::TimedOut.into());
        }
        received => received?,
    };
    if answer[..length]
        .windows(wanted.len())
        .any(|bytes| bytes == wanted)
    {
        return Ok(());
    }
    let code = answer[3] & 0xf;
    Err(io::Error::other(format!(
        "the answer has the code {code}, and lacks {expected}"
    )))
}

/// A call that has failed.
pub(crate) struct Failed {
    pub error: io::Error,
    /// What has dropped it on this host, if anything has.
    pub rule: Option<String>,
}

impl Failed {
    /// The trouble with `traffic`, such as "pods' calls to the API", if a rule has dropped it.
    pub fn blocked(&self, traffic: &str) -> Option<Trouble> {
        let cause = format!("{} drops {traffic}", self.rule.as_ref()?);
        Some(Trouble::new(Code::TrafficBlocked, cause))
    }

    /// That, or else a trouble with this code.
    pub fn trouble(&self, code: Code, traffic: &str) -> Trouble {
        let unexplained = || Trouble::new(code, format!("{traffic} fail: {}", self.error));
        self.blocked(traffic).unwrap_or_else(unexplained)
    }
}

/// Makes one Machine's calls, and traces those that fail.
pub(crate) struct Caller {
    table: String,
    traced: BTreeMap<(Call, bool), (Instant, Option<String>)>,
}

/// The nftables table that is there while a Machine's call is being traced.
fn trace_table(machine: MachineId) -> String {
    format!("windlass_trace_{}", machine.short())
}

/// Removes that table, which an agent that ends in mid-trace leaves. A host without nft has none.
pub(crate) async fn end_trace(machine: MachineId) {
    let _ = nftables::remove(&trace_table(machine)).await;
}

impl Caller {
    pub async fn new(machine: MachineId) -> Self {
        end_trace(machine).await;
        Self {
            table: trace_table(machine),
            traced: BTreeMap::new(),
        }
    }

    /// Listens for a moment for a rule that drops what these hosts send to these TCP ports.
    pub async fn overhear(&self, callers: &BTreeSet<Ipv4Addr>, ports: &[u16]) -> Option<String> {
        let pairs = callers
            .iter()
            .flat_map(|caller| ports.iter().map(move |port| (caller, port)));
        let selectors = Vec::from_iter(
            pairs.map(|(caller, port)| format!("ip saddr {caller} tcp dport {port}")),
        );
        let moment = tokio::time::sleep(Duration::from_secs(2));
        nftables::find_drop(&self.table, &selectors, moment)
            .await
            .ok()?
    }

    pub async fn call(&mut self, place: Option<&PodPlace>, call: Call) -> Result<(), Failed> {
        let key = (call, place.is_some());
        self.traced
            .retain(|_, (when, _)| when.elapsed() < TRACE_AGAIN);
        let Err(error) = call.make_from(place, TRIES).await else {
            self.traced.remove(&key);
            return Ok(());
        };
        if !self.traced.contains_key(&key) {
            let again = call.make_from(place, 1);
            let found = nftables::find_drop(&self.table, &call.selectors(place), again).await;
            self.traced
                .insert(key, (Instant::now(), found.unwrap_or_default()));
        }
        let rule = self.traced[&key].1.clone();
        Err(Failed { error, rule })
    }
}
