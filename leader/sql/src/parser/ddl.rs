//! DROP, TRUNCATE, REFRESH and COMMENT, and the statements about schemas and databases.

use slipher_common::Result;
use sqlparser::tokenizer::Token;

use super::reader::Reader;
use super::{alter, function};
use crate::statement::{Commented, Ddl, Properties, RelationKind, Removal};

pub(super) fn refuse_other_objects(reader: &Reader, verb: &str) -> Result<()> {
    const OBJECTS: &[&str] = &[
        "datashare",
        "external",
        "index",
        "library",
        "model",
        "procedure",
        "sequence",
        "unique index",
    ];
    reader.refuse(verb, OBJECTS)
}

/// Returns `None`, having read nothing, if the statement is of another kind.
pub(super) fn parse(reader: &mut Reader) -> Result<Option<Ddl>> {
    let Some(first) = reader.eat_any(&["drop", "alter", "truncate", "refresh", "comment"]) else {
        return Ok(None);
    };
    Ok(Some(match first {
        "drop" => drop_objects(reader)?,
        "alter" => alter_object(reader)?,
        "truncate" => {
            reader.eat("table");
            Ddl::Truncate(reader.separated(Token::Comma, Reader::table_name)?)
        }
        "refresh" => {
            reader.expect("materialized view")?;
            let name = reader.table_name()?;
            reader.refuse("REFRESH with ", &["cascade"])?;
            reader.eat("restrict");
            Ddl::Refresh(name)
        }
        _ => comment(reader)?,
    }))
}

fn drop_objects(reader: &mut Reader) -> Result<Ddl> {
    refuse_other_objects(reader, "DROP ")?;
    let kind = match reader.expect_any(&[
        "table",
        "view",
        "materialized view",
        "function",
        "schema",
        "database",
    ])? {
        "table" => RelationKind::Table,
        "view" => RelationKind::View,
        "materialized view" => RelationKind::MaterializedView,
        "function" => return function::drop(reader),
        "schema" => {
            let mut schemas = removal(reader, Reader::identifier)?;
            // An external database is no more than a label of its schema.
            if reader.eat("drop external database") {
                schemas.cascade = reader.cascade();
            }
            return Ok(Ddl::DropSchemas(schemas));
        }
        _ => return removal(reader, Reader::identifier).map(Ddl::DropDatabases),
    };
    Ok(Ddl::DropRelations(
        kind,
        removal(reader, Reader::table_name)?,
    ))
}

pub(super) fn removal<'a, Name>(
    reader: &mut Reader<'a>,
    name: impl Fn(&mut Reader<'a>) -> Result<Name>,
) -> Result<Removal<Name>> {
    Ok(Removal {
        if_exists: reader.eat("if exists"),
        names: reader.separated(Token::Comma, name)?,
        cascade: reader.cascade(),
    })
}

fn alter_object(reader: &mut Reader) -> Result<Ddl> {
    refuse_other_objects(reader, "ALTER ")?;
    reader.refuse("ALTER ", &["function", "system"])?;
    let object =
        reader.expect_any(&["table", "view", "materialized view", "schema", "database"])?;
    if !matches!(object, "schema" | "database") {
        return alter::parse(reader);
    }
    let (name, mut properties) = (reader.identifier()?, Properties::default());
    if reader.eat("rename to") {
        properties.name = Some(reader.identifier()?);
    } else if reader.eat("owner to") {
        properties.owner = Some(reader.user()?);
    } else if reader.at_statement_end() {
        return Err(reader.unexpected());
    } else if object == "schema" {
        quota(reader)?;
    } else {
        database_options(reader, &mut properties)?;
    }
    Ok(match object {
        "schema" => Ddl::AlterSchema(name, properties),
        _ => Ddl::AlterDatabase(name, properties),
    })
}

pub(super) fn create_schema(reader: &mut Reader) -> Result<Ddl> {
    let if_not_exists = reader.eat("if not exists");
    let named_for_owner = reader.eat("authorization");
    let name = if named_for_owner {
        reader.user()?
    } else {
        reader.identifier()?
    };
    let owner = match named_for_owner {
        true => Some(name.clone()),
        false => reader
            .eat("authorization")
            .then(|| reader.user())
            .transpose()?,
    };
    quota(reader)?;
    reader.refuse("CREATE SCHEMA with ", &["create", "grant"])?;
    Ok(Ddl::CreateSchema {
        name,
        if_not_exists,
        owner,
    })
}

fn quota(reader: &mut Reader) -> Result<()> {
    reader.eat("quota unlimited");
    reader.refuse("", &["quota"])
}

pub(super) fn create_database(reader: &mut Reader) -> Result<Ddl> {
    let (name, mut properties) = (reader.identifier()?, Properties::default());
    reader.eat("with");
    if reader.eat("owner") {
        reader.eat_token(Token::Eq);
        properties.owner = Some(reader.user()?);
    }
    database_options(reader, &mut properties)?;
    Ok(Ddl::CreateDatabase(name, properties))
}

fn database_options(reader: &mut Reader, properties: &mut Properties) -> Result<()> {
    let options = [
        "retention",
        "isolation level snapshot",
        "collate case_sensitive",
        "connection limit",
    ];
    while let Some(option) = reader.eat_any(&options) {
        match option {
            "retention" => properties.retention = Some(reader.string()?),
            "connection limit" => {
                properties.connection_limit = Some(super::users::connection_limit(reader)?)
            }
            // The others state what holds of every database.
            _ => {}
        }
    }
    reader.refuse(
        "a database with ",
        &[
            "isolation level serializable",
            "collate case_insensitive",
            "from",
        ],
    )
}

fn comment(reader: &mut Reader) -> Result<Ddl> {
    reader.expect("on")?;
    let object = match reader.expect_any(&[
        "table",
        "view",
        "materialized view",
        "column",
        "constraint",
        "schema",
        "database",
    ])? {
        "column" => {
            let (table, column) = reader.column_name()?;
            Commented::Column(table, column)
        }
        "constraint" => {
            let key = reader.identifier()?;
            reader.expect("on")?;
            Commented::Key(reader.table_name()?, key)
        }
        "schema" => Commented::Schema(reader.identifier()?),
        "database" => Commented::Database(reader.identifier()?),
        _ => Commented::Relation(reader.table_name()?),
    };
    reader.expect("is")?;
    let text = (!reader.eat("null")).then(|| reader.string()).transpose()?;
    Ok(Ddl::Comment(object, text.filter(|text| !text.is_empty())))
}
