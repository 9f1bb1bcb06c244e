//! Statements that need more than their budget give the right answer, or a clear error.

use crate::support::{Cluster, Layout, Session, assert_mentions, wait_until};

const ROWS: i64 = 120_000;
/// Two slices share half of this, and the table's notes alone are three quarters of it.
const BUDGET: &str = "16MB";

fn note(n: i64) -> String {
    format!("{:0100}", n * 7919 % ROWS)
}

async fn cluster(layout: Layout) -> Cluster {
    let cluster = Cluster::with_memory(layout, BUDGET).await;
    let rows = (0..ROWS).map(|n| format!("{n}|{}", note(n)));
    (cluster.create("t", "(n BIGINT, note VARCHAR(100)) DISTSTYLE EVEN", rows)).await;
    cluster
}

/// The one row of `sql`, in which a step that begins with `step` must spill.
async fn spilled(session: &Session, step: &str, sql: &str) -> String {
    let row = session.row(sql).await;
    let spills = format!(
        "SELECT COUNT(*) > 0 FROM svl_query_summary WHERE query = (SELECT MAX(query) FROM stl_query)
         AND label LIKE '{step}%' AND is_diskbased = 't'"
    );
    assert_eq!(
        session.row(&spills).await,
        "t",
        "{step} did not spill in {sql}"
    );
    row
}

async fn check_all_is_freed(cluster: &Cluster) {
    wait_until("the spill files to go", async || {
        cluster.spill_files().is_empty()
    })
    .await;
}

#[tokio::test]
async fn joins_finish_whatever_their_size_and_skew() {
    let cluster = cluster(Layout::Processes).await;
    let session = cluster.session().await;
    let less = |pairs: &mut dyn Iterator<Item = (i64, i64)>| {
        pairs.filter(|&(a, b)| note(a) < note(b)).count()
    };
    let compare = "COUNT(*), COUNT(CASE WHEN a.note < b.note THEN 1 END)";

    let sql = format!("SELECT {compare} FROM t a FULL JOIN t b ON a.n = b.n + 10");
    let expected = less(&mut (10..ROWS).map(|n| (n, n - 10)));
    assert_eq!(
        spilled(&session, "Hash Full", &sql).await,
        format!("{}|{expected}", ROWS + 10)
    );

    // Half of the rows of `a` have one key. Either side may be the one that is held.
    for from in ["t a JOIN t b", "t b JOIN t a"] {
        let sql = format!("SELECT {compare} FROM {from} ON a.n * (a.n % 2) = b.n + 0");
        let expected = less(&mut (0..ROWS).map(|n| (n, n * (n % 2))));
        assert_eq!(
            spilled(&session, "Hash Join", &sql).await,
            format!("{ROWS}|{expected}")
        );
    }

    // The planner takes these filters to leave few rows, and they leave all.
    let sql = format!(
        "SELECT {compare} FROM t a JOIN t b ON a.n = b.n + 1
         WHERE LENGTH(b.note) = 100 AND LEFT(b.note, 1) = '0' AND b.n / {ROWS} = 0"
    );
    let expected = less(&mut (1..ROWS).map(|n| (n, n - 1)));
    assert_eq!(
        spilled(&session, "Hash Join", &sql).await,
        format!("{}|{expected}", ROWS - 1)
    );
    check_all_is_freed(&cluster).await;
}

#[tokio::test]
async fn sorts_groups_and_writes_spill() {
    let cluster = cluster(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    let sorted = session.rows("SELECT note FROM t ORDER BY note DESC").await;
    assert!(
        sorted
            .into_iter()
            .eq((0..ROWS).rev().map(|n| format!("{n:0100}")))
    );
    let sql = "SELECT LTRIM(note, '0') FROM t ORDER BY note LIMIT 1 OFFSET 110000";
    assert_eq!(spilled(&session, "Sort", sql).await, "110000");
    let sql = "SELECT LTRIM(note, '0') FROM t ORDER BY note LIMIT 1 OFFSET 70000";
    assert_eq!(spilled(&session, "Sort", sql).await, "70000");

    let sql = "SELECT COUNT(*), SUM(n) FROM (SELECT note, MAX(n) AS n FROM t GROUP BY note)";
    let expected = format!("{ROWS}|{}", ROWS * (ROWS - 1) / 2);
    assert_eq!(spilled(&session, "HashAggregate", sql).await, expected);
    let sql = "SELECT COUNT(*) FROM (SELECT note, n FROM t GROUP BY ROLLUP (note, n))";
    assert_eq!(
        spilled(&session, "HashAggregate", sql).await,
        (2 * ROWS + 1).to_string()
    );
    let sql = "SELECT COUNT(DISTINCT note), COUNT(DISTINCT n / 2), COUNT(*) FROM t";
    assert_eq!(
        session.row(sql).await,
        format!("{ROWS}|{}|{ROWS}", ROWS / 2)
    );

    session
        .run("CREATE TABLE u DISTKEY (note) SORTKEY (note) AS SELECT * FROM t")
        .await;
    let sql = "UPDATE u SET n = -t.n FROM t WHERE t.note = u.note";
    assert_eq!(session.run(sql).await.count, ROWS as u64);
    assert_eq!(
        session.row("SELECT COUNT(*), -SUM(n) FROM u").await,
        expected
    );
    check_all_is_freed(&cluster).await;
}

#[tokio::test]
async fn every_kind_of_aggregate_is_the_same_after_a_spill() {
    let cluster = cluster(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    // A group has the rows `k` and `k + half`.
    let half = ROWS / 2;
    let key = format!("n % {half}");
    let calls = [
        ("SUM(n)", format!("2 * k + {half}")),
        ("COUNT(CASE WHEN n < 10 THEN 1 END)", "(k < 10)::INT".into()),
        ("AVG(n::DECIMAL(12, 2))", format!("k + {half} / 2")),
        ("MAX(LPAD(n, 90))", format!("LPAD(k + {half}, 90)")),
        ("VAR_POP(n::FLOAT)", format!("{half}::FLOAT * {half} / 4")),
        ("BOOL_OR(n = 7)", "k = 7".into()),
        ("MEDIAN(n)", format!("k + {half} / 2")),
        (
            "LISTAGG(DISTINCT n, ',') WITHIN GROUP (ORDER BY n DESC)",
            format!("(k + {half}) || ',' || k"),
        ),
        ("SUM(n::SUPER)::BIGINT", format!("2 * k + {half}")),
    ];
    for (call, expected) in calls {
        let sql = format!(
            "SELECT COUNT(*), COUNT(CASE WHEN found = ({expected}) THEN 1 END), COUNT(a || b)
             FROM (SELECT a, b, COALESCE(a, b)::BIGINT AS k, {call} AS found
                   FROM (SELECT n, CASE WHEN n % 2 = 0 THEN LPAD({key}, 80, '0') END AS a,
                                CASE WHEN n % 2 = 1 THEN LPAD({key}, 80, '0') END AS b FROM t)
                   GROUP BY a, b)"
        );
        let row = spilled(&session, "HashAggregate", &sql).await;
        assert_eq!(row, format!("{half}|{half}|0"), "{call}");
    }
    check_all_is_freed(&cluster).await;
}

#[tokio::test]
async fn groups_that_were_taken_to_be_few_may_be_many() {
    let cluster = cluster(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    let sql = format!(
        "SELECT COUNT(*), SUM(total), MAX(notes) FROM (
             SELECT SUM(n) AS total, COUNT(*) AS notes FROM t
             WHERE LENGTH(note) = 100 AND LEFT(note, 1) = '0' AND n / {ROWS} = 0
             GROUP BY note)"
    );
    let plan = session.rows(&format!("EXPLAIN VERBOSE {sql}")).await;
    assert!(plan.iter().any(|line| line.contains("FewGroups")));
    let total = ROWS * (ROWS - 1) / 2;
    assert_eq!(session.row(&sql).await, format!("{ROWS}|{total}|1"));
}

#[tokio::test]
async fn a_window_s_partition_may_be_any_size() {
    let cluster = cluster(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    let (last, sum_to) = (ROWS - 1, |n: &str| format!("({n}) * ({n} + 1) / 2"));
    let rows = |frame: &str| format!("OVER (ORDER BY n ROWS BETWEEN {frame})");
    let sparse = "CASE WHEN n % 20000 = 0 THEN n END";
    // Each call, and its value by arithmetic.
    let calls = [
        (
            format!("SUM(n) {}", rows("UNBOUNDED PRECEDING AND CURRENT ROW")),
            sum_to("n"),
        ),
        (
            format!(
                "COUNT(note) {}",
                rows("1 FOLLOWING AND UNBOUNDED FOLLOWING")
            ),
            format!("{last} - n"),
        ),
        (
            format!("MIN(n) {}", rows("30000 PRECEDING AND 2 FOLLOWING")),
            "GREATEST(n - 30000, 0)".into(),
        ),
        (
            format!("AVG(n) {}", rows("20000 PRECEDING AND CURRENT ROW")),
            "(GREATEST(n - 20000, 0) + n) / 2".into(),
        ),
        (
            format!(
                "MAX(note) {}",
                rows("UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING")
            ),
            format!("'{last:0100}'"),
        ),
        (
            "LAG(n, 9000) OVER (ORDER BY n)".into(),
            "CASE WHEN n >= 9000 THEN n - 9000 END".into(),
        ),
        (
            format!("LEAD({sparse}) IGNORE NULLS OVER (ORDER BY n)"),
            format!("NULLIF((n / 20000 + 1) * 20000, {ROWS})"),
        ),
        (
            format!(
                "LAST_VALUE({sparse} IGNORE NULLS) {}",
                rows("UNBOUNDED PRECEDING AND CURRENT ROW")
            ),
            "n / 20000 * 20000".into(),
        ),
        (
            "NTILE(4) OVER (ORDER BY n)".into(),
            format!("n * 4 / {ROWS} + 1"),
        ),
        (
            "CUME_DIST() OVER (ORDER BY n / 30000)".into(),
            "(n / 30000 + 1) / 4.0".into(),
        ),
        (
            "RANK() OVER (ORDER BY n / 30000)".into(),
            "n / 30000 * 30000 + 1".into(),
        ),
        (
            "RATIO_TO_REPORT(n) OVER (PARTITION BY n / 100000)".into(),
            format!(
                "n::FLOAT / CASE WHEN n < 100000 THEN {0} ELSE {1} - {0} END",
                sum_to("99999::BIGINT"),
                sum_to(&format!("{last}::BIGINT"))
            ),
        ),
    ];
    let (mut columns, mut wrong) = (String::new(), String::new());
    for (number, (call, value)) in calls.iter().enumerate() {
        columns += &format!(", {call} AS c{number}");
        wrong += &format!(", COUNT(CASE WHEN c{number} IS DISTINCT FROM {value} THEN 1 END)");
    }
    let sql = format!("SELECT COUNT(note){wrong} FROM (SELECT n, note{columns} FROM t)");
    let expected = format!("{ROWS}{}", "|0".repeat(calls.len()));
    assert_eq!(spilled(&session, "Window", &sql).await, expected);
    check_all_is_freed(&cluster).await;
}

#[tokio::test]
async fn what_cannot_finish_says_why_and_frees_everything() {
    let mut cluster = cluster(Layout::OneProcess { slices: 2 }).await;
    let session = cluster.session().await;
    let join = "SELECT COUNT(*) FROM t a JOIN t b ON a.note = b.note";
    let one_group = "SELECT MEDIAN(a.n + b.n) FROM t a JOIN t b ON b.n < 40";
    for _ in 0..3 {
        let error = session.error(one_group).await;
        assert_eq!(error.code().code(), "53200");
        assert_mentions(error.hint().unwrap(), "--memory");
    }
    assert_eq!(session.row(join).await, ROWS.to_string());

    cluster.arm("spill-disk-full=20*off->return").await;
    let session = cluster.session().await;
    for sql in [join, "SELECT * FROM t ORDER BY note"] {
        let error = session.error(sql).await;
        assert_eq!(error.code().code(), "53100", "{error}");
        assert_mentions(error.hint().unwrap(), "Free space");
        check_all_is_freed(&cluster).await;
    }
    assert_eq!(
        session.row("SELECT COUNT(*) FROM t").await,
        ROWS.to_string()
    );
}

#[tokio::test]
async fn a_client_that_stops_reading_stops_the_scans() {
    let cluster = Cluster::with_memory(Layout::Processes, BUDGET).await;
    let session = cluster.session().await;
    // Far more rows than could be made in a test's time, and a shuffle sends all to one slice.
    let endless = "SELECT a.n FROM keys a CROSS JOIN keys b CROSS JOIN keys c CROSS JOIN keys d
        FULL JOIN keys e ON (a.n + b.n + c.n + d.n) / 4000 = e.n";
    (cluster.create(
        "keys",
        "(n BIGINT) DISTKEY (n)",
        (0..1000).map(|n| n.to_string()),
    ))
    .await;
    session
        .run(&format!("BEGIN; DECLARE c CURSOR FOR {endless}"))
        .await;
    assert_eq!(session.rows("FETCH 10 FROM c").await.len(), 10);
    let other = cluster.session().await;
    (other.wait_for_rows("SELECT state FROM stv_wlm_query_state", &["Returning"])).await;
    assert_eq!(other.row("SELECT COUNT(*) FROM keys").await, "1000");
    let spilled = || {
        let files = cluster.spill_files().into_iter();
        files
            .flat_map(std::fs::metadata)
            .map(|file| file.len())
            .sum::<u64>()
    };
    let before = spilled();
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    assert!(spilled() <= before + (1 << 20));
    assert_eq!(session.rows("FETCH 50000 FROM c").await.len(), 50_000);
}

#[tokio::test]
async fn many_connections_share_a_small_budget() {
    let cluster = cluster(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE log (n INT); CREATE TABLE counter AS SELECT 0 AS n")
        .await;
    let load = cluster.copy_statement("log", (0..100).map(|n| n.to_string()));
    let client = async |number: i64| {
        let session = cluster.session().await;
        let rows = if number % 16 == 0 { ROWS } else { 500 };
        let sql =
            format!("SELECT COUNT(*) FROM t a JOIN t b ON a.note = b.note WHERE a.n < {rows}");
        assert_eq!(session.row(&sql).await, rows.to_string());
        session.run(&load).await;
        session.run("UPDATE counter SET n = n + 1").await;
    };
    futures::future::join_all((0..64).map(client)).await;
    assert_eq!(
        session
            .row("SELECT COUNT(*), MAX(counter.n) FROM log, counter")
            .await,
        "6400|64"
    );
    check_all_is_freed(&cluster).await;
}
