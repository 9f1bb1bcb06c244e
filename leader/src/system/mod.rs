//! System tables: the catalog, the slice map and the workload, as rows.
//!
//! The catalog is laid out once, in the plain tables of `pg_internal`. PostgreSQL's catalog, the
//! information schema and Redshift's listings are views over those, in `views/`.

mod activity;
mod advisor;
mod blocks;
mod columns;
mod ddl;
mod design;
mod external;
mod loads;
mod nodes;
mod objects;
mod principals;
mod storage;
mod types;
mod values;

use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::TableSource;
use slipher_common::Result;
use slipher_common::access::{ObjectClass, Privileges};
use slipher_sql::{BoundQuery, Context, Settings};
use xxhash_rust::xxh3::xxh3_64;

pub use self::columns::ENCODINGS;
pub use self::ddl::{creation_text, index_text, key_text, view_text};
pub use self::types::{format_type, type_name, type_named};
use self::values::Values;
use crate::catalog::{
    Database, Locks, Need, Rights, Schema, SchemaId, Snapshot, Table, TableDefinition,
};
use crate::cluster::{Cluster, SliceMap};
use crate::workload::{Entry, Workload};

pub const SCHEMA: &str = "pg_catalog";
pub const INFORMATION_SCHEMA: &str = "information_schema";
const INTERNAL: &str = "pg_internal";
/// With their OIDs. Every database has them.
pub const SCHEMAS: [(u32, &str); 3] = [(11, SCHEMA), (2198, INTERNAL), (2199, INFORMATION_SCHEMA)];

pub fn is_schema(name: &str) -> bool {
    SCHEMAS.iter().any(|schema| schema.1 == name)
}

/// For something built in. It depends on the name alone, and is below those of users' objects.
pub fn fixed_oid(name: &str) -> u32 {
    10_000 + (xxh3_64(name.as_bytes()) % 90_000) as u32
}

/// What one session sees.
pub struct Viewer<'a> {
    pub snapshot: &'a Snapshot,
    pub rights: &'a Rights,
    pub map: &'a SliceMap,
    pub cluster: &'a Cluster,
    pub workload: &'a Workload,
    pub locks: &'a Locks,
    pub database: &'a Database,
    pub temporary: Option<SchemaId>,
    pub search_path: Vec<SchemaId>,
    pub settings: &'a dyn Settings,
    /// Gives `None` for a late-binding view that cannot be read as things stand.
    pub bind_late: &'a dyn Fn(&TableDefinition) -> Option<BoundQuery>,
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

    /// Whether it is the session's database's, and not another session's temporary one.
    fn is_in_reach(&self, schema: &Schema) -> bool {
        schema.database == self.database.id
            && (!schema.temporary || Some(schema.id) == self.temporary)
    }

    fn may_read(&self, table: &Table) -> bool {
        let schema = table.definition.schema;
        (self.snapshot.is_temporary(schema) || self.rights.may_use(schema.0))
            && self.rights.has_on(&table.definition, Need::SELECT)
    }

    fn has_any_right(&self, relation: &TableDefinition) -> bool {
        let any = Need::OwnershipOrAny(Privileges::all_on(ObjectClass::Relation));
        self.rights.has_on(relation, any) || self.rights.has_on(relation, Need::SELECT)
    }

    /// Those in reach on which the user has some privilege.
    fn relations(&self) -> Vec<Listed<'a>> {
        self.all_relations()
            .filter(|(schema, table)| {
                self.is_in_reach(schema) && self.has_any_right(&table.definition)
            })
            .collect()
    }

    /// Likewise, but only those whose rows the nodes store and the user may read.
    fn tables(&self) -> Vec<Listed<'a>> {
        let mut tables = self.relations();
        tables.retain(|(_, table)| table.definition.kind.has_segments() && self.may_read(table));
        tables
    }

    /// Those of [`Workload::statements`] that the user may see.
    fn statements(&self, ended: usize) -> Result<Vec<Entry>> {
        Ok(self.visible(self.workload.statements(ended)?))
    }

    fn visible(&self, mut entries: Vec<Entry>) -> Vec<Entry> {
        entries.retain(|entry| self.rights.sees_activity_of(entry.user_id));
        entries
    }
}

#[derive(Clone, Copy)]
enum Maker {
    /// The leader has the rows.
    Rows(fn(&Viewer) -> Vec<Values>),
    /// They come from the history, which is on disk.
    History(fn(&Viewer) -> Result<Vec<Values>>),
    /// The nodes have a part in them.
    Query(fn(&Viewer, &Context) -> Result<Arc<dyn TableSource>>),
    View(&'static str),
}

#[derive(Clone, Copy)]
pub struct SystemTable {
    pub oid: u32,
    pub schema: &'static str,
    pub name: &'static str,
    maker: Maker,
}

const IN_INTERNAL: &[(&str, Maker)] = &[
    ("columns", Maker::Rows(columns::declared)),
    ("databases", Maker::Rows(objects::databases)),
    ("default_acls", Maker::Rows(principals::default_acls)),
    ("default_grants", Maker::Rows(principals::default_grants)),
    ("dependencies", Maker::Rows(objects::dependencies)),
    ("functions", Maker::Rows(objects::functions)),
    ("grants", Maker::Rows(principals::grants)),
    ("key_columns", Maker::Rows(columns::of_keys)),
    ("keys", Maker::Rows(columns::keys)),
    ("late_columns", Maker::Rows(columns::late)),
    ("memberships", Maker::Rows(principals::memberships)),
    ("positions", Maker::Rows(types::positions)),
    ("principals", Maker::Rows(principals::principals)),
    ("relations", Maker::Rows(objects::relations)),
    ("schemas", Maker::Rows(objects::schemas)),
    ("settings", Maker::Rows(activity::settings)),
    ("types", Maker::Rows(types::types)),
];

const IN_CATALOG: &[(&str, Maker)] = &[
    ("pg_get_keywords()", Maker::Rows(types::keywords)),
    ("pg_table_def", Maker::Rows(design::pg_table_def)),
    ("stl_load_commits", Maker::History(loads::stl_load_commits)),
    ("stl_load_errors", Maker::History(loads::stl_load_errors)),
    ("stl_query", Maker::History(activity::stl_query)),
    ("stl_replacements", Maker::History(loads::stl_replacements)),
    ("stv_blocklist", Maker::Query(blocks::stv_blocklist)),
    ("stv_load_state", Maker::Query(loads::stv_load_state)),
    ("stv_locks", Maker::Rows(activity::stv_locks)),
    ("stv_nodes", Maker::Rows(nodes::stv_nodes)),
    ("stv_recents", Maker::History(activity::stv_recents)),
    ("stv_sessions", Maker::Rows(activity::stv_sessions)),
    ("stv_slice_copies", Maker::Rows(nodes::stv_slice_copies)),
    ("stv_slices", Maker::Rows(storage::stv_slices)),
    ("stv_tbl_perm", Maker::Rows(storage::stv_tbl_perm)),
    (
        "stv_wlm_query_state",
        Maker::Rows(activity::stv_wlm_query_state),
    ),
    (
        "svl_query_summary",
        Maker::History(activity::svl_query_summary),
    ),
    (
        "svv_alter_table_recommendations",
        Maker::History(advisor::recommendations),
    ),
    ("svv_diskusage", Maker::Query(blocks::svv_diskusage)),
    ("svv_external_columns", Maker::Rows(external::columns)),
    ("svv_external_databases", Maker::Rows(external::databases)),
    ("svv_external_partitions", Maker::Rows(external::partitions)),
    ("svv_external_schemas", Maker::Rows(external::schemas)),
    ("svv_external_tables", Maker::Rows(external::tables)),
    ("svv_table_info", Maker::Query(design::svv_table_info)),
    (
        "sys_column_storage",
        Maker::Query(blocks::sys_column_storage),
    ),
    ("sys_copy_job", Maker::Rows(loads::sys_copy_job)),
    (
        "sys_load_error_detail",
        Maker::History(loads::sys_load_error_detail),
    ),
    (
        "sys_query_detail",
        Maker::History(activity::sys_query_detail),
    ),
    (
        "sys_query_history",
        Maker::History(activity::sys_query_history),
    ),
];

/// Each view in them is `CREATE VIEW name AS`, a line break, and a query that ends in `;`.
const VIEWS: [(&str, &str); 3] = [
    (SCHEMA, include_str!("views/postgres.sql")),
    (SCHEMA, include_str!("views/redshift.sql")),
    (
        INFORMATION_SCHEMA,
        include_str!("views/information_schema.sql"),
    ),
];

static ALL: LazyLock<Vec<SystemTable>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for (schema, tables) in [(INTERNAL, IN_INTERNAL), (SCHEMA, IN_CATALOG)] {
        all.extend(
            tables
                .iter()
                .map(|&(name, maker)| SystemTable::new(schema, name, maker)),
        );
    }
    for (schema, script) in VIEWS {
        all.extend(script.split("\nCREATE VIEW ").skip(1).filter_map(|view| {
            let (name, query) = view.split_once(";\n")?.0.split_once(" AS\n")?;
            Some(SystemTable::new(
                schema,
                name.trim_matches('"'),
                Maker::View(query),
            ))
        }));
    }
    all
});

impl SystemTable {
    pub fn named(schema: &str, name: &str) -> Option<Self> {
        ALL.iter()
            .find(|table| table.name == name && table.schema == schema)
            .copied()
    }

    /// Without those that are called as functions.
    pub fn all() -> impl Iterator<Item = Self> {
        ALL.iter()
            .filter(|table| !table.name.ends_with("()"))
            .copied()
    }

    pub fn with_oid(oid: u32) -> Option<Self> {
        Self::all().find(|table| table.oid == oid)
    }

    fn new(schema: &'static str, name: &'static str, maker: Maker) -> Self {
        Self {
            oid: fixed_oid(&format!("{schema}.{name}")),
            schema,
            name,
            maker,
        }
    }

    pub fn query(self) -> Option<&'static str> {
        match self.maker {
            Maker::View(query) => Some(query),
            Maker::Rows(_) | Maker::History(_) | Maker::Query(_) => None,
        }
    }

    pub fn source(self, viewer: &Viewer, binder: &Context) -> Result<Arc<dyn TableSource>> {
        match self.maker {
            Maker::Rows(make) => Ok(Arc::new(values::assemble(self.name, make(viewer))?)),
            Maker::History(make) => Ok(Arc::new(values::assemble(self.name, make(viewer)?)?)),
            Maker::Query(make) => make(viewer, binder),
            Maker::View(query) => blocks::derived(binder, query, &[]),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::ALL;

    #[test]
    fn no_two_system_tables_share_an_oid() {
        assert_eq!(
            BTreeSet::from_iter(ALL.iter().map(|table| table.oid)).len(),
            ALL.len()
        );
    }
}
