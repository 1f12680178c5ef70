//! The keys that take the place of a cluster's.

use rustls::pki_types::UnixTime;
use windlass_api::Digest;
use windlass_api::objects::{KeyKind, KeySet};
use windlass_api::protocol::ClusterKeys;

use super::claims::Claims;
use super::digest::sha256;
use super::issue::{bridge, new_authority, new_encryption_key};
use super::key_pair::new_key;
use crate::Result;

/// A pod goes on verifying the API through this many rotations.
const MOST_BRIDGES: usize = 4;

/// The set with the number `set`, which has new keys of these `kinds` and is otherwise `old`.
pub fn next_keys(old: &ClusterKeys, set: KeySet, kinds: &[KeyKind]) -> Result<ClusterKeys> {
    let mut new = old.clone();
    if kinds.contains(&KeyKind::Ca) {
        // OpenSSL looks an authority up by its name, so no two have the same.
        let now = UnixTime::now().as_secs();
        let named = |name| new_authority(&format!("{name}-{}@{now}", set.0));
        new.cluster = named("kubernetes")?;
        new.front_proxy = named("front-proxy")?;
        new.etcd = named("etcd")?;
        new.bridges.clear();
        if Claims::of_pem(&old.cluster.certificate)?.signs_authorities {
            new.bridges.push(bridge(&old.cluster, &new.cluster)?);
            new.bridges
                .extend(old.bridges.iter().take(MOST_BRIDGES - 1).cloned());
        }
    }
    if kinds.contains(&KeyKind::ServiceAccountKey) {
        new.service_account = new_key()?;
    }
    if kinds.contains(&KeyKind::EncryptionKey) {
        new.encryption = new_encryption_key()?;
        new.encryption_set = set;
        new.lineage = Some(lineage(old));
    }
    Ok(new)
}

/// What all the keys of one cluster have in common with each other, and with those of the clusters that were restored from it.
pub fn lineage(keys: &ClusterKeys) -> Digest {
    keys.lineage
        .unwrap_or_else(|| sha256(keys.encryption.0.as_bytes()))
}

#[cfg(test)]
mod tests {
    use rustls::client::WebPkiServerVerifier;
    use rustls::client::danger::ServerCertVerifier;
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;
    use windlass_api::objects::{KeyGeneration, KeyRole};
    use windlass_api::protocol::Keyring;

    use super::*;
    use crate::keys::{Bearer, issue, new_cluster_keys};
    use crate::tls;

    fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
        Vec::from_iter(CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap))
    }

    fn verifies_server(trusted: &str, server: &ClusterKeys) -> bool {
        let own = issue(&server.cluster, &Bearer::server("api.invalid")).unwrap();
        let chain = certificates(&server.chain(&own.certificate));
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(certificates(trusted));
        let verifier =
            WebPkiServerVerifier::builder_with_provider(roots.into(), tls::provider().into());
        let verifier = verifier.build().unwrap();
        let name = "api.invalid".try_into().unwrap();
        let verdict =
            verifier.verify_server_cert(&chain[0], &chain[1..], &name, &[], UnixTime::now());
        verdict.is_ok()
    }

    fn lets_in(trusted: &str, client: &ClusterKeys) -> bool {
        let own = issue(&client.cluster, &Bearer::user("someone")).unwrap();
        let chain = certificates(&client.chain(&own.certificate));
        let verifier = tls::signed_by(trusted).unwrap();
        (verifier.verify_client_cert(&chain[0], &chain[1..], UnixTime::now())).is_ok()
    }

    #[test]
    fn client_of_the_first_authority_verifies_the_third_and_is_not_let_in() {
        let first = new_cluster_keys().unwrap();
        let second = next_keys(&first, KeySet(1), &KeyKind::ALL).unwrap();
        let third = next_keys(&second, KeySet(2), &KeyKind::ALL).unwrap();
        assert!(verifies_server(&first.cluster.certificate, &third));
        assert!(verifies_server(&third.cluster.certificate, &third));
        assert!(!verifies_server(&third.cluster.certificate, &first));
        assert!(!lets_in(&third.cluster.certificate, &first));
        assert!(!lets_in(&third.cluster.certificate, &second));
        assert_eq!(lineage(&third), lineage(&first));
        assert_ne!(lineage(&new_cluster_keys().unwrap()), lineage(&first));
    }

    #[test]
    fn only_what_is_asked_for_is_replaced() {
        let old = new_cluster_keys().unwrap();
        for (index, kind) in KeyKind::ALL.into_iter().enumerate() {
            let new = next_keys(&old, KeySet(1), &[kind]).unwrap();
            let changed = [
                new.cluster != old.cluster
                    && new.etcd != old.etcd
                    && new.front_proxy != old.front_proxy,
                new.service_account != old.service_account,
                new.encryption != old.encryption
                    && new.encryption_prefix() != old.encryption_prefix(),
            ];
            assert_eq!(changed, std::array::from_fn(|it| it == index));
        }
    }

    #[test]
    fn neighbouring_generations_work_together_with_or_without_a_bridge() {
        for is_bridged in [true, false] {
            let old = new_cluster_keys().unwrap();
            let mut new = next_keys(&old, KeySet(1), &KeyKind::ALL).unwrap();
            new.bridges.retain(|_| is_bridged);
            let mut rings = vec![Keyring::from(old.clone())];
            for role in [
                KeyRole::Trusted,
                KeyRole::Signing,
                KeyRole::Serving,
                KeyRole::Alone,
            ] {
                let generation = KeyGeneration {
                    set: KeySet(1),
                    role,
                };
                let old = generation.old_set().map(|_| old.clone().into());
                rings.push(Keyring {
                    generation,
                    new: new.clone(),
                    old,
                });
            }
            for pair in rings.windows(2) {
                for (one, other) in [(&pair[0], &pair[1]), (&pair[1], &pair[0])] {
                    assert!(lets_in(&one.cluster().trusted, other.signer()));
                    assert!(verifies_server(&one.cluster().trusted, other.server()));
                    assert!(
                        one.encryption_config()
                            .contains(&other.signer().encryption.0)
                    );
                }
            }
            // Until the user has agreed, a client that knows only the old authority notices nothing.
            assert!(verifies_server(&old.cluster.certificate, rings[2].server()));
            assert!(lets_in(&rings[2].cluster().trusted, &old));
            for later in &rings[2..] {
                assert!(verifies_server(
                    &rings[2].server_authorities(),
                    later.server()
                ));
            }
            assert!(!lets_in(&rings[4].cluster().trusted, &old));
            assert!(!rings[4].encryption_config().contains(&old.encryption.0));
        }
    }
}
