//! COPY FROM: Redshift's bare options, and PostgreSQL's list of them, which psql's `\copy` sends.

use slipher_common::load::{
    Charset, CopySource, DateFormat, Dialect, FileFormat, JsonMapping, JsonPath, ParquetFormat,
    RowShape, TextFormat,
};
use slipher_common::text::parse::DatePattern;
use slipher_common::{Result, SqlError};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;

use super::maintenance::{number_within, sample_rows};
use super::options::{Options, character, conflict, invalid, switch};
use super::reader::Reader;
use super::{copy_job, copy_out};
use crate::statement::{CompUpdate, Copy, Statement, TableName};

const MAX_ERRORS: u32 = 100_000;

const UNSUPPORTED_FORMATS: &[&str] = &["binary", "orc", "shapefile", "text"];

const UNSUPPORTED_OPTIONS: &[&str] = &[
    "encrypted",
    "force",
    "force_not_null",
    "force_null",
    "freeze",
    "lzop",
    "master_symmetric_key",
    "readratio",
    "ssh",
    "where",
];

/// Those that mean nothing for Parquet.
const TEXT_OPTIONS: &[&str] = &[
    "acceptanydate",
    "avro",
    "blanksasnull",
    "dateformat",
    "emptyasnull",
    "encoding",
    "header",
    "ignoreallerrors",
    "ignoreblanklines",
    "ignoreheader",
    "maxerror",
    "quote",
    "removequotes",
    "roundec",
    "timeformat",
    "trimblanks",
    "truncatecolumns",
];

const NOT_FOR_AVRO: &[&str] = &[
    "csv",
    "delimiter",
    "encoding",
    "escape",
    "fillrecord",
    "fixedwidth",
    "header",
    "ignoreblanklines",
    "ignoreheader",
    "json",
    "null",
    "removequotes",
];

const OTHER_OPTIONS: &[&str] = &[
    "acceptinvchars",
    "comprows",
    "compupdate",
    "explicit_ids",
    "fillrecord",
    "noload",
    "serializetojson",
    "statupdate",
];

#[derive(Default)]
struct CopyOptions {
    shared: Options,
    /// With what the options' values say. The rest is filled in once all are known.
    text: TextFormat,
    max_errors: u32,
    is_preset: bool,
    samples: bool,
    sample_rows: Option<u32>,
}

/// COPY has been read, at `start`.
pub(super) fn parse(reader: &mut Reader, start: u32) -> Result<Statement> {
    if let Some(statement) = copy_job::parse(reader)? {
        return Ok(statement);
    }
    if reader.eat_token(Token::LParen) {
        let query = reader.query()?;
        reader.expect_token(Token::RParen)?;
        return copy_out::parse(reader, query);
    }
    let (table, columns) = (reader.table_name()?, reader.optional_names()?);
    if reader.sees("to") {
        return copy_out::parse(reader, copy_out::query_of(&table, &columns)?);
    }
    reader.confidential = true;
    let copy = load(reader, table, columns)?;
    match reader.sees("job") {
        true => copy_job::create(reader, copy, start),
        false => Ok(Statement::Copy(copy)),
    }
}

fn load(reader: &mut Reader, table: TableName, columns: Vec<String>) -> Result<Copy> {
    reader.refuse("COPY ", &["from program"])?;
    reader.expect("from")?;
    let location = match reader.eat("stdin") {
        true => None,
        false => Some(reader.string()?),
    };

    let mut options = CopyOptions::default();
    while !reader.at_statement_end() && !reader.sees("job") {
        reader.eat("with");
        match reader.peek() {
            Token::LParen => drop(reader.list(|reader| options.read_one(reader))?),
            _ => options.read_one(reader)?,
        }
    }
    let (format, comp_update, shared) = (options.format()?, options.comp_update(), options.shared);
    let [explicit_ids, no_load, is_manifest] =
        ["explicit_ids", "noload", "manifest"].map(|name| shared.has(name));
    Ok(Copy {
        table,
        columns,
        explicit_ids,
        comp_update: comp_update.filter(|_| !no_load),
        max_errors: if shared.has("ignoreallerrors") {
            u64::MAX
        } else {
            options.max_errors.max(1).into()
        },
        no_load,
        source: match location {
            Some(location) => CopySource::Location {
                location,
                access: shared.access()?,
                is_manifest,
            },
            None if matches!(format, FileFormat::Parquet(_)) => {
                return Err(SqlError::unsupported("COPY of Parquet from STDIN"));
            }
            None if is_manifest => {
                return Err(conflict("MANIFEST cannot be used with STDIN".to_owned()));
            }
            None => CopySource::Stdin,
        },
        format,
    })
}

impl CopyOptions {
    fn read_one(&mut self, reader: &mut Reader) -> Result<()> {
        reader.eat("format");
        reader.eat("as");
        reader.refuse("COPY format ", UNSUPPORTED_FORMATS)?;
        reader.refuse("COPY option ", UNSUPPORTED_OPTIONS)?;
        let text = &mut self.text;
        let option = self
            .shared
            .read(reader, &[TEXT_OPTIONS, OTHER_OPTIONS].concat())?;
        let has_string = matches!(reader.peek(), Token::SingleQuotedString(_));
        match option {
            "quote" => text.quote = Some(character(reader, "QUOTE")?),
            "ignoreheader" => text.header_lines = reader.with(Parser::parse_literal_uint)?,
            "header" => {
                reader.refuse("COPY option HEADER ", &["match"])?;
                text.header_lines = switch(reader).into();
            }
            "escape" if has_string => return Err(reader.unsupported("ESCAPE with a character")),
            "json" => text.dialect = Dialect::Json(json_mapping(&reader.string()?)),
            "avro" if has_string => text.dialect = Dialect::Json(json_mapping(&reader.string()?)),
            "avro" => text.dialect = Dialect::Json(json_mapping("auto")),
            "encoding" => text.charset = charset(reader)?,
            "acceptinvchars" if has_string => match character(reader, "ACCEPTINVCHARS")? {
                0 => return Err(invalid("ACCEPTINVCHARS cannot be NUL".to_owned())),
                replacement => text.values.replacement = Some(replacement),
            },
            "acceptinvchars" => text.values.replacement = Some(b'?'),
            "dateformat" => text.values.dates = date_format(reader, false)?,
            "timeformat" => text.values.timestamps = date_format(reader, true)?,
            "maxerror" => self.max_errors = number_within(reader, "MAXERROR", 0..=MAX_ERRORS)?,
            "comprows" => self.sample_rows = Some(sample_rows(reader)?),
            "compupdate" if reader.eat("preset") => self.is_preset = true,
            "compupdate" => self.samples = switch(reader),
            // Every load gathers statistics, whatever this says.
            "statupdate" => _ = switch(reader),
            _ => {}
        }
        Ok(())
    }

    fn comp_update(&self) -> Option<CompUpdate> {
        let only_if_raw = self.shared.has("comprows") && !self.shared.has("compupdate");
        let sample = CompUpdate::Sample {
            rows: self.sample_rows,
            only_if_raw,
        };
        (self.is_preset.then_some(CompUpdate::Preset))
            .or((self.samples || only_if_raw).then_some(sample))
    }

    fn format(&self) -> Result<FileFormat> {
        let shared = &self.shared;
        let has = |option| shared.has(option);
        shared.check()?;
        shared.exclude("parquet", TEXT_OPTIONS)?;
        shared.exclude("header", &["ignoreheader"])?;
        shared.exclude("maxerror", &["ignoreallerrors"])?;
        shared.exclude("csv", &["escape", "removequotes"])?;
        shared.exclude("fixedwidth", &["removequotes"])?;
        shared.exclude("json", &["fillrecord", "ignoreblanklines", "removequotes"])?;
        shared.exclude("avro", NOT_FOR_AVRO)?;
        let shape = if has("fillrecord") {
            RowShape::Filled
        } else {
            RowShape::Exact
        };
        if has("parquet") {
            let replacement = self.text.values.replacement;
            return Ok(FileFormat::Parquet(ParquetFormat {
                shape,
                serializes: has("serializetojson"),
                truncates: false,
                replacement,
            }));
        }
        if has("serializetojson") {
            return Err(conflict(
                "SERIALIZETOJSON can be used only with PARQUET".to_owned(),
            ));
        }
        if has("quote") && !has("csv") {
            return Err(conflict("QUOTE can be used only with CSV".to_owned()));
        }
        let mut format = self.text.clone();
        if let Some(widths) = &shared.widths {
            format.dialect = Dialect::FixedWidth(widths.clone());
        } else if has("escape") || has("removequotes") {
            format.dialect = Dialect::Marked {
                escapes: has("escape"),
                removes_quotes: has("removequotes"),
            };
        }
        format.compression = shared.compression();
        format.delimiter = shared.delimiter_or_default();
        format.quote = has("csv").then(|| format.quote.unwrap_or(b'"'));
        format.ignores_blank_lines = has("ignoreblanklines");
        (format.shape, format.is_avro) = (shape, has("avro"));
        format.null_text = shared.null_text.clone().unwrap_or(format.null_text);
        let values = &mut format.values;
        values.empty_as_null = has("emptyasnull");
        values.blanks_as_null = has("blanksasnull");
        values.trims_blanks = has("trimblanks");
        values.truncates = has("truncatecolumns");
        values.rounds_decimals = has("roundec");
        values.accepts_any_date = has("acceptanydate");
        if format.quote == Some(format.delimiter) {
            return Err(invalid(
                "COPY DELIMITER and QUOTE must be different".to_owned(),
            ));
        }
        Ok(format.into())
    }
}

fn json_mapping(argument: &str) -> JsonMapping {
    match &*argument.to_lowercase() {
        "auto" => JsonMapping::ByName {
            ignores_case: false,
        },
        "auto ignorecase" => JsonMapping::ByName { ignores_case: true },
        "noshred" => JsonMapping::Paths(vec![JsonPath::default()]),
        _ => JsonMapping::File(argument.to_owned()),
    }
}

/// PostgreSQL's list gives it as a string.
fn charset(reader: &mut Reader) -> Result<Charset> {
    let position = reader.position();
    let name = reader.string().or_else(|_| reader.identifier())?;
    Ok(match &*name.to_lowercase().replace(['-', '_'], "") {
        "utf8" => Charset::Utf8,
        "utf16" => Charset::Utf16,
        "utf16le" => Charset::Utf16Le,
        "utf16be" => Charset::Utf16Be,
        "iso88591" | "latin1" => Charset::Latin1,
        _ => {
            return Err(invalid(
                "ENCODING must be UTF8, UTF16, UTF16LE, UTF16BE or ISO88591".to_owned(),
            )
            .at(position));
        }
    })
}

fn date_format(reader: &mut Reader, is_for_time: bool) -> Result<DateFormat> {
    let (position, text) = (reader.position(), reader.string()?);
    Ok(match &*text.to_lowercase() {
        "auto" => DateFormat::Auto,
        "epochsecs" if is_for_time => DateFormat::Epoch(1_000_000),
        "epochmillisecs" if is_for_time => DateFormat::Epoch(1000),
        // Spelling out the default changes nothing.
        "yyyy-mm-dd" | "yyyy-mm-dd hh:mi:ss" | "yyyy-mm-dd hh24:mi:ss" => DateFormat::YearFirst,
        _ => DateFormat::Pattern(DatePattern::parse(&text).map_err(|error| error.at(position))?),
    })
}
