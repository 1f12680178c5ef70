//! Opening a link that is a secret. Every user of a machine can read a command line, so the browser is started with
//! the address of a port instead, which sends on only this user's own connections.

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Result;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::time::timeout;
use windlass_linux::connection::{self, UnixUser};

/// For a browser that has to start first.
const PATIENCE: Duration = Duration::from_secs(30);

/// `BROWSER`, or else the desktop's choice if there is a desktop.
fn opener() -> Option<std::ffi::OsString> {
    let read = |variable| std::env::var_os(variable).filter(|value| !value.is_empty());
    let desktop = || {
        read("DISPLAY")
            .or(read("WAYLAND_DISPLAY"))
            .map(|_| "xdg-open".into())
    };
    read("BROWSER").or_else(desktop)
}

/// Says whether a browser has come for the link.
pub async fn open(link: &str) -> Result<bool> {
    let Some(opener) = opener() else {
        return Ok(false);
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let mut command = Command::new(opener);
    command.arg(format!("http://{}/", listener.local_addr()?));
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // In a group of its own, a browser that this has started outlasts the terminal.
    let Ok(mut child) = command.process_group(0).spawn() else {
        return Ok(false);
    };
    let has_failed = async { !child.wait().await.is_ok_and(|status| status.success()) };
    tokio::select! {
        handed = timeout(PATIENCE, hand_over(&listener, link)) => Ok(handed.is_ok_and(|handed| handed.is_ok())),
        true = has_failed => Ok(false),
    }
}

async fn hand_over(listener: &TcpListener, link: &str) -> Result<()> {
    let own = rustix::process::getuid().as_raw();
    loop {
        let (stream, peer) = listener.accept().await?;
        // Root could read the link anyway, and it is root who passes on the calls of a browser outside a container.
        let is_trusted = connection::owner(peer, listener.local_addr()?)
            .is_some_and(|UnixUser(owner)| owner == own || owner == 0);
        // A browser may open a connection that it never uses.
        if is_trusted
            && let Ok(Ok(())) = timeout(Duration::from_secs(2), redirect(stream, link)).await
        {
            return Ok(());
        }
    }
}

async fn redirect(mut stream: TcpStream, link: &str) -> Result<()> {
    anyhow::ensure!(
        stream.read(&mut [0; 16 << 10]).await? > 0,
        "the browser has hung up"
    );
    let answer = format!(
        "HTTP/1.1 303 See Other\r\nLocation: {link}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"
    );
    Ok(stream.write_all(answer.as_bytes()).await?)
}
