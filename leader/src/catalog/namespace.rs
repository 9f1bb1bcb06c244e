//! Databases, and the schemas in them.

use serde::{Deserialize, Serialize};
use slipher_common::{Result, SqlError, SqlState};

use super::change::changed_meanwhile;
use super::external::ExternalSchema;
use super::relations::depended_on;
use super::snapshot::Snapshot;

const DEFAULT_RETENTION_MICROS: i64 = 3_600_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DatabaseId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SchemaId(pub u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Database {
    pub id: DatabaseId,
    /// Counts the changes to it. One made from an older version is a conflict.
    pub version: u32,
    pub name: String,
    /// How long its tables keep their earlier versions.
    pub retention_micros: i64,
    pub connection_limit: Option<u32>,
    pub comment: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Schema {
    pub id: SchemaId,
    /// As [`Database::version`].
    pub version: u32,
    pub database: DatabaseId,
    pub name: String,
    /// Whether it belongs to one session, and ends with it or with the epoch.
    pub temporary: bool,
    pub external: Option<ExternalSchema>,
    pub comment: Option<String>,
}

impl Database {
    /// A copy to change and then put in this one's place.
    pub fn next_version(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    pub fn new(id: DatabaseId, name: &str) -> Self {
        Self {
            id,
            version: 0,
            name: name.to_owned(),
            retention_micros: DEFAULT_RETENTION_MICROS,
            connection_limit: None,
            comment: None,
        }
    }
}

impl Schema {
    /// A copy to change and then put in this one's place.
    pub fn next_version(&self) -> Self {
        Self {
            version: self.version + 1,
            ..self.clone()
        }
    }

    pub fn new(id: SchemaId, database: DatabaseId, name: &str) -> Self {
        Self {
            id,
            version: 0,
            database,
            name: name.to_owned(),
            temporary: false,
            external: None,
            comment: None,
        }
    }
}

/// Checks that `version` comes next after `stored`, or is the first if nothing is stored.
pub(super) fn check_follows(stored: Option<u32>, version: u32, name: &str) -> Result<()> {
    match stored.map_or(0, |stored| stored + 1) == version {
        true => Ok(()),
        false => Err(changed_meanwhile(format_args!("\"{name}\""))),
    }
}

impl Snapshot {
    pub fn database(&self, name: &str) -> Option<&Database> {
        (self.databases.values()).find(|database| database.name == name)
    }

    pub fn schema(&self, database: DatabaseId, name: &str) -> Option<&Schema> {
        (self.schemas.values()).find(|schema| schema.database == database && schema.name == name)
    }

    pub fn database_of(&self, schema: SchemaId) -> Option<&Database> {
        self.databases.get(&self.schemas.get(&schema)?.database)
    }

    pub fn is_temporary(&self, schema: SchemaId) -> bool {
        (self.schemas.get(&schema)).is_some_and(|schema| schema.temporary)
    }

    pub(super) fn put_database(&mut self, database: &Database) -> Result<()> {
        let Database { id, name, .. } = database;
        check_follows(
            self.databases.get(id).map(|stored| stored.version),
            database.version,
            name,
        )?;
        if self.database(name).is_some_and(|other| other.id != *id) {
            let message = format!("database \"{name}\" already exists");
            return Err(SqlError::new(SqlState::DuplicateDatabase, message));
        }
        self.note_oid(id.0);
        self.databases.insert(*id, database.clone());
        Ok(())
    }

    pub(super) fn put_schema(&mut self, schema: &Schema) -> Result<()> {
        let Schema { id, name, .. } = schema;
        check_follows(
            self.schemas.get(id).map(|stored| stored.version),
            schema.version,
            name,
        )?;
        if !self.databases.contains_key(&schema.database) {
            return Err(changed_meanwhile("the database"));
        }
        if (self.schema(schema.database, name)).is_some_and(|other| other.id != *id) {
            let message = format!("schema \"{name}\" already exists");
            return Err(SqlError::new(SqlState::DuplicateSchema, message));
        }
        self.note_oid(id.0);
        self.schemas.insert(*id, schema.clone());
        Ok(())
    }

    pub(super) fn drop_database(&mut self, id: DatabaseId) -> Result<()> {
        self.databases.remove(&id);
        self.access.forget(id.0);
        self.drop_schemas_where(|schema| schema.database == id)
    }

    pub(super) fn drop_schemas_where(&mut self, is_doomed: impl Fn(&Schema) -> bool) -> Result<()> {
        let doomed = self.schemas.values().filter(|schema| is_doomed(schema));
        let doomed: Vec<_> = doomed.map(|schema| schema.id).collect();
        (doomed.into_iter()).try_for_each(|id| self.drop_schema(id, true))
    }

    pub(super) fn drop_schema(&mut self, id: SchemaId, cascade: bool) -> Result<()> {
        let Some(Schema { name, .. }) = self.schemas.remove(&id) else {
            return Ok(());
        };
        let relations = self.relations_in(id);
        let functions = self
            .functions
            .iter()
            .filter(|function| function.schema == id);
        let functions: Vec<_> = functions.cloned().collect();
        if !(cascade || relations.is_empty() && functions.is_empty()) {
            return Err(depended_on("schema", &name));
        }
        for function in &functions {
            self.functions.remove(function);
            self.access.forget(function.id);
        }
        self.access.forget(id.0);
        self.drop_relations(&relations, true)
    }
}
