//! Finds the schema, the relation or the function that a name means.
//!
//! A relation is had only for a stated [`Need`], so no statement can forget its check.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use slipher_common::access::{PrincipalKind, Privileges};
use slipher_common::function::signature;
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::statement::{FunctionName, TableName};

use crate::catalog::{
    Database, DatabaseId, Function, Kind, Need, PrincipalId, Rights, Schema, SchemaId, Snapshot,
    Table,
};
use crate::cluster::SliceMap;
use crate::system::{self, SystemTable};

/// Stands for the session's own temporary schema.
pub const TEMPORARY_SCHEMA: &str = "pg_temp";

#[derive(Clone)]
pub struct Names {
    pub snapshot: Arc<Snapshot>,
    /// The same without the transaction's own changes.
    pub committed: Arc<Snapshot>,
    /// The latest commit as the statement began, which a fixed snapshot is behind.
    pub latest: Arc<Snapshot>,
    /// Those of the session's user, or inside a view those of its owner.
    pub rights: Arc<Rights>,
    pub map: Arc<SliceMap>,
    /// The session's, or inside a view the one that it was written in.
    pub database: DatabaseId,
    /// Schemas that do not exist, or that the user may not use, are passed over.
    pub search_path: Vec<String>,
    /// Set by the session's first temporary table. After a rollback the schema may be missing.
    pub temporary: Arc<OnceLock<SchemaId>>,
    /// Set once the statement has named a permanent relation, and so depends on `snapshot`.
    pub touched_table: Arc<AtomicBool>,
    /// Inside a view, its [`crate::catalog::StoredQuery::newest_function`].
    pub newest_function: Option<u32>,
}

impl Names {
    /// With no name, the session's own.
    pub fn database(&self, name: Option<&str>) -> Result<&Database> {
        match name {
            Some(name) => self
                .snapshot
                .database(name)
                .ok_or_else(|| no_such_database(name)),
            None => (self.snapshot.databases.get(&self.database)).ok_or_else(|| {
                SqlError::new(
                    SqlState::InvalidCatalogName,
                    "the database of the session or the view has been dropped",
                )
            }),
        }
    }

    /// A permanent schema.
    pub fn schema(&self, database: Option<&str>, name: &str) -> Result<&Schema> {
        let database = self.database(database)?.id;
        let found = self
            .snapshot
            .schema(database, name)
            .filter(|schema| !schema.temporary);
        found.ok_or_else(|| {
            let known = self
                .snapshot
                .schemas
                .values()
                .filter(|schema| schema.database == database && !schema.temporary);
            SqlError::new(
                SqlState::InvalidSchemaName,
                format!("schema \"{name}\" does not exist"),
            )
            .suggest(name, known.map(|schema| &schema.name))
        })
    }

    /// A permanent schema on which the user has what `need` says.
    pub fn schema_for(&self, database: Option<&str>, name: &str, need: Need) -> Result<&Schema> {
        let schema = self.schema(database, name)?;
        self.rights
            .require(schema.id.0, need, "schema", name)
            .map(|()| schema)
    }

    /// Likewise, a database.
    pub fn database_for(&self, name: Option<&str>, need: Need) -> Result<&Database> {
        let database = self.database(name)?;
        self.rights
            .require(database.id.0, need, "database", &database.name)
            .map(|()| database)
    }

    pub fn path(&self) -> impl Iterator<Item = &Schema> {
        let found = self
            .search_path
            .iter()
            .filter_map(|name| self.snapshot.schema(self.database, name));
        found.filter(|schema| !schema.temporary && self.rights.may_use(schema.id.0))
    }

    pub fn current_schema(&self) -> Option<&str> {
        let mut path = self.search_path.iter().map(String::as_str);
        path.find(|&name| system::is_schema(name) || self.path().any(|schema| schema.name == name))
    }

    /// Where to look for `name`, in order.
    pub fn schemas(&self, name: &TableName) -> Result<Vec<SchemaId>> {
        let temporary = self.temporary.get().copied().into_iter();
        Ok(match name.schema.as_deref() {
            None => temporary
                .chain(self.path().map(|schema| schema.id))
                .collect(),
            Some(schema) if system::is_schema(schema) => Vec::new(),
            Some(schema) if self.is_own_temporary(schema) => temporary.collect(),
            Some(schema) => vec![
                self.schema_for(
                    name.database.as_deref(),
                    schema,
                    Need::Every(Privileges::USAGE),
                )?
                .id,
            ],
        })
    }

    pub fn is_own_temporary(&self, schema: &str) -> bool {
        let own = self
            .temporary
            .get()
            .and_then(|id| self.snapshot.schemas.get(id));
        schema == TEMPORARY_SCHEMA || own.is_some_and(|own| own.name == schema)
    }

    /// For something permanent.
    pub fn schema_to_create_in(&self, name: &TableName) -> Result<SchemaId> {
        self.refuse_system_name(name)?;
        let schema = match &name.schema {
            Some(schema) => self.schema(name.database.as_deref(), schema)?,
            None => self.path().next().ok_or_else(|| {
                SqlError::new(
                    SqlState::InvalidSchemaName,
                    "no schema has been selected to create in",
                )
            })?,
        };
        (self.rights).require(schema.id.0, Need::CREATE, "schema", &schema.name)?;
        Ok(schema.id)
    }

    pub fn refuse_system_name(&self, name: &TableName) -> Result<()> {
        if name.schema.as_deref().is_some_and(system::is_schema) || system_table(name).is_some() {
            return Err(read_only(name));
        }
        Ok(())
    }

    /// A table or a view that statements may change.
    pub fn relation(&self, name: &TableName, need: Need) -> Result<&Arc<Table>> {
        if system_table(name).is_some() {
            return Err(read_only(name));
        }
        let schemas = self.schemas(name)?;
        let found = schemas
            .iter()
            .find_map(|&schema| self.snapshot.table(schema, &name.table));
        let table = found.ok_or_else(|| {
            let in_reach = self
                .snapshot
                .definitions()
                .filter(|table| schemas.contains(&table.schema));
            name.not_found()
                .suggest(&name.table, in_reach.map(|table| &table.name))
        })?;
        self.open(table, need).map(|()| table)
    }

    /// For a relation that the statement is about to use.
    pub fn open(&self, table: &Table, need: Need) -> Result<()> {
        self.rights.require_on(&table.definition, need)?;
        if !self.snapshot.is_temporary(table.definition.schema) {
            self.touched_table.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    pub fn table(&self, name: &TableName, need: Need) -> Result<&Arc<Table>> {
        let table = self.relation(name, need)?;
        expect_kind(table, Kind::Table).map(|()| table)
    }

    /// The functions of this name. Of those with one signature, the search path picks the first.
    pub fn overloads(&self, name: &TableName) -> Result<Vec<&Function>> {
        let mut found: Vec<&Function> = Vec::new();
        for schema in self.schemas(name)? {
            for function in self.snapshot.functions.named(&name.table) {
                let hides =
                    |known: &&Function| known.definition.takes(&function.definition.parameters);
                if function.schema == schema && self.trusts(function) && !found.iter().any(hides) {
                    found.push(function);
                }
            }
        }
        Ok(found)
    }

    /// Otherwise anyone could put a function in the way of a view's, and be handed what that hides.
    fn trusts(&self, function: &Function) -> bool {
        let is_superusers = || {
            self.rights
                .of_owner(function.id)
                .is_ok_and(|owner| owner.is_superuser())
        };
        self.newest_function.is_none_or(|newest| {
            function.id <= newest
                || self.rights.access.owner_of(function.id) == self.rights.user.id
                || is_superusers()
        })
    }

    /// The one function that `wanted` means.
    pub fn function(&self, wanted: &FunctionName) -> Result<&Function> {
        let mut found = self.overloads(&wanted.name)?;
        let mut name = wanted.name.to_string();
        if let Some(types) = &wanted.parameters {
            found.retain(|function| function.definition.takes(types));
            name = signature(&name, types);
        }
        match found[..] {
            [function] => Ok(function),
            [] => Err(SqlError::new(
                SqlState::UndefinedFunction,
                format!("function {name} does not exist"),
            )),
            _ => Err(SqlError::new(
                SqlState::AmbiguousFunction,
                format!("function name \"{name}\" is not unique"),
            )
            .hint("List the types of its arguments.")),
        }
    }

    pub fn user(&self, name: &str) -> Result<PrincipalId> {
        Ok(self.rights.access.named(PrincipalKind::User, name)?.id)
    }

    pub fn system_table(&self, name: &TableName) -> Option<SystemTable> {
        let is_on_path = self
            .search_path
            .iter()
            .any(|schema| schema == system::INFORMATION_SCHEMA);
        let is_free = || {
            self.path()
                .all(|schema| self.snapshot.table(schema.id, &name.table).is_none())
        };
        system_table(name).or_else(|| {
            SystemTable::named(system::INFORMATION_SCHEMA, &name.table)
                .filter(|_| name.schema.is_none() && is_on_path && is_free())
        })
    }

    /// Goes on from another view of the transaction.
    pub fn move_to(&mut self, snapshot: Arc<Snapshot>) -> Result<()> {
        self.rights = Arc::new(Rights::of(snapshot.access.clone(), self.rights.user.id)?);
        self.snapshot = snapshot;
        Ok(())
    }
}

/// The one that `name` means whatever the search path.
pub fn system_table(name: &TableName) -> Option<SystemTable> {
    SystemTable::named(
        name.schema.as_deref().unwrap_or(system::SCHEMA),
        &name.table,
    )
}

pub fn expect_kind(table: &Table, wanted: Kind) -> Result<()> {
    let (name, kind) = (&table.definition.name, table.definition.kind);
    match kind == wanted {
        true => Ok(()),
        false => Err(SqlError::new(
            SqlState::WrongObjectType,
            format!("\"{name}\" is not {}", wanted.with_article()),
        )
        .detail(format!("It is {}.", kind.with_article()))),
    }
}

pub fn no_such_database(name: &str) -> SqlError {
    SqlError::new(
        SqlState::InvalidCatalogName,
        format!("database \"{name}\" does not exist"),
    )
}

fn read_only(name: &TableName) -> SqlError {
    let message = format!(
        "permission denied: \"{}\" belongs to the system catalog",
        name.table
    );
    SqlError::new(SqlState::InsufficientPrivilege, message)
}
