//! Reaches a server, with TLS as libpq's `sslmode` and `sslrootcert` ask for it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::danger::{
    HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier,
};
use tokio_rustls::rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use tokio_rustls::rustls::crypto::{self, WebPkiSupportedAlgorithms};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use tokio_rustls::rustls::server::ParsedCertificate;
use tokio_rustls::rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_util::either::Either;

use super::target::Target;
use crate::cluster::cryptography;

const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];

pub type Socket = Either<TcpStream, Box<TlsStream<TcpStream>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum SslMode {
    Disable,
    #[value(alias = "allow")]
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

#[derive(Clone)]
pub struct Ssl {
    pub mode: SslMode,
    /// With none, the system's authorities.
    pub root: Option<PathBuf>,
}

pub async fn dial(target: &Target) -> Result<Socket> {
    in_time(target, connect(target))
        .await?
        .with_context(|| failure(target))
}

/// Fails once `attempt` has taken the target's `connect_timeout`.
pub async fn in_time<T>(target: &Target, attempt: impl Future<Output = T>) -> Result<T> {
    let limit = target.config.get_connect_timeout().copied();
    let outcome = tokio::time::timeout(limit.unwrap_or(Duration::MAX), attempt).await;
    outcome.with_context(|| failure(target))
}

fn failure(target: &Target) -> String {
    format!("could not connect to {}:{}", target.host, target.port)
}

async fn connect(
    Target {
        host, port, ssl, ..
    }: &Target,
) -> Result<Socket> {
    let mut stream = TcpStream::connect((host.as_str(), *port)).await?;
    stream.set_nodelay(true)?;
    if ssl.mode == SslMode::Disable {
        return Ok(Either::Left(stream));
    }
    stream.write_all(&TLS_REQUEST).await?;
    match stream.read_u8().await? {
        b'S' => {}
        b'N' if ssl.mode == SslMode::Prefer => return Ok(Either::Left(stream)),
        _ => bail!("the server does not offer TLS"),
    }
    let config = ClientConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Checks::of(ssl)?));
    let connector = TlsConnector::from(Arc::new(config.with_no_client_auth()));
    Ok(Either::Right(Box::new(
        connector.connect(host.clone().try_into()?, stream).await?,
    )))
}

/// rustls checks all or nothing, and libpq's modes have steps between.
#[derive(Debug)]
struct Checks {
    authorities: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Checks {
    fn of(ssl: &Ssl) -> Result<Self> {
        let authorities = match &ssl.root {
            Some(path) => Some(
                CertificateDer::pem_file_iter(path)
                    .and_then(Iterator::collect)
                    .with_context(|| {
                        format!("could not read sslrootcert \"{}\"", path.display())
                    })?,
            ),
            None => (ssl.mode >= SslMode::VerifyCa)
                .then(|| rustls_native_certs::load_native_certs().certs),
        };
        Ok(Self {
            authorities,
            checks_name: ssl.mode == SslMode::VerifyFull,
            algorithms: cryptography().signature_verification_algorithms,
        })
    }
}

impl ServerCertVerifier for Checks {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(authorities) = &self.authorities {
            let parsed = ParsedCertificate::try_from(certificate)?;
            let mut store = RootCertStore::empty();
            store.add_parsable_certificates(authorities.iter().cloned());
            let algorithms = self.algorithms.all;
            match verify_server_cert_signed_by_trust_anchor(&parsed, &store, chain, now, algorithms)
            {
                // OpenSSL marks a self-signed certificate as an authority's, which rustls refuses
                // from a server once it has checked the dates.
                Err(Error::InvalidCertificate(CertificateError::Other(_)))
                    if authorities.contains(certificate) => {}
                outcome => outcome?,
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
