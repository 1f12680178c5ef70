//! What a hub does because others share its store, whether or not it is the active one.

mod copies;
mod fellows;
mod places;
mod routes;

pub(crate) use fellows::Group;
pub(crate) use routes::routes;
