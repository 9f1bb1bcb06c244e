//! CREATE VIEW, and materialized views, which are tables that a stored query fills.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::{LogicalPlan, TableScan};
use slipher_common::ids::TableId;
use slipher_common::{Result, SqlError, SqlState};
use slipher_optimizer::{Shared, SharedId, optimize};
use slipher_sql::statement::{CreateView, DistStyle, NewTable, TableName, ViewQuery};
use slipher_sql::{BoundQuery, Recursion, bind_fill, bind_query, table_names};

use super::Command;
use super::names::{expect_kind, system_table};
use super::scope::Read;
use super::tables::{Inherited, add_columns_of, invalid, place};
use crate::catalog::{
    Binding, Change, Freshness, Kind, LockMode, Need, StoredQuery, Table, TableDefinition, Tables,
};
use crate::plan::{Purpose, relation_of};

impl Command {
    pub(super) async fn create_view(&mut self, create: &CreateView) -> Result<()> {
        let mut locked = None;
        let view = loop {
            let view = self.define_view(create)?;
            let namesake = self.scope.names.snapshot.table(view.schema, &view.name);
            let Some(old) = namesake.filter(|_| create.or_replace) else {
                break view;
            };
            self.scope.names.open(old, Need::OWNERSHIP)?;
            expect_kind(old, Kind::View)?;
            if locked.replace(old.definition.id) == Some(old.definition.id) {
                break replacement(&old.definition, view)?;
            }
            // After the wait, any of the names may mean something else.
            self.transaction
                .lock(old.definition.id, LockMode::Exclusive)
                .await?;
            self.refresh()?;
        };
        self.apply(Change::PutTable(view.clone()))?;
        if view.version > 0 && !create.late_binding {
            // Only now can it be seen to read itself.
            self.scope.bind_view(&view)?;
        }
        Ok(())
    }

    fn define_view(&mut self, create: &CreateView) -> Result<TableDefinition> {
        let mut query = self.stored(&create.query);
        let bound = match create.late_binding {
            true => check_qualified(&query).map(|()| None)?,
            false => Some(self.bind_new_view(&mut query)?),
        };
        let schema = self.schema_for(
            &create.name,
            create.temporary || self.reads_temporary(&query),
        )?;
        let mut view = TableDefinition::new(
            TableId(self.warehouse.catalog.new_oid()),
            schema,
            &create.name.table,
        );
        (view.kind, view.query) = (Kind::View, Some(Arc::new(query)));
        if let Some(bound) = &bound {
            add_columns_of(&mut view, bound, &create.query.column_names)?;
        }
        Ok(view)
    }

    pub(super) async fn create_materialized_view(
        &mut self,
        new: &NewTable,
        written: &ViewQuery,
        is_automatic: bool,
    ) -> Result<()> {
        let Some(mut view) = self.begin_table(new)? else {
            return Ok(());
        };
        let mut query = self.stored(written);
        let bound = self.bind_new_view(&mut query)?;
        if self.reads_temporary(&query) || self.scope.names.snapshot.is_temporary(view.schema) {
            return Err(SqlError::unsupported(
                "a materialized view that is temporary, or reads a temporary table,",
            ));
        }
        (view.kind, view.query) = (Kind::MaterializedView, Some(Arc::new(query)));
        add_columns_of(&mut view, &bound, &written.column_names)?;
        place(&mut view, new, Inherited::style(DistStyle::Even))?;
        let seen_changes = self.scope.names.snapshot.changes_beneath(&view);
        view.freshness = Freshness {
            is_automatic,
            seen_changes,
        };
        self.apply(Change::PutTable(view.clone()))?;
        self.fill_view(view).await
    }

    pub(super) async fn refresh_view(&mut self, name: &TableName) -> Result<()> {
        let view = self
            .lock(name, Need::OWNERSHIP, |_| LockMode::Exclusive)
            .await?;
        expect_kind(&view, Kind::MaterializedView)?;
        // The new version conflicts with a REFRESH from a later snapshot.
        let mut next = view.definition.next_version();
        next.freshness.seen_changes = self.scope.names.snapshot.changes_beneath(&next);
        self.apply(Change::PutTable(next))?;
        self.apply(Change::Clear(view.definition.id))?;
        self.fill_view(view.definition.clone()).await
    }

    async fn fill_view(&self, view: TableDefinition) -> Result<()> {
        let (mut scope, query) = self.scope.inside(&view)?;
        // Whoever refreshes it, its rows are those that its owner would see.
        scope.user = Arc::clone(&scope.names.rights.user);
        let table = Arc::new(Table::empty(view, 0));
        let rows = bind_fill(&scope.plain_binder(), &relation_of(&table), &query)
            .map_err(SqlError::unplaced)?;
        self.run_write(
            self.plan_append(&table, rows.query.plan, Vec::new(), Purpose::Run)
                .await?,
        )
        .await
        .map(drop)
    }

    /// As it is with late binding.
    fn stored(&self, written: &ViewQuery) -> StoredQuery {
        StoredQuery {
            text: written.text.clone(),
            lexicon: written.lexicon,
            database: self.scope.names.database,
            search_path: self.scope.names.search_path.clone(),
            newest_function: (self.scope.names.snapshot.functions.iter())
                .fold(0, |newest, it| it.id.max(newest)),
            tables: Tables::Late {
                column_names: written.column_names.clone(),
            },
        }
    }

    /// Binds `query` to the relations that its names mean now.
    fn bind_new_view(&self, query: &mut StoredQuery) -> Result<BoundQuery> {
        let mut scope = self.scope.clone();
        let reads = Arc::clone(scope.within.reads.insert(Arc::default()));
        let bound =
            bind_query(&scope.plain_binder(), &*query.parse()?).map_err(SqlError::unplaced)?;
        let mut scans = Vec::new();
        collect_scans(
            &optimize(bound.plan.clone())?,
            &mut scans,
            &mut HashSet::new(),
        )?;
        let bindings = reads
            .lock()
            .iter()
            .map(|read| binding(read, &scans))
            .collect::<Result<_>>()?;
        query.tables = Tables::Bound(bindings);
        Ok(bound)
    }

    fn reads_temporary(&self, query: &StoredQuery) -> bool {
        let snapshot = &self.scope.names.snapshot;
        let mut read = query
            .bindings()
            .iter()
            .filter_map(|binding| snapshot.tables.get(&binding.relation));
        read.any(|table| snapshot.is_temporary(table.definition.schema))
    }
}

fn check_qualified(query: &StoredQuery) -> Result<()> {
    let names = table_names(&*query.parse()?)
        .map_err(SqlError::unplaced)?
        .into_iter();
    match names
        .filter(|name| name.schema.is_none() && system_table(name).is_none())
        .map(|name| name.table)
        .min()
    {
        None => Ok(()),
        Some(bare) => Err(SqlError::new(
            SqlState::InvalidObjectDefinition,
            format!("relation \"{bare}\" needs its schema in a view WITH NO SCHEMA BINDING"),
        )),
    }
}

/// `new` in the place of `old`, whose readers count on its columns.
fn replacement(old: &TableDefinition, mut new: TableDefinition) -> Result<TableDefinition> {
    if !new.columns.is_empty() && new.columns.len() < old.columns.len() {
        return Err(invalid("cannot drop columns from view"));
    }
    for (before, after) in old.columns.iter().zip(&mut new.columns) {
        let (name, sql_type) = (&before.column.name, before.column.sql_type);
        if *name != after.column.name {
            return Err(invalid(format!(
                "cannot change name of view column \"{name}\" to \"{}\"",
                after.column.name
            )));
        }
        if sql_type != after.column.sql_type {
            return Err(invalid(format!(
                "cannot change data type of view column \"{name}\" from {sql_type} to {}",
                after.column.sql_type
            )));
        }
        after.comment.clone_from(&before.comment);
    }
    Ok(TableDefinition {
        query: new.query,
        columns: new.columns,
        next_column: new.next_column,
        ..old.next_version()
    })
}

fn collect_scans(
    optimized: &LogicalPlan,
    scans: &mut Vec<TableScan>,
    seen: &mut HashSet<SharedId>,
) -> Result<()> {
    for leaf in super::recursion::leaves(optimized)? {
        if let Some(shared) = Shared::of(&leaf).filter(|shared| seen.insert(shared.id)) {
            collect_scans(&shared.rows, scans, seen)?;
        } else if let LogicalPlan::TableScan(scan) = leaf {
            let is_known = scans
                .iter()
                .any(|known| Arc::ptr_eq(&known.source, &scan.source));
            if let Some(Recursion { first, next, .. }) = Recursion::of(&scan).filter(|_| !is_known)
            {
                [first, next]
                    .into_iter()
                    .try_for_each(|term| collect_scans(&optimize(term.clone())?, scans, seen))?;
            }
            scans.push(scan);
        }
    }
    Ok(())
}

/// A table's column is used if an optimized scan reads it. All of a view's are.
fn binding(read: &Read, scans: &[TableScan]) -> Result<Binding> {
    let relation = &read.relation.definition;
    if relation.columns.is_empty() {
        let message = format!(
            "a view that reads the late-binding view \"{}\" must be WITH NO SCHEMA BINDING too",
            relation.name
        );
        return Err(SqlError::new(SqlState::InvalidObjectDefinition, message));
    }
    let columns: Vec<_> = relation
        .columns
        .iter()
        .map(|entry| entry.column.clone())
        .collect();
    let mut used = HashSet::new();
    for scan in scans
        .iter()
        .filter(|scan| Arc::ptr_eq(&scan.source, &read.source))
    {
        used.extend(
            scan.projected_schema
                .fields()
                .iter()
                .map(|field| field.name()),
        );
        used.extend(
            scan.filters
                .iter()
                .flat_map(|filter| filter.column_refs())
                .map(|column| &column.name),
        );
    }
    let used = columns
        .iter()
        .filter(|column| relation.kind == Kind::View || used.contains(&column.name));
    Ok(Binding {
        written: read.written.parts().cloned().collect(),
        relation: relation.id,
        used: used.map(|column| column.id).collect(),
        columns,
    })
}
