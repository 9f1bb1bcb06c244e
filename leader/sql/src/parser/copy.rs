//! COPY: Redshift's bare options, and PostgreSQL's list of them, which psql's `\copy` sends.
//!
//! No error here quotes the statement, since any part of it may be a secret.

use slipher_common::load::{CopySource, Credentials, FileFormat, S3Access, TextFormat};
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::maintenance::sample_rows;
use super::reader::Reader;
use crate::statement::{CompUpdate, Copy};

const UNSUPPORTED_FORMATS: &[&str] = &[
    "avro",
    "binary",
    "fixedwidth",
    "json",
    "orc",
    "shapefile",
    "text",
];

const UNSUPPORTED_OPTIONS: &[&str] = &[
    "acceptanydate",
    "acceptinvchars",
    "blanksasnull",
    "bzip2",
    "dateformat",
    "emptyasnull",
    "encoding",
    "encrypted",
    "escape",
    "fillrecord",
    "force",
    "force_not_null",
    "force_null",
    "freeze",
    "gzip",
    "ignoreallerrors",
    "ignoreblanklines",
    "lzop",
    "manifest",
    "master_symmetric_key",
    "maxerror",
    "noload",
    "readratio",
    "removequotes",
    "roundec",
    "serializetojson",
    "ssh",
    "timeformat",
    "trimblanks",
    "truncatecolumns",
    "where",
    "zstd",
];

const OPTIONS: &[&str] = &[
    "access_key_id",
    "comprows",
    "compupdate",
    "credentials",
    "csv",
    "delimiter",
    "explicit_ids",
    "header",
    "iam_role",
    "ignoreheader",
    "null",
    "parquet",
    "quote",
    "region",
    "secret_access_key",
    "session_token",
    "statupdate",
];

#[derive(Default)]
struct Options {
    seen: Vec<&'static str>,
    delimiter: Option<u8>,
    quote: Option<u8>,
    header_lines: u64,
    is_preset: bool,
    samples: bool,
    sample_rows: Option<u32>,
    null_text: Option<String>,
    region: Option<String>,
    role: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    session_token: Option<String>,
}

pub(super) fn parse(reader: &mut Reader) -> Result<Copy> {
    if reader.peek() == &Token::LParen {
        return Err(reader.unsupported("COPY TO"));
    }
    let table = reader.table_name()?;
    let columns = reader.optional_names()?;
    reader.refuse("COPY ", &["to", "from program"])?;
    reader.expect("from")?;
    let location = match reader.eat("stdin") {
        true => None,
        false => Some(reader.string()?),
    };

    let mut options = Options::default();
    while !reader.at_statement_end() {
        reader.eat("with");
        match reader.peek() {
            Token::LParen => drop(reader.list(|reader| options.read_one(reader))?),
            _ => options.read_one(reader)?,
        }
    }
    let (format, explicit_ids) = (options.format()?, options.has("explicit_ids"));
    let comp_update = options.comp_update();
    let source = match location {
        Some(location) => CopySource::Location {
            location,
            access: options.access()?,
        },
        None if format == FileFormat::Parquet => {
            return Err(SqlError::unsupported("COPY of Parquet from STDIN"));
        }
        None => CopySource::Stdin,
    };
    Ok(Copy {
        table,
        columns,
        source,
        format,
        explicit_ids,
        comp_update,
    })
}

impl Options {
    fn read_one(&mut self, reader: &mut Reader) -> Result<()> {
        reader.eat("format");
        reader.eat("as");
        reader.refuse("COPY format ", UNSUPPORTED_FORMATS)?;
        reader.refuse("COPY option ", UNSUPPORTED_OPTIONS)?;
        let position = reader.position();
        let option = match reader.peek() {
            // PostgreSQL's FORMAT also takes a string.
            Token::SingleQuotedString(name) if name.eq_ignore_ascii_case("csv") => {
                reader.advance();
                "csv"
            }
            _ => reader.expect_any(OPTIONS)?,
        };
        if self.has(option) {
            let message = format!("{} is given more than once", option.to_uppercase());
            return Err(conflict(message).at(position));
        }
        self.seen.push(option);
        if !matches!(option, "csv" | "parquet") {
            reader.eat("as");
        }
        match option {
            "delimiter" => self.delimiter = Some(character(reader, "DELIMITER")?),
            "quote" => self.quote = Some(character(reader, "QUOTE")?),
            "null" => self.null_text = Some(reader.string()?),
            "ignoreheader" => self.header_lines = reader.with(Parser::parse_literal_uint)?,
            "header" => {
                reader.refuse("COPY option HEADER ", &["match"])?;
                self.header_lines = switch(reader).into();
            }
            "region" => self.region = Some(reader.string()?),
            "iam_role" if reader.eat("default") => self.role = Some("default".to_owned()),
            "iam_role" => self.role = Some(reader.string()?),
            "access_key_id" => self.access_key_id = Some(reader.string()?),
            "secret_access_key" => self.secret_access_key = Some(reader.string()?),
            "session_token" => self.session_token = Some(reader.string()?),
            "credentials" => self.read_credentials(&reader.string()?)?,
            "comprows" => self.sample_rows = Some(sample_rows(reader)?),
            "compupdate" if reader.eat("preset") => self.is_preset = true,
            "compupdate" => self.samples = switch(reader),
            // Every load gathers statistics, whatever this says.
            "statupdate" => _ = switch(reader),
            _ => {}
        }
        Ok(())
    }

    fn read_credentials(&mut self, text: &str) -> Result<()> {
        for pair in text
            .split(';')
            .map(str::trim)
            .filter(|pair| !pair.is_empty())
        {
            let (slot, value) = match pair.split_once('=') {
                Some(("aws_iam_role", value)) => (&mut self.role, value),
                Some(("aws_access_key_id", value)) => (&mut self.access_key_id, value),
                Some(("aws_secret_access_key", value)) => (&mut self.secret_access_key, value),
                Some(("token", value)) => (&mut self.session_token, value),
                Some(("master_symmetric_key", _)) => {
                    return Err(SqlError::unsupported("COPY option MASTER_SYMMETRIC_KEY"));
                }
                _ => {
                    return Err(invalid("invalid CREDENTIALS".to_owned()).hint(
                        "Write 'aws_iam_role=...' or \
                         'aws_access_key_id=...;aws_secret_access_key=...[;token=...]'.",
                    ));
                }
            };
            *slot = Some(value.to_owned());
        }
        Ok(())
    }

    fn comp_update(&self) -> Option<CompUpdate> {
        let only_if_raw = self.has("comprows") && !self.has("compupdate");
        let sample = CompUpdate::Sample {
            rows: self.sample_rows,
            only_if_raw,
        };
        (self.is_preset.then_some(CompUpdate::Preset))
            .or((self.samples || only_if_raw).then_some(sample))
    }

    fn has(&self, option: &str) -> bool {
        self.seen.contains(&option)
    }

    /// Fails if `option` was given beside any of `others`.
    fn exclude(&self, option: &str, others: &[&str]) -> Result<()> {
        match others
            .iter()
            .find(|other| self.has(option) && self.has(other))
        {
            None => Ok(()),
            Some(other) => Err(conflict(format!(
                "{} cannot be used with {}",
                other.to_uppercase(),
                option.to_uppercase()
            ))),
        }
    }

    fn format(&self) -> Result<FileFormat> {
        self.exclude(
            "parquet",
            &[
                "csv",
                "delimiter",
                "header",
                "ignoreheader",
                "null",
                "quote",
            ],
        )?;
        self.exclude("header", &["ignoreheader"])?;
        if self.has("parquet") {
            return Ok(FileFormat::Parquet);
        }
        let csv = self.has("csv");
        if self.quote.is_some() && !csv {
            return Err(conflict("QUOTE can be used only with CSV".to_owned()));
        }
        let format = TextFormat {
            delimiter: self.delimiter.unwrap_or(if csv { b',' } else { b'|' }),
            quote: csv.then(|| self.quote.unwrap_or(b'"')),
            header_lines: self.header_lines,
            null_text: self.null_text.clone().unwrap_or_else(|| "\\N".to_owned()),
            zone: Zone::UTC,
        };
        if format.quote == Some(format.delimiter) {
            return Err(invalid(
                "COPY DELIMITER and QUOTE must be different".to_owned(),
            ));
        }
        if format.null_text.contains(['\n', '\r']) {
            return Err(invalid(
                "COPY NULL AS cannot contain a line break".to_owned(),
            ));
        }
        Ok(FileFormat::Text(format))
    }

    fn access(self) -> Result<S3Access> {
        self.exclude(
            "credentials",
            &[
                "iam_role",
                "access_key_id",
                "secret_access_key",
                "session_token",
            ],
        )?;
        let credentials = match (
            self.role,
            self.access_key_id,
            self.secret_access_key,
            self.session_token,
        ) {
            (None, None, None, None) => Credentials::None,
            (Some(role), None, None, None) => Credentials::Role(role),
            (None, Some(access_key_id), Some(secret_access_key), session_token) => {
                Credentials::Keys {
                    access_key_id,
                    secret_access_key,
                    session_token,
                }
            }
            (Some(_), ..) => {
                return Err(conflict(
                    "an IAM role cannot be used with access keys".to_owned(),
                ));
            }
            (None, ..) => {
                let message = "an access key id and a secret access key must be given together";
                return Err(conflict(message.to_owned()));
            }
        };
        Ok(S3Access {
            region: self.region,
            credentials,
        })
    }
}

/// Reads the value of an option that is on unless said otherwise.
fn switch(reader: &mut Reader) -> bool {
    let digit = |digit: &str| Token::Number(digit.to_owned(), false);
    let off = reader.eat_any(&["off", "false"]).is_some() || reader.eat_token(digit("0"));
    if !off && reader.eat_any(&["on", "true"]).is_none() {
        reader.eat_token(digit("1"));
    }
    !off
}

fn character(reader: &mut Reader, option: &str) -> Result<u8> {
    let position = reader.position();
    match *reader.string()?.as_bytes() {
        [byte] if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        // Scripts that pass through another layer of quoting double the backslash.
        [b'\\', b't'] => Ok(b'\t'),
        _ => {
            let message =
                format!("COPY {option} must be one ASCII character, and not a line break");
            Err(invalid(message).at(position))
        }
    }
}

fn conflict(message: String) -> SqlError {
    SqlError::new(SqlState::SyntaxError, message)
}

fn invalid(message: String) -> SqlError {
    SqlError::new(SqlState::InvalidParameterValue, message)
}
