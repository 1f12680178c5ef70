//! Matching what has been typed in a search box.

use std::collections::BTreeMap;

/// Words, each of which must be found.
pub(super) struct Search(Vec<String>);

impl Search {
    pub fn new(typed: &str) -> Self {
        Self(
            typed
                .split_whitespace()
                .take(16)
                .map(str::to_lowercase)
                .collect(),
        )
    }

    /// `texts` is called only if there is something to look for. A label is found as `key=value`.
    pub fn finds(
        &self,
        labels: Option<&BTreeMap<String, String>>,
        texts: impl FnOnce() -> Vec<String>,
    ) -> bool {
        if self.0.is_empty() {
            return true;
        }
        let mut all = texts();
        all.extend(
            labels
                .into_iter()
                .flatten()
                .map(|(key, value)| format!("{key}={value}")),
        );
        let all = all.join("\n").to_lowercase();
        self.0.iter().all(|word| all.contains(word))
    }
}
