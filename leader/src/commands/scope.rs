//! The catalog as the binder sees it: tables, their earlier versions, and views written out.

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use parking_lot::Mutex;
use slipher_common::access::Privileges;
use slipher_common::function::SqlFunction;
use slipher_common::ids::{QueryId, TableId};
use slipher_common::source::Relation;
use slipher_common::table::Column;
use slipher_common::text::format;
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError, SqlState};
use slipher_sql::limits::MAX_VIEW_NESTING;
use slipher_sql::statement::TableName;
use slipher_sql::{
    BoundQuery, Derived, LeaderFunction, Parameters, Settings, Transfer, bind_query,
    instant_micros, parse_query,
};
use sqlparser::ast::Query;

use super::Warehouse;
use super::names::Names;
use crate::catalog::{
    Binding, Kind, Need, Principal, StoredQuery, Table, TableColumn, TableDefinition, Tables,
};
use crate::plan::{Storage, relation_as, relation_of};
use crate::system::{SystemTable, Viewer};

/// Who runs a statement and when: with the catalog, all that binding it depends on.
#[derive(Clone)]
pub struct Scope {
    pub names: Names,
    pub warehouse: Arc<Warehouse>,
    /// The session's, even inside a view.
    pub user: Arc<Principal>,
    pub database: String,
    pub process_id: i32,
    pub statement_start_micros: i64,
    pub transaction_start_micros: i64,
    pub zone: Zone,
    pub settings: Arc<dyn Settings>,
    pub within: Within,
}

/// The view whose query is being bound, if any.
#[derive(Clone, Default)]
pub struct Within {
    /// That view and those that read it, outermost first.
    pub views: Vec<TableId>,
    pub query: Option<Arc<StoredQuery>>,
    /// For a view that is being made, where to note what its names mean.
    pub reads: Option<Arc<Mutex<Vec<Read>>>>,
    /// Whether it is bound only to list its columns in a system table.
    pub is_listed: bool,
}

pub struct Read {
    pub written: TableName,
    pub relation: Arc<Table>,
    pub source: Arc<dyn TableSource>,
}

impl StoredQuery {
    pub(super) fn parse(&self) -> Result<Box<Query>> {
        parse_query(&self.text, self.lexicon)
    }
}

impl Scope {
    pub fn binder<'a>(&'a self, parameters: Parameters<'a>) -> slipher_sql::Context<'a> {
        slipher_sql::Context {
            catalog: self,
            user: &self.user.name,
            database: &self.database,
            process_id: self.process_id,
            statement_start_micros: self.statement_start_micros,
            transaction_start_micros: self.transaction_start_micros,
            zone: self.zone,
            settings: Some(&*self.settings),
            parameters,
        }
    }

    /// For text that can have no parameters.
    pub fn plain_binder(&self) -> slipher_sql::Context<'_> {
        self.binder(Parameters::Bound(&[]))
    }

    /// The query of a view of either kind, and the scope to bind it in.
    pub(super) fn inside(&self, view: &TableDefinition) -> Result<(Self, Box<Query>)> {
        let query =
            (view.query.clone()).ok_or_else(|| SqlError::internal("a view has no query"))?;
        if self.within.views.contains(&view.id) {
            let message = format!("view \"{}\" reads itself", view.name);
            return Err(SqlError::new(SqlState::InvalidObjectDefinition, message));
        }
        if self.within.views.len() == MAX_VIEW_NESTING {
            let message = format!("views can be nested at most {MAX_VIEW_NESTING} deep");
            return Err(SqlError::new(SqlState::StatementTooComplex, message));
        }
        let mut scope = self.clone();
        let parsed = query.parse()?;
        scope.names.database = query.database;
        scope.names.search_path.clone_from(&query.search_path);
        scope.names.rights = Arc::new(self.names.rights.of_owner(view.id.0)?);
        scope.names.newest_function = Some(query.newest_function);
        scope.within.views.push(view.id);
        (scope.within.query, scope.within.reads) = (Some(query), None);
        Ok((scope, parsed))
    }

    /// A view's query, with the view's names for its columns.
    pub(super) fn bind_view(&self, view: &TableDefinition) -> Result<BoundQuery> {
        let (scope, query) = self.inside(view)?;
        let mut bound = bind_query(&scope.plain_binder(), &query).map_err(|mut error| {
            error
                .detail
                .get_or_insert_with(|| format!("This is in the query of view \"{}\".", view.name));
            error.unplaced()
        })?;
        let names = match view.query.as_deref().map(|query| &query.tables) {
            Some(Tables::Late { column_names }) => column_names.clone(),
            _ => view
                .columns
                .iter()
                .map(|entry| entry.column.name.clone())
                .collect(),
        };
        bound.columns = super::tables::renamed(bound.columns, &names)?;
        Ok(bound)
    }

    /// A table as the last commit up to a time left it.
    pub(super) fn as_of(&self, table: &Table, time: &str) -> Result<Arc<Table>> {
        let (name, committed) = (&table.definition.name, &self.names.committed);
        if !table.definition.kind.has_segments() {
            return Err(SqlError::unsupported(format_args!(
                "AS OF on {}",
                table.definition.kind.with_article()
            )));
        }
        let micros = instant_micros(&self.plain_binder(), time)?;
        let refusal = |message| SqlError::new(SqlState::InvalidParameterValue, message);
        if micros > self.statement_start_micros {
            return Err(refusal(format!(
                "AS OF TIMESTAMP \"{time}\" is in the future"
            )));
        }
        let too_early = refusal(format!("table \"{name}\" has no version as of \"{time}\""));
        let Some(table) = committed.tables.get(&table.definition.id) else {
            return Err(too_early.detail("This transaction created it."));
        };
        let latest = &self.names.latest;
        let is_unchanged = latest
            .tables
            .get(&table.definition.id)
            .is_none_or(|now| Arc::ptr_eq(now, table));
        if micros > committed.committed_micros
            && latest.version > committed.version
            && !is_unchanged
        {
            return Err(too_early.detail("That time is after this transaction's snapshot."));
        }
        let earliest = committed
            .horizon_micros(table, self.statement_start_micros)
            .max(table.history.begins_micros);
        if micros < earliest {
            let mut text = Vec::new();
            format::timestamptz(earliest, self.zone, &mut text);
            return Err(too_early.detail(format!(
                "The earliest time that it is kept for is {}.",
                String::from_utf8_lossy(&text)
            )));
        }
        Ok(Arc::new(table.as_of(micros)))
    }

    /// `columns` are those that `relation` had for a view that reads it, or else its own.
    fn source_of(
        &self,
        relation: &Arc<Table>,
        columns: Option<&[Column]>,
    ) -> Result<Arc<dyn TableSource>> {
        let definition = &relation.definition;
        if definition.kind == Kind::View {
            let bound = self.bind_view(definition)?;
            let names: Vec<_> = match columns {
                Some(columns) => columns.iter().map(|column| column.name.clone()).collect(),
                None => bound
                    .columns
                    .iter()
                    .map(|column| column.name.clone())
                    .collect(),
            };
            return Ok(Arc::new(Derived::new(bound, names)));
        }
        let Some(columns) = columns else {
            return Ok(Arc::new(relation_of(relation)));
        };
        let entries = columns.iter().map(|column| TableColumn {
            column: column.clone(),
            ..match definition.position(column.id) {
                Some(position) => definition.columns[position].clone(),
                None => TableColumn::new(&column.name, column.sql_type),
            }
        });
        Ok(Arc::new(relation_as(
            relation,
            &entries.collect::<Vec<_>>(),
        )))
    }

    /// Inside a bound view, its binding for `name` if it has one. Elsewhere `None`.
    fn binding(&self, name: &TableName) -> Option<Option<&Binding>> {
        let Tables::Bound(bindings) = &self.within.query.as_deref()?.tables else {
            return None;
        };
        Some(
            bindings
                .iter()
                .find(|binding| name.parts().eq(&binding.written)),
        )
    }

    fn bound_source(
        &self,
        binding: Option<&Binding>,
        name: &TableName,
    ) -> Result<Arc<dyn TableSource>> {
        let binding = binding.ok_or_else(|| name.not_found())?;
        let relation = self.names.snapshot.tables.get(&binding.relation);
        let relation = relation.ok_or_else(|| name.not_found())?;
        self.names.open(relation, Need::SELECT)?;
        self.source_of(relation, Some(&binding.columns))
    }

    /// It shows what the session's user may see, even inside another's view.
    fn system_source(
        &self,
        table: SystemTable,
        database: Option<&str>,
    ) -> Result<Arc<dyn TableSource>> {
        let mut scope = self.clone();
        scope.names.database = self.names.database(database)?.id;
        scope.names.rights = Arc::new(self.names.rights.of_another(self.user.id)?);
        // A view that lists the others' columns has none to give while they are being listed.
        let late_columns = |view: &TableDefinition| {
            let mut scope = scope.clone();
            scope.names.touched_table = Arc::default();
            (!std::mem::replace(&mut scope.within.is_listed, true))
                .then(|| scope.bind_view(view).ok())
                .flatten()
        };
        let names = &scope.names;
        let viewer = Viewer {
            snapshot: &names.snapshot,
            rights: &names.rights,
            map: &names.map,
            cluster: &self.warehouse.cluster,
            workload: &self.warehouse.workload,
            locks: &self.warehouse.catalog.locks,
            database: names.database(None)?,
            temporary: names.temporary.get().copied(),
            search_path: names.schemas(&TableName::bare(""))?,
            settings: &*self.settings,
            bind_late: &late_columns,
        };
        table.source(&viewer, &scope.plain_binder())
    }
}

impl slipher_sql::Catalog for Scope {
    fn source(&self, name: &TableName, as_of: Option<&str>) -> Result<Arc<dyn TableSource>> {
        let names = &self.names;
        if let Some(table) = names.system_table(name) {
            return match as_of {
                None => self.system_source(table, name.database.as_deref()),
                Some(_) => Err(SqlError::unsupported("AS OF on a system table")),
            };
        }
        if let Some(binding) = self.binding(name) {
            return self.bound_source(binding, name);
        }
        let relation = names.relation(name, Need::SELECT)?;
        match (as_of, &self.within.reads) {
            (None, None) => self.source_of(relation, None),
            (Some(time), None) => self.source_of(&self.as_of(relation, time)?, None),
            (Some(_), Some(_)) => Err(SqlError::unsupported("AS OF in a view with schema binding")),
            (None, Some(reads)) => {
                let source = self.source_of(relation, None)?;
                reads.lock().push(Read {
                    written: name.clone(),
                    relation: Arc::clone(relation),
                    source: Arc::clone(&source),
                });
                Ok(source)
            }
        }
    }

    fn is_system(&self, relation: &Relation) -> bool {
        matches!(Storage::of(relation), Ok(Storage::Rows(_)))
    }

    fn identity(&self, name: &TableName) -> Option<TableId> {
        if let Some(binding) = self.binding(name) {
            return binding.map(|binding| binding.relation);
        }
        // A view must remember even a spelling that only qualifies columns.
        if self.within.reads.is_some() && name.schema.is_some() {
            self.source(name, None).ok()?;
        }
        Some(self.names.relation(name, Need::NOTHING).ok()?.definition.id)
    }

    fn functions(&self, name: &TableName) -> Result<Vec<Arc<SqlFunction>>> {
        if name.schema.is_none() && self.names.snapshot.functions.named(&name.table).is_empty() {
            return Ok(Vec::new());
        }
        let found = self.names.overloads(name)?.into_iter();
        Ok(found
            .map(|function| Arc::clone(&function.definition))
            .collect())
    }

    fn function_names(&self) -> Vec<String> {
        let schemas = self.names.schemas(&TableName::bare("")).unwrap_or_default();
        let functions = self.names.snapshot.functions.iter();
        let in_reach = functions.filter(|function| schemas.contains(&function.schema));
        in_reach
            .map(|function| function.definition.name.clone())
            .collect()
    }

    fn leader_function(&self, name: &str, arguments: usize) -> Option<LeaderFunction> {
        super::inquiries::function(self, name, arguments)
    }

    fn check_call(&self, called: &Arc<SqlFunction>) -> Result<()> {
        let namesakes = self.names.snapshot.functions.named(&called.name).iter();
        let need = Need::Every(Privileges::EXECUTE);
        (namesakes.filter(|function| Arc::ptr_eq(&function.definition, called))).try_for_each(
            |function| {
                self.names
                    .rights
                    .require(function.id, need, "function", &called.name)
            },
        )
    }

    fn last_transfer(&self, kind: Transfer) -> Option<(QueryId, u64)> {
        self.warehouse
            .workload
            .sessions
            .last_transfer(self.process_id, kind)
    }

    fn current_schema(&self) -> Option<&str> {
        self.names.current_schema()
    }
}
