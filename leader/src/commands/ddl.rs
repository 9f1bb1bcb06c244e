//! Hands each DDL statement to its module, and runs the short ones: DROP, TRUNCATE and COMMENT.

use slipher_common::access::Privileges;
use slipher_common::{Result, SqlError, SqlState};
use slipher_protocol::Response;
use slipher_sql::statement::{Commented, Ddl, RelationKind, Removal, TableName};

use super::Command;
use super::names::expect_kind;
use crate::catalog::{Change, ExternalSchema, Kind, LockMode, Need};

impl Command {
    pub(super) async fn ddl(&mut self, ddl: &Ddl) -> Result<Response> {
        let (tag, outcome) = match ddl {
            Ddl::CreateTable(create) => ("CREATE TABLE", self.create_table(create)),
            Ddl::CloneTable {
                table,
                source,
                as_of,
            } => (
                "CREATE TABLE",
                self.clone_table(table, source, as_of.as_deref()).await,
            ),
            Ddl::AlterTable(name, alteration) => {
                ("ALTER TABLE", self.alter_table(name, alteration).await)
            }
            Ddl::Redesign(name, changes) => ("ALTER TABLE", self.redesign(name, changes).await),
            Ddl::Append(append) => (
                "ALTER TABLE APPEND and COMMIT TRANSACTION",
                self.append(append).await,
            ),
            Ddl::Truncate(names) => ("TRUNCATE TABLE", self.truncate(names).await),
            Ddl::CreateView(create) => ("CREATE VIEW", self.create_view(create).await),
            Ddl::CreateMaterializedView {
                table,
                query,
                auto_refresh,
            } => (
                "CREATE MATERIALIZED VIEW",
                self.create_materialized_view(table, query, *auto_refresh)
                    .await,
            ),
            Ddl::Refresh(name) => ("REFRESH", self.refresh_view(name).await),
            Ddl::DropRelations(kind, removal) => {
                let (tag, kind) = match kind {
                    RelationKind::Table => ("DROP TABLE", Kind::Table),
                    RelationKind::View => ("DROP VIEW", Kind::View),
                    RelationKind::MaterializedView => {
                        ("DROP MATERIALIZED VIEW", Kind::MaterializedView)
                    }
                };
                (tag, self.drop_relations(kind, removal).await)
            }
            Ddl::CreateSchema {
                name,
                if_not_exists,
                owner,
            } => (
                "CREATE SCHEMA",
                self.create_schema(name, *if_not_exists, owner.as_ref(), None),
            ),
            Ddl::CreateExternalSchema {
                name,
                if_not_exists,
                database,
                access,
            } => {
                let external = ExternalSchema {
                    database: database.clone(),
                    access: access.clone(),
                };
                (
                    "CREATE SCHEMA",
                    self.create_schema(name, *if_not_exists, None, Some(external)),
                )
            }
            Ddl::CreateExternalTable(create) => {
                ("CREATE EXTERNAL TABLE", self.create_external_table(create))
            }
            Ddl::AlterExternal(name, change) => {
                ("ALTER TABLE", self.alter_external(name, change).await)
            }
            Ddl::AlterSchema(name, properties) => {
                ("ALTER SCHEMA", self.alter_schema(name, properties))
            }
            Ddl::DropSchemas(removal) => ("DROP SCHEMA", self.drop_schemas(removal).await),
            Ddl::CreateDatabase(name, properties) => {
                ("CREATE DATABASE", self.create_database(name, properties))
            }
            Ddl::AlterDatabase(name, properties) => {
                ("ALTER DATABASE", self.alter_database(name, properties))
            }
            Ddl::DropDatabases(removal) => ("DROP DATABASE", self.drop_databases(removal)),
            Ddl::CreateFunction(create) => ("CREATE FUNCTION", self.create_function(create)),
            Ddl::DropFunction {
                function,
                if_exists,
            } => ("DROP FUNCTION", self.drop_function(function, *if_exists)),
            Ddl::Comment(object, text) => ("COMMENT", self.comment(object, text.clone()).await),
        };
        outcome.map(|()| Response::done(tag))
    }

    /// Under IF EXISTS, turns the error for something that does not exist into a notice.
    pub(super) fn unless_missing<T>(&self, found: Result<T>, if_exists: bool) -> Result<Option<T>> {
        use SqlState::{
            InvalidCatalogName, InvalidSchemaName, UndefinedFunction, UndefinedObject,
            UndefinedTable,
        };
        match found {
            Err(error)
                if if_exists
                    && matches!(
                        error.state,
                        UndefinedTable
                            | UndefinedFunction
                            | UndefinedObject
                            | InvalidSchemaName
                            | InvalidCatalogName
                    ) =>
            {
                self.skip(format!("{error}, skipping"));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    async fn drop_relations(&mut self, kind: Kind, removal: &Removal<TableName>) -> Result<()> {
        let mut ids = Vec::new();
        for name in &removal.names {
            let found = self.lock(name, Need::DROP, |_| LockMode::Exclusive).await;
            if let Some(relation) = self.unless_missing(found, removal.if_exists)? {
                let (spoken, kind) = match relation.definition.kind {
                    Kind::External if kind == Kind::Table => (Kind::Table, Kind::External),
                    Kind::External => (Kind::Table, kind),
                    other => (other, kind),
                };
                let hint = format!("Use DROP {}.", spoken.to_string().to_uppercase());
                expect_kind(&relation, kind).map_err(|error: SqlError| error.hint(hint))?;
                ids.push(relation.definition.id);
            }
        }
        if ids.is_empty() {
            return Ok(());
        }
        self.apply(Change::DropRelations {
            ids,
            cascade: removal.cascade,
        })
    }

    async fn truncate(&mut self, names: &[TableName]) -> Result<()> {
        for name in names {
            let table = self
                .lock(name, Need::OwnershipOrAny(Privileges::TRUNCATE), |_| {
                    LockMode::Exclusive
                })
                .await?;
            if table.definition.kind == Kind::MaterializedView {
                let mut emptied = table.definition.next_version();
                emptied.freshness.spoil();
                self.apply(Change::PutTable(emptied))?;
            } else {
                expect_kind(&table, Kind::Table)?;
            }
            self.apply(Change::Clear(table.definition.id))?;
        }
        Ok(())
    }

    async fn comment(&mut self, object: &Commented, text: Option<String>) -> Result<()> {
        let change = match object {
            Commented::Schema(name) => {
                let mut schema = self
                    .scope
                    .names
                    .schema_for(None, name, Need::OWNERSHIP)?
                    .next_version();
                schema.comment = text;
                Change::PutSchema(schema)
            }
            Commented::Database(name) => {
                let mut database = self
                    .scope
                    .names
                    .database_for(Some(name), Need::OWNERSHIP)?
                    .next_version();
                database.comment = text;
                Change::PutDatabase(database)
            }
            Commented::Relation(name) | Commented::Column(name, _) | Commented::Key(name, _) => {
                let mut table = self
                    .lock(name, Need::OWNERSHIP, |_| LockMode::Update)
                    .await?
                    .definition
                    .next_version();
                match object {
                    Commented::Column(_, column) => table
                        .position_named(column)
                        .map(|at| table.columns[at].comment = text)?,
                    Commented::Key(_, key) => table
                        .key_named(key)
                        .map(|at| table.keys[at].comment = text)?,
                    _ => table.comment = text,
                }
                Change::PutTable(table)
            }
        };
        self.apply(change)
    }
}
