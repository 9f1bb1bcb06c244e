//! ALTER CLUSTER. Its change commits first, and the rest goes on in the background if it is cancelled.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::Result;

use super::Command;
use crate::catalog::Table;

const TICK: Duration = Duration::from_millis(100);

impl Command {
    pub(super) async fn drop_node(&mut self, number: u32) -> Result<()> {
        let warehouse = Arc::clone(&self.warehouse);
        let node = warehouse.cluster.drain(number).await?;
        while warehouse
            .catalog
            .latest()
            .topology
            .node_of(node.holder)
            .is_some()
        {
            warehouse.cluster.check_can_leave(node.id).await?;
            // The node stays while any statement has a map with it.
            self.scope.names.map = warehouse.cluster.slice_map()?;
            tokio::time::sleep(TICK).await;
        }
        Ok(())
    }

    pub(super) async fn set_slices(&mut self, count: u32) -> Result<()> {
        let warehouse = Arc::clone(&self.warehouse);
        warehouse.cluster.set_slice_count(count).await?;
        let tables = Vec::from_iter(warehouse.catalog.latest().tables.keys().copied());
        for id in tables {
            self.scope.names.map = warehouse.cluster.slice_map()?;
            let slices = self.scope.names.map.slice_count();
            let misfits = |table: &Table| BTreeSet::from_iter(table.misfits(slices).copied());
            self.rewrite_some(id, misfits, true, false).await?;
        }
        Ok(())
    }
}
