//! Going through the Secrets in an etcd, as they are stored.

use windlass_api::protocol::{ClusterKeys, Keyring};
use windlass_pki::keys::encrypt_again;

use super::session::Session;
use crate::error::Result;

const FOLDER: &str = "/registry/secrets/";
/// The first key after all those in that folder.
const END: &str = "/registry/secrets0";
/// A Secret may have 1 MiB.
const PAGE: usize = 50;

impl Session {
    /// The page of Secrets after the one with this key, or the first.
    async fn secrets_after(&self, last: Option<&str>) -> Result<Vec<(String, Vec<u8>)>> {
        let from = last.map_or(FOLDER.into(), |last| format!("{last}\0"));
        self.range(&from, END, PAGE).await
    }

    /// Each Secret that the key of `keys` has not encrypted, as `NAMESPACE/NAME`.
    pub async fn secrets_not_under(&self, keys: &ClusterKeys) -> Result<Vec<String>> {
        let prefix = keys.encryption_prefix();
        let mut found = Vec::new();
        let mut page = self.secrets_after(None).await?;
        while let Some((last, _)) = page.last() {
            for (key, value) in &page {
                if !value.starts_with(prefix.as_bytes()) {
                    found.extend(key.strip_prefix(FOLDER).map(String::from));
                }
            }
            page = self.secrets_after(Some(last)).await?;
        }
        Ok(found)
    }

    /// Puts every Secret under the key of `to`. No API server may be using this etcd.
    pub(crate) async fn move_secrets(&self, from: &Keyring, to: &ClusterKeys) -> Result<()> {
        let mut page = self.secrets_after(None).await?;
        while let Some((last, _)) = page.last() {
            for (key, value) in &page {
                if let Some(again) = encrypt_again(value, from, to)? {
                    self.write(key, Some(again)).await?;
                }
            }
            page = self.secrets_after(Some(last)).await?;
        }
        Ok(())
    }
}
