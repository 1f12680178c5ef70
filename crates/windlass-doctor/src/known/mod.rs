//! Known issues. Each is a file of data, which is checked against its own samples when it is
//! loaded.

mod catalogue;
mod findings;
mod load;
mod scanner;
mod time;

pub use catalogue::Catalogue;
pub(crate) use findings::add_findings;
pub(crate) use scanner::{LogMatch, Scanner};
pub(crate) use time::time_in;
