//! Long lists, a page at a time. What a page costs then does not grow with the fleet.

use askama::Template;

use super::page::Html;

const ROWS: usize = 50;

/// One page of a list.
pub(crate) struct Paged<T> {
    pub rows: Vec<T>,
    /// Links to the pages before and after it, if there are any.
    pub pager: Html,
}

#[derive(Template)]
#[template(path = "parts/pager.html")]
struct Pager {
    first: usize,
    last: usize,
    total: usize,
    previous: Option<String>,
    next: Option<String>,
}

impl<T> Paged<T> {
    /// Pages count from 1, and `address` leads to one. A page past the end, as of a list that has shrunk, is the last.
    pub fn of(all: Vec<T>, page: Option<usize>, address: impl Fn(Option<usize>) -> String) -> Self {
        let total = all.len();
        let pages = total.div_ceil(ROWS).max(1);
        let page = page.unwrap_or(1).clamp(1, pages);
        let skipped = (page - 1) * ROWS;
        let pager = Pager {
            first: skipped + 1,
            last: total.min(skipped + ROWS),
            total,
            previous: (page > 1).then(|| address((page > 2).then_some(page - 1))),
            next: (page < pages).then(|| address(Some(page + 1))),
        };
        Self {
            rows: all.into_iter().skip(skipped).take(ROWS).collect(),
            pager: Html::of(pager),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_on_one_page_and_a_page_past_the_end_is_the_last() {
        let page = |number| {
            Paged::of(Vec::from_iter(0..120), Some(number), |page| {
                format!("to{page:?}")
            })
        };
        assert_eq!(
            [1, 2, 3].map(|number| page(number).rows).concat(),
            Vec::from_iter(0..120)
        );
        assert_eq!(page(usize::MAX).rows, page(3).rows);
        let pager = page(2).pager.to_string();
        assert!(
            ["51–100 of 120", "toNone", "toSome(3)"]
                .iter()
                .all(|part| pager.contains(part)),
            "{pager}"
        );
    }
}
