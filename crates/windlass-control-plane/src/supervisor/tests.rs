//! The supervisor, with real processes.

use std::io::Write;
use std::path::Path;

use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::time::timeout;

use super::*;

const ETCD: Component = Component::Etcd;

fn sleeper() -> Result<Command> {
    Ok(Command {
        arguments: vec!["600".into()],
        ..Command::new("/bin/sleep")
    })
}

fn supervisor(folder: &Path) -> (Supervisor, UnboundedReceiver<ProcessState>) {
    let (sender, states) = unbounded_channel();
    let listener = move |_, state| {
        let _ = sender.send(state);
    };
    (Supervisor::new(folder.into(), listener), states)
}

async fn next(states: &mut UnboundedReceiver<ProcessState>) -> ProcessState {
    let state = timeout(Duration::from_secs(30), states.recv()).await;
    state.unwrap().unwrap()
}

/// A supervisor in `folder` that keeps what `render` gives at `revision`, and the process that it then has.
async fn started(
    folder: &Path,
    revision: u32,
    render: fn() -> Result<Command>,
) -> (Supervisor, ProcessId) {
    let (mut supervisor, mut states) = supervisor(folder);
    supervisor.ensure(ETCD, revision, render).await.unwrap();
    assert_eq!(next(&mut states).await, ProcessState::Running);
    let process = supervisor.running(ETCD).unwrap().unwrap();
    (supervisor, process)
}

fn edit_record(folder: &Path, edit: impl FnOnce(&mut Record)) {
    let mut record = files::load(&record_path(folder, ETCD)).unwrap().unwrap();
    edit(&mut record);
    files::save(&record_path(folder, ETCD), &record).unwrap();
}

#[tokio::test]
async fn process_is_adopted_whatever_would_be_rendered_now() {
    let dir = tempfile::tempdir().unwrap();
    let (_, before) = started(dir.path(), 1, sleeper).await;
    let (mut successor, after) = started(dir.path(), 1, || Ok(Command::new("/bin/false"))).await;
    assert_eq!(before, after);
    successor.stop(ETCD).await.unwrap();
    assert!(!after.is_running());
}

#[tokio::test]
async fn new_revision_replaces_the_process_only_if_its_command_differs() {
    let dir = tempfile::tempdir().unwrap();
    let (_, before) = started(dir.path(), 1, sleeper).await;
    assert_eq!(started(dir.path(), 2, sleeper).await.1, before);
    let elsewhere = || {
        Ok(Command {
            folder: Some("/usr".into()),
            ..sleeper()?
        })
    };
    let (mut successor, after) = started(dir.path(), 3, elsewhere).await;
    assert!(!before.is_running() && after.is_running());
    successor.stop(ETCD).await.unwrap();
}

#[tokio::test]
async fn adopted_process_that_dies_is_started_again() {
    let dir = tempfile::tempdir().unwrap();
    let (_, before) = started(dir.path(), 1, sleeper).await;
    let (mut successor, mut states) = supervisor(dir.path());
    successor.ensure(ETCD, 1, sleeper).await.unwrap();
    assert_eq!(next(&mut states).await, ProcessState::Running);
    before.stop(GRACE).await.unwrap();
    let state = next(&mut states).await;
    assert!(matches!(state, ProcessState::Failing { .. }));
    assert_eq!(next(&mut states).await, ProcessState::Running);
    assert_ne!(successor.running(ETCD).unwrap().unwrap(), before);
    successor.stop(ETCD).await.unwrap();
}

#[tokio::test]
async fn process_whose_start_was_never_recorded_is_not_started_twice() {
    let dir = tempfile::tempdir().unwrap();
    let (_, before) = started(dir.path(), 1, sleeper).await;
    edit_record(dir.path(), |record| record.process = None);
    // The kernel shows a new program's arguments a moment after `spawn` returns.
    let environment = format!("/proc/{}/environ", before.pid);
    while std::fs::read(&environment).unwrap().is_empty() {}
    let (mut successor, after) = started(dir.path(), 1, sleeper).await;
    assert_eq!(before, after);
    successor.stop(ETCD).await.unwrap();
}

#[tokio::test]
async fn reused_pid_is_neither_adopted_nor_signalled() {
    let dir = tempfile::tempdir().unwrap();
    let other = tempfile::tempdir().unwrap();
    let (mut stranger, bystander) = started(other.path(), 1, sleeper).await;
    let (_, own) = started(dir.path(), 1, sleeper).await;
    own.stop(GRACE).await.unwrap();
    edit_record(dir.path(), |record| {
        record.process = Some(ProcessId {
            started: bystander.started - 1,
            ..bystander
        })
    });
    let (mut successor, after) = started(dir.path(), 1, sleeper).await;
    successor.stop(ETCD).await.unwrap();
    assert!(after.pid != bystander.pid && bystander.is_running());
    stranger.stop(ETCD).await.unwrap();
}

#[tokio::test]
async fn crashing_process_is_reported_with_its_last_words_and_can_be_stopped() {
    let dir = tempfile::tempdir().unwrap();
    let (mut supervisor, mut states) = supervisor(dir.path());
    let crash = Command {
        arguments: vec!["-c".into(), "echo no port; exit 3".into()],
        ..Command::new("/bin/sh")
    };
    supervisor.ensure(ETCD, 1, || Ok(crash)).await.unwrap();
    next(&mut states).await;
    for _ in 0..2 {
        let (log, crash) = (vec!["no port".into()], None);
        let exit = "exited with status 3".into();
        assert_eq!(
            next(&mut states).await,
            ProcessState::Failing { exit, log, crash }
        );
    }
    supervisor.stop(ETCD).await.unwrap();
    assert!(!supervisor.knows(ETCD));
}

#[tokio::test]
async fn database_whose_data_is_gone_is_not_started_empty() {
    let dir = tempfile::tempdir().unwrap();
    let (mut supervisor, mut states) = supervisor(dir.path());
    let guard = Some(DataGuard {
        once: dir.path().into(),
        needs: dir.path().join("member"),
    });
    let command = Command {
        guard,
        ..sleeper().unwrap()
    };
    supervisor.ensure(ETCD, 1, || Ok(command)).await.unwrap();
    let state = next(&mut states).await;
    assert!(matches!(state, ProcessState::Failing { exit, .. } if exit.contains("is gone")));
}

#[test]
fn rotation_keeps_the_writer_going_and_the_last_lines_readable() {
    let dir = tempfile::tempdir().unwrap();
    let log = logs::path(dir.path(), ETCD);
    let mut writer = files::append(&log, files::PRIVATE).unwrap();
    let lines = "before\n".repeat(logs::LARGEST as usize / 6);
    writer.write_all(lines.as_bytes()).unwrap();
    logs::rotate(&log).unwrap();
    writer.write_all(b"after\n").unwrap();
    assert_eq!(files::read(&log).unwrap(), "after\n");
    assert_eq!(logs::tail(&log, 2).unwrap(), ["before", "after"]);
}

#[tokio::test]
async fn preparation_comes_before_a_start_after_a_crash_too() {
    use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
    static PREPARED: AtomicU8 = AtomicU8::new(0);
    let dir = tempfile::tempdir().unwrap();
    let (mut supervisor, mut states) = supervisor(dir.path());
    supervisor.before_each_start(ETCD, || {
        Box::pin(async { _ = PREPARED.fetch_add(1, SeqCst) })
    });
    supervisor
        .ensure(ETCD, 1, || Ok(Command::new("/bin/false")))
        .await
        .unwrap();
    for starts in 1..=2 {
        while next(&mut states).await == ProcessState::Running {}
        assert_eq!(PREPARED.load(SeqCst), starts);
    }
}
