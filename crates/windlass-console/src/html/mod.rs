//! What pages are made of. Only a template makes [`Html`], and a template escapes all else.

pub(crate) mod address;
mod failure;
mod page;
mod paging;
pub(crate) mod parts;
mod table;

pub(crate) use failure::{Answer, Failure};
pub(crate) use page::{Follow, Html, Page, Section};
pub(crate) use paging::Paged;
pub(crate) use table::{Column, Table};
