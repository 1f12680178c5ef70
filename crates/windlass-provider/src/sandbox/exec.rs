//! `sandbox exec`: the init runs a command on the caller's own standard streams, so the caller needs no root.
//!
//! The caller sends its three descriptors with the protocol's version, then the command as a line of JSON, then a
//! byte for each interrupt. The init answers with one byte, the exit status.

use std::ffi::OsString;
use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::process::Command;
use std::sync::Arc;
use std::thread;

use anyhow::{Context, Result, ensure};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{Signal, kill_process_group};
use rustix::stdio;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use windlass_linux::socket;

use super::children::Children;
use super::folder::Sandbox;
use crate::error;

pub(super) const SOCKET: &str = "exec.sock";
const VERSION: u8 = 1;
const SPACE: usize = rustix::cmsg_space!(ScmRights(3));

/// Runs `command` in `sandbox`, and returns its exit status.
pub async fn run(sandbox: &Sandbox, command: &[OsString]) -> error::Result<u8> {
    let mut stream = socket::connect(&sandbox.0, SOCKET).context("the sandbox is not running")?;
    let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut descriptors = SendAncillaryBuffer::new(&mut space);
    descriptors.push(SendAncillaryMessage::ScmRights(&streams));
    let version = [IoSlice::new(&[VERSION])];
    sendmsg(&stream, &version, &mut descriptors, SendFlags::empty())
        .map_err(std::io::Error::from)?;
    writeln!(stream, "{}", serde_json::json!(command))?;

    stream.set_nonblocking(true)?;
    let mut stream = tokio::net::UnixStream::from_std(stream)?;
    loop {
        tokio::select! {
            status = stream.read_u8() => return Ok(status.context("the sandbox stopped while the command ran")?),
            Ok(()) = tokio::signal::ctrl_c() => stream.write_u8(0).await?,
        }
    }
}

pub(super) fn serve(
    listener: &UnixListener,
    children: &Arc<Children>,
    containerd_socket: &'static str,
) {
    for stream in listener.incoming().flatten() {
        let children = children.clone();
        thread::spawn(move || answer(stream, &children, containerd_socket));
    }
}

fn receive_streams(stream: &UnixStream) -> Result<[OwnedFd; 3]> {
    let mut version = [0];
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut descriptors = RecvAncillaryBuffer::new(&mut space);
    let buffers = &mut [IoSliceMut::new(&mut version)];
    recvmsg(stream, buffers, &mut descriptors, RecvFlags::CMSG_CLOEXEC)?;
    ensure!(version == [VERSION], "unknown protocol");
    let Some(RecvAncillaryMessage::ScmRights(streams)) = descriptors.drain().next() else {
        anyhow::bail!("no streams")
    };
    let streams: Vec<_> = streams.collect();
    streams.try_into().ok().context("not three streams")
}

fn answer(mut stream: UnixStream, children: &Children, containerd_socket: &str) -> Result<()> {
    let [stdin, stdout, stderr] = receive_streams(&stream)?;
    let mut requests = BufReader::new(stream.try_clone()?);
    let mut line = String::new();
    requests.read_line(&mut line)?;
    let words: Vec<OsString> = serde_json::from_str(&line)?;
    let (program, arguments) = words.split_first().context("no command")?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(stdin).stdout(stdout);
    command.stderr(stderr.try_clone()?);
    command.envs([
        ("HOME", "/root"),
        ("CONTAINERD_ADDRESS", containerd_socket),
        ("CONTAINERD_NAMESPACE", "k8s.io"),
    ]);
    let (pid, status) = match children.spawn(command) {
        Ok(child) => child,
        Err(error) => {
            let program = program.display();
            writeln!(File::from(stderr), "cannot run {program}: {error}")?;
            return Ok(stream.write_all(&[127])?);
        }
    };
    drop(stderr);
    let (running, has_ended) = std::sync::mpsc::channel::<()>();
    thread::spawn(move || {
        while requests.read_exact(&mut [0]).is_ok() {
            let _ = kill_process_group(pid, Signal::INT);
        }
        // A caller that goes away takes its command along. What a finished command left running stays.
        if has_ended.try_recv().is_err() {
            let _ = kill_process_group(pid, Signal::KILL);
        }
    });
    let status = status.recv()?;
    let _ = running.send(());
    Ok(stream.write_all(&[status])?)
}
