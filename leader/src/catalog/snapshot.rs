//! One version of the catalog.

use std::sync::Arc;

use imbl::OrdMap;
use serde::{Deserialize, Serialize};
use slipher_common::ids::{Epoch, QueryId, Reign, SequenceId, TableId};
use slipher_log::Position;
use uuid::Uuid;

use super::access::Access;
use super::function::Functions;
use super::namespace::{Database, DatabaseId, Schema, SchemaId};
use super::table::Table;
use super::topology::Topology;

pub(super) const FIRST_DATABASE: DatabaseId = DatabaseId(100_000);
pub(super) const PUBLIC_SCHEMA: SchemaId = SchemaId(2200);

/// Immutable once published. Holding a published one keeps its files on disk.
///
/// Its large collections are persistent, so the next version shares all that it does not change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// The number of commits that it includes.
    pub version: u64,
    /// When the last of them was made, since 1970. Always later than the one before.
    pub committed_micros: i64,
    pub reign: Reign,
    pub epoch: Epoch,
    /// The version that began each epoch.
    pub epoch_starts: OrdMap<Epoch, u64>,
    pub cluster: Uuid,
    pub topology: Arc<Topology>,
    pub access: Access,
    pub databases: OrdMap<DatabaseId, Database>,
    pub schemas: OrdMap<SchemaId, Schema>,
    /// Views too.
    pub tables: OrdMap<TableId, Arc<Table>>,
    pub functions: Functions,
    /// How many of each sequence's numbers may have been drawn.
    pub sequences: OrdMap<SequenceId, u64>,
    /// No object has had this OID or a greater one.
    pub next_oid: u32,
    /// No query has had this id or a greater one.
    pub unreserved_query: QueryId,
}

impl Snapshot {
    pub fn new_cluster(first_nodes: u16) -> Self {
        let dev = Database::new(FIRST_DATABASE, "dev");
        let public = Schema::new(PUBLIC_SCHEMA, dev.id, "public");
        Self {
            version: 0,
            committed_micros: 0,
            reign: Reign(0),
            epoch: Epoch(0),
            epoch_starts: OrdMap::new(),
            cluster: Uuid::new_v4(),
            topology: Arc::new(Topology {
                first_nodes,
                copies: 1,
                ..Topology::default()
            }),
            access: Access::default(),
            next_oid: dev.id.0 + 1,
            databases: OrdMap::unit(dev.id, dev),
            schemas: OrdMap::unit(public.id, public),
            tables: OrdMap::new(),
            functions: Functions::default(),
            sequences: OrdMap::new(),
            unreserved_query: QueryId(1),
        }
    }

    pub fn position(&self) -> Position {
        Position {
            reign: self.reign,
            epoch: self.epoch,
            version: self.version,
        }
    }

    /// Whether a log that ends at `end`, in this reign, has commits that this one lacks.
    pub fn is_behind(&self, end: Position) -> bool {
        let next_epoch = self.epoch_starts.range(Epoch(end.epoch.0 + 1)..).next();
        let last = next_epoch.map_or(self.version, |(_, first)| first - 1);
        end.reign == self.reign && (end.epoch > self.epoch || end.version > last)
    }

    pub(super) fn note_oid(&mut self, used: u32) {
        self.next_oid = self.next_oid.max(used + 1);
    }
}
