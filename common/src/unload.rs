//! What an UNLOAD writes, and where.

use serde::{Deserialize, Serialize};

use crate::files::{Compression, Destination};
use crate::spec::Report;
use crate::types::SqlType;
use crate::zone::Zone;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnloadLayout {
    pub format: UnloadFormat,
    pub compression: Option<Compression>,
    /// Ends each file's name, with its dot.
    pub suffix: String,
    pub is_parallel: bool,
    pub max_file_bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnloadFormat {
    Text(TextLayout),
    Json,
    Parquet { row_group_bytes: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextLayout {
    pub style: TextStyle,
    pub delimiter: u8,
    pub null_text: String,
    pub has_header: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TextStyle {
    Delimited {
        adds_quotes: bool,
        escapes: bool,
    },
    Csv,
    /// In characters.
    FixedWidth(Vec<u32>),
}

/// Each slice writes its input to files. Its only output is an [`UnloadedFile`] for each.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnloadSpec {
    pub destination: Destination,
    pub layout: UnloadLayout,
    /// The input's.
    pub columns: Vec<(String, SqlType)>,
    /// The positions of the columns that name a row's folder, and of those that the files have.
    pub partition_by: Vec<usize>,
    pub written: Vec<usize>,
    pub zone: Zone,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnloadedFile {
    /// What follows the destination's prefix.
    pub name: String,
    pub bytes: u64,
    pub rows: u64,
}

impl Report for UnloadedFile {}

/// The rows of a COPY TO STDOUT.
#[derive(Clone, Debug)]
pub struct StdoutLayout {
    pub delimiter: u8,
    /// CSV's. Other text has backslash escapes instead.
    pub quote: Option<u8>,
    pub null_text: String,
    pub has_header: bool,
}

/// Stands for NULL among the values of a partition.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
