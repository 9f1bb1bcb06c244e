//! The forms of ALTER TABLE that change a definition and leave the files alone.

use std::sync::Arc;

use datafusion::logical_expr::Expr;
use slipher_common::ids::ColumnId;
use slipher_common::table::Constant;
use slipher_common::types::SqlType;
use slipher_common::{Result, SqlError, SqlState};
use slipher_optimizer::optimize_constant;
use slipher_sql::bind_default;
use slipher_sql::limits::{MAX_COLUMNS, too_many_columns};
use slipher_sql::statement::{Alteration, ColumnDef, KeyConstraint, TableName};

use super::Command;
use super::names::expect_kind;
use super::probe::columns_of;
use super::tables::invalid;
use crate::catalog::{
    Change, Distribution, Key, KeyKind, Kind, LockMode, Need, Table, TableColumn, TableDefinition,
    depended_on,
};

impl Command {
    pub(super) async fn alter_table(
        &mut self,
        name: &TableName,
        alteration: &Alteration,
    ) -> Result<()> {
        let stored = self
            .lock(name, Need::ALTER, |_| LockMode::Exclusive)
            .await?;
        match alteration {
            Alteration::Rename(_) | Alteration::RenameColumn { .. } | Alteration::Owner(_) => {}
            Alteration::AutoRefresh(_) => expect_kind(&stored, Kind::MaterializedView)?,
            Alteration::AddColumn(_) | Alteration::DropColumn { .. }
                if stored.definition.kind == Kind::External => {}
            _ => expect_kind(&stored, Kind::Table)?,
        }
        let mut table = stored.definition.next_version();
        match alteration {
            Alteration::Rename(new_name) => {
                self.scope
                    .names
                    .refuse_system_name(&TableName::bare(new_name))?;
                table.name.clone_from(new_name);
            }
            Alteration::Owner(user) => return self.hand_over(table.id.0, user),
            Alteration::AutoRefresh(is_on) => table.freshness.is_automatic = *is_on,
            Alteration::AddColumn(column) => self.add_column(&mut table, column)?,
            Alteration::RenameColumn { from, to } => {
                let position = table.position_named(from)?;
                table.check_column_name(to)?;
                table.columns[position].column.name.clone_from(to);
            }
            Alteration::ColumnType(column, sql_type) => {
                self.resize_column(&mut table, column, *sql_type).await?
            }
            Alteration::DropColumn { name, cascade } => {
                self.drop_column(&mut table, name, *cascade)?
            }
            Alteration::AddKey(key) => self.add_key(&mut table, key).await?,
            Alteration::DropKey { name, cascade } => self.drop_key(&mut table, name, *cascade)?,
        }
        self.apply(Change::PutTable(table))
    }

    /// With the rows that others have committed since the snapshot, which a new rule must hold for
    /// too. Rows that are still to come from an older snapshot are refused at their commit.
    fn all_rows_for_new_rule(&self, table: &mut TableDefinition) -> Result<Arc<Table>> {
        table.oldest_writable = table.version;
        self.newest(table.id)
    }

    fn add_column(&self, table: &mut TableDefinition, def: &ColumnDef) -> Result<()> {
        if table.columns.len() == MAX_COLUMNS {
            return Err(too_many_columns("tables"));
        }
        let mut entry = self.column(def)?;
        table.check_column_name(&def.name)?;
        entry.backfill = self.filling(&entry)?;
        if def.not_null && entry.backfill.is_null() && self.all_rows_for_new_rule(table)?.rows() > 0
        {
            return Err(no_filling(&def.name));
        }
        if table.external.is_some()
            && (def.not_null || def.default.is_some() || def.encoding.is_some())
        {
            return Err(invalid(
                "a column of an external table has only a name and a type",
            ));
        }
        let end_of_stored = table.split_columns().0.len();
        table.add_column(entry)?;
        table.columns[end_of_stored..].rotate_right(1);
        Ok(())
    }

    /// A column's value in the rows that were stored without it.
    pub(super) fn filling(&self, entry: &TableColumn) -> Result<Constant> {
        let default = bind_default(
            &self.scope.plain_binder(),
            &entry.column,
            entry.default.as_deref(),
        )?;
        match optimize_constant(default)? {
            Expr::Literal(value, _) => Constant::new(&value),
            _ => Err(SqlError::unsupported(
                "filling stored rows with a DEFAULT that is not one value",
            )),
        }
    }

    async fn resize_column(
        &self,
        table: &mut TableDefinition,
        name: &str,
        to: SqlType,
    ) -> Result<()> {
        let position = table.position_named(name)?;
        let column = table.columns[position].column.clone();
        let ((SqlType::Varchar(old), SqlType::Varchar(new))
        | (SqlType::Varbyte(old), SqlType::Varbyte(new))) = (column.sql_type, to)
        else {
            return Err(SqlError::unsupported(format_args!(
                "changing a column from {} to {to}",
                column.sql_type
            ))
            .hint("Only the length of a VARCHAR or a VARBYTE can change."));
        };
        if new < old {
            let rows = columns_of(&self.all_rows_for_new_rule(table)?, &[column.id]);
            let sql = format!("SELECT octet_length(c0) FROM t WHERE octet_length(c0) > {new}");
            if let Some(found) = self.first_row(&sql, &[("t", rows)]).await? {
                let message = format!("column \"{name}\" has a value too long for type {to}");
                return Err(SqlError::new(SqlState::StringDataRightTruncation, message)
                    .detail(format!("It has {} bytes.", found.concat())));
            }
        }
        let entry = &mut table.columns[position];
        entry.column.sql_type = to;
        bind_default(
            &self.scope.plain_binder(),
            &entry.column,
            entry.default.as_deref(),
        )
        .map(drop)
    }

    fn drop_column(
        &mut self,
        table: &mut TableDefinition,
        name: &str,
        cascade: bool,
    ) -> Result<()> {
        let position = table.position_named(name)?;
        if position >= table.split_columns().0.len() {
            return Err(invalid(format!(
                "cannot drop the partition column \"{name}\""
            )));
        }
        let id = table.columns.remove(position).column.id;
        if table.split_columns().0.is_empty() {
            return Err(invalid(format!(
                "cannot drop \"{name}\", the only column of its table"
            )));
        }
        if table.distribution == Distribution::Key(id) || table.sort_key.contains(&id) {
            return Err(invalid(format!(
                "cannot drop column \"{name}\" of a DISTKEY or a SORTKEY"
            )));
        }
        let own = table.id;
        let refers = |key: &Key| {
            key.references(own)
                .is_some_and(|columns| columns.contains(&id))
        };
        if let Some(key) = table
            .keys
            .extract_if(.., |key| key.columns.contains(&id) || refers(key))
            .last()
            && !cascade
        {
            return Err(depended_on("column", name)
                .detail(format!("The constraint \"{}\" depends on it.", key.name)));
        }
        if !cascade {
            return Ok(());
        }
        self.drop_foreign_keys(table, refers)?;
        let views = self
            .scope
            .names
            .snapshot
            .definitions()
            .filter(|view| view.misses_in(table).is_some());
        let ids = views.map(|view| view.id).collect();
        self.apply(Change::DropRelations { ids, cascade })
    }

    async fn add_key(&self, table: &mut TableDefinition, key: &KeyConstraint) -> Result<()> {
        let key = self.key(key, table)?;
        let mut columns = table
            .positions(&key.columns)
            .into_iter()
            .map(|at| &table.columns[at].column);
        if key.kind == KeyKind::Primary
            && let Some(nullable) = columns.find(|column| !column.not_null)
        {
            return Err(invalid(format!(
                "column \"{}\" must be NOT NULL to be in a PRIMARY KEY",
                nullable.name
            )));
        }
        if key.enforced {
            self.check_key(&self.all_rows_for_new_rule(table)?, &key, |_| true)
                .await?;
        }
        table.keys.push(key);
        Ok(())
    }

    fn drop_key(&mut self, table: &mut TableDefinition, name: &str, cascade: bool) -> Result<()> {
        let dropped = table.keys.remove(table.key_named(name)?);
        let is_unique = |key: &Key| {
            !matches!(key.kind, KeyKind::Foreign { .. })
                && is_same_set(&key.columns, &dropped.columns)
        };
        if !is_unique(&dropped) || table.keys.iter().any(is_unique) {
            return Ok(());
        }
        let own = table.id;
        let refers = |key: &Key| {
            key.references(own)
                .is_some_and(|columns| is_same_set(columns, &dropped.columns))
        };
        if !cascade
            && let Some(child) = self
                .scope
                .names
                .snapshot
                .definitions()
                .find(|child| child.keys.iter().any(refers))
        {
            return Err(depended_on("constraint", name)
                .detail(format!("The table \"{}\" depends on it.", child.name)));
        }
        table.keys.retain(|key| !refers(key));
        self.drop_foreign_keys(table, refers)
    }

    /// Those of the tables other than `parent`.
    fn drop_foreign_keys(
        &mut self,
        parent: &TableDefinition,
        is_doomed: impl Fn(&Key) -> bool,
    ) -> Result<()> {
        let snapshot = Arc::clone(&self.scope.names.snapshot);
        for child in snapshot
            .definitions()
            .filter(|child| child.id != parent.id && child.keys.iter().any(&is_doomed))
        {
            let mut child = child.next_version();
            child.keys.retain(|key| !is_doomed(key));
            self.apply(Change::PutTable(child))?;
        }
        Ok(())
    }
}

pub(super) fn is_same_set(left: &[ColumnId], right: &[ColumnId]) -> bool {
    left.iter().all(|id| right.contains(id)) && right.iter().all(|id| left.contains(id))
}

pub(super) fn no_filling(column: &str) -> SqlError {
    let message =
        format!("column \"{column}\" is NOT NULL, and has no DEFAULT for the rows that are stored");
    SqlError::new(SqlState::NotNullViolation, message)
}
