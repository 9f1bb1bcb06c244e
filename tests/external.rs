//! External tables, over files that UNLOAD or the test has written.

use crate::support::{Cluster, Layout, Session, assert_mentions};

const SCHEMA: &str =
    "CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'files' IAM_ROLE default
    CREATE EXTERNAL DATABASE IF NOT EXISTS";

/// `sales` has `n` from 1 to 3000, and `lake.sales` the same rows, partitioned by `n % 3`.
async fn with_sales(layout: Layout) -> (Cluster, Session) {
    let cluster = Cluster::start(layout).await;
    let session = cluster.session().await;
    for sql in [
        SCHEMA,
        "CREATE TABLE sales AS SELECT n::INT AS n, 'item ' || n % 7 AS item, NULLIF(n % 3, 0)::INT AS part FROM generate_series(1, 3000) g(n)",
        "UNLOAD ('SELECT * FROM sales') TO 's3://b/sales/' PARQUET PARTITION BY (part)",
        "CREATE EXTERNAL TABLE lake.sales (item VARCHAR(10), N BIGINT, absent DATE) PARTITIONED BY (part INT) STORED AS PARQUET LOCATION 's3://b/sales/'",
        "ALTER TABLE lake.sales ADD PARTITION (part = 1) LOCATION 's3://b/sales/part=1' PARTITION (part = '02') LOCATION 's3://b/sales/part=2/'
         PARTITION (part = '__HIVE_DEFAULT_PARTITION__') LOCATION 's3://b/sales/part=__HIVE_DEFAULT_PARTITION__/'",
    ] {
        std::fs::create_dir_all(cluster.scratch.path("s3/b")).unwrap();
        session.run(sql).await;
    }
    (cluster, session)
}

#[tokio::test]
async fn parquet_is_read_by_name_pruned_and_joined() {
    let (mut cluster, _) = with_sales(Layout::Processes).await;
    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    for (sql, expected) in [
        ("SELECT count(*) FROM lake.sales", &["3000"][..]),
        (
            "SELECT part, count(*), min(n), count(absent) FROM lake.sales GROUP BY 1 ORDER BY 1",
            &["1|1000|1|0", "2|1000|2|0", "NULL|1000|3|0"],
        ),
        (
            "SELECT * FROM lake.sales WHERE n = 8 OR part = 9",
            &["item 1|8|NULL|2"],
        ),
        (
            "SELECT count(*) FROM lake.sales e JOIN sales l USING (n) WHERE e.item = l.item AND e.part = l.part",
            &["2000"],
        ),
        (
            "SELECT count(*) FROM sales WHERE part NOT IN (SELECT part FROM lake.sales WHERE n < 4)",
            &["0"],
        ),
        (
            "SELECT count(*) FROM lake.sales a, lake.sales b WHERE a.n = b.n + 1 AND a.part = 2 AND b.part = 1",
            &["1000"],
        ),
        (
            "SELECT values FROM svv_external_partitions ORDER BY 1",
            &[r#"["1"]"#, r#"["2"]"#, "[null]"],
        ),
        (
            "SELECT columnname, external_type, part_key FROM svv_external_columns ORDER BY columnnum",
            &[
                "item|varchar(10)|0",
                "n|bigint|0",
                "absent|date|0",
                "part|int|1",
            ],
        ),
        (
            "SELECT databasename, tablename, location FROM svv_external_schemas JOIN svv_external_tables USING (schemaname)",
            &["files|sales|s3://b/sales/"],
        ),
    ] {
        assert_eq!(
            session.rows(&sql.replace("values", "\"values\"")).await,
            expected,
            "{sql}"
        );
    }

    // A partition that is pruned is not read, so its damage does not matter.
    cluster
        .scratch
        .write("s3/b/sales/part=2/junk", "not Parquet");
    let pruned = "SELECT count(*) FROM lake.sales WHERE part - 1 = 0 OR part IS NULL";
    assert_eq!(session.row(pruned).await, "2000");
    assert_mentions(
        &session.rows(&format!("EXPLAIN {pruned}")).await.concat(),
        "2 of 3 partitions",
    );
    assert_mentions(
        session
            .error("SELECT count(*) FROM lake.sales")
            .await
            .message(),
        "part=2/junk",
    );
    session
        .run("ALTER TABLE lake.sales DROP PARTITION (part = 2)")
        .await;
    session.run("CREATE TABLE kept AS SELECT * FROM lake.sales; DELETE FROM sales USING lake.sales e WHERE sales.n = e.n").await;
    assert_eq!(
        session
            .row("SELECT (SELECT count(*) FROM kept), count(*) FROM sales")
            .await,
        "2000|1000"
    );
}

#[tokio::test]
async fn text_is_read_as_it_stands_at_each_query() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 2 }).await;
    let session = Session::with_defaults(&cluster.url).await.unwrap();
    session.run(SCHEMA).await;
    let formats = [
        (
            r"ROW FORMAT DELIMITED FIELDS TERMINATED BY '\t' STORED AS TEXTFILE",
            "",
            "1\ta,b\textra\nx\t\\N\n3",
        ),
        ("", "", "1\u{1}a,b\n\u{1}\\N\n3"),
        (
            "ROW FORMAT SERDE 'org.apache.hadoop.hive.serde2.OpenCSVSerde'",
            "TABLE PROPERTIES ('skip.header.line.count' = '1')",
            "n,s\r\n1,\"a,b\"\r\nx\r\n\"3\"\r\n",
        ),
        (
            "ROW FORMAT SERDE 'org.openx.data.jsonserde.JsonSerDe'",
            "",
            r#"{"N": 1, "s": "a,b"} {"n": "x"} {"n": 3}"#,
        ),
    ];
    for (number, (format, properties, contents)) in formats.into_iter().enumerate() {
        session.run(&format!("CREATE EXTERNAL TABLE lake.t{number} (n INT, s VARCHAR(5)) {format} LOCATION 't{number}/' {properties}")).await;
        let query = format!("SELECT * FROM lake.t{number} ORDER BY n");
        assert!(session.rows(&query).await.is_empty());
        cluster.import(&format!("t{number}/rows"), contents);
        cluster.import(&format!("t{number}/_SUCCESS"), "no row");
        assert_eq!(
            session.rows(&query).await,
            ["1|a,b", "3|NULL", "NULL|NULL"],
            "{format}"
        );
    }
    session
        .run("UNLOAD ('SELECT 4, ''zipped'' AS s') TO 't0/more' DELIMITER '\t' GZIP")
        .await;
    assert_eq!(
        session.row("SELECT s FROM lake.t0 WHERE n = 4").await,
        "zippe"
    );
}

#[tokio::test]
async fn definitions_change_and_are_checked() {
    let (_cluster, session) = with_sales(Layout::OneProcess { slices: 2 }).await;
    session
        .run("CREATE VIEW ones AS SELECT n, part FROM lake.sales WHERE part = 1")
        .await;
    session.run("ALTER TABLE lake.sales DROP COLUMN item; ALTER TABLE lake.sales ADD COLUMN item CHAR(6)").await;
    session
        .run("ALTER TABLE lake.sales RENAME COLUMN part TO third")
        .await;
    session
        .run("ALTER TABLE lake.sales PARTITION (third = 1) SET LOCATION 's3://b/sales/part=2'")
        .await;
    assert_eq!(
        session
            .row("SELECT * FROM lake.sales WHERE third = 1 AND n < 3")
            .await,
        "2|NULL|item 2|1"
    );
    assert_eq!(
        session.row("SELECT min(n), max(part) FROM ones").await,
        "2|1"
    );
    session.run("ALTER TABLE lake.sales ADD IF NOT EXISTS PARTITION (third = 1) LOCATION 'x'; ANALYZE; VACUUM").await;
    session
        .run("CREATE EXTERNAL TABLE lake.outside (n INT) LOCATION '../leader/'")
        .await;
    for (sql, code) in [
        ("SELECT * FROM lake.outside", "42501"),
        ("INSERT INTO lake.sales VALUES (1)", "42809"),
        ("TRUNCATE lake.sales", "42809"),
        ("CREATE TABLE lake.local (n INT)", "42809"),
        (
            "CREATE EXTERNAL TABLE public.e (n INT) LOCATION 'e'",
            "42809",
        ),
        (
            "CREATE EXTERNAL TABLE lake.e (n INT) PARTITIONED BY (n INT) LOCATION 'e'",
            "42701",
        ),
        (
            "CREATE EXTERNAL TABLE lake.e (n INT) STORED AS ORC LOCATION 'e'",
            "0A000",
        ),
        (
            "CREATE EXTERNAL TABLE lake.e (n INT) LOCATION 'e' TABLE PROPERTIES ('numRows' = 'many')",
            "22023",
        ),
        (
            "ALTER TABLE sales ADD PARTITION (part = 1) LOCATION 'x'",
            "42809",
        ),
        (
            "ALTER TABLE lake.sales ADD PARTITION (third = '+1') LOCATION 'x'",
            "42710",
        ),
        (
            "ALTER TABLE lake.sales ADD PARTITION (third = 'x') LOCATION 'x'",
            "22P02",
        ),
        (
            "ALTER TABLE lake.sales ADD PARTITION (n = 1) LOCATION 'x'",
            "22023",
        ),
        ("ALTER TABLE lake.sales DROP COLUMN third", "42P16"),
        ("DROP SCHEMA lake", "2BP01"),
    ] {
        assert_eq!(session.code(sql).await, code, "{sql}");
    }
    session
        .run("DROP TABLE lake.outside; DROP SCHEMA lake DROP EXTERNAL DATABASE CASCADE")
        .await;
    assert_eq!(
        session
            .row("SELECT count(*) FROM svv_external_tables")
            .await,
        "0"
    );
    session
        .run("TRUNCATE sales; COPY sales FROM 's3://b/sales/' PARQUET FILLRECORD")
        .await;
    assert_eq!(
        session.row("SELECT count(n), count(part) FROM sales").await,
        "3000|0"
    );
}
