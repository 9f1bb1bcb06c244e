//! The statements about external tables.

use std::collections::BTreeMap;

use slipher_common::load::ExternalFormat;
use slipher_common::types::SqlType;

use super::NewTable;

#[derive(Clone, Debug)]
pub struct CreateExternalTable {
    pub table: NewTable,
    pub columns: Vec<(String, SqlType)>,
    pub partition_columns: Vec<(String, SqlType)>,
    pub location: String,
    pub format: ExternalFormat,
}

/// The name of each partition column, and the text of its value.
pub type PartitionValues = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub enum ExternalChange {
    /// Each with its location.
    AddPartitions {
        partitions: Vec<(PartitionValues, String)>,
        if_not_exists: bool,
    },
    MovePartition(PartitionValues, String),
    DropPartition {
        values: PartitionValues,
        if_exists: bool,
    },
    Location(String),
    Properties(BTreeMap<String, String>),
}
