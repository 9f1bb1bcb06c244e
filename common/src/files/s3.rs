//! Objects in S3, reached with the statement's keys, with none, or if the operator allows, with the process's.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::buffered::BufWriter;
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    ClientOptions, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig,
    StaticCredentialProvider,
};
use serde::{Deserialize, Serialize};

use super::{Encryption, InputFile, Place, changed};
use crate::load::{Credentials, S3Access};
use crate::{Result, SqlError, SqlState};

/// With the library's backoff, a wrong endpoint fails in a few seconds.
const RETRIES: usize = 5;
/// Lets a whole block or Parquet column chunk cross a slow link.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
/// Each takes the library's 10 MB.
const PARTS_IN_FLIGHT: usize = 2;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Object {
    /// The leader's `AWS_ENDPOINT_URL`, so that slices read what the leader listed.
    endpoint: Option<String>,
    bucket: String,
    key: String,
    /// Every read insists on it, so that a load never mixes two versions.
    e_tag: Option<String>,
}

pub(super) fn endpoint() -> Option<String> {
    (std::env::var("AWS_ENDPOINT_URL").ok()).filter(|endpoint| !endpoint.is_empty())
}

/// The bucket and the key prefix of an `s3://` location, or `None` for a local path.
pub(super) fn split_url(location: &str) -> Result<Option<(&str, &str)>> {
    let Some((scheme, rest)) = location.split_once("://") else {
        return Ok(None);
    };
    if !scheme.eq_ignore_ascii_case("s3") {
        return Err(SqlError::unsupported(format_args!(
            "a location in {scheme}://"
        )));
    }
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    check_name("bucket", bucket, b"-_.")?;
    Ok(Some((bucket, prefix)))
}

/// Buckets and regions become part of a URL, and must not be able to redirect it.
fn check_name(kind: &str, name: &str, punctuation: &[u8]) -> Result<()> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || punctuation.contains(&byte);
    if name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.bytes().all(allowed) {
        return Ok(());
    }
    let message = match name.contains([':', '@']) {
        // It may hold a secret, and errors are kept in the history.
        true => format!("invalid S3 {kind} name: it can have no user, password or port"),
        false => format!("invalid S3 {kind} name \"{name}\""),
    };
    Err(SqlError::new(SqlState::InvalidParameterValue, message))
}

/// A client that signs with `credentials`.
fn builder(credentials: &Credentials) -> Result<AmazonS3Builder> {
    // Without a provider, even for unsigned requests, the builder picks instance metadata.
    let signing = |key_id: &str, secret_key: &str, token| {
        let (key_id, secret_key) = (key_id.to_owned(), secret_key.to_owned());
        let provider = StaticCredentialProvider::new(AwsCredential {
            key_id,
            secret_key,
            token,
        });
        AmazonS3Builder::new().with_credentials(Arc::new(provider))
    };
    match credentials {
        Credentials::None => Ok(signing("", "", None).with_skip_signature(true)),
        Credentials::Own => Ok(AmazonS3Builder::from_env()),
        Credentials::Role(_) => Err(SqlError::unsupported("IAM_ROLE for S3")
            .hint("Give ACCESS_KEY_ID and SECRET_ACCESS_KEY, or start the server with --aws-identity or --s3-dir.")),
        Credentials::Keys {
            access_key_id,
            secret_access_key,
            session_token,
        } => {
            let mut headers = session_token.iter().chain([access_key_id]);
            if !headers.all(|text| text.bytes().all(|byte| byte.is_ascii_graphic())) {
                let message = "the access key id or session token holds an invalid character";
                return Err(SqlError::new(SqlState::InvalidParameterValue, message));
            }
            Ok(signing(access_key_id, secret_access_key, session_token.clone()))
        }
    }
}

pub(super) struct Bucket {
    endpoint: Option<String>,
    name: String,
    store: AmazonS3,
}

impl Bucket {
    pub fn connect(endpoint: Option<String>, name: &str, access: &S3Access) -> Result<Self> {
        Self::encrypting(endpoint, name, access, None)
    }

    pub fn encrypting(
        endpoint: Option<String>,
        name: &str,
        access: &S3Access,
        encryption: Option<&Encryption>,
    ) -> Result<Self> {
        let options = ClientOptions::new().with_timeout(REQUEST_TIMEOUT);
        let mut builder = builder(&access.credentials)?
            .with_bucket_name(name)
            .with_client_options(options.with_allow_http(endpoint.is_some()))
            .with_retry(RetryConfig {
                max_retries: RETRIES,
                ..RetryConfig::default()
            });
        if let Some(region) = &access.region {
            check_name("region", region, b"-")?;
            builder = builder.with_region(region);
        }
        if let Some(endpoint) = &endpoint {
            url::Url::parse(endpoint).map_err(|cause| {
                let message = format!("AWS_ENDPOINT_URL is not a URL: {cause}");
                SqlError::new(SqlState::ConfigFileError, message)
            })?;
            builder = builder.with_endpoint(endpoint);
        }
        builder = match encryption {
            None => builder,
            Some(Encryption::KmsKey(key)) => builder.with_sse_kms_encryption(key),
            Some(Encryption::S3Managed) => {
                let option = "aws_server_side_encryption"
                    .parse()
                    .map_err(SqlError::internal)?;
                builder.with_config(option, "AES256")
            }
        };
        let store = builder.build().map_err(|cause| failed(name, "", &cause))?;
        let name = name.to_owned();
        Ok(Self {
            endpoint,
            name,
            store,
        })
    }

    pub fn holding(object: &Object, access: &S3Access) -> Result<Self> {
        Self::connect(object.endpoint.clone(), &object.bucket, access)
    }

    pub fn holds(&self, object: &Object) -> bool {
        self.name == object.bucket && self.endpoint == object.endpoint
    }

    /// Lists by string prefix, which the library's plain listing cannot do.
    pub async fn list(&self, prefix: &str) -> Result<Vec<InputFile>> {
        let mut files = Vec::new();
        let mut options = PaginatedListOptions::default();
        loop {
            let page = self.store.list_paginated(Some(prefix), options.clone());
            let page = page.await;
            let page = page.map_err(|cause| failed(&self.name, prefix, &cause))?;
            files.extend(
                page.result
                    .objects
                    .into_iter()
                    .map(|object| self.describe(object)),
            );
            match page.page_token {
                None => return Ok(files),
                token => options.page_token = token,
            }
        }
    }

    fn describe(&self, object: ObjectMeta) -> InputFile {
        InputFile {
            name: format!("s3://{}/{}", self.name, object.location),
            size: object.size,
            modified_micros: object.last_modified.timestamp_micros(),
            place: Place::S3(Object {
                endpoint: self.endpoint.clone(),
                bucket: self.name.clone(),
                key: object.location.into(),
                e_tag: object.e_tag,
            }),
        }
    }

    pub async fn find(&self, key: &str) -> Result<Option<InputFile>> {
        match async { self.store.head(&Path::parse(key)?).await }.await {
            Ok(object) => Ok(Some(self.describe(object))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(cause) => Err(failed(&self.name, key, &cause)),
        }
    }

    /// A large object goes in parts.
    pub fn writer(&self, key: &str) -> Result<BufWriter> {
        let path = Path::parse(key).map_err(|cause| {
            refusal("write", &format!("s3://{}/{key}", self.name), &cause.into())
        })?;
        Ok(
            BufWriter::new(Arc::new(self.store.clone()), path)
                .with_max_concurrency(PARTS_IN_FLIGHT),
        )
    }

    pub async fn remove(&self, keys: Vec<String>) -> Result<()> {
        let paths = stream::iter(keys).map(|key| Ok(Path::parse(key)?));
        let removing = self
            .store
            .delete_stream(paths.boxed())
            .try_for_each(|_| async { Ok(()) });
        (removing.await)
            .map_err(|cause| refusal("delete from", &format!("s3://{}", self.name), &cause))
    }

    pub async fn read(&self, object: &Object, range: Range<u64>) -> Result<Bytes> {
        let options = GetOptions {
            range: Some(range.into()),
            if_match: object.e_tag.clone(),
            ..GetOptions::default()
        };
        let read = async {
            let path = Path::parse(&object.key)?;
            self.store.get_opts(&path, options).await?.bytes().await
        };
        let bytes = read.await;
        bytes.map_err(|cause| failed(&self.name, &object.key, &cause))
    }
}

fn failed(bucket: &str, key: &str, cause: &object_store::Error) -> SqlError {
    refusal("read", &format!("s3://{bucket}/{key}"), cause)
}

/// The body of a refusal can echo the request's credentials, so only its code is passed on.
pub(super) fn refusal(verb: &str, name: &str, cause: &object_store::Error) -> SqlError {
    let text = cause.to_string();
    let after = |mark| text.split_once(mark).map(|(_, rest)| rest);
    let status = after("status code: ").and_then(|rest| rest.split(':').next());
    let code = after("<Code>").and_then(|rest| rest.split('<').next());
    let reason = code.or(status).unwrap_or(&text);
    let error = |state| SqlError::new(state, format!("could not {verb} \"{name}\": {reason}"));
    match status.and_then(|status| status.get(..3)) {
        Some("412") => changed(name),
        Some("404") => error(SqlState::UndefinedFile),
        Some("401" | "403") => error(SqlState::InsufficientPrivilege)
            .hint("Check ACCESS_KEY_ID, SECRET_ACCESS_KEY and the bucket's policy."),
        _ => error(SqlState::IoError)
            .hint("Check the REGION, and the server's AWS_ENDPOINT_URL or --s3-dir."),
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::files::{FileAccess, Opener};

    const CONTENT: &str = "0123456789";

    /// A bucket of two objects, listed one a page, that only the key `reader` may read.
    fn answer(request: &str) -> (&'static str, String, String) {
        let page = |key: &str, next: &str| {
            let body = format!(
                "<ListBucketResult><Contents><Key>{key}</Key><Size>10</Size><ETag>v1</ETag>\
                 <LastModified>2025-01-01T00:00:00Z</LastModified></Contents>{next}\
                 </ListBucketResult>"
            );
            ("200 OK", String::new(), body)
        };
        if !request.contains("Credential=reader/") {
            let signed = request.contains("authorization:");
            let code = if signed { "BadKey" } else { "Unsigned" };
            let body = format!("<Error><Code>{code}</Code><Echo>{request}</Echo></Error>");
            ("403 Forbidden", String::new(), body)
        } else if request.contains("continuation-token=next") {
            page("orders/2", "")
        } else if request.contains("prefix=ord ") || request.contains("prefix=ord&") {
            page(
                "ord.1",
                "<NextContinuationToken>next</NextContinuationToken>",
            )
        } else if request.starts_with("GET /b/ord.1 ") && request.contains("range: bytes=2-5") {
            let range = "Content-Range: bytes 2-5/10\r\n".to_owned();
            ("206 Partial Content", range, CONTENT[2..6].to_owned())
        } else if request.contains("if-match: v1") {
            ("412 Precondition Failed", String::new(), String::new())
        } else {
            ("404 Not Found", String::new(), String::new())
        }
    }

    async fn mock_endpoint() -> Option<String> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let (mut socket, mut request) = (BufReader::new(socket), String::new());
                while socket.read_line(&mut request).await.unwrap() > "\r\n".len() {}
                let (status, headers, body) = answer(&request);
                let response = format!(
                    "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\
                     {headers}\r\n{body}",
                    body.len()
                );
                socket.write_all(response.as_bytes()).await.unwrap();
            }
        });
        Some(endpoint)
    }

    fn keys(access_key_id: &str) -> S3Access {
        let credentials = Credentials::Keys {
            access_key_id: access_key_id.to_owned(),
            secret_access_key: "dummy-secret".to_owned(),
            session_token: Some("dummy-token".to_owned()),
        };
        let region = None;
        S3Access {
            region,
            credentials,
        }
    }

    #[tokio::test]
    async fn lists_every_page_and_reads_the_version_listed() {
        let bucket = Bucket::connect(mock_endpoint().await, "b", &keys("reader")).unwrap();
        let files = bucket.list("ord").await.unwrap();
        let names = Vec::from_iter(files.iter().map(|file| &file.name));
        assert_eq!(names, ["s3://b/ord.1", "s3://b/orders/2"]);

        let mut opener = Opener::new(FileAccess::default(), keys("reader"));
        let first = opener.open(&files[0]).await.unwrap();
        assert_eq!(first.read(2..6).await.unwrap(), "2345");
        let replaced = opener.open(&files[1]).await.unwrap();
        assert_eq!(replaced.read(2..6).await, Err(changed("s3://b/orders/2")));
        assert_eq!(bucket.list("x").await.unwrap_err().state.code(), "58P01");
    }

    #[tokio::test]
    async fn a_refusal_shows_its_code_and_no_credentials() {
        for (access, code) in [(keys("other"), "BadKey"), (S3Access::default(), "Unsigned")] {
            let bucket = Bucket::connect(mock_endpoint().await, "b", &access).unwrap();
            let error = bucket.list("ord").await.unwrap_err();
            assert_eq!(error.state.code(), "42501");
            assert_eq!(
                error.message,
                format!("could not read \"s3://b/ord\": {code}")
            );
            assert!(!format!("{error:?}").contains("dummy"));
        }
    }

    #[tokio::test]
    async fn roles_and_odd_names_are_refused_before_any_request() {
        let endpoint = mock_endpoint().await;
        let code = |access| {
            let error = Bucket::connect(endpoint.clone(), "b", &access).err();
            error.unwrap().state.code()
        };
        let mut access = keys("reader");
        access.region = Some("a/b".to_owned());
        assert_eq!(code(access.clone()), "22023");
        access.credentials = Credentials::Role("default".to_owned());
        assert_eq!(code(access), "0A000");
        assert_eq!(code(keys("two\nlines")), "22023");
        assert!(split_url("s3://../key").is_err());
    }
}
