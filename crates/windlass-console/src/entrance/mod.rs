//! Getting in: where the console is, and who has signed in.

mod door;
pub(crate) mod oidc;
pub(crate) mod sessions;
mod settings;

pub use door::Entrance;
pub use sessions::User;
pub(crate) use settings::Certificate;
pub use settings::Settings;
