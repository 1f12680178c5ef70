//! One request of a user who has signed in: what they may do, and what they see.

mod console;
mod rights;
mod target;
mod view;
mod visitor;

pub(crate) use console::Console;
pub(crate) use rights::Right;
pub(crate) use target::Target;
pub(crate) use visitor::Visitor;
