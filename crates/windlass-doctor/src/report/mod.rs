//! What the doctor has found, root causes first, as text or as Markdown.

mod order;
mod print;
mod result;
mod sheet;

pub use result::{Report, Tally};
pub use sheet::{Entry, Sheet};
