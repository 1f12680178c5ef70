//! Sets of addresses, as ranges that neither overlap nor touch.

use std::net::IpAddr;

use windlass_api::{AddressRange, HasFamily, number_of};

pub(crate) fn only(address: IpAddr) -> AddressRange {
    AddressRange {
        first: address,
        last: address,
    }
}

/// The fewest ranges that hold the same addresses, in order.
pub(crate) fn merge(ranges: impl IntoIterator<Item = AddressRange>) -> Vec<AddressRange> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_unstable_by_key(|range| range.first);
    ranges.dedup_by(|next, kept| {
        let joins = next.first.family() == kept.last.family()
            && number_of(next.first) <= number_of(kept.last).saturating_add(1);
        if joins {
            kept.last = kept.last.max(next.last);
        }
        joins
    });
    ranges
}

/// What is left of `whole` without `holes`.
pub(crate) fn subtract(whole: AddressRange, holes: Vec<AddressRange>) -> Vec<AddressRange> {
    let at = |number| whole.first.family().address(number);
    let mut left = Vec::new();
    let mut first = whole.first;
    for hole in merge(holes).into_iter().filter(|hole| hole.overlaps(whole)) {
        if hole.first > first {
            left.push(AddressRange {
                first,
                last: at(number_of(hole.first) - 1),
            });
        }
        if hole.last >= whole.last {
            return left;
        }
        first = at(number_of(hole.last) + 1);
    }
    left.push(AddressRange { first, ..whole });
    left
}
