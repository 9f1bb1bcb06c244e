//! What a COPY reads, and how.

mod external;
mod format;
mod json_path;
pub mod records;
mod report;
mod spec;
mod stdin;

pub use external::{ExternalFormat, ExternalLayout, NULL_PROPERTY};
pub use format::*;
pub use json_path::{JsonPath, JsonStep};
pub use report::{FileRead, LoadProgress, LoadReport, PROGRESS_COLUMNS, Rejection};
use serde::{Deserialize, Serialize};
pub use spec::{LoadInput, LoadSpec, Piece};
pub use stdin::{Chunk, StdinSplitter};

use crate::SqlError;

/// Stands for the file's name in the errors of a COPY FROM STDIN.
pub const STDIN_NAME: &str = "STDIN";

/// Says where in a COPY's input `error` arose: in a file, and perhaps a line and a column.
#[cold]
pub fn failed_at(place: impl std::fmt::Display, error: SqlError) -> SqlError {
    SqlError {
        message: format!("could not load {place}: {}", error.message),
        ..error
    }
}

/// Where a COPY statement says its input is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CopySource {
    Stdin,
    /// An `s3://` prefix or a local path, as written.
    Location {
        location: String,
        access: S3Access,
        /// Whether it names a file that lists the others.
        is_manifest: bool,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct S3Access {
    pub region: Option<String>,
    pub credentials: Credentials,
}

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Credentials {
    #[default]
    None,
    /// IAM_ROLE, with `default` or an ARN.
    Role(String),
    /// What a role becomes if the operator has lent statements each process's own AWS identity.
    Own,
    Keys {
        access_key_id: String,
        secret_access_key: String,
        session_token: Option<String>,
    },
}

/// Never shows a secret, so that no plan or log can.
impl std::fmt::Debug for Credentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::None => "None",
            Self::Role(_) => "Role",
            Self::Own => "Own",
            Self::Keys { .. } => "Keys",
        })
    }
}
