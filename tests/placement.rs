//! Where rows are stored, and how few of them a sort key lets a scan read.

use crate::support::{Cluster, Layout, Session};

async fn rows_by(place: &str, table: &str, session: &Session) -> Vec<u64> {
    let sql = format!(
        "SELECT SUM(p.rows) FROM stv_tbl_perm p JOIN stv_slices s ON p.slice = s.slice
         WHERE p.name = '{table}' AND p.rows > 0 GROUP BY s.{place} ORDER BY s.{place}"
    );
    let rows = session.rows(&sql).await;
    rows.iter().map(|row| row.parse().unwrap()).collect()
}

#[tokio::test]
async fn stv_slices_lists_every_slice_of_every_node() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;

    let slices = session
        .rows("SELECT slice FROM stv_slices ORDER BY slice")
        .await;
    assert_eq!(slices, ["0", "1", "2", "3", "4", "5"]);
    let mut expected: Vec<_> = cluster
        .nodes
        .iter()
        .flat_map(|node| [0, 1].map(|local| format!("{}|{local}", node.number)))
        .collect();
    expected.sort();
    assert_eq!(
        session
            .rows("SELECT node, localslice FROM stv_slices ORDER BY 1, 2")
            .await,
        expected
    );
}

#[tokio::test]
async fn each_distribution_style_places_rows_as_it_says() {
    let cluster = Cluster::start(Layout::Processes).await;
    for (table, style) in [
        ("in_turn", "DISTSTYLE EVEN"),
        ("by_id", "DISTKEY (id)"),
        ("by_constant", "DISTKEY (seven)"),
        ("everywhere", "DISTSTYLE ALL"),
    ] {
        let rows = (0..6_000).map(|id| format!("{id}|7"));
        cluster
            .create(table, &format!("(id INT, seven INT) {style}"), rows)
            .await;
    }
    let session = cluster.session().await;

    for table in ["in_turn", "by_id"] {
        let rows = rows_by("slice", table, &session).await;
        assert_eq!(rows.iter().sum::<u64>(), 6_000, "{table}");
        assert!(
            rows.iter().all(|rows| (850..1_150).contains(rows)),
            "{table}: {rows:?}"
        );
    }
    assert_eq!(rows_by("slice", "by_constant", &session).await, [6_000]);
    assert_eq!(rows_by("node", "everywhere", &session).await, [6_000; 3]);
    assert_eq!(session.row("SELECT COUNT(*) FROM everywhere").await, "6000");
}

#[tokio::test]
async fn tests_of_dates_skip_zones_whatever_their_types() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    // 10,000 rows on the first of July in each of ten years.
    let row = |row: u64| format!("{0}-07-01|{0}-07-01 12:00:00", 2000 + row / 10_000);
    let columns = "(d DATE, ts TIMESTAMP) SORTKEY (d)";
    cluster.create("days", columns, (0..100_000).map(row)).await;
    let session = cluster.session().await;

    for test in [
        "d > TIMESTAMP '2008-07-01 12:00'",
        "d BETWEEN DATEADD(hour, 1, '2003-07-01') AND DATEADD(hour, 1, '2004-07-01')",
        "ts::date = '2004-07-01'",
        "EXTRACT(year FROM d) = 2004",
        "DATE_TRUNC('month', ts) = '2004-07-01'",
    ] {
        let sql = format!("SELECT COUNT(*) FROM days WHERE {test}");
        assert_eq!(session.row(&sql).await, "10000", "{test}");
        let plan = session.explain_analyze(&sql).await;
        let zones = plan.detail("Seq Scan on days", "Zones:");
        assert!(zones[0] * 2 < zones[1], "{plan}");
    }
}

#[tokio::test]
async fn a_sort_key_range_reads_under_a_twentieth_of_the_zones() {
    // Every slice may have to read two zones, so each needs more than forty.
    const ROWS: u64 = 800_000;
    let cluster = Cluster::start(Layout::OneProcess { slices: 2 }).await;
    // Every tick once, far out of order: only sorting can narrow the zones.
    let rows = (0..ROWS).map(|row| (row * 7_919 % ROWS).to_string());
    cluster
        .create("events", "(tick INT) DISTSTYLE EVEN SORTKEY (tick)", rows)
        .await;
    let session = cluster.session().await;

    let sql = "SELECT COUNT(*), SUM(tick) FROM events WHERE tick BETWEEN 300001 AND 302000";
    assert_eq!(session.row(sql).await, "2000|602001000");
    let plan = session.explain_analyze(sql).await;
    let [read, skipped] = plan
        .detail("Seq Scan on events", "Zones:")
        .try_into()
        .unwrap();
    assert!(read + skipped >= ROWS / 8_192, "{plan}");
    assert!(read > 0 && read * 20 < read + skipped, "{plan}");
}

#[tokio::test]
async fn each_column_of_an_interleaved_key_skips_most_zones() {
    const ROWS: u64 = 1_000_000;
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    // Three unrelated orders: of even numbers, of skewed ones, and of strings.
    let row = |row: u64| {
        let [even, skewed, text] = [1, 615_949, 797_807].map(|step| row * step % ROWS);
        format!("{even}|{}|key {text:06}", skewed.pow(3))
    };
    let columns = "(a INT, b BIGINT, c VARCHAR) DISTSTYLE EVEN INTERLEAVED SORTKEY (a, b, c)";
    cluster.create("t", columns, (0..ROWS).map(row)).await;
    let session = cluster.session().await;

    for low in [0_u64, 310_000, 495_000] {
        let high = low + 9_999;
        for test in [
            format!("a BETWEEN {low} AND {high}"),
            format!("b BETWEEN {} AND {}", low.pow(3), high.pow(3)),
            format!("c BETWEEN 'key {low:06}' AND 'key {high:06}'"),
        ] {
            let sql = format!("SELECT COUNT(*) FROM t WHERE {test}");
            assert_eq!(session.row(&sql).await, "10000", "{test}");
            let plan = session.explain_analyze(&sql).await;
            let zones = plan.detail("Seq Scan on t", "Zones:");
            assert!(zones[0] * 2 < zones[1], "{plan}");
        }
    }
}
