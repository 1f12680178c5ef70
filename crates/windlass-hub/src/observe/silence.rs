//! Marks the hosts whose agents have stopped calling.

use std::convert::Infallible;
use std::time::Duration;

use windlass_api::protocol::SILENCE;
use windlass_plan::Contact;

use crate::hub::Hub;

pub(crate) async fn notice_silence(hub: &Hub) -> Infallible {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        hub.state.change_if(|state| {
            let mut is_news = false;
            for (host, agent) in &state.agents {
                if agent.heard.elapsed() > SILENCE {
                    let before = state.world.contacts.insert(*host, Contact::Silent);
                    is_news |= before != Some(Contact::Silent);
                }
            }
            is_news
        });
    }
}
