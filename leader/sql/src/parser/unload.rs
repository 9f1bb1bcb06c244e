//! UNLOAD.

use slipher_common::files::Encryption;
use slipher_common::unload::{TextLayout, TextStyle, UnloadFormat, UnloadLayout};
use slipher_common::{Result, SqlError};
use sqlparser::tokenizer::Token;

use super::options::{Options, conflict, invalid, switch};
use super::parse_query;
use super::reader::Reader;
use crate::statement::{ExistingFiles, ManifestForm, Unload};

const MEGABYTE: f64 = (1 << 20) as f64;
const FILE_MEGABYTES: (f64, f64) = (5.0, 6.2 * 1024.0);
const ROW_GROUP_MEGABYTES: (f64, f64) = (32.0, 128.0);

const OPTIONS: &[&str] = &[
    "addquotes",
    "allowoverwrite",
    "cleanpath",
    "encrypted",
    "extension",
    "header",
    "kms_key_id",
    "maxfilesize",
    "parallel",
    "partition by",
    "rowgroupsize",
];

pub(super) fn parse(reader: &mut Reader) -> Result<Unload> {
    reader.expect_token(Token::LParen)?;
    let query = parse_query(&reader.string()?, reader.lexicon).map_err(SqlError::unplaced)?;
    reader.expect_token(Token::RParen)?;
    reader.expect("to")?;
    let location = reader.string()?;
    reader.confidential = true;

    let mut options = Options::default();
    let (mut file_megabytes, mut row_group_megabytes) = (FILE_MEGABYTES.1, ROW_GROUP_MEGABYTES.0);
    let (mut manifest, mut extension, mut key) = (None, None, None);
    let (mut partition_by, mut includes_partition, mut is_parallel) = (Vec::new(), false, true);
    while !reader.at_statement_end() {
        for filler in ["with", "format", "as"] {
            reader.eat(filler);
        }
        reader.refuse("UNLOAD with ", &["master_symmetric_key", "lzop"])?;
        match options.read(reader, OPTIONS)? {
            "manifest" if reader.eat("verbose") => manifest = Some(ManifestForm::Verbose),
            "manifest" => manifest = Some(ManifestForm::Short),
            "encrypted" => _ = reader.eat("auto"),
            "kms_key_id" => key = Some(header_value(reader)?),
            "extension" => extension = Some(reader.string()?),
            "parallel" => is_parallel = switch(reader),
            "maxfilesize" => file_megabytes = megabytes(reader, "MAXFILESIZE", FILE_MEGABYTES)?,
            "rowgroupsize" => {
                row_group_megabytes = megabytes(reader, "ROWGROUPSIZE", ROW_GROUP_MEGABYTES)?
            }
            "partition by" => {
                (partition_by, includes_partition) =
                    (reader.list(Reader::identifier)?, reader.eat("include"))
            }
            _ => {}
        }
    }
    let format = format(&options, (row_group_megabytes * MEGABYTE) as u64)?;
    let suffix = match (extension, options.compression()) {
        (Some(extension), _) if extension.contains(['/', '\0']) => {
            return Err(invalid("EXTENSION cannot hold a slash".to_owned()));
        }
        (Some(extension), _) => format!(".{}", extension.trim_start_matches('.')),
        (None, Some(compression)) => compression.suffix().to_owned(),
        (None, None) if options.has("parquet") => ".parquet".to_owned(),
        (None, None) => String::new(),
    };
    Ok(Unload {
        query,
        location,
        encryption: key
            .map(Encryption::KmsKey)
            .or(options.has("encrypted").then_some(Encryption::S3Managed)),
        layout: UnloadLayout {
            format,
            compression: options.compression(),
            suffix,
            is_parallel,
            max_file_bytes: (file_megabytes * MEGABYTE) as u64,
        },
        partition_by,
        includes_partition,
        manifest,
        existing: match (options.has("allowoverwrite"), options.has("cleanpath")) {
            (true, _) => ExistingFiles::Overwrite,
            (false, true) => ExistingFiles::Remove,
            (false, false) => ExistingFiles::Refuse,
        },
        access: options.access()?,
    })
}

fn format(options: &Options, row_group_bytes: u64) -> Result<UnloadFormat> {
    options.check()?;
    options.exclude("allowoverwrite", &["cleanpath"])?;
    options.exclude("addquotes", &["csv", "fixedwidth", "json", "parquet"])?;
    options.exclude("header", &["fixedwidth", "json"])?;
    options.exclude("csv", &["escape"])?;
    if options.has("parquet") {
        return Ok(UnloadFormat::Parquet { row_group_bytes });
    } else if options.has("rowgroupsize") {
        return Err(conflict(
            "ROWGROUPSIZE can be used only with PARQUET".to_owned(),
        ));
    } else if options.has("json") {
        return Ok(UnloadFormat::Json);
    } else if options.delimiter == Some(b'"') && (options.has("csv") || options.has("addquotes")) {
        return Err(invalid("the DELIMITER cannot be the quote".to_owned()));
    }
    Ok(UnloadFormat::Text(TextLayout {
        style: match &options.widths {
            Some(widths) => TextStyle::FixedWidth(widths.clone()),
            None if options.has("csv") => TextStyle::Csv,
            None => TextStyle::Delimited {
                adds_quotes: options.has("addquotes"),
                escapes: options.has("escape"),
            },
        },
        delimiter: options.delimiter_or_default(),
        null_text: options.null_text.clone().unwrap_or_default(),
        has_header: options.has("header"),
    }))
}

fn header_value(reader: &mut Reader) -> Result<String> {
    let (position, text) = (reader.position(), reader.string()?);
    match text.bytes().all(|byte| byte.is_ascii_graphic()) {
        true => Ok(text),
        false => Err(invalid("KMS_KEY_ID holds an invalid character".to_owned()).at(position)),
    }
}

fn megabytes(reader: &mut Reader, option: &str, (least, most): (f64, f64)) -> Result<f64> {
    let (position, number) = (reader.position(), reader.integer::<f64>()?);
    let size = if reader.eat_any(&["mb", "gb"]) == Some("gb") {
        number * 1024.0
    } else {
        number
    };
    match (least..=most).contains(&size) {
        true => Ok(size),
        false => {
            Err(invalid(format!("{option} must be from {least} MB to {most:.0} MB")).at(position))
        }
    }
}
