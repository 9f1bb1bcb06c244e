//! A WITH query with several readers is computed once where that is the same rows, and less work.

use crate::support::{Cluster, Layout};

/// Key `k` has the total 7,140,000 + 120 k.
const TOTALS: &str = "WITH totals AS (SELECT k, sum(n) AS total FROM t GROUP BY k)";

#[tokio::test]
async fn readers_share_an_aggregate_unless_each_wants_its_own_part() {
    let cluster = Cluster::start(Layout::Processes).await;
    let rows = (0..120_000).map(|n| format!("{}|{n}", n % 1000));
    cluster.create("t", "(k INT, n INT)", rows).await;
    let few = (0..3).map(|k| k.to_string());
    cluster.create("few", "(k INT)", few).await;
    let session = cluster.session().await;
    let scans = async |sql: &str| {
        let plan = session.rows(&format!("EXPLAIN {sql}")).await;
        (plan.iter())
            .filter(|line| line.contains("Scan on t "))
            .count()
    };

    for (query, expected, expected_scans) in [
        (
            "SELECT k, total FROM totals WHERE total = (SELECT max(total) FROM totals)",
            "999|7259880",
            1,
        ),
        (
            "SELECT count(*), sum(b.total - a.total) FROM totals a JOIN totals b ON b.k = a.k + 1",
            "999|119880",
            1,
        ),
        (
            "SELECT a.total, b.total FROM totals a, totals b WHERE a.k = 1 AND b.k = 2",
            "7140120|7140240",
            2,
        ),
        (
            "SELECT sum(total) FROM (SELECT total FROM few JOIN totals USING (k)
             UNION ALL SELECT total FROM few JOIN totals USING (k)) both_times",
            "42840720",
            2,
        ),
    ] {
        let sql = format!("{TOTALS} {query}");
        assert_eq!(session.row(&sql).await, expected, "{query}");
        assert_eq!(scans(&sql).await, expected_scans, "{query}");
    }

    let best = "SELECT k FROM totals WHERE total = (SELECT max(total) FROM totals)";
    let insert = format!("INSERT INTO few {TOTALS} {best}");
    assert_eq!(scans(&insert).await, 1);
    session.run(&insert).await;
    assert_eq!(session.row("SELECT max(k) FROM few").await, "999");
}

#[tokio::test]
async fn aggregates_of_one_with_query_that_differ_are_not_confused() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 2 }).await;
    let rows = (0..120_000).map(|n| format!("{}|{n}", n % 1000));
    cluster.create("t", "(k INT, n INT)", rows).await;
    let session = cluster.session().await;

    for (first, second, expected) in [
        ("max(k)", "max(n)", "999|119999"),
        ("min(n)", "max(n)", "0|119999"),
        ("count(k)", "count(DISTINCT k)", "120000|1000"),
        ("max(n - k)", "max(k - n)", "119000|0"),
        ("max(n + 1)", "max(n + 2)", "120000|120001"),
        ("max(n)", "max(n)", "119999|119999"),
    ] {
        let sql = format!(
            "WITH c AS (SELECT k, n FROM t) SELECT (SELECT {first} FROM c), (SELECT {second} FROM c)"
        );
        assert_eq!(session.row(&sql).await, expected, "{sql}");
    }
}
