//! What can go wrong with a key or a certificate.

use x509_cert::der;

/// A result with this crate's error.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong with a key or a certificate.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No key, nonce or signature can be made.
    #[error("the kernel gives no random numbers")]
    NoRandomness,
    /// A certificate has no common name.
    #[error("the certificate names no one")]
    Nameless,
    /// A private key is damaged, or of another type.
    #[error("the key is damaged, or is neither ECDSA of 256 or 384 bits nor RSA of 2048 to 4096")]
    Key,
    /// Text holds no key that signs releases.
    #[error("it holds no Ed25519 key in PEM form; `windlass keygen --signing FILE` makes one")]
    SigningKey,
    /// Something cannot be sealed.
    #[error("it is too large to encrypt")]
    TooLarge,
    /// Sealed text has lost its end.
    #[error("it is cut short")]
    CutShort,
    /// Sealed text does not open.
    #[error("it was sealed with another key, or has been altered")]
    WrongSeal,
    /// Sealed text is not in Base64.
    #[error(transparent)]
    Base64(#[from] base64::DecodeError),
    /// Text is not in PEM form.
    #[error(transparent)]
    Pem(#[from] rustls::pki_types::pem::Error),
    /// A certificate or a public key is malformed.
    #[error(transparent)]
    Der(#[from] der::Error),
    /// A certificate cannot be put together.
    #[error(transparent)]
    Certificate(#[from] x509_cert::builder::Error),
    /// TLS cannot use a key or a certificate.
    #[error(transparent)]
    Tls(#[from] rustls::Error),
    /// TLS cannot check clients against an authority.
    #[error(transparent)]
    Verifier(#[from] rustls::server::VerifierBuilderError),
}
