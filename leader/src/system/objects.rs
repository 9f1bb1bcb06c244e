//! The tables of `pg_internal` that list databases, schemas, relations and functions.
//!
//! They cover every database. `is_here` marks what is in the session's.

use slipher_common::function::Volatility;

use super::ddl::view_text;
use super::principals::acl_text;
use super::storage::dist_style_code;
use super::values::{Values, bigints, booleans, integers, names, remarks, timestamps, written};
use super::{Listed, SCHEMAS, SystemTable, Viewer};
use crate::catalog::{Distribution, Kind, Schema, SchemaId, Table, Tables};

impl<'a> Viewer<'a> {
    /// Of all but other sessions' temporary schemas.
    pub(super) fn listed_relations(&self) -> Vec<Listed<'a>> {
        self.all_relations()
            .filter(|(schema, _)| !schema.temporary || self.is_in_reach(schema))
            .collect()
    }

    fn ownership(&self, objects: impl Iterator<Item = u32> + Clone) -> [Values; 4] {
        let access = &self.rights.access;
        let owners = || objects.clone().map(|object| access.owner_of(object));
        [
            integers("id", objects.clone()),
            integers("owner", owners().map(|owner| owner.0)),
            remarks("owner_name", owners().map(|owner| access.name_of(owner))),
            remarks(
                "acl",
                objects
                    .clone()
                    .map(|object| self.changed_acl(object).map(|acl| acl_text(access, acl))),
            ),
        ]
    }

    pub(super) fn places<'s>(
        &self,
        schemas: impl Iterator<Item = &'s Schema> + Clone,
    ) -> [Values; 4] {
        let database = |schema: &Schema| {
            self.snapshot
                .databases
                .get(&schema.database)
                .map_or("", |it| &it.name)
        };
        [
            integers("schema_id", schemas.clone().map(|it| it.id.0)),
            names("schema_name", schemas.clone().map(|it| &it.name)),
            names("database_name", schemas.clone().map(database)),
            booleans("is_here", schemas.map(|it| it.database == self.database.id)),
        ]
    }

    fn system_schemas(&self) -> [Schema; 3] {
        SCHEMAS.map(|(id, name)| Schema::new(SchemaId(id), self.database.id, name))
    }
}

pub fn databases(viewer: &Viewer) -> Vec<Values> {
    let databases = Vec::from_iter(viewer.snapshot.databases.values());
    let all = || databases.iter();
    let mut columns = Vec::from(viewer.ownership(all().map(|it| it.id.0)));
    columns.extend([
        names("name", all().map(|it| &it.name)),
        integers("connection_limit", all().map(|it| it.connection_limit)),
        remarks("remarks", all().map(|it| it.comment.as_ref())),
    ]);
    columns
}

pub fn schemas(viewer: &Viewer) -> Vec<Values> {
    let built_in = viewer.system_schemas();
    let stored = viewer
        .snapshot
        .schemas
        .values()
        .filter(|it| !it.temporary || viewer.is_in_reach(it));
    let schemas = Vec::from_iter(built_in.iter().chain(stored));
    let all = || schemas.iter().copied();
    let mut columns = Vec::from(viewer.ownership(all().map(|it| it.id.0)));
    columns.extend(viewer.places(all()));
    columns.extend([
        booleans("is_external", all().map(|it| it.external.is_some())),
        booleans(
            "is_usable",
            all().map(|it| super::is_schema(&it.name) || viewer.rights.may_use(it.id.0)),
        ),
        remarks("remarks", all().map(|it| it.comment.as_ref())),
    ]);
    columns
}

struct ListedRelation<'a> {
    id: u32,
    schema: &'a Schema,
    name: &'a str,
    /// `None` for a system table.
    table: Option<&'a Table>,
    kind: Kind,
    definition: Option<String>,
}

pub fn relations(viewer: &Viewer) -> Vec<Values> {
    let built_in = viewer.system_schemas();
    let system = SystemTable::all().filter_map(|table| {
        let schema = built_in.iter().find(|schema| schema.name == table.schema)?;
        let definition = table.query().map(|query| format!("{query};"));
        let kind = if definition.is_some() {
            Kind::View
        } else {
            Kind::Table
        };
        Some(ListedRelation {
            id: table.oid,
            schema,
            name: table.name,
            table: None,
            kind,
            definition,
        })
    });
    let stored = viewer
        .listed_relations()
        .into_iter()
        .map(|(schema, table)| {
            let it = &table.definition;
            ListedRelation {
                id: it.id.0,
                schema,
                name: &it.name,
                table: Some(table),
                kind: it.kind,
                definition: view_text(viewer.snapshot, it),
            }
        });
    let relations = Vec::from_iter(system.chain(stored));
    let all = || relations.iter();
    let tables = || all().map(|it| it.table);
    let whether = |name, holds: &dyn Fn(&Table) -> bool| {
        booleans(name, tables().map(|it| it.is_some_and(holds)))
    };
    let is_late = |table: &Table| {
        matches!(
            table.definition.query.as_deref().map(|it| &it.tables),
            Some(Tables::Late { .. })
        )
    };
    let stored = || tables().map(|it| it.filter(|table| table.definition.kind.has_segments()));

    let mut columns = Vec::from(viewer.ownership(all().map(|it| it.id)));
    columns.extend(viewer.places(all().map(|it| it.schema)));
    columns.extend([
        names("name", all().map(|it| it.name)),
        written("kind", all().map(|it| it.kind)),
        booleans("is_system", tables().map(|it| it.is_none())),
        booleans("is_temporary", all().map(|it| it.schema.temporary)),
        booleans(
            "is_accessible",
            tables().map(|it| it.is_none_or(|table| viewer.has_any_right(&table.definition))),
        ),
        whether("has_key", &|it| {
            it.definition.keys.iter().any(|key| key.has_index())
        }),
        whether("skips_backup", &|it| !it.definition.backup),
        whether("is_late", &is_late),
        whether("is_stale", &|it| viewer.snapshot.is_stale(&it.definition)),
        whether("is_automatic", &|it| it.definition.freshness.is_automatic),
        whether("is_auto_distributed", &|it| {
            it.definition.kind.has_segments() && it.definition.distribution == Distribution::Auto
        }),
        integers(
            "dist_style",
            stored().map(|it| it.map_or(0, dist_style_code)),
        ),
        integers(
            "column_count",
            tables().map(|it| it.map_or(0, |table| table.definition.columns.len() as u32)),
        ),
        bigints(
            "row_count",
            stored().map(|it| {
                it.filter(|table| viewer.may_read(table))
                    .map_or(0, Table::rows)
            }),
        ),
        timestamps("created", tables().map(|it| Some(it?.created_micros))),
        remarks("definition", all().map(|it| it.definition.as_ref())),
        remarks(
            "remarks",
            tables().map(|it| it?.definition.comment.as_ref()),
        ),
    ]);
    columns
}

/// A row for each column that a bound view of the session's database reads, or else one with 0.
pub fn dependencies(viewer: &Viewer) -> Vec<Values> {
    let mut rows = Vec::new();
    for (_, view) in viewer
        .all_relations()
        .filter(|(schema, _)| viewer.is_in_reach(schema))
    {
        for binding in view.definition.bindings() {
            let read = viewer.snapshot.tables.get(&binding.relation);
            let mut places = Vec::from_iter(
                read.iter()
                    .flat_map(|it| it.definition.places(&binding.used)),
            );
            places.extend(places.is_empty().then_some(0));
            rows.extend(
                places
                    .into_iter()
                    .map(|place| [view.definition.id.0, binding.relation.0, place]),
            );
        }
    }
    rows.sort_unstable();
    rows.dedup();
    (0..)
        .zip(["view_id", "relation_id", "place"])
        .map(|(at, name)| integers(name, rows.iter().map(|row| row[at])))
        .collect()
}

pub fn functions(viewer: &Viewer) -> Vec<Values> {
    let snapshot = viewer.snapshot;
    let functions = Vec::from_iter(
        snapshot
            .functions
            .iter()
            .filter_map(|it| Some((snapshot.schemas.get(&it.schema)?, it))),
    );
    let all = || functions.iter().map(|it| &*it.1.definition);
    let volatility = all().map(|it| match it.volatility {
        Volatility::Volatile => "v",
        Volatility::Stable => "s",
        Volatility::Immutable => "i",
    });
    let types = all().map(|it| {
        Vec::from_iter(it.parameters.iter().map(|it| it.identity().0.to_string())).join(" ")
    });
    let mut columns = Vec::from(viewer.ownership(functions.iter().map(|it| it.1.id)));
    columns.extend(viewer.places(functions.iter().map(|it| it.0)));
    columns.extend([
        names("name", all().map(|it| &it.name)),
        integers("argument_count", all().map(|it| it.parameters.len() as u32)),
        written("argument_types", types),
        integers("result_type", all().map(|it| it.returns.identity().0)),
        names("volatility", volatility),
        written("body", all().map(|it| &it.body)),
    ]);
    columns
}
