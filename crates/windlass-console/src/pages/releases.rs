//! The releases, and how many clusters run each.

use windlass_api::{Kind, Meta};
use windlass_explain::releases::{offered, users};

use super::heading::{Heading, list_page};
use crate::html::parts::{self, text};
use crate::html::{Answer, Html, Section, Table};
use crate::visit::{Right, Visitor};

pub(crate) async fn show(visitor: Visitor) -> Answer {
    visitor
        .require(&Right::to("list", Kind::Release, None))
        .await?;
    let heading = Heading::of(
        Section::Releases,
        "What clusters can run. `windlass release add` adds another.",
    );
    let columns = [
        "Release",
        "Health",
        "Clusters",
        "Kubernetes",
        "etcd",
        "containerd",
        "runc",
        "CoreDNS",
        "Helm",
    ];
    let mut table = Table::new("releases", columns);
    for release in offered(visitor.objects()).into_iter().rev() {
        let subject = release.subject();
        let mut cells = vec![
            parts::link(&subject, release.name()),
            parts::standing(&visitor.explain(&subject).standing()),
            text(users(visitor.objects(), release)),
        ];
        cells.extend(release.spec.parts().map(|(_, version)| text(version)));
        table.add(release.id(), cells);
    }
    let list = table.or(parts::empty(
        "No releases",
        "The hub adds its built-in ones within a moment.",
    ));
    Ok(list_page(Section::Releases, heading, Html::default(), list))
}
