//! The releases that the binary knows.

use std::sync::LazyLock;

use windlass_api::objects::{Release, ReleaseSpec};

static BUILT_IN: LazyLock<Vec<Release>> = LazyLock::new(|| {
    let specs: Vec<ReleaseSpec> =
        serde_saphyr::from_str(include_str!("catalogue.yaml")).expect("a test reads it");
    specs
        .into_iter()
        .map(|spec| Release::new(&spec.kubernetes.to_string(), spec))
        .collect()
});

/// Every built-in release, oldest first.
pub fn built_in() -> &'static [Release] {
    &BUILT_IN
}

/// The newest built-in release.
pub fn newest() -> &'static Release {
    &BUILT_IN[BUILT_IN.len() - 1]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn built_in_releases_are_whole_and_in_order() {
        assert!(built_in().is_sorted_by_key(|release| release.spec.kubernetes));
        for release in built_in() {
            assert_eq!(release.flaws(), []);
        }
    }
}
