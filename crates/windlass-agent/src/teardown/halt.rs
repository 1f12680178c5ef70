//! Stopping all that a host runs, in order, before it is switched off.

use std::time::Duration;

use anyhow::Result;
use tokio::io::AsyncReadExt;
use tokio::net::{UnixListener, UnixStream};
use windlass_api::protocol::Component;
use windlass_control_plane::supervisor::Supervisor;
use windlass_linux::socket;

use crate::error::Error;
use crate::host::Folder;
use crate::worker;

/// In the agent's folder. A connection is the order to halt, and its end says that all has stopped.
const SOCKET: &str = "halt.sock";
const PATIENCE: Duration = Duration::from_secs(90);

/// Has the agent that works in `folder` halt its host, and waits for that. With no agent there, it does nothing.
pub async fn halt(folder: &Folder) -> Result<(), Error> {
    if let Ok(stream) = socket::connect(&folder.0, SOCKET) {
        stream.set_nonblocking(true)?;
        let _ = tokio::time::timeout(PATIENCE, UnixStream::from_std(stream)?.read_u8()).await;
    }
    Ok(())
}

/// Returns once someone orders a halt. On a full disk no one can.
pub(crate) async fn until_halt_ordered(folder: &Folder) -> UnixStream {
    let accept = async {
        let listener = socket::listen(&folder.0, SOCKET)?;
        listener.set_nonblocking(true)?;
        anyhow::Ok(UnixListener::from_std(listener)?.accept().await?.0)
    };
    match accept.await {
        Ok(caller) => caller,
        Err(_) => std::future::pending().await,
    }
}

/// Each process goes before what it depends on. Their commands are kept, so the next start is as the last was.
pub(crate) async fn stop_everything(folder: &Folder) -> Result<()> {
    let stops = folder.machines().into_iter().map(async |machine| {
        let mut supervisor = Supervisor::new(folder.machine(machine), |_, _| ());
        if supervisor.knows(Component::Kubelet) {
            worker::stop_pods(&mut supervisor).await?;
        }
        let components = Component::CONTROL_PLANE
            .into_iter()
            .chain(Component::WORKER);
        for component in components.rev() {
            supervisor.pause(component).await?;
        }
        anyhow::Ok(())
    });
    futures::future::try_join_all(stops).await?;
    Ok(())
}
