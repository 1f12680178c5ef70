//! Writing a rule with a list in it.

/// The rule that has these items between `before` and `after`. nft takes no empty list.
pub(super) fn with_list(
    before: &str,
    items: impl IntoIterator<Item = String>,
    after: &str,
) -> Option<String> {
    let items = Vec::from_iter(items).join(", ");
    (!items.is_empty()).then(|| format!("{before} {{ {items} }} {after}").trim_end().into())
}
