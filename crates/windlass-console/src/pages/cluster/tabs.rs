//! What all tabs of a cluster have above them.

use askama::Template;
use windlass_api::Meta;
use windlass_api::objects::Cluster;

use crate::actions::offers_for;
use crate::html::{Answer, Follow, Html, Page, Section, address, parts};
use crate::pages::heading::Heading;
use crate::visit::{Right, Visitor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Tab {
    Overview,
    Timeline,
    Events,
    Logs,
    Backups,
}

#[derive(Template)]
#[template(path = "cluster/tabs.html")]
struct Tabs {
    heading: Html,
    /// Each with its label, its address, and whether it is the one that is shown.
    tabs: Vec<(String, String, bool)>,
    content: Html,
}

impl Tab {
    fn address(self, cluster: &Cluster) -> String {
        match self {
            Self::Overview => address::of(&cluster.subject()),
            other => address::below(&cluster.subject(), &format!("{other:?}").to_lowercase()),
        }
    }

    /// What takes a call to the hub or the store each time is asked for at a steady pace.
    fn follow(self) -> Follow {
        match self {
            Self::Overview | Self::Backups => Follow::Changes,
            Self::Timeline | Self::Logs => Follow::Every(2),
            Self::Events => Follow::Every(10),
        }
    }

    pub async fn page(self, visitor: &Visitor, cluster: &Cluster, content: Html) -> Answer {
        let subject = cluster.subject();
        let mut heading = Heading::of_object(&subject, None);
        heading.badge = parts::standing(&visitor.explain(&subject).standing());
        heading.offers = offers_for(visitor, &cluster.clone().into()).await?;
        let has_api = cluster.is_initialized() && !cluster.is_deleting();
        if has_api
            && visitor
                .may(&Right::on("get", &subject).part("kubeconfig"))
                .await?
        {
            heading.kubeconfig = Some(address::below(&subject, "kubeconfig"));
        }
        let mut tabs = vec![
            Self::Overview,
            Self::Timeline,
            Self::Events,
            Self::Logs,
            Self::Backups,
        ];
        if !visitor.may(&Right::to_read_logs(&subject)).await? {
            tabs.retain(|tab| *tab != Self::Logs);
        }
        let tab = |tab: Self| (format!("{tab:?}"), tab.address(cluster), tab == self);
        let tabs = Tabs {
            heading: Html::of(heading),
            tabs: tabs.into_iter().map(tab).collect(),
            content,
        };
        let title = format!("{} · {self:?}", cluster.name());
        Ok(Page::new(title, Section::Fleet, tabs).following(self.follow()))
    }
}
