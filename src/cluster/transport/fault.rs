//! Tells a fault of the set-up, which no waiting mends, from an outage.

use std::{error::Error, io};

use rustls::{AlertDescription, CertificateError, InvalidMessage};

use super::Proxy;
use crate::model::Failure;

type AnyError = dyn Error + 'static;

/// How hyper-util's messages end when a proxy refuses the login. It does not export their types.
const PROXY_LOGIN_REFUSED: [&str; 4] = [
    "proxy authorization required",
    "credentials not accepted",
    "server does not support user/pass authentication",
    "server implements authentication incorrectly",
];

/// What a server sends when it does not take the client's certificate.
const CLIENT_REFUSED: [AlertDescription; 7] = [
    AlertDescription::BadCertificate,
    AlertDescription::UnsupportedCertificate,
    AlertDescription::CertificateRevoked,
    AlertDescription::CertificateUnknown,
    AlertDescription::CertificateRequired,
    AlertDescription::UnknownCA,
    AlertDescription::AccessDenied,
];

/// What a server sends when the two have no way to talk.
const NOTHING_IN_COMMON: [AlertDescription; 4] = [
    AlertDescription::HandshakeFailure,
    AlertDescription::ProtocolVersion,
    AlertDescription::InsufficientSecurity,
    AlertDescription::UnrecognisedName,
];

/// Why a request got no answer.
pub fn failure_of(error: &AnyError, proxy: Option<&Proxy>) -> Failure {
    let cause = root_cause(error);
    let words = cause.to_string();

    if let Some(failure) = cause.downcast_ref().and_then(failure_of_tls) {
        return failure;
    }
    if let Some(failure) = failure_of_alert(&words) {
        return failure;
    }

    let Some(proxy) = proxy else {
        return Failure::Unreachable(words);
    };
    if PROXY_LOGIN_REFUSED.iter().any(|end| words.ends_with(end)) {
        return Failure::set_up(
            format!("{proxy} wants a login, and got none that it accepts"),
            "put USER:PASSWORD@ before its host, or list the cluster in NO_PROXY",
        );
    }
    Failure::Unreachable(format!("{words}, through {proxy}"))
}

fn root_cause(mut error: &AnyError) -> &AnyError {
    loop {
        // The `source` of an I/O error skips the error that it wraps.
        let wrapped = error.downcast_ref().and_then(io::Error::get_ref);
        if let Some(wrapped) = wrapped {
            error = wrapped;
        } else if let Some(source) = error.source() {
            error = source;
        } else {
            return error;
        }
    }
}

fn failure_of_tls(error: &rustls::Error) -> Option<Failure> {
    match error {
        rustls::Error::InvalidCertificate(why) => Some(untrusted(why)),
        rustls::Error::PeerIncompatible(_) => Some(incompatible(&error.to_string())),
        rustls::Error::InvalidMessage(InvalidMessage::InvalidContentType) => Some(Failure::set_up(
            "the server does not speak TLS",
            "check the scheme and the port of `server` in the kubeconfig, and of any proxy",
        )),
        _ => None,
    }
}

/// An alert that comes after the handshake has passed through HTTP/2, which keeps only its words.
fn failure_of_alert(words: &str) -> Option<Failure> {
    let is_it = |alert| rustls::Error::AlertReceived(alert).to_string() == words;

    if is_it(AlertDescription::CertificateExpired) {
        return Some(Failure::Credentials(
            "the client certificate has expired".into(),
        ));
    }
    if CLIENT_REFUSED.into_iter().any(is_it) {
        return Some(Failure::set_up(
            format!("the server wants a client certificate, and got none that it trusts ({words})"),
            "give the kubeconfig's user one that this cluster has issued",
        ));
    }
    if NOTHING_IN_COMMON.into_iter().any(is_it) {
        return Some(incompatible(words));
    }
    None
}

fn incompatible(words: &str) -> Failure {
    Failure::set_up(
        format!("the server and kubevet agree on no way to set up TLS ({words})"),
        "it must offer TLS 1.2 or 1.3 with ECDHE and a key that is RSA, P-256, P-384 or Ed25519; \
         it may also want a client certificate, or another `tls-server-name`",
    )
}

fn untrusted(why: &CertificateError) -> Failure {
    match why {
        CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. } => {
            Failure::set_up(
                format!("the server's certificate is for another name: {why}"),
                "set `server` or `tls-server-name` in the kubeconfig to a name that it has",
            )
        }
        CertificateError::Expired | CertificateError::ExpiredContext { .. } => Failure::set_up(
            "the server's certificate has expired",
            "renew it, or correct this machine's clock",
        ),
        CertificateError::NotValidYet | CertificateError::NotValidYetContext { .. } => {
            Failure::set_up(
                "the server's certificate is not valid yet",
                "correct this machine's clock, or the server's",
            )
        }
        CertificateError::InvalidPurpose | CertificateError::InvalidPurposeContext { .. } => {
            Failure::set_up(
                "the server's certificate is not meant for a server",
                "issue it with the extended key usage serverAuth",
            )
        }
        CertificateError::UnknownIssuer | CertificateError::BadSignature => Failure::set_up(
            "the server's certificate is not signed by an authority that the kubeconfig trusts, \
             or the server lacks its key",
            "get the kubeconfig from the cluster again, or correct its `certificate-authority`",
        ),
        _ => Failure::set_up(
            format!("the server's certificate cannot be verified: {why}"),
            "name it or its issuer as `certificate-authority`; it must be X.509 v3, with a key \
             that is RSA of 2048 bits or more, P-256, P-384 or Ed25519, \
             and be no CA unless it is the one named",
        ),
    }
}
