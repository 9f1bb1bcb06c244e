//! External tables, whose rows stay in the user's files.

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use slipher_common::load::{ExternalFormat, S3Access};

use super::definition::{TableColumn, TableDefinition};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalSchema {
    /// Only a label.
    pub database: String,
    /// It holds no secret.
    pub access: S3Access,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct External {
    /// A folder or a manifest. A partitioned table reads its partitions' instead.
    pub location: String,
    /// That of its schema.
    pub access: S3Access,
    pub format: ExternalFormat,
    /// How many of the table's last columns have their values from the partition.
    pub partition_columns: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Partition {
    /// As results show them, so that equal values have one spelling.
    pub values: Vec<Option<String>>,
    pub location: String,
}

/// By [`Partition::key`].
pub type Partitions = OrdMap<String, Partition>;

impl Partition {
    /// The values as a JSON array.
    pub fn key(values: &[Option<String>]) -> String {
        serde_json::Value::from(values).to_string()
    }
}

impl TableDefinition {
    /// The columns that are in the files, and those that are the partitions'.
    pub fn split_columns(&self) -> (&[TableColumn], &[TableColumn]) {
        let partition_columns = self.external.as_ref().map_or(0, |it| it.partition_columns);
        self.columns
            .split_at(self.columns.len() - partition_columns)
    }
}
