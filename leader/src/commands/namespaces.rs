//! CREATE, ALTER and DROP of schemas and databases.

use slipher_common::access::{Privileges, Verb};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::duration_micros;
use slipher_sql::statement::{Properties, Removal};

use super::Command;
use crate::catalog::{
    AccessChange, Change, Database, DatabaseId, ExternalSchema, Grant, LockMode, Need, PrincipalId,
    Schema, SchemaId, denied,
};

impl Command {
    pub(super) fn create_schema(
        &mut self,
        name: &str,
        if_not_exists: bool,
        owner: Option<&String>,
        external: Option<ExternalSchema>,
    ) -> Result<()> {
        let names = &self.scope.names;
        names.database_for(None, Need::CREATE)?;
        check_schema_name(name)?;
        if if_not_exists && names.snapshot.schema(names.database, name).is_some() {
            self.skip(format!("schema \"{name}\" already exists, skipping"));
            return Ok(());
        }
        let id = SchemaId(self.warehouse.catalog.new_oid());
        self.apply(Change::PutSchema(Schema {
            external,
            ..Schema::new(id, names.database, name)
        }))?;
        owner.map_or(Ok(()), |owner| self.hand_over(id.0, owner))
    }

    pub(super) fn alter_schema(&mut self, name: &str, properties: &Properties) -> Result<()> {
        let mut schema = self
            .scope
            .names
            .schema_for(None, name, Need::ALTER)?
            .next_version();
        if let Some(owner) = &properties.owner {
            self.hand_over(schema.id.0, owner)?;
        }
        let Some(new_name) = &properties.name else {
            return Ok(());
        };
        check_schema_name(new_name)?;
        schema.name.clone_from(new_name);
        self.apply(Change::PutSchema(schema))
    }

    pub(super) async fn drop_schemas(&mut self, removal: &Removal<String>) -> Result<()> {
        for name in &removal.names {
            let found = self
                .scope
                .names
                .schema_for(None, name, Need::DROP)
                .map(Schema::next_version);
            let Some(schema) = self.unless_missing(found, removal.if_exists)? else {
                continue;
            };
            let id = schema.id;
            // The new version conflicts with a rename, after which this would be the wrong schema.
            self.apply(Change::PutSchema(schema))?;
            let relations = self.scope.names.snapshot.relations_in(id);
            self.apply(Change::DropSchema {
                id,
                cascade: removal.cascade,
            })?;
            for relation in relations {
                self.transaction.lock(relation, LockMode::Exclusive).await?;
            }
        }
        Ok(())
    }

    pub(super) fn create_database(&mut self, name: &str, properties: &Properties) -> Result<()> {
        if !self.scope.user.account.creates_databases && !self.scope.names.rights.is_superuser() {
            return Err(denied(" to create a database"));
        }
        let catalog = &self.warehouse.catalog;
        let (id, public) = (DatabaseId(catalog.new_oid()), SchemaId(catalog.new_oid()));
        self.put_database(Database::new(id, name), properties)?;
        self.apply(Change::PutSchema(Schema::new(public, id, "public")))?;
        let grant = Grant::new(
            PrincipalId::PUBLIC,
            self.scope.user.id,
            Privileges::USAGE | Privileges::CREATE,
        );
        let verb = Verb::Grant { with_option: false };
        self.apply(Change::Access(AccessChange::Grant {
            object: public.0,
            verb,
            grant,
        }))?;
        properties
            .owner
            .as_ref()
            .map_or(Ok(()), |owner| self.hand_over(public.0, owner))
    }

    pub(super) fn alter_database(&mut self, name: &str, properties: &Properties) -> Result<()> {
        let mut database = self
            .scope
            .names
            .database_for(Some(name), Need::ALTER)?
            .next_version();
        if let Some(new_name) = &properties.name {
            self.check_unused(&database)?;
            database.name.clone_from(new_name);
        }
        self.put_database(database, properties)
    }

    fn put_database(&mut self, mut database: Database, properties: &Properties) -> Result<()> {
        database.connection_limit = properties
            .connection_limit
            .unwrap_or(database.connection_limit);
        if let Some(text) = &properties.retention {
            database.retention_micros = duration_micros(text)?;
            if database.retention_micros < 0 {
                return Err(SqlError::new(
                    SqlState::InvalidParameterValue,
                    "RETENTION cannot be negative",
                ));
            }
        }
        let id = database.id;
        self.apply(Change::PutDatabase(database))?;
        properties
            .owner
            .as_ref()
            .map_or(Ok(()), |owner| self.hand_over(id.0, owner))
    }

    pub(super) fn drop_databases(&mut self, removal: &Removal<String>) -> Result<()> {
        for name in &removal.names {
            if let Some(database) = self.unless_missing(
                self.scope.names.database_for(Some(name), Need::OWNERSHIP),
                removal.if_exists,
            )? {
                self.check_unused(database)?;
                self.apply(Change::DropDatabase(database.id))?;
            }
        }
        Ok(())
    }

    fn check_unused(&self, database: &Database) -> Result<()> {
        let user = match self.warehouse.workload.sessions.count_in(database.id) {
            0 => return Ok(()),
            _ if database.id == self.scope.names.database => "this session",
            _ => "another session",
        };
        Err(SqlError::new(
            SqlState::ObjectInUse,
            format!("database \"{}\" is in use by {user}", database.name),
        ))
    }
}

fn check_schema_name(name: &str) -> Result<()> {
    if name.starts_with("pg_") || name == "information_schema" {
        return Err(SqlError::new(
            SqlState::ReservedName,
            format!("unacceptable schema name \"{name}\""),
        )
        .detail("That name, and every one that begins with \"pg_\", is kept for system schemas."));
    }
    Ok(())
}
