//! A small table whose totals are known, for the tests that take something away from a cluster.

use super::{Cluster, Layout};

pub const TOTALS: &str = "SELECT COUNT(*), SUM(id), SUM(kind) FROM facts";
pub const ALL_FACTS: &str = "30000|450015000|1485000";
pub const DOUBLE: &str = "INSERT INTO facts SELECT * FROM facts";
pub const DOUBLED: &str = "60000|900030000|2970000";

/// Thirty thousand facts, three hundred of each of a hundred kinds.
pub async fn cluster_with_facts(layout: Layout, settings: &[(&'static str, &str)]) -> Cluster {
    let cluster = Cluster::with_settings(layout, settings).await;
    let rows = (1..=30_000).map(|id| format!("{id}|{}", id % 100));
    cluster
        .create("facts", "(id INT, kind INT) DISTKEY (id)", rows)
        .await;
    cluster
}
