//! A worker's change of release. The hub has drained it for this.

use std::path::Path;

use anyhow::Result;
use windlass_api::objects::ImageRole;
use windlass_api::protocol::Component;
use windlass_control_plane::supervisor::{Command, Supervisor};
use windlass_linux::files;

use super::commands::{Node, RUNTIME_HELPERS};
use crate::machine::Machine;

/// Stops each process whose command is from another release.
pub(super) async fn stop_outdated(
    machine: &Machine,
    supervisor: &mut Supervisor,
    node: &Node<'_>,
) -> Result<()> {
    for component in Component::WORKER.into_iter().rev() {
        let Some(command) = supervisor.command(component)? else {
            continue;
        };
        let has_its_settings = component != Component::Containerd || suits_release(&command, node);
        if !has_its_settings || !node.release.is_own(component.as_str(), &command.program) {
            machine.stop(supervisor, component).await?;
        }
    }
    Ok(())
}

/// Whether containerd's command names the release's helpers and its pause image.
fn suits_release(containerd: &Command, node: &Node) -> bool {
    let pause = node.release.artifacts.image(ImageRole::Pause);
    let has_pause = pause.is_none_or(|image| {
        let quoted = format!("\"{}\"", image.name);
        containerd.files.values().any(|file| file.contains(&quoted))
    });
    has_pause && containerd.environment.get("PATH") == node.runtime_path().as_ref()
}

pub(super) fn link_runtime(node: &Node) -> Result<()> {
    for name in RUNTIME_HELPERS {
        let place = node.runtime_links().join(name);
        match node.release.program(name) {
            Ok(program) => link(&program, &place)?,
            Err(_) => files::remove(&place)?,
        }
    }
    Ok(())
}

/// Makes `place` a link to `program`. It is never missing, since pods start meanwhile.
pub(super) fn link(program: &Path, place: &Path) -> Result<()> {
    if std::fs::read_link(place).ok().as_deref() != Some(program) {
        let draft = place.with_extension("new");
        if let Some(folder) = place.parent() {
            files::create_dir(folder, 0o755)?;
        }
        files::remove(&draft)?;
        std::os::unix::fs::symlink(program, &draft)?;
        std::fs::rename(draft, place)?;
    }
    Ok(())
}
