//! Choosing encodings from a sample: ANALYZE COMPRESSION, and COPY's COMPUPDATE.

use crate::support::{Cluster, Layout, Session};

/// A sample for one slice.
const ROWS: u64 = 100_000;
const COLUMNS: &str =
    "(id BIGINT ENCODE raw, run INT ENCODE raw, label VARCHAR(8) ENCODE raw, free FLOAT)";

fn rows(count: u64) -> impl Iterator<Item = String> {
    (0..count).map(|id| format!("{id}|{}|kind {}|0.5", id / 5000, id % 7))
}

/// Either general compressor may win on a short cycle of strings, so both show as `lzo`.
async fn encodings(session: &Session, table: &str) -> String {
    let sql = format!(r#"SELECT encoding FROM pg_table_def WHERE tablename = '{table}'"#);
    session.rows(&sql).await.join(" ").replace("zstd", "lzo")
}

#[tokio::test]
async fn the_reductions_foretold_are_those_that_come() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 2 }).await;
    let definition = format!("{COLUMNS} DISTSTYLE EVEN SORTKEY (id)");
    cluster.create("t", &definition, rows(40_000)).await;
    let session = cluster.session().await;

    let advice = session
        .run("ANALYSE COMPRESSION t (label, id, run) COMPROWS 1000")
        .await
        .rows;
    assert_eq!(advice[0], ["t", "id", "raw", "0.00"]);
    assert_eq!(advice[3], ["t", "free", "N/A", "0.00"]);
    for row in &advice[1..3] {
        let (column, encoding) = (&row[1], &row[2]);
        let bytes =
            format!("SELECT stored_bytes FROM sys_column_storage WHERE column_name = '{column}'");
        let before: f64 = session.row(&bytes).await.parse().unwrap();
        session
            .run(&format!("ALTER TABLE t ALTER {column} ENCODE {encoding}"))
            .await;
        let after: f64 = session.row(&bytes).await.parse().unwrap();
        let foretold: f64 = row[3].parse().unwrap();
        assert!(foretold > 80.0, "{row:?}");
        assert!(
            (100.0 * (1.0 - after / before) - foretold).abs() < 1.0,
            "{row:?} {before} {after}"
        );
    }
    session.run("CREATE TABLE empty (n INT)").await;
    let all = session
        .client
        .query("ANALYZE COMPRESSION", &[])
        .await
        .unwrap();
    assert_eq!((all.len(), all[4].get("Encoding")), (5, "raw"));
    assert_eq!(
        session.code("ANALYZE COMPRESSION t COMPROWS 999").await,
        "22023"
    );
}

#[tokio::test]
async fn compupdate_acts_on_an_empty_table_with_enough_rows() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    let session = cluster.session().await;
    let declared = "none none none auto";
    for (count, options, expected) in [
        (10, "", declared),
        (10, "COMPUPDATE PRESET", "none az64 lzo none"),
        (ROWS - 1, "COMPUPDATE ON", declared),
        (ROWS, "COMPUPDATE OFF", declared),
        (ROWS, "COMPUPDATE COMPROWS 100001", declared),
        (ROWS, "COMPUPDATE ON", "none runlength lzo auto"),
        (ROWS, "COMPROWS 1000", "none runlength lzo auto"),
    ] {
        session
            .run(&format!(
                "DROP TABLE IF EXISTS t; CREATE TABLE t {COLUMNS} SORTKEY (id)"
            ))
            .await;
        let copy = cluster.copy_statement("t", rows(count));
        assert_eq!(session.run(&format!("{copy} {options}")).await.count, count);
        assert_eq!(encodings(&session, "t").await, expected, "{options}");
        let is_small = "SELECT stored_bytes * 10 < raw_bytes FROM sys_column_storage WHERE column_name = 'run'";
        assert_eq!(
            session.row(is_small).await == "t",
            expected != declared,
            "{options}"
        );

        session.run(&format!("{copy} COMPUPDATE PRESET")).await;
        assert_eq!(encodings(&session, "t").await, expected, "{options}");
        assert_eq!(
            session.row("SELECT sum(id) FROM t").await,
            (count * (count - 1)).to_string()
        );
    }
}
