//! Says what is wrong with a row, and guesses the cause.

use slipher_common::load::records::Malformed;
use slipher_common::load::{Dialect, Rejection, TextFormat, failed_at};
use slipher_common::table::Column;
use slipher_common::text::parse::{self, excerpt};
use slipher_common::types::SqlType;
use slipher_common::{SqlError, SqlState};

use crate::showing;
use crate::utf8::invalid_utf8;

const USUAL_DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];
const USUAL_NULL_TEXTS: [&str; 7] = ["null", "\\N", "na", "n/a", "nan", "none", "nil"];
/// Further down, skipping to a line that looks like a header would drop real rows.
const MAX_HEADER_LINES: u64 = 5;
const ADD_CSV: &str = "The line has quotes, which are data unless CSV or REMOVEQUOTES is given.";

// Redshift's codes and words.
const INVALID_LINE: u32 = 1216;
const MISSING_FIELDS: (u32, &str) = (1214, "Delimiter not found");
const EXTRA_FIELDS: (u32, &str) = (1202, "Extra column(s) found");

pub struct BadRow {
    /// Among those that its parser was given.
    pub lines_before: u64,
    /// The row's first line.
    pub text: Vec<u8>,
    pub problem: Problem,
}

pub enum Problem {
    Malformed(Malformed),
    FieldCount(usize),
    /// Any other fault of the row as a whole.
    Row(SqlError),
    /// It is kept, with its invalid characters replaced.
    Mended,
    Value {
        /// Whether the row is kept, with something else for the value.
        is_kept: bool,
        position: usize,
        /// Of the value in its row, where that is known.
        offset: usize,
        value: Vec<u8>,
        error: Box<SqlError>,
    },
}

impl BadRow {
    /// Whether the rows after it cannot be told apart.
    pub fn is_fatal(&self) -> bool {
        matches!(self.problem, Problem::Malformed(_))
    }

    pub fn is_kept(&self) -> bool {
        matches!(
            self.problem,
            Problem::Mended | Problem::Value { is_kept: true, .. }
        )
    }

    pub fn explain(
        self,
        format: &TextFormat,
        columns: &[Column],
        file: &str,
        first_line: u64,
    ) -> SqlError {
        let line = first_line + self.lines_before;
        let row = Row {
            text: &self.text,
            format,
            columns,
            line,
        };
        let mut rejection = Rejection {
            file: file.to_owned(),
            line,
            raw_line: Rejection::raw(&self.text),
            code: INVALID_LINE,
            ..Rejection::default()
        };
        let is_delimited = matches!(format.dialect, Dialect::Plain | Dialect::Marked { .. });
        let (column, error, hint) = match self.problem {
            Problem::Malformed(malformed) => {
                let hint = if is_delimited {
                    row.other_delimiter()
                } else {
                    row.array_hint()
                };
                (None, malformed.into(), hint)
            }
            Problem::Row(error) => (None, error, None),
            Problem::Mended => (None, invalid_utf8(), None),
            Problem::FieldCount(fields) => {
                let (code, reason) = if fields < columns.len() {
                    MISSING_FIELDS
                } else {
                    EXTRA_FIELDS
                };
                (rejection.code, rejection.reason) = (code, reason.to_owned());
                let hint = match is_delimited {
                    true => row.shape_hint(fields),
                    false => Some("Check the widths. FILLRECORD accepts short lines.".to_owned()),
                };
                (
                    columns.get(fields),
                    field_count(fields, columns.len()),
                    hint,
                )
            }
            Problem::Value {
                position,
                offset,
                value,
                error,
                ..
            } => {
                let column = &columns[position];
                rejection.code = error_code(error.state, column.sql_type);
                (rejection.position, rejection.raw_value) = (offset as u32, Rejection::raw(&value));
                let hint = match is_delimited {
                    true => row.value_hint(column, &value, &error),
                    false => number_hint(column.sql_type, &value).map(str::to_owned),
                };
                (Some(column), showing(&value, *error), hint)
            }
        };
        rejection.column = column.map(|column| (column.name.clone(), column.sql_type));
        if rejection.reason.is_empty() {
            rejection.reason.clone_from(&error.message);
        }
        let shown = format!("The line is: {}", excerpt(&self.text));
        let error = SqlError {
            hint: hint.or(error.hint),
            detail: Some(match error.detail {
                Some(detail) => format!("{detail} {shown}"),
                None => shown,
            }),
            rejection: Some(Box::new(rejection)),
            ..error
        };
        let column = column.map(|column| format!(", column \"{}\"", column.name));
        let column = column.unwrap_or_default();
        failed_at(format_args!("{file}, line {line}{column}"), error)
    }
}

/// Redshift's number for a value of this type that fails in this way.
pub fn error_code(state: SqlState, sql_type: SqlType) -> u32 {
    match (state, sql_type) {
        (SqlState::NotNullViolation, _) => 1213,
        (SqlState::CharacterNotInRepertoire, _) => 1220,
        (SqlState::StringDataRightTruncation | SqlState::NumericValueOutOfRange, _) => 1204,
        (_, SqlType::Date) => 1205,
        (_, SqlType::Time | SqlType::TimeTz | SqlType::Timestamp | SqlType::TimestampTz) => 1206,
        (_, SqlType::SmallInt | SqlType::Integer | SqlType::BigInt) => 1207,
        (_, SqlType::Real | SqlType::Double) => 1208,
        (_, SqlType::Decimal { .. }) => 1209,
        (_, SqlType::Boolean) => 1210,
        (_, SqlType::Super) => 1224,
        _ => 1200,
    }
}

fn field_count(fields: usize, columns: usize) -> SqlError {
    let fact = match fields < columns {
        true => "missing data",
        false => "extra data after last expected column",
    };
    let message = format!("{fact} (expected {columns} fields, found {fields})");
    SqlError::new(SqlState::BadCopyFileFormat, message)
}

struct Row<'a> {
    text: &'a [u8],
    format: &'a TextFormat,
    columns: &'a [Column],
    line: u64,
}

impl Row<'_> {
    fn shape_hint(&self, fields: usize) -> Option<String> {
        if let Some(hint) = self.other_delimiter() {
            return Some(hint);
        }
        let extra = fields > self.columns.len();
        let has_unread_quotes = !self.reads_quotes() && self.text.contains(&b'"');
        let hint = if self.text.iter().all(|byte| b"\r\n".contains(byte)) {
            "The line is blank. Add IGNOREBLANKLINES to skip such lines."
        } else if self.text.trim_ascii().is_empty() {
            "The line holds only spaces or tabs. Remove it, or skip it with MAXERROR."
        } else if extra && has_unread_quotes {
            ADD_CSV
        } else if extra && self.text.contains(&b'\r') {
            "Lines must end with LF or CRLF, not with a carriage return alone."
        } else if extra
            && self.format.dialect == Dialect::Plain
            && self
                .text
                .windows(2)
                .any(|pair| pair == [b'\\', self.format.delimiter])
        {
            "A backslash comes before a delimiter. If that makes it data, add ESCAPE."
        } else if extra {
            "A value that holds the delimiter, such as a decimal comma, must be quoted CSV."
        } else if fields == 1 && self.is_first() {
            return Some(match self.fields().all(is_label) {
                true => format!("Check the DELIMITER. {}", self.title_hint()),
                false => "Check the DELIMITER.".to_owned(),
            });
        } else if has_unread_quotes {
            ADD_CSV
        } else {
            "To load only some columns, list them after the table's name. FILLRECORD accepts short lines."
        };
        Some(hint.to_owned())
    }

    fn reads_quotes(&self) -> bool {
        self.format.quote.is_some()
            || matches!(
                self.format.dialect,
                Dialect::Marked {
                    removes_quotes: true,
                    ..
                }
            )
    }

    fn array_hint(&self) -> Option<String> {
        let hint =
            "An array around all the rows is one row. Remove it, and the commas between them.";
        self.text.starts_with(b"[").then(|| hint.to_owned())
    }

    fn other_delimiter(&self) -> Option<String> {
        if self.text.starts_with(b"{\"") {
            return Some("The line looks like JSON. Try FORMAT AS JSON 'auto'.".to_owned());
        }
        let count = |delimiter| memchr::memchr_iter(delimiter, self.text).count();
        let others = USUAL_DELIMITERS.into_iter();
        let others = others.filter(|&other| other != self.format.delimiter);
        let other = others.max_by_key(|&other| count(other))?;
        let likely = count(other) > count(self.format.delimiter)
            || (count(other) > 0 && count(other) + 1 == self.columns.len());
        let other = other.escape_ascii();
        likely.then(|| {
            format!("The fields seem to be separated by '{other}'. Try DELIMITER '{other}'.")
        })
    }

    fn value_hint(&self, column: &Column, value: &[u8], error: &SqlError) -> Option<String> {
        let unreadable = matches!(
            error.state,
            SqlState::InvalidTextRepresentation | SqlState::InvalidDatetimeFormat
        );
        let is = |word: &str| value.eq_ignore_ascii_case(word.as_bytes());
        if !self.reads_quotes() && value.starts_with(b"\"") {
            Some(ADD_CSV.to_owned())
        } else if unreadable && USUAL_NULL_TEXTS.into_iter().any(is) {
            let value = excerpt(value).replace('\\', "\\\\");
            Some(format!("If that means NULL, add NULL AS '{value}'."))
        } else if self.looks_like_header() {
            let line = self.line;
            Some(format!(
                "If this line is a header, add IGNOREHEADER {line}."
            ))
        } else if unreadable && self.looks_like_title() {
            Some(self.title_hint())
        } else if unreadable {
            number_hint(column.sql_type, value).map(str::to_owned)
        } else {
            None
        }
    }

    /// Either most fields name their columns, or the first line has labels and no data at all.
    /// One label where a number belongs is as likely a dirty cell, so that takes more evidence.
    fn looks_like_header(&self) -> bool {
        let pairs = || self.fields().zip(self.columns);
        let named = pairs()
            .filter(|(field, column)| is_name_of(field, column))
            .count();
        let is_string =
            |column: &Column| matches!(column.sql_type, SqlType::Char(_) | SqlType::Varchar(_));
        let misplaced = pairs().filter(|(field, column)| is_label(field) && !is_string(column));
        let only_labels = self
            .fields()
            .all(|field| field.is_empty() || is_label(field));
        (self.line <= MAX_HEADER_LINES && 2 * named > self.columns.len())
            || (self.is_first() && only_labels && (named > 0 || misplaced.count() > 1))
    }

    /// A phrase alone on the first line, which a spreadsheet pads with empty fields.
    fn looks_like_title(&self) -> bool {
        let mut fields = self.fields();
        let is_phrase = |field: &[u8]| is_label(field) && field.contains(&b' ');
        self.is_first() && fields.next().is_some_and(is_phrase) && fields.all(<[u8]>::is_empty)
    }

    fn title_hint(&self) -> String {
        let (line, next) = (self.line, self.line + 1);
        format!(
            "If this line is a title, skip it with IGNOREHEADER {line}, or {next} if a header follows."
        )
    }

    /// Roughly: a quoted delimiter splits its field too.
    fn fields(&self) -> impl Iterator<Item = &[u8]> {
        let fields = self.text.split(|&byte| byte == self.format.delimiter);
        fields.map(|field| match field.trim_ascii() {
            [first, inner @ .., _] if Some(*first) == self.format.quote => inner,
            field => field,
        })
    }

    fn is_first(&self) -> bool {
        self.line - 1 == self.format.header_lines
    }
}

/// Starts with a letter, and is none of the words that are values.
fn is_label(field: &[u8]) -> bool {
    let is = |word: &str| field.eq_ignore_ascii_case(word.as_bytes());
    String::from_utf8_lossy(field).starts_with(char::is_alphabetic)
        && !USUAL_NULL_TEXTS.into_iter().any(is)
        && !["true", "false", "yes"].into_iter().any(is)
        && parse::double(field).is_err()
}

/// `Order ID` names `order_id`.
fn is_name_of(field: &[u8], column: &Column) -> bool {
    let letters = |text: &[u8]| {
        let kept = text.iter().filter(|byte| !b" _-".contains(byte));
        Vec::from_iter(kept.map(u8::to_ascii_lowercase))
    };
    letters(field) == letters(column.name.as_bytes())
}

/// Why a field that is not `YYYY-MM-DD` was refused as a date.
#[cold]
pub fn date_hint(field: &[u8], option: &str) -> String {
    let parts = field.trim_ascii().split(|byte| b"/.-".contains(byte));
    let is_short_number =
        |part: &[u8]| matches!(part.len(), 1 | 2) && part.iter().all(u8::is_ascii_digit);
    if parts.clone().count() > 2 && parts.take(2).all(is_short_number) {
        format!(
            "COPY does not guess the order of day and month. Give it with {option}, as in 'DD/MM/YYYY'."
        )
    } else if parse::double(field).is_ok_and(f64::is_finite) {
        format!(
            "For a number, give {option}, as in 'YYYYMMDD', or TIMEFORMAT 'epochsecs' for a timestamp. \
             A spreadsheet's serial day cannot be read."
        )
    } else {
        format!(
            "Unless it has a {option}, such as 'auto', COPY reads dates only as numbers between hyphens."
        )
    }
}

fn number_hint(sql_type: SqlType, value: &[u8]) -> Option<&'static str> {
    let is_integer = sql_type.arrow_type().is_integer();
    let in_number = |byte: &u8| byte.is_ascii_digit() || b",.-+ ".contains(byte);
    if sql_type.arrow_type().is_numeric() && value.contains(&b',') && value.iter().all(in_number) {
        Some("Numbers may have neither a decimal comma nor thousands separators.")
    } else if is_integer && value.contains(&b'.') && parse::double(value).is_ok() {
        Some("An integer column takes no decimal point. Load it as DECIMAL.")
    } else {
        None
    }
}
