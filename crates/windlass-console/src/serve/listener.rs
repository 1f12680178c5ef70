//! Accepts browsers' connections.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use axum::middleware::AddExtension;
use axum::{Extension, Router};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tower::Layer;
use windlass_linux::connection;

use super::routes;
use crate::backend::Backend;
use crate::entrance::sessions::Caller;
use crate::entrance::{Certificate, Entrance};
use crate::visit::Console;

/// The hub needs its other open files for hosts.
const MOST_CONNECTIONS: usize = 2000;
const HANDSHAKE: Duration = Duration::from_secs(10);

/// Serves the console for as long as it is polled. It fails only as it starts.
pub async fn serve(entrance: Arc<Entrance>, backend: Arc<dyn Backend>) -> Result<Infallible> {
    let console = Arc::new(Console::new(entrance.clone(), backend)?);
    let certificate = entrance.settings.certificate.clone();
    let tls = certificate.map(Renewing::load).transpose()?;
    tracing::info!(url = %entrance.settings.url, "the console is running");
    tokio::select! {
        ended = accept(&entrance, routes::all(console.clone()), tls) => ended,
        never = console.views.renew() => Ok(never),
    }
}

async fn accept(
    entrance: &Entrance,
    router: Router,
    mut tls: Option<Renewing>,
) -> Result<Infallible> {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await?;
        let accepting = entrance
            .listeners
            .iter()
            .map(|listener| Box::pin(listener.accept()));
        let (Ok((stream, _)), ..) = futures::future::select_all(accepting).await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let answering = answer(
            stream,
            entrance.is_on_loopback(),
            tls.as_mut().map(Renewing::acceptor),
            router.clone(),
        );
        tokio::spawn(async move {
            let _ = answering.await;
            drop(place);
        });
    }
}

async fn answer(
    stream: TcpStream,
    is_on_loopback: bool,
    tls: Option<TlsAcceptor>,
    router: Router,
) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut caller = Caller(None);
    if is_on_loopback {
        let (near, far) = (stream.peer_addr()?, stream.local_addr()?);
        caller.0 = tokio::task::spawn_blocking(move || connection::owner(near, far)).await?;
    }
    // Around the router: a layer on it would copy every route for each connection.
    let router = Extension(caller).layer(router);
    match tls {
        Some(tls) => {
            speak(
                tokio::time::timeout(HANDSHAKE, tls.accept(stream)).await??,
                router,
            )
            .await
        }
        None => speak(stream, router).await,
    }
}

async fn speak(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: AddExtension<Router, Caller>,
) -> Result<()> {
    let mut http = hyper::server::conn::http1::Builder::new();
    // The timer turns on hyper's limit for an idle connection.
    http.timer(TokioTimer::new());
    let service = TowerToHyperService::new(router);
    Ok(http.serve_connection(TokioIo::new(stream), service).await?)
}

/// A certificate whose files are read again when they have been replaced.
struct Renewing {
    files: Certificate,
    written: [Option<SystemTime>; 2],
    acceptor: TlsAcceptor,
}

fn written(files: &Certificate) -> [Option<SystemTime>; 2] {
    [&files.chain, &files.key].map(|file| file.metadata().ok()?.modified().ok())
}

impl Renewing {
    fn load(files: Certificate) -> Result<Self> {
        Ok(Self {
            written: written(&files),
            acceptor: Arc::new(files.load()?).into(),
            files,
        })
    }

    /// While only one of the two files is new, the old pair stays in use.
    fn acceptor(&mut self) -> TlsAcceptor {
        let now = written(&self.files);
        if std::mem::replace(&mut self.written, now) != now {
            match self.files.load() {
                Ok(config) => self.acceptor = Arc::new(config).into(),
                Err(error) => tracing::warn!("the console keeps its last certificate: {error:#}"),
            }
        }
        self.acceptor.clone()
    }
}
