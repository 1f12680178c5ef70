//! The settings and credentials with which a bucket is reached.

use std::time::Duration;

use object_store::aws::{AmazonS3Builder, Checksum};
use object_store::{Certificate, ClientOptions, RetryConfig};
use windlass_api::ServerAddress;

use crate::{Error, Result};

/// The way into a bucket. The machine's own role in a cloud is never asked for.
pub struct Access(pub(crate) AmazonS3Builder);

impl Access {
    /// All that it is made from.
    pub const VARIABLES: [&str; 7] = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "AWS_REGION",
        "AWS_DEFAULT_REGION",
        "AWS_ENDPOINT_URL",
        Self::AUTHORITY_VARIABLE,
    ];
    /// Names a file with the authority of the server's certificate.
    pub const AUTHORITY_VARIABLE: &str = "AWS_CA_BUNDLE";

    /// From AWS's usual variables, which `variable` looks up. `authority` is trusted beside the machine's own.
    pub fn from(
        variable: impl Fn(&str) -> Option<String>,
        authority: Option<&[u8]>,
    ) -> Result<Self> {
        let mut client = ClientOptions::new()
            .with_allow_http(true)
            .with_timeout(Duration::from_secs(1800));
        if let Some(pem) = authority {
            let certificates = Certificate::from_pem_bundle(pem).unwrap_or_default();
            if certificates.is_empty() {
                return Err(Error::Setting(
                    "its certificate authority",
                    "is not in PEM form",
                ));
            }
            for certificate in certificates {
                client = client.with_root_certificate(certificate);
            }
        }
        let region = variable("AWS_REGION")
            .or_else(|| variable("AWS_DEFAULT_REGION"))
            .unwrap_or("us-east-1".into());
        let needed = |name| variable(name).ok_or(Error::Setting(name, "is not set"));
        let retry = RetryConfig {
            max_retries: 3,
            retry_timeout: Duration::from_secs(30),
            ..Default::default()
        };
        let mut builder = AmazonS3Builder::new()
            .with_client_options(client)
            // A bucket with Object Lock takes no upload without a checksum, and not every store can delete in bulk.
            .with_checksum_algorithm(Checksum::SHA256)
            .with_disable_bulk_delete(true)
            .with_retry(retry)
            .with_access_key_id(needed("AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(needed("AWS_SECRET_ACCESS_KEY")?)
            .with_region(&region);
        // The client panics on what it cannot put in a URL or a header.
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"] {
            let value = variable(name).unwrap_or_default();
            if !value.chars().all(|c| c.is_ascii_graphic()) {
                return Err(Error::Setting(
                    name,
                    "holds a space, or a character that is not ASCII",
                ));
            }
        }
        if !region
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-')
        {
            return Err(Error::Setting("AWS_REGION", "is not the name of a region"));
        }
        if let Some(endpoint) = variable("AWS_ENDPOINT_URL") {
            if !is_url_of_a_server(&endpoint) {
                let problem = "is not a URL such as https://s3.example.org:9000";
                return Err(Error::Setting("AWS_ENDPOINT_URL", problem));
            }
            builder = builder.with_endpoint(endpoint.trim_end_matches('/'));
        }
        if let Some(token) = variable("AWS_SESSION_TOKEN") {
            builder = builder.with_token(token);
        }
        Ok(Self(builder))
    }
}

fn is_url_of_a_server(text: &str) -> bool {
    let Some(("http" | "https", server)) = text.split_once("://") else {
        return false;
    };
    let server = server.trim_end_matches('/');
    server.parse::<ServerAddress>().is_ok() && url::Url::parse(text).is_ok()
}
