//! CREATE EXTERNAL, and the forms of ALTER TABLE that only an external table has.

use std::collections::BTreeMap;

use slipher_common::load::{Credentials, ExternalFormat, ExternalLayout, NULL_PROPERTY, S3Access};
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError};
use sqlparser::tokenizer::Token;

use super::columns::column_type;
use super::copy_job::unstorable_keys;
use super::options::{character, conflict, invalid, role};
use super::reader::Reader;
use crate::statement::{CreateExternalTable, Ddl, ExternalChange, NewTable, PartitionValues};

const HIVE_DELIMITER: u8 = 1;
/// What Spectrum makes of Hive's STRING.
const STRING_BYTES: u32 = 16_383;

/// CREATE EXTERNAL has been read.
pub(super) fn create(reader: &mut Reader) -> Result<Ddl> {
    reader.refuse("CREATE EXTERNAL ", &["function", "model", "view"])?;
    match reader.expect_any(&["schema", "table"])? {
        "schema" => schema(reader),
        _ => table(reader).map(Ddl::CreateExternalTable),
    }
}

fn schema(reader: &mut Reader) -> Result<Ddl> {
    reader.confidential = true;
    let (if_not_exists, name) = (reader.eat("if not exists"), reader.identifier()?);
    reader.expect("from")?;
    let others = [
        "hive metastore",
        "kafka",
        "kinesis",
        "msk",
        "mysql",
        "postgres",
        "redshift",
    ];
    reader.refuse("an external schema from ", &others)?;
    reader.eat("data catalog");
    reader.expect("database")?;
    let (database, mut access) = (reader.string()?, S3Access::default());
    while !reader.at_statement_end() {
        if reader
            .eat_any(&["access_key_id", "credentials", "secret_access_key"])
            .is_some()
        {
            return Err(unstorable_keys("an external schema"));
        }
        reader.refuse(
            "an external schema with ",
            &["catalog_id", "catalog_role", "secret_arn", "uri"],
        )?;
        match reader.expect_any(&[
            "region",
            "iam_role default",
            "iam_role",
            "create external database if not exists",
        ])? {
            "region" => access.region = Some(reader.string()?),
            "iam_role default" => access.credentials = Credentials::Role("default".to_owned()),
            "iam_role" => access.credentials = Credentials::Role(role(reader)?),
            // The schema itself holds the tables.
            _ => {}
        }
    }
    Ok(Ddl::CreateExternalSchema {
        name,
        if_not_exists,
        database,
        access,
    })
}

fn table(reader: &mut Reader) -> Result<CreateExternalTable> {
    let if_not_exists = reader.eat("if not exists");
    let table = NewTable {
        if_not_exists,
        ..NewTable::named(reader.table_name()?, false)
    };
    if reader.peek() != &Token::LParen {
        return Err(reader
            .unsupported("CREATE EXTERNAL TABLE without a list of columns")
            .hint("Write the files with UNLOAD, and then declare the table."));
    }
    let columns = reader.list(column)?;
    let partition_columns = match reader.eat("partitioned by") {
        true => reader.list(column)?,
        false => Vec::new(),
    };
    let row_format = reader
        .eat("row format")
        .then(|| row_format(reader))
        .transpose()?;
    let null_text = reader
        .eat("null defined as")
        .then(|| reader.string())
        .transpose()?;
    let stored = reader
        .eat("stored as")
        .then(|| file_format(reader))
        .transpose()?
        .flatten();
    let layout = match (row_format, stored) {
        (Some(rows), Some(files)) if rows != files => {
            return Err(conflict("ROW FORMAT does not suit STORED AS".to_owned()));
        }
        _ => row_format.or(stored).unwrap_or(ExternalLayout::Delimited {
            delimiter: HIVE_DELIMITER,
            escapes: false,
        }),
    };
    reader.expect("location")?;
    let location = reader.string()?;
    let mut properties = match reader.eat_any(&["table properties", "tblproperties"]) {
        Some(_) => properties(reader)?,
        None => BTreeMap::new(),
    };
    properties.extend(null_text.map(|text| (NULL_PROPERTY.to_owned(), text)));
    Ok(CreateExternalTable {
        table,
        columns,
        partition_columns,
        location,
        format: ExternalFormat { layout, properties },
    })
}

fn column(reader: &mut Reader) -> Result<(String, SqlType)> {
    let name = reader.identifier()?;
    reader
        .refuse("a column of type ", &["array", "map", "struct"])
        .map_err(|error| error.hint("Declare it as SUPER."))?;
    Ok((
        name,
        match reader.eat_any(&["string", "double precision", "double"]) {
            Some("string") => SqlType::Varchar(STRING_BYTES),
            Some(_) => SqlType::Double,
            None => column_type(reader)?,
        },
    ))
}

fn row_format(reader: &mut Reader) -> Result<ExternalLayout> {
    if reader.expect_any(&["delimited", "serde"])? == "serde" {
        return serde(reader);
    }
    let (mut delimiter, mut escapes) = (HIVE_DELIMITER, false);
    while let Some(clause) =
        reader.eat_any(&["fields terminated by", "escaped by", "lines terminated by"])
    {
        if clause == "fields terminated by" {
            delimiter = character(reader, "FIELDS TERMINATED BY")?;
            continue;
        }
        let refusal = reader.unsupported(&format!("{} this character", clause.to_uppercase()));
        match (clause, &*reader.string()?) {
            ("escaped by", "\\") => escapes = true,
            ("lines terminated by", "\n" | "\\n") => {}
            _ => return Err(refusal),
        }
    }
    Ok(ExternalLayout::Delimited { delimiter, escapes })
}

fn serde(reader: &mut Reader) -> Result<ExternalLayout> {
    let (position, class) = (reader.position(), reader.string()?);
    let mut given = match reader.eat("with serdeproperties") {
        true => properties(reader)?,
        false => BTreeMap::new(),
    };
    // These say what holds anyway. Hive writes the first, which names its delimiter, into every definition.
    let usual = [
        ("serialization.format", "1"),
        ("ignore.malformed.json", "false"),
        ("strip.outer.array", "false"),
        ("case.insensitive", "true"),
    ];
    given.retain(|name, value| {
        !usual.contains(&(name, &value.to_lowercase()))
            && name != "wholeFile"
            && name != "avro.schema.literal"
    });
    let mut take = |name: &str, default: u8| match given.remove(name).as_deref().map(str::as_bytes)
    {
        None => Ok(default),
        Some(&[byte]) if !matches!(byte, b'\n' | b'\r') => Ok(byte),
        Some(_) => Err(invalid(format!(
            "\"{name}\" must be one ASCII character, and not a line break"
        ))),
    };
    let layout = match class.rsplit('.').next() {
        Some("OpenCSVSerde") => {
            let (delimiter, quote) = (take("separatorChar", b',')?, take("quoteChar", b'"')?);
            if delimiter == quote {
                return Err(invalid(
                    "the separator and the quote must be different".to_owned(),
                ));
            } else if take("escapeChar", quote)? != quote {
                return Err(SqlError::unsupported("an escapeChar other than the quote")
                    .hint("Leave it out if the files write a quote inside a field as two."));
            }
            ExternalLayout::Csv { delimiter, quote }
        }
        Some("LazySimpleSerDe") => {
            let fallback = take("serialization.format", HIVE_DELIMITER)?;
            ExternalLayout::Delimited {
                delimiter: take("field.delim", fallback)?,
                escapes: match take("escape.delim", 0)? {
                    0 => false,
                    b'\\' => true,
                    _ => {
                        return Err(SqlError::unsupported(
                            "an escape.delim other than a backslash",
                        ));
                    }
                },
            }
        }
        Some("JsonSerDe") => ExternalLayout::Json,
        Some("AvroSerDe") => ExternalLayout::Avro,
        Some("ParquetHiveSerDe") => ExternalLayout::Parquet,
        _ => return Err(SqlError::unsupported(format_args!("SERDE \"{class}\"")).at(position)),
    };
    match given.keys().next() {
        Some(name) => Err(SqlError::unsupported(format_args!(
            "SERDE property \"{name}\""
        ))),
        None => Ok(layout),
    }
}

/// `None` for text, whose layout is ROW FORMAT's to give.
fn file_format(reader: &mut Reader) -> Result<Option<ExternalLayout>> {
    reader.refuse("the file format ", &["orc", "rcfile", "sequencefile"])?;
    Ok(
        match reader.expect_any(&["parquet", "avro", "textfile", "inputformat"])? {
            "parquet" => Some(ExternalLayout::Parquet),
            "avro" => Some(ExternalLayout::Avro),
            "textfile" => None,
            _ => {
                let class = reader.string()?;
                reader.expect("outputformat")?;
                reader.string()?;
                match class.rsplit('.').next() {
                    Some("MapredParquetInputFormat") => Some(ExternalLayout::Parquet),
                    Some("AvroContainerInputFormat") => Some(ExternalLayout::Avro),
                    Some("TextInputFormat") => None,
                    _ => {
                        return Err(SqlError::unsupported(format_args!(
                            "INPUTFORMAT \"{class}\""
                        )));
                    }
                }
            }
        },
    )
}

fn properties(reader: &mut Reader) -> Result<BTreeMap<String, String>> {
    let pairs = reader.list(|reader| {
        let name = reader.string()?;
        reader.expect_token(Token::Eq)?;
        Ok((name, reader.string()?))
    })?;
    Ok(pairs.into_iter().collect())
}

/// Returns `None`, having read nothing, if the ALTER TABLE is of another kind.
pub(super) fn change(reader: &mut Reader) -> Result<Option<ExternalChange>> {
    let located = |reader: &mut Reader, words| {
        let values = partition_values(reader)?;
        reader.expect(words)?;
        reader.string().map(|location| (values, location))
    };
    let forms = [
        "add if not exists partition",
        "add partition",
        "drop if exists partition",
        "drop partition",
        "partition",
        "set location",
        "set table properties",
    ];
    Ok(Some(match reader.eat_any(&forms) {
        None => return Ok(None),
        Some("set location") => ExternalChange::Location(reader.string()?),
        Some("set table properties") => ExternalChange::Properties(properties(reader)?),
        Some("partition") => located(reader, "set location")
            .map(|(values, location)| ExternalChange::MovePartition(values, location))?,
        Some(words) if words.starts_with("drop") => ExternalChange::DropPartition {
            values: partition_values(reader)?,
            if_exists: words.contains("if"),
        },
        Some(words) => {
            let mut partitions = vec![located(reader, "location")?];
            while reader.eat("partition") {
                partitions.push(located(reader, "location")?);
            }
            ExternalChange::AddPartitions {
                partitions,
                if_not_exists: words.contains("if"),
            }
        }
    }))
}

fn partition_values(reader: &mut Reader) -> Result<PartitionValues> {
    reader.list(|reader| {
        let name = reader.identifier()?;
        reader.expect_token(Token::Eq)?;
        Ok((
            name,
            match reader.eat_any(&["true", "false"]) {
                Some(word) => word.to_owned(),
                None if matches!(reader.peek(), Token::SingleQuotedString(_)) => reader.string()?,
                None => reader.integer()?,
            },
        ))
    })
}
