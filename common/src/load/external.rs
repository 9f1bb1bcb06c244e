//! How the files of an external table are laid out. The catalog stores this.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Dialect, FileFormat, JsonMapping, ParquetFormat, RowShape, TextFormat};
use crate::files::Compression;
use crate::{Result, SqlError, SqlState};

const ROWS: &str = "numRows";
const HEADER_LINES: &str = "skip.header.line.count";
const COMPRESSION: &str = "compression_type";
pub const NULL_PROPERTY: &str = "serialization.null.format";

/// Those that would change a result. So would any that ends in `_handling`.
const UNSUPPORTED_PROPERTIES: [&str; 11] = [
    "data_cleansing_enabled",
    "escape.delim",
    "escapeChar",
    "field.delim",
    "line.delim",
    "quoteChar",
    "separatorChar",
    "parquet.column.index.access",
    "replacement_char",
    "serialization.encoding",
    "skip.footer.line.count",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExternalFormat {
    pub layout: ExternalLayout,
    /// TABLE PROPERTIES. Most are only remarks.
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ExternalLayout {
    Delimited { delimiter: u8, escapes: bool },
    Csv { delimiter: u8, quote: u8 },
    Json,
    Avro,
    Parquet,
}

impl ExternalFormat {
    /// What the table's owner has told the planner.
    pub fn rows(&self) -> Result<Option<u64>> {
        self.number(ROWS)
    }

    /// Spectrum reads what it can of a row, and fails no query for a bad value.
    pub fn to_file_format(&self) -> Result<FileFormat> {
        let is_unsupported = |name: &&String| {
            name.ends_with("_handling") || UNSUPPORTED_PROPERTIES.contains(&name.as_str())
        };
        if let Some(name) = self.properties.keys().find(is_unsupported) {
            return Err(SqlError::unsupported(format_args!(
                "table property \"{name}\""
            )));
        }
        let (shape, truncates, replacement) = (RowShape::Loose, true, Some(b'?'));
        let mut text = TextFormat {
            goes_by_suffix: true,
            header_lines: self.number(HEADER_LINES)?.unwrap_or(0),
            shape,
            ..TextFormat::default()
        };
        if let Some(null_text) = self.properties.get(NULL_PROPERTY) {
            text.null_text.clone_from(null_text);
        }
        (text.values.truncates, text.values.replacement) = (truncates, replacement);
        text.values.accepts_any_value = true;
        match self.layout {
            ExternalLayout::Delimited { delimiter, escapes } => {
                text.delimiter = delimiter;
                if escapes {
                    text.dialect = Dialect::Marked {
                        escapes,
                        removes_quotes: false,
                    };
                }
            }
            ExternalLayout::Csv { delimiter, quote } => {
                (text.delimiter, text.quote) = (delimiter, Some(quote))
            }
            ExternalLayout::Json | ExternalLayout::Avro => {
                text.dialect = Dialect::Json(JsonMapping::ByName { ignores_case: true });
                text.is_avro = self.layout == ExternalLayout::Avro;
            }
            ExternalLayout::Parquet => {
                return Ok(FileFormat::Parquet(ParquetFormat {
                    shape,
                    truncates,
                    serializes: true,
                    replacement: None,
                }));
            }
        }
        if let Some(name) = self
            .properties
            .get(COMPRESSION)
            .filter(|name| !text.is_avro && *name != "none")
        {
            let named = Compression::ALL
                .into_iter()
                .find(|it| name.eq_ignore_ascii_case(it.name()));
            text.compression =
                Some(named.ok_or_else(|| {
                    SqlError::unsupported(format_args!("compression \"{name}\""))
                })?);
        }
        Ok(text.into())
    }

    fn number(&self, name: &str) -> Result<Option<u64>> {
        let invalid = |_| {
            let message = format!("table property \"{name}\" must be a whole number");
            SqlError::new(SqlState::InvalidParameterValue, message)
        };
        let text = self.properties.get(name);
        text.map(|text| text.trim().parse().map_err(invalid))
            .transpose()
    }
}
