//! From an object's name to its OID, and from that to what the catalog says of it.
//!
//! As in PostgreSQL, an unknown name is an error and an unknown OID gives NULL.

use datafusion::common::ScalarValue;
use slipher_common::Result;
use slipher_common::function::SqlFunction;
use slipher_common::ids::TableId;
use slipher_common::lexicon::{Lexicon, quote_identifier};
use slipher_common::types::SqlType;
use slipher_sql::statement::{FunctionName, TableName};
use slipher_sql::{Args, parse_name, parse_type};

use crate::catalog::{DatabaseId, Function, Key, Need, SchemaId, Table, TableDefinition};
use crate::commands::Scope;
use crate::system::{
    self, SystemTable, fixed_oid, index_text, key_text, type_name, type_named, view_text,
};

/// Drivers tell an array type by this function, which `pg_type` names.
const ARRAY_INPUT: &str = "array_in";

/// An argument that is a number, or the digits of one, is an OID already.
fn oid_or(args: &Args, position: usize, find: impl FnOnce(&str) -> Result<u32>) -> Result<u32> {
    let text = args.text(position);
    match args.is_text(position) {
        true => text.parse().or_else(|_| find(&text)),
        false => args.oid(position),
    }
}

pub fn type_oid(args: &Args) -> Result<u32> {
    oid_or(args, 0, |name| {
        let known = type_named(name.trim_start_matches("pg_catalog."));
        known.map_or_else(|| Ok(parse_type(name)?.identity().0), Ok)
    })
}

impl Scope {
    fn name_in(&self, text: &str) -> Result<TableName> {
        let setting = self.settings.get(Lexicon::CASE_SETTING)?;
        parse_name(
            text,
            Lexicon::default().after(Lexicon::CASE_SETTING, Some(&setting)),
        )
    }

    pub(super) fn database_oid(&self, args: &Args, position: usize) -> Result<u32> {
        oid_or(args, position, |name| {
            Ok(self.names.database(Some(name))?.id.0)
        })
    }

    pub(super) fn schema_oid(&self, args: &Args, position: usize) -> Result<u32> {
        oid_or(args, position, |name| {
            let name = name.trim_matches('"');
            let built_in = system::SCHEMAS
                .iter()
                .find(|it| it.1 == name)
                .map(|it| it.0);
            let stored = self
                .names
                .snapshot
                .schema(self.names.database, name)
                .map(|it| it.id.0);
            built_in
                .or(stored)
                .map_or_else(|| Ok(self.names.schema(None, name)?.id.0), Ok)
        })
    }

    pub(super) fn relation_oid(&self, args: &Args, position: usize) -> Result<u32> {
        oid_or(args, position, |text| {
            let (name, names) = (self.name_in(text)?, &self.names);
            if let Some(table) = names.system_table(&name) {
                return Ok(table.oid);
            }
            // Names are no secret, so it takes no USAGE to look in a schema.
            let schema = name
                .schema
                .as_deref()
                .and_then(|schema| names.schema(name.database.as_deref(), schema).ok());
            match schema.and_then(|schema| names.snapshot.table(schema.id, &name.table)) {
                Some(table) => Ok(table.definition.id.0),
                None => Ok(names.relation(&name, Need::NOTHING)?.definition.id.0),
            }
        })
    }

    /// From a name, or a signature such as `f(integer)`.
    pub(super) fn function_oid(&self, args: &Args, position: usize) -> Result<u32> {
        oid_or(args, position, |text| {
            let (name, types) = text.split_once('(').map_or((text, None), |(name, rest)| {
                (name, rest.trim().strip_suffix(')'))
            });
            let name = self.name_in(name)?;
            if name.table == ARRAY_INPUT {
                return Ok(fixed_oid(ARRAY_INPUT));
            }
            let types = types.map(|list| {
                list.split(',')
                    .filter(|it| !it.trim().is_empty())
                    .map(parse_type)
                    .collect()
            });
            Ok(self
                .names
                .function(&FunctionName {
                    name,
                    parameters: types.transpose()?,
                })?
                .id)
        })
    }

    pub(super) fn table_with(&self, oid: u32) -> Option<&Table> {
        self.names
            .snapshot
            .tables
            .get(&TableId(oid))
            .map(|it| &**it)
    }

    fn function_with(&self, oid: u32) -> Option<&Function> {
        self.names.snapshot.functions.iter().find(|it| it.id == oid)
    }

    fn key_with(&self, oid: u32) -> Option<(&TableDefinition, &Key)> {
        self.names
            .snapshot
            .definitions()
            .find_map(|table| Some((table, table.keys.iter().find(|key| key.id == oid)?)))
    }

    fn is_visible(&self, table: &TableDefinition) -> bool {
        let found = self
            .names
            .relation(&TableName::bare(&table.name), Need::NOTHING);
        found.is_ok_and(|found| found.definition.id == table.id)
    }

    /// With its schema, unless the search path leads to it.
    fn short_name(&self, table: &TableDefinition, name: &str) -> String {
        match self
            .schema_name(table.schema.0)
            .filter(|_| !self.is_visible(table))
        {
            Some(schema) => format!("{schema}.{}", quote_identifier(name)),
            None => quote_identifier(name),
        }
    }

    pub(super) fn relation_name(&self, oid: u32) -> Option<String> {
        let table = self
            .table_with(oid)
            .map(|it| self.short_name(&it.definition, &it.definition.name));
        let system = || {
            SystemTable::with_oid(oid).map(|it| match it.schema {
                system::SCHEMA => it.name.to_owned(),
                schema => format!("{schema}.{}", it.name),
            })
        };
        table.or_else(system).or_else(|| {
            self.key_with(oid)
                .map(|(table, key)| self.short_name(table, &key.name))
        })
    }

    pub(super) fn schema_name(&self, oid: u32) -> Option<String> {
        let stored = self
            .names
            .snapshot
            .schemas
            .get(&SchemaId(oid))
            .map(|it| &*it.name);
        stored
            .or_else(|| Some(system::SCHEMAS.iter().find(|it| it.0 == oid)?.1))
            .map(quote_identifier)
    }

    pub(super) fn function_name(&self, oid: u32) -> Option<String> {
        let stored = self.function_with(oid).map(|it| &*it.definition.name);
        stored
            .or((oid == fixed_oid(ARRAY_INPUT)).then_some(ARRAY_INPUT))
            .map(quote_identifier)
    }

    pub(super) fn function_types(
        &self,
        args: &Args,
        types: fn(&SqlFunction) -> &[SqlType],
    ) -> Result<ScalarValue> {
        let function = self.function_with(args.oid(0)?);
        Ok(text(function.map(|it| {
            Vec::from_iter(types(&it.definition).iter().copied().map(type_name)).join(", ")
        })))
    }
}

fn text(value: Option<String>) -> ScalarValue {
    ScalarValue::Utf8View(value)
}

pub fn view_definition(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let oid = scope.relation_oid(args, 0)?;
    let stored = scope
        .table_with(oid)
        .and_then(|it| view_text(&scope.names.snapshot, &it.definition));
    Ok(text(stored.or_else(|| {
        Some(format!("{};", SystemTable::with_oid(oid)?.query()?))
    })))
}

pub fn key_definition(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let name_of = |parent: &TableDefinition| scope.short_name(parent, &parent.name);
    Ok(text(scope.key_with(args.oid(0)?).map(|(table, key)| {
        key_text(&scope.names.snapshot, table, key, name_of)
    })))
}

/// With a second argument other than 0, the name of that column of the index.
pub fn index_definition(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let place = if args.is_null(1) {
        0
    } else {
        args.oid(1)? as usize
    };
    Ok(text(
        scope
            .key_with(args.oid(0)?)
            .filter(|(_, key)| key.has_index())
            .map(|(table, key)| match place {
                0 => index_text(&scope.names.snapshot, table, key),
                _ => table
                    .names(&key.columns)
                    .get(place - 1)
                    .copied()
                    .map(quote_identifier)
                    .unwrap_or_default(),
            }),
    ))
}

pub fn comment(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let (oid, snapshot) = (scope.relation_oid(args, 0)?, &scope.names.snapshot);
    let found = (scope.table_with(oid).map(|it| &it.definition.comment))
        .or_else(|| Some(&snapshot.schemas.get(&SchemaId(oid))?.comment))
        .or_else(|| Some(&snapshot.databases.get(&DatabaseId(oid))?.comment))
        .or_else(|| Some(&scope.key_with(oid)?.1.comment));
    Ok(text(found.cloned().flatten()))
}

pub fn column_comment(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let (table, place) = (
        scope.table_with(scope.relation_oid(args, 0)?),
        args.oid(1)? as usize,
    );
    Ok(text(table.and_then(|it| {
        it.definition
            .columns
            .get(place.checked_sub(1)?)?
            .comment
            .clone()
    })))
}

pub fn is_relation_visible(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let oid = args.oid(0)?;
    let system = || {
        SystemTable::with_oid(oid).map(|it| {
            scope
                .names
                .system_table(&TableName::bare(it.name))
                .is_some_and(|found| found.oid == oid)
        })
    };
    let table = scope
        .table_with(oid)
        .map(|it| scope.is_visible(&it.definition));
    Ok(table
        .or_else(system)
        .or_else(|| Some(scope.is_visible(scope.key_with(oid)?.0)))
        .into())
}

pub fn is_function_visible(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let Some(function) = scope.function_with(args.oid(0)?) else {
        return Ok(ScalarValue::Null);
    };
    let found = scope
        .names
        .overloads(&TableName::bare(&function.definition.name))?;
    Ok(found.iter().any(|it| it.id == function.id).into())
}

/// Of one copy.
pub fn relation_bytes(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    Ok(scope
        .table_with(scope.relation_oid(args, 0)?)
        .map(Table::stored_bytes)
        .into())
}

pub fn database_bytes(scope: &Scope, args: &Args) -> Result<ScalarValue> {
    let (database, snapshot) = (scope.database_oid(args, 0)?, &scope.names.snapshot);
    let is_within = |table: &&Table| {
        snapshot
            .database_of(table.definition.schema)
            .is_some_and(|it| it.id.0 == database)
    };
    Ok(snapshot
        .tables
        .values()
        .map(|it| &**it)
        .filter(is_within)
        .map(Table::stored_bytes)
        .sum::<u64>()
        .into())
}
