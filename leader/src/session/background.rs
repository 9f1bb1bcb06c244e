//! The session that has no client: it finds the tables that need upkeep, and gives each a round.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use slipher_common::ids::TableId;
use slipher_common::zone::Zone;
use slipher_common::{Result, SqlError};
use slipher_protocol::Notices;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::settings::{Draft, Settings};
use crate::catalog::{DatabaseId, PrincipalId, Rights, Table, Transaction, now_micros};
use crate::commands::{Command, Names, Scope, Warehouse, needs_upkeep};

const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

enum Finding {
    /// This version needs nothing.
    Tidy(Weak<Table>),
    Due(Instant),
}

/// Never returns. A table's turn comes `delay` after it is first seen to need one, so a round takes
/// in a burst of writes.
pub async fn keep_tables(warehouse: Arc<Warehouse>, delay: Duration) {
    warehouse.cluster.ready().await;
    let (mut findings, mut slices) = (HashMap::new(), 0);
    loop {
        tokio::time::sleep(TICK).await;
        let mut earlier = std::mem::take(&mut findings);
        let now = warehouse.catalog.latest().topology.slice_count();
        if std::mem::replace(&mut slices, now) != now {
            earlier.clear();
        }
        for (&id, table) in &warehouse.catalog.latest().tables {
            let finding = match earlier.remove(&id) {
                Some(Finding::Tidy(seen)) if seen.as_ptr() == Arc::as_ptr(table) => {
                    Finding::Tidy(seen)
                }
                Some(due @ Finding::Due(_)) => due,
                _ if needs_upkeep(table, slices) => Finding::Due(Instant::now() + delay),
                _ => Finding::Tidy(Arc::downgrade(table)),
            };
            findings.insert(id, finding);
        }
        for (&table, finding) in &mut findings {
            if !matches!(finding, Finding::Due(time) if *time <= Instant::now()) {
                continue;
            }
            let round =
                AbortOnDropHandle::new(tokio::spawn(keep_up(Arc::clone(&warehouse), table)));
            *finding = match round.await.map_err(SqlError::internal).flatten() {
                Ok(()) => Finding::Tidy(Weak::new()),
                Err(error) if error.lost.is_some() => Finding::Due(Instant::now() + delay),
                Err(error) => {
                    tracing::warn!(%table, sqlstate = error.state.code(), "a table's upkeep failed");
                    Finding::Due(Instant::now() + PAUSE_AFTER_FAILURE)
                }
            };
        }
    }
}

async fn keep_up(warehouse: Arc<Warehouse>, table: TableId) -> Result<()> {
    let (latest, now) = (warehouse.catalog.latest(), now_micros());
    let rights = Rights::of(latest.access.clone(), PrincipalId::ADMIN)?;
    // Upkeep looks up no name.
    let scope = Scope {
        user: Arc::clone(&rights.user),
        names: Names {
            snapshot: Arc::clone(&latest),
            committed: Arc::clone(&latest),
            latest,
            rights: Arc::new(rights),
            map: warehouse.cluster.slice_map()?,
            database: DatabaseId(0),
            search_path: Vec::new(),
            temporary: Arc::default(),
            touched_table: Arc::default(),
            newest_function: None,
        },
        warehouse: Arc::clone(&warehouse),
        database: String::new(),
        process_id: 0,
        statement_start_micros: now,
        transaction_start_micros: now,
        zone: Zone::UTC,
        settings: Draft::of(&Settings::default()),
        within: Default::default(),
    };
    let command = Command {
        transaction: Transaction::begin(&warehouse.catalog, scope.process_id),
        query: warehouse.catalog.new_query_id().await?,
        job: warehouse.workload.maintenance_job(),
        _memory: None,
        notices: Notices::channel().0,
        scope,
        warehouse,
    };
    command.keep_up(table).await
}
