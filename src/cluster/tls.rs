//! The certificates of the SQL port, and of the cluster's own network.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::BoolishValueParser;
use rcgen::{
    BasicConstraints, Certificate, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use sha2::{Digest, Sha256};
use slipher_common::stored;
use slipher_transport::grpc::ClusterTls;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};

use crate::data_dir::{DataDir, Flags};

/// Whoever sees a cluster's certificate can try secrets against it at leisure.
const MIN_SECRET_BYTES: usize = 20;
/// What comes before an Ed25519 seed in PKCS #8 (RFC 8410).
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(clap::Args)]
pub struct SqlTlsArgs {
    /// The SQL port's certificate chain, in PEM [default: one signed by DATA/tls/ca.crt]
    #[arg(
        long,
        env = "SLIPHER_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    pub tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM
    #[arg(
        long,
        env = "SLIPHER_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    pub tls_key: Option<PathBuf>,
    /// More names and addresses for the generated certificate
    #[arg(
        long,
        env = "SLIPHER_TLS_NAMES",
        value_name = "NAME,...",
        value_delimiter = ',',
        value_parser = parse_name,
        conflicts_with = "tls_cert"
    )]
    pub tls_names: Option<Vec<String>>,
    /// Refuse clients that do not use TLS [default: false]
    #[arg(long, env = "SLIPHER_REQUIRE_TLS", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub require_tls: Option<bool>,
}

#[derive(clap::Args)]
pub struct ClusterTlsArgs {
    /// Encrypt the calls between processes. All must agree [default: false]
    #[arg(long, env = "SLIPHER_CLUSTER_TLS", value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    pub cluster_tls: Option<bool>,
}

fn parse_name(text: &str) -> Result<String> {
    let name = text.trim();
    ServerName::try_from(name.strip_prefix("*.").unwrap_or(name))
        .ok()
        .context("expected a host name in ASCII or an address, with no port")?;
    Ok(name.to_owned())
}

#[expect(
    deprecated,
    reason = "it has no post-quantum key exchange, but S3 and gRPC use it already"
)]
pub fn cryptography() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

/// With the operator's certificate, or else one that is made now for the names that the port has.
pub fn acceptor(data: &DataDir, address: SocketAddr) -> Result<TlsAcceptor> {
    let (chain, key) = match (&data.flags.tls_cert, &data.flags.tls_key) {
        (Some(chain), Some(key)) => read_pair(chain, key)?,
        _ => {
            let (certificate, key) = issue(
                &stored_authority(&data.path.join("tls"))?,
                names_of(&data.flags, address),
            )?;
            (vec![certificate.into()], key.into())
        }
    };
    let config = ServerConfig::builder_with_provider(cryptography())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key);
    let config =
        config.context("--tls-cert must be X.509 version 3, and --tls-key must suit it")?;
    Ok(Arc::new(config).into())
}

fn read_pair(
    chain: &Path,
    key: &Path,
) -> Result<(Vec<CertificateDer<'static>>, PrivateKeyDer<'static>)> {
    let unread = |flag, path: &Path| {
        format!(
            "could not read --{flag} \"{}\" as unencrypted PEM",
            path.display()
        )
    };
    let certificates: Vec<_> = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .with_context(|| unread("tls-cert", chain))?;
    ensure!(
        !certificates.is_empty(),
        "{}: it has no certificate",
        unread("tls-cert", chain)
    );
    Ok((
        certificates,
        PrivateKeyDer::from_pem_file(key).with_context(|| unread("tls-key", key))?,
    ))
}

fn names_of(flags: &Flags, address: SocketAddr) -> Vec<String> {
    let listened = flags
        .listen
        .as_deref()
        .and_then(|listen| Some(listen.rsplit_once(':')?.0.trim_matches(['[', ']'])));
    let mut names = Vec::from_iter(
        ["localhost", "127.0.0.1", "::1"]
            .into_iter()
            .chain(listened)
            .map(str::to_owned),
    );
    names.push(address.ip().to_string());
    names.extend(
        sysinfo::System::host_name()
            .ok()
            .filter(|name| name.is_ascii() && !name.is_empty()),
    );
    names.extend(flags.tls_names.iter().flatten().cloned());
    names.sort();
    names.dedup();
    names
}

/// The authority whose key is in `dir`, made if there is none. Its `ca.crt` is for clients.
fn stored_authority(dir: &Path) -> Result<Issuer<'static, KeyPair>> {
    let (key_path, certificate_path) = (dir.join("ca.key"), dir.join("ca.crt"));
    let certify = |key: &KeyPair| {
        let certificate = authority_params().self_signed(key)?;
        write_whole(&certificate_path, &certificate.pem(), 0o644)
    };
    let key = match std::fs::read_to_string(&key_path) {
        Ok(pem) => KeyPair::from_pem(&pem)
            .with_context(|| format!("\"{}\" is damaged", key_path.display()))?,
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
            let key = KeyPair::generate()?;
            stored::create_dir(dir)?;
            certify(&key)?;
            write_whole(&key_path, &key.serialize_pem(), 0o600)?;
            key
        }
        Err(error) => bail!("could not read \"{}\": {error}", key_path.display()),
    };
    if !certificate_path.exists() {
        certify(&key)?;
    }
    Ok(Issuer::new(authority_params(), key))
}

fn write_whole(path: &Path, text: &str, mode: u32) -> Result<()> {
    let write = || {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
        let mut draft = tempfile::Builder::new()
            .permissions(permissions)
            .tempfile_in(path.parent().unwrap_or(path))?;
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        stored::sync_parent(path)
    };
    write().with_context(|| format!("could not write \"{}\"", path.display()))
}

/// Every process works out the same authority from the secret, so there is no file to hand round.
/// A process that lacks the secret cannot pose as a node, and so is never sent it.
pub fn of_cluster(secret: &str) -> Result<ClusterTls> {
    ensure!(
        secret.len() >= MIN_SECRET_BYTES,
        "--cluster-tls needs a SLIPHER_CLUSTER_SECRET of at least {MIN_SECRET_BYTES} bytes"
    );
    let seed = Sha256::new_with_prefix(ClusterTls::NAME)
        .chain_update(secret)
        .finalize();
    let key = KeyPair::try_from([ED25519_PREFIX, &seed].concat())?;
    let authority = authority_params().self_signed(&key)?.pem();
    let (certificate, key) = issue(
        &Issuer::new(authority_params(), key),
        vec![ClusterTls::NAME.to_owned()],
    )?;
    Ok(ClusterTls {
        authority,
        certificate: certificate.pem(),
        key: key.serialize_pem(),
    })
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "Slipher CA");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn issue(authority: &Issuer<KeyPair>, names: Vec<String>) -> Result<(Certificate, KeyPair)> {
    let mut params = CertificateParams::new(names)?;
    params
        .distinguished_name
        .push(DnType::CommonName, "Slipher");
    params.use_authority_key_identifier_extension = true;
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate()?;
    Ok((params.signed_by(&key, authority)?, key))
}
