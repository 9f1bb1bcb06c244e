//! CREATE TABLE: with a list of columns, or from a query.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, LogicalPlan};
use slipher_common::access::Privileges;
use slipher_common::ids::{ColumnId, SequenceId, TableId};
use slipher_common::source::Relation;
use slipher_common::types::{ResultColumn, SqlType};
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::limits::{MAX_COLUMNS, too_many_columns};
use slipher_sql::statement::{
    ColumnDef, ColumnRef, CreateTable, DistStyle, KeyRole, Like, NewTable, SortKey, TableName,
};
use slipher_sql::{BoundQuery, bind_default};

use super::Command;
use super::design::{set_distribution, set_sort_key};
use super::names::TEMPORARY_SCHEMA;
use crate::catalog::{
    Change, Distribution, Identity, KeyKind, Need, Schema, SchemaId, SortStyle, TableColumn,
    TableDefinition,
};

/// What a table takes from another where its statement is silent.
#[derive(Default)]
pub(super) struct Inherited {
    dist_style: Option<DistStyle>,
    sort_key: SortKey,
    backup: Option<bool>,
}

impl Command {
    /// A definition with no columns yet, or `None` if IF NOT EXISTS has found one of its name.
    pub(super) fn begin_table(&mut self, new: &NewTable) -> Result<Option<TableDefinition>> {
        let schema = self.schema_for(&new.name, new.temporary)?;
        let (name, snapshot) = (&new.name.table, &self.scope.names.snapshot);
        if new.if_not_exists && snapshot.table(schema, name).is_some() {
            self.skip(format!("relation \"{name}\" already exists, skipping"));
            return Ok(None);
        }
        let id = TableId(self.warehouse.catalog.new_oid());
        snapshot.check_name(id, schema, name)?;
        Ok(Some(TableDefinition::new(id, schema, name)))
    }

    /// Makes the session's temporary schema if the relation belongs there.
    pub(super) fn schema_for(&mut self, name: &TableName, temporary: bool) -> Result<SchemaId> {
        let names = &self.scope.names;
        let is_named_temporary = name
            .schema
            .as_deref()
            .map(|schema| names.is_own_temporary(schema));
        if !(temporary || name.table.starts_with('#') || is_named_temporary == Some(true)) {
            return names.schema_to_create_in(name);
        }
        if is_named_temporary == Some(false) {
            return Err(invalid("a temporary relation cannot be given a schema"));
        }
        names.refuse_system_name(name)?;
        names.database_for(None, Need::Every(Privileges::TEMPORARY))?;
        let id = *names
            .temporary
            .get_or_init(|| SchemaId(self.warehouse.catalog.new_oid()));
        if !names.snapshot.schemas.contains_key(&id) {
            let schema = Schema::new(id, names.database, &format!("{TEMPORARY_SCHEMA}_{}", id.0));
            self.apply(Change::PutSchema(Schema {
                temporary: true,
                ..schema
            }))?;
        }
        Ok(id)
    }

    pub(super) fn create_table(&mut self, create: &CreateTable) -> Result<()> {
        let Some(mut table) = self.begin_table(&create.table)? else {
            return Ok(());
        };
        let (mut inherited, mut likes) = (None, create.likes.iter().peekable());
        for place in 0..=create.columns.len() {
            while let Some(like) = likes.next_if(|like| like.after == place) {
                inherited.get_or_insert(self.add_like(&mut table, like)?);
            }
            if let Some(column) = create.columns.get(place) {
                add_new_column(&mut table, self.column(column)?)?;
            }
        }
        place(&mut table, &create.table, inherited.unwrap_or_default())?;
        // Foreign keys go last, as one may point to a key of this table.
        let mut keys: Vec<_> = create.keys.iter().collect();
        keys.sort_by_key(|key| matches!(key.role, KeyRole::Foreign(..)));
        for key in keys {
            let key = self.key(key, &table)?;
            if key.kind == KeyKind::Primary {
                (table.positions(&key.columns).into_iter())
                    .for_each(|at| table.columns[at].column.not_null = true);
            }
            table.keys.push(key);
        }
        self.apply(Change::PutTable(table))
    }

    pub(super) fn column(&self, def: &ColumnDef) -> Result<TableColumn> {
        let mut entry = TableColumn::new(&def.name, def.sql_type);
        bind_default(
            &self.scope.plain_binder(),
            &entry.column,
            def.default.as_deref(),
        )?;
        entry.column.not_null = def.not_null;
        entry.encoding = def.encoding;
        entry.default.clone_from(&def.default);
        entry.identity = def.identity.map(|(generated, values)| Identity {
            generated,
            values,
            sequence: SequenceId(self.warehouse.catalog.new_oid()),
        });
        Ok(entry)
    }

    fn add_like(&self, table: &mut TableDefinition, like: &Like) -> Result<Inherited> {
        let parent = &self
            .scope
            .names
            .relation(&like.parent, Need::SELECT)?
            .definition;
        if parent.columns.is_empty() {
            return Err(SqlError::unsupported("LIKE with a late-binding view"));
        }
        for original in &parent.columns {
            let mut entry = TableColumn::new(&original.column.name, original.column.sql_type);
            entry.column.not_null = original.column.not_null;
            entry.encoding = original.encoding;
            if like.with_defaults {
                entry.default.clone_from(&original.default);
                entry.identity = original.identity.map(|identity| Identity {
                    sequence: SequenceId(self.warehouse.catalog.new_oid()),
                    ..identity
                });
            }
            add_new_column(table, entry)?;
        }
        let named = |id: &ColumnId| {
            Some(ColumnRef::Name(
                parent.columns[parent.position(*id)?].column.name.clone(),
            ))
        };
        let sort_key = Vec::from_iter(parent.sort_key.iter().filter_map(named));
        Ok(Inherited {
            dist_style: match &parent.distribution {
                Distribution::Auto => Some(DistStyle::Auto),
                Distribution::Even => Some(DistStyle::Even),
                Distribution::Key(column) => named(column).map(DistStyle::Key),
                Distribution::All => Some(DistStyle::All),
            },
            sort_key: match parent.sort_style {
                SortStyle::Auto if sort_key.is_empty() => SortKey::Auto,
                SortStyle::Auto | SortStyle::Compound => SortKey::Compound(sort_key),
                SortStyle::Interleaved => SortKey::Interleaved(sort_key),
            },
            backup: Some(parent.backup),
        })
    }
}

pub(super) fn add_new_column(table: &mut TableDefinition, entry: TableColumn) -> Result<()> {
    if table.columns.len() == MAX_COLUMNS {
        return Err(too_many_columns("tables"));
    }
    if table.find_column(&entry.column.name).is_some() {
        return Err(repeated(&entry.column.name));
    }
    table.add_column(entry).map(drop)
}

fn repeated(column: &str) -> SqlError {
    SqlError::new(
        SqlState::DuplicateColumn,
        format!("column \"{column}\" specified more than once"),
    )
}

/// Gives the first of a query's columns other names, and checks that all differ.
pub(super) fn renamed(
    mut columns: Vec<ResultColumn>,
    names: &[String],
) -> Result<Vec<ResultColumn>> {
    if names.len() > columns.len() {
        return Err(SqlError::new(
            SqlState::SyntaxError,
            "there are more column names than the query has columns",
        ));
    }
    columns
        .iter_mut()
        .zip(names)
        .for_each(|(column, name)| column.name.clone_from(name));
    let mut seen = HashSet::new();
    match columns.iter().find(|column| !seen.insert(&column.name)) {
        Some(second) => Err(repeated(&second.name)),
        None => Ok(columns),
    }
}

/// Gives `table` a column for each of the query's.
pub(super) fn add_columns_of(
    table: &mut TableDefinition,
    query: &BoundQuery,
    names: &[String],
) -> Result<()> {
    for (position, column) in renamed(query.columns.clone(), names)?.iter().enumerate() {
        // Unlike the query's type, a stored column's has the qualifier of an interval.
        let stored =
            origin(&query.plan, position).map(|(source, at)| source.columns[at].column.sql_type);
        let sql_type = stored
            .filter(|_| column.sql_type == SqlType::Interval)
            .unwrap_or(column.sql_type);
        table.add_column(TableColumn::new(&column.name, sql_type))?;
    }
    Ok(())
}

impl Inherited {
    pub(super) fn style(dist_style: DistStyle) -> Self {
        Self {
            dist_style: Some(dist_style),
            ..Self::default()
        }
    }

    /// The keys of the one table that `query` takes rows from, as far as it keeps their columns.
    pub(super) fn through(query: &BoundQuery) -> Self {
        let origins: Vec<_> = (0..query.columns.len())
            .map(|at| origin(&query.plan, at))
            .collect();
        let Some((source, _)) = origins.iter().flatten().next() else {
            return Self::default();
        };
        let kept = |key: &usize| {
            let position = origins
                .iter()
                .position(|origin| origin.is_some_and(|(_, at)| at == *key));
            position.map(|at| ColumnRef::Ordinal(at + 1))
        };
        Self {
            dist_style: source.dist_key.as_ref().and_then(kept).map(DistStyle::Key),
            sort_key: match Vec::from_iter(source.sort_key.iter().map_while(kept)) {
                columns if columns.is_empty() => SortKey::Auto,
                columns => SortKey::Compound(columns),
            },
            backup: None,
        }
    }
}

/// The table and its column that an output of a plain one-table query repeats.
fn origin(plan: &LogicalPlan, position: usize) -> Option<(&Relation, usize)> {
    match plan {
        LogicalPlan::TableScan(scan) => Some((Relation::of(scan)?, position)),
        LogicalPlan::Projection(projection) => {
            let column = match &projection.expr[position] {
                Expr::Alias(alias) => alias.expr.try_as_col(),
                other => other.try_as_col(),
            };
            origin(
                &projection.input,
                projection.input.schema().maybe_index_of_column(column?)?,
            )
        }
        LogicalPlan::Filter(_)
        | LogicalPlan::SubqueryAlias(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Limit(_) => origin(plan.inputs().first()?, position),
        _ => None,
    }
}

/// Sets the distribution and the sort key of a table that has all its columns.
pub(super) fn place(
    table: &mut TableDefinition,
    new: &NewTable,
    inherited: Inherited,
) -> Result<()> {
    if table.columns.is_empty() {
        return Err(invalid("a table must have at least one column"));
    }
    let style = new.dist_style.as_ref().or(inherited.dist_style.as_ref());
    set_distribution(table, style.unwrap_or(&DistStyle::Auto))?;
    set_sort_key(table, new.sort_key.as_ref().unwrap_or(&inherited.sort_key))?;
    table.backup = new.backup.or(inherited.backup).unwrap_or(true);
    Ok(())
}

pub(super) fn column_ids(
    table: &TableDefinition,
    columns: &[ColumnRef],
    role: &str,
) -> Result<Vec<ColumnId>> {
    let mut ids = Vec::new();
    for column in columns {
        let position = column.position_among(table.columns.iter().map(|entry| &entry.column.name));
        let id = position
            .map(|at| table.columns[at].column.id)
            .ok_or_else(|| {
                SqlError::new(
                    SqlState::UndefinedColumn,
                    format!("column {column} named in {role} does not exist"),
                )
            })?;
        if ids.contains(&id) {
            return Err(SqlError::new(
                SqlState::DuplicateColumn,
                format!("column {column} appears twice in {role}"),
            ));
        }
        ids.push(id);
    }
    Ok(ids)
}

pub(super) fn invalid(message: impl Into<String>) -> SqlError {
    SqlError::new(SqlState::InvalidTableDefinition, message)
}
