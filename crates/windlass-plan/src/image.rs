//! Images: ready when every worker of their cluster has imported them, and deleted with that cluster.

use windlass_api::objects::Image;
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::wait::Wait;
use crate::world::Import;

pub(crate) fn plan(pass: &mut Pass, image: &Image) {
    let view = pass.view;
    if view.is_cluster_ending(image) {
        return pass.discard(image, Reason::OwnerDeleted);
    }
    let mut refused = Vec::new();
    let mut importing = Vec::new();
    let workers = view.workers_of(image.spec.cluster.uid);
    for worker in workers.filter(|worker| !worker.is_deleting() && !image.is_deleting()) {
        let node = worker.subject();
        match view.world.import(worker, image.spec.archive.sha256) {
            Import::Done => {}
            Import::Running => importing.push(format!("{node} is importing it")),
            Import::Held(why) => importing.push(format!("{node}: {why}")),
            Import::Refused(why) => refused.push(format!("{node}: {why}")),
        }
    }
    let wait = Wait::if_any(Code::ImageRefused, refused);
    let wait = wait.or(Wait::if_any(Code::ImageImporting, importing));
    pass.conclude_with(image, wait.map_or(Ok(()), Err));
}
