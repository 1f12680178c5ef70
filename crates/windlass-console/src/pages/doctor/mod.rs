//! The doctor: a dump or a pasted log goes in, and findings come out.

mod examination;
mod page;
mod upload;

pub(crate) use page::{examine, show};
pub(crate) use upload::LARGEST_REQUEST;
