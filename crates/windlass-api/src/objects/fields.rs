//! Defaults and checks that the fields of several kinds share.

use crate::{Fingerprint, Flaw, Name};

pub(super) fn is_certificate(text: &str) -> bool {
    text.contains("-----BEGIN CERTIFICATE-----") && !text.contains("PRIVATE KEY")
}

/// Whether what is limited to `namespaces` may be used by an object in that place.
pub fn is_open_to(namespaces: &[crate::Name], user: &crate::Key) -> bool {
    namespaces.is_empty()
        || user
            .namespace
            .as_ref()
            .is_none_or(|namespace| namespaces.contains(namespace))
}

/// The schema of a copy of what has been checked elsewhere.
pub(super) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// The schema of a list of such copies.
pub(super) fn any_objects(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "array", "items": any_object(generator)})
}

pub(super) fn owner_name_flaw(name: &Name) -> Option<Flaw> {
    (name.as_str().len() > LONGEST_OWNER_NAME || name.as_str().contains('.')).then(|| {
        Flaw::new(
            "metadata.name",
            "cannot be the start of a node's name",
            format!("use at most {LONGEST_OWNER_NAME} characters and no dots"),
        )
    })
}

/// Leaves room for a Machine's suffix within the 63 characters of a Node's host-name label.
pub const LONGEST_OWNER_NAME: usize = 54;

pub(crate) fn yes() -> bool {
    true
}

pub(super) fn one() -> u32 {
    1
}

pub(super) fn five_minutes() -> u32 {
    300
}

/// Whether it is one line of at most `longest` bytes, and not blank.
pub(super) fn is_line(text: &str, longest: usize) -> bool {
    !text.trim().is_empty() && text.len() <= longest && !text.contains(char::is_control)
}

/// What is wrong with the `ca` and the `fingerprint` below `field`.
pub(super) fn trust_flaw(
    field: &str,
    ca: Option<&str>,
    fingerprint: Option<Fingerprint>,
) -> Option<Flaw> {
    let (problem, fix) = match ca? {
        _ if fingerprint.is_some() => ("cannot go with `fingerprint`", "remove one of them"),
        ca if !is_certificate(ca) => (
            "is not a certificate",
            "write `ca: |`, and the certificate in PEM form below it",
        ),
        _ => return None,
    };
    Some(Flaw::new(format!("{field}.ca"), problem, fix))
}
