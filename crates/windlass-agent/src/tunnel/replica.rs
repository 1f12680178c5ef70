//! The control plane's end of the tunnel.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, SocketAddrV4};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use windlass_api::Name;
use windlass_api::protocol::{Authority, ControlPlaneDuty, MachineAssignment, TUNNEL_NAME};
use windlass_linux::{Task, files};
use windlass_pki::keys::{Bearer, Claims};
use windlass_pki::tls;

use super::protocol::{CONNECTED, DIAL, DIAL_IPV6, PATIENCE, PING, PING_EVERY};
use crate::metrics;

type Connection = TlsStream<TcpStream>;

/// The requests for a connection to one node. That node's idle connections take turns to listen.
struct Queue {
    requests: mpsc::UnboundedSender<oneshot::Sender<Connection>>,
    turn: tokio::sync::Mutex<mpsc::UnboundedReceiver<oneshot::Sender<Connection>>>,
}

struct Tunnels {
    tls: Mutex<tls::Server>,
    assignment: watch::Receiver<MachineAssignment>,
    queues: Mutex<HashMap<Name, Arc<Queue>>>,
    /// Takes the connections that are for this agent's own metrics.
    metrics: mpsc::UnboundedSender<UnixStream>,
}

/// Takes workers' connections at `port`, and the requests of the API server, which runs as `user`, at `socket`.
pub(crate) async fn serve(
    port: SocketAddrV4,
    socket: &Path,
    user: u32,
    authority: &Authority,
    assignment: watch::Receiver<MachineAssignment>,
    metrics: mpsc::UnboundedSender<UnixStream>,
) -> Result<Task> {
    let verifier = tls::signed_by(&authority.trusted)?;
    let tunnels = Arc::new(Tunnels {
        tls: Mutex::new(tls::Server::new(&authority.signer, verifier)),
        assignment,
        queues: Mutex::default(),
        metrics,
    });
    let workers = TcpListener::bind(port)
        .await
        .with_context(|| format!("cannot listen for tunnels at {port}"))?;
    let folder = socket
        .parent()
        .context("the tunnel's socket has no folder")?;
    files::create_dir(folder, 0o700)?;
    std::os::unix::fs::chown(folder, Some(user), None)?;
    files::remove(socket)?;
    let api_server = UnixListener::bind(socket)?;
    files::inherit_owner(socket)?;
    Ok(Task::spawn(async move {
        // Idle connections end with this task, so that workers dial its successor.
        let mut parked = JoinSet::new();
        loop {
            let tunnels = tunnels.clone();
            let accepted = tokio::select! {
                worker = workers.accept() => worker.map(|(stream, _)| { parked.spawn(tunnels.park(stream)); }),
                request = api_server.accept() => request.map(|(stream, _)| { tokio::spawn(tunnels.answer(stream)); }),
                Some(_) = parked.join_next() => Ok(()),
            };
            if let Err(error) = accepted {
                tracing::warn!("the tunnel cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tunnels {
    fn queue(&self, node: &Name) -> Arc<Queue> {
        let mut queues = lock(&self.queues);
        let queue = queues.entry(node.clone()).or_insert_with(|| {
            let (requests, turn) = mpsc::unbounded_channel();
            let turn = turn.into();
            Arc::new(Queue { requests, turn })
        });
        queue.clone()
    }

    /// Keeps a worker's connection until it is wanted or dies. The certificate says whose it is.
    async fn park(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let life = self.assignment.borrow().cluster.certificate_life();
        let config = lock(&self.tls).config(&Bearer::server(TUNNEL_NAME).lasting(life))?;
        let mut connection = timeout(PATIENCE, TlsAcceptor::from(config).accept(stream)).await??;
        let chain = connection.get_ref().1.peer_certificates();
        let user = Claims::of(chain.and_then(<[_]>::first).context("no certificate")?)?.name;
        let node = user.strip_prefix("system:node:").context("not a node")?;
        let queue = self.queue(&node.parse()?);
        loop {
            connection.write_u8(PING).await?;
            connection.flush().await?;
            tokio::select! {
                Some(request) = async { queue.turn.lock().await.recv().await } => match request.send(connection) {
                    Ok(()) => return Ok(()),
                    Err(unwanted) => connection = unwanted,
                },
                _ = connection.read_u8() => return Ok(()),
                () = tokio::time::sleep(PING_EVERY) => {}
            }
        }
    }

    async fn answer(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let mut stream = BufReader::new(stream);
        let mut request = String::new();
        let mut header = String::new();
        stream.read_line(&mut request).await?;
        while stream.read_line(&mut header).await? > "\r\n".len() {}
        // The Host header always says 127.0.0.1; the target is in the request line.
        let target = request.split(' ').nth(1).unwrap_or_default();
        if target.parse() == Ok(metrics::ENDPOINT) {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            return Ok(self.metrics.send(stream.into_inner())?);
        }
        match self.connect(target).await {
            Ok(mut connection) => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                copy_bidirectional(&mut stream, &mut connection).await?;
            }
            Err(error) => {
                // The API server shows its user the status line and nothing else.
                let reason = format!("{error:#}").replace(char::is_control, " ");
                let response = format!("HTTP/1.1 502 {reason}\r\nContent-Length: 0\r\n\r\n");
                stream.write_all(response.as_bytes()).await?;
            }
        }
        Ok(())
    }

    async fn connect(&self, target: &str) -> Result<Connection> {
        let target: SocketAddr = target
            .parse()
            .with_context(|| format!("{target} is not an address and port"))?;
        let nodes = self.nodes_for(target);
        anyhow::ensure!(!nodes.is_empty(), "the cluster has no workers");
        let dial = async {
            // A connection can die unnoticed; then the next one is tried.
            loop {
                let connections = nodes.iter().map(|node| {
                    let (request, connection) = oneshot::channel();
                    let _ = self.queue(node).requests.send(request);
                    connection
                });
                let (connection, _) = futures::future::select_ok(connections).await?;
                if let Ok(answer) = ask(connection, target).await {
                    return answer;
                }
            }
        };
        timeout(PATIENCE, dial)
            .await
            .unwrap_or_else(|_| bail!("no tunnel to {target} by way of node {}", nodes[0]))
    }

    /// The node that has the target, or else any.
    fn nodes_for(&self, target: SocketAddr) -> Vec<Name> {
        let assignment = self.assignment.borrow();
        let workers = || assignment.workers.values();
        let ip = target.ip();
        // In an adopted cluster, Windlass has not given the nodes their ranges.
        let is_ours = |duty: &ControlPlaneDuty| {
            duty.old_nodes.is_empty() && !duty.api_server.allocates_pod_ranges()
        };
        let knows_ranges = assignment.replica_duty().is_some_and(is_ours);
        match workers()
            .find(|peer| peer.address == ip || (knows_ranges && peer.pod_cidrs.contains(ip)))
        {
            Some(peer) => vec![peer.name.clone()],
            None => workers().take(8).map(|peer| peer.name.clone()).collect(),
        }
    }
}

/// The outer error is the connection's own; the inner one is the worker's refusal.
async fn ask(
    mut connection: Connection,
    target: SocketAddr,
) -> std::io::Result<Result<Connection>> {
    let mut order = match target.ip() {
        IpAddr::V4(address) => [&[DIAL], &address.octets()[..]].concat(),
        IpAddr::V6(address) => [&[DIAL_IPV6], &address.octets()[..]].concat(),
    };
    order.extend(target.port().to_be_bytes());
    connection.write_all(&order).await?;
    connection.flush().await?;
    if connection.read_u8().await? == CONNECTED {
        return Ok(Ok(connection));
    }
    let mut reason = String::new();
    connection.take(200).read_to_string(&mut reason).await?;
    let refusal = anyhow::anyhow!("the node cannot connect to {target}: {reason}");
    Ok(Err(refusal))
}
