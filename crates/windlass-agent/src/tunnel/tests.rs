//! Both ends of the tunnel, over the loopback.

use std::net::{Ipv4Addr, SocketAddrV4};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, UnixStream};
use tokio::sync::watch;
use windlass_api::MachineId;
use windlass_api::protocol::Peer;
use windlass_pki::keys::{self, Bearer};

use super::*;

async fn listener() -> (TcpListener, SocketAddrV4) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, SocketAddrV4::new(Ipv4Addr::LOCALHOST, port))
}

/// What the API server reads when it asks for a server on node `a`, while only node `dialling` has a tunnel.
async fn answers(dialling: &str, count: usize) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    let socket = dir.path().join("t/tunnel.sock");
    let authority = keys::new_authority("test").unwrap();
    let mut assignment = crate::machine::sample();
    let peer = Peer {
        name: "a".parse().unwrap(),
        address: Ipv4Addr::LOCALHOST,
        pod_cidrs: assignment.cluster.pod_cidrs,
    };
    assignment.workers.insert(MachineId::random(), peer);
    let (server, target) = listener().await;
    tokio::spawn(async move {
        loop {
            let (mut caller, _) = server.accept().await.unwrap();
            caller.write_all(b"hello").await.unwrap();
        }
    });
    // The same port on another loopback address is free for as long as the server holds it on this one.
    let port = SocketAddrV4::new(Ipv4Addr::new(127, 0, 0, 2), target.port());
    let user = rustix::process::getuid().as_raw();
    let (_, assignment) = watch::channel(assignment);
    let replica = serve(
        port,
        &socket,
        user,
        &authority.clone().into(),
        assignment,
        tokio::sync::mpsc::unbounded_channel().0,
    )
    .await;
    let _replica = replica.unwrap();
    let kubelet = keys::issue(&authority, &Bearer::node(&dialling.parse().unwrap())).unwrap();
    let _worker = dial(port, &authority.certificate, &kubelet).unwrap();

    let ask = async |_| {
        let mut stream = UnixStream::connect(&socket).await.unwrap();
        let request = format!("CONNECT {target} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n");
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await.unwrap();
        answer
    };
    futures::future::join_all((0..count).map(ask)).await
}

#[tokio::test]
async fn tunnel_carries_more_connections_than_it_has_idle_ones() {
    assert_eq!(
        answers("a", 12).await,
        vec!["HTTP/1.1 200 OK\r\n\r\nhello"; 12]
    );
}

#[tokio::test]
async fn node_is_never_offered_the_traffic_of_another() {
    let answer = &answers("b", 1).await[0];
    assert!(
        answer.starts_with("HTTP/1.1 502 no tunnel") && answer.contains("node a"),
        "{answer}"
    );
}
