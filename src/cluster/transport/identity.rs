//! The client certificate and its key. Only the server judges that certificate, so it may be of
//! version 1, as MicroK8s's is.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::AuthInfo;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use secrecy::ExposeSecret;

use super::certificate::CertificateFields;
use crate::{model::Failure, system::files};

const FETCH_AGAIN: &str = "get the kubeconfig from the cluster again";

/// `None` if the user signs in another way. No error quotes the key.
pub fn load(user: &AuthInfo, provider: &CryptoProvider) -> Result<Option<CertifiedKey>, Failure> {
    let data = user.client_certificate_data.as_deref();
    let file = user.client_certificate.as_deref();
    let Some(certificate) = read_pem("client-certificate", data, file)? else {
        return Ok(None);
    };

    let data = user
        .client_key_data
        .as_ref()
        .map(ExposeSecret::expose_secret);
    let Some(key) = read_pem("client-key", data, user.client_key.as_deref())? else {
        let message = "the client certificate has no key";
        return Err(Failure::set_up(
            message,
            "set `client-key` or `client-key-data`",
        ));
    };

    pair(&certificate, &key, provider).map(Some)
}

/// A kubeconfig has it in base64 as `<name>-data`, or in the file `<name>`.
pub fn read_pem(
    name: &str,
    data: Option<&str>,
    file: Option<&str>,
) -> Result<Option<Vec<u8>>, Failure> {
    if let Some(data) = data
        && !data.is_empty()
    {
        // Go's decoder passes over line breaks.
        let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
        let pem = decoded
            .map_err(|_| Failure::set_up(format!("`{name}-data` is not base64"), FETCH_AGAIN))?;
        return Ok(Some(pem));
    }

    match file {
        None | Some("") => Ok(None),
        Some(file) => files::read(file).map(Some).map_err(|error| {
            let message = format!("cannot read the `{name}` {file}: {error}");
            Failure::set_up(message, "correct that path in the kubeconfig")
        }),
    }
}

fn pair(
    certificate: &[u8],
    key: &[u8],
    provider: &CryptoProvider,
) -> Result<CertifiedKey, Failure> {
    let malformed = || Failure::set_up("the client certificate is not X.509 in PEM", FETCH_AGAIN);
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(certificate).collect();
    let chain = chain.map_err(|_| malformed())?;
    let own = chain.first().ok_or_else(malformed)?;
    let fields = CertificateFields::parse(own).map_err(|_| malformed())?;

    let key = PrivateKeyDer::from_pem_slice(key).map_err(|_| {
        Failure::set_up(
            "the client key is not a private key in PEM, or is encrypted",
            FETCH_AGAIN,
        )
    })?;
    let key = provider.key_provider.load_private_key(key).map_err(|_| {
        Failure::set_up(
            "the client key is damaged, or of a kind that kubevet cannot sign with",
            "use a token, or a key that is RSA of 2048 to 4096 bits, P-256, P-384 or Ed25519",
        )
    })?;

    if let Some(public_key) = key.public_key()
        && *public_key != fields.public_key
    {
        let message = "the client key does not belong to the client certificate";
        return Err(Failure::set_up(message, FETCH_AGAIN));
    }
    Ok(CertifiedKey::new(chain, key))
}
