//! The control plane's end of the tunnel.

use std::collections::HashMap;
use std::net::SocketAddrV4;
use std::path::Path;
use std::sync::{Arc, Mutex};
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
use windlass_api::protocol::{Identity, MachineAssignment, TUNNEL_NAME};
use windlass_system::keys::{Bearer, Claims};
use windlass_system::{Task, files, tls};

use super::{CONNECTED, DIAL, PATIENCE, PING, PING_EVERY};

type Line = TlsStream<TcpStream>;

/// The wishes for a line to one node. That node's idle lines take turns to listen.
struct Queue {
    wishes: mpsc::UnboundedSender<oneshot::Sender<Line>>,
    turn: tokio::sync::Mutex<mpsc::UnboundedReceiver<oneshot::Sender<Line>>>,
}

struct Exchange {
    tls: Mutex<tls::Server>,
    assignment: watch::Receiver<MachineAssignment>,
    queues: Mutex<HashMap<Name, Arc<Queue>>>,
}

/// Takes workers' lines at `port`, and the requests of the API server, which runs as `user`, at `socket`.
pub(crate) async fn serve(
    port: SocketAddrV4,
    socket: &Path,
    user: u32,
    authority: &Identity,
    assignment: watch::Receiver<MachineAssignment>,
) -> Result<Task> {
    let tls = Mutex::new(tls::Server::new(
        authority,
        tls::signed_by(&authority.certificate)?,
    ));
    let exchange = Arc::new(Exchange {
        tls,
        assignment,
        queues: Mutex::default(),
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
        // Idle lines end with this task, so that workers dial its successor.
        let mut parked = JoinSet::new();
        loop {
            let exchange = exchange.clone();
            let accepted = tokio::select! {
                worker = workers.accept() => worker.map(|(stream, _)| drop(parked.spawn(exchange.park(stream)))),
                request = api_server.accept() => request.map(|(stream, _)| drop(tokio::spawn(exchange.answer(stream)))),
                Some(_) = parked.join_next() => Ok(()),
            };
            if let Err(error) = accepted {
                tracing::warn!("the tunnel cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }))
}

impl Exchange {
    fn queue(&self, node: &Name) -> Arc<Queue> {
        let mut queues = self
            .queues
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let queue = queues.entry(node.clone()).or_insert_with(|| {
            let (wishes, turn) = mpsc::unbounded_channel();
            Arc::new(Queue {
                wishes,
                turn: turn.into(),
            })
        });
        queue.clone()
    }

    /// Keeps a worker's line until it is wanted or dies. The certificate says whose it is.
    async fn park(self: Arc<Self>, stream: TcpStream) -> Result<()> {
        stream.set_nodelay(true)?;
        let bearer = Bearer::server(TUNNEL_NAME)
            .lasting(self.assignment.borrow().cluster.certificate_life());
        let config = self
            .tls
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .config(&bearer)?;
        let mut line = timeout(PATIENCE, TlsAcceptor::from(config).accept(stream)).await??;
        let certificate = line
            .get_ref()
            .1
            .peer_certificates()
            .and_then(<[_]>::first)
            .context("no certificate")?;
        let node = Claims::of(certificate)?
            .name
            .strip_prefix("system:node:")
            .context("not a node")?
            .parse()?;
        let queue = self.queue(&node);
        loop {
            line.write_u8(PING).await?;
            line.flush().await?;
            tokio::select! {
                Some(wish) = async { queue.turn.lock().await.recv().await } => match wish.send(line) {
                    Ok(()) => return Ok(()),
                    Err(unwanted) => line = unwanted,
                },
                _ = line.read_u8() => return Ok(()),
                () = tokio::time::sleep(PING_EVERY) => {}
            }
        }
    }

    async fn answer(self: Arc<Self>, stream: UnixStream) -> Result<()> {
        let mut stream = BufReader::new(stream);
        let (mut request, mut header) = (String::new(), String::new());
        stream.read_line(&mut request).await?;
        while stream.read_line(&mut header).await? > "\r\n".len() {}
        // The Host header always says 127.0.0.1; the target is in the request line.
        match self
            .connect(request.split(' ').nth(1).unwrap_or_default())
            .await
        {
            Ok(mut line) => {
                stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                copy_bidirectional(&mut stream, &mut line).await?;
            }
            Err(error) => {
                // The API server shows its user the status line and nothing else.
                let reason = format!("{error:#}").replace(char::is_control, " ");
                stream
                    .write_all(
                        format!("HTTP/1.1 502 {reason}\r\nContent-Length: 0\r\n\r\n").as_bytes(),
                    )
                    .await?;
            }
        }
        Ok(())
    }

    async fn connect(&self, target: &str) -> Result<Line> {
        let target: SocketAddrV4 = target
            .parse()
            .with_context(|| format!("{target} is not an IPv4 address and port"))?;
        let nodes = self.nodes_for(target);
        anyhow::ensure!(!nodes.is_empty(), "the cluster has no workers");
        let dial = async {
            // A line can die unnoticed; then the next one is tried.
            loop {
                let lines = nodes.iter().map(|node| {
                    let (wish, line) = oneshot::channel();
                    let _ = self.queue(node).wishes.send(wish);
                    line
                });
                let (line, _) = futures::future::select_ok(lines).await?;
                if let Ok(answer) = ask(line, target).await {
                    return answer;
                }
            }
        };
        timeout(PATIENCE, dial)
            .await
            .unwrap_or_else(|_| bail!("no tunnel to {target} by way of node {}", nodes[0]))
    }

    /// The node that has the target, or else any.
    fn nodes_for(&self, target: SocketAddrV4) -> Vec<Name> {
        let assignment = self.assignment.borrow();
        let workers = || assignment.workers.values();
        match workers()
            .find(|peer| peer.address == *target.ip() || peer.pod_cidr.contains(target.ip()))
        {
            Some(peer) => vec![peer.name.clone()],
            None => workers().take(8).map(|peer| peer.name.clone()).collect(),
        }
    }
}

/// The outer error is the line's own; the inner one is the worker's refusal.
async fn ask(mut line: Line, target: SocketAddrV4) -> std::io::Result<Result<Line>> {
    line.write_all(
        &[
            &[DIAL][..],
            &target.ip().octets(),
            &target.port().to_be_bytes(),
        ]
        .concat(),
    )
    .await?;
    line.flush().await?;
    if line.read_u8().await? == CONNECTED {
        return Ok(Ok(line));
    }
    let mut reason = String::new();
    line.take(200).read_to_string(&mut reason).await?;
    Ok(Err(anyhow::anyhow!(
        "the node cannot connect to {target}: {reason}"
    )))
}
