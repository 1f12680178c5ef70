//! A worker's change of release. The hub has drained it for this.

use std::path::Path;

use anyhow::Result;
use windlass_api::objects::ImageRole;
use windlass_api::protocol::Component;
use windlass_system::files;

use super::Node;
use super::commands::RUNTIME_HELPERS;
use crate::machine::Machine;
use crate::supervisor::Supervisor;

/// Stops each process whose command is from another release.
pub(super) async fn stop_outdated(
    machine: &Machine,
    supervisor: &mut Supervisor,
    node: &Node<'_>,
) -> Result<()> {
    let pause = node
        .release
        .artifacts
        .image(ImageRole::Pause)
        .map(|image| format!("\"{}\"", image.name));
    for component in Component::WORKER.into_iter().rev() {
        let Some(command) = supervisor.command(component)? else {
            continue;
        };
        let has_its_settings = component != Component::Containerd
            || (command.environment.get("PATH") == node.runtime_path().as_ref()
                && pause
                    .iter()
                    .all(|pause| command.files.values().any(|file| file.contains(pause))));
        if !has_its_settings || !node.release.is_own(component.as_str(), &command.program) {
            machine.stop(supervisor, component).await?;
        }
    }
    Ok(())
}

pub(super) fn link_runtime(node: &Node) -> Result<()> {
    RUNTIME_HELPERS.iter().try_for_each(|name| {
        let place = node.runtime_links().join(name);
        node.release
            .program(name)
            .map_or_else(|_| files::remove(&place), |program| link(&program, &place))
    })
}

/// Makes `place` a link to `program`. It is never missing, since pods start meanwhile.
pub(super) fn link(program: &Path, place: &Path) -> Result<()> {
    if std::fs::read_link(place).ok().as_deref() != Some(program) {
        let draft = place.with_extension("new");
        place
            .parent()
            .map_or(Ok(()), |folder| files::create_dir(folder, 0o755))?;
        files::remove(&draft)?;
        std::os::unix::fs::symlink(program, &draft)?;
        std::fs::rename(draft, place)?;
    }
    Ok(())
}
