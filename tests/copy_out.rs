//! COPY TO STDOUT. The expected text is PostgreSQL's for the same rows.

use futures::TryStreamExt;

use crate::support::{Cluster, Layout, Session, finish};

const ROWS: &str = r#"CREATE TABLE t (n INT, s VARCHAR, c CHAR(3)) SORTKEY (n);
    INSERT INTO t VALUES (1, 'a\tb\nc\\d', 'x'), (2, '', NULL), (3, 'say "hi", é', '\\N')"#;

async fn copied(session: &Session, sql: &str) -> String {
    let rows = session.client.copy_out(sql).await.unwrap();
    let rows: Vec<_> = rows.try_collect().await.unwrap();
    String::from_utf8(rows.concat()).unwrap()
}

#[tokio::test]
async fn rows_go_out_as_text_or_csv() {
    let cluster = Cluster::start(Layout::OneProcess { slices: 1 }).await;
    let session = cluster.session().await;
    session.run(ROWS).await;
    for (sql, expected) in [
        (
            "COPY t TO STDOUT",
            "1\ta\\tb\\nc\\\\d\tx  \n2\t\t\\N\n3\tsay \"hi\", é\t\\\\N \n",
        ),
        (
            "COPY t (s, n) TO STDOUT WITH (FORMAT csv, HEADER)",
            "s,n\n\"a\tb\nc\\d\",1\n\"\",2\n\"say \"\"hi\"\", é\",3\n",
        ),
        (
            "COPY (SELECT s, c FROM t WHERE n > 1 ORDER BY n DESC) TO STDOUT DELIMITER ',' NULL AS 'none'",
            "say \"hi\"\\, é,\\\\N \n,none\n",
        ),
        (
            "COPY (SELECT 'none', NULL, 'it''s') TO STDOUT CSV QUOTE '''' NULL 'none'",
            "'none',none,'it''s'\n",
        ),
        (
            "COPY (SELECT n FROM t WHERE n = 0) TO STDOUT CSV HEADER",
            "n\n",
        ),
    ] {
        assert_eq!(copied(&session, sql).await, expected, "{sql}");
    }
    for (sql, code) in [
        ("COPY missing TO STDOUT", "42P01"),
        ("COPY t TO STDOUT DELIMITER 'n'", "22023"),
        ("COPY t TO STDOUT (FORMAT binary)", "0A000"),
    ] {
        assert_eq!(session.code(sql).await, code, "{sql}");
    }
    let failing = session
        .client
        .copy_out("COPY (SELECT 1 / (n - 2) FROM t) TO STDOUT")
        .await
        .unwrap();
    let error = failing.try_collect::<Vec<_>>().await.unwrap_err();
    assert_eq!(error.code().unwrap().code(), "22012");

    let mut client = cluster.scratch.slipher(&format!("sql {}", cluster.url));
    client.args([
        "-c",
        "COPY (SELECT n FROM generate_series(1, 30000) g(n) ORDER BY n) TO STDOUT",
    ]);
    let expected: String = (1..=30000).map(|n| format!("{n}\n")).collect();
    assert!(finish(&mut client).await.output() == expected);
}
