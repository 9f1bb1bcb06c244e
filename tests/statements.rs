//! What scripts cannot show of statements: the extended protocol, restarts, and where errors point.

use tokio_postgres::error::{ErrorPosition, SqlState};
use tokio_postgres::types::Type;

use crate::support::{Cluster, Layout};

const LAYOUT: Layout = Layout::OneProcess { slices: 2 };

#[tokio::test]
async fn execute_is_described_and_run_through_the_extended_protocol() {
    let cluster = Cluster::start(LAYOUT).await;
    let session = cluster.session().await;
    let client = &session.client;
    let prepare = "PREPARE add (BIGINT) AS SELECT $1 + $2 AS total";
    client.execute(prepare, &[]).await.unwrap();

    let statement = client.prepare("EXECUTE add (40, $1)").await.unwrap();
    assert_eq!(statement.params(), [Type::INT8]);
    assert_eq!(statement.columns()[0].name(), "total");
    let row = client.query_one(&statement, &[&2_i64]).await.unwrap();
    assert_eq!(row.get::<_, i64>(0), 42);

    let plan = client
        .query("EXPLAIN EXECUTE add (1, 2)", &[])
        .await
        .unwrap();
    assert_eq!(plan[0].columns()[0].name(), "QUERY PLAN");
    client.execute("DEALLOCATE add", &[]).await.unwrap();
    let error = client.query(&statement, &[&2_i64]).await.unwrap_err();
    assert_eq!(error.code(), Some(&SqlState::INVALID_SQL_STATEMENT_NAME));
}

#[tokio::test]
async fn set_config_acts_when_it_is_run_not_when_it_is_prepared() {
    let cluster = Cluster::start(LAYOUT).await;
    let session = cluster.session().await;
    let sql = "SELECT set_config('query_group', $1, $2)";
    let statement = session.client.prepare(sql).await.unwrap();
    assert_eq!(session.row("SHOW query_group").await, "default");
    session
        .client
        .query(&statement, &[&"etl", &false])
        .await
        .unwrap();
    assert_eq!(session.row("SHOW query_group").await, "etl");
}

#[tokio::test]
async fn writes_and_cursors_take_parameters() {
    let cluster = Cluster::start(Layout::Processes).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE t AS SELECT n AS k, 0 AS v FROM generate_series(1, 3) n; BEGIN")
        .await;
    for (sql, rows) in [
        ("UPDATE t SET v = $1 WHERE k = $1", 1),
        ("DELETE FROM t WHERE k < $1", 1),
        (
            "MERGE INTO t USING (SELECT 9 AS k) s ON t.k = s.k WHEN NOT MATCHED THEN INSERT VALUES (s.k, $1)",
            1,
        ),
        (
            "DECLARE c CURSOR FOR SELECT k FROM t WHERE v = $1 ORDER BY k",
            0,
        ),
    ] {
        assert_eq!(
            session.client.execute(sql, &[&2_i32]).await.unwrap(),
            rows,
            "{sql}"
        );
    }
    let rows = session.client.query("FETCH ALL FROM c", &[]).await.unwrap();
    assert_eq!(
        rows.iter().map(|row| row.get(0)).collect::<Vec<i32>>(),
        [2, 9]
    );
}

#[tokio::test]
async fn functions_survive_a_crash() {
    let mut cluster = Cluster::start(LAYOUT).await;
    let script = "CREATE FUNCTION f (INT) RETURNS INT STABLE AS $$ SELECT $1 + 1 $$ LANGUAGE sql;
        CREATE FUNCTION g () RETURNS INT STABLE AS $$ SELECT 0 $$ LANGUAGE sql;
        CREATE OR REPLACE FUNCTION f (INT) RETURNS INT STABLE AS $$ SELECT $1 + 2 $$ LANGUAGE sql;
        DROP FUNCTION g ()";
    cluster.session().await.run(script).await;
    cluster.crash_and_restart().await;
    let session = cluster.session().await;
    assert_eq!(session.row("SELECT f(1)").await, "3");
    assert_eq!(
        session.error("SELECT g()").await.code(),
        &SqlState::UNDEFINED_FUNCTION
    );
}

#[tokio::test]
async fn a_panic_while_planning_fails_one_statement() {
    let mut cluster = Cluster::start(LAYOUT).await;
    cluster.arm("plan-query=1*panic").await;
    let (session, other) = (cluster.session().await, cluster.session().await);
    session.run("BEGIN; CREATE TABLE t (a INT)").await;
    assert_eq!(
        session.error("SELECT 1").await.code(),
        &SqlState::INTERNAL_ERROR
    );
    assert_eq!(other.row("SELECT 2").await, "2");
    session.run("COMMIT").await;
    assert_eq!(
        session.error("SELECT a FROM t").await.code(),
        &SqlState::UNDEFINED_TABLE
    );
    assert_eq!(session.row("SELECT 3").await, "3");
}

/// A statement with `^` where the error points, its SQLSTATE, and a part of its hint.
const MISTAKES: &[(&str, &str, &str)] = &[
    ("^SELCT 1", "42601", "SELECT"),
    ("SELECT id FORM ^orders", "42601", "FROM"),
    ("SELECT id FROM orders WHER ^id = 1", "42601", "WHERE"),
    ("SELECT 'é', ^amuont FROM orders", "42703", "\"amount\""),
    ("SELECT ^ordes.id FROM orders", "42P01", "\"orders\""),
    ("SELECT 1; SELECT ordrs FROM ^ordrs", "42P01", "\"orders\""),
    ("SELECT 1 FROM ^pubilc.orders", "3F000", "\"public\""),
    ("SELECT ^lenght(note) FROM orders", "42883", "\"length\""),
    ("SELECT ^sqrt(1, 2)", "42883", "casts"),
    ("SELECT id::^intger FROM orders", "42704", "\"integer\""),
    ("SELECT 1 + 1, CURRENT_DATE ^* TRUE", "42883", "casts"),
    ("SELECT id FROM orders WHERE id = ^'one'", "22P02", ""),
    ("SELECT ^note, COUNT(*) FROM orders", "42803", ""),
    ("SELECT ^id FROM orders a, orders b", "42702", ""),
    (
        "INSERT INTO orders (id, ^nte) VALUES (1, '')",
        "42703",
        "\"note\"",
    ),
    ("SET ^search_pth TO public", "42704", "\"search_path\""),
    ("SELECT ^$1", "42P02", ""),
];

#[tokio::test]
async fn errors_point_at_the_mistake_and_hint_at_a_near_miss() {
    let cluster = Cluster::start(LAYOUT).await;
    let session = cluster.session().await;
    session
        .run("CREATE TABLE orders (id INT, amount INT, note VARCHAR)")
        .await;
    for &(marked, code, hint) in MISTAKES {
        let position = marked.chars().position(|ch| ch == '^').unwrap() as u32 + 1;
        let error = session.error(&marked.replace('^', "")).await;
        assert_eq!(error.code().code(), code, "{marked}: {error}");
        assert_eq!(
            error.position(),
            Some(&ErrorPosition::Original(position)),
            "{marked}"
        );
        assert!(
            error.hint().unwrap_or("").contains(hint),
            "{marked}: {error}"
        );
    }
}

#[tokio::test]
async fn what_show_gives_makes_the_same_relation_again() {
    let cluster = Cluster::start(LAYOUT).await;
    let session = cluster.session().await;
    session
        .run("CREATE EXTERNAL SCHEMA lake FROM DATA CATALOG DATABASE 'lake' IAM_ROLE default")
        .await;
    session
        .run(r#"CREATE SCHEMA "a b"; CREATE TABLE "a b".parent (n INT PRIMARY KEY)"#)
        .await;
    let seen = async || {
        let queries = [
            "SELECT table_name, column_name, regexp_replace(column_default, '[0-9]{6}'), is_nullable, data_type,
                encoding, distkey, sortkey FROM svv_redshift_columns ORDER BY 1, ordinal_position",
            "SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint ORDER BY 1",
            "SELECT relname, reldiststyle FROM pg_class ORDER BY 1, 2",
            "SELECT DISTINCT name, backup FROM stv_tbl_perm ORDER BY 1",
            "SELECT * FROM svv_external_tables JOIN svv_external_columns USING (tablename) ORDER BY 1, columnnum",
            "SELECT * FROM svv_mv_info",
        ];
        futures::future::join_all(queries.map(|sql| session.rows(sql))).await
    };
    #[rustfmt::skip]
    let relations = [
        ("TABLE", r#""odd""name""#, r#"(id BIGINT GENERATED BY DEFAULT AS IDENTITY(-3, 7),
            "select" CHAR(2) DEFAULT '\\''' NOT NULL ENCODE BYTEDICT, p INT REFERENCES "a b".parent,
            at TIMESTAMPTZ DEFAULT getdate(), v VARBYTE(9), s SUPER, i INTERVAL DAY TO MINUTE, UNIQUE (id) ENFORCED)
            BACKUP NO DISTKEY (p) INTERLEAVED SORTKEY (at, id)"#),
        ("TABLE", r#""a b".plain"#, "(a INT IDENTITY(1, 1) ENCODE RAW, b TEXT, c TIMETZ) DISTSTYLE ALL SORTKEY (b, a)"),
        ("TABLE", "bare", "(a REAL)"),
        ("MATERIALIZED VIEW", "m", r#"(total) DISTSTYLE ALL AUTO REFRESH YES AS SELECT sum(n) FROM "a b".parent"#),
        ("VIEW", "late", r#"(x) AS SELECT n FROM "a b".parent WITH NO SCHEMA BINDING"#),
        ("EXTERNAL TABLE", "lake.t", r"(a INT, b VARCHAR(5)) PARTITIONED BY (d DATE) ROW FORMAT DELIMITED
            FIELDS TERMINATED BY '\t' ESCAPED BY '\\' LOCATION 's3://b/it''s/' TABLE PROPERTIES ('numRows' = '5')"),
        ("EXTERNAL TABLE", "lake.u", "(a INT) STORED AS PARQUET LOCATION 's3://b/u/'"),
    ];
    for (kind, name, rest) in relations {
        session.run(&format!("CREATE {kind} {name} {rest}")).await;
        let show = format!("SHOW TABLE {name}");
        let (text, before) = (session.row(&show).await, seen().await);
        session
            .run(&format!(
                "DROP {} {name}",
                kind.trim_start_matches("EXTERNAL ")
            ))
            .await;
        session.run(&text).await;
        assert_eq!((session.row(&show).await, seen().await), (text, before));
    }
}
