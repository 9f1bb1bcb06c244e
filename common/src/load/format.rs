//! How a COPY's input is laid out, and how its fields become values.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::JsonPath;
use crate::files::Compression;
use crate::text::parse::DatePattern;
use crate::zone::Zone;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FileFormat {
    Text(Box<TextFormat>),
    Parquet(ParquetFormat),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParquetFormat {
    pub shape: RowShape,
    /// SERIALIZETOJSON: whether nested values load as JSON.
    pub serializes: bool,
    /// As in [`ValueRules`].
    pub truncates: bool,
    pub replacement: Option<u8>,
}

/// How a row's fields must fit the columns.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum RowShape {
    #[default]
    Exact,
    /// FILLRECORD: it may lack the last ones.
    Filled,
    /// Those that it lacks are NULL, and any others are passed over. Parquet's go by name.
    Loose,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TextFormat {
    pub compression: Option<Compression>,
    /// Whether a file's name can tell its compression instead.
    pub goes_by_suffix: bool,
    /// The input is an Avro container, whose records are read as if they were JSON.
    pub is_avro: bool,
    pub charset: Charset,
    pub dialect: Dialect,
    pub delimiter: u8,
    /// CSV's quote. `None` for any other text.
    pub quote: Option<u8>,
    /// IGNOREHEADER: lines to skip at the top of every file.
    pub header_lines: u64,
    pub ignores_blank_lines: bool,
    pub shape: RowShape,
    /// A field equal to this is NULL. JSON has its own.
    pub null_text: String,
    pub values: ValueRules,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Charset {
    Utf8,
    /// In the order that its byte-order mark gives.
    Utf16,
    Utf16Le,
    Utf16Be,
    Latin1,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dialect {
    /// CSV too.
    Plain,
    /// At least one of ESCAPE and REMOVEQUOTES.
    Marked {
        escapes: bool,
        removes_quotes: bool,
    },
    /// In characters.
    FixedWidth(Vec<u32>),
    Json(JsonMapping),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonMapping {
    ByName {
        ignores_case: bool,
    },
    /// The location of a jsonpaths file. The leader reads it, and puts `Paths` in its place.
    File(String),
    /// For each column.
    Paths(Vec<JsonPath>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueRules {
    /// That of a TIMESTAMPTZ which names none.
    pub zone: Zone,
    pub empty_as_null: bool,
    pub blanks_as_null: bool,
    pub trims_blanks: bool,
    pub truncates: bool,
    /// ACCEPTINVCHARS: what each byte of an invalid character in a VARCHAR becomes.
    pub replacement: Option<u8>,
    pub rounds_decimals: bool,
    pub dates: DateFormat,
    pub timestamps: DateFormat,
    /// Whether a date or a timestamp that cannot be read is NULL.
    pub accepts_any_date: bool,
    /// Whether any value that cannot be read is NULL, and is reported as a replacement.
    pub accepts_any_value: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DateFormat {
    YearFirst,
    /// Whatever a cast reads.
    Auto,
    Pattern(DatePattern),
    /// A count since 1970, of this many microseconds each.
    Epoch(i64),
}

impl Default for TextFormat {
    fn default() -> Self {
        Self {
            compression: None,
            goes_by_suffix: false,
            is_avro: false,
            charset: Charset::Utf8,
            dialect: Dialect::Plain,
            delimiter: b'|',
            quote: None,
            header_lines: 0,
            ignores_blank_lines: false,
            shape: RowShape::Exact,
            null_text: "\\N".to_owned(),
            values: ValueRules {
                zone: Zone::UTC,
                empty_as_null: false,
                blanks_as_null: false,
                trims_blanks: false,
                truncates: false,
                replacement: None,
                rounds_decimals: false,
                dates: DateFormat::YearFirst,
                timestamps: DateFormat::YearFirst,
                accepts_any_date: false,
                accepts_any_value: false,
            },
        }
    }
}

impl TextFormat {
    /// Whether the input's bytes are the UTF-8 text itself.
    pub fn is_bare(&self) -> bool {
        self.compression.is_none() && !self.is_avro && self.charset == Charset::Utf8
    }

    /// Whether [`super::records`] can find its rows, so that slices can share one input.
    pub fn can_split(&self) -> bool {
        self.is_bare()
            && !matches!(
                self.dialect,
                Dialect::Json(_) | Dialect::Marked { escapes: true, .. }
            )
    }
}

impl FileFormat {
    pub fn can_split(&self) -> bool {
        match self {
            Self::Text(format) => format.can_split(),
            Self::Parquet(_) => true,
        }
    }

    pub fn of_file(&self, name: &str) -> Cow<'_, Self> {
        let is_named = |compression: &Compression| name.ends_with(compression.suffix());
        match self {
            Self::Text(format) if format.goes_by_suffix => {
                let compression = Compression::ALL
                    .into_iter()
                    .find(is_named)
                    .or(format.compression);
                Cow::Owned(
                    TextFormat {
                        compression,
                        ..(**format).clone()
                    }
                    .into(),
                )
            }
            _ => Cow::Borrowed(self),
        }
    }

    pub fn is_compressed(&self) -> bool {
        matches!(self, Self::Text(format) if format.compression.is_some())
    }
}

impl From<TextFormat> for FileFormat {
    fn from(format: TextFormat) -> Self {
        Self::Text(Box::new(format))
    }
}
