//! System tables: the catalog, the slice map and the workload, as rows.

mod activity;
mod objects;
mod storage;
mod values;

use slipher_common::Result;
use slipher_common::source::Relation;

use self::values::Values;
use crate::catalog::{Database, Locks, SchemaId, Snapshot};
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
}

/// Its name, and what makes its columns.
#[derive(Clone, Copy)]
pub struct SystemTable(&'static str, fn(&Viewer) -> Result<Vec<Values>>);

const TABLES: [SystemTable; 11] = [
    SystemTable("stl_query", activity::stl_query),
    SystemTable("stv_locks", |it| Ok(activity::stv_locks(it))),
    SystemTable("stv_recents", activity::stv_recents),
    SystemTable("stv_sessions", |it| Ok(activity::stv_sessions(it))),
    SystemTable("stv_wlm_query_state", |it| {
        Ok(activity::stv_wlm_query_state(it))
    }),
    SystemTable("svl_query_summary", activity::svl_query_summary),
    SystemTable("sys_query_history", activity::sys_query_history),
    SystemTable("stv_slices", |it| Ok(storage::stv_slices(it))),
    SystemTable("stv_tbl_perm", |it| Ok(storage::stv_tbl_perm(it))),
    SystemTable("svv_columns", |it| Ok(objects::svv_columns(it))),
    SystemTable("svv_tables", |it| Ok(objects::svv_tables(it))),
];

impl SystemTable {
    pub fn named(name: &str) -> Option<Self> {
        TABLES.into_iter().find(|table| table.0 == name)
    }

    pub fn relation(self, viewer: &Viewer) -> Result<Relation> {
        values::assemble(self.0, self.1(viewer)?)
    }
}
