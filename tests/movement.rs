//! Each way of bringing a join's rows together: its label, the bytes it moves, and its answer.
//!
//! The tables are large because small ones are broadcast, and never reach a redistribution.

use crate::support::{Cluster, Layout, NODES, assert_mentions, wait_until};

const SALES: u64 = 100_000;
const MANY_ITEMS: u64 = 70_000;
const FEW_ITEMS: u64 = 300;

const ON_JOIN_KEY: &str = "DISTKEY (item)";
const ELSEWHERE: &str = "DISTKEY (amount)";

const JOIN: &str =
    "SELECT COUNT(*), SUM(s.amount), SUM(i.amount) FROM sales s JOIN items i ON s.item = i.item";

struct Moved {
    by_join: u64,
    in_all: u64,
}

/// Joins sales to the smaller table of items, and checks the answer and the label.
async fn check_join(sales_style: &str, items_style: &str, items: u64, label: &str) -> Moved {
    // Some sales match no item.
    let item_of = |sale: u64| sale * 7_919 % (items + items / 10);
    let price_of = |item: u64| item * 31 + 5;

    let cluster = Cluster::start(Layout::Processes).await;
    let columns = "(item INT NOT NULL, amount INT NOT NULL)";
    let rows = (0..SALES).map(|sale| format!("{}|{sale}", item_of(sale)));
    cluster
        .create("sales", &format!("{columns} {sales_style}"), rows)
        .await;
    let rows = (0..items).map(|item| format!("{item}|{}", price_of(item)));
    cluster
        .create("items", &format!("{columns} {items_style}"), rows)
        .await;

    let matches = || (0..SALES).filter(|&sale| item_of(sale) < items);
    let prices: u64 = matches().map(item_of).map(price_of).sum();
    let expected = format!("{}|{}|{prices}", matches().count(), matches().sum::<u64>());
    let session = cluster.session().await;
    assert_eq!(session.row(JOIN).await, expected);

    assert_mentions(
        &session.rows(&format!("EXPLAIN {JOIN}")).await.join("\n"),
        label,
    );
    let plan = session.explain_analyze(JOIN).await;
    println!("{plan}");
    Moved {
        by_join: plan.detail(label, "Moved:")[0],
        in_all: plan.bytes_moved(),
    }
}

#[track_caller]
fn assert_no_rows_moved(moved: &Moved) {
    assert_eq!(moved.by_join, 0);
    assert!(moved.in_all < SALES / 2, "more than partial sums moved");
}

#[tokio::test]
async fn a_join_on_both_distribution_keys_moves_nothing() {
    assert_no_rows_moved(&check_join(ON_JOIN_KEY, ON_JOIN_KEY, MANY_ITEMS, "DS_DIST_NONE").await);
}

#[tokio::test]
async fn a_join_to_a_table_on_every_node_moves_nothing() {
    assert_no_rows_moved(
        &check_join(
            "DISTSTYLE EVEN",
            "DISTSTYLE ALL",
            MANY_ITEMS,
            "DS_DIST_ALL_NONE",
        )
        .await,
    );
}

#[tokio::test]
async fn a_small_table_is_broadcast() {
    let moved = check_join(ELSEWHERE, ELSEWHERE, FEW_ITEMS, "DS_BCAST_INNER").await;
    assert!((FEW_ITEMS..SALES).contains(&moved.by_join));
}

#[tokio::test]
async fn the_inner_side_goes_to_where_the_outer_is_stored() {
    let moved = check_join(ON_JOIN_KEY, ELSEWHERE, MANY_ITEMS, "DS_DIST_INNER").await;
    assert!(moved.by_join > MANY_ITEMS);
}

#[tokio::test]
async fn the_outer_side_goes_to_where_the_inner_is_stored() {
    let moved = check_join(ELSEWHERE, ON_JOIN_KEY, MANY_ITEMS, "DS_DIST_OUTER").await;
    assert!(moved.by_join > SALES);
}

#[tokio::test]
async fn both_sides_move_when_neither_is_stored_by_the_key() {
    let moved = check_join(ELSEWHERE, ELSEWHERE, SALES - 1_000, "DS_DIST_BOTH").await;
    assert!(moved.by_join > 2 * SALES);
}

#[tokio::test]
async fn groups_are_summed_before_they_move() {
    let cluster = Cluster::start(Layout::Processes).await;
    let rows = (0..SALES).map(|sale| format!("{}|{sale}", sale % 2));
    cluster
        .create(
            "sales",
            &format!("(item INT, amount INT) {ELSEWHERE}"),
            rows,
        )
        .await;
    let session = cluster.session().await;

    let sql = "SELECT item, SUM(amount) FROM sales GROUP BY item ORDER BY item";
    assert_eq!(session.rows(sql).await, ["0|2499950000", "1|2500000000"]);
    let plan = session.explain_analyze(sql).await;
    assert!((1..SALES).contains(&plan.bytes_moved()), "{plan}");
}

#[tokio::test]
async fn a_joins_keys_reach_the_scans_on_other_nodes() {
    let cluster = Cluster::start(Layout::Processes).await;
    let columns = format!("(item INT, amount INT) {ELSEWHERE}");
    let rows = (0..SALES).map(|sale| format!("{}|{sale}", sale % 1000));
    cluster.create("sales", &columns, rows).await;
    let rows = (995..1005).map(|item| format!("{item}|{item}"));
    cluster.create("items", &columns, rows).await;
    let session = cluster.session().await;

    // No two nodes may have the same item, as it takes all the sales to tell that it has none.
    let sql = "SELECT COUNT(*), COUNT(s.amount) FROM items i LEFT JOIN sales s USING (item)";
    // A scan does not wait for the keys, so on a busy machine they can come too late.
    wait_until("the sales to be filtered before they move", async || {
        assert_eq!(session.row(sql).await, "505|500");
        let plan = session.explain_analyze(sql).await;
        plan.detail("DS_DIST_BOTH", "Moved:")[0] < SALES / 10
    })
    .await;
}

#[tokio::test]
async fn a_filter_on_the_distribution_key_needs_only_that_keys_node() {
    const KEYS: usize = 30;
    let mut cluster = Cluster::with_settings(Layout::Processes, &[("SLIPHER_COPIES", "1")]).await;
    for (table, key) in [("numbers", "DECIMAL(9, 2)"), ("words", "VARCHAR(9)")] {
        let rows = (0..KEYS).map(|n| format!("{n} |{n}"));
        let definition = format!("(k {key} DISTKEY, n INT)");
        cluster.create(table, &definition, rows).await;
    }
    let session = cluster.session().await;
    for (rows, sum) in [
        ("numbers WHERE k IN (1, 2.0, 3.001, NULL, 5, 8, 99)", "16"),
        ("numbers WHERE (k = 4 OR 7.000 = k) AND k <> 3", "11"),
        ("numbers WHERE k = 4 OR n = 9", "13"),
        ("numbers WHERE k::INT = 6", "6"),
        ("numbers WHERE k = 6::FLOAT", "6"),
        ("numbers WHERE k NOT IN (0, 1, 2, 3, 4, 5) AND n < 8", "13"),
        ("words WHERE k IN ('12', '13  ')", "25"),
        ("words WHERE k::VARCHAR(1) = '2'", "247"),
    ] {
        let sql = format!("SELECT SUM(n) FROM {rows}");
        assert_eq!(session.row(&sql).await, sum, "{sql}");
    }

    let lookup = |key| format!("SELECT COUNT(*), SUM(n) FROM numbers WHERE k = {key}");
    let mut answered = Vec::new();
    for lost in 0..NODES {
        cluster.nodes[lost].process.stop(libc::SIGKILL).await;
        for key in 0..KEYS {
            if let Ok(answer) = session.try_run(&lookup(key)).await {
                assert_eq!(answer.rows, [["1".to_owned(), key.to_string()]]);
                answered.push(key);
            }
        }
        cluster.restart_node(lost, None).await;
    }
    answered.sort_unstable();
    let by_all_but_one = (0..KEYS).flat_map(|key| [key; NODES - 1]);
    assert_eq!(answered, Vec::from_iter(by_all_but_one));
}
