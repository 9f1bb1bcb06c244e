//! System tables: the catalog, the slice map and the workload, as rows.

mod activity;
mod advisor;
mod blocks;
mod design;
mod loads;
mod objects;
mod storage;
mod values;

use std::sync::Arc;

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_sql::Context;

use self::values::Values;
use crate::catalog::{Database, Kind, Locks, Schema, SchemaId, Snapshot, Table};
use crate::cluster::SliceMap;
use crate::workload::Workload;

pub const SCHEMA: &str = "pg_catalog";

/// What one session sees.
pub struct Viewer<'a> {
    pub snapshot: &'a Snapshot,
    pub map: &'a SliceMap,
    pub workload: &'a Workload,
    pub locks: &'a Locks,
    pub database: &'a Database,
    pub temporary: Option<SchemaId>,
    pub search_path: Vec<SchemaId>,
}

/// A relation and its schema.
type Listed<'a> = (&'a Schema, &'a Arc<Table>);

impl<'a> Viewer<'a> {
    /// Those of every database.
    fn all_relations(&self) -> impl Iterator<Item = Listed<'a>> + use<'a> {
        let Snapshot {
            tables, schemas, ..
        } = self.snapshot;
        (tables.values()).filter_map(|table| Some((schemas.get(&table.definition.schema)?, table)))
    }

    /// Those of the session's database, without other sessions' temporary ones.
    fn relations(&self) -> Vec<Listed<'a>> {
        let is_visible = |(schema, _): &Listed| {
            schema.database == self.database.id
                && (!schema.temporary || Some(schema.id) == self.temporary)
        };
        self.all_relations().filter(is_visible).collect()
    }

    /// Likewise, without the views.
    fn tables(&self) -> Vec<Listed<'a>> {
        let mut tables = self.relations();
        tables.retain(|(_, table)| table.definition.kind != Kind::View);
        tables
    }
}

#[derive(Clone, Copy)]
enum Maker {
    /// The leader has the rows.
    Rows(fn(&Viewer) -> Result<Vec<Values>>),
    /// The nodes have a part in them.
    Query(fn(&Viewer, &Context) -> Result<Arc<dyn TableSource>>),
}

#[derive(Clone, Copy)]
pub struct SystemTable(&'static str, Maker);

const fn rows(name: &'static str, make: fn(&Viewer) -> Result<Vec<Values>>) -> SystemTable {
    SystemTable(name, Maker::Rows(make))
}

const TABLES: [SystemTable; 20] = [
    rows("pg_table_def", |it| Ok(design::pg_table_def(it))),
    rows("stl_load_commits", loads::stl_load_commits),
    rows("stl_load_errors", loads::stl_load_errors),
    rows("stl_query", activity::stl_query),
    rows("stv_locks", |it| Ok(activity::stv_locks(it))),
    rows("stv_recents", activity::stv_recents),
    rows("stv_sessions", |it| Ok(activity::stv_sessions(it))),
    rows("stv_slices", |it| Ok(storage::stv_slices(it))),
    rows("stv_tbl_perm", |it| Ok(storage::stv_tbl_perm(it))),
    rows("stv_wlm_query_state", |it| {
        Ok(activity::stv_wlm_query_state(it))
    }),
    rows("svl_query_summary", activity::svl_query_summary),
    rows("svv_alter_table_recommendations", advisor::recommendations),
    rows("svv_columns", |it| Ok(objects::svv_columns(it))),
    rows("svv_tables", |it| Ok(objects::svv_tables(it))),
    rows("sys_load_error_detail", loads::sys_load_error_detail),
    rows("sys_query_history", activity::sys_query_history),
    SystemTable("stv_blocklist", Maker::Query(blocks::stv_blocklist)),
    SystemTable("svv_diskusage", Maker::Query(blocks::svv_diskusage)),
    SystemTable("svv_table_info", Maker::Query(design::svv_table_info)),
    SystemTable(
        "sys_column_storage",
        Maker::Query(blocks::sys_column_storage),
    ),
];

impl SystemTable {
    pub fn named(name: &str) -> Option<Self> {
        TABLES.into_iter().find(|table| table.0 == name)
    }

    pub fn source(self, viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
        match self.1 {
            Maker::Rows(make) => Ok(Arc::new(values::assemble(self.0, make(viewer)?)?)),
            Maker::Query(make) => make(viewer, binder),
        }
    }
}
