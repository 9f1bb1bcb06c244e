//! AUTO REFRESH: refreshes each stale materialized view in a session of its owner's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use slipher_common::Result;
use slipher_common::lexicon::quote_identifier;
use slipher_sql::statement::{Ddl, Statement, TableName};
use tokio::time::{Instant, sleep};

use super::{Session, unattended};
use crate::catalog::{Snapshot, TableDefinition};
use crate::commands::Warehouse;

const TICK: Duration = Duration::from_secs(1);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);

/// Never returns. A view's turn comes `delay` after it is first seen to be stale.
pub async fn refresh_views(warehouse: Arc<Warehouse>, delay: Duration) {
    warehouse.cluster.ready().await;
    let mut turns = HashMap::new();
    loop {
        sleep(TICK).await;
        let (earlier, latest) = (std::mem::take(&mut turns), warehouse.catalog.latest());
        for view in latest
            .definitions()
            .filter(|it| it.freshness.is_automatic && latest.is_stale(it))
        {
            let turn = earlier
                .get(&view.id)
                .copied()
                .unwrap_or_else(|| Instant::now() + delay);
            if Instant::now() < turn {
                turns.insert(view.id, turn);
            } else if let Err(error) = refresh(&warehouse, &latest, view).await {
                tracing::warn!(view = %view.id, sqlstate = error.state.code(), "a materialized view could not be refreshed");
                turns.insert(view.id, Instant::now() + PAUSE_AFTER_FAILURE);
            }
        }
    }
}

async fn refresh(
    warehouse: &Arc<Warehouse>,
    snapshot: &Snapshot,
    view: &TableDefinition,
) -> Result<()> {
    let (Some(schema), Some(database)) = (
        snapshot.schemas.get(&view.schema),
        snapshot.database_of(view.schema),
    ) else {
        return Ok(());
    };
    let login = unattended(
        warehouse,
        snapshot.access.owner_of(view.id.0),
        &database.name,
        view.id.0,
    );
    let text = format!(
        "REFRESH MATERIALIZED VIEW {}.{}",
        quote_identifier(&schema.name),
        quote_identifier(&view.name)
    );
    let name = TableName {
        schema: Some(schema.name.clone()),
        ..TableName::bare(&view.name)
    };
    Session::run_unattended(
        warehouse,
        login,
        &text,
        &Statement::Ddl(Box::new(Ddl::Refresh(name))),
    )
    .await
}
